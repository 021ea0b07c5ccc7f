//! weights = patches(large)ᵀ · small.
//!
//! The sum runs over samples too, so a word of bf16 holds the same element of two samples, and the
//! product is that of half as many samples in f32.

use super::Image;
use crate::array::dense_strides;
use crate::cpu::arithmetic::Arithmetic;
use crate::cpu::gemm::{Gemm, Row, Rows, Segment};
use crate::cpu::kernels::{Call, Routine};
use crate::cpu::memory::aligned;
use crate::cpu::walk::Walk;
use crate::stages::Step;

/// The pixels summed in one product: their part of `small` stays in the first-level cache.
const BAND_PIXELS: usize = 128;

struct Weights {
    arithmetic: Arithmetic,
    large: Image,
    small: Image,
    group: usize,
    /// One for each element of a patch. The sums are kept as [ky][kx][large channel][small channel].
    rows: Rows,
    /// One for each row of `small`.
    segments: Vec<Segment>,
    /// The sums in the order of the result.
    result: Walk,
}

pub(super) fn direct(step: &Step, tile: usize, arithmetic: Arithmetic) -> Box<dyn Routine> {
    let (large, small) = (Image::of(&step.inputs[0]), Image::of(&step.inputs[1]));
    let (framed, group, patch_row) = (
        large.framed(),
        small.group(tile.div_ceil(arithmetic.depth())),
        4 * large.channels,
    );
    let row = |element| Row {
        a: framed.at(0, element / patch_row, 0) + element % patch_row,
        c: element * small.channels,
    };
    let segment = |(s, y, _)| Segment {
        a: framed.at(s, 2 * y, 0),
        b: small.at(s, y, 0),
    };
    let sums = [4, 4, large.channels, small.channels];
    Box::new(Weights {
        arithmetic,
        large,
        small,
        group,
        rows: (0..4 * patch_row).map(row).collect(),
        segments: small
            .positions(group)
            .step_by(small.width)
            .map(segment)
            .collect(),
        result: Walk::permuted(&sums, &dense_strides(&sums), [3, 2, 0, 1]),
    })
}

impl Routine for Weights {
    fn scratch_floats(&self) -> usize {
        self.group * (self.large.framed().len() + self.small.len()) + aligned(1)
    }

    fn run(
        &self,
        Call {
            inputs,
            output,
            mut accumulate,
            scratch,
            ..
        }: Call,
    ) {
        let Self {
            arithmetic,
            large,
            small,
            group,
            ..
        } = *self;
        let (depth, line) = (arithmetic.depth(), large.width * large.channels);
        let (frames, pairs) = scratch.split_at_mut(aligned(group * large.framed().len()));
        large.clear_frames(group, frames, 1);
        let [images, smalls] = [(0, large), (1, small)]
            .map(|(slot, image)| inputs.get(slot).chunks(depth * group * image.len()));
        for (images, mut smalls) in images.zip(smalls) {
            let samples = (smalls.len() / small.len()).div_ceil(depth);
            for (s, y) in (0..samples).flat_map(|s| (0..large.height).map(move |y| (s, y))) {
                arithmetic.across(
                    &images[large.at(depth * s, y, 0)..],
                    large.len(),
                    line,
                    &mut frames[large.framed().at(s, y + 1, 1)..],
                );
            }
            if depth > 1 {
                for (two, words) in smalls
                    .chunks(depth * small.len())
                    .zip(pairs.chunks_mut(small.len()))
                {
                    arithmetic.across(two, small.len(), small.len(), words);
                }
                smalls = pairs;
            }
            for segments in
                self.segments[..samples * small.height].chunks(BAND_PIXELS.div_ceil(small.width))
            {
                let gemm = Gemm {
                    rows: self.rows.range(..),
                    segments,
                    run: small.width,
                    a_step: 2 * large.channels,
                    b_step: small.channels,
                    columns: small.channels,
                };
                gemm.multiply(arithmetic, frames, smalls, &mut *output, accumulate);
                accumulate = true;
            }
        }
    }

    fn finish(&self, sum: &[f32], output: &mut [f32]) {
        self.result.copy(sum, output);
    }
}
