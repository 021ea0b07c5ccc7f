//! small = patches(large) · weights.

use super::Image;
use crate::cpu::Isa;
use crate::cpu::gemm::{Gemm, Row, Segment};
use crate::cpu::kernels::{Call, Inputs, Routine};
use crate::cpu::walk::Walk;
use crate::stages::Step;

struct Forward {
    isa: Isa,
    large: Image,
    small: Image,
    group: usize,
    /// The weights as [ky][kx][large channel][small channel].
    weights: Walk,
    /// One for each pixel of the result.
    rows: Vec<Row>,
    /// One for each row of a patch.
    segments: [Segment; 4],
}

pub(in crate::cpu::kernels) fn forward(step: &Step, tile: usize, isa: Isa) -> Box<dyn Routine> {
    let (large, small, weights) = (
        Image::of(&step.inputs[0]),
        Image::of(&step.output),
        &step.inputs[1],
    );
    let (framed, group) = (large.framed(), small.group(tile));
    let row = |(s, y, x)| Row {
        a: framed.at(s, 2 * y, 2 * x),
        c: small.at(s, y, x),
    };
    Box::new(Forward {
        isa,
        large,
        small,
        group,
        weights: Walk::permuted(&weights.shape, &weights.strides, [2, 3, 1, 0]),
        rows: small.positions(group).map(row).collect(),
        segments: [0, 1, 2, 3].map(|ky| Segment {
            a: framed.at(0, ky, 0),
            b: ky * 4 * large.channels * small.channels,
        }),
    })
}

impl Routine for Forward {
    fn scratch_floats(&self) -> usize {
        self.group * self.large.framed().len()
    }

    fn packed_floats(&self) -> usize {
        16 * self.large.channels * self.small.channels
    }

    fn pack(&self, inputs: Inputs, packed: &mut [f32]) {
        self.weights.copy(inputs.get(1), packed);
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
            large,
            small,
            group,
            ..
        } = *self;
        large.clear_frames(group, scratch);
        for (images, results) in inputs
            .get(0)
            .chunks(group * large.len())
            .zip(output.chunks_mut(group * small.len()))
        {
            let samples = large.copy_into_frames(images, scratch);
            let gemm = Gemm {
                rows: &self.rows[..samples * small.pixels()],
                segments: &self.segments,
                run: 4 * large.channels,
                a_step: 1,
                b_step: small.channels,
                columns: small.channels,
            };
            gemm.multiply(self.isa, scratch, packed, results, false);
        }
    }
}
