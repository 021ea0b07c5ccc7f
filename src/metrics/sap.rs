//! Separated attribute predictability (Kumar et al., 2018): how much better the best single code
//! predicts a factor than the second best.

use rayon::prelude::*;

use super::sample::{Factor, Sample};
use super::{argmax, counts, gap, mean, share, variance};

/// The weight of the losses against the penalty.
const C: f64 = 0.01;

/// Below this variance, a code is taken to correlate with nothing.
const CONSTANT: f64 = 1e-12;

/// By the test accuracy of a linear support vector machine, as disentanglement_lib has it.
pub fn by_classifiers(sample: &Sample) -> f64 {
    mean_gap(sample, |code, factor| {
        let ([x, test_x], [labels, test_labels]) =
            (sample.split(code), sample.split(&factor.labels));
        let centre = mean(x.iter().copied());
        let x: Vec<_> = x.iter().map(|x| x - centre).collect();
        let balance = |&count: &usize| C * x.len() as f64 / (factor.classes * count) as f64;
        let costs: Vec<_> = counts(labels).iter().map(balance).collect();
        let line = |class: usize| {
            // LIBLINEAR balances the rest only where they are one class.
            let rest = if let [_, _] = costs[..] {
                costs[1 - class]
            } else {
                C
            };
            let sides = [(-1.0, rest), (1.0, costs[class])];
            let points = x.iter().zip(labels);
            separate(
                points.map(|(&x, &label)| (x, sides[usize::from(label == class)])),
                centre,
            )
        };
        let lines: Vec<_> = (0..factor.classes).map(line).collect();
        share(test_x.iter().zip(test_labels).map(|(x, &label)| {
            argmax(lines.iter().map(|[w, b]| w * (x - centre) + b)) == Some(label)
        }))
    })
}

/// By the squared correlation with the factor's index, as CLG-VAE has it.
pub fn by_correlation(sample: &Sample) -> f64 {
    mean_gap(sample, |code, factor| {
        let [x, _] = sample.split(code);
        let y: Vec<_> = factor.indices[..x.len()]
            .iter()
            .map(|&y| y as f64)
            .collect();
        let [x_mean, y_mean] = [x, &y].map(|values| mean(values.iter().copied()));
        let products = x.iter().zip(&y).map(|(x, y)| (x - x_mean) * (y - y_mean));
        let covariance = products.sum::<f64>() / (x.len() - 1) as f64;
        match variance(x) {
            ..=CONSTANT => 0.0,
            spread => (covariance.powi(2) / (spread * variance(&y))).min(1.0),
        }
    })
}

fn mean_gap(sample: &Sample, score: impl Fn(&[f64], &Factor) -> f64 + Sync) -> f64 {
    mean(sample.factors.iter().map(|factor| {
        let codes = sample.codes.par_iter();
        gap(codes.map(|code| score(code, factor)).collect())
    }))
}

/// The w and b that minimise (w² + (b − w·centre)²)/2 + Σ cost · max(0, 1 − y(wx + b))², over points
/// (x, (y, cost)). That is `LinearSVC`'s objective, whose intercept is penalised, for the code x + centre.
///
/// It is quadratic in pieces, so Newton's method ends on the optimum itself.
fn separate(points: impl Iterator<Item = (f64, (f64, f64))> + Clone, centre: f64) -> [f64; 2] {
    // The objective at a line, and the optimum of the piece that the line lies in.
    let visit = |[w, b]: [f64; 2]| {
        let mut value = (w * w + (b - w * centre).powi(2)) / 2.0;
        let [mut s, mut sx, mut sxx, mut sy, mut sxy] = [0.0; 5];
        for (x, (y, cost)) in points.clone() {
            let slack = 1.0 - y * (w * x + b);
            let weight = 2.0 * cost * f64::from(slack > 0.0);
            value += weight * slack * slack / 2.0;
            (s, sx, sxx) = (s + weight, sx + weight * x, sxx + weight * x * x);
            (sy, sxy) = (sy + weight * y, sxy + weight * x * y);
        }
        let [ww, wb, bb] = [1.0 + centre * centre + sxx, sx - centre, 1.0 + s];
        let optimum = [bb * sxy - wb * sy, ww * sy - wb * sxy].map(|z| z / (ww * bb - wb * wb));
        (value, optimum)
    };
    let mut line = [0.0; 2];
    let (mut value, mut target) = visit(line);
    for _ in 0..100 {
        let descent = (0..30).take_while(|_| target != line).find_map(|halvings| {
            let short = 1.0 - 0.5f64.powi(halvings);
            let next = [0, 1].map(|k| target[k] + short * (line[k] - target[k]));
            Some((next, visit(next))).filter(|(_, (lower, _))| *lower < value)
        });
        let Some(better) = descent else { break };
        (line, (value, target)) = better;
    }
    line
}
