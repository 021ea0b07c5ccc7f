//! The gradient of a convolution's weights, from the planes of both its images.

use super::Blocks;
use crate::array::dense_strides;
use crate::cpu::gemm::{Gemm, Rows, UNBROKEN};
use crate::cpu::kernels::{Call, Routine};
use crate::cpu::walk::Walk;

pub(in crate::cpu::kernels::conv) struct WeightsGradient {
    blocks: Blocks,
    rows: Rows,
    /// The sums in the order of the result.
    result: Walk,
}

impl WeightsGradient {
    pub fn new(blocks: Blocks) -> Self {
        let sums = [4, 4, blocks.large.channels, blocks.small.channels];
        Self {
            rows: Rows::strided(blocks.large.channels, 1, blocks.small.channels),
            result: Walk::permuted(&sums, &dense_strides(&sums), [3, 2, 0, 1]),
            blocks,
        }
    }
}

impl Routine for WeightsGradient {
    fn scratch_floats(&self) -> usize {
        let b = &self.blocks;
        b.large_planes.len() + b.small_planes.len() + b.weight_planes.len()
    }

    fn run(&self, call: Call) {
        let b = &self.blocks;
        let (left, rest) = call.scratch.split_at_mut(b.large_planes.len());
        let (right, products) = rest.split_at_mut(b.small_planes.len());
        let [larges, smalls] = [(0, b.large), (1, b.small)]
            .map(|(slot, image)| call.inputs.get(slot).chunks(b.group * image.len()));
        if !call.accumulate {
            call.output.fill(0.0);
        }
        for (large, small) in larges.zip(smalls) {
            for band in b.bands(small.len()) {
                b.small_planes.spread(band.small, small, right);
                let gemm = Gemm {
                    rows: self.rows.range(..),
                    segments: UNBROKEN,
                    run: band.small.len(),
                    a_step: b.large.channels,
                    b_step: b.small.channels,
                    columns: b.small.channels,
                };
                for (parity, squares) in band.large.into_iter().enumerate() {
                    b.large_planes.spread(squares, large, left);
                    b.multiply(
                        gemm,
                        [(b.large_planes, left), (b.small_planes, right)],
                        (b.weight_planes, products),
                    );
                    b.weight_planes
                        .add_to_taps(&b.taps(parity), products, call.output);
                }
            }
        }
    }

    fn finish(&self, sum: &[f32], output: &mut [f32]) {
        self.result.copy(sum, output);
    }
}
