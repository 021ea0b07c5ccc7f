//! Known algebras in random bases, paths, the exact BCH series, and the laws that tie the
//! logarithm, the adjoints and dexp to the exponential.

use std::f64::consts::PI;

use lievae_reference::nalgebra::{DMatrix, dmatrix, dvector};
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

#[test]
fn logm_and_its_derivative_undo_expm_and_its_derivative() -> Result<(), Error> {
    for (a, e) in pairs().flat_map(|(a, e)| [(&a * 0.01, e.clone()), (a * 2.0, e)]) {
        let (g, l) = expm_frechet(&a, &e)?;
        let (log, direction) = logm_frechet(&g, &l)?;
        let condition = g.norm() * expm(&-&a)?.norm();
        assert_close(&log, &a, condition);
        assert_close(&direction, &e, condition);
    }
    Ok(())
}

#[test]
fn adjoints_move_a_derivative_across_an_inner_product() -> Result<(), Error> {
    for (a, e) in pairs() {
        let (w, g) = (scattered(a.nrows(), 20), expm(&a)?);
        let forward = dmatrix![
            w.dot(&expm_frechet(&a, &e)?.1),
            w.dot(&logm_frechet(&g, &e)?.1)
        ];
        let backward = dmatrix![expm_adjoint(&a, &w)?.dot(&e), logm_adjoint(&g, &w)?.dot(&e)];
        assert_close(&forward, &backward, 1.0_f64.exp());
    }
    Ok(())
}

#[test]
fn the_condition_number_is_that_of_the_whole_jacobian() -> Result<(), Error> {
    for n in [1, 2, 5, 10] {
        let a = scattered(n, 0) * 6.0;
        let unit = |k| Matrix::from_fn(n, n, |i, j| f64::from(i + n * j == k));
        let columns = batch(0..n * n, |k| expm_frechet(&a, &unit(k)))?;
        let gain = Matrix::from_fn(n * n, n * n, |i, k| columns[k].1[i])
            .singular_values()
            .max();
        let ratio = expm_condition(&a)? / (gain * a.norm() / expm(&a)?.norm());
        assert_close(&dmatrix![ratio], &dmatrix![1.0], (n * n) as f64);
    }
    Ok(())
}

#[test]
fn exp_of_ad_is_ad_of_exp_and_dexp_is_its_divided_difference() -> Result<(), Error> {
    for (x, y) in pairs().filter(|(x, _)| x.nrows() < 8) {
        let (g, scale) = (expm(&x)?, 2.0_f64.exp());
        let flat = |m: &Matrix| Matrix::from_column_slice(m.len(), 1, m.transpose().as_slice());
        assert_close(&(ad(&x)? * flat(&y)), &flat(&commutator(&x, &y)?), 1.0);
        assert_close(&expm(&ad(&x)?)?, &group_ad(&g)?, scale);
        assert_close(
            &commutator(&x, &dexp(&x, &y)?)?,
            &(conjugate(&g, &y)? - &y),
            scale,
        );
        assert_close(&dexp_inverse(&x, &dexp(&x, &y)?)?, &y, scale);
    }
    Ok(())
}

#[test]
fn dexp_is_inverted_past_the_radius_of_its_series() -> Result<(), Error> {
    let (x, y) = (dmatrix![0.0, -1.5 * PI; 1.5 * PI, 0.0], scattered(2, 0));
    // ad X has the eigenvalues ±3πi, where dexp shrinks by 3π/2.
    assert_close(&dexp_inverse(&x, &dexp(&x, &y)?)?, &y, x.norm() * 1.5 * PI);
    Ok(())
}

#[test]
fn dexp_is_inverted_where_the_eigenvalues_are_far_apart() -> Result<(), Error> {
    // Where X is diagonal, entry (i, j) is multiplied by z/(eᶻ − 1) at z = λ_i − λ_j.
    let (p, y) = (expm(&scattered(5, 1))?, scattered(5, 2));
    for spread in [1.0, 10.0, 40.0, 400.0] {
        let values = dvector![0.3, -1.0, 0.31, 1.0, -0.2] * spread;
        let factor = |z: f64| if z == 0.0 { 1.0 } else { z / z.exp_m1() };
        let w = Matrix::from_fn(5, 5, |i, j| y[(i, j)] * factor(values[i] - values[j]));
        let moved = batch([Matrix::from_diagonal(&values), y.clone(), w], |m| {
            conjugate(&p, &m)
        })?;
        assert_close(
            &dexp_inverse(&moved[0], &moved[1])?,
            &moved[2],
            2.0 * spread,
        );
    }
    // dexp_X fixes X and I, here with complex eigenvalues.
    for (x, _) in pairs() {
        let fixed = &x + Matrix::identity(x.nrows(), x.nrows()).normalize();
        assert_close(&dexp_inverse(&(x * 100.0), &fixed)?, &fixed, 200.0);
    }
    Ok(())
}

