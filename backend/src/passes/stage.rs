//! From tasks to stages: scheduling and joining, then a place in memory for every value.

use super::buffers::{Need, pack};
use super::join::{Joined, Joiner};
use super::schedule::{Group, division, schedule};
use crate::plan::{Buffer, Task, View};
use crate::stages::{Operand, Place, Stage, Staged, Step};

pub(crate) fn stage(tasks: &[Task]) -> Staged {
    let divisions: Vec<_> = tasks.iter().map(division).collect();
    let joiner = Joiner::new(tasks, &divisions);
    let groups: Vec<_> = (schedule(tasks).into_iter())
        .map(|group| (joiner.steps(&group.tasks), group))
        .collect();
    let memory = Memory::plan(tasks.len(), &groups);
    let stages = groups
        .iter()
        .zip(&memory.tile_bytes)
        .map(|((steps, group), &tile_bytes)| Stage {
            rows: group.rows,
            tile: group.tile,
            tile_bytes,
            steps: steps.iter().map(|step| memory.step(step)).collect(),
        });
    Staged {
        stages: stages.collect(),
        arena_bytes: memory.arena_bytes,
    }
}

struct Memory {
    /// The place of each task's result.
    places: Vec<Place>,
    /// The size of a tile's memory in each stage.
    tile_bytes: Vec<usize>,
    arena_bytes: usize,
}

impl Memory {
    fn plan(tasks: usize, groups: &[(Vec<Joined>, Group)]) -> Self {
        // For each result, the stage and the step within it that last uses it.
        let mut last_use = vec![(0, 0); tasks];
        for (stage, (steps, _)) in groups.iter().enumerate() {
            for (step, joined) in steps.iter().enumerate() {
                for view in joined.task.inputs.iter().chain(joined.outputs()) {
                    if let Buffer::Result(result) = view.buffer {
                        last_use[result] = (stage, step);
                    }
                }
            }
        }
        let mut places = vec![Place::Arena(0); tasks];
        let mut assign = |results: Vec<(usize, Need)>, place: fn(usize) -> Place| {
            let (indices, needs): (Vec<_>, Vec<_>) = results.into_iter().unzip();
            let (offsets, bytes) = pack(&needs);
            indices
                .into_iter()
                .zip(offsets)
                .for_each(|(index, offset)| places[index] = place(offset));
            bytes
        };
        let (mut lasting, mut tile_bytes) = (Vec::new(), Vec::new());
        for (stage, (steps, group)) in groups.iter().enumerate() {
            let mut passing = Vec::new();
            for (step, joined) in steps.iter().enumerate() {
                for output in joined.outputs() {
                    let Buffer::Result(index) = output.buffer else {
                        continue;
                    };
                    let bytes = output.volume() * output.dtype.bytes();
                    let (last_stage, last_step) = last_use[index];
                    if last_stage == stage && last_step > step {
                        let (bytes, alive) = (bytes / group.rows * group.tile, step..=last_step);
                        passing.push((index, Need { bytes, alive }));
                    } else {
                        let alive = stage..=last_stage;
                        lasting.push((index, Need { bytes, alive }));
                    }
                }
            }
            tile_bytes.push(assign(passing, Place::Tile));
        }
        let arena_bytes = assign(lasting, Place::Arena);
        Self {
            places,
            tile_bytes,
            arena_bytes,
        }
    }

    fn step(&self, Joined { task, kept }: &Joined) -> Step {
        let (inputs, output) = division(task)
            .map_or((vec![false; task.inputs.len()], false), |d| {
                (d.inputs, d.output)
            });
        Step {
            kernel: task.kernel.clone(),
            inputs: task
                .inputs
                .iter()
                .zip(inputs)
                .map(|(view, by_rows)| self.operand(view, by_rows))
                .collect(),
            output: self.operand(&task.output, output),
            kept: (kept.iter())
                .map(|(line, view)| (*line, self.operand(view, output)))
                .collect(),
        }
    }

    fn operand(&self, view: &View, by_rows: bool) -> Operand {
        let place = match view.buffer {
            Buffer::Variable(index) => Place::Variable(index),
            Buffer::Constant(index) => Place::Constant(index),
            Buffer::Result(index) => self.places[index],
        };
        Operand {
            place,
            dtype: view.dtype,
            shape: view.shape.clone(),
            strides: view.strides.clone(),
            by_rows,
        }
    }
}
