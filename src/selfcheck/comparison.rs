//! A result beside the reference's.

use std::fmt;

use serde::Serialize;

/// The unit roundoff u of f32: the largest relative error of one rounding.
pub const ROUNDOFF: f64 = f32::EPSILON as f64 / 2.0;

/// How far one quantity was from the reference.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// What was compared.
    pub quantity: String,
    /// What computed it.
    pub route: String,
    /// The Euclidean norm of the reference's value.
    pub size: f64,
    /// The norm of the difference; NaN if either side has a NaN, or their lengths differ.
    pub error: f64,
    /// The most that rounding explains.
    pub tolerance: f64,
}

impl Comparison {
    /// Whether the error is within a finite tolerance. NaN never is.
    pub fn passed(&self) -> bool {
        self.tolerance.is_finite() && self.error <= self.tolerance
    }

    /// The share of the tolerance that the error takes up.
    pub fn share(&self) -> f64 {
        if self.error == 0.0 {
            0.0
        } else {
            self.error / self.tolerance
        }
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{} on {} is off by {:.1e} in {:.1e}, and {:.1e} is allowed",
            self.quantity, self.route, self.error, self.size, self.tolerance
        )
    }
}

/// The reference's value of a quantity.
pub(super) struct Expected {
    pub exact: Vec<f64>,
    pub tolerance: f64,
}

impl Expected {
    pub fn compare(
        &self,
        quantity: impl ToString,
        route: impl ToString,
        found: &[f64],
    ) -> Comparison {
        Comparison {
            quantity: quantity.to_string(),
            route: route.to_string(),
            size: norm(&self.exact),
            error: distance(found, &self.exact),
            tolerance: self.tolerance,
        }
    }
}

pub(super) fn norm(xs: &[f64]) -> f64 {
    xs.iter().map(|x| x * x).sum::<f64>().sqrt()
}

pub(super) fn distance(a: &[f64], b: &[f64]) -> f64 {
    if a.len() != b.len() {
        return f64::NAN;
    }
    norm(&a.iter().zip(b).map(|(a, b)| a - b).collect::<Vec<_>>())
}

pub(super) fn widen(xs: &[f32]) -> Vec<f64> {
    xs.iter().map(|&x| x.into()).collect()
}

pub(super) fn dot(a: &[f32], b: &[f32]) -> f64 {
    assert_eq!(a.len(), b.len(), "the lengths of an inner product");
    a.iter()
        .zip(b)
        .map(|(&a, &b)| f64::from(a) * f64::from(b))
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(found: &[f64], exact: &[f64], tolerance: f64) -> bool {
        let exact = exact.to_vec();
        Expected { exact, tolerance }
            .compare("", "", found)
            .passed()
    }

    #[test]
    fn only_finite_values_of_one_length_within_the_tolerance_pass() {
        assert!(passes(&[3.0, 4.0], &[0.0, 0.0], 5.0));
        assert!(!passes(&[3.0, 4.0], &[0.0, 0.0], 4.9));
        assert!(!passes(&[0.0], &[0.0, 0.0], 1.0));
        for bad in [f64::NAN, f64::INFINITY] {
            assert!(!passes(&[bad], &[0.0], 1.0));
            assert!(!passes(&[0.0], &[bad], 1.0));
            assert!(!passes(&[bad], &[bad], 1.0));
            assert!(!passes(&[0.0], &[0.0], bad));
        }
    }
}
