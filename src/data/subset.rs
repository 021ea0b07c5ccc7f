//! Some of a data set's images, and the split that holds a share of them out.

use std::sync::Arc;

use super::{Dataset, Error, Factors, ImageShape};

/// Splits `data` into the images to train on and the `share` that is held out, in that order.
///
/// The split depends only on the number of images, so runs with different seeds are scored on the
/// same ones. A larger share includes a smaller. Both parts keep the images' order and factors.
///
/// # Errors
/// [`Error::Invalid`] if either part would be empty.
pub fn split(data: Box<dyn Dataset>, share: f64) -> Result<[Box<dyn Dataset>; 2], Error> {
    let count = data.len();
    let held = (share * count as f64).round() as usize;
    if held == 0 || held >= count {
        return Err(Error::Invalid(format!(
            "held_out = {share} of {count} images leaves none for evaluation or none for training"
        )));
    }
    let whole: Arc<dyn Dataset> = data.into();
    let (held_out, rest) = draw(count, held);
    let part = |indices, role| Box::new(Subset::new(whole.clone(), indices, role)) as _;
    Ok([part(rest, "training"), part(held_out, "held-out")])
}

/// `some` of `0..count`, spread at random but always the same, and the rest. Both are sorted.
pub(super) fn draw(count: usize, some: usize) -> (Vec<usize>, Vec<usize>) {
    // SplitMix64's output function, which is one to one. Stored runs depend on it.
    let rank = |index: usize| {
        let z = (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ z >> 31
    };
    let mut ranks: Vec<_> = (0..count).map(rank).collect();
    let limit = (some < count).then(|| *ranks.select_nth_unstable(some).1);
    (0..count).partition(|&index| limit.is_none_or(|limit| rank(index) < limit))
}

struct Subset {
    whole: Arc<dyn Dataset>,
    indices: Vec<usize>,
    factors: Option<Factors>,
    role: &'static str,
}

impl Subset {
    fn new(whole: Arc<dyn Dataset>, indices: Vec<usize>, role: &'static str) -> Self {
        Self {
            factors: whole.factors().and_then(|all| all.select(&indices)),
            whole,
            indices,
            role,
        }
    }
}

impl Dataset for Subset {
    fn len(&self) -> usize {
        self.indices.len()
    }

    fn shape(&self) -> ImageShape {
        self.whole.shape()
    }

    fn read(&self, index: usize, pixels: &mut [u8]) {
        self.whole.read(self.indices[index], pixels);
    }

    fn description(&self) -> String {
        let (whole, count) = (self.whole.description(), self.whole.len());
        format!(
            "{whole} (the {} share: {} of {count})",
            self.role,
            self.len()
        )
    }

    fn factors(&self) -> Option<&Factors> {
        self.factors.as_ref()
    }

    fn notes(&self) -> &[String] {
        self.whole.notes()
    }

    fn file_name(&self, index: usize) -> Option<&str> {
        self.whole.file_name(self.indices[index])
    }
}
