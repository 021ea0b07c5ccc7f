//! Expressions that rearrange elements.

use std::ops::Range;

use crate::Tensor;
use crate::array::volume;
use crate::op::{Indices, Op};

impl Tensor<'_> {
    /// The same elements, in row-major order, in another shape.
    pub fn reshape(self, shape: &[usize]) -> Self {
        let own = self.shape();
        assert_eq!(
            volume(&own),
            volume(shape),
            "cannot reshape {own:?} to {shape:?}"
        );
        self.rearranged(Op::Reshape, shape)
    }

    /// A matrix with one row for each index of the first axis.
    pub fn flatten(self) -> Self {
        let shape = self.shape();
        self.reshape(&[shape[0], volume(&shape[1..])])
    }

    /// Axis k of the result is axis `order[k]` of this tensor.
    pub fn permute(self, order: &[usize]) -> Self {
        let own = self.shape();
        let valid = order.len() == own.len() && (0..own.len()).all(|axis| order.contains(&axis));
        assert!(valid, "{order:?} does not order the axes of {own:?}");
        let shape: Vec<_> = order.iter().map(|&axis| own[axis]).collect();
        self.graph.add(Op::Permute(order.to_vec()), &shape, &[self])
    }

    /// Swaps the last two axes.
    pub fn transpose(self) -> Self {
        let rank = self.shape().len();
        assert!(rank >= 2, "cannot transpose {:?}", self.shape());
        let mut order: Vec<_> = (0..rank).collect();
        order.swap(rank - 2, rank - 1);
        self.permute(&order)
    }

    /// Repeats the tensor along new leading axes and along its axes of size one.
    pub fn broadcast(self, shape: &[usize]) -> Self {
        let own = self.shape();
        let mut sizes = own.iter().rev().zip(shape.iter().rev());
        let fits = own.len() <= shape.len() && sizes.all(|(&from, &to)| from == 1 || from == to);
        assert!(fits, "cannot broadcast {own:?} to {shape:?}");
        self.rearranged(Op::Broadcast, shape)
    }

    /// The given positions along an axis, which may repeat.
    pub fn take(self, axis: usize, indices: impl IntoIterator<Item = usize>) -> Self {
        let at = Indices {
            axis,
            indices: indices.into_iter().collect(),
        };
        let mut shape = self.shape();
        assert!(
            at.indices.iter().all(|&i| i < shape[axis]),
            "{at:?} lies outside {shape:?}"
        );
        if at.indices.iter().copied().eq(0..shape[axis]) {
            return self;
        }
        shape[axis] = at.indices.len();
        self.graph.add(Op::Take(at), &shape, &[self])
    }

    /// The adjoint of [`take`](Self::take): adds position k along an axis into position `indices[k]`
    /// of `size` zeros.
    pub fn spread(
        self,
        axis: usize,
        indices: impl IntoIterator<Item = usize>,
        size: usize,
    ) -> Self {
        let at = Indices {
            axis,
            indices: indices.into_iter().collect(),
        };
        let mut shape = self.shape();
        let fits = at.indices.len() == shape[axis] && at.indices.iter().all(|&i| i < size);
        assert!(fits, "cannot spread {shape:?} to {at:?} of {size}");
        if at.indices.iter().copied().eq(0..size) {
            return self;
        }
        shape[axis] = size;
        self.graph.add(Op::Spread(at), &shape, &[self])
    }

    /// Joins tensors along an axis.
    pub fn concat(parts: &[Self], axis: usize) -> Self {
        let size = parts.iter().map(|part| part.size(axis)).sum();
        let mut span: Range<usize> = 0..0;
        let placed = parts.iter().map(|part| {
            span = span.end..span.end + part.size(axis);
            part.spread(axis, span.clone(), size)
        });
        placed
            .reduce(|sum, part| sum + part)
            .expect("there is something to join")
    }

    fn rearranged(self, op: Op, shape: &[usize]) -> Self {
        if self.shape() == shape {
            self
        } else {
            self.graph.add(op, shape, &[self])
        }
    }
}
