//! Sums and maxima over a run of axes.

use std::ops::Range;

use super::{Call, Routine};
use crate::array::volume;
use crate::cpu::Isa;
use crate::op::Reduction;
use crate::stages::Step;

/// Narrow slices are first reduced into about this many independent lanes. That fills the vector
/// units, and keeps each running sum short, which is what bounds its rounding error.
const LANES: usize = 256;

pub(super) struct Reduce {
    isa: Isa,
    reduction: Reduction,
    /// The elements after the reduced axes.
    inner: usize,
}

impl Reduce {
    pub fn new(reduction: Reduction, axes: &Range<usize>, step: &Step, isa: Isa) -> Self {
        Self {
            isa,
            reduction,
            inner: volume(&step.output.shape[axes.end..]),
        }
    }

    #[inline(always)]
    fn reduce(&self, call: Call, combine: impl Fn(f32, f32) -> f32 + Copy) {
        let input = call.inputs.get::<f32>(0);
        let count = input.len() / call.output.len();
        let copies = LANES
            .div_ceil(self.inner)
            .next_power_of_two()
            .min(1 << count.ilog2());
        for (block, result) in input
            .chunks(count * self.inner)
            .zip(call.output.chunks_mut(self.inner))
        {
            let mut lanes = &mut call.scratch[..copies * self.inner];
            let (first, rest) = block.split_at(lanes.len());
            lanes.copy_from_slice(first);
            for chunk in rest.chunks(lanes.len()) {
                merge(lanes, chunk, combine);
            }
            while lanes.len() > self.inner {
                let upper;
                (lanes, upper) = lanes.split_at_mut(lanes.len() / 2);
                merge(lanes, upper, combine);
            }
            if call.accumulate {
                merge(result, lanes, combine)
            } else {
                result.copy_from_slice(lanes)
            }
        }
    }
}

#[inline(always)]
fn merge(into: &mut [f32], from: &[f32], combine: impl Fn(f32, f32) -> f32) {
    for (to, &x) in into.iter_mut().zip(from) {
        *to = combine(*to, x);
    }
}

impl Routine for Reduce {
    fn scratch_floats(&self) -> usize {
        LANES.div_ceil(self.inner).next_power_of_two() * self.inner
    }

    fn run(&self, call: Call) {
        self.isa.dispatch(
            #[inline(always)]
            || match self.reduction {
                Reduction::Sum => self.reduce(call, |a, b| a + b),
                Reduction::Max => self.reduce(call, |a, b| if b > a || b.is_nan() { b } else { a }),
            },
        );
    }
}
