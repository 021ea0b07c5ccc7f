//! Known values of the Lie functions, and the laws that tie them to each other.

mod adjoint;
mod algebra;
mod exponential;
mod geometry;
mod logarithm;
mod paths;
mod series;

use lievae_reference::nalgebra::{DMatrix, dmatrix};
use lievae_reference::*;

type Matrix = DMatrix<f64>;

/// A matrix of Frobenius norm 1 with no pattern, the same on every run.
fn scattered(n: usize, seed: usize) -> Matrix {
    Matrix::from_fn(n, n, |i, j| {
        ((1 + i + n * j + 977 * seed) as f64).powi(2).sin()
    })
    .normalize()
}

/// Within the rounding of some dozens of n×n products, times the problem's `scale`.
#[track_caller]
fn assert_close(found: &Matrix, expected: &Matrix, scale: f64) {
    let (distance, bound) = (
        (found - expected).norm(),
        16.0 * found.nrows() as f64 * f64::EPSILON * scale,
    );
    assert!(distance <= bound, "{distance:e} is past {bound:e}");
}

fn pairs() -> impl Iterator<Item = (Matrix, Matrix)> {
    [1, 2, 3, 4, 7, 12, 33]
        .into_iter()
        .flat_map(|n| (0..4).map(move |seed| (scattered(n, seed), scattered(n, seed + 9))))
}

/// Dense matrices of integers whose square is 0.
fn shears() -> impl Iterator<Item = Matrix> {
    let shear = |a: f64, b: f64| dmatrix![a * b, -a * a; b * b, -a * b];
    (1..10).flat_map(move |a| (1..10).map(move |b| shear(a.into(), b.into())))
}

/// The functions that decompose their arguments, on one pair.
fn decomposing(x: &Matrix, y: &Matrix) -> [Result<Matrix, Error>; 9] {
    let generators = [x.clone(), y.clone()];
    [
        logm(x),
        logm_adjoint(x, y),
        expm_condition(x).map(|c| dmatrix![c]),
        group_ad(x),
        dexp(x, y),
        dexp_inverse(x, y),
        bch_remainder_bound(x, y, 3).map(|bound| dmatrix![bound]),
        path_defect(&generators, &Matrix::identity(3, 2)),
        LieAlgebra::new(&generators, 1e-9).and_then(|algebra| {
            algebra.centre()?;
            algebra.derived_series()?;
            algebra.killing_signature()?;
            algebra.killing_form()
        }),
    ]
}

#[test]
fn bad_input_is_an_error_and_nothing_else_is_nan() {
    let (nan, oblong, empty) = (dmatrix![f64::NAN], Matrix::zeros(2, 3), Matrix::zeros(0, 0));
    assert!(
        decomposing(&nan, &nan)
            .iter()
            .all(|r| *r == Err(Error::NotFinite))
    );
    assert!(
        decomposing(&oblong, &oblong)
            .iter()
            .all(|r| matches!(r, Err(Error::Shape { .. })))
    );
    assert!(decomposing(&empty, &empty).iter().all(Result::is_ok));
    let sizes = [0.0, 5e-324, 1e-160, 1.0, 1e155, f64::MAX];
    for (a, b) in sizes.iter().flat_map(|&a| sizes.map(|b| (a, b))) {
        for x in [
            dmatrix![a, b; -b, a],
            dmatrix![a, b, -a; 0.0, a, b; b, a, b],
        ] {
            for found in decomposing(&x, &x.transpose()).into_iter().flatten() {
                assert!(found.iter().all(|x| x.is_finite()), "{found} from {x}");
            }
        }
    }
}
