//! The Taylor series of exp(A) − I, and how far to scale A and to sum the series.

use crate::Real;
use crate::kernel::Mode;
use crate::real::{Format, exponent, power_of_two};
use crate::square::{Algebra, Square};

/// 1/k!. Each k! here is exact.
const COEFFICIENTS: [f64; 23] = {
    let (mut coefficients, mut factorial, mut k) = ([1.0; 23], 1.0, 1);
    while k < coefficients.len() {
        factorial *= k as f64;
        coefficients[k] = 1.0 / factorial;
        k += 1;
    }
    coefficients
};

/// The 1-norm below which the powers of A decide how far to scale it.
const TRIAL_NORM: f64 = 8.0;

/// The halvings from [`TRIAL_NORM`] to 1, where degree 21 always suffices.
const MOST_FURTHER: i32 = 3;

/// The largest ‖A³‖₁ for a series. Beyond it, the terms at a negative eigenvalue would cancel by
/// more than a squaring loses.
const LARGEST_CUBE: f64 = 2.0;

/// The least s ≥ 0 with `norm` / 2ˢ < 1, where `norm` is the sum of `terms` finite numbers.
#[inline]
pub(crate) fn halvings(norm: f64, terms: usize) -> i32 {
    if norm.is_finite() {
        exponent(norm).max(0)
    } else {
        f64::MAX_EXP + exponent(terms as f64)
    }
}

/// Half a unit roundoff: the share of its first term that a series may leave out.
pub(crate) fn tolerance<T: Real>() -> f64 {
    power_of_two(-T::PRECISION - 1)
}

/// A matrix, alone or with a derivative, that a series can be summed at.
pub(crate) trait Point: Algebra {
    type Matrix: Square;

    fn matrix(&self) -> &Self::Matrix;

    /// Turns the kth power of A into that of 2ᵗA. A derivative keeps its direction.
    fn rescale(&mut self, k: i32, t: i32);

    /// A bound on the term of degree m + 1, over that of degree 1, from ‖A‖, …, ‖A^Q‖. Q divides m.
    fn truncation<const Q: usize>(m: usize, norms: [f64; Q]) -> f64;
}

impl<M: Square> Point for M {
    type Matrix = M;

    fn matrix(&self) -> &M {
        self
    }

    #[inline(always)]
    fn rescale(&mut self, k: i32, t: i32) {
        self.scale_by_power_of_two(k * t);
    }

    #[inline(always)]
    fn truncation<const Q: usize>(m: usize, norms: [f64; Q]) -> f64 {
        norms[Q - 1].powi((m / Q) as i32) * COEFFICIENTS[m + 1]
    }
}

/// A + εE with ε² = 0. A polynomial p takes it to p(A) + ε·(the derivative of p at A along E).
#[derive(Clone)]
pub(crate) struct Tangent<M> {
    pub value: M,
    pub derivative: M,
}

impl<M: Algebra> Algebra for Tangent<M> {
    #[inline(always)]
    fn multiply(&mut self, mode: Mode, a: &Self, b: &Self) {
        self.value.multiply(mode, &a.value, &b.value);
        self.derivative.multiply(mode, &a.value, &b.derivative);
        let then = if mode == Mode::Replace {
            Mode::Add
        } else {
            mode
        };
        self.derivative.multiply(then, &a.derivative, &b.value);
    }

    #[inline(always)]
    fn combine<const K: usize>(&mut self, kept: f64, factors: [f64; K], terms: [&Self; K]) {
        self.value.combine(kept, factors, terms.map(|t| &t.value));
        self.derivative
            .combine(kept, factors, terms.map(|t| &t.derivative));
    }

    #[inline(always)]
    fn zero_like(&self) -> Self {
        Self {
            value: self.value.zero_like(),
            derivative: self.derivative.zero_like(),
        }
    }
}

impl<M: Square> Point for Tangent<M> {
    type Matrix = M;

    fn matrix(&self) -> &M {
        &self.value
    }

