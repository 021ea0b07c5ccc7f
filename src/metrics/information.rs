//! Mutual information between labels, and its gap, MIG (Chen et al., 2018).

use std::collections::BTreeMap;

use super::sample::Sample;
use super::{counts, gap, mean};

const BINS: usize = 20;

/// The mean over factors of the gap between the two codes that tell most about it, over its entropy.
pub fn mig(sample: &Sample) -> f64 {
    let codes = sample.codes.iter();
    let codes: Vec<_> = codes.map(|code| binned(sample.split(code)[0])).collect();
    mean(sample.factors.iter().map(|factor| {
        let [labels, _] = sample.split(&factor.labels);
        let told = codes.iter().map(|code| mutual_information(code, labels));
        (gap(told.collect()) / entropy(labels)).min(1.0)
    }))
}

/// Equal bins between the extremes. The edges are rounded as NumPy's are, since integers lie on them.
fn binned(values: &[f64]) -> Vec<usize> {
    let low = values.iter().copied().fold(f64::MAX, f64::min);
    let high = values.iter().copied().fold(f64::MIN, f64::max);
    let step = (high - low) / BINS as f64;
    let edges: Vec<_> = (1..BINS).map(|k| k as f64 * step + low).collect();
    let bin = |value| edges.partition_point(|edge| edge <= value);
    values.iter().map(bin).collect()
}

/// In nats.
pub fn entropy(labels: &[usize]) -> f64 {
    entropy_of(counts(labels).into_iter().map(|count| count as f64))
}

/// The entropy of the distribution that is proportional to some weights, in nats.
pub fn entropy_of(weights: impl Iterator<Item = f64> + Clone) -> f64 {
    let total: f64 = weights.clone().sum();
    let shares = weights.filter(|&weight| weight > 0.0).map(|w| w / total);
    shares.map(|share| -share * share.ln()).sum()
}

pub fn mutual_information(a: &[usize], b: &[usize]) -> f64 {
    let mut joint = BTreeMap::new();
    for pair in a.iter().zip(b) {
        *joint.entry(pair).or_insert(0.0) += 1.0;
    }
    let (of_a, of_b, n) = (counts(a), counts(b), a.len() as f64);
    let terms = joint
        .into_iter()
        .map(|((&a, &b), both)| both / n * (both * n / (of_a[a] * of_b[b]) as f64).ln());
    terms.sum::<f64>().max(0.0)
}
