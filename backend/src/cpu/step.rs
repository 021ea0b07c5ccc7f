//! One kernel of a stage, with its operands, its packed weights and its partial sums.
//!
//! Every method here is called by a stage that holds the memory exclusively.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use rayon::prelude::*;

use super::arithmetic::Arithmetic;
use super::binding::{Base, Binding, Tile};
use super::kernels::{self, Call, Inputs, Routine};
use super::memory::{Block, Memory, aligned};
use super::{Isa, prefetch};
use crate::array::volume;
use crate::stages::{MAX_KEPT, Operand, Step};
use crate::{Error, KernelTime};

/// What loading a plan's steps depends on.
pub(super) struct Loader<'a> {
    pub arithmetic: Arithmetic,
    /// The buffers of the plan's variables and constants, and those that it writes.
    pub variables: &'a [usize],
    pub constants: &'a [usize],
    pub written: &'a [usize],
}

pub(super) struct LoadedStep {
    pub routine: Box<dyn Routine>,
    inputs: Vec<Binding>,
    output: Binding,
    kept: Vec<Binding>,
    packed: Packed,
    /// The floats of the workspace that hold the parts' sums; none unless the step sums over rows.
    partials: Range<usize>,
    /// What to fetch while this step runs, and whether that is the next tile's.
    pub ahead: Vec<(Binding, bool)>,
    name: String,
    pub operations: usize,
    /// The time that all threads have spent on it while a profile is taken.
    pub nanoseconds: AtomicU64,
}

/// Where the routine's packed weights are.
enum Packed {
    /// These floats of the workspace, filled on every run.
    Anew(Range<usize>),
    /// The plan never writes the weights, so they are packed only when something else has.
    Kept {
        block: Block,
        floats: usize,
        buffer: usize,
        version: AtomicU64,
    },
}

pub(super) fn sums_rows(step: &Step) -> bool {
    !step.output.by_rows && step.inputs.iter().any(|input| input.by_rows)
}

impl Loader<'_> {
    pub fn bind(&self, operand: &Operand) -> Binding {
        Binding::new(operand, self.variables, self.constants)
    }

    /// `workspace` is the floats that the stage's other steps have taken, and grows.
    pub fn load(
        &self,
        step: &Step,
        tile: usize,
        parts: usize,
        workspace: &mut usize,
    ) -> Result<LoadedStep, Error> {
        let mut reserve = |floats: usize| {
            *workspace += aligned(floats);
            *workspace - aligned(floats)..*workspace - aligned(floats) + floats
        };
        let inputs: Vec<_> = step.inputs.iter().map(|input| self.bind(input)).collect();
        let steady = match inputs.get(1) {
            Some(&Binding {
                base: Base::Buffer(buffer),
                ..
            }) if !self.written.contains(&buffer) => Some(buffer),
            _ => None,
        };
        let routine = kernels::routine(step, tile, self.arithmetic, steady.is_some());
        let packed = match (steady, routine.packed_floats()) {
            (Some(buffer), floats @ 1..) => Packed::Kept {
                block: Block::new(floats * size_of::<f32>())?,
                floats,
                buffer,
                version: AtomicU64::new(u64::MAX),
            },
            (_, floats) => Packed::Anew(reserve(floats)),
        };
        let partials = reserve(if sums_rows(step) {
            parts * aligned(volume(&step.output.shape))
        } else {
            0
        });
        let shapes: Vec<_> = step.inputs.iter().map(|input| &input.shape[..]).collect();
        let (name, operations) = step.kernel.describe(&shapes, &step.output.shape);
        Ok(LoadedStep {
            routine,
            inputs,
            output: self.bind(&step.output),
            kept: step.kept.iter().map(|(_, to)| self.bind(to)).collect(),
            packed,
            partials,
            ahead: Vec::new(),
            name,
            operations,
            nanoseconds: AtomicU64::new(0),
        })
    }
}

impl LoadedStep {
    pub fn time(&self, timed: bool, work: impl FnOnce(&Self)) {
        let start = timed.then(Instant::now);
        work(self);
        if let Some(start) = start {
            self.nanoseconds
                .fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
        }
    }

