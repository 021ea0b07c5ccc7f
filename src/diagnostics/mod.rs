//! Where the generators fail to commute, and how much of that the decoder shows.
//!
//! The measurements are methods of [`Inference`](crate::Inference), and take any
//! [`Model`](crate::model::Model) that has an [`Orbit`](crate::model::Orbit).
//!
//! ```no_run
//! use lievae::diagnostics::{Options, Path};
//! use lievae::{Device, Run, data::DSprites};
//!
//! let (run, data) = (Run::open("runs/dsprites")?, DSprites::new());
//! let mut model = run.model()?.on(Device::default())?;
//! let options = Options { calibration: run.calibration()?, ..Options::default() };
//! let diagnosis = model.diagnose(&data, &options)?;
//! for pair in &diagnosis.pairs {
//!     println!("{} and {}: Δ = {:.3}, {}", pair.i, pair.j, pair.delta, pair.class);
//! }
//! let each = model.uncertainty(&data, &[0, 1, 2], &diagnosis)?; // numbers and maps
//! let effect = model.path_effect(&data, &[0, 1, 2], &Path::square(0, 1, 0.5))?;
//! # Ok::<(), lievae::Error>(())
//! ```

mod algebra;
mod audit;
mod diagnosis;
mod files;
mod hinge;
mod novelty;
mod paths;
mod plans;
mod probe;
mod screening;
mod statistics;
mod survey;
mod tally;
mod uncertainty;

use lievae_backend::{Array, Tensor};
use lievae_reference::nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

pub use algebra::Algebra;
pub use audit::Audit;
pub use diagnosis::{COLLAPSED_BELOW, Class, Diagnosis, Latent, Pair, THRESHOLD};
pub(crate) use hinge::{SCREENED, estimates, screened_estimates};
pub use novelty::{Corrupted, Corruption, Detection};
pub use paths::{Path, PathEffect};
pub(crate) use probe::Probe;
pub use screening::Screening;
pub(crate) use screening::{hinge_pairs, missed, top};
pub use statistics::Estimate;
pub use survey::Options;
pub(crate) use survey::draw;
pub use uncertainty::{ImageScore, Ranking, Uncertainty};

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
fn deviations_on_grid<'g>(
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
fn repeated(rows: Tensor, times: usize) -> Tensor {
    rows.take(0, (0..rows.size(0) * times).map(|row| row / times))
}

fn matrix(rows: usize, row_major: &[f32]) -> DMatrix<f64> {
    DMatrix::from_row_slice(rows, row_major.len() / rows, row_major).cast()
}

/// The matrix at each index of the first axis.
fn matrices(array: &Array) -> Vec<DMatrix<f64>> {
    (0..array.shape[0])
        .map(|k| matrix(array.shape[1], array.row(k)))
        .collect()
}

/// Means of D and of Δ, for each of [`Settings::pairs`](crate::Settings::pairs).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PairMeans {
    /// The BCH deviations.
    pub d: Vec<f32>,
    /// The decoded order swaps.
    pub delta: Vec<f32>,
}

impl PairMeans {
    /// R̄: the mean over pairs of Δ / (C·D + ε).
    pub fn r_bar(&self, c: f64, epsilon: f64) -> f64 {
        mean(self.ratios(c, epsilon))
    }

    /// The share of pairs whose hinge is active: C·D > Δ.
    pub fn f_active(&self, c: f64) -> f64 {
        mean(self.each().map(|(d, delta)| f64::from(c * d > delta)))
    }

    /// The means of D and of Δ over the pairs.
    pub fn overall(&self) -> (f64, f64) {
        (
            mean(self.each().map(|pair| pair.0)),
            mean(self.each().map(|pair| pair.1)),
        )
    }

    /// Δ / (C·D + ε) for each pair.
    pub fn ratios(&self, c: f64, epsilon: f64) -> impl ExactSizeIterator<Item = f64> {
        self.each().map(move |(d, delta)| delta / (c * d + epsilon))
    }

    /// max(0, C·D − Δ)² for each pair: its term of the hinge.
    pub(crate) fn violations(&self, c: f64) -> impl Iterator<Item = f64> {
        self.each()
            .map(move |(d, delta)| (c * d - delta).max(0.0).powi(2))
    }

    /// Updates the running means of the chosen pairs with a new measurement.
    pub(crate) fn take_in(&mut self, new: &Self, decay: f64, chosen: &[bool]) {
        for (means, new) in [(&mut self.d, &new.d), (&mut self.delta, &new.delta)] {
            for pair in (0..chosen.len()).filter(|&pair| chosen[pair]) {
                let [old, new] = [means[pair], new[pair]].map(f64::from);
                means[pair] = (decay * old + (1.0 - decay) * new) as f32;
            }
        }
    }

    fn each(&self) -> impl ExactSizeIterator<Item = (f64, f64)> {
        self.d
            .iter()
            .zip(&self.delta)
            .map(|(&d, &delta)| (d.into(), delta.into()))
    }
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}