#[test]
fn a_dense_matrix_far_from_normal_loses_no_more_than_its_condition() -> Result<(), Error> {
    // A reflection whose entries are ±½ fills in a triangular matrix of integers without rounding.
    let q = Matrix::identity(4, 4).add_scalar(-0.5);
    for seed in 0..20 {
        let t = (scattered(4, seed).upper_triangle() * 2000.0).map(f64::round);
        let t = Matrix::from_fn(4, 4, |i, j| if i == j { 1.0 - i as f64 } else { t[(i, j)] });
        let (a, g) = (&q * &t * &q, &q * expm(&t)? * &q);
        let bound = 5.0 * f64::EPSILON * expm_condition(&t)?;
        assert!((expm(&a)? - &g).norm() <= bound * g.norm());
        let l = &a * &g;
        assert!((expm_frechet(&a, &a)?.0 - &g).norm() <= bound * g.norm());
        assert!((expm_frechet(&a, &a)?.1 - l).norm() <= bound * a.norm() * g.norm());
    }
    Ok(())
}

#[test]
fn the_order_swap_of_two_half_turns_keeps_its_digits() -> Result<(), Error> {
    // J² = −I, so exp(θJ) = cos θ + J sin θ.
    let (j, k) = (
        dmatrix![0.0, -1.0; 1.0, 0.0],
        dmatrix![1.0, -2.0; 1.0, -1.0],
    );
    let angle = PI - 1e-6;
    let expected = commutator(&j, &k)? * angle.sin().powi(2);
    let condition = angle / angle.sin();
    assert_close(
        &order_swap(&(j * angle), &(k * angle))?,
        &expected,
        condition * expected.norm(),
    );
    Ok(())
}

#[test]
fn the_order_swap_of_unlike_scales_keeps_its_digits() -> Result<(), Error> {
    let (x, y) = (
        dmatrix![-2.09, -14198.0; -0.00137, -3.37],
        dmatrix![-0.045, 0.7; -0.028, -0.26],
    );
    // Written out, the difference loses only some two bits here.
    let expected = commutator(&expm(&x)?, &expm(&y)?)?;
    assert_close(&order_swap(&x, &y)?, &expected, expected.norm());
    Ok(())
}

#[test]
fn the_metric_of_a_tall_jacobian_sums_every_row() -> Result<(), Error> {
    let jacobian = Matrix::from_fn(1000, 7, |i, j| ((i * i + 3 * j + i * j) % 11) as f64);
    assert_eq!(jacobian_metric(&jacobian)?, jacobian.tr_mul(&jacobian));
    Ok(())
}

#[test]
fn lyndon_coefficients_have_the_published_counts_and_sum_to_the_series() -> Result<(), Error> {
    let (series, mut counts) = (LyndonSeries::new(14)?, [0; 14]);
    for term in series.terms().filter(|term| *term.coefficient.numer() != 0) {
        counts[term.word.len() - 1] += 1;
    }
    assert_eq!(
        counts,
        [2, 1, 2, 1, 6, 5, 18, 17, 55, 55, 186, 185, 630, 629]
    );
    // At this norm the terms of degree 14 are far above the rounding.
    let (x, y) = (scattered(3, 0) * 2.0, scattered(3, 1) * 2.0);
    assert!((bch(&x, &y, 14)? - bch(&x, &y, 13)?).norm() > 1e-7);
    assert_close(&series.evaluate(&x, &y)?, &bch(&x, &y, 14)?, 4.0);
    Ok(())
}

#[test]
fn the_remainder_is_within_its_bound() -> Result<(), Error> {
    for (x, y) in pairs().map(|(x, y)| (x * 0.7, y * 0.7)) {
        let log = logm(&(expm(&x)? * expm(&y)?))?;
        for order in 1..10 {
            assert!((&log - bch(&x, &y, order)?).norm() <= bch_remainder_bound(&x, &y, order)?);
        }
    }
    Ok(())
}

