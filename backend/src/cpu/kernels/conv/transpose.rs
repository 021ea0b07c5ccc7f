//! patches(large) += small · weightsᵀ, in two forms: vectors run along the channels of `large`, so
//! an image with too few to fill one needs another.

use super::Image;
use crate::cpu::arithmetic::Arithmetic;
use crate::cpu::gemm::{Gemm, Row, Rows, Segment, UNBROKEN};
use crate::cpu::kernels::{Call, Inputs, Routine};
use crate::cpu::walk::Walk;
use crate::stages::Step;

pub(super) fn direct(step: &Step, tile: usize, arithmetic: Arithmetic) -> Box<dyn Routine> {
    // The sum runs over the channels of `small`, which must then be whole words.
    let arithmetic = arithmetic.reduced_if(Image::of(&step.inputs[0]).channels.is_multiple_of(2));
    match Image::of(&step.output).channels {
        1 => Box::new(ByPatches::<2>::new(step, arithmetic)),
        2 => Box::new(ByPatches::<4>::new(step, arithmetic)),
        3 => Box::new(ByPatches::<6>::new(step, arithmetic)),
        4 => Box::new(ByPatches::<8>::new(step, arithmetic)),
        _ => Box::new(ByParity::new(step, tile, arithmetic)),
    }
}

/// The result's pixels with one parity of row and of column are a 2×2 convolution of `small`.
struct ByParity {
    arithmetic: Arithmetic,
    large: Image,
    small: Image,
    group: usize,
    /// The weights as [ky][kx][small channel][large channel].
    weights: Walk,
    /// One for each pixel of the result with an even row and column.
    rows: Rows,
    /// For each parity, its offset from those pixels and its four taps.
    parities: [(usize, [Segment; 4]); 4],
}

impl ByParity {
    fn new(step: &Step, tile: usize, arithmetic: Arithmetic) -> Self {
        let (small, large, weights) = (
            Image::of(&step.inputs[0]),
            Image::of(&step.output),
            &step.inputs[1],
        );
        let (framed, group, depth) = (small.framed(), small.group(tile), arithmetic.depth());
        let row = |(s, y, x)| Row {
            a: framed.at(s, y, x) / depth,
            c: large.at(s, 2 * y, 2 * x),
        };
        let corners = [(0, 0), (0, 1), (1, 0), (1, 1)];
        // Row 2y + p of the result meets framed row y + p + d through tap 3 − p − 2d, for d = 0, 1.
        let tap = |(py, px): (usize, usize), (dy, dx): (usize, usize)| Segment {
            a: framed.at(0, py + dy, px + dx) / depth,
            b: (4 * (3 - py - 2 * dy) + (3 - px - 2 * dx)) * small.channels / depth
                * large.channels,
        };
        Self {
            arithmetic,
            large,
            small,
            group,
            weights: Walk::permuted(&weights.shape, &weights.strides, [2, 3, 0, 1]),
            rows: small.positions(group).map(row).collect(),
            parities: corners.map(|p| (large.at(0, p.0, p.1), corners.map(|d| tap(p, d)))),
        }
    }
}

impl Routine for ByParity {
    fn scratch_floats(&self) -> usize {
        self.group * self.small.framed().len()
    }

    fn packed_floats(&self) -> usize {
        16 * self.large.channels * self.small.channels / self.arithmetic.depth()
    }

    fn pack(&self, inputs: Inputs, packed: &mut [f32]) {
        self.arithmetic
            .pack(&self.weights, inputs.get(1), self.large.channels, packed);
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
        small.clear_frames(group, scratch, self.arithmetic.depth());
        for (images, results) in inputs
            .get(0)
            .chunks(group * small.len())
            .zip(output.chunks_mut(group * large.len()))
        {
            let samples = small.copy_into_frames(images, scratch, self.arithmetic);
            for (offset, segments) in &self.parities {
                let gemm = Gemm {
                    rows: self.rows.range(..samples * small.pixels()),
                    segments,
                    run: small.channels / self.arithmetic.depth(),
                    a_step: 1,
                    b_step: large.channels,
                    columns: large.channels,
                };
                gemm.multiply(
                    self.arithmetic,
                    scratch,
                    packed,
                    &mut results[*offset..],
                    false,
                );
            }
        }
    }
}

