//! From a plan to a graph of Luminal's primitives.

use std::collections::HashMap;
use std::ops::Range;

use luminal::prelude::{Graph, NodeIndex};

use super::convolution::Convolution;
use super::primitives::{Builder, Span, Value};
use crate::array::volume;
use crate::op::{Formula, Indices, Instruction, Reduction};
use crate::plan::{Buffer, Kernel, Task, View};
use crate::{Error, Plan};

/// A plan as Luminal's primitives.
pub(super) struct Decomposed {
    pub graph: Graph,
    /// The nodes of the plan's [`sources`].
    pub inputs: Vec<NodeIndex>,
    /// The nodes of the plan's [`targets`].
    pub outputs: Vec<NodeIndex>,
}

/// What the host supplies for each run, with its length: the variables that are read, and the noise.
pub(super) fn sources(plan: &Plan) -> impl Iterator<Item = (Buffer, usize)> {
    let variables = plan.variables.iter().enumerate();
    let read = variables.filter(|(_, variable)| variable.read);
    let noise = (plan.tasks.iter()).filter(|task| matches!(task.kernel, Kernel::Noise(..)));
    read.map(|(index, variable)| (Buffer::Variable(index), volume(&variable.shape)))
        .chain(noise.map(|task| (task.output.buffer, task.output.volume())))
}

/// The variables that are written, by their indices, each with what it is a copy of.
pub(super) fn targets(plan: &Plan) -> impl Iterator<Item = (usize, &View)> {
    plan.tasks
        .iter()
        .filter_map(|task| match task.output.buffer {
            Buffer::Variable(index) => Some((index, &task.inputs[0])),
            _ => None,
        })
}

pub(super) fn decompose(plan: &Plan) -> Result<Decomposed, Error> {
    let builder = Builder::default();
    let mut values: HashMap<Buffer, Value> = sources(plan)
        .map(|(buffer, len)| (buffer, builder.input(len)))
        .collect();
    let inputs = sources(plan)
        .map(|(buffer, _)| values[&buffer].node)
        .collect();
    for (index, constant) in plan.constants.iter().enumerate() {
        values.insert(Buffer::Constant(index), builder.constant(constant.clone()));
    }
    for task in &plan.tasks {
        let result = task.output.buffer;
        if matches!(result, Buffer::Result(_)) && !values.contains_key(&result) {
            let operands: Vec<_> = task.inputs.iter().map(|view| read(&values, view)).collect();
            values.insert(result, evaluate(&builder, task, &operands).dense());
        }
    }
    // A node can be retrieved only once, and an input not at all, so each output is a copy.
    let outputs = targets(plan)
        .map(|(_, view)| read(&values, view).copy().node)
        .collect();
    Ok(Decomposed {
        graph: builder.finish()?,
        inputs,
        outputs,
    })
}

fn read<'b>(values: &HashMap<Buffer, Value<'b>>, view: &View) -> Value<'b> {
    values[&view.buffer].strided(&view.shape, &view.strides)
}