/// Generators as lists of (row, column, entry).
type Sparse<'a> = &'a [&'a [(usize, usize, f64)]];

/// Checks an algebra after mixing its generators, rescaling them and changing the space's basis.
fn identify(
    sparse: Sparse,
    [positive, negative, zero]: [usize; 3],
    centre: usize,
    derived: &[usize],
) -> Result<(), Error> {
    let d = sparse.len();
    for seed in 0..20 {
        let (mix, g) = (expm(&scattered(d, seed))?, expm(&scattered(4, seed + 50))?);
        let generators = batch(0..d, |i| {
            let mut a = Matrix::zeros(4, 4);
            for (j, entries) in sparse.iter().enumerate() {
                entries
                    .iter()
                    .for_each(|&(r, c, x)| a[(r, c)] += mix[(i, j)] * x);
            }
            conjugate(&g, &(a * 1e-3))
        })?;
        let algebra = LieAlgebra::new(&generators, 1e-10)?;
        assert!(algebra.is_closed() && algebra.dimension() == d);
        assert_eq!(
            algebra.killing_signature()?,
            Signature {
                positive,
                negative,
                zero
            }
        );
        assert_eq!(algebra.centre()?.len(), centre);
        assert_eq!(
            algebra
                .derived_series()?
                .iter()
                .map(Vec::len)
                .collect::<Vec<_>>(),
            derived
        );
        // Brackets are near 1e-6, and each change of basis has a condition of at most e².
        let (c, scale) = (algebra.structure_constants()?, 1e-6 * 4.0_f64.exp());
        for (i, j) in (0..d * d).map(|k| (k / d, k % d)) {
            let sum = (0..d).map(|k| &generators[k] * c[i][(k, j)]).sum();
            assert_close(&sum, &commutator(&generators[i], &generators[j])?, scale);
        }
        assert_close(
            &algebra.killing_form()?,
            &Matrix::from_fn(d, d, |i, j| c[i].tr_dot(&c[j])),
            scale,
        );
    }
    Ok(())
}

#[test]
fn known_algebras_are_identified_in_random_bases() -> Result<(), Error> {
    let [x, y, z] = [(1, 2), (2, 0), (0, 1)].map(|(i, j)| [(i, j, -1.0), (j, i, 1.0)]);
    let [u, v, w] = [0, 1, 2].map(|i| [(i, 3, 1.0)]);
    let (e, f, h) = ([(0, 1, 1.0)], [(1, 0, 1.0)], [(0, 0, 1.0), (1, 1, -1.0)]);
    identify(&[&x, &y, &z], [0, 3, 0], 0, &[3])?; // so(3)
    identify(&[&z, &u, &v], [0, 1, 2], 0, &[3, 2, 0])?; // se(2)
    identify(&[&x, &y, &z, &u, &v, &w], [0, 3, 3], 0, &[6])?; // se(3)
    identify(&[&e, &f, &h], [2, 1, 0], 0, &[3])?; // sl(2)
    identify(&[&e, &v, &u], [0, 0, 3], 1, &[3, 1, 0]) // Heisenberg
}

#[test]
fn each_level_of_the_log_signature_gains_an_order() -> Result<(), Error> {
    let (generators, points) = (
        [0, 1, 2].map(|seed| scattered(4, seed)),
        scattered(6, 3).columns(0, 3).into_owned(),
    );
    let straight = group_element(&generators, (points.row(5) - points.row(0)).as_slice())?;
    assert_close(
        &path_defect(&generators, &points)?,
        &(path_product(&generators, &points)? - straight),
        2.0,
    );
    for level in 1..=3 {
        let errors = batch([1e-3, 1e-4], |size| {
            let points = &points * size;
            let predicted = LogSignature::new(&points)?.predicted_defect(&generators, level)?;
            Ok((predicted - path_defect(&generators, &points)?).norm())
        })?;
        assert!(((errors[0] / errors[1]).log10() - (level + 1) as f64).abs() < 0.01);
    }
    Ok(())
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

#[test]
fn a_dense_singular_matrix_has_no_logarithm() {
    for k in (1..50).map(f64::from) {
        assert_eq!(
            logm(&dmatrix![k, 1.0, k + 1.0; 2.0, 7.0, 9.0; k + 2.0, 8.0, k + 10.0]),
            Err(Error::NoLogarithm)
        );
    }
    let error = Box::new(Error::NoLogarithm);
    assert_eq!(
        batch(&[dmatrix![1.0], dmatrix![0.0]], logm),
        Err(Error::Batch { index: 1, error })
    );
}
