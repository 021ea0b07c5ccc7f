//! Where the generators fail to commute, and how much of that the decoder shows.

mod audit;
mod probe;

use lievae_backend::Tensor;
use serde::{Deserialize, Serialize};

pub use audit::Audit;
pub(crate) use probe::Probe;

use crate::Settings;
use crate::model::{Action, Scope};

/// The BCH deviation D (Eq 1) and the decoded order swap Δ (Eq 2) of each row, from its X = t_i·A_i,
/// its Y = t_j·A_j and its state.
fn deviations<'g>(
    scope: &Scope<'g>,
    action: &Action<'g>,
    [x, y]: [Tensor<'g>; 2],
    states: Tensor<'g>,
) -> [Tensor<'g>; 2] {
    let pair = scope.pair(x, y);
    let moved = states + pair.expm1_x.matmul(states);
    let swapped = moved + pair.expm1_y.matmul(moved);
    [
        pair.defect.row_norms(),
        action
            .decoder
            .distance(swapped, pair.swap.matmul(states))
            .row_norms(),
    ]
}

/// One step's estimates of D and Δ for every pair. Pair p gets the rows (p·m + r) mod batch, r < m.
pub(crate) fn estimates<'g>(
    scope: &Scope<'g>,
    action: &Action<'g>,
    settings: &Settings,
) -> [Tensor<'g>; 2] {
    let (pairs, batch, d) = (settings.pairs(), action.t.size(0), action.t.size(1));
    let m = settings
        .pair_samples
        .unwrap_or((batch / pairs.len()).max(1));
    let rows = || 0..pairs.len() * m;
    let scaled = |side: fn((usize, usize)) -> usize| {
        let generator = |row: usize| side(pairs[row / m]);
        let t = action
            .t
            .reshape(&[batch * d, 1, 1])
            .take(0, rows().map(|row| row % batch * d + generator(row)));
        t * action.generators.take(0, rows().map(generator))
    };
    let states = action.state.take(0, rows().map(|row| row % batch));
    let each = deviations(
        scope,
        action,
        [scaled(|pair| pair.0), scaled(|pair| pair.1)],
        states,
    );
    each.map(|values| {
        values
            .reshape(&[pairs.len(), m])
            .mean(1..2)
            .reshape(&[pairs.len()])
    })
}

/// Means of D and of Δ, for each of [`Settings::pairs`].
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

    /// Updates running means with a new measurement.
    pub(crate) fn take_in(&mut self, new: &Self, decay: f64) {
        let means = self.d.iter_mut().chain(&mut self.delta);
        for (mean, &new) in means.zip(new.d.iter().chain(&new.delta)) {
            *mean = (decay * f64::from(*mean) + (1.0 - decay) * f64::from(new)) as f32;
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
