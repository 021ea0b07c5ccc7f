//! What a diagnosis misses when it decodes only some pairs.

use serde::Serialize;

use super::Pair;
use crate::pairs::missed;

/// What was left out by decoding only the pairs with the largest D.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Screening {
    /// The number of pairs that were decoded on every image.
    pub decoded: usize,
    /// The share of the violation, Σ max(0, C·D − Δ)² at the calibrated C, that lies in the other
    /// pairs. It is estimated from the few images on which every pair was decoded.
    pub missed: f64,
    /// What that share would be if the other pairs had Δ = 0. It rests on every image.
    pub missed_at_most: f64,
}

impl Screening {
    /// `None` if no pair was left out.
    pub(super) fn of(pairs: &[Pair], c: f64) -> Option<Self> {
        let kept: Vec<_> = pairs.iter().map(|pair| !pair.screened_out).collect();
        let worst = |pair: &Pair| {
            if pair.screened_out {
                (c * pair.d).powi(2)
            } else {
                pair.violation(c)
            }
        };
        kept.contains(&false).then(|| Self {
            decoded: kept.iter().filter(|&&kept| kept).count(),
            missed: missed(pairs.iter().map(|pair| pair.violation(c)), &kept),
            missed_at_most: missed(pairs.iter().map(worst), &kept),
        })
    }
}
