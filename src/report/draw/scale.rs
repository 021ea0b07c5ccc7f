//! From numbers to colours. In each scale the lightness alone tells the value, or its size.

use colorous::{Color, Gradient};

use super::{Anchor, Canvas, Tile};
use crate::words::short;

const BAR_STEPS: usize = 64;

#[derive(Clone, Copy)]
pub struct Scale {
    gradient: Gradient,
    /// The values at the gradient's two ends.
    ends: [f64; 2],
}

impl Scale {
    /// For numbers from zero up.
    pub fn amounts(most: f64) -> Self {
        Self::new(colorous::VIRIDIS, 0.0, most)
    }

    /// For distances between images, from black up.
    pub fn distances(most: f64) -> Self {
        Self::new(colorous::INFERNO, 0.0, most)
    }

    /// For errors, from white to dark red at 1.
    pub fn errors() -> Self {
        Self::new(colorous::REDS, 0.0, 1.0)
    }

    /// For numbers on both sides of a middle, which is white. Those below it are purple.
    pub fn around(middle: f64, reach: f64) -> Self {
        let reach = if reach > 0.0 { reach } else { 1.0 };
        Self::new(colorous::PURPLE_ORANGE, middle - reach, middle + reach)
    }

    fn new(gradient: Gradient, low: f64, high: f64) -> Self {
        let ends = [low, if high > low { high } else { low + 1.0 }];
        Self { gradient, ends }
    }

    pub fn colour(&self, value: f64) -> [u8; 3] {
        let [low, high] = self.ends;
        let Color { r, g, b } = self.gradient.eval_continuous((value - low) / (high - low));
        [r, g, b]
    }

    /// The key to the scale: an upright bar, with the values of its ends to its right.
    pub fn bar(&self, canvas: &mut Canvas, (x, y): (f64, f64), height: f64) {
        let [low, high] = self.ends;
        let value = |step: usize| high - (high - low) * step as f64 / (BAR_STEPS - 1) as f64;
        let colours = (0..BAR_STEPS).map(|step| self.colour(value(step)));
        canvas.picture([x, y, 9.0, height], &Tile::of_colours(1, colours));
        let middle = (height > 100.0).then_some((low.midpoint(high), height / 2.0));
        for (value, down) in [(high, 5.0), (low, height - 5.0)].into_iter().chain(middle) {
            canvas.text((x + 13.0, y + down), Anchor::Start, &short(value));
        }
    }
}