    /// Its time so far, at this many seconds for each of its nanoseconds. The count starts again.
    pub fn take_time(&self, scale: f64) -> KernelTime {
        KernelTime {
            name: self.name.clone(),
            seconds: scale * self.nanoseconds.swap(0, Relaxed) as f64,
            operations: self.operations,
        }
    }

    pub fn must_pack(&self, memory: &Memory) -> bool {
        match &self.packed {
            Packed::Anew(floats) => !floats.is_empty(),
            Packed::Kept {
                buffer, version, ..
            } => version.load(Relaxed) != memory.buffers[*buffer].version,
        }
    }

    pub fn pack(&self, memory: &Memory) {
        if !self.must_pack(memory) {
            return;
        }
        // SAFETY: the packed weights are this step's own, and no tile is running.
        let packed = unsafe { &mut *self.packed(memory) };
        self.routine.pack(
            Inputs(&|slot| Tile::whole(memory).input(&self.inputs[slot])),
            packed,
        );
        if let Packed::Kept {
            buffer, version, ..
        } = &self.packed
        {
            version.store(memory.buffers[*buffer].version, Relaxed);
        }
    }

    /// `later` is whether the part has had a tile before this one.
    pub fn run(&self, tile: &Tile, part: usize, later: bool, scratch: &mut [f32]) {
        let output = if self.has_partials() {
            let len = self.output.span / size_of::<f32>();
            let start = self.partials.start + part * aligned(len);
            tile.memory.workspace.floats(start..start + len)
        } else {
            tile.output(&self.output)
        };
        // SAFETY: the output is this tile's own rows or this part's own sum, and a stage never lets it
        // overlap an input, except a variable that a formula updates in place and reads only through
        // this slice. Packed weights are only read while tiles run.
        let (output, packed) = unsafe { (&mut *output, &*self.packed(tile.memory)) };
        let mut kept: [&mut [f32]; MAX_KEPT] = Default::default();
        for (kept, binding) in kept.iter_mut().zip(&self.kept) {
            // SAFETY: as for the output, and no two results of a step overlap.
            *kept = unsafe { &mut *tile.output(binding) };
        }
        if self.operations > 0 || !self.ahead.is_empty() {
            prefetch::expect(self.ahead.iter().map(|(binding, next_tile)| {
                let (address, bytes) = tile.locate(binding);
                let skip = usize::from(*next_tile) * tile.rows.len() * binding.row_bytes;
                (address.cast_const().wrapping_add(skip), bytes)
            }));
        }
        let inputs = Inputs(&|slot| tile.input(&self.inputs[slot]));
        self.routine.run(Call {
            inputs,
            output,
            kept: &mut kept[..self.kept.len()],
            accumulate: later && self.has_partials(),
            packed,
            scratch,
        });
    }

    pub fn has_partials(&self) -> bool {
        !self.partials.is_empty()
    }

    pub fn add_parts(&self, memory: &Memory, isa: Isa) {
        const CHUNK: usize = 2048;
        if !self.has_partials() {
            return;
        }
        let (partials, output) = (
            memory.workspace.floats(self.partials.clone()),
            Tile::whole(memory).output(&self.output),
        );
        // SAFETY: both are this step's own, and no tile is running.
        let (partials, output) = unsafe { (&mut *partials, &mut *output) };
        let stride = aligned(output.len());
        let (total, others) = partials.split_at_mut(stride);
        total
            .par_chunks_mut(CHUNK)
            .enumerate()
            .for_each(|(index, sums)| {
                for other in others.chunks(stride) {
                    isa.dispatch(
                        #[inline(always)]
                        || {
                            sums.iter_mut()
                                .zip(&other[index * CHUNK..])
                                .for_each(|(sum, x)| *sum += x)
                        },
                    );
                }
            });
        self.routine.finish(&total[..output.len()], output);
    }

    fn packed(&self, memory: &Memory) -> *mut [f32] {
        match &self.packed {
            Packed::Anew(floats) => memory.workspace.floats(floats.clone()),
            Packed::Kept { block, floats, .. } => block.floats(0..*floats),
        }
    }
}
