//! Element-wise expressions.

use std::ops::{Add, Div, Mul, Neg, Sub};

use crate::Tensor;
use crate::op::{Binary, Op, Unary};

impl Tensor<'_> {
    /// The same value, with a derivative of zero.
    pub fn detach(self) -> Self {
        self.unary(Unary::Detach)
    }

    /// eˣ.
    pub fn exp(self) -> Self {
        self.unary(Unary::Exp)
    }

    /// eˣ − 1, accurate near zero.
    pub fn exp_m1(self) -> Self {
        self.unary(Unary::Expm1)
    }

    /// The natural logarithm.
    pub fn ln(self) -> Self {
        self.unary(Unary::Log)
    }

    /// √x. Its derivative at zero is zero, so a norm's is too.
    pub fn sqrt(self) -> Self {
        self.unary(Unary::Sqrt)
    }

    /// 1 / (1 + e⁻ˣ).
    pub fn sigmoid(self) -> Self {
        self.unary(Unary::Sigmoid)
    }

    /// ln(1 + eˣ).
    pub fn softplus(self) -> Self {
        self.unary(Unary::Softplus)
    }

    /// max(x, 0). NaN stays NaN.
    pub fn relu(self) -> Self {
        self.unary(Unary::Relu)
    }

    /// x².
    pub fn square(self) -> Self {
        self * self
    }

    /// `then` where this tensor is positive, and `otherwise` where it is zero, negative or NaN.
    pub fn if_positive(self, then: Self, otherwise: Self) -> Self {
        elementwise(Op::Select, &[self, then, otherwise])
    }

    /// A tensor of this shape with one number everywhere.
    pub fn filled(self, value: f32) -> Self {
        self.graph.fill(&self.shape(), value)
    }

    pub(crate) fn unary(self, op: Unary) -> Self {
        elementwise(Op::Unary(op), &[self])
    }
}

/// Applies an operator to its operands, broadcast to one shape.
fn elementwise<'g>(op: Op, operands: &[Tensor<'g>]) -> Tensor<'g> {
    let shapes: Vec<_> = operands.iter().map(|operand| operand.shape()).collect();
    let mut common = vec![1; shapes.iter().map(Vec::len).max().unwrap_or(0)];
    for shape in &shapes {
        for (size, &own) in common.iter_mut().rev().zip(shape.iter().rev()) {
            *size = own.max(*size);
        }
    }
    let operands: Vec<_> = operands
        .iter()
        .map(|operand| operand.broadcast(&common))
        .collect();
    operands[0].graph.add(op, &common, &operands)
}

impl Neg for Tensor<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}

macro_rules! operator {
    ($name:ident, $method:ident) => {
        impl $name for Tensor<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                elementwise(Op::Binary(Binary::$name), &[self, other])
            }
        }

        impl $name<f32> for Tensor<'_> {
            type Output = Self;

            fn $method(self, other: f32) -> Self {
                self.$method(self.filled(other))
            }
        }

        impl<'g> $name<Tensor<'g>> for f32 {
            type Output = Tensor<'g>;

            fn $method(self, other: Tensor<'g>) -> Tensor<'g> {
                other.filled(self).$method(other)
            }
        }
    };
}

operator!(Add, add);
operator!(Sub, sub);
operator!(Mul, mul);
operator!(Div, div);
