//! weights = patches(large)ᵀ · small.

use super::Image;
use crate::array::dense_strides;
use crate::cpu::Isa;
use crate::cpu::gemm::{Gemm, Row, Segment};
use crate::cpu::kernels::{Call, Routine};
use crate::cpu::walk::Walk;
use crate::stages::Step;

/// The pixels summed in one product: their part of `small` stays in the first-level cache.
const BAND_PIXELS: usize = 128;

struct Weights {
    isa: Isa,
    large: Image,
    small: Image,
    group: usize,
    /// One for each element of a patch. The sums are kept as [ky][kx][large channel][small channel].
    rows: Vec<Row>,
    /// One for each row of `small`.
    segments: Vec<Segment>,
    /// The sums in the order of the result.
    result: Walk,
}

pub(in crate::cpu::kernels) fn weights(step: &Step, tile: usize, isa: Isa) -> Box<dyn Routine> {
    let (large, small) = (Image::of(&step.inputs[0]), Image::of(&step.inputs[1]));
    let (framed, group, patch_row) = (large.framed(), small.group(tile), 4 * large.channels);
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
        isa,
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
        self.group * self.large.framed().len()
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
            large,
            small,
            group,
            ..
        } = *self;
        large.clear_frames(group, scratch);
        for (images, smalls) in inputs
            .get(0)
            .chunks(group * large.len())
            .zip(inputs.get(1).chunks(group * small.len()))
        {
            let samples = large.copy_into_frames(images, scratch);
            for segments in
                self.segments[..samples * small.height].chunks(BAND_PIXELS.div_ceil(small.width))
            {
                let gemm = Gemm {
                    rows: &self.rows,
                    segments,
                    run: small.width,
                    a_step: 2 * large.channels,
                    b_step: small.channels,
                    columns: small.channels,
                };
                gemm.multiply(self.isa, scratch, smalls, &mut *output, accumulate);
                accumulate = true;
            }
        }
    }

    fn finish(&self, sum: &[f32], output: &mut [f32]) {
        self.result.copy(sum, output);
    }
}
