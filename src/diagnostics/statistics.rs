//! Means, rank correlations and AUROCs, each with its standard error.

use std::fmt;

use serde::Serialize;

/// A jackknife leaves out each of this many groups of images in turn.
pub(super) const GROUPS: usize = 32;
/// With fewer images than this, rank statistics are too coarse for a difference to have an error.
const FEWEST_RANKED: usize = 10;

/// A number that was estimated from a sample.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    /// The estimate.
    pub value: f64,
    /// Its standard error; `None` if the sample is too small to tell.
    pub se: Option<f64>,
}

impl Estimate {
    fn new(value: f64, variance: f64) -> Self {
        Self {
            value,
            se: variance.is_finite().then(|| variance.max(0.0).sqrt()),
        }
    }

    fn if_ranked_on(self, images: usize) -> Self {
        let se = self.se.filter(|_| images >= FEWEST_RANKED);
        Self { se, ..self }
    }

    /// Whether it is above zero by more than twice its error.
    pub(crate) fn clearly_positive(self) -> bool {
        self.se.is_some_and(|se| self.value > 2.0 * se)
    }

    /// Whether it is below zero by more than twice its error.
    pub(crate) fn clearly_negative(self) -> bool {
        self.se.is_some_and(|se| self.value < -2.0 * se)
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let digits = f.precision().unwrap_or(2);
        f.write_str(&format!("{:.digits$}", self.value).replace('-', "−"))?;
        self.se.map_or(Ok(()), |se| write!(f, " ± {se:.digits$}"))
    }
}

/// The running means and co-moments of K quantities, by Welford's updates.
#[derive(Clone, Copy)]
pub(super) struct Moments<const K: usize> {
    pub count: usize,
    means: [f64; K],
    products: [[f64; K]; K],
}

impl<const K: usize> Default for Moments<K> {
    fn default() -> Self {
        Self {
            count: 0,
            means: [0.0; K],
            products: [[0.0; K]; K],
        }
    }
}

impl<const K: usize> Moments<K> {
    pub fn add(&mut self, values: [f64; K]) {
        self.count += 1;
        let gaps: [f64; K] = std::array::from_fn(|k| values[k] - self.means[k]);
        for a in 0..K {
            self.means[a] += gaps[a] / self.count as f64;
            for (product, gap) in self.products[a].iter_mut().zip(gaps) {
                *product += gap * (values[a] - self.means[a]);
            }
        }
    }

    pub fn mean(&self, k: usize) -> Estimate {
        Estimate::new(self.means[k], self.covariance(k, k))
    }

    /// The covariance of two of the means.
    fn covariance(&self, a: usize, b: usize) -> f64 {
        let count = self.count as f64;
        self.products[a][b] / (count * (count - 1.0))
    }
}

impl Moments<2> {
    /// The second mean over (`c` times the first, plus `epsilon`). Its error is to first order.
    pub fn ratio(&self, c: f64, epsilon: f64) -> Estimate {
        let below = c * self.means[0] + epsilon;
        let ratio = self.means[1] / below;
        let slope = c * ratio;
        let variance = self.covariance(1, 1) - 2.0 * slope * self.covariance(0, 1)
            + slope * slope * self.covariance(0, 0);
        Estimate::new(ratio, variance / (below * below))
    }
}

fn moments(values: impl Iterator<Item = f64>) -> Moments<1> {
    let mut moments = Moments::default();
    values.for_each(|value| moments.add([value]));
    moments
}

/// The mean of some values.
pub(super) fn mean(values: impl Iterator<Item = f64>) -> Estimate {
    moments(values).mean(0)
}

/// A statistic, with the error that its values show when each group of the sample is left out in turn.
pub(super) fn jackknife(value: f64, left_out: impl Iterator<Item = f64>) -> Estimate {
    let moments = moments(left_out);
    let inflation = (moments.count as f64 - 1.0).powi(2);
    Estimate::new(value, inflation * moments.covariance(0, 0))
}

/// For each value, the share of `others` that lie below it. A tie counts as half.
fn placements(values: &[f64], others: &[f64]) -> Vec<f64> {
    let mut sorted = others.to_vec();
    sorted.sort_by(f64::total_cmp);
    let place = |value: &f64| {
        let ends = sorted.partition_point(|x| x < value) + sorted.partition_point(|x| x <= value);
        ends as f64 / (2 * sorted.len()) as f64
    };
    values.iter().map(place).collect()
}

/// Spearman's rank correlation, with Bonett and Wright's error. `None` if either side is constant.
pub(super) fn spearman(x: &[f64], y: &[f64]) -> Option<Estimate> {
    let mut moments = Moments::<2>::default();
    for (x, y) in placements(x, x).into_iter().zip(placements(y, y)) {
        moments.add([x, y]);
    }
    let [[xx, xy], [_, yy]] = moments.products;
    let rho = (xy / (xx * yy).sqrt()).clamp(-1.0, 1.0);
    let of_z = (1.0 + rho * rho / 2.0) / x.len().saturating_sub(3) as f64;
    (!rho.is_nan()).then(|| Estimate::new(rho, (1.0 - rho * rho).powi(2) * of_z))
}

