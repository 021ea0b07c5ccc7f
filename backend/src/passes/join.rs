//! Joins the formulas of a stage that feed one another into one with several results: the third
//! level of fusion. A whole update of Adam then makes one pass over memory.

use super::schedule::{Division, dependencies};
use crate::array::is_dense;
use crate::op::{Instruction, Unary};
use crate::plan::{Buffer, Kernel, Task, View};
use crate::stages::{MAX_KEPT, MAX_LINES};

/// A task that may also store earlier lines of its formula.
pub(super) struct Joined {
    pub task: Task,
    pub kept: Vec<(usize, View)>,
}

impl Joined {
    pub fn outputs(&self) -> impl Iterator<Item = &View> {
        let kept = self.kept.iter().map(|(_, view)| view);
        kept.chain([&self.task.output])
    }
}

pub(super) struct Joiner<'t> {
    tasks: &'t [Task],
    /// For each task, those that must come before it, and those that read its result.
    before: Vec<Vec<usize>>,
    readers: Vec<Vec<usize>>,
}

impl<'t> Joiner<'t> {
    pub fn new(tasks: &'t [Task], divisions: &[Option<Division>]) -> Self {
        let (mut before, mut readers) = (Vec::new(), vec![Vec::new(); tasks.len()]);
        for (index, task) in tasks.iter().enumerate() {
            let needed = dependencies(tasks, divisions, index).into_iter();
            before.push(needed.map(|(other, _)| other).collect());
            for input in &task.inputs {
                if let Buffer::Result(writer) = input.buffer {
                    readers[writer].push(index);
                }
            }
        }
        Self {
            tasks,
            before,
            readers,
        }
    }

    /// The steps of a stage that has these tasks, in order.
    pub fn steps(&self, members: &[usize]) -> Vec<Joined> {
        // A run stays open while a later formula may join it. No open run needs another.
        let (mut open, mut closed) = (Vec::<Vec<usize>>::new(), Vec::new());
        for (position, &index) in members.iter().enumerate() {
            let needed = |run: &mut Vec<usize>| self.before[index].iter().any(|i| run.contains(i));
            let mut joined = Vec::new();
            for run in open.extract_if(.., needed) {
                if self.can_join(&[&joined[..], &run].concat(), index) {
                    joined.extend(run);
                } else {
                    closed.push(run);
                }
            }
            joined.push(index);
            let awaited = members[position + 1..].iter().any(|&later| {
                self.before[later].iter().any(|i| joined.contains(i))
                    && self.can_join(&joined, later)
            });
            if awaited { &mut open } else { &mut closed }.push(joined);
        }
        closed.iter().map(|run| self.join(run)).collect()
    }

    /// Whether a task can go element by element with a run of others.
    fn can_join(&self, run: &[usize], index: usize) -> bool {
        let all = || run.iter().chain([&index]).map(|&index| &self.tasks[index]);
        let inputs = || all().flat_map(|task| &task.inputs);
        let written = |view: &&View| all().any(|task| task.output.buffer == view.buffer);
        let shape = &self.tasks[index].output.shape;
        let lines = all().map(|task| match &task.kernel {
            Kernel::Map(formula) if task.output.shape == *shape => Some(formula.len().max(2)),
            _ => None,
        });
        run.len() <= MAX_KEPT
            && (lines.sum::<Option<usize>>()).is_some_and(|lines| lines <= MAX_LINES)
            && (inputs().filter(written)).all(|view| is_dense(&view.shape, &view.strides))
    }

    fn join(&self, run: &[usize]) -> Joined {
        let mut task = self.tasks[run[run.len() - 1]].clone();
        let mut kept = Vec::new();
        if run.len() == 1 {
            return Joined { task, kept };
        }
        let (mut formula, mut inputs) = (Vec::new(), Vec::new());
        // The line of each member's result.
        let mut results = Vec::new();
        for &index in run {
            let member = &self.tasks[index];
            let Kernel::Map(own) = &member.kernel else {
                unreachable!("only formulas join")
            };
            let mut lines: Vec<usize> = Vec::new();
            for &instruction in own {
                formula.push(match instruction {
                    Instruction::Load(slot) => {
                        let view = &member.inputs[slot];
                        let source = run.iter().position(|&i| view.buffer == Buffer::Result(i));
                        if let Some(source) = source {
                            lines.push(results[source]);
                            continue;
                        }
                        inputs.push(view.clone());
                        Instruction::Load(inputs.len() - 1)
                    }
                    Instruction::Constant(_) => instruction,
                    Instruction::Unary(op, x) => Instruction::Unary(op, lines[x]),
                    Instruction::Binary(op, x, y) => Instruction::Binary(op, lines[x], lines[y]),
                    Instruction::Select(x, y, z) => {
                        Instruction::Select(lines[x], lines[y], lines[z])
                    }
                });
                lines.push(formula.len() - 1);
            }
            // A copy needs a line of its own, which says when its operand is read and its result stored.
            if let [Instruction::Load(_) | Instruction::Constant(_)] = own[..] {
                formula.push(Instruction::Unary(Unary::Copy, lines[0]));
            }
            results.push(formula.len() - 1);
            let leaves = self.readers[index].iter().any(|user| !run.contains(user));
            if member.output.buffer != task.output.buffer
                && (leaves || member.output.buffer != Buffer::Result(index))
            {
                kept.push((formula.len() - 1, member.output.clone()));
            }
        }
        (task.kernel, task.inputs) = (Kernel::Map(formula), inputs);
        Joined { task, kept }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Array, Device, Graph, Session, Tensor};

