//! Ranks the pairs by a test that needs no decoder and no exponential.

use lievae_backend::Array;
use lievae_reference::nalgebra::DMatrix;
use serde::Serialize;

use super::Pair;
use crate::{Error, Settings};

/// What was left out by decoding only the pairs with the highest [`score`](Pair::score).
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

/// ‖[A_i, A_j]‖ for each pair.
pub(super) fn commutators(
    generators: &[DMatrix<f64>],
    pairs: &[(usize, usize)],
) -> Result<Vec<f64>, Error> {
    let norm = |&(i, j): &(usize, usize)| {
        Ok(lievae_reference::commutator(&generators[i], &generators[j])?.norm())
    };
    pairs.iter().map(norm).collect()
}

/// For each pair, ½‖[A_i, A_j]‖ times the mean of |t_i·t_j| over the rows of `t`: D to leading order.
pub(super) fn scores(commutators: &[f64], t: &Array, pairs: &[(usize, usize)]) -> Vec<f64> {
    let score = |(&(i, j), commutator): (&(usize, usize), &f64)| {
        let areas = (0..t.shape[0]).map(|row| f64::from(t.row(row)[i] * t.row(row)[j]).abs());
        0.5 * commutator * super::mean(areas)
    };
    pairs.iter().zip(commutators).map(score).collect()
}

/// Whether each score is among the `count` highest. Of equal ones, the first comes first.
pub(super) fn top(scores: &[f64], count: usize) -> Vec<bool> {
    let mut order: Vec<_> = (0..scores.len()).collect();
    order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    let mut kept = vec![false; scores.len()];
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
