//! ad, Ad, and dexp and its inverse.

use std::f64::consts::PI;

use lievae_reference::nalgebra::{dmatrix, dvector};
use lievae_reference::*;

use crate::{Matrix, assert_close, pairs, scattered, shears};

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
fn dexp_ignores_a_multiple_of_the_identity_whose_exponential_overflows() -> Result<(), Error> {
    let (x, y) = (scattered(3, 0), scattered(3, 1));
    for shift in [1e3, -1e3] {
        let shifted = &x + Matrix::identity(3, 3) * shift;
        assert_close(&dexp(&shifted, &y)?, &dexp(&x, &y)?, shifted.norm());
    }
    Ok(())
}

#[test]
fn the_inverse_of_dexp_at_a_shear_is_three_terms_of_its_series() -> Result<(), Error> {
    let y = scattered(2, 0);
    for x in shears().map(|shear| shear * 0.3) {
        let once = commutator(&x, &y)?;
        let expected = &y - &once / 2.0 + commutator(&x, &once)? / 12.0;
        assert_close(&dexp_inverse(&x, &y)?, &expected, (1.0 + x.norm()).powi(4));
    }
    let huge = 1e306;
    let found = dexp_inverse(
        &dmatrix![0.0, huge; 0.0, 0.0],
        &dmatrix![1.0, 0.0; 0.0, 0.0],
    )?;
    assert_close(&(found / huge), &dmatrix![0.0, 0.5; 0.0, 0.0], 1.0);
    Ok(())
}

#[test]
fn the_inverses_of_dexp_at_opposite_points_differ_by_the_bracket() -> Result<(), Error> {
    // Three pairs of nearly equal eigenvalues, which must be parted only from the other pairs.
    let diagonal = dvector![-10.0, 1.0, 9.0, 1.0 + 1e-9, -10.0 + 1e-9, 9.0 + 1e-9];
    let mut clustered = scattered(6, 0).upper_triangle();
    clustered.set_diagonal(&diagonal);
    // A block that is within 1e-8 of its standard form, with equal diagonal entries.
    for x in [clustered, dmatrix![1e-8, 3.0; -1.0, -1e-8]] {
        let y = scattered(x.nrows(), 1);
        // z/(eᶻ − 1) + z is even, and its slope along the real axis is at most 1.
        let difference = dexp_inverse(&-&x, &y)? - dexp_inverse(&x, &y)?;
        assert_close(&difference, &commutator(&x, &y)?, x.norm());
        assert_close(&dexp_inverse(&x, &x)?, &x, x.norm_squared());
    }
    Ok(())
}

#[test]
fn the_inverse_of_dexp_is_linear_at_any_scale() -> Result<(), Error> {
    let (x, y) = (scattered(3, 0), scattered(3, 1));
    for size in [1e-20, 1e20] {
        let found = dexp_inverse(&x, &(&y * size))? / size;
        assert_close(&found, &dexp_inverse(&x, &y)?, 1.0);
    }
    Ok(())
}

#[test]
fn an_overflow_or_a_singular_matrix_is_refused() {
    let wide = Matrix::from_diagonal(&dvector![0.0, f64::MAX, -f64::MAX]);
    assert_eq!(ad(&wide), Err(Error::Overflow));
    // The rows are parallel but for their rounding.
    for k in (1..50).map(f64::from) {
        assert_eq!(
            group_ad(&dmatrix![0.1 * k, 0.3 * k; 0.7, 2.1]),
            Err(Error::Singular)
        );
    }
}
