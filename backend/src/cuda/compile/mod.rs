//! From a plan to CUDA C, with a place for every value and an order among the kernels. Nothing here
//! touches a GPU.

mod chain;
mod group;
mod lower;
mod product;
mod source;

use std::collections::HashMap;
use std::ops::Range;

pub(super) use product::{Product, Tiling};
pub(super) use source::{Source, gather};

use crate::passes::buffers::{Need, pack};
use crate::plan::Buffer;
use crate::{Error, Plan, Precision};
use group::Group;
pub(super) use lower::Lowered;

/// A kernel on its buffers.
pub(super) struct Launch {
    pub source: Source,
    pub operands: Vec<Buffer>,
    /// Twice the multiplications of a product, and zero for a chain.
    pub operations: usize,
    /// The earlier launches that must have ended, less those that the others imply.
    pub after: Vec<usize>,
}

pub(super) struct Compiled {
    pub launches: Vec<Launch>,
    /// Where in the arena each result lies that some launch has as an operand.
    pub places: HashMap<Buffer, Range<usize>>,
    pub arena_bytes: usize,
}

impl Lowered {
    /// # Errors
    /// [`Error::Unavailable`] if a tensor is too large for the kernels' 32-bit indices.
    pub fn new(plan: &Plan, precision: Precision) -> Result<Self, Error> {
        const LIMIT: usize = 1 << 30;
        let lowered = lower::lower(plan, precision);
        let too_large = lowered
            .plan
            .tasks
            .iter()
            .flat_map(|task| task.inputs.iter().chain([&task.output]))
            .find(|view| view.volume() > LIMIT)
            .cloned();
        match too_large {
            Some(view) => Err(Error::Unavailable(format!(
                "a {:?} tensor has more than the {LIMIT} elements that the GPU's kernels index; use a smaller batch",
                view.shape
            ))),
            None => Ok(lowered),
        }
    }

    /// Writes the kernels, each product with the tiling that is chosen for it.
    pub fn compile(&self, tiling: impl Fn(&Product) -> Tiling) -> Compiled {
        let tasks = &self.plan.tasks;
        let (mut kernels, mut operations, mut alive) = (Vec::new(), Vec::new(), HashMap::new());
        for (level, group) in group::group(self) {
            operations.push(if let Group::Product(index) = &group {
                2 * self.products[index].multiplications()
            } else {
                0
            });
            let kernel = match group {
                Group::Product(index) => {
                    self.products[&index].kernel(&tasks[index], tiling(&self.products[&index]))
                }
                Group::Chains(chains) => chain::kernel(tasks, &chains),
            };
            for &(buffer, _) in &kernel.1 {
                if let Buffer::Result(index) = buffer {
                    alive.entry(index).or_insert((level, level)).1 = level;
                }
            }
            kernels.push(kernel);
        }

        // Kernels of one level may run at once, so they share no memory.
        let mut results: Vec<_> = alive.into_iter().collect();
        results.sort_unstable();
        let need = |&(index, (first, last)): &(usize, _)| Need {
            bytes: tasks[index].output.volume() * size_of::<f32>(),
            alive: first..=last,
        };
        let needs: Vec<_> = results.iter().map(need).collect();
        let (offsets, arena_bytes) = pack(&needs);
        let place = |k: usize| {
            (
                Buffer::Result(results[k].0),
                offsets[k]..offsets[k] + needs[k].bytes,
            )
        };
        let places: HashMap<_, _> = (0..results.len()).map(place).collect();

        let overlap = |a: &Buffer, b: &Buffer| match (places.get(a), places.get(b)) {
            (Some(a), Some(b)) => a.start < b.end && b.start < a.end,
            _ => a == b,
        };
        let conflict = |i: usize, j: usize| {
            let meets = |(a, a_written): &(Buffer, bool)| {
                kernels[j]
                    .1
                    .iter()
                    .any(|(b, b_written)| (*a_written || *b_written) && overlap(a, b))
            };
            kernels[i].1.iter().any(meets)
        };
        let order = precedence(kernels.len(), conflict);
        let launch =
            |((source, operands), (after, operations)): ((Source, Vec<(Buffer, bool)>), _)| {
                Launch {
                    source,
                    operands: operands.into_iter().map(|(buffer, _)| buffer).collect(),
                    after,
                    operations,
                }
            };
        Compiled {
            launches: kernels
                .into_iter()
                .zip(order.into_iter().zip(operations))
                .map(launch)
                .collect(),
            places,
            arena_bytes,
        }
    }
}

/// For each launch, the fewest earlier ones to wait for so that it follows all that it conflicts with.
fn precedence(count: usize, conflict: impl Fn(usize, usize) -> bool) -> Vec<Vec<usize>> {
    let mut follows: Vec<Vec<bool>> = Vec::new();
    let direct = |launch: usize| {
        let (mut all, mut direct) = (vec![false; launch], Vec::new());
        for earlier in (0..launch).rev() {
            if !all[earlier] && conflict(earlier, launch) {
                direct.push(earlier);
                all[earlier] = true;
                all.iter_mut()
                    .zip(&follows[earlier])
                    .for_each(|(own, implied)| *own |= implied);
            }
        }
        follows.push(all);
        direct
    };
    (0..count).map(direct).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn implied_orderings_are_left_out() {
        let conflicts = [(0, 1), (0, 2), (1, 3), (2, 3), (0, 3)];
        let order = super::precedence(5, |i, j| conflicts.contains(&(i, j)));
        assert_eq!(order, [vec![], vec![0], vec![0], vec![2, 1], vec![]]);
    }
}