/// Computes each pixel's whole 4×4 patch, then adds up the four patches that overlap at each place.
/// `PAIR` is the number of floats in two pixels of the result.
struct ByPatches<const PAIR: usize> {
    arithmetic: Arithmetic,
    large: Image,
    small: Image,
    /// The image whose pixels are patches.
    patches: Image,
    /// The weights as [small channel][ky][kx][large channel].
    weights: Walk,
    rows: Rows,
}

impl<const PAIR: usize> ByPatches<PAIR> {
    fn new(step: &Step, arithmetic: Arithmetic) -> Self {
        let (small, large, weights) = (
            Image::of(&step.inputs[0]),
            Image::of(&step.output),
            &step.inputs[1],
        );
        let patches = Image {
            channels: 16 * large.channels,
            ..small
        };
        let row = |(_, y, x)| Row {
            a: small.at(0, y, x) / arithmetic.depth(),
            c: patches.framed().at(0, y + 1, x + 1),
        };
        let weights = Walk::permuted(&weights.shape, &weights.strides, [0, 2, 3, 1]);
        Self {
            arithmetic,
            large,
            small,
            patches,
            weights,
            rows: small.positions(1).map(row).collect(),
        }
    }

    /// One row of the result, with an extra pixel at each end, from the framed patches.
    fn overlap(&self, patches: &[f32], y: usize, padded_row: &mut [f32]) {
        let framed = self.patches.framed();
        // A patch is eight pairs of pixels: the left and the right half of each of its rows.
        let pairs = |row: usize| {
            patches[framed.at(0, row, 0)..framed.at(0, row + 1, 0)]
                .as_chunks::<PAIR>()
                .0
                .as_chunks::<8>()
                .0
        };
        let (upper, lower) = (pairs(y.div_ceil(2)), pairs(y.div_ceil(2) + 1));
        let left = 2 * ((y + 1) % 2);
        for ((sum, upper), lower) in padded_row
            .as_chunks_mut::<PAIR>()
            .0
            .iter_mut()
            .zip(upper.windows(2))
            .zip(lower.windows(2))
        {
            let (a, b, c, d) = (
                upper[0][left + 5],
                upper[1][left + 4],
                lower[0][left + 1],
                lower[1][left],
            );
            *sum = std::array::from_fn(|i| (a[i] + b[i]) + (c[i] + d[i]));
        }
    }
}

impl<const PAIR: usize> Routine for ByPatches<PAIR> {
    fn scratch_floats(&self) -> usize {
        self.patches.framed().len() + self.small.len() + (self.small.width + 1) * PAIR
    }

    fn packed_floats(&self) -> usize {
        self.small.channels / self.arithmetic.depth() * self.patches.channels
    }

    fn pack(&self, inputs: Inputs, packed: &mut [f32]) {
        self.arithmetic
            .pack(&self.weights, inputs.get(1), self.patches.channels, packed);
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
        let Self { large, small, .. } = *self;
        let (patches, rest) =
            scratch[..self.scratch_floats()].split_at_mut(self.patches.framed().len());
        let (words, padded_row) = rest.split_at_mut(small.len());
        self.patches.clear_frames(1, patches, 1);
        let columns = self.patches.channels;
        let gemm = Gemm {
            rows: self.rows.range(..),
            segments: UNBROKEN,
            run: small.channels / self.arithmetic.depth(),
            a_step: 1,
            b_step: columns,
            columns,
        };
        for (mut image, result) in inputs
            .get(0)
            .chunks(small.len())
            .zip(output.chunks_mut(large.len()))
        {
            if self.arithmetic.depth() > 1 {
                self.arithmetic.along(image, words, 0);
                image = words;
            }
            gemm.multiply(self.arithmetic, image, packed, &mut *patches, false);
            for (y, row) in result.chunks_mut(large.width * large.channels).enumerate() {
                self.overlap(patches, y, padded_row);
                row.copy_from_slice(&padded_row[large.channels..][..row.len()]);
            }
        }
    }
}
