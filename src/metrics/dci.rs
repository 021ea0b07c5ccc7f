//! Disentanglement, completeness and informativeness (Eastwood and Williams, 2018).

use rayon::prelude::*;

use super::information::entropy_of;
use super::sample::Sample;
use super::tree::Sorted;
use super::{boosting, mean};

pub struct Dci {
    /// For each factor, each code's share in predicting it. A row sums to 1, or is all zeros.
    pub importance: Vec<Vec<f64>>,
    /// The mean test accuracy.
    pub informativeness: f64,
}

impl Dci {
    pub fn of(sample: &Sample) -> Self {
        let sorted = Sorted::new(sample.codes.iter().map(|code| sample.split(code)).collect());
        let (importance, accuracies): (_, Vec<_>) = (sample.factors.par_iter().enumerate())
            .map(|(number, factor)| {
                let labels = sample.split(&factor.labels);
                boosting::fit(&sorted, labels, (sample.seed, number))
            })
            .unzip();
        Self {
            importance,
            informativeness: mean(accuracies),
        }
    }

    /// How far each code serves one factor alone. It needs two factors.
    pub fn disentanglement(&self) -> f64 {
        let of_code = |code| self.importance.iter().map(|row| row[code]).collect();
        let codes = 0..self.importance[0].len();
        concentration(&codes.map(of_code).collect::<Vec<_>>())
    }

    /// How far each factor is served by one code alone. It needs two codes.
    pub fn completeness(&self) -> f64 {
        concentration(&self.importance)
    }
}

/// One less each row's entropy, as a share of the most that it can be, weighted by the row's sum.
fn concentration(rows: &[Vec<f64>]) -> f64 {
    let (mut weighted, mut total) = (0.0, 0.0);
    for row in rows {
        let mass: f64 = row.iter().sum();
        weighted += mass * (1.0 - entropy_of(row.iter().copied()) / (row.len() as f64).ln());
        total += mass;
    }
    if total > 0.0 {
        (weighted / total).clamp(0.0, 1.0)
    } else {
        0.0
    }
}
