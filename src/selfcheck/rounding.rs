//! Tolerances that come from the problem, by random rounding (Vignes's stochastic arithmetic).
//!
//! The reference runs once exactly, and then several times with a random relative error after each
//! operation. How far its results move is roundoff times the condition of that very computation.
//! The back end has no say in it. A ReLU or a maximum that f32 could take on either side is taken
//! on both by these runs, so that jump is allowed where it can happen, and nowhere else.

use std::cell::Cell;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub};

use lievae_backend::{Device, Precision};
use lievae_reference::vae::{Dual, Scalar};
use num_traits::{One, Zero};
use rayon::prelude::*;

use super::comparison::{Expected, ROUNDOFF, distance, norm};

/// The largest error of an operation: twice that of the back end's elementary functions.
const SHAKE: f64 = 8.0 * ROUNDOFF;
/// The runs with errors. A tolerance is twice the furthest that any of them strays.
const RUNS: u64 = 8;

thread_local! {
    /// The state of a multiplicative generator. Zero stays zero, and makes no errors.
    static NOISE: Cell<u64> = const { Cell::new(0) };
    /// The largest error of a product.
    static PRODUCT_SHAKE: Cell<f64> = const { Cell::new(SHAKE) };
}

/// The exact value and the tolerance of each of the quantities that `compute` makes from [`Shaken`]
/// numbers. It must stay on its own thread.
///
/// `layers_on` are the devices that will run its convolutions and dense layers. If any of them rounds
/// their operands, a product errs by twice those two roundings.
pub(super) fn expect<'d>(
    layers_on: impl IntoIterator<Item = &'d Device>,
    compute: impl Fn() -> Vec<Vec<f64>> + Sync,
) -> Vec<Expected> {
    let reduced = layers_on
        .into_iter()
        .map(|device| device.precision())
        .filter(|&precision| precision != Precision::F32);
    let shake = reduced
        .map(|precision| 2.0 * precision.epsilon())
        .fold(SHAKE, f64::max);
    let run = |number: u64| {
        let odd = (2 * number).saturating_sub(1);
        NOISE.set(odd.wrapping_mul(0x9E37_79B9_7F4A_7C15));
        PRODUCT_SHAKE.set(shake);
        let quantities = compute();
        NOISE.set(0);
        quantities
    };
    let mut runs: Vec<_> = (0..=RUNS).into_par_iter().map(run).collect();
    let exact = runs.remove(0);
    let expected = |(index, exact): (usize, Vec<f64>)| {
        // `abs` clears the sign of a NaN, which then ranks above every number.
        let strays = runs.iter().map(|run| distance(&run[index], &exact).abs());
        let furthest = strays.max_by(f64::total_cmp).expect("there are runs");
        let underflow = f64::from(f32::MIN_POSITIVE) * (exact.len() as f64).sqrt();
        Expected {
            tolerance: 2.0 * furthest + shake * norm(&exact) + underflow,
            exact,
        }
    };
    exact.into_iter().enumerate().map(expected).collect()
}

/// A dual number. Within [`expect`] its operations err, and elsewhere they are exact.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shaken(pub Dual);

impl Shaken {
    pub fn new(value: f64, derivative: f64) -> Self {
        Self(Dual::new(value, derivative))
    }

    fn round(exact: Dual, shake: f64) -> Self {
        let bits = NOISE.get().wrapping_mul(0xF135_7AEA_2E62_A9C5);
        NOISE.set(bits);
        let factor = |shift: u32| 1.0 + shake / 32_768.0 * f64::from((bits >> shift) as i16);
        Self::new(exact.value * factor(48), exact.derivative * factor(32))
    }
}

impl Scalar for Shaken {
    fn value(self) -> f64 {
        self.0.value
    }

    fn chain(self, value: f64, slope: f64) -> Self {
        Self::round(self.0.chain(value, slope), SHAKE)
    }
}

macro_rules! operator {
    ($name:ident, $method:ident, $shake:expr) => {
        impl $name for Shaken {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self::round(self.0.$method(other.0), $shake)
            }
        }
    };
}

operator!(Add, add, SHAKE);
operator!(Sub, sub, SHAKE);
operator!(Mul, mul, PRODUCT_SHAKE.get());
operator!(Div, div, SHAKE);

impl Neg for Shaken {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl AddAssign for Shaken {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Shaken {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::zero(), Add::add)
    }
}

impl From<f64> for Shaken {
    fn from(value: f64) -> Self {
        Self(value.into())
    }
}

impl Zero for Shaken {
    fn zero() -> Self {
        Self(Dual::zero())
    }

    fn is_zero(&self) -> bool {
        self.0.is_zero()
    }
}

impl One for Shaken {
    fn one() -> Self {
        Self(Dual::one())
    }
}

#[cfg(test)]
mod tests {
    use lievae_reference::vae::relu;

    use super::*;

    /// relu(x·x − offset) at x = 1: its value and its derivative.
    fn hinge(offset: f64) -> Vec<Expected> {
        expect([], || {
            let x = Shaken::new(1.0, 1.0);
            let y = relu(x * x - offset.into()).0;
            vec![vec![y.value], vec![y.derivative]]
        })
    }

    #[test]
    fn a_tolerance_is_a_few_roundings_of_what_cancels() {
        let value = &hinge(0.999)[0];
        assert_eq!(value.exact, [1.0 - 0.999]);
        assert!((ROUNDOFF..20.0 * ROUNDOFF).contains(&value.tolerance));
    }

    #[test]
    fn a_jump_is_allowed_only_within_rounding_of_a_kink() {
        assert!(hinge(1.0 - ROUNDOFF / 2.0)[1].tolerance > 2.0);
        assert!(hinge(1.0 - 1e-5)[1].tolerance < 1e-5);
    }
}
