//! Comparison within a tolerance.

use lievae_reference::nalgebra::DMatrix;

/// 4nε: the relative error allowed to a short chain of products of n×n matrices in `f64`.
///
/// One product may be off by nε/2 of the product of its factors' norms, so this is eight of them.
pub fn roundoff(n: usize) -> f64 {
    4.0 * n as f64 * f64::EPSILON
}

/// Values that [`prop_assert_close!`](crate::prop_assert_close) can compare.
pub trait Distance {
    /// The Euclidean norm of the difference. It is NaN if the shapes differ.
    fn distance(&self, other: &Self) -> f64;
}

impl Distance for f64 {
    fn distance(&self, other: &Self) -> f64 {
        (self - other).abs()
    }
}

impl Distance for [f64] {
    fn distance(&self, other: &Self) -> f64 {
        if self.len() != other.len() {
            return f64::NAN;
        }
        self.iter()
            .zip(other)
            .map(|(a, b)| a - b)
            .fold(0.0, f64::hypot)
    }
}

impl Distance for DMatrix<f64> {
    fn distance(&self, other: &Self) -> f64 {
        if self.shape() != other.shape() {
            return f64::NAN;
        }
        self.as_slice().distance(other.as_slice())
    }
}

/// Fails the case unless two numbers, slices or matrices are within a finite bound of each other.
///
/// A NaN or an infinity, in either value or in the bound, always fails.
#[macro_export]
macro_rules! prop_assert_close {
    ($found:expr, $expected:expr, $bound:expr $(,)?) => {{
        use $crate::Distance as _;
        let (distance, bound): (f64, f64) = (($found).distance(&$expected), $bound);
        ::proptest::prop_assert!(
            bound.is_finite() && distance <= bound,
            "`{}` is {:e} from `{}`, past the bound {:e}",
            stringify!($found),
            distance,
            stringify!($expected),
            bound,
        );
    }};
}

#[cfg(test)]
mod tests {
    use proptest::test_runner::TestCaseResult;

    fn compare(found: &[f64], expected: &[f64], bound: f64) -> TestCaseResult {
        prop_assert_close!(found, expected[..], bound);
        Ok(())
    }

    #[test]
    fn only_finite_values_of_one_shape_within_the_bound_pass() {
        assert!(compare(&[3.0, 4.0], &[0.0, 0.0], 5.0).is_ok());
        assert!(compare(&[3.0, 4.0], &[0.0, 0.0], 4.9).is_err());
        assert!(compare(&[0.0], &[0.0, 0.0], 1.0).is_err());
        for bad in [f64::NAN, f64::INFINITY] {
            assert!(compare(&[bad, 0.0], &[bad, 0.0], 1.0).is_err());
            assert!(compare(&[0.0], &[0.0], bad).is_err());
        }
    }
}
