//! The Lie bracket, at three levels of care.

use nalgebra::allocator::Allocator;
use nalgebra::{ComplexField, DefaultAllocator, Dim, Matrix, OMatrix, Storage};

use crate::arguments::argument;
use crate::real::{Format, exponent, largest, power_of_two};
use crate::square::Square;
use crate::{Error, Real};

/// The commutator [X, Y] = XY − YX, to about one and a half times the working precision.
///
/// X and Y are split into tails and heads so short that the heads' products are exact. Rounding
/// then touches only the tails' share, and nearly commuting matrices keep some 23 more bits in
/// `f64` than the formula as written leaves them.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// let (e, f) = (dmatrix![0.0, 1.0; 0.0, 0.0], dmatrix![0.0, 0.0; 1.0, 0.0]);
/// assert_eq!(commutator(&e, &f)?, dmatrix![1.0, 0.0; 0.0, -1.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// [`Error::Shape`] unless both are square and of one size; [`Error::NotFinite`];
/// [`Error::Overflow`] if XY, YX or their difference overflows.
pub fn commutator<T: Real, D: Dim>(
    x: &Matrix<T, D, D, impl Storage<T, D, D>>,
    y: &Matrix<T, D, D, impl Storage<T, D, D>>,
) -> Result<OMatrix<T, D, D>, Error>
where
    DefaultAllocator: Allocator<D, D>,
{
    precise_bracket(&argument(x, x.nrows())?, &argument(y, x.nrows())?).in_range()
}

/// XY − YX as it is written.
#[inline]
pub(crate) fn bracket<M: Square>(x: &M, y: &M) -> M {
    x.times(y).minus_product(y, x)
}

/// The [`bracket`], or the [`precise_bracket`] where that has cancelled: where it is below a quarter
/// of a product of random matrices. `norms` is ‖X‖_F ‖Y‖_F.
pub(crate) fn careful_bracket<M: Square>(x: &M, y: &M, norms: f64) -> M {
    let plain = bracket(x, y);
    if 4.0 * (x.size() as f64).sqrt() * plain.frobenius_norm() >= norms {
        plain
    } else {
        precise_bracket(x, y)
    }
}

/// [`commutator`] without its checks.
pub(crate) fn precise_bracket<M: Square>(x: &M, y: &M) -> M {
    let (x, y) = (Split::of(x), Split::of(y));
    Split::difference([&x, &y], [&y, &x])
}

/// AB − CD, to about one and a half times the working precision if both products are of one scale.
pub(crate) fn precise_difference<M: Square>(ab: [&M; 2], cd: [&M; 2]) -> M {
    Split::difference(ab.map(Split::of).each_ref(), cd.map(Split::of).each_ref())
}

/// A head and a tail whose sum is exactly the whole. The head's entries are multiples of one power
/// of two, with so few bits that a sum of 2n of their products needs no rounding.
struct Split<'a, M> {
    whole: &'a M,
    head: M,
    tail: M,
}

impl<'a, M: Square> Split<'a, M> {
    fn of(whole: &'a M) -> Self {
        let bits = (M::Entry::PRECISION - 1 - exponent(whole.size() as f64).max(0)) / 2;
        // 2^shift may be out of range, but its two halves are not.
        let shift = (bits - exponent(largest(whole.entries()))).min(2 * M::Entry::RANGE);
        let halves = |k: i32| [k / 2, k - k / 2].map(|k| M::Entry::nearest(power_of_two(k)));
        let ([a, b], [c, d]) = (halves(shift), halves(-shift));
        let head = whole
            .clone()
            .map_entries(move |x| (x * a * b).trunc() * c * d);
        let tail = whole.clone().minus(&head);
        Self { whole, head, tail }
    }

    fn difference([a, b]: [&Self; 2], [c, d]: [&Self; 2]) -> M {
        let rest = |a: &Self, b: &Self| a.head.times(&b.tail).plus_product(&a.tail, b.whole);
        let rests = rest(a, b).minus(&rest(c, d));
        let exact = a.head.times(&b.head).minus_product(&c.head, &d.head);
        exact.plus(&rests)
    }
}
