//! Expressions with run-time shapes.

mod arithmetic;
mod products;
mod reductions;
mod shape;

use crate::graph::{Id, Node};
use crate::noise::Distribution;
use crate::op::Op;
use crate::{Array, DType, Graph, passes};

/// A value in a [`Graph`]. Operating on tensors adds to the graph and computes nothing.
///
/// Arithmetic broadcasts as NumPy does. Shapes that do not fit are a fault in the calling program,
/// and panic with both shapes named.
#[derive(Clone, Copy)]
pub struct Tensor<'g> {
    pub(crate) graph: &'g Graph,
    pub(crate) id: Id,
}

impl Graph {
    /// The value that an f32 variable has before the plan runs.
    pub fn read(&self, name: &str, shape: &[usize]) -> Tensor<'_> {
        self.read_as(name, shape, DType::F32)
    }

    /// As [`read`](Self::read), for a variable of any number type. Arithmetic converts it to f32.
    pub fn read_as(&self, name: &str, shape: &[usize], dtype: DType) -> Tensor<'_> {
        self.add_node(
            Node {
                op: Op::Read(name.into()),
                shape: shape.to_vec(),
                dtype,
            },
            &[],
        )
    }

    /// Gives an f32 variable a new value.
    pub fn write(&self, name: &str, value: Tensor) {
        self.add(Op::Write(name.into()), &value.shape(), &[value]);
    }

    /// A constant array.
    pub fn constant(&self, value: &Array) -> Tensor<'_> {
        self.add(
            Op::Constant(value.data.as_slice().into()),
            &value.shape,
            &[],
        )
    }

    /// One number everywhere.
    pub fn fill(&self, shape: &[usize], value: f32) -> Tensor<'_> {
        self.add(Op::Fill(value), shape, &[])
    }

    pub(crate) fn add(&self, op: Op, shape: &[usize], operands: &[Tensor]) -> Tensor<'_> {
        let dtype = if op.is_view() {
            operands[0].dtype()
        } else {
            DType::F32
        };
        self.add_node(
            Node {
                op,
                shape: shape.to_vec(),
                dtype,
            },
            operands,
        )
    }
}

impl<'g> Tensor<'g> {
    /// The graph that the tensor belongs to.
    pub fn graph(self) -> &'g Graph {
        self.graph
    }

    /// The size of each axis.
    pub fn shape(self) -> Vec<usize> {
        self.graph.with_node(self.id, |node| node.shape.clone())
    }

    /// The size of one axis.
    pub fn size(self, axis: usize) -> usize {
        self.shape()[axis]
    }

    /// The number type.
    pub fn dtype(self) -> DType {
        self.graph.with_node(self.id, |node| node.dtype)
    }

    /// The first draws of the [`Stream`](crate::noise::Stream) that has this tensor as its key.
    pub fn noise(self, distribution: Distribution, stream: u32, shape: &[usize]) -> Self {
        assert_eq!(
            (self.dtype(), self.shape()),
            (DType::U32, vec![4]),
            "a key is four words"
        );
        self.graph.add(
            Op::Noise {
                distribution,
                stream,
            },
            shape,
            &[self],
        )
    }

    /// The gradient of the sum of this tensor's elements by each of `by` (reverse mode).
    pub fn gradients(self, by: &[Self]) -> Vec<Self> {
        passes::reverse(self, by)
    }

    /// Whether it is zero by construction, as is the gradient by something that has no effect.
    pub fn is_always_zero(self) -> bool {
        self.op() == Op::Fill(0.0)
    }

    /// The derivative of this tensor as each `(tensor, direction)` moves in its direction (forward mode).
    pub fn derivative(self, along: &[(Self, Self)]) -> Self {
        passes::forward(self, along)
    }

    pub(crate) fn node(self) -> Node {
        self.graph.with_node(self.id, Node::clone)
    }

    pub(crate) fn op(self) -> Op {
        self.graph.with_node(self.id, |node| node.op.clone())
    }

    pub(crate) fn operands(self) -> Vec<Self> {
        self.graph.operands(self.id)
    }

    pub(crate) fn users(self) -> Vec<Self> {
        self.graph.users(self.id)
    }

    /// The same operator on other operands of the same shapes.
    pub(crate) fn reapply(self, operands: &[Self]) -> Self {
        self.graph.add(self.op(), &self.shape(), operands)
    }
}
