//! Gradient boosting of the cross-entropy (Friedman, 2001), with the defaults of scikit-learn's
//! `GradientBoostingClassifier`.

use rayon::prelude::*;

use super::draws::Draws;
use super::tree::{Grower, LEAVES, Sorted};
use super::{argmax, counts, share};

const ROUNDS: usize = 100;
const RATE: f64 = 0.1;

/// One class's part of the model.
struct Class {
    /// Its logit at each training point, and at each test point.
    logits: [Vec<f64>; 2],
    /// Its probability at each training point, before division by the sum over the classes.
    odds: Vec<f64>,
    /// The squared error that its trees' splits on each feature have removed.
    gains: Vec<f64>,
}

/// Each feature's share of the squared error that the splits remove, and the test accuracy.
///
/// The training labels are all of `0..classes`. The key settles ties between features.
pub fn fit(
    features: &Sorted,
    [labels, test_labels]: [&[usize]; 2],
    (seed, number): (u64, usize),
) -> (Vec<f64>, f64) {
    let start = |count: usize| Class {
        logits: [labels, test_labels].map(|points| vec![(count as f64).ln(); points.len()]),
        odds: vec![0.0; labels.len()],
        gains: vec![0.0; features.width()],
    };
    let mut classes: Vec<_> = counts(labels).into_iter().map(start).collect();
    let k = classes.len();
    // Two classes have one logit between them, which takes the whole of Newton's step.
    let (fixed, rate) = match k {
        2 => (1, RATE),
        _ => (0, RATE * (k - 1) as f64 / k as f64),
    };

    for round in 0..ROUNDS {
        let totals = exponentiate(&mut classes);
        let learners = classes.par_iter_mut().enumerate().skip(fixed);
        learners.for_each_init(Grower::default, |grower, (own, class)| {
            let probabilities = class.odds.iter().zip(&totals).map(|(odds, sum)| odds / sum);
            let residuals: Vec<_> = (probabilities.zip(labels))
                .map(|(p, &label)| f64::from(label == own) - p)
                .collect();
            let ties = Draws::new("dci", seed, number << 40 | round << 20 | own);
            let tree = grower.grow(features, &residuals, ties, &mut class.gains);

            let [leaves, test_leaves] = [0, 1].map(|part| tree.leaves(features, part));
            let mut sums = [[0.0; 2]; LEAVES];
            for (&leaf, residual) in leaves.iter().zip(&residuals) {
                // |y − p| is p or 1 − p, so this is the loss's second derivative, p(1 − p).
                let curvature = residual.abs() * (1.0 - residual.abs());
                let [slopes, curvatures] = &mut sums[usize::from(leaf)];
                (*slopes, *curvatures) = (*slopes + residual, *curvatures + curvature);
            }
            let steps = sums.map(|[slope, curvature]| match curvature {
                ..1e-150 => 0.0,
                _ => rate * slope / curvature,
            });
            for (logits, leaves) in class.logits.iter_mut().zip([leaves, test_leaves]) {
                for (logit, leaf) in logits.iter_mut().zip(leaves) {
                    *logit += steps[usize::from(leaf)];
                }
            }
        });
    }

    let gain = |feature: usize| classes.iter().map(|class| class.gains[feature]).sum();
    let gains: Vec<f64> = (0..features.width()).map(gain).collect();
    let total = gains.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    let right = |(point, &label): (usize, _)| {
        argmax(classes.iter().map(|class| class.logits[1][point])) == Some(label)
    };
    (
        gains.iter().map(|gain| gain / total).collect(),
        share(test_labels.iter().enumerate().map(right)),
    )
}

/// Sets each class's odds from its logits, and gives their sum at each point.
fn exponentiate(classes: &mut [Class]) -> Vec<f64> {
    let mut tops = classes[0].logits[0].clone();
    for class in &*classes {
        for (top, &logit) in tops.iter_mut().zip(&class.logits[0]) {
            *top = top.max(logit);
        }
    }
    classes.par_iter_mut().for_each(|class| {
        for ((odds, logit), top) in class.odds.iter_mut().zip(&class.logits[0]).zip(&tops) {
            *odds = (logit - top).exp();
        }
    });
    let mut totals = vec![0.0; tops.len()];
    for class in &*classes {
        for (total, odds) in totals.iter_mut().zip(&class.odds) {
            *total += odds;
        }
    }
    totals
}
