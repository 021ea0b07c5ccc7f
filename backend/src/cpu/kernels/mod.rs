//! What each kernel of a plan does to one tile.

mod conv;
mod index;
mod map;
mod matmul;
mod reduce;

use super::arithmetic::Arithmetic;
use crate::noise::{Distribution, Stream};
use crate::op::Accuracy;
use crate::plan::Kernel;
use crate::stages::Step;

/// A kernel, specialised to one step's shapes. It learns the size of a tile from its slices.
pub(super) trait Routine: Send + Sync {
    /// Computes one tile.
    fn run(&self, call: Call);

    /// How much of [`Call::scratch`] it uses.
    fn scratch_floats(&self) -> usize {
        0
    }

    /// How much [`pack`](Self::pack) writes.
    fn packed_floats(&self) -> usize {
        0
    }

    /// Rearranges the second input, which all tiles share, before they run.
    fn pack(&self, _inputs: Inputs, _packed: &mut [f32]) {}

    /// Stores a sum over all rows, given in the order that [`run`](Self::run) wrote it in.
    fn finish(&self, sum: &[f32], output: &mut [f32]) {
        output.copy_from_slice(sum);
    }
}

pub(super) struct Call<'a> {
    pub inputs: Inputs<'a>,
    pub output: &'a mut [f32],
    /// Where a formula's [`kept`](Step::kept) lines go.
    pub kept: &'a mut [&'a mut [f32]],
    /// Whether `output` holds the sum over earlier tiles, to be added to.
    pub accumulate: bool,
    pub packed: &'a [f32],
    pub scratch: &'a mut [f32],
}

/// The inputs' memory by number, each from the tile's first row.
#[derive(Clone, Copy)]
pub(super) struct Inputs<'a>(pub &'a dyn Fn(usize) -> &'a [u8]);

impl<'a> Inputs<'a> {
    fn get<T: bytemuck::Pod>(self, slot: usize) -> &'a [T] {
        bytemuck::cast_slice(self.0(slot))
    }
}

/// `steady` is whether the second input outlasts the run unchanged, so that what is packed of it can too.
pub(super) fn routine(
    step: &Step,
    tile: usize,
    arithmetic: Arithmetic,
    steady: bool,
) -> Box<dyn Routine> {
    let isa = arithmetic.isa;
    match &step.kernel {
        Kernel::Map(formula) => Box::new(map::Map::new(formula, step, tile, isa)),
        &Kernel::Noise(distribution, stream) => Box::new(Noise {
            distribution,
            stream,
        }),
        Kernel::Reduce(reduction, axes) => {
            Box::new(reduce::Reduce::new(*reduction, axes, step, isa))
        }
        Kernel::Take(at) => Box::new(index::Take(index::Axis::new(at, &step.inputs[0].shape))),
        Kernel::Spread(at) => Box::new(index::Spread(index::Axis::new(at, &step.output.shape))),
        Kernel::Matmul(_) if step.output.by_rows => {
            Box::new(matmul::Batched::new(step, arithmetic))
        }
        Kernel::Matmul(accuracy) => Box::new(matmul::Single::new(
            step,
            arithmetic.reduced_if(*accuracy == Accuracy::Layer),
            steady,
        )),
        Kernel::Conv => conv::forward(step, tile, arithmetic),
        Kernel::ConvTranspose => conv::transpose(step, tile, arithmetic),
        Kernel::ConvWeights => conv::weights(step, tile, arithmetic),
    }
}

struct Noise {
    distribution: Distribution,
    stream: u32,
}

impl Routine for Noise {
    fn run(&self, call: Call) {
        let key = call.inputs.get(0).try_into().expect("a key is four words");
        Stream {
            key,
            stream: self.stream,
        }
        .fill(self.distribution, call.output);
    }
}
