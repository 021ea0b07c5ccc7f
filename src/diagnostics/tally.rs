//! Sums over the images for one pair, in memory that does not grow with them.

use super::Estimate;
use super::statistics::{GROUPS, Moments, jackknife};

#[derive(Clone, Default)]
pub(super) struct Tally {
    /// D and U, over all images.
    pub all: Moments<2>,
    /// D and Δ, over the images on which the pair was decoded.
    pub decoded: Moments<2>,
    /// In each group of those: their number, and the sums of D and of Δ.
    groups: [[f64; 3]; GROUPS],
}

impl Tally {
    pub fn add_decoded(&mut self, d: f32, delta: f32) {
        let group = &mut self.groups[self.decoded.count % GROUPS];
        for (sum, value) in group.iter_mut().zip([1.0, d, delta]) {
            *sum += f64::from(value);
        }
        self.decoded.add([d.into(), delta.into()]);
    }

    /// The mean of Δ over all images. If only a few were decoded, it is their Δ/D times the mean D
    /// of all: most of Δ's spread is D's, so a few images know that ratio better than they know Δ.
    pub fn delta(&self) -> Estimate {
        let (d, ratio) = (self.all.mean(0), self.decoded.ratio(1.0, 0.0));
        if self.decoded.count == self.all.count || !ratio.value.is_finite() {
            return self.decoded.mean(1);
        }
        let errors = ratio.se.zip(d.se);
        Estimate {
            value: ratio.value * d.value,
            se: errors.map(|(of_ratio, of_d)| (of_ratio * d.value).hypot(ratio.value * of_d)),
        }
    }

    /// R without one group of the images.
    fn ratio_without(&self, group: usize, c: f64, epsilon: f64) -> f64 {
        let count = self.decoded.count as f64;
        let [left_out, sums @ ..] = self.groups[group];
        let [d, delta] =
            [0, 1].map(|k| (count * self.decoded.mean(k).value - sums[k]) / (count - left_out));
        delta / (c * d + epsilon)
    }
}

/// The mean of R over some pairs. They share their images, so their errors are not independent.
pub(super) fn r_bar(pairs: &[&Tally], c: f64, epsilon: f64) -> Option<Estimate> {
    let images = pairs.iter().map(|pair| pair.decoded.count).max()?;
    let mean = |of: &dyn Fn(&Tally) -> f64| crate::pairs::mean(pairs.iter().map(|pair| of(pair)));
    let without = |group| mean(&|pair| pair.ratio_without(group, c, epsilon));
    Some(jackknife(
        mean(&|pair| pair.decoded.ratio(c, epsilon).value),
        (0..images.min(GROUPS)).map(without),
    ))
}
