//! Strategies for matrices and coordinates.

use std::ops::RangeInclusive;

use lievae_reference::nalgebra::DMatrix;
use proptest::array::uniform;
use proptest::collection::vec;
use proptest::prelude::*;

/// `count` numbers in [−1, 1].
pub fn coordinates(count: usize) -> impl Strategy<Value = Vec<f64>> {
    vec(-1.0..=1.0, count)
}

/// A dense matrix with entries in [−1, 1].
pub fn matrix(rows: usize, columns: usize) -> impl Strategy<Value = DMatrix<f64>> {
    coordinates(rows * columns).prop_map(move |entries| DMatrix::from_vec(rows, columns, entries))
}

/// A factor from 1e-12 to 1, uniform in its logarithm.
pub fn small_scale() -> impl Strategy<Value = f64> {
    (-12.0..=0.0).prop_map(|exponent| 10.0_f64.powf(exponent))
}

/// A dense, skew or strictly triangular matrix, of Frobenius norm at most 6.
///
/// A third of them are tiny, so that their exponentials lie near the identity.
pub fn algebra_element(sizes: RangeInclusive<usize>) -> impl Strategy<Value = DMatrix<f64>> {
    algebra_elements(sizes).prop_map(|[a]| a)
}

/// `N` independent draws of [`algebra_element`] that share one size.
pub fn algebra_elements<const N: usize>(
    sizes: RangeInclusive<usize>,
) -> impl Strategy<Value = [DMatrix<f64>; N]> {
    sizes.prop_flat_map(|n| {
        let dense = || matrix(n, n);
        let shape = prop_oneof![
            2 => dense(),
            1 => dense().prop_map(|a| (&a - a.transpose()) / 2.0),
            1 => dense().prop_map(|a| &a - a.lower_triangle()),
        ];
        let scale = prop_oneof![2 => 0.0..=6.0, 1 => small_scale()];
        uniform((shape, scale).prop_map(move |(a, scale)| a * (scale / n as f64)))
    })
}
