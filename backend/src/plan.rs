//! The compiled form of a graph: what an executor runs. It names no device.

use std::ops::Range;
use std::sync::Arc;

use crate::DType;
use crate::array::{dense_strides, volume};
use crate::noise::Distribution;
use crate::op::{Accuracy, Formula, Indices, Instruction, Reduction};

/// Every buffer starts at a multiple of this many bytes.
pub const ALIGNMENT: usize = 64;

/// A fixed sequence of kernels on views of buffers. When an executor loads it, it groups the tasks
/// as suits its device, and gives every result a fixed place in one arena.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Plan {
    /// The variables that the plan reads or writes.
    pub variables: Vec<Variable>,
    /// The arrays that were known when the graph was built.
    pub constants: Vec<Arc<[f32]>>,
    /// What to run. Those that write variables are plain copies, and come last.
    pub tasks: Vec<Task>,
}

/// A named tensor that outlives a run.
#[derive(Clone, Debug)]
pub struct Variable {
    /// Its name in the session.
    pub name: String,
    /// Its shape.
    pub shape: Vec<usize>,
    /// Its number type.
    pub dtype: DType,
    /// Whether the plan needs its value from before the run.
    pub read: bool,
}

/// One kernel on its operands.
#[derive(Clone, Debug)]
pub struct Task {
    /// What is computed.
    pub kernel: Kernel,
    /// What it is computed from.
    pub inputs: Vec<View>,
    /// Where it goes: densely, and in f32.
    pub output: View,
}

/// A computation, as defined by the [`Op`](crate::op::Op) of the same name.
///
/// The inputs of `Map` and `Matmul`, and the weights of a convolution, may have any strides. All
/// others are dense, and only `Map` and `Noise` read anything but f32.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Kernel {
    /// Evaluates a formula at each element.
    Map(Formula),
    Noise(Distribution, u32),
    Reduce(Reduction, Range<usize>),
    Take(Indices),
    Spread(Indices),
    Matmul(Accuracy),
    Conv,
    ConvTranspose,
    ConvWeights,
}

impl Kernel {
    /// Makes a dense copy of a view.
    pub(crate) fn copy() -> Self {
        Self::Map(vec![Instruction::Load(0)])
    }
}

/// A buffer, seen through a permutation and a broadcast of some row-major shape.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    /// The memory.
    pub buffer: Buffer,
    /// The number type of its elements.
    pub dtype: DType,
    /// The view's shape.
    pub shape: Vec<usize>,
    /// The view's strides, in elements.
    pub strides: Vec<usize>,
}

/// The memory of one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Buffer {
    /// An index into [`Plan::variables`].
    Variable(usize),
    /// An index into [`Plan::constants`].
    Constant(usize),
    /// The result of the task with this index.
    Result(usize),
}

impl View {
    pub(crate) fn dense(buffer: Buffer, dtype: DType, shape: &[usize]) -> Self {
        Self {
            buffer,
            dtype,
            shape: shape.to_vec(),
            strides: dense_strides(shape),
        }
    }

    /// The number of elements.
    pub fn volume(&self) -> usize {
        volume(&self.shape)
    }

    /// Axis k of the result is axis `order[k]` of this view.
    pub(crate) fn permuted(&self, order: &[usize]) -> Self {
        let reorder = |sizes: &[usize]| order.iter().map(|&axis| sizes[axis]).collect();
        Self {
            shape: reorder(&self.shape),
            strides: reorder(&self.strides),
            ..*self
        }
    }

    /// The axes as (size, stride), with neighbours merged wherever they step as one axis would.
    pub(crate) fn merged_axes(shape: &[usize], strides: &[usize]) -> Vec<(usize, usize)> {
        let mut axes: Vec<(usize, usize)> = Vec::new();
        for (&size, &stride) in shape.iter().zip(strides).filter(|(size, _)| **size > 1) {
            match axes.last_mut() {
                Some(outer) if outer.1 == size * stride => *outer = (outer.0 * size, stride),
                _ => axes.push((size, stride)),
            }
        }
        if axes.is_empty() { vec![(1, 1)] } else { axes }
    }
}