    #[inline(always)]
    fn rescale(&mut self, k: i32, t: i32) {
        self.value.scale_by_power_of_two(k * t);
        self.derivative.scale_by_power_of_two((k - 1) * t);
    }

    /// In each Aⁱ E Aʲ with i + j = m, the direction splits at most one of the factors A^Q.
    #[inline(always)]
    fn truncation<const Q: usize>(m: usize, norms: [f64; Q]) -> f64 {
        let splits = (1..Q).map(|r| norms[r - 1] * norms[Q - r - 1]);
        splits.fold(norms[Q - 1], f64::max)
            * norms[Q - 1].powi((m / Q - 1) as i32)
            * COEFFICIENTS[m]
    }
}

/// The Taylor polynomial of degree 4Q in Q + 1 products, in a form due to Sastre: with
/// Y = A^Q Σ cᵢAⁱ, it is (Y + Σ dᵢAⁱ)(Y + Σ eᵢAⁱ) + gY + Σ fᵢAⁱ, for i from 1 to Q.
///
/// `scripts/taylor_schemes.py` solves for the coefficients. None is negative, so nothing cancels
/// that would not in the series itself.
struct Scheme<const Q: usize> {
    c: [f64; Q],
    d: [f64; Q],
    e: [f64; Q],
    f: [f64; Q],
    g: f64,
}

const DEGREE_4: Scheme<1> = Scheme {
    c: [0.2041241452319315],
    d: [0.816496580927726],
    e: [0.0],
    f: [1.0],
    g: 2.449489742783178,
};
const DEGREE_8: Scheme<2> = Scheme {
    c: [0.019920476822239894, 0.004980119205559973],
    d: [0.8765009801785554, 0.07665265321119147],
    e: [0.0, 0.12255211501120747],
    f: [1.0, 0.5],
    g: 2.9743072048476265,
};
const DEGREE_12: Scheme<3> = Scheme {
    c: [
        0.0021931723165325634,
        0.0002741465395665704,
        4.569108992776174e-05,
    ],
    d: [
        1.3093238729699403,
        0.11894878523153073,
        0.021826388294580373,
    ],
    e: [0.0, 0.11462406647918726, 0.012167782611674359],
    f: [1.0, 0.5, 0.016586640008573295],
    g: 5.5174437753376075,
};

impl<const Q: usize> Scheme<Q> {
    /// Y and the two factors, from A, …, A^Q.
    #[inline(always)]
    fn parts<P: Point>(&self, powers: [&P; Q]) -> [P; 3] {
        let mut left = powers[0].zero_like();
        left.combine(0.0, self.c, powers);
        let y = powers[Q - 1].times(&left);
        drop(left);
        let (mut left, mut right) = (y.clone(), y.clone());
        left.combine(1.0, self.d, powers);
        right.combine(1.0, self.e, powers);
        [y, left, right]
    }

    /// The polynomial, from A, …, A^Q, with `linear` as the coefficient of A.
    #[inline(always)]
    fn sum<P: Point>(&self, powers: [&P; Q], linear: f64) -> P {
        let ([mut y, left, right], mut f) = (self.parts(powers), self.f);
        f[0] *= linear;
        y.combine(self.g, f, powers);
        y.multiply(Mode::Add, &left, &right);
        y
    }
}

