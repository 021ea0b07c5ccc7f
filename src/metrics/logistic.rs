//! Logistic regression with scikit-learn's default objective: Σ cross-entropy + ‖W‖²/2, and a free intercept.

use std::collections::VecDeque;

use faer::Mat;

use super::{argmax, mean, variance};

/// The search ends when no entry of the mean loss's gradient exceeds this.
const TOLERANCE: f64 = 1e-7;
const MOST_STEPS: usize = 1000;
/// The steps that L-BFGS remembers.
const MEMORY: usize = 10;

/// It is fitted to centred and scaled features, with the penalty scaled to match. That is the same
/// optimum, and the search then reaches it whatever the codes' units.
pub struct Classifier {
    /// Each feature's centre and scale.
    units: Vec<(f64, f64)>,
    /// A column for each class, with the intercept last.
    weights: Mat<f64>,
}

pub fn fit(features: &Mat<f64>, labels: &[usize], classes: usize) -> Classifier {
    let (n, d) = (features.nrows() as f64, features.ncols());
    // For two classes scikit-learn has one vector, w₁ − w₀, whose square is twice ‖W‖².
    let penalty = if classes == 2 { 2.0 } else { 1.0 } / n;
    let units: Vec<_> = (0..d)
        .map(|j| features.col_as_slice(j))
        .map(|x| (mean(x.iter().copied()), (variance(x) + penalty).sqrt()))
        .collect();
    let x = standardised(features, &units);

    let objective = |weights: &Mat<f64>| {
        let (mut errors, mut loss) = (&x * weights, 0.0);
        for (mut row, &label) in errors.row_iter_mut().zip(labels) {
            let top = row.as_ref().iter().copied().fold(f64::MIN, f64::max);
            loss += top - row[label];
            row.as_mut().iter_mut().for_each(|z| *z = (*z - top).exp());
            let total: f64 = row.as_ref().iter().sum();
            loss += total.ln();
            row.as_mut().iter_mut().for_each(|z| *z /= total * n);
            row[label] -= 1.0 / n;
        }
        let pull = Mat::from_fn(d + 1, classes, |j, k| {
            (units.get(j)).map_or(0.0, |(_, scale)| penalty * weights[(j, k)] / scale.powi(2))
        });
        let loss = loss / n + dot(&pull, weights) / 2.0;
        (loss, x.transpose() * errors + pull)
    };
    let weights = minimise(objective, Mat::zeros(d + 1, classes));
    Classifier { units, weights }
}

impl Classifier {
    pub fn predict(&self, features: &Mat<f64>) -> Vec<usize> {
        let scores = standardised(features, &self.units) * &self.weights;
        let rows = scores.row_iter();
        rows.filter_map(|row| argmax(row.iter())).collect()
    }
}

/// With a last column of ones.
fn standardised(features: &Mat<f64>, units: &[(f64, f64)]) -> Mat<f64> {
    Mat::from_fn(features.nrows(), units.len() + 1, |i, j| {
        (units.get(j)).map_or(1.0, |(centre, scale)| (features[(i, j)] - centre) / scale)
    })
}

fn dot(a: &Mat<f64>, b: &Mat<f64>) -> f64 {
    let entries = |k| a.col_as_slice(k).iter().zip(b.col_as_slice(k));
    (0..a.ncols()).flat_map(entries).map(|(x, y)| x * y).sum()
}

/// L-BFGS with backtracking, for a convex function that gives its value and its gradient.
fn minimise(objective: impl Fn(&Mat<f64>) -> (f64, Mat<f64>), mut at: Mat<f64>) -> Mat<f64> {
    let (mut value, mut gradient) = objective(&at);
    // Each step, newest first, with the change that it made to the gradient, and their product.
    let mut history = VecDeque::<(Mat<f64>, Mat<f64>, f64)>::new();
    for _ in 0..MOST_STEPS {
        if gradient.norm_max() < TOLERANCE {
            break;
        }
        let mut step = -&gradient;
        let mut shares = Vec::new();
        for (s, y, sy) in &history {
            let share = dot(s, &step) / sy;
            step -= share * y;
            shares.push(share);
        }
        step *= history.front().map_or(1.0, |(_, y, sy)| sy / dot(y, y));
        for ((s, y, sy), share) in history.iter().zip(shares).rev() {
            step += (share - dot(y, &step) / sy) * s;
        }

        let descent = (0..40).find_map(|halvings| {
            let step = 0.5f64.powi(halvings) * &step;
            let (lower, next) = objective(&(&at + &step));
            (lower < value + 1e-4 * dot(&gradient, &step)).then_some((step, lower, next))
        });
        let Some((step, lower, next)) = descent else {
            break;
        };
        at += &step;
        let change = &next - &gradient;
        let curvature = dot(&step, &change);
        if curvature > 0.0 {
            history.push_front((step, change, curvature));
            history.truncate(MEMORY);
        }
        (value, gradient) = (lower, next);
    }
    at
}
