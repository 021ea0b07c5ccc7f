//! Chooses the pairs to decode by D, which needs no decoder.
//!
//! The commutator's norm would be cheaper still, but it is only D's leading order, and misses the
//! pairs whose exponentials are large. And (C·D)² bounds a pair's violation, so no other ranking
//! leaves out less in the worst case.

use crate::Settings;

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
