//! Known algebras in random bases.

use lievae_reference::nalgebra::dmatrix;
use lievae_reference::*;

use crate::{Matrix, assert_close, scattered};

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
fn exact_zeros_count_as_zero_at_a_tolerance_of_zero() -> Result<(), Error> {
    let line = LieAlgebra::new(&[dmatrix![0.0], dmatrix![2.0]], 0.0)?;
    assert_eq!((line.dimension(), line.centre()?.len()), (1, 1));
    assert_eq!(line.killing_signature()?.zero, 1);
    assert_eq!(line.coordinates(&dmatrix![6.0])?.as_slice(), [0.0, 3.0]);
    Ok(())
}

#[test]
fn brackets_that_cancel_keep_their_digits_at_any_scale() -> Result<(), Error> {
    // The square commutes with X but for its rounding, and that is all that the brackets hold.
    let x = scattered(4, 0);
    let brackets = |size: f64| {
        let algebra = LieAlgebra::new(&[&x * size, &x * &x * size], 1e-10)?;
        Ok([
            algebra.structure_constants()?.remove(0) / size,
            algebra.ad(&[1.0, 0.0])? / size,
        ])
    };
    for k in [-100, 100] {
        for (found, expected) in brackets(2.0_f64.powi(k))?.iter().zip(brackets(1.0)?) {
            assert_close(found, &expected, 0.5_f64.powi(20));
        }
    }
    Ok(())
}
