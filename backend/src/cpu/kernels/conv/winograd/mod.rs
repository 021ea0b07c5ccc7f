//! The three convolutions in 9/16 of the multiplications, by Winograd's F(2×2, 2×2).
//!
//! The pixels of `large` with one parity of row and of column meet `small` through a 2×2 kernel at
//! stride 1. Along one axis, two pixels s of `small`, two taps w and three pixels l of `large` give
//!
//! s₀(w₀l₀ + w₁l₁) + s₁(w₀l₁ + w₁l₂) = s₀w₀(l₀ − l₁) + (s₀ + s₁)(w₀ + w₁)l₁ + s₁w₁(l₂ − l₁),
//!
//! which is three terms for four, and along both axes nine for sixteen. Each convolution is a partial
//! derivative of that form: it spreads two operands over nine planes, multiplies plane by plane, and
//! collects the third. All coefficients are ±1, and a pixel's result still reads only its own patch.
//!
//! It is for f32 only. In bf16 the sums and differences would be rounded too, which costs a bit.

mod gradient;
mod transform;

pub(super) use gradient::WeightsGradient;

use super::Image;
use crate::cpu::arithmetic::Arithmetic;
use crate::cpu::gemm::{Gemm, Rows, Segment, UNBROKEN};
use crate::cpu::kernels::{Call, Inputs, Routine};
use crate::cpu::memory::with_scratch;
use crate::cpu::walk::Walk;
use crate::stages::Operand;
use transform::{OUTSIDE, Planes, Square};

/// The floats in the widest vector.
const CHANNEL_UNIT: usize = 16;
/// The most blocks in one product: their planes stay in the second-level cache.
const BAND: usize = 64;
const PARITIES: [(usize, usize); 4] = [(0, 0), (0, 1), (1, 0), (1, 1)];

/// A group of images cut into blocks of 2×2 pixels of `small`, which are taken a band at a time.
pub(super) struct Blocks {
    arithmetic: Arithmetic,
    large: Image,
    small: Image,
    group: usize,
    band: usize,
    of_small: Vec<Square<4>>,
    /// For each parity.
    of_large: [Vec<Square<9>>; 4],
    small_planes: Planes,
    large_planes: Planes,
    /// One parity's weights: a single row that is a matrix of channels by channels.
    weight_planes: Planes,
}

/// One band's blocks in `small`, and in each parity of `large`.
struct Band<'b> {
    small: &'b [Square<4>],
    large: [&'b [Square<9>]; 4],
}

impl Blocks {
    /// `None` where the direct method is the one to use. That depends on the shape of one image
    /// alone, so that its result is the same in a batch of any size.
    pub fn new(large: Image, small: Image, tile: usize, arithmetic: Arithmetic) -> Option<Self> {
        let (down, across) = (small.height.div_ceil(2), small.width.div_ceil(2));
        // Blocks that hang over an odd edge waste some of the gain, and a quarter must be left.
        let gains = 9 * down * across <= 3 * small.pixels();
        let whole = [large, small].map(|image| image.channels.is_multiple_of(CHANNEL_UNIT));
        if arithmetic.bf16.is_some() || !gains || whole != [true; 2] {
            return None;
        }
        let band = BAND.min(tile * down * across);
        let group = (band / (down * across)).max(1);
        let blocks = || {
            let grid = Image {
                height: down,
                width: across,
                ..small
            };
            grid.positions(group)
        };
        let place = |image: Image, sample, y, x| match y < image.height && x < image.width {
            true => image.at(sample, y, x),
            false => OUTSIDE,
        };
        let in_small = |(s, y, x)| PARITIES.map(|(i, j)| place(small, s, 2 * y + i, 2 * x + j));
        let in_large = |(py, px): (usize, usize), (s, y, x): (usize, usize, usize)| {
            let along = |block, parity, k| usize::wrapping_sub(4 * block + 2 * k + parity, 1);
            std::array::from_fn(|k| place(large, s, along(y, py, k / 3), along(x, px, k % 3)))
        };
        let planes = |rows, columns| Planes::new(arithmetic.isa, rows, columns);
        Some(Self {
            arithmetic,
            large,
            small,
            group,
            band,
            of_small: blocks().map(in_small).collect(),
            of_large: PARITIES.map(|p| blocks().map(|block| in_large(p, block)).collect()),
            small_planes: planes(band, small.channels),
            large_planes: planes(band, large.channels),
            weight_planes: planes(1, large.channels * small.channels),
        })
    }

