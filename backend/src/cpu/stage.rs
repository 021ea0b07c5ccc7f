//! Runs a stage: divides its rows among threads, and hands each kernel its slices of memory.
//!
//! The rows are cut into parts by their number alone. Each part sums its own tiles in order, and the
//! parts' sums are added in order, so no result depends on how many threads there are.

use std::ops::Range;
use std::slice;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use rayon::prelude::*;

use super::Isa;
use super::arithmetic::Arithmetic;
use super::kernels::{self, Call, Inputs, Routine};
use super::memory::{Memory, aligned, with_scratch};
use crate::KernelTime;
use crate::array::volume;
use crate::stages::{Operand, Place, Stage, Step};

/// Each part has its own copy of every sum over rows, so parts are few, and not too short.
const MAX_PARTS: usize = 32;
const MIN_PART_ROWS: usize = 8;
/// Work on fewer elements than this is done before another thread could wake.
const PARALLEL_ELEMENTS: usize = 1 << 15;

pub(super) struct LoadedStage {
    isa: Isa,
    rows: usize,
    tile: usize,
    part_rows: usize,
    parallel: bool,
    tile_floats: usize,
    scratch_floats: usize,
    workspace_floats: usize,
    steps: Vec<LoadedStep>,
}

struct LoadedStep {
    routine: Box<dyn Routine>,
    inputs: Vec<Binding>,
    output: Binding,
    /// The floats of the workspace that hold the routine's packed weights.
    packed: Range<usize>,
    /// The floats of the workspace that hold the parts' sums; none unless the step sums over rows.
    partials: Range<usize>,
    described: (String, usize),
    /// The time that all threads have spent on it while a profile is taken.
    nanoseconds: AtomicU64,
}

/// Where an operand's bytes are.
struct Binding {
    base: Base,
    /// From one row to the next; zero if every tile uses the whole operand.
    row_bytes: usize,
    /// What one row spans, or the whole operand.
    span: usize,
}

enum Base {
    Buffer(usize),
    Arena(usize),
    Tile(usize),
}

/// One tile's rows, and the memory that their operands are in.
struct Tile<'a> {
    memory: &'a Memory,
    rows: Range<usize>,
    local: *mut u8,
}

impl LoadedStage {
    pub fn new(
        stage: &Stage,
        variables: &[usize],
        constants: &[usize],
        arithmetic: Arithmetic,
    ) -> Self {
        let sums_rows = |step: &Step| !step.output.by_rows && step.inputs.iter().any(|i| i.by_rows);
        let part_rows = if stage.steps.iter().any(sums_rows) {
            stage
                .rows
                .div_ceil(MAX_PARTS)
                .max(MIN_PART_ROWS.min(stage.rows.div_ceil(2)))
                .next_multiple_of(stage.tile)
        } else {
            stage.tile
        };
        let mut workspace_floats = 0;
        let mut reserve = |floats: usize| {
            let start = workspace_floats;
            workspace_floats += aligned(floats);
            start..start + floats
        };
        let bind = |operand: &Operand| Binding::new(operand, variables, constants);
        let load = |step: &Step| {
            let routine = kernels::routine(step, stage.tile, arithmetic);
            let parts = if sums_rows(step) {
                stage.rows.div_ceil(part_rows)
            } else {
                0
            };
            let shapes: Vec<_> = step.inputs.iter().map(|input| &input.shape[..]).collect();
            LoadedStep {
                described: step.kernel.describe(&shapes, &step.output.shape),
                nanoseconds: AtomicU64::new(0),
                inputs: step.inputs.iter().map(bind).collect(),
                output: bind(&step.output),
                packed: reserve(routine.packed_floats()),
                partials: reserve(parts * aligned(volume(&step.output.shape))),
                routine,
            }
        };
        let steps: Vec<_> = stage.steps.iter().map(load).collect();
        let operands = stage
            .steps
            .iter()
            .flat_map(|step| step.inputs.iter().chain([&step.output]));
        Self {
            isa: arithmetic.isa,
            rows: stage.rows,
            tile: stage.tile,
            part_rows,
            parallel: operands
                .map(|operand| volume(&operand.shape))
                .sum::<usize>()
                >= PARALLEL_ELEMENTS,
            tile_floats: stage.tile_bytes / size_of::<f32>(),
            scratch_floats: steps
                .iter()
                .map(|step| step.routine.scratch_floats())
                .max()
                .unwrap_or(0),
            workspace_floats,
            steps,
        }
    }