/// A polynomial that is Taylor's through degree 21, in 5 products with A² and A³ (Sastre, Ibáñez and
/// Defez, 2019). Its three further coefficients are within 44% of Taylor's.
#[inline(always)]
fn degree_21<P: Point>(powers @ [a, a2, a3]: [&P; 3], linear: f64) -> P {
    const INNER: Scheme<3> = Scheme {
        c: [
            5.374708803114821e-05,
            4.500852739573013e-06,
            1.1616588344448808e-06,
        ],
        d: [0.941861321480635, 0.06974348269544421, 0.002005403977292901],
        e: [0.0, -0.007544837153586669, 0.0028529605127143158],
        f: [0.0, 0.13922491437697984, 0.031513827116083144],
        g: 1.8297735045004235,
    };
    const LEFT: [f64; 4] = [
        0.3112216227982407,
        -0.05394098846866401,
        -0.002269101241269351,
        1.0,
    ];
    const RIGHT: [f64; 3] = [0.6865706355662834, 1.0, 9.343851261938047];
    let rest = [
        linear,
        3.2333701630853797,
        -0.1638413114712016,
        -0.014135500993096671,
    ];
    const REST_OF_Y: f64 = -5.726379787260966;

    let [mut y, mut left, mut right] = INNER.parts(powers);
    let mut z = left.times(&right);
    z.combine(1.0, [INNER.f[1], INNER.f[2], INNER.g], [a2, a3, &y]);
    left.combine(0.0, LEFT, [a, a2, a3, &z]);
    right.combine(0.0, RIGHT, [a, &z, &y]);
    y.combine(REST_OF_Y, rest, [a, &z, a2, a3]);
    y.multiply(Mode::Add, &left, &right);
    y
}

/// exp(A/2ˢ) − I and s. A derivative is that at A/2ˢ along E itself, which is never scaled.
///
/// The degree and s follow the norms of the powers, which may be far below the powers of the norm.
#[inline(always)]
pub(crate) fn scaled_expm1<P: Point>(a: P) -> (P, i32) {
    scaled_series::<P, true>(a)
}

/// exp(A) − I − A, which keeps its relative accuracy however small A is. It is for a modest A.
pub(crate) fn exp_remainder<M: Square>(a: &M) -> M {
    let (mut remainder, s) = scaled_series::<M, false>(a.clone());
    for k in (1..=s).rev() {
        let mut f = remainder.clone();
        f.add_scaled(power_of_two(-k), a);
        remainder = remainder.times_power_of_two(1).plus_product(&f, &f);
    }
    remainder
}

/// [`scaled_expm1`], with or without the term of degree 1.
#[inline(always)]
fn scaled_series<P: Point, const LINEAR: bool>(mut a: P) -> (P, i32) {
    let linear = f64::from(LINEAR);
    let norm = a.matrix().one_norm();
    let s = halvings(norm / TRIAL_NORM, a.matrix().size());
    a.rescale(1, -s);
    let n1 = (norm * power_of_two(-s.min(f64::RANGE))).min(TRIAL_NORM);

    // A further power costs what a squaring does, and spares at least one.
    let tolerance = tolerance::<<P::Matrix as Square>::Entry>();
    if LINEAR && P::truncation(4, [n1]) <= tolerance {
        return (DEGREE_4.sum([&a], linear), s);
    }
    let a2 = a.times(&a);
    let n2 = a2.matrix().one_norm();
    // The first term that is kept, over that of degree 1, after t further halvings.
    let first = |t: i32| match LINEAR {
        true => 1.0,
        false => (n2 / n1 * power_of_two(-1 - t)).min(1.0),
    };
    if P::truncation(8, [n1, n2]) <= tolerance * first(0) {
        return (DEGREE_8.sum([&a, &a2], linear), s);
    }
    let a3 = a.times(&a2);
    let norms = [n1, n2, a3.matrix().one_norm()];
    let reaches =
        |m, t| P::truncation(m, norms) * power_of_two(-(m as i32) * t) <= tolerance * first(t);
    let suffices = |&t: &i32| norms[2] * power_of_two(-3 * t) <= LARGEST_CUBE && reaches(21, t);
    let further = (0..MOST_FURTHER).find(suffices).unwrap_or(MOST_FURTHER);
    let mut powers = [a, a2, a3];
    for (k, power) in (1..).zip(&mut powers) {
        power.rescale(k, -further);
    }
    let sum = if reaches(12, further) {
        DEGREE_12.sum(powers.each_ref(), linear)
    } else {
        degree_21(powers.each_ref(), linear)
    };
    (sum, s + further)
}