    /// The bands of a group whose part of `small` has this many floats.
    fn bands(&self, floats: usize) -> impl Iterator<Item = Band<'_>> {
        let count = floats / self.small.len() * self.of_small.len() / self.group;
        (0..count).step_by(self.band).map(move |start| {
            let blocks = start..count.min(start + self.band);
            Band {
                large: self.of_large.each_ref().map(|all| &all[blocks.clone()]),
                small: &self.of_small[blocks],
            }
        })
    }

    /// The four taps of one parity, among weights held as [ky][kx][channel][channel].
    fn taps(&self, parity: usize) -> [Square<4>; 1] {
        let (py, px) = PARITIES[parity];
        [PARITIES.map(|(i, j)| (4 * (2 * i + py) + 2 * j + px) * self.weight_planes.columns)]
    }

    /// Spreads the weights of each parity.
    fn pack(&self, weights: &Walk, source: &[f32], packed: &mut [f32]) {
        with_scratch(16 * self.weight_planes.columns, |dense| {
            weights.copy(source, dense);
            for (parity, planes) in packed.chunks_mut(self.weight_planes.len()).enumerate() {
                self.weight_planes.spread(&self.taps(parity), dense, planes);
            }
        });
    }

    /// The same product on each of the nine planes of A, B and C.
    fn multiply(
        &self,
        gemm: Gemm,
        [(a_planes, a), (b_planes, b)]: [(Planes, &[f32]); 2],
        (c_planes, c): (Planes, &mut [f32]),
    ) {
        for plane in 0..9 {
            let [a, b] = [(a_planes, a), (b_planes, b)].map(|(p, all)| &all[plane * p.stride..]);
            gemm.multiply(
                self.arithmetic,
                a,
                b,
                &mut c[plane * c_planes.stride..],
                false,
            );
        }
    }
}

pub(super) struct Convolution {
    blocks: Blocks,
    /// Whether it goes from `small` to `large`.
    transposed: bool,
    weights: Walk,
    rows: Rows,
}

impl Convolution {
    pub fn new(blocks: Blocks, weights: &Operand, transposed: bool) -> Self {
        let (order, from, to) = match transposed {
            false => ([2, 3, 1, 0], blocks.large, blocks.small),
            true => ([2, 3, 0, 1], blocks.small, blocks.large),
        };
        Self {
            transposed,
            weights: Walk::permuted(&weights.shape, &weights.strides, order),
            rows: Rows::strided(blocks.band, from.channels, to.channels),
            blocks,
        }
    }

    fn forward(&self, call: Call) {
        let b = &self.blocks;
        let (factors, products) = call.scratch.split_at_mut(4 * b.large_planes.len());
        let segments = [0, 1, 2, 3].map(|parity| Segment {
            a: parity * b.large_planes.len(),
            b: parity * b.weight_planes.len(),
        });
        let larges = call.inputs.get(0).chunks(b.group * b.large.len());
        for (large, small) in larges.zip(call.output.chunks_mut(b.group * b.small.len())) {
            for band in b.bands(small.len()) {
                for (squares, segment) in band.large.into_iter().zip(segments) {
                    b.large_planes
                        .spread(squares, large, &mut factors[segment.a..]);
                }
                let gemm = Gemm {
                    rows: self.rows.range(..band.small.len()),
                    segments: &segments,
                    run: b.large.channels,
                    a_step: 1,
                    b_step: b.small.channels,
                    columns: b.small.channels,
                };
                b.multiply(
                    gemm,
                    [(b.large_planes, factors), (b.weight_planes, call.packed)],
                    (b.small_planes, products),
                );
                b.small_planes.collect(band.small, products, small);
            }
        }
    }

    fn transpose(&self, call: Call) {
        let b = &self.blocks;
        let (factors, products) = call.scratch.split_at_mut(b.small_planes.len());
        let smalls = call.inputs.get(0).chunks(b.group * b.small.len());
        for (small, large) in smalls.zip(call.output.chunks_mut(b.group * b.large.len())) {
            // Neighbouring squares of `large` overlap.
            large.fill(0.0);
            for band in b.bands(small.len()) {
                b.small_planes.spread(band.small, small, factors);
                let gemm = Gemm {
                    rows: self.rows.range(..band.small.len()),
                    segments: UNBROKEN,
                    run: b.small.channels,
                    a_step: 1,
                    b_step: b.large.channels,
                    columns: b.large.channels,
                };
                let parities = call.packed.chunks(b.weight_planes.len());
                for (squares, weights) in band.large.into_iter().zip(parities) {
                    b.multiply(
                        gemm,
                        [(b.small_planes, factors), (b.weight_planes, weights)],
                        (b.large_planes, products),
                    );
                    b.large_planes.collect(squares, products, large);
                }
            }
        }
    }
}

impl Routine for Convolution {
    fn scratch_floats(&self) -> usize {
        // The transpose takes one parity of `large` at a time.
        let parities = if self.transposed { 1 } else { 4 };
        parities * self.blocks.large_planes.len() + self.blocks.small_planes.len()
    }

    fn packed_floats(&self) -> usize {
        4 * self.blocks.weight_planes.len()
    }

    fn pack(&self, inputs: Inputs, packed: &mut [f32]) {
        self.blocks.pack(&self.weights, inputs.get(1), packed);
    }

    fn run(&self, call: Call) {
        match self.transposed {
            false => self.forward(call),
            true => self.transpose(call),
        }
    }
}
