//! The three 4×4, stride-2 convolutions, as products over patches that stay where they lie.
//!
//! Images are channels-last, so one row of a patch is 4·channels consecutive floats. An image is
//! first copied into a frame of zeros, which leaves the products with no edge cases.

mod forward;
mod transpose;
mod weights;
mod winograd;

use super::Routine;
use crate::cpu::arithmetic::Arithmetic;
use crate::stages::{Operand, Step};
use winograd::{Blocks, Convolution, WeightsGradient};

/// Small images are taken a few at a time, until a product has this many pixels to work on.
const MIN_PIXELS: usize = 64;

pub(super) fn forward(step: &Step, tile: usize, arithmetic: Arithmetic) -> Box<dyn Routine> {
    let (large, small) = (Image::of(&step.inputs[0]), Image::of(&step.output));
    match Blocks::new(large, small, tile, arithmetic) {
        Some(blocks) => Box::new(Convolution::new(blocks, &step.inputs[1], false)),
        None => forward::direct(step, tile, arithmetic),
    }
}

pub(super) fn transpose(step: &Step, tile: usize, arithmetic: Arithmetic) -> Box<dyn Routine> {
    let (large, small) = (Image::of(&step.output), Image::of(&step.inputs[0]));
    match Blocks::new(large, small, tile, arithmetic) {
        Some(blocks) => Box::new(Convolution::new(blocks, &step.inputs[1], true)),
        None => transpose::direct(step, tile, arithmetic),
    }
}

pub(super) fn weights(step: &Step, tile: usize, arithmetic: Arithmetic) -> Box<dyn Routine> {
    let (large, small) = (Image::of(&step.inputs[0]), Image::of(&step.inputs[1]));
    match Blocks::new(large, small, tile, arithmetic) {
        Some(blocks) => Box::new(WeightsGradient::new(blocks)),
        None => weights::direct(step, tile, arithmetic),
    }
}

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

    /// Zeroes the borders of `samples` framed images, which have `depth` numbers in a word.
    fn clear_frames(self, samples: usize, frames: &mut [f32], depth: usize) {
        let (framed, bytes) = (self.framed(), bytemuck::cast_slice_mut::<f32, u8>(frames));
        let mut clear = |from: usize, to: usize| bytes[from * 4 / depth..to * 4 / depth].fill(0);
        for s in 0..samples {
            clear(framed.at(s, 0, 0), framed.at(s, 1, 0));
            for y in 1..=self.height + 1 {
                clear(framed.at(s, y, 0) - self.channels, framed.at(s, y, 1));
            }
            clear(framed.at(s, self.height + 1, 0), framed.at(s + 1, 0, 0));
        }
    }

    /// Copies a batch of images inside their frames, and returns how many there are.
    fn copy_into_frames(self, images: &[f32], frames: &mut [f32], arithmetic: Arithmetic) -> usize {
        for (row, pixels) in images.chunks(self.width * self.channels).enumerate() {
            arithmetic.along(
                pixels,
                frames,
                self.framed()
                    .at(row / self.height, row % self.height + 1, 1),
            );
        }
        images.len() / self.len()
    }
}
