//! How well the categories of the discrete code match each true factor.

use serde::Serialize;

use super::information::{entropy, mutual_information};
use super::sample::{Factor, Sample};
use super::{Evaluation, argmax, counts, mean, share};

/// One categorical variable against one factor.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CategoryMatch {
    /// The variable, from 0.
    pub variable: usize,
    /// The factor's name.
    pub factor: String,
    /// Their mutual information over the mean of their entropies: 1 if they are the same partition.
    pub nmi: f64,
    /// The test accuracy of naming, for each category, the value that is commonest in it.
    pub accuracy: f64,
    /// That of always naming the commonest value.
    pub chance: f64,
}

/// Records every match, and as scores the means over the variables of their best matches by NMI.
pub fn add(sample: &Sample, result: &mut Evaluation) {
    let mut best = Vec::new();
    for variable in 0..sample.categories.len() {
        let against = |factor| CategoryMatch::new(sample, variable, factor);
        let matches: Vec<_> = sample.factors.iter().map(against).collect();
        best.extend(argmax(matches.iter().map(|m| m.nmi)).map(|k| matches[k].clone()));
        result.categories.extend(matches);
    }
    result.record("category_nmi", mean(best.iter().map(|m| m.nmi)));
    result.record("category_accuracy", mean(best.iter().map(|m| m.accuracy)));
}

impl CategoryMatch {
    fn new(sample: &Sample, variable: usize, factor: &Factor) -> Self {
        let [categories, test_categories] = sample.split(&sample.categories[variable]);
        let [labels, test_labels] = sample.split(&factor.labels);
        let mut tally = vec![vec![0; factor.classes]; counts(categories).len()];
        for (&category, &label) in categories.iter().zip(labels) {
            tally[category][label] += 1;
        }
        let named: Vec<_> = tally.iter().map(argmax).collect();
        let right = |(&category, &label)| named.get(category) == Some(&Some(label));
        let commonest = argmax(counts(labels));
        let entropies = entropy(categories) + entropy(labels);
        Self {
            variable,
            factor: factor.name.clone(),
            nmi: (2.0 * mutual_information(categories, labels) / entropies).min(1.0),
            accuracy: share(test_categories.iter().zip(test_labels).map(right)),
            chance: share(test_labels.iter().map(|&label| commonest == Some(label))),
        }
    }
}
