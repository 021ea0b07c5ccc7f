//! The logarithm and its derivative.

use std::f64::consts::LN_2;

use lievae_reference::nalgebra::dmatrix;
use lievae_reference::*;

use crate::{Matrix, assert_close, pairs, scattered, shears};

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

#[test]
fn a_dense_jordan_block_has_a_logarithm_only_at_a_positive_eigenvalue() -> Result<(), Error> {
    let identity = Matrix::identity(2, 2);
    for shear in shears() {
        for x in [1.0, 0.7, 0.3, 0.1].map(|size| &shear * size) {
            assert_close(&logm(&(&x + &identity))?, &x, (1.0 + x.norm()).powi(3));
        }
        assert_eq!(logm(&(&shear - &identity)), Err(Error::NoLogarithm));
        // A reflection whose entries are ±½ mixes it with two good eigenvalues, without rounding.
        let (q, mut t) = (
            Matrix::identity(4, 4).add_scalar(-0.5),
            Matrix::identity(4, 4),
        );
        t.view_mut((0, 0), (2, 2)).copy_from(&(&shear - &identity));
        assert_eq!(logm(&(&q * t * &q)), Err(Error::NoLogarithm));
    }
    Ok(())
}

#[test]
fn eigenvalues_within_rounding_of_the_negative_axis_have_no_logarithm() {
    let half_turn = dmatrix![-1.0, -5e-324; 5e-324, -1.0];
    let coupled = dmatrix![1.0, 1.0; 0.0, 1.0].kronecker(&half_turn);
    assert_eq!(logm(&coupled), Err(Error::NoLogarithm));
}

#[test]
fn the_derivative_is_right_near_a_half_turn() -> Result<(), Error> {
    let (angle, e) = (3.0_f64, scattered(2, 0));
    let (g, l) = expm_frechet(&dmatrix![0.0, -angle; angle, 0.0], &e)?;
    assert_close(&logm_frechet(&g, &l)?.1, &e, angle / angle.sin());
    Ok(())
}

#[test]
fn a_factor_adds_its_logarithm_across_the_whole_range() -> Result<(), Error> {
    // Small integers stay exact among the subnormal numbers.
    let a = dmatrix![7.0, 2.0, -1.0; -3.0, 6.0, 2.0; 1.0, -2.0, 5.0];
    let e = dmatrix![1.0, 0.0, 2.0; -1.0, 3.0, 0.0; 2.0, 1.0, 1.0];
    let (log, derivative) = logm_frechet(&a, &e)?;
    for k in [-1070, -700, -300, 30, 300, 1021] {
        let scaled = |m| m * 2.0_f64.powi(k / 2) * 2.0_f64.powi(k - k / 2);
        let (found, slope) = logm_frechet(&scaled(a.clone()), &scaled(e.clone()))?;
        let expected = &log + Matrix::identity(3, 3) * (f64::from(k) * LN_2);
        assert_close(&found, &expected, expected.norm());
        assert_close(&slope, &derivative, expected.norm());
    }
    Ok(())
}

#[test]
fn an_eigenvalue_past_the_largest_number_still_has_a_logarithm() -> Result<(), Error> {
    // With J all ones, I + J has the eigenvalues 1 and n + 1.
    let (identity, ones) = (Matrix::identity(16, 16), Matrix::from_element(16, 16, 1.0));
    let size = f64::MAX / 2.0;
    let expected = &identity * size.ln() + &ones * (17.0_f64.ln() / 16.0);
    assert_close(
        &logm(&((identity + ones) * size))?,
        &expected,
        expected.norm(),
    );
    Ok(())
}

#[test]
fn the_units_of_the_axes_cost_no_entry_its_digits() -> Result<(), Error> {
    let a = scattered(4, 0) * 2.0;
    for (base, size) in [(1e-30_f64, 1.0), (1e8, 1.0), (1e30, 1.0), (1e8, 1e-100)] {
        let units = Matrix::from_fn(4, 4, |i, j| base.powi(i as i32 - j as i32));
        let log = logm(&(expm(&a)?.component_mul(&units) * size))?.component_div(&units);
        let expected = &a + Matrix::identity(4, 4) * f64::ln(size);
        assert_close(&log, &expected, expected.norm() * 2.0_f64.exp());
    }
    Ok(())
}

#[test]
fn a_shuffled_triangular_matrix_keeps_its_smallest_eigenvalues() -> Result<(), Error> {
    let diagonal = [1e-30, 1.0, 1e-20, 3.0, 1e-10];
    let t = Matrix::from_fn(5, 5, |i, j| match i == j {
        true => diagonal[i],
        false => f64::from(i + 1 == j),
    });
    for order in [[4, 3, 2, 1, 0], [2, 4, 0, 3, 1], [3, 0, 4, 1, 2]] {
        let log = logm(&t.select_rows(&order).select_columns(&order))?;
        let expected = Matrix::from_fn(5, 5, |i, j| f64::from(i == j) * diagonal[order[i]].ln());
        assert_close(
            &Matrix::from_diagonal(&log.diagonal()),
            &expected,
            expected.norm(),
        );
    }
    Ok(())
}

#[test]
fn an_eigenvalue_near_the_unit_circle_keeps_the_digits_of_its_growth() -> Result<(), Error> {
    // ln |1 + it| = t²/2 to a relative t², although |1 + it| rounds to 1.
    let t = 1e-9;
    let log = logm(&dmatrix![1.0, -t, 0.0; t, 1.0, 0.0; 0.0, 0.0, 4.0])?;
    assert_close(&dmatrix![log[(0, 0)]], &dmatrix![t * t / 2.0], t * t);
    Ok(())
}
