//! The Lie bracket, and the Baker–Campbell–Hausdorff series that is built from it.

use nalgebra::allocator::Allocator;
use nalgebra::{ComplexField, DefaultAllocator, Dim, Matrix, OMatrix, Storage};

use crate::real::{Format, exponent, largest};
use crate::square::{Square, argument};
use crate::{Error, Real};

/// The largest order that [`bch`] accepts. The work grows as the cube of the order.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// let x = dmatrix![1.0];
/// assert!(bch(&x, &x, MAX_BCH_ORDER).is_ok() && bch(&x, &x, MAX_BCH_ORDER + 1).is_err());
/// ```
pub const MAX_BCH_ORDER: usize = 64;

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

/// The Baker–Campbell–Hausdorff series of log(exp(X) exp(Y)), through its terms of degree `order`:
/// X + Y + ½[X, Y] + (\[X, [X, Y]\] + \[Y, [Y, X]\])/12 + ….
///
/// The terms Z₁ = X + Y, Z₂, … come from Varadarajan's recursion, in about order³/3 products:
/// (n + 1) Zₙ₊₁ = ½[X − Y, Zₙ] + Σₚ B₂ₚ/(2p)! · (the part of degree n + 1 of ad_Z²ᵖ (X + Y)),
/// where Z = Σ Zₖ and B₂ₚ is a Bernoulli number. The series converges if ‖X‖ + ‖Y‖ < ln 2.
/// Elsewhere the result is still the truncated sum, which may be far from the logarithm.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// let (e, f) = (dmatrix![0.0, 1.0; 0.0, 0.0], dmatrix![0.0, 0.0; 1.0, 0.0]);
/// assert_eq!(bch(&e, &f, 2)?, dmatrix![0.5, 1.0; 1.0, -0.5]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// [`Error::Order`] unless `order` is from 1 to [`MAX_BCH_ORDER`]; [`Error::Shape`] unless both
/// matrices are square and of one size; [`Error::NotFinite`]; [`Error::Overflow`].
pub fn bch<T: Real, D: Dim>(
    x: &Matrix<T, D, D, impl Storage<T, D, D>>,
    y: &Matrix<T, D, D, impl Storage<T, D, D>>,
    order: usize,
) -> Result<OMatrix<T, D, D>, Error>
where
    DefaultAllocator: Allocator<D, D>,
{
    order_within(order, MAX_BCH_ORDER)?;
    bch_series(&argument(x, x.nrows())?, &argument(y, x.nrows())?, order)
}

pub(crate) fn order_within(order: usize, max: usize) -> Result<(), Error> {
    if (1..=max).contains(&order) {
        Ok(())
    } else {
        Err(Error::Order { order, max })
    }
}

/// [`commutator`] without its checks.
pub(crate) fn precise_bracket<M: Square>(x: &M, y: &M) -> M {
    precise_difference([x, y], [y, x])
}

/// AB − CD, to about one and a half times the working precision if both products are of one scale.
pub(crate) fn precise_difference<M: Square>(ab: [&M; 2], cd: [&M; 2]) -> M {
    let [(ab, ab_rest), (cd, cd_rest)] = [ab, cd].map(|[a, b]| {
        let ((a_head, a_tail), (b_head, b_tail)) = (split(a), split(b));
        (
            a_head.times(&b_head),
            a_head.times(&b_tail).plus_product(&a_tail, b),
        )
    });
    ab.minus(&cd).plus(&ab_rest.minus(&cd_rest))
}

pub(crate) fn bracket<M: Square>(x: &M, y: &M) -> M {
    x.times(y).minus(&y.times(x))
}

/// A head and a tail whose sum is exactly A. The head's entries are multiples of one power of two,
/// with so few bits that a sum of 2n of their products needs no rounding.
fn split<M: Square>(a: &M) -> (M, M) {
    let bits = (M::Entry::PRECISION - 1 - exponent(a.size() as f64).max(0)) / 2;
    let shift = bits - exponent(largest(a.entries()));
    let integers = a
        .clone()
        .times_power_of_two(shift)
        .map_entries(ComplexField::trunc);
    let head = integers.times_power_of_two(-shift);
    let tail = a.clone().minus(&head);
    (head, tail)
}

fn bch_series<M: Square>(x: &M, y: &M, order: usize) -> Result<M, Error> {
    let (sum, difference) = (x.clone().plus(y), x.clone().minus(y));
    let weights = even_bernoulli_over_factorial(order / 2);
    // Every later term is a bracket with Z₂, so it inherits this accuracy if X and Y nearly commute.
    let mut z = vec![
        x.zero_like(),
        sum.clone(),
        precise_bracket(x, y).divided_by(2),
    ];
    // nested[n][j] is the part of degree n + 1 of ad_Z^j (X + Y), for 1 ≤ j ≤ n. [Z₁, X + Y] is 0.
    let mut nested = vec![vec![], vec![x.zero_like(); 2]];
    for n in 2..order {
        let mut parts = vec![x.zero_like(), bracket(&z[n], &sum)];
        parts.extend((2..=n).map(|j| {
            let terms = (1..=n + 1 - j).map(|k| bracket(&z[k], &nested[n - k][j - 1]));
            terms.fold(x.zero_like(), |part, term| part.plus(&term))
        }));
        let mut next = bracket(&difference, &z[n]).divided_by(2);
        for (&weight, part) in weights.iter().zip(parts.iter().step_by(2)).skip(1) {
            next.add_scaled(weight, part);
        }
        z.push(next.divided_by(n + 1).in_range()?);
        nested.push(parts);
    }
    z[..=order]
        .iter()
        .rev()
        .fold(x.zero_like(), M::plus)
        .in_range()
}

/// cₚ = B₂ₚ/(2p)! for p = 0, 1, …, `last` at least.
///
/// They are the Taylor coefficients of (x/2) coth(x/2), whose differential equation gives
/// (2p + 1) cₚ = −Σ cⱼ cₚ₋ⱼ over 0 < j < p. The terms share a sign, so nothing cancels.
pub(crate) fn even_bernoulli_over_factorial(last: usize) -> Vec<f64> {
    let mut c = vec![1.0, 1.0 / 12.0];
    for p in 2..=last {
        let convolution: f64 = (1..p).map(|j| c[j] * c[p - j]).sum();
        c.push(-convolution / (2 * p + 1) as f64);
    }
    c
}