fn evaluate<'b>(builder: &'b Builder, task: &Task, x: &[Value<'b>]) -> Value<'b> {
    let (shape, output) = (|slot: usize| &task.inputs[slot].shape, &task.output.shape);
    match &task.kernel {
        Kernel::Map(formula) => map(builder, formula, x, volume(output)),
        Kernel::Noise(..) => unreachable!("noise is an input"),
        Kernel::Reduce(Reduction::Sum, axes) => x[0].sum(around(shape(0), axes.clone())),
        Kernel::Reduce(Reduction::Max, axes) => x[0].max(around(shape(0), axes.clone())),
        Kernel::Take(at) => Selection::new(at, shape(0)).take(builder, x[0]),
        Kernel::Spread(at) => Selection::new(at, output).spread(builder, x[0]),
        Kernel::Matmul(_) => match (&shape(0)[..], &shape(1)[..]) {
            (&[m, k], &[_, n]) => x[0].matmul(x[1], [m, k, n]),
            (&[batch, m, k], &[_, _, n]) => batched_matmul(x[0], x[1], [batch, m, k, n]),
            (a, b) => unreachable!("a product of {a:?} and {b:?}"),
        },
        Kernel::Conv => Convolution::between(shape(0), output).forward(x[0], x[1]),
        Kernel::ConvTranspose => Convolution::between(output, shape(0)).transpose(x[0], x[1]),
        Kernel::ConvWeights => Convolution::between(shape(0), shape(1)).weights(x[0], x[1]),
    }
}

fn map<'b>(builder: &'b Builder, formula: &Formula, x: &[Value<'b>], len: usize) -> Value<'b> {
    let mut lines: Vec<Value> = Vec::new();
    for instruction in formula {
        lines.push(match *instruction {
            Instruction::Load(slot) => x[slot],
            Instruction::Constant(number) => builder.fill(number, len),
            Instruction::Unary(function, a) => lines[a].apply(function),
            Instruction::Binary(function, a, b) => lines[a].combine(function, lines[b]),
            Instruction::Select(test, a, b) => lines[test].if_positive(lines[a], lines[b]),
        });
    }
    lines.pop().expect("a formula has a result")
}

/// Every term, and then their sums: `luminal_cuda` has no product in which both factors are batches.
fn batched_matmul<'b>(a: Value<'b>, b: Value<'b>, [batch, m, k, n]: [usize; 4]) -> Value<'b> {
    let terms = [batch, m, k, n];
    (a.strided(&terms, &[m * k, k, 1, 0]) * b.strided(&terms, &[k * n, 0, n, 1])).sum([
        batch * m,
        k,
        n,
    ])
}

/// The elements before, along and after a run of axes.
fn around(shape: &[usize], axes: Range<usize>) -> [usize; 3] {
    [
        &shape[..axes.start],
        &shape[axes.clone()],
        &shape[axes.end..],
    ]
    .map(volume)
}

/// Positions along the middle axis of an outer×size×inner array. Consecutive ones are a slice or a
/// padding. Luminal cannot index by data, so others are a product with a matrix of zeros and ones.
struct Selection<'a> {
    positions: &'a [usize],
    outer: usize,
    size: usize,
    inner: usize,
}

impl<'a> Selection<'a> {
    fn new(at: &'a Indices, indexed_shape: &[usize]) -> Self {
        let [outer, size, inner] = around(indexed_shape, at.axis..at.axis + 1);
        Self {
            positions: &at.indices,
            outer,
            size,
            inner,
        }
    }

    fn take<'b>(&self, builder: &'b Builder, x: Value<'b>) -> Value<'b> {
        match self.run() {
            Some(run) => x.along([self.outer, self.inner], Span::Slice(self.size, run)),
            None => self.times(self.matrix(builder), [self.positions.len(), self.size], x),
        }
    }

    fn spread<'b>(&self, builder: &'b Builder, x: Value<'b>) -> Value<'b> {
        let count = self.positions.len();
        match self.run() {
            Some(run) => {
                let zeros = [run.start, self.size - run.end];
                x.along([self.outer, self.inner], Span::Pad(count, zeros))
            }
            None => {
                let transpose = self.matrix(builder).permuted([count, self.size], [1, 0]);
                self.times(transpose, [self.size, count], x)
            }
        }
    }

    fn run(&self) -> Option<Range<usize>> {
        let run = self.positions[0]..self.positions[0] + self.positions.len();
        run.clone()
            .eq(self.positions.iter().copied())
            .then_some(run)
    }

    /// Row k has its one at position k.
    fn matrix<'b>(&self, builder: &'b Builder) -> Value<'b> {
        let row = |&position| (0..self.size).map(move |column| f32::from(column == position));
        builder.constant(self.positions.iter().flat_map(row).collect())
    }

    /// Applies a matrix along the middle axis.
    fn times<'b>(&self, matrix: Value<'b>, [to, from]: [usize; 2], x: Value<'b>) -> Value<'b> {
        let Self { outer, inner, .. } = *self;
        let columns = x.permuted([outer, from, inner], [1, 0, 2]);
        matrix
            .matmul(columns, [to, from, outer * inner])
            .permuted([to, outer, inner], [1, 0, 2])
    }
}