    pub fn workspace_bytes(&self) -> usize {
        self.workspace_floats * size_of::<f32>()
    }

    /// Runs the stage, and divides its time among its steps as their threads' time was.
    pub fn profile(&self, memory: &mut Memory) -> impl Iterator<Item = KernelTime> {
        let start = Instant::now();
        self.run(memory, true);
        let elapsed = start.elapsed().as_secs_f64();
        let total: u64 = self
            .steps
            .iter()
            .map(|step| step.nanoseconds.load(Relaxed))
            .sum();
        self.steps.iter().map(move |step| KernelTime {
            name: step.described.0.clone(),
            seconds: elapsed * step.nanoseconds.swap(0, Relaxed) as f64 / total.max(1) as f64,
            operations: step.described.1,
        })
    }

    /// Takes the memory exclusively, which all that is unsafe below relies on.
    pub fn run(&self, memory: &mut Memory, timed: bool) {
        let memory = &*memory;
        if self.workspace_floats > 0 {
            self.for_each(self.steps.len(), |index| {
                self.steps[index].time(timed, |step| step.pack(memory))
            });
        }
        self.for_each(self.rows.div_ceil(self.part_rows), |part| {
            self.run_part(part, memory, timed)
        });
        if self.workspace_floats > 0 {
            self.for_each(self.steps.len(), |index| {
                self.steps[index].time(timed, |step| step.add_parts(memory, self.isa))
            });
        }
    }

    fn for_each(&self, count: usize, work: impl Fn(usize) + Send + Sync) {
        if self.parallel {
            (0..count).into_par_iter().with_max_len(1).for_each(work)
        } else {
            (0..count).for_each(work)
        }
    }

    fn run_part(&self, part: usize, memory: &Memory, timed: bool) {
        let rows = part * self.part_rows..self.rows.min((part + 1) * self.part_rows);
        with_scratch(self.tile_floats + self.scratch_floats, |own| {
            let (local, scratch) = own.split_at_mut(self.tile_floats);
            let local = local.as_mut_ptr().cast();
            for start in rows.clone().step_by(self.tile) {
                let tile = Tile {
                    memory,
                    rows: start..rows.end.min(start + self.tile),
                    local,
                };
                for step in &self.steps {
                    step.time(timed, |step| {
                        step.run(&tile, part, start > rows.start, scratch)
                    });
                }
            }
        });
    }
}

impl LoadedStep {
    fn time(&self, timed: bool, work: impl FnOnce(&Self)) {
        let start = timed.then(Instant::now);
        work(self);
        if let Some(start) = start {
            self.nanoseconds
                .fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
        }
    }

    fn pack(&self, memory: &Memory) {
        if !self.packed.is_empty() {
            // SAFETY: the range is this step's own, and no tile is running.
            let packed = unsafe { &mut *workspace(memory, self.packed.clone()) };
            self.routine.pack(
                Inputs(&|slot| Tile::whole(memory).input(&self.inputs[slot])),
                packed,
            );
        }
    }

