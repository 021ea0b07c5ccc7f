//! A bound on what a truncated Baker–Campbell–Hausdorff series leaves out.

use std::f64::consts::{SQRT_2, TAU};
use std::sync::LazyLock;

use nalgebra::{DMatrix, Dim, Matrix, Storage};

use crate::arguments::{norm_in_range, order_within, widened};
use crate::bch::BERNOULLI;
use crate::square::Square;
use crate::tridiagonal::spectral_norm;
use crate::{Error, MAX_BCH_ORDER, Real};

/// ∫ dh/(2 + h/2 − (h/2) cot(h/2)) from 0 to 2π, rounded down: where the majorant reaches 2π.
const RADIUS: f64 = 2.1737;

/// The terms of the majorant that are summed one by one.
const TERMS: usize = 2 * MAX_BCH_ORDER;

/// The Taylor coefficients of the h with h(0) = 0 and h′ = 1 + h/2 + Σ |B₂ₚ| h²ᵖ/(2p)!.
static MAJORANT: LazyLock<Vec<f64>> = LazyLock::new(|| {
    // powers[j][k] is the coefficient of rᵏ in hʲ.
    let mut powers = vec![vec![0.0; TERMS + 1]; TERMS];
    powers[1][1] = 1.0;
    for k in 1..TERMS {
        for j in 2..=k {
            powers[j][k] = (1..k).map(|i| powers[1][i] * powers[j - 1][k - i]).sum();
        }
        let even: f64 = (1..=k / 2)
            .map(|p| BERNOULLI[p].abs() * powers[2 * p][k])
            .sum();
        powers[1][k + 1] = (powers[1][k] / 2.0 + even) / (k + 1) as f64;
    }
    powers.swap_remove(1)
});

/// A bound on ‖log(exp(X) exp(Y)) − [`bch`](crate::bch)(X, Y, order)‖_F, rounding aside.
///
/// With r = min(2‖X‖₂ + 2‖Y‖₂, √2‖X‖_F + √2‖Y‖_F), taking norms in Varadarajan's recursion bounds
/// the term of degree k by (‖X‖_F + ‖Y‖_F) h_k rᵏ⁻¹, where h = Σ h_k rᵏ solves
/// h′ = 2 + h/2 − (h/2) cot(h/2). The result sums that over k > `order`. The sum converges for
/// r < 2.1737, so for ‖X‖₂ + ‖Y‖₂ < 1.0868, which takes in the classical radius ln 2.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// let (x, y) = (dmatrix![0.0, 0.2; 0.0, 0.0], dmatrix![0.0, 0.0; 0.2, 0.0]);
/// let remainder = logm(&(expm(&x)? * expm(&y)?))? - bch(&x, &y, 4)?;
/// assert!(remainder.norm() < bch_remainder_bound(&x, &y, 4)?);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// [`Error::Radius`] unless r < 2.1737; otherwise as for [`bch`](crate::bch).
pub fn bch_remainder_bound<T: Real, D: Dim>(
    x: &Matrix<T, D, D, impl Storage<T, D, D>>,
    y: &Matrix<T, D, D, impl Storage<T, D, D>>,
    order: usize,
) -> Result<T, Error> {
    order_within(order, MAX_BCH_ORDER)?;
    norm_in_range(bound(
        widened(x, x.nrows())?,
        widened(y, x.nrows())?,
        order,
    )?)
}

fn bound(x: DMatrix<f64>, y: DMatrix<f64>, order: usize) -> Result<f64, Error> {
    let frobenius = x.frobenius_norm() + y.frobenius_norm();
    let spectral = spectral_norm(x) + spectral_norm(y);
    let r = f64::min(2.0 * spectral, SQRT_2 * frobenius);
    if r >= RADIUS {
        return Err(Error::Radius);
    }
    let terms = MAJORANT[order + 1..].iter();
    let summed = terms.rfold(0.0, |sum, h| sum * r + h) * r.powi(order as i32);
    // No coefficient is negative, and h(RADIUS) < 2π.
    let rest = TAU / RADIUS * (r / RADIUS).powi(TERMS as i32);
    Ok(frobenius * (summed + rest))
}
