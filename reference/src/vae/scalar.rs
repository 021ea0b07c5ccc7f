//! The numbers that the model runs on, and the functions of them that it needs.

use std::fmt::Debug;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub};

use num_traits::{One, Zero};

/// A real number that may carry a derivative: `f64` or [`Dual`].
///
/// `From<f64>` makes a constant.
pub trait Scalar:
    Copy
    + Debug
    + From<f64>
    + Zero
    + One
    + Neg<Output = Self>
    + Sub<Output = Self>
    + Div<Output = Self>
    + AddAssign
    + Sum
{
    /// The number without its derivative.
    fn value(self) -> f64;

    /// f(self) by the chain rule, given the `value` and the `slope` of f at this number.
    fn chain(self, value: f64, slope: f64) -> Self;

    /// eˣ.
    fn exp(self) -> Self {
        let value = self.value().exp();
        self.chain(value, value)
    }

    /// The natural logarithm.
    fn ln(self) -> Self {
        self.chain(self.value().ln(), self.value().recip())
    }
}

impl Scalar for f64 {
    fn value(self) -> f64 {
        self
    }

    fn chain(self, value: f64, _slope: f64) -> Self {
        value
    }
}

/// The dual number v + dε with ε² = 0, for which f(v + dε) = f(v) + f′(v) dε.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Dual {
    /// The value v.
    pub value: f64,
    /// The derivative d.
    pub derivative: f64,
}

impl Dual {
    /// `value` + `derivative`·ε.
    pub const fn new(value: f64, derivative: f64) -> Self {
        Self { value, derivative }
    }
}

impl Scalar for Dual {
    fn value(self) -> f64 {
        self.value
    }

    fn chain(self, value: f64, slope: f64) -> Self {
        Self::new(value, slope * self.derivative)
    }
}

impl From<f64> for Dual {
    fn from(value: f64) -> Self {
        Self::new(value, 0.0)
    }
}

impl Zero for Dual {
    fn zero() -> Self {
        Self::from(0.0)
    }

    fn is_zero(&self) -> bool {
        *self == Self::zero()
    }
}

impl One for Dual {
    fn one() -> Self {
        Self::from(1.0)
    }
}

impl Neg for Dual {
    type Output = Self;

    fn neg(self) -> Self {
        Self::new(-self.value, -self.derivative)
    }
}

impl Add for Dual {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(self.value + other.value, self.derivative + other.derivative)
    }
}

impl Sub for Dual {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::new(self.value - other.value, self.derivative - other.derivative)
    }
}

impl Mul for Dual {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let derivative = self.derivative * other.value + self.value * other.derivative;
        Self::new(self.value * other.value, derivative)
    }
}

impl Div for Dual {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        let value = self.value / other.value;
        Self::new(
            value,
            (self.derivative - value * other.derivative) / other.value,
        )
    }
}

impl AddAssign for Dual {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Dual {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::zero(), Add::add)
    }
}

/// max(x, 0), whose derivative at 0 is 0.
pub fn relu<T: Scalar>(x: T) -> T {
    if x.value() <= 0.0 { T::zero() } else { x }
}

/// σ(x) = 1 / (1 + e⁻ˣ). Its derivative σ(x) σ(−x) keeps its relative accuracy in both tails.
pub fn sigmoid<T: Scalar>(x: T) -> T {
    let [up, down] = [x.value(), -x.value()].map(|v| (1.0 + (-v).exp()).recip());
    x.chain(up, up * down)
}

/// ln(1 + eˣ), in a form that does not overflow.
pub fn softplus<T: Scalar>(x: T) -> T {
    let v = x.value();
    x.chain(v.max(0.0) + (-v.abs()).exp().ln_1p(), sigmoid(v))
}

/// A number with the given value and the derivative of `x`: `value + x − x.detach()`.
pub(super) fn straight_through<T: Scalar>(value: f64, x: T) -> T {
    x.chain(value, 1.0)
}

/// Σ x².
pub(super) fn sum_of_squares<T: Scalar>(xs: &[T]) -> T {
    xs.iter().map(|&x| x * x).sum()
}

/// √(Σ x²), whose derivative at 0 is 0.
pub(super) fn norm<T: Scalar>(xs: &[T]) -> T {
    let square = sum_of_squares(xs);
    let root = square.value().sqrt();
    square.chain(root, if root == 0.0 { 0.0 } else { 0.5 / root })
}

/// The mean of the terms, or 0 if there are none.
pub(super) fn mean<T: Scalar>(terms: impl IntoIterator<Item = T>) -> T {
    let terms: Vec<T> = terms.into_iter().collect();
    let count = terms.len().max(1) as f64;
    terms.into_iter().sum::<T>() / count.into()
}

/// ln Σ eˣ, in a form that does not overflow.
pub(super) fn log_sum_exp<T: Scalar>(xs: &[T]) -> T {
    let shift = T::from(xs.iter().map(|x| x.value()).fold(f64::MIN, f64::max));
    xs.iter().map(|&x| (x - shift).exp()).sum::<T>().ln() + shift
}