    /// Enough elements for a stage, in rows that are not whole vectors.
    const SHAPE: [usize; 3] = [67, 9, 9];

    /// Variable k starts at whole numbers, so that all the arithmetic here is exact.
    fn start(k: usize, index: usize) -> f32 {
        ((index * (2 * k + 3)) % 31) as f32 - 15.0
    }

    /// Runs a plan of variables "0", "1", … on every CPU device, and returns its number of steps.
    fn check(
        count: usize,
        update: impl for<'g> Fn(&[Tensor<'g>]) -> Vec<Tensor<'g>>,
        expected: impl Fn(usize, usize) -> f32,
    ) -> usize {
        let graph = Graph::new();
        let names: Vec<_> = (0..count).map(|k| k.to_string()).collect();
        let old: Vec<_> = names.iter().map(|name| graph.read(name, &SHAPE)).collect();
        for (name, new) in names.iter().zip(update(&old)) {
            graph.write(name, new);
        }
        let plan = graph.compile();
        let is_cpu = |device: &Device| matches!(device, Device::Cpu(..));
        for device in Device::available().into_iter().filter(is_cpu) {
            let mut session = Session::new(device).unwrap();
            let program = session.load(&plan).unwrap();
            for (k, name) in names.iter().enumerate() {
                let values = Array::from_fn(&SHAPE, |index| start(k, index));
                session.set(name, &SHAPE, &values.data).unwrap();
            }
            session.run(program).unwrap();
            for (k, name) in names.iter().enumerate() {
                let values = Array::from_fn(&SHAPE, |index| expected(k, index));
                assert_eq!(session.get(name).unwrap(), values, "{name} on {device}");
            }
        }
        let stages = plan.staged().stages;
        stages.iter().map(|stage| stage.steps.len()).sum()
    }

    #[test]
    fn variables_that_read_each_other_are_updated_in_one_step() {
        let steps = check(
            3,
            |x| {
                let shared = x[0] * 2.0 - x[1];
                vec![shared, x[2].if_positive(shared, x[0]), x[0]]
            },
            |k, i| match (k, start(2, i) > 0.0) {
                (0, _) | (1, true) => start(0, i) * 2.0 - start(1, i),
                _ => start(0, i),
            },
        );
        assert_eq!(steps, 1);
    }

    #[test]
    fn what_is_read_in_another_order_is_not_updated_in_place() {
        let turned = |i: usize| i / 81 * 81 + i % 9 * 9 + i / 9 % 9;
        check(
            2,
            |x| {
                let shared = x[0] + x[0].transpose() * 2.0;
                vec![shared, shared.transpose() - x[1]]
            },
            |k, i| match k {
                0 => start(0, i) + start(0, turned(i)) * 2.0,
                _ => start(0, turned(i)) + start(0, i) * 2.0 - start(1, i),
            },
        );
    }

    #[test]
    fn a_chain_with_more_results_or_lines_than_a_step_holds_is_cut() {
        for terms in [1, 20] {
            let steps = check(
                30,
                |x| {
                    let mut sum = x[0];
                    let mut next = |&term| {
                        sum = (0..terms).fold(sum, |sum, t| sum + term + (t + 1) as f32);
                        sum
                    };
                    x.iter().map(&mut next).collect()
                },
                |k, i| {
                    let one = |j| (0..terms).map(move |t| start(j, i) + (t + 1) as f32);
                    start(0, i) + (0..=k).flat_map(one).sum::<f32>()
                },
            );
            assert!(steps > 1);
        }
    }
}
