//! The two floating-point types, and their exponents.

use faer::{Accum, MatMut, MatRef, Par};

use crate::kernel::{Lane, Mode, Product, reduced, vectorised};

/// `f32` or `f64`. The trait is sealed.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// fn turn<T: Real>(angle: T) -> Result<Matrix2<T>, Error> {
///     expm(&Matrix2::new(T::zero(), -angle, angle, T::zero()))
/// }
/// assert!((turn(1.0_f32)?.cast::<f64>() - turn(1.0_f64)?).norm() < 1e-6);
/// # Ok::<(), Error>(())
/// ```
pub trait Real: nalgebra::RealField + Copy + Format {}

/// What the algorithms need to know of a floating-point format.
pub trait Format: Lane {
    /// The bits of the significand.
    const PRECISION: i32;
    /// The largest k for which 2ᵏ and 2⁻ᵏ are both normal numbers.
    const RANGE: i32;

    /// The nearest number of this format.
    fn nearest(x: f64) -> Self;

    /// Brings the product a·b of column-major n×n matrices to `out`.
    ///
    /// Being concrete, it has the kernels compiled once here and not in each caller's crate.
    fn gemm(n: usize, out: &mut [Self], mode: Mode, a: &[Self], b: &[Self]);
}

macro_rules! real {
    ($float:ty) => {
        impl Real for $float {}

        impl Format for $float {
            const PRECISION: i32 = <$float>::MANTISSA_DIGITS as i32;
            const RANGE: i32 = 1 - <$float>::MIN_EXP;

            #[inline]
            fn nearest(x: f64) -> Self {
                x as Self
            }

            fn gemm(n: usize, out: &mut [Self], mode: Mode, a: &[Self], b: &[Self]) {
                if (Product { n, out, mode, a, b }).tiled() {
                    return;
                }
                let out = MatMut::from_column_major_slice_mut(out, n, n);
                let [a, b] = [a, b].map(|x| MatRef::from_column_major_slice(x, n, n));
                let (kept, sign) = match mode {
                    Mode::Replace => (Accum::Replace, 1.0),
                    Mode::Add => (Accum::Add, 1.0),
                    Mode::Subtract => (Accum::Add, -1.0),
                };
                faer::linalg::matmul::matmul(out, kept, a, b, sign, Par::Seq);
            }
        }
    };
}

real!(f32);
real!(f64);

const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
const BIAS: i32 = f64::MAX_EXP - 1;

/// 2ᵏ, for |k| ≤ 1022.
#[inline]
pub(crate) fn power_of_two(k: i32) -> f64 {
    f64::from_bits(((k + BIAS) as u64) << FRACTION_BITS)
}

/// The least e ≥ −1022 with |x| < 2ᵉ, for finite x.
#[inline]
pub(crate) fn exponent(x: f64) -> i32 {
    (x.abs().to_bits() >> FRACTION_BITS) as i32 - BIAS + 1
}

/// Multiplies each number by 2ᵏ, which is exact unless it leaves the normal range. 2ᵏ itself may.
#[inline(always)]
pub(crate) fn scale_by_power_of_two<T: Real>(xs: &mut [T], mut k: i32) {
    while k != 0 {
        let step = k.clamp(-T::RANGE, T::RANGE);
        let factor = T::nearest(power_of_two(step));
        xs.iter_mut().for_each(|x| *x *= factor);
        k -= step;
    }
}

/// x·2ᵏ.
pub(crate) fn times_power_of_two(mut x: f64, k: i32) -> f64 {
    scale_by_power_of_two(std::slice::from_mut(&mut x), k);
    x
}

/// The largest |x|, or 0 if there are none.
#[inline(always)]
pub(crate) fn largest<T: Real>(xs: &[T]) -> f64 {
    vectorised(
        xs.len() / 4,
        #[inline(always)]
        || reduced(xs, f64::abs, |most, x| if x > most { x } else { most }),
    )
}

/// √(Σ x²), without overflow or underflow in the squares.
#[inline(always)]
pub(crate) fn euclidean_norm<T: Real>(xs: &[T]) -> f64 {
    let sum = vectorised(
        xs.len() / 4,
        #[inline(always)]
        || sum_of_squares(xs),
    );
    root_of_squares(sum).unwrap_or_else(|| scaled_norm(xs))
}

#[inline(always)]
pub(crate) fn sum_of_squares<T: Real>(xs: &[T]) -> f64 {
    reduced(xs, |x| x * x, |sum, x| sum + x)
}

/// The root of a sum of squares, unless their overflow or underflow has spoilt it.
#[inline(always)]
pub(crate) fn root_of_squares(sum: f64) -> Option<f64> {
    (1e-280..=f64::MAX).contains(&sum).then(|| sum.sqrt())
}

#[cold]
fn scaled_norm<T: Real>(xs: &[T]) -> f64 {
    let size = exponent(largest(xs)).min(f64::RANGE);
    let shrunk = |x: f64| (x * power_of_two(-size)).powi(2);
    reduced(xs, shrunk, |sum, x| sum + x).sqrt() * power_of_two(size)
}
