//! small = patches(large) · weights.

use super::Image;
use crate::cpu::arithmetic::Arithmetic;
use crate::cpu::gemm::{Gemm, Row, Rows, Segment};
use crate::cpu::kernels::{Call, Inputs, Routine};
use crate::cpu::walk::Walk;
use crate::stages::Step;

struct Forward {
    arithmetic: Arithmetic,
    large: Image,
    small: Image,
    group: usize,
    /// The weights as [ky][kx][large channel][small channel].
    weights: Walk,
    /// The words in a row of a patch.
    run: usize,
    /// One for each pixel of the result.
    rows: Rows,
    /// One for each row of a patch.
    segments: [Segment; 4],
}

pub(super) fn direct(step: &Step, tile: usize, arithmetic: Arithmetic) -> Box<dyn Routine> {
    let (large, small, weights) = (
        Image::of(&step.inputs[0]),
        Image::of(&step.output),
        &step.inputs[1],
    );
    // Patches start at even columns of a frame of even width, and so at whole words for any channels.
    let (framed, group, depth) = (large.framed(), small.group(tile), arithmetic.depth());
    let row = |(s, y, x)| Row {
        a: framed.at(s, 2 * y, 2 * x) / depth,
        c: small.at(s, y, x),
    };
    let run = 4 * large.channels / depth;
    Box::new(Forward {
        arithmetic,
        large,
        small,
        group,
        weights: Walk::permuted(&weights.shape, &weights.strides, [2, 3, 1, 0]),
        run,
        rows: small.positions(group).map(row).collect(),
        segments: [0, 1, 2, 3].map(|ky| Segment {
            a: framed.at(0, ky, 0) / depth,
            b: ky * run * small.channels,
        }),
    })
}

impl Routine for Forward {
    fn scratch_floats(&self) -> usize {
        self.group * self.large.framed().len()
    }

    fn packed_floats(&self) -> usize {
        4 * self.run * self.small.channels
    }

    fn pack(&self, inputs: Inputs, packed: &mut [f32]) {
        self.arithmetic
            .pack(&self.weights, inputs.get(1), self.small.channels, packed);
    }

    fn run(
        &self,
        Call {
            inputs,
            output,
            packed,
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
        large.clear_frames(group, scratch, arithmetic.depth());
        for (images, results) in inputs
            .get(0)
            .chunks(group * large.len())
            .zip(output.chunks_mut(group * small.len()))
        {
            let samples = large.copy_into_frames(images, scratch, arithmetic);
            let gemm = Gemm {
                rows: self.rows.range(..samples * small.pixels()),
                segments: &self.segments,
                run: self.run,
                a_step: 1,
                b_step: small.channels,
                columns: small.channels,
            };
            gemm.multiply(arithmetic, scratch, packed, results, false);
        }
    }
}
