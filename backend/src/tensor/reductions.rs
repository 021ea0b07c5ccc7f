//! Expressions that combine the elements along axes.

use std::ops::Range;

use crate::Tensor;
use crate::array::volume;
use crate::op::{Op, Reduction};

impl Tensor<'_> {
    /// The sum over a run of axes, which stay, with size one.
    pub fn sum(self, axes: Range<usize>) -> Self {
        self.reduce(Reduction::Sum, axes)
    }

    /// The largest element over a run of axes, which stay, with size one. Ties share its derivative.
    pub fn max(self, axes: Range<usize>) -> Self {
        self.reduce(Reduction::Max, axes)
    }

    /// The mean over a run of axes, which stay, with size one.
    pub fn mean(self, axes: Range<usize>) -> Self {
        self.sum(axes.clone()) / volume(&self.shape()[axes]) as f32
    }

    /// The sum of all elements, as a scalar.
    pub fn sum_all(self) -> Self {
        self.sum(0..self.shape().len()).reshape(&[])
    }

    /// The largest of all elements, as a scalar.
    pub fn max_all(self) -> Self {
        self.max(0..self.shape().len()).reshape(&[])
    }

    /// The mean of all elements, as a scalar.
    pub fn mean_all(self) -> Self {
        self.mean(0..self.shape().len()).reshape(&[])
    }

    /// The Euclidean norm of all that lies at each index of the first axis, as a vector.
    pub fn row_norms(self) -> Self {
        let shape = self.shape();
        self.square()
            .sum(1..shape.len())
            .sqrt()
            .reshape(&shape[..1])
    }

    /// ln Σ eˣ along an axis, which stays, with size one. It does not overflow.
    pub fn log_sum_exp(self, axis: usize) -> Self {
        let top = self.detach().max(axis..axis + 1);
        top + (self - top).exp().sum(axis..axis + 1).ln()
    }

    /// The logarithm of the softmax along an axis.
    pub fn log_softmax(self, axis: usize) -> Self {
        let shifted = self - self.detach().max(axis..axis + 1);
        shifted - shifted.exp().sum(axis..axis + 1).ln()
    }

    /// One at the first largest element along the last axis, and zero elsewhere. Its derivative is zero.
    pub fn one_hot_argmax(self) -> Self {
        let (rank, x) = (self.shape().len(), self.detach());
        let size = x.size(rank - 1);
        let (zero, one) = (x.filled(0.0), x.filled(1.0));
        let priority = self
            .graph
            .constant(&crate::Array::from_fn(&[size], |k| (size - k) as f32));
        let claims = (x.max(rank - 1..rank) - x).if_positive(zero, priority);
        (claims.max(rank - 1..rank) - claims).if_positive(zero, one)
    }

    fn reduce(self, reduction: Reduction, axes: Range<usize>) -> Self {
        let mut shape = self.shape();
        assert!(axes.end <= shape.len(), "{shape:?} has no axes {axes:?}");
        if volume(&shape[axes.clone()]) == 1 {
            return self;
        }
        shape[axes.clone()].fill(1);
        self.graph.add(Op::Reduce(reduction, axes), &shape, &[self])
    }
}
