//! D and Δ of the pairs of generators, as both training and the diagnostics measure and audit them.

pub(crate) mod audit;
mod estimates;
mod means;
mod probe;
mod screening;

use lievae_backend::{Array, Tensor};
use lievae_reference::nalgebra::DMatrix;

pub use audit::Audit;
pub(crate) use estimates::{SCREENED, estimates, screened_estimates};
pub use means::PairMeans;
pub(crate) use probe::Probe;
pub(crate) use screening::{hinge_pairs, missed, top};

use crate::model::{Decoder, Scope};

/// The BCH deviation D (Eq 1) of each row, and at each pixel the distance between its two orders,
/// whose norm is Δ (Eq 2). A row has its X = t_i·A_i, its Y = t_j·A_j and its state.
fn deviations<'g>(
    scope: &Scope<'g>,
    decoder: &Decoder<'g>,
    [x, y]: [Tensor<'g>; 2],
    states: Tensor<'g>,
) -> [Tensor<'g>; 2] {
    let pair = scope.pair(x, y);
    let moved = states + pair.expm1_x.matmul(states);
    let swapped = moved + pair.expm1_y.matmul(moved);
    [
        pair.defect.row_norms(),
        decoder.distance(swapped, pair.swap.matmul(states)),
    ]
}

/// As [`deviations`], for each of N images and, within it, each of Q pairs. The pairs are data, the
/// result of [`listed`], so one small graph serves any number of generators.
pub(crate) fn deviations_on_grid<'g>(
    scope: &Scope<'g>,
    decoder: &Decoder<'g>,
    [generators, t, states, pairs]: [Tensor<'g>; 4],
) -> [Tensor<'g>; 2] {
    let (images, count, n) = (t.size(0), pairs.size(0), generators.size(1));
    let scaled = [0, 1].map(|side| {
        let chosen = one_hot(pairs.take(1, [side]), t.size(1));
        let amounts = t.matmul(chosen.transpose()).reshape(&[images, count, 1]);
        (amounts * chosen.matmul(generators.flatten())).reshape(&[images * count, n, n])
    });
    deviations(scope, decoder, scaled, repeated(states, count))
}

/// Pairs as the `rows`×2 input of a plan. Rows past their end name no generator, and measure zero.
pub(crate) fn listed(pairs: &[(usize, usize)], rows: usize) -> Array {
    Array::from_fn(&[rows, 2], |k| {
        pairs
            .get(k / 2)
            .map_or(-1.0, |&(i, j)| [i, j][k % 2] as f32)
    })
}

/// For a column of whole numbers, rows of `size` with a one at each.
fn one_hot(indices: Tensor, size: usize) -> Tensor {
    let places = Array::from_fn(&[size], |k| k as f32);
    let gap = (indices - indices.graph().constant(&places)).square();
    gap.if_positive(gap.filled(0.0), gap.filled(1.0))
}

/// Each row, `times` times running.
pub(crate) fn repeated(rows: Tensor, times: usize) -> Tensor {
    rows.take(0, (0..rows.size(0) * times).map(|row| row / times))
}

pub(crate) fn matrix(rows: usize, row_major: &[f32]) -> DMatrix<f64> {
    DMatrix::from_row_slice(rows, row_major.len() / rows, row_major).cast()
}

/// The matrix at each index of the first axis.
pub(crate) fn matrices(array: &Array) -> Vec<DMatrix<f64>> {
    (0..array.shape[0])
        .map(|k| matrix(array.shape[1], array.row(k)))
        .collect()
}

pub(crate) fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}
