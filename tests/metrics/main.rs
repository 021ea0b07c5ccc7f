//! The metrics: known answers, stored values of their peers, and the command.

mod command;
mod fid;
mod known;
mod peers;
#[path = "../sandbox/mod.rs"]
mod sandbox;

use lievae::data::Factors;
use lievae::metrics::{Evaluation, Metric, Options, Representation, factors_from_values, score};

/// Number `index` of a sequence on [0, 1): SplitMix64, as `uniform` in agreement.py.
fn uniform(seed: u64, index: usize) -> f64 {
    let z = (index as u64 + (seed << 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    ((z ^ z >> 31) >> 40) as f64 / f64::from(1 << 24)
}

/// A row-major matrix, from a function of the row and the column.
fn matrix(rows: usize, width: usize, entry: impl Fn(usize, usize) -> f64) -> Vec<f64> {
    (0..rows * width)
        .map(|k| entry(k / width, k % width))
        .collect()
}

/// Independent, uniform factors of these sizes.
fn random_factors(points: usize, sizes: &[usize]) -> Factors {
    let width = sizes.len();
    let index = |i, k| (uniform(1, i * width + k) * sizes[k] as f64).floor();
    factors_from_values(width, &matrix(points, width, index)).unwrap()
}

fn asking(metrics: &[Metric]) -> Options {
    let mut options = Options::default();
    options.metrics = metrics.into();
    options
}

fn scored(codes: &Representation, factors: &Factors, metrics: &[Metric]) -> Evaluation {
    score(codes, factors, &asking(metrics)).unwrap()
}

/// Fails on NaN, and on a score that is missing.
#[track_caller]
fn expect(result: &Evaluation, name: &str, value: f64, tolerance: f64) {
    assert!(
        result
            .get(name)
            .is_some_and(|found| (found - value).abs() <= tolerance),
        "{name} should be {value} ± {tolerance}: {:?} {:?}",
        result.scores,
        result.notes
    );
}

#[track_caller]
fn expect_note(result: &Evaluation, words: &str) {
    let notes = &result.notes;
    assert!(notes.iter().any(|note| note.contains(words)), "{notes:?}");
}