/// Spearman's correlation of the first score with `y`, less that of the second. Both are taken on
/// one sample, so their errors are not independent, and that of the difference is a jackknife's.
pub(super) fn spearman_advantage(scores: [&[f64]; 2], y: &[f64]) -> Option<Estimate> {
    let groups = y.len().min(GROUPS);
    let without = |group: usize| {
        let rest = |all: &[f64]| {
            let places = (0..all.len()).filter(|k| k % groups != group);
            places.map(|k| all[k]).collect::<Vec<_>>()
        };
        let [first, second] = scores.map(|x| spearman(&rest(x), &rest(y)));
        Some(first?.value - second?.value)
    };
    let left_out = (0..groups).map(|group| without(group).unwrap_or(f64::NAN));
    let found = jackknife(without(groups)?, left_out);
    Some(found.if_ranked_on(y.len()))
}

/// The placements of the positives among the negatives, and of the negatives among the positives.
fn both_placements([negatives, positives]: [&[f64]; 2]) -> [Vec<f64>; 2] {
    [(positives, negatives), (negatives, positives)].map(|(own, others)| placements(own, others))
}

fn de_long(placements: [Vec<f64>; 2]) -> Estimate {
    let [above, below] = placements.map(|values| moments(values.into_iter()));
    Estimate::new(
        above.means[0],
        above.covariance(0, 0) + below.covariance(0, 0),
    )
}

/// The chance that a positive scores above a negative, with DeLong's error.
pub(super) fn auroc(negatives: &[f64], positives: &[f64]) -> Estimate {
    de_long(both_placements([negatives, positives]))
}

/// The AUROC of one score less that of another, with DeLong's error for scores of the same sample.
/// Each score has its negatives and then its positives.
pub(super) fn auroc_advantage(scores: [[&[f64]; 2]; 2]) -> Estimate {
    let [first, second] = scores.map(both_placements);
    let gaps = |side: usize| first[side].iter().zip(&second[side]).map(|(a, b)| a - b);
    let found = de_long([0, 1].map(|side| gaps(side).collect()));
    found.if_ranked_on(first[0].len().min(first[1].len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_is(found: Estimate, value: f64, se: f64) {
        let gap = (found.value - value).abs() + (found.se.unwrap() - se).abs();
        assert!(gap < 1e-12, "{found:?}, not {value} ± {se}");
    }

    #[test]
    fn a_mean_has_the_textbook_error_and_the_jackknife_agrees() {
        let values = [1.0, 2.0, 6.0];
        let se = (7.0f64 / 3.0).sqrt();
        assert_is(mean(values.into_iter()), 3.0, se);
        let left_out = values.map(|x| (9.0 - x) / 2.0);
        assert_is(jackknife(3.0, left_out.into_iter()), 3.0, se);
        assert_eq!(mean([5.0].into_iter()).se, None);
    }

    #[test]
    fn a_ratios_error_is_that_of_its_residuals() {
        let mut moments = Moments::default();
        for values in [[1.0, 5.0], [2.0, 6.0], [3.0, 13.0]] {
            moments.add(values);
        }
        // The residuals y − 4x are 1, −2 and 1, whose mean has an error of 1.
        assert_is(moments.ratio(2.0, 0.0), 2.0, 0.25);
    }

    #[test]
    fn rank_statistics_count_ties_as_halves() {
        // The placements are ½, 1 and 1 for the positives, and 0, ⅙ and ⅓ for the negatives.
        let found = auroc(&[1.0, 2.0, 3.0], &[2.0, 4.0, 5.0]);
        assert_is(found, 5.0 / 6.0, (1.0f64 / 36.0 + 1.0 / 108.0).sqrt());
        let rho = spearman(&[1.0, 2.0, 2.0, 9.0], &[1.0, 3.0, 2.0, 4.0]).unwrap();
        assert!((rho.value - 0.9f64.sqrt()).abs() < 1e-12, "{rho}");
        assert_eq!(spearman(&[1.0, 1.0], &[1.0, 2.0]), None);
    }

    #[test]
    fn the_errors_of_two_scores_on_one_sample_are_not_independent() {
        let noise = |from: u32| Vec::from_iter((from..from + 320).map(|k| f64::from(k * k).sin()));
        let [x, y] = [0, 320].map(noise);
        let opposite = |all: &[f64]| Vec::from_iter(all.iter().map(|x| -x));
        // A score differs from itself by nothing, and from its opposite with twice its own error.
        let (one, rho) = (auroc(&x, &y), spearman(&x, &y).unwrap());
        assert_is(auroc_advantage([[&x, &y]; 2]), 0.0, 0.0);
        let found = auroc_advantage([[&x, &y], [&opposite(&x), &opposite(&y)]]);
        assert_is(found, 2.0 * one.value - 1.0, 2.0 * one.se.unwrap());
        assert_is(spearman_advantage([&x, &x], &y).unwrap(), 0.0, 0.0);
        let found = spearman_advantage([&x, &opposite(&x)], &y).unwrap();
        assert!((found.value - 2.0 * rho.value).abs() < 1e-12, "{found}");
        // A jackknife over 32 groups knows an error to an eighth.
        let ratio = found.se.unwrap() / (2.0 * rho.se.unwrap());
        assert!((ratio - 1.0).abs() < 0.25, "{ratio}");
        let few = spearman_advantage([&x[..4], &opposite(&x[..4])], &x[..4]);
        assert_eq!(few.unwrap().se, None);
    }
}
