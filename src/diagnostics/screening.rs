//! Chooses the pairs to decode by D, which needs no decoder.
//!
//! The commutator's norm would be cheaper still, but it is only D's leading order, and misses the
//! pairs whose exponentials are large. And (C·D)² bounds a pair's violation, so no other ranking
//! leaves out less in the worst case.

use serde::Serialize;

use super::Pair;
use crate::Settings;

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

/// The number of pairs that the hinge decodes, if that is not all of them.
pub(crate) fn hinge_pairs(settings: &Settings) -> Option<usize> {
    let all = settings.d * (settings.d - 1) / 2;
    settings.hinge_pairs.filter(|&count| count < all)
}

/// Whether each D is among the `count` largest. Of equal ones, the first comes first.
pub(crate) fn top(d: &[f32], count: usize) -> Vec<bool> {
    let mut order: Vec<_> = (0..d.len()).collect();
    order.sort_by(|&a, &b| d[b].total_cmp(&d[a]));
    let mut kept = vec![false; d.len()];
    order.iter().take(count).for_each(|&pair| kept[pair] = true);
    kept
}

/// The share of the pairs' violations that is not in those kept; zero if there is none.
pub(crate) fn missed(violations: impl Iterator<Item = f64>, kept: &[bool]) -> f64 {
    let mut sums = [0.0; 2];
    for (violation, &kept) in violations.zip(kept) {
        sums[usize::from(kept)] += violation;
    }
    if sums[0] == 0.0 {
        0.0
    } else {
        sums[0] / (sums[0] + sums[1])
    }
}
