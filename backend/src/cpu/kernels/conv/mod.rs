//! The three 4×4, stride-2 convolutions, as products over patches that stay where they lie.
//!
//! Images are channels-last, so one row of a patch is 4·channels consecutive floats. An image is
//! first copied into a frame of zeros, which leaves the products with no edge cases.

mod forward;
mod transpose;
mod weights;

pub(super) use forward::forward;
pub(super) use transpose::transpose;
pub(super) use weights::weights;

use crate::stages::Operand;

/// Small images are taken a few at a time, until a product has this many pixels to work on.
const MIN_PIXELS: usize = 64;

/// The shape of one image.
#[derive(Clone, Copy)]
struct Image {
    height: usize,
    width: usize,
    channels: usize,
}

impl Image {
    fn of(operand: &Operand) -> Self {
        Self {
            height: operand.shape[1],
            width: operand.shape[2],
            channels: operand.shape[3],
        }
    }

    fn pixels(self) -> usize {
        self.height * self.width
    }

    fn len(self) -> usize {
        self.pixels() * self.channels
    }

    /// The offset of a pixel in a dense batch of such images.
    fn at(self, sample: usize, y: usize, x: usize) -> usize {
        ((sample * self.height + y) * self.width + x) * self.channels
    }

    /// The shape with a border of one pixel.
    fn framed(self) -> Self {
        Self {
            height: self.height + 2,
            width: self.width + 2,
            ..self
        }
    }

    /// How many of a tile's images to take at a time.
    fn group(self, tile: usize) -> usize {
        MIN_PIXELS.div_ceil(self.pixels()).min(tile)
    }

    /// (sample, y, x) for each pixel of a batch, in order.
    fn positions(self, samples: usize) -> impl Iterator<Item = (usize, usize, usize)> {
        (0..samples * self.pixels()).map(move |p| {
            (
                p / self.pixels(),
                p / self.width % self.height,
                p % self.width,
            )
        })
    }

    /// Zeroes the borders of `samples` framed images.
    fn clear_frames(self, samples: usize, frames: &mut [f32]) {
        let framed = self.framed();
        for frame in frames.chunks_mut(framed.len()).take(samples) {
            frame[..framed.at(0, 1, 0)].fill(0.0);
            for y in 1..=self.height + 1 {
                frame[framed.at(0, y, 0) - self.channels..framed.at(0, y, 1)].fill(0.0);
            }
            frame[framed.at(0, self.height + 1, 0)..].fill(0.0);
        }
    }

    /// Copies a batch of images inside their frames, and returns how many there are.
    fn copy_into_frames(self, images: &[f32], frames: &mut [f32]) -> usize {
        for (row, pixels) in images.chunks(self.width * self.channels).enumerate() {
            let start = self
                .framed()
                .at(row / self.height, row % self.height + 1, 1);
            frames[start..][..pixels.len()].copy_from_slice(pixels);
        }
        images.len() / self.len()
    }
}
