//! Groups tasks into launches. A launch costs microseconds, more than most tasks do.
//!
//! Tasks that need only each other's own rows form a chain, through which one block takes a few rows.
//! Everything else that a task needs must come from a lower level, and so from an earlier launch.

use std::collections::BTreeMap;

use super::Lowered;
use crate::passes::schedule::{Division, dependencies, division, elements};
use crate::plan::{Kernel, Task};

/// One block does the whole of a task with at most this many elements.
const ONE_BLOCK: usize = 1024;
/// A kernel's arguments may take 4 KiB, which is 512 pointers.
const MAX_OPERANDS: usize = 512;

pub(super) enum Group {
    Product(usize),
    /// Independent chains, side by side in one grid.
    Chains(Vec<Chain>),
}

pub(super) struct Chain {
    /// The rows that every task's result divides into; one if a single block does it all.
    pub rows: usize,
    pub tasks: Vec<usize>,
}

/// The launches in an order that they can run in, each with its level.
pub(super) fn group(lowered: &Lowered) -> Vec<(usize, Group)> {
    let tasks = &lowered.plan.tasks;
    let divide = |(index, task)| (!lowered.products.contains_key(&index)).then(|| by_results(task));
    let divisions: Vec<_> = tasks.iter().enumerate().map(divide).collect();
    let rows = |index: usize| divisions[index].as_ref().map(|division| division.rows);

    // Each task's level, and a forest whose trees are the chains.
    let (mut levels, mut parents): (Vec<usize>, Vec<usize>) =
        (Vec::new(), (0..tasks.len()).collect());
    let root = |parents: &[usize], index: usize| {
        std::iter::successors(Some(index), |&k| Some(parents[k]).filter(|&up| up != k))
            .last()
            .unwrap_or(index)
    };
    for index in 0..tasks.len() {
        let before = dependencies(tasks, &divisions, index);
        let chains = |other: usize, by_rows: bool| {
            by_rows || (rows(index), rows(other)) == (Some(1), Some(1))
        };
        let level = before
            .iter()
            .map(|&(other, by_rows)| levels[other] + usize::from(!chains(other, by_rows)))
            .max()
            .unwrap_or(0);
        for &(other, _) in before.iter().filter(|(other, _)| levels[*other] == level) {
            let joined = root(&parents, other);
            parents[joined] = index;
        }
        levels.push(level);
    }
    let mut trees: BTreeMap<(usize, usize), Vec<usize>> = BTreeMap::new();
    for (index, &level) in levels.iter().enumerate() {
        trees
            .entry((level, root(&parents, index)))
            .or_default()
            .push(index);
    }

    let operands = |members: &[usize]| {
        members
            .iter()
            .map(|&index| tasks[index].inputs.len() + 1)
            .sum::<usize>()
    };
    let mut groups: Vec<(usize, Group)> = Vec::new();
    // The launch that light chains are joining, and its operands so far.
    let mut open: Option<(usize, usize)> = None;
    for ((level, _), members) in trees {
        let Some(rows) = rows(members[0]) else {
            groups.push((level, Group::Product(members[0])));
            continue;
        };
        // A chain of products is slow, and others should not wait for it.
        let light = !members
            .iter()
            .any(|&index| matches!(tasks[index].kernel, Kernel::Matmul(_)));
        let count = operands(&members);
        if let Some((launch, used)) = &mut open
            && light
            && *used + count <= MAX_OPERANDS
            && let (own_level, Group::Chains(chains)) = &mut groups[*launch]
            && *own_level == level
        {
            *used += count;
            chains.push(Chain {
                rows,
                tasks: members,
            });
            continue;
        }
        if light && count <= MAX_OPERANDS {
            open = Some((groups.len(), count));
        }
        let mut rest = &members[..];
        while !rest.is_empty() {
            let fitting = (1..=rest.len())
                .take_while(|&end| operands(&rest[..end]) <= MAX_OPERANDS)
                .count();
            let piece;
            (piece, rest) = rest.split_at(fitting);
            groups.push((
                level,
                Group::Chains(vec![Chain {
                    rows,
                    tasks: piece.to_vec(),
                }]),
            ));
        }
    }
    groups
}

/// Each element of a result is computed on its own, so any task divides by its result's rows. What
/// varies is which inputs divide with it.
fn by_results(task: &Task) -> Division {
    let unshared = |rows| Division {
        rows,
        inputs: vec![false; task.inputs.len()],
        output: true,
    };
    let rows = task.output.shape.first().copied().unwrap_or(1);
    match division(task).filter(|division| division.output) {
        _ if elements(task) <= ONE_BLOCK => unshared(1),
        Some(division) => division,
        None if matches!(task.kernel, Kernel::Matmul(_)) => Division {
            rows,
            inputs: vec![true, false],
            output: true,
        },
        None => unshared(rows),
    }
}
