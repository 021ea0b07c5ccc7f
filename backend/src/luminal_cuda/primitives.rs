//! Luminal's primitives, in the forms that `luminal_cuda` is known to compile rightly.
//!
//! Its passes match on the types of operators and check little else, so two rules keep them to the
//! rewrites that are meant:
//! - A number is an input, and never a `Constant`. The subtraction pass would take any constant
//!   within 10⁻⁴ of −1 for −1, and would remove a product that has other users.
//! - Every sum is along axis 1, except that of [`Value::matmul`]. The matmul pass would take a sum along
//!   axis 2 or 3 of any product with the right broadcasts, whatever its strides and its other users.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use luminal::op::{self, Operator};
use luminal::prelude::symbolic::Expression;
use luminal::prelude::{Graph, NodeIndex, ShapeTracker, Tensor};

use crate::Error;
use crate::array::{dense_strides, volume};
use crate::plan::View;

/// Luminal indexes with i32, and the threads of a kernel's last block count up to 1,023 past the end.
const MAX_ELEMENTS: usize = i32::MAX as usize - 1023;

/// A Luminal graph under construction.
#[derive(Default)]
pub(super) struct Builder {
    graph: RefCell<Graph>,
    /// The node of each number, by its bits.
    numbers: RefCell<HashMap<u32, NodeIndex>>,
    /// The elements of the largest operand.
    largest: Cell<usize>,
}

/// A sequence of numbers, read from a node's memory. Each method says what shape it sees them in.
#[derive(Clone, Copy)]
pub(super) struct Value<'b> {
    builder: &'b Builder,
    pub node: NodeIndex,
    tracker: ShapeTracker,
    pub len: usize,
}

/// What a window shows of one axis: the size of the axis, and a part of it or zeros around it.
/// Luminal miscounts an axis that has both.
#[derive(Clone)]
pub(super) enum Span {
    Whole(usize),
    Slice(usize, Range<usize>),
    /// With this many zeros before and after.
    Pad(usize, [usize; 2]),
}

impl Builder {
    /// Numbers that are put into the graph before each run.
    pub fn input(&self, len: usize) -> Value<'_> {
        let node = self.graph.borrow_mut().tensor::<()>().id;
        self.value(node, len)
    }

    pub fn constant(&self, data: Arc<[f32]>) -> Value<'_> {
        let len = data.len();
        let give = op::Function(
            "Constant".into(),
            Box::new(move |_| vec![Tensor::new(data.to_vec())]),
        );
        self.add(give, &[], len)
    }

    /// One number, `len` times.
    pub fn fill(&self, number: f32, len: usize) -> Value<'_> {
        let mut numbers = self.numbers.borrow_mut();
        let node = numbers
            .entry(number.to_bits())
            .or_insert_with(|| self.constant([number].into()).node);
        self.value(*node, 1).strided(&[len], &[0])
    }

    /// The graph, unless it is past Luminal's limits.
    pub fn finish(self) -> Result<Graph, Error> {
        match self.largest.get() {
            0..=MAX_ELEMENTS => Ok(self.graph.into_inner()),
            largest => Err(Error::Unavailable(format!(
                "luminal-cuda cannot index an operation of {largest} terms, since Luminal counts in 32 bits; \
                 use a smaller batch, such as 16, or --device cuda"
            ))),
        }
    }

    fn value(&self, node: NodeIndex, len: usize) -> Value<'_> {
        Value {
            builder: self,
            node,
            tracker: tracker(&[len]),
            len,
        }
    }

    fn add(&self, operator: impl Operator + 'static, operands: &[Value], len: usize) -> Value<'_> {
        let mut graph = self.graph.borrow_mut();
        let mut added = graph.add_op(operator);
        for operand in operands {
            self.largest.set(self.largest.get().max(operand.len));
            added = added.input(operand.node, 0, operand.tracker);
        }
        self.value(added.finish(), len)
    }
}

