//! How well a model reconstructs, how well its codes separate the true factors, and FID.
//!
//! [`evaluate`] scores a model on images, [`score`] scores anyone's codes, and [`compare`] and
//! [`compare_files`] give the FID of two sets of images. `docs/metrics.md` has the definitions.
//!
//! ```
//! use lievae::data::Factors;
//! use lievae::metrics::{Metric, Options, Representation, score};
//!
//! // Two codes, each of which is one factor.
//! let factors = Factors::grid(&[("x", 20), ("y", 20)]);
//! let values = (0..400).flat_map(|point| factors.of(point)).map(|index| index as f64);
//! let codes = Representation::new(2, values.collect())?;
//!
//! let mut options = Options::default();
//! options.metrics = vec![Metric::Fvm, Metric::Mig];
//! assert_eq!(score(&codes, &factors, &options)?.get("fvm"), Some(1.0));
//! # Ok::<(), lievae::Error>(())
//! ```

mod arrays;
mod beta_vae;
mod boosting;
mod categories;
mod dci;
mod draws;
mod evaluation;
mod factor_scores;
mod fid;
mod fvm;
mod information;
mod logistic;
mod model;
mod options;
mod representation;
mod sample;
mod sap;
mod tree;

pub use arrays::{factors_from_values, read_factors};
pub use categories::CategoryMatch;
pub use evaluation::Evaluation;
pub use factor_scores::score;
pub use fid::{Inception, Moments, Provenance, Variant, compare, compare_files};
pub use fvm::Protocol;
pub use model::evaluate;
pub use options::{Generated, Metric, Options};
pub use representation::Representation;

fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values
        .into_iter()
        .fold((0.0, 0.0), |(sum, count), x| (sum + x, count + 1.0));
    sum / count
}

/// The unbiased variance. That of equal values is exactly 0, on which FVM's ties depend.
fn variance(values: &[f64]) -> f64 {
    let shifted = || values.iter().map(|x| x - values[0]);
    let centre = mean(shifted());
    shifted().map(|x| (x - centre).powi(2)).sum::<f64>() / (values.len() - 1) as f64
}

/// The share of cases that hold.
fn share(cases: impl IntoIterator<Item = bool>) -> f64 {
    mean(cases.into_iter().map(f64::from))
}

/// The place of the largest value; the first, if several tie.
fn argmax<T: PartialOrd>(values: impl IntoIterator<Item = T>) -> Option<usize> {
    let best = values
        .into_iter()
        .enumerate()
        .reduce(|best, next| if next.1 > best.1 { next } else { best });
    best.map(|(place, _)| place)
}

/// The largest of two or more values, less the second largest.
fn gap(mut values: Vec<f64>) -> f64 {
    values.sort_unstable_by(|a, b| b.total_cmp(a));
    values[0] - values[1]
}

/// How often each number from 0 to the largest occurs.
fn counts(labels: &[usize]) -> Vec<usize> {
    let mut counts = vec![0; labels.iter().max().map_or(0, |last| last + 1)];
    for &label in labels {
        counts[label] += 1;
    }
    counts
}
