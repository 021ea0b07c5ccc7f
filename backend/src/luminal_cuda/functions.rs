//! Functions of elements, and reductions, from Luminal's exp2, log2, √, reciprocal, +, · and <.

use std::f32::consts::{LN_2, LOG2_E};
use std::ops::{Add, Div, Mul, Neg, Sub};

use luminal::op;

use super::primitives::{Span, Value};
use crate::op::{Binary, Unary};

/// One thread adds up a whole sum, so longer ones are taken in blocks, to bound their rounding error.
const SUM_BLOCK: usize = 512;

impl Value<'_> {
    pub fn apply(self, function: Unary) -> Self {
        match function {
            Unary::Copy | Unary::Detach => self,
            Unary::Neg => -self,
            Unary::Exp => self.exp(),
            Unary::Expm1 => self.exp_m1(),
            Unary::Log => self.ln(),
            Unary::Sqrt => self.sqrt(),
            Unary::Sigmoid => ((-self).exp() + 1.0).unary(op::Recip),
            Unary::Softplus => self.softplus(),
            Unary::Relu => self.relu(),
        }
    }

    pub fn combine(self, function: Binary, other: Self) -> Self {
        match function {
            Binary::Add => self + other,
            Binary::Sub => self - other,
            Binary::Mul => self * other,
            Binary::Div => self / other,
        }
    }

    pub fn if_positive(self, then: Self, otherwise: Self) -> Self {
        self.above(0.0).choose(then, otherwise)
    }

    /// The sums along the middle axis of an array of this shape.
    pub fn sum(self, [outer, count, inner]: [usize; 3]) -> Self {
        if count <= SUM_BLOCK {
            return self.reduce(op::SumReduce, [outer, count, inner]);
        }
        let blocks = count.div_ceil(SUM_BLOCK);
        self.along(
            [outer, inner],
            Span::Pad(count, [0, blocks * SUM_BLOCK - count]),
        )
        .sum([outer * blocks, SUM_BLOCK, inner])
        .sum([outer, blocks, inner])
    }

    /// The maxima along the middle axis of an array of this shape, and NaN where any element is.
    pub fn max(self, shape: [usize; 3]) -> Self {
        let any_nan = self.is_number().below(0.5).reduce(op::MaxReduce, shape);
        self.reduce(op::MaxReduce, shape) + (-any_nan).sqrt()
    }

    /// Slices or pads the axis that lies between axes of these sizes.
    pub fn along(self, [outer, inner]: [usize; 2], span: Span) -> Self {
        self.window(&[Span::Whole(outer), span, Span::Whole(inner)])
    }

    /// `then` where this mask is 1 and `otherwise` where it is 0, whatever the other one holds.
    ///
    /// A product with the mask would let an infinity or a NaN through. Luminal's maximum passes over
    /// NaN, so the branch not taken is made NaN, by adding √−1, and the larger of the two is kept. If the
    /// branch taken is NaN too, that is −∞, and a factor of zero makes it NaN again.
    fn choose(self, then: Self, otherwise: Self) -> Self {
        let len = self.len;
        let first = (then + (self + -1.0).sqrt()).window(&[Span::Pad(len, [0, len])]);
        let second = (otherwise + (-self).sqrt()).window(&[Span::Pad(len, [len, 0])]);
        let both = first + second;
        let larger = |pairs: Self| pairs.reduce(op::MaxReduce, [1, 2, len]);
        larger(both) * larger(both.is_number())
    }

    fn above(self, bound: f32) -> Self {
        self.filled(bound).binary(op::LessThan, self)
    }

    fn below(self, bound: f32) -> Self {
        self.binary(op::LessThan, self.filled(bound))
    }

    /// 0 at NaN, and 1 elsewhere.
    fn is_number(self) -> Self {
        (self * self).above(-1.0)
    }

    fn sqrt(self) -> Self {
        self.unary(op::Sqrt)
    }

    fn exp(self) -> Self {
        (self * LOG2_E).unary(op::Exp2)
    }

    fn ln(self) -> Self {
        self.unary(op::Log2) * LN_2
    }

    fn relu(self) -> Self {
        self.below(0.0).choose(self.filled(0.0), self)
    }

    /// For |x| < ½, where eˣ − 1 cancels, the Taylor series of degree 8: its relative remainder is 10⁻⁸.
    fn exp_m1(self) -> Self {
        let factorials = [40320.0, 5040.0, 720.0, 120.0, 24.0, 6.0, 2.0, 1.0];
        let horner = |sum: Self, factorial: f32| (sum + factorial.recip()) * self;
        let series = factorials.into_iter().fold(self.filled(0.0), horner);
        (self * self).below(0.25).choose(series, self.exp() + -1.0)
    }

    /// max(x, 0) + ln(1 + e), for e = exp(−|x|). The last term restores what 1 + e rounds away.
    fn softplus(self) -> Self {
        let e = (self * (self.above(0.0) * -2.0 + 1.0)).exp();
        let sum = e + 1.0;
        self.relu() + (sum.ln() + (e - (sum + -1.0)) / sum)
    }
}

macro_rules! primitive {
    ($name:ident, $method:ident) => {
        impl $name for Value<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.binary(op::$name, other)
            }
        }

        impl $name<f32> for Value<'_> {
            type Output = Self;

            fn $method(self, other: f32) -> Self {
                self.$method(self.filled(other))
            }
        }
    };
}

primitive!(Add, add);
primitive!(Mul, mul);

impl Neg for Value<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1.0
    }
}

impl Sub for Value<'_> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.add(-other)
    }
}

impl Div for Value<'_> {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        self.mul(other.unary(op::Recip))
    }
}
