//! The bracket, the BCH series in its two forms, and the bound on its remainder.

use std::f64::consts::{SQRT_2, TAU};

use lievae_reference::nalgebra::{DMatrix, dmatrix};
use lievae_reference::*;

use crate::{Matrix, pairs, scattered};

#[test]
fn lyndon_coefficients_have_the_published_counts() -> Result<(), Error> {
    let (series, mut counts) = (LyndonSeries::new(14)?, [0; 14]);
    for term in series.terms().filter(|term| *term.coefficient.numer() != 0) {
        counts[term.word.len() - 1] += 1;
    }
    assert_eq!(
        counts,
        [2, 1, 2, 1, 6, 5, 18, 17, 55, 55, 186, 185, 630, 629]
    );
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

/// The r at which the majorant reaches h: ∫ dx/(2 + x/2 − (x/2) cot(x/2)), by Simpson's rule.
fn radius_at(h: f64) -> f64 {
    let slope = |x: f64| {
        if x == 0.0 {
            1.0
        } else {
            2.0 + x / 2.0 - x / 2.0 / (x / 2.0).tan()
        }
    };
    let width = h / 2000.0;
    let panel =
        |k| [0.0, 0.5, 0.5, 0.5, 0.5, 1.0].map(|at| 1.0 / slope((f64::from(k) + at) * width));
    (0..2000).flat_map(panel).sum::<f64>() * width / 6.0
}

#[test]
fn the_bound_is_the_tail_of_its_majorant() -> Result<(), Error> {
    // The rounding of the 12,000 terms of the integral, times the condition of h.
    let tolerance = 1e-11;
    // Each has the r of 1 with itself, by its Frobenius and by its spectral norm.
    for unit in [
        dmatrix![0.0, SQRT_2 / 4.0; 0.0, 0.0],
        Matrix::identity(4, 4) / 4.0,
    ] {
        // The bound over ‖X‖_F + ‖Y‖_F, times r.
        let tail = |r: f64, order| {
            let bound = bch_remainder_bound(&(&unit * (0.5 * r)), &(&unit * (1.5 * r)), order)?;
            Ok(bound / (2.0 * unit.norm()))
        };
        for h in [0.5, 1.0, 2.0] {
            // h = r + r²/4 + 5r³/72 + …
            let r = radius_at(h);
            let mut expected = h;
            for (order, term) in (1..).zip([r, r * r / 4.0, r.powi(3) * 5.0 / 72.0]) {
                expected -= term;
                assert!((tail(r, order)? - expected).abs() <= tolerance * h);
            }
        }
        // Near the radius the series is too slow to sum, but h stays below 2π.
        let (h, r) = (6.0, radius_at(6.0));
        assert!((h - r..h - r + TAU).contains(&tail(r, 1)?));
        assert_eq!(tail(2.174, 1), Err(Error::Radius));
    }
    Ok(())
}

#[test]
fn the_commutator_of_dense_matrices_has_twenty_more_bits_than_its_products() -> Result<(), Error> {
    // Integers of 50 bits, all near the largest, so that every sum of products carries.
    let integers = |a: &Matrix| a.map(|entry| entry as i128);
    for n in [2, 3, 4, 7, 15] {
        let x = scattered(n, 0).map(|entry| ((1.0 - entry.abs() / 8.0) * 2.0_f64.powi(50)).round());
        let y = (&x * 0.95).map(f64::round);
        let exact: DMatrix<i128> = integers(&x) * integers(&y) - integers(&y) * integers(&x);
        // The second term of the series, and the defect of a tiny corner, are half of it.
        let step = 0.5_f64.powi(100);
        let corner = LogSignature::new(&dmatrix![0.0, 0.0; step, 0.0; step, step])?;
        let defect = corner.predicted_defect(&[x.clone(), y.clone()], 2)?;
        let second = bch(&x, &y, 2)? - &x - &y;
        for found in [
            commutator(&x, &y)?,
            second * 2.0,
            defect * 2.0 / step / step,
        ] {
            let error = (found - exact.map(|entry| entry as f64)).norm();
            assert!(error <= f64::EPSILON * 0.5_f64.powi(20) * x.norm() * y.norm());
        }
    }
    Ok(())
}

#[test]
fn both_series_keep_the_bracket_of_matrices_that_nearly_commute() -> Result<(), Error> {
    // XY and YX differ by (1 + h)² − (1 + 2h) = h², on the diagonal, where X + Y is 0.
    let h = 2.0_f64.powi(-30);
    let (x, y) = (
        dmatrix![0.0, 1.0 + h; 1.0, 0.0],
        dmatrix![0.0, 1.0 + 2.0 * h; 1.0 + h, 0.0],
    );
    assert_eq!(bch(&x, &y, 2)?[(0, 0)], h * h / 2.0);
    assert_eq!(LyndonSeries::new(2)?.evaluate(&x, &y)?[(0, 0)], h * h / 2.0);
    Ok(())
}
