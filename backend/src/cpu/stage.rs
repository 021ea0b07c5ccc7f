//! Runs a stage: divides its rows among threads, and takes each tile through its steps.
//!
//! The rows are cut into parts by their number alone. Each part sums its own tiles in order, and the
//! parts' sums are added in order, so no result depends on how many threads there are.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use rayon::prelude::*;

use super::Isa;
use super::binding::Tile;
use super::memory::{Memory, with_scratch};
use super::step::{LoadedStep, Loader, sums_rows};
use crate::array::volume;
use crate::passes::schedule::NARROW_TILE;
use crate::stages::{Place, Stage};
use crate::{Error, KernelTime};

/// Each part has its own copy of every sum over rows, so parts are not too short, and not too many.
/// Their number is a power of two, as that of the cores usually is.
const PART_ROWS: usize = 8;
const MAX_PARTS: usize = 64;
/// Work on fewer elements than this is done before another thread could wake.
const PARALLEL_ELEMENTS: usize = 1 << 15;

pub(super) struct LoadedStage {
    isa: Isa,
    tile: usize,
    /// The first row of each part, and the number of rows.
    bounds: Vec<usize>,
    parallel: bool,
    tile_floats: usize,
    scratch_floats: usize,
    workspace_floats: usize,
    steps: Vec<LoadedStep>,
}

impl LoadedStage {
    pub fn new(stage: &Stage, loader: &Loader) -> Result<Self, Error> {
        let Stage { rows, tile, .. } = *stage;
        let mut bounds: Vec<_> = if tile < rows && stage.steps.iter().any(sums_rows) {
            // Parts start at even rows, since bf16 takes samples in pairs.
            let parts = (rows / PART_ROWS).next_power_of_two().clamp(2, MAX_PARTS);
            match (PART_ROWS..=NARROW_TILE).contains(&tile) && rows <= MAX_PARTS * tile {
                true => (0..rows).step_by(tile).collect(),
                false => (0..parts).map(|part| rows * part / parts / 2 * 2).collect(),
            }
        } else {
            (0..rows).step_by(tile).collect()
        };
        bounds.push(rows);
        bounds.dedup();

        let mut workspace_floats = 0;
        let load = |step| loader.load(step, tile, bounds.len() - 1, &mut workspace_floats);
        let mut steps = stage
            .steps
            .iter()
            .map(load)
            .collect::<Result<Vec<_>, _>>()?;
        look_ahead(stage, loader, &mut steps);
        let operands = stage
            .steps
            .iter()
            .flat_map(|step| step.inputs.iter().chain(step.results()));
        Ok(Self {
            isa: loader.arithmetic.isa,
            tile,
            bounds,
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
        })
    }

    pub fn workspace_bytes(&self) -> usize {
        self.workspace_floats * size_of::<f32>()
    }

    /// Runs the stage, and divides its time among its steps as their threads' time was.
    pub fn profile(&self, memory: &mut Memory) -> impl Iterator<Item = KernelTime> {
        let start = Instant::now();
        self.run(memory, true);
        let total: u64 = self
            .steps
            .iter()
            .map(|step| step.nanoseconds.load(Relaxed))
            .sum();
        let scale = start.elapsed().as_secs_f64() / total.max(1) as f64;
        self.steps.iter().map(move |step| step.take_time(scale))
    }

    /// Takes the memory exclusively, which all that is unsafe in its steps relies on.
    pub fn run(&self, memory: &mut Memory, timed: bool) {
        let (memory, steps) = (&*memory, &self.steps);
        if steps.iter().any(|step| step.must_pack(memory)) {
            self.for_each(steps.len(), |index| {
                steps[index].time(timed, |step| step.pack(memory))
            });
        }
        self.for_each(self.bounds.len() - 1, |part| {
            self.run_part(part, memory, timed)
        });
        if steps.iter().any(LoadedStep::has_partials) {
            self.for_each(steps.len(), |index| {
                steps[index].time(timed, |step| step.add_parts(memory, self.isa))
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
        let (first, end) = (self.bounds[part], self.bounds[part + 1]);
        with_scratch(self.tile_floats + self.scratch_floats, |own| {
            let (local, scratch) = own.split_at_mut(self.tile_floats);
            let local = local.as_mut_ptr().cast();
            for start in (first..end).step_by(self.tile) {
                let tile = Tile {
                    memory,
                    rows: start..end.min(start + self.tile),
                    local,
                };
                for step in &self.steps {
                    step.time(timed, |step| step.run(&tile, part, start > first, scratch));
                }
            }
        });
    }
}

/// Has each operand from outside the stage fetched by the last product before its first use, which
/// may be the previous tile's. Where there is no product, the previous tile's formulas do it.
fn look_ahead(stage: &Stage, loader: &Loader, steps: &mut [LoadedStep]) {
    let products: Vec<_> = (0..steps.len())
        .filter(|&index| steps[index].operations > 0)
        .collect();
    let last = products.last().copied().unwrap_or(0);
    let mut touched = Vec::new();
    for (index, step) in stage.steps.iter().enumerate() {
        for operand in step.inputs.iter().chain(step.results()) {
            if operand.by_rows
                && !matches!(operand.place, Place::Tile(_))
                && !touched.contains(&operand.place)
            {
                touched.push(operand.place);
                let before = products.iter().rfind(|&&product| product < index);
                steps[*before.unwrap_or(&last)]
                    .ahead
                    .push((loader.bind(operand), before.is_none()));
            }
        }
    }
    steps[last].ahead.sort_by_key(|&(_, next_tile)| next_tile);
}