impl Value<'_> {
    /// As many copies of a number as this has elements.
    pub fn filled(self, number: f32) -> Self {
        self.builder.fill(number, self.len)
    }

    /// A copy in a node of its own.
    pub fn copy(self) -> Self {
        self.builder.add(op::Contiguous, &[self], self.len)
    }

    /// A function of each element. Luminal applies it to the memory, and so not to padding.
    pub fn unary(self, operator: impl Operator + 'static) -> Self {
        self.builder.add(operator, &[self.dense()], self.len)
    }

    pub fn binary(self, operator: impl Operator + 'static, other: Self) -> Self {
        assert_eq!(self.len, other.len, "the operands of {operator:?}");
        self.builder.add(operator, &[self, other], self.len)
    }

    /// Reduces the middle axis of an array of this shape.
    pub fn reduce<O: Operator + 'static>(self, along: fn(usize) -> O, shape: [usize; 3]) -> Self {
        let operand = self.window(&shape.map(Span::Whole));
        self.builder.add(along(1), &[operand], shape[0] * shape[2])
    }

    /// The product of an m×k and a k×n matrix, in the form that becomes a call of cuBLAS. That call
    /// ignores strides and padding, so both are made dense.
    pub fn matmul(self, other: Self, [m, k, n]: [usize; 3]) -> Self {
        let len = m * n * k;
        let mut left = self.window(&[m, k].map(Span::Whole));
        let mut right = other.window(&[k, n].map(Span::Whole));
        left.tracker.expand(1, n.into());
        right.tracker.permute(&[1, 0]);
        right.tracker.expand(0, m.into());
        let terms = Self { len, ..left }.binary(op::Mul, Self { len, ..right });
        let terms = terms.window(&[m, n, k].map(Span::Whole));
        self.builder.add(op::SumReduce(2), &[terms], m * n)
    }

    /// The elements through a permutation and a broadcast of some row-major shape.
    pub fn strided(self, shape: &[usize], strides: &[usize]) -> Self {
        let axes = View::merged_axes(shape, strides);
        let mut stored: Vec<_> = (0..axes.len()).collect();
        stored.sort_by_key(|&axis| Reverse(axes[axis].1));
        let mut tracker = tracker(&Vec::from_iter(stored.iter().map(|&axis| axes[axis].0)));
        for (place, &axis) in stored.iter().enumerate() {
            tracker.indexes[axis] = place;
            tracker.fake[place] = axes[axis].1 == 0;
        }
        Self {
            tracker,
            len: volume(shape),
            ..self.dense()
        }
    }

    /// Axis k of the result is axis `order[k]` of an array of this shape.
    pub fn permuted<const N: usize>(self, shape: [usize; N], order: [usize; N]) -> Self {
        let strides = dense_strides(&shape);
        self.strided(
            &order.map(|axis| shape[axis]),
            &order.map(|axis| strides[axis]),
        )
    }

    /// An array with these axes, each whole, sliced or padded.
    pub fn window(self, spans: &[Span]) -> Self {
        let size = |&(Span::Whole(size) | Span::Slice(size, _) | Span::Pad(size, _)): &Span| size;
        let shape: Vec<_> = spans.iter().map(size).collect();
        assert_eq!(volume(&shape), self.len, "the elements of {shape:?}");
        let (mut tracker, mut len) = (tracker(&shape), 1);
        for (axis, span) in spans.iter().enumerate() {
            len *= match *span {
                Span::Whole(size) => size,
                Span::Slice(_, ref part) => {
                    tracker.slices[axis] = (part.start.into(), part.end.into());
                    part.len()
                }
                Span::Pad(size, [before, after]) => {
                    tracker.padding[axis] = (before.into(), after.into());
                    before + size + after
                }
            };
        }
        Self {
            tracker,
            len,
            ..self.dense()
        }
    }

    /// The same numbers, in order in memory. Luminal cannot put one view on top of another.
    pub fn dense(self) -> Self {
        let seen = &self.tracker;
        if seen.is_contiguous() && !seen.is_sliced() && !seen.is_padded() {
            self
        } else {
            self.copy()
        }
    }
}

fn tracker(shape: &[usize]) -> ShapeTracker {
    ShapeTracker::new(&Vec::from_iter(shape.iter().copied().map(Expression::from)))
}
