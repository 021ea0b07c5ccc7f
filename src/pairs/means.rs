//! The means of D and Δ, and what follows from them and C.

use serde::{Deserialize, Serialize};

use super::mean;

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