    fn run(&self, tile: &Tile, part: usize, accumulate: bool, scratch: &mut [f32]) {
        let output = if self.partials.is_empty() {
            tile.output(&self.output)
        } else {
            let len = self.output.span / size_of::<f32>();
            let start = self.partials.start + part * aligned(len);
            workspace(tile.memory, start..start + len)
        };
        // SAFETY: the output is this tile's own rows or this part's own sum, and a plan never lets it
        // overlap an input. Packed weights are only read while tiles run.
        let (output, packed) =
            unsafe { (&mut *output, &*workspace(tile.memory, self.packed.clone())) };
        let accumulate = accumulate && !self.partials.is_empty();
        self.routine.run(Call {
            inputs: Inputs(&|slot| tile.input(&self.inputs[slot])),
            output,
            accumulate,
            packed,
            scratch,
        });
    }

    fn add_parts(&self, memory: &Memory, isa: Isa) {
        if self.partials.is_empty() {
            return;
        }
        let (partials, output) = (
            workspace(memory, self.partials.clone()),
            Tile::whole(memory).output(&self.output),
        );
        // SAFETY: both are this step's own, and no tile is running.
        let (partials, output) = unsafe { (&mut *partials, &mut *output) };
        let (total, others) = partials.split_at_mut(aligned(output.len()));
        let (stride, chunk) = (total.len(), 2048);
        total
            .par_chunks_mut(chunk)
            .enumerate()
            .for_each(|(index, sums)| {
                for other in others.chunks(stride) {
                    isa.dispatch(
                        #[inline(always)]
                        || {
                            sums.iter_mut()
                                .zip(&other[index * chunk..])
                                .for_each(|(sum, x)| *sum += x)
                        },
                    );
                }
            });
        self.routine.finish(&total[..output.len()], output);
    }
}

fn workspace(memory: &Memory, floats: Range<usize>) -> *mut [f32] {
    let address = memory.workspace.address(
        floats.start * size_of::<f32>(),
        floats.len() * size_of::<f32>(),
    );
    std::ptr::slice_from_raw_parts_mut(address.cast(), floats.len())
}

impl Binding {
    fn new(operand: &Operand, variables: &[usize], constants: &[usize]) -> Self {
        let axes = operand
            .shape
            .iter()
            .zip(&operand.strides)
            .skip(usize::from(operand.by_rows));
        let last: usize = axes.map(|(size, stride)| (size - 1) * stride).sum();
        let element = operand.dtype.bytes();
        Self {
            base: match operand.place {
                Place::Variable(index) => Base::Buffer(variables[index]),
                Place::Constant(index) => Base::Buffer(constants[index]),
                Place::Arena(offset) => Base::Arena(offset),
                Place::Tile(offset) => Base::Tile(offset),
            },
            row_bytes: if operand.by_rows {
                operand.strides[0] * element
            } else {
                0
            },
            span: (last + 1) * element,
        }
    }
}

impl<'a> Tile<'a> {
    /// For the operands that are not divided by rows.
    fn whole(memory: &'a Memory) -> Self {
        Self {
            memory,
            rows: 0..1,
            local: std::ptr::null_mut(),
        }
    }

    fn locate(&self, binding: &Binding) -> (*mut u8, usize) {
        let start = self.rows.start * binding.row_bytes;
        let bytes = (self.rows.len() - 1) * binding.row_bytes + binding.span;
        let address = match binding.base {
            Base::Buffer(index) => self.memory.buffers[index].address(start, bytes),
            Base::Arena(offset) => self.memory.arena.address(offset + start, bytes),
            Base::Tile(offset) => self.local.wrapping_add(offset),
        };
        (address, bytes)
    }

    fn input(&self, binding: &Binding) -> &'a [u8] {
        let (address, bytes) = self.locate(binding);
        // SAFETY: the range is checked against its block, or lies in the tile's memory as planned. The
        // schedule lets a stage write to it only in this tile's rows, and so only on this thread.
        unsafe { slice::from_raw_parts(address, bytes) }
    }

    fn output(&self, binding: &Binding) -> *mut [f32] {
        let (address, bytes) = self.locate(binding);
        std::ptr::slice_from_raw_parts_mut(address.cast(), bytes / size_of::<f32>())
    }
}
