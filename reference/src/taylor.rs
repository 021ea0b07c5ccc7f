//! The Taylor series of exp(A) − I, and how far to scale A and to sum the series.

use faer::Accum;

use crate::Real;
use crate::real::{exponent, power_of_two};
use crate::square::Algebra;

/// 1/k!. A norm of 1 needs degree 18 in `f64`, and a derivative one more. Each k! here is exact.
const COEFFICIENTS: [f64; 20] = {
    let (mut coefficients, mut factorial, mut k) = ([1.0; 20], 1.0, 1);
    while k < coefficients.len() {
        factorial *= k as f64;
        coefficients[k] = 1.0 / factorial;
        k += 1;
    }
    coefficients
};

/// The least s ≥ 0 with `norm` / 2ˢ < 1, where `norm` is the sum of `terms` finite numbers.
pub(crate) fn halvings(norm: f64, terms: usize) -> i32 {
    if norm.is_finite() {
        exponent(norm).max(0)
    } else {
        f64::MAX_EXP + exponent(terms as f64)
    }
}

/// The least degree m ≥ 1 at which the first term left out, normᵐ⁺¹/(m + 1)!, is at most half a
/// unit roundoff of the first term. The norm is at most 1.
pub(crate) fn degree<T: Real>(norm: f64) -> usize {
    let tolerance = power_of_two(-T::PRECISION - 1);
    let (mut m, mut power) = (1, norm);
    while power * COEFFICIENTS[m + 1] > tolerance {
        (m, power) = (m + 1, power * norm);
    }
    m
}

/// A + A²/2! + … + Aᵐ/m!, in about 2√m − 2 products (Paterson and Stockmeyer).
///
/// With q = ⌊√m⌋, this is Horner's rule in A^q on blocks of q terms, each a sum of A, …, A^q.
pub(crate) fn expm1_series<M: Algebra>(a: M, m: usize) -> M {
    let (mut sum, mut spare) = (a.zero_like(), a.zero_like());
    let q = m.isqrt();
    let mut powers = Vec::with_capacity(q);
    powers.push(a);
    for k in 1..q {
        powers.push(powers[0].times(&powers[k - 1]));
    }
    for (block, coefficients) in COEFFICIENTS[1..=m].chunks(q).rev().enumerate() {
        if block > 0 {
            spare.multiply(Accum::Replace, &powers[q - 1], &sum);
            std::mem::swap(&mut sum, &mut spare);
        }
        // The smallest terms go in first.
        for (&coefficient, power) in coefficients.iter().zip(&powers).rev() {
            sum.add_scaled(coefficient, power);
        }
    }
    sum
}
