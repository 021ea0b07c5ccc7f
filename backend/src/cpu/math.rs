//! Elementary functions without branches or calls, so that loops over them vectorise. They use no
//! fused multiply-add, and so give the same bits with every instruction set.

use std::f32::consts::{LOG2_E, SQRT_2};

/// ln 2 in two parts. The first has nine bits, so its product with any exponent is exact.
const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];

#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut sum = coefficients[N - 1];
    for k in (0..N - 1).rev() {
        sum = sum * x + coefficients[k];
    }
    sum
}

/// (p, a, b) with eˣ = (1 + p)·a·b, where a and b are powers of two that never overflow alone.
#[inline(always)]
fn split_exp(x: f32) -> (f32, f32, f32) {
    // Adding 1.5·2²³ rounds to an integer, and leaves that integer in the low bits.
    const SHIFT: f32 = 12_582_912.0;
    let x = x.clamp(-104.0, 89.0);
    let shifted = x * LOG2_E + SHIFT;
    let n = shifted - SHIFT;
    let r = (x - n * LN_2[0]) - n * LN_2[1];
    let tail = polynomial(
        r,
        [
            1.0 / 2.0,
            1.0 / 6.0,
            1.0 / 24.0,
            1.0 / 120.0,
            1.0 / 720.0,
            1.0 / 5040.0,
        ],
    );
    let n = shifted
        .to_bits()
        .wrapping_sub(SHIFT.to_bits())
        .cast_signed();
    let power = |k: i32| f32::from_bits(k.wrapping_add(127).cast_unsigned() << 23);
    (
        r + r * r * tail,
        power(n >> 1),
        power(n.wrapping_sub(n >> 1)),
    )
}

/// ln((1 + s) / (1 − s)) for |s| ≤ 1/3.
#[inline(always)]
fn log_ratio(s: f32) -> f32 {
    let tail = [
        2.0 / 3.0,
        2.0 / 5.0,
        2.0 / 7.0,
        2.0 / 9.0,
        2.0 / 11.0,
        2.0 / 13.0,
        2.0 / 15.0,
    ];
    2.0 * s + s * (s * s) * polynomial(s * s, tail)
}

#[inline(always)]
pub(super) fn exp(x: f32) -> f32 {
    let (p, a, b) = split_exp(x);
    (1.0 + p) * a * b
}

#[inline(always)]
pub(super) fn expm1(x: f32) -> f32 {
    let (p, a, b) = split_exp(x);
    if x > 20.0 {
        (1.0 + p) * a * b
    } else {
        p * (a * b) + (a * b - 1.0)
    }
}

#[inline(always)]
pub(super) fn log(x: f32) -> f32 {
    let (normal, bias) = if x < f32::MIN_POSITIVE {
        (x * 16_777_216.0, 151)
    } else {
        (x, 127)
    };
    let fraction = f32::from_bits(normal.to_bits() & 0x007f_ffff | 0x3f80_0000);
    let exponent = ((normal.to_bits() >> 23).cast_signed().wrapping_sub(bias)) as f32;
    let (m, n) = if fraction > SQRT_2 {
        (fraction / 2.0, exponent + 1.0)
    } else {
        (fraction, exponent)
    };
    let finite = n * LN_2[0] + (log_ratio((m - 1.0) / (m + 1.0)) + n * LN_2[1]);
    let positive = if x < f32::INFINITY { finite } else { x };
    let other = if x == 0.0 {
        f32::NEG_INFINITY
    } else {
        f32::NAN
    };
    if x > 0.0 { positive } else { other }
}

#[inline(always)]
pub(super) fn sigmoid(x: f32) -> f32 {
    let e = exp(-x.abs());
    (if x > 0.0 { 1.0 } else { e }) / (1.0 + e)
}

#[inline(always)]
pub(super) fn softplus(x: f32) -> f32 {
    let e = exp(-x.abs());
    let positive = if x < 0.0 { 0.0 } else { x };
    positive + log_ratio(e / (2.0 + e))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Over every 4,099th f32 and the special ones: within four roundings, or equally not finite.
    fn check(ours: fn(f32) -> f32, exact: fn(f64) -> f64) {
        let special = [
            0.0,
            -0.0,
            1.0,
            f32::INFINITY,
            f32::NEG_INFINITY,
            f32::NAN,
            f32::MAX,
        ];
        for x in (0..=u32::MAX)
            .step_by(4099)
            .map(f32::from_bits)
            .chain(special)
        {
            let (got, want) = (ours(x), exact(x.into()) as f32);
            let bound = 4.0 * (f32::EPSILON / 2.0 * want.abs()).max(f32::from_bits(1));
            let close = want.is_finite() && (got - want).abs() <= bound;
            assert!(
                close || got == want || (got.is_nan() && want.is_nan()),
                "at {x:e}: {got:e}, not {want:e}"
            );
        }
    }

    #[test]
    fn exp_is_accurate_everywhere() {
        check(exp, f64::exp);
    }

    #[test]
    fn expm1_is_accurate_everywhere() {
        check(expm1, f64::exp_m1);
    }

    #[test]
    fn log_is_accurate_everywhere() {
        check(log, f64::ln);
    }

    #[test]
    fn sigmoid_is_accurate_everywhere() {
        check(sigmoid, |x| 1.0 / (1.0 + (-x).exp()));
    }

    #[test]
    fn softplus_is_accurate_everywhere() {
        check(softplus, |x| if x > 100.0 { x } else { x.exp().ln_1p() });
    }
}
