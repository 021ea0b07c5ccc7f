//! How far two exponentials are from commuting, in forms that do not cancel.
//!
//! Both measures vanish with C = [X, Y]. Their textbook forms subtract nearly equal matrices, so
//! here each is written as a linear map applied to C, unless the subtraction proves harmless.

use nalgebra::allocator::Allocator;
use nalgebra::{ComplexField, DefaultAllocator, Dim, Matrix, OMatrix, Storage};

use crate::bracket::precise_bracket;
use crate::exponential::{Exponential, exp, exp_frechet};
use crate::square::{Square, argument, norm_in_range};
use crate::taylor::{degree, halvings};
use crate::{Error, Real};

/// The order swap S = exp(X) exp(Y) − exp(Y) exp(X), which Eq 2 of Dehdarirad et al. decodes.
///
/// Keeps its relative accuracy when X and Y nearly commute, through the identity
/// S = L(Y, L(X, [X, Y])), where L is the derivative of [`expm_frechet`](crate::expm_frechet).
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// let (x, y) = (dmatrix![0.0, 1e-9; 0.0, 0.0], dmatrix![0.0, 0.0; 1e-9, 0.0]);
/// assert!((order_swap(&x, &y)? - dmatrix![1e-18, 0.0; 0.0, -1e-18]).norm() < 1e-33);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// [`Error::Shape`] unless both are square and of one size; [`Error::NotFinite`];
/// [`Error::Overflow`] if S, an exponential or their product overflows.
pub fn order_swap<T: Real, D: Dim>(
    x: &Matrix<T, D, D, impl Storage<T, D, D>>,
    y: &Matrix<T, D, D, impl Storage<T, D, D>>,
) -> Result<OMatrix<T, D, D>, Error>
where
    DefaultAllocator: Allocator<D, D>,
{
    swap(argument(x, x.nrows())?, argument(y, x.nrows())?)
}

/// The BCH deviation ‖exp(X + Y) − exp(X) exp(Y)‖_F (Dehdarirad et al., Eq 1).
///
/// Keeps its relative accuracy when X and Y nearly commute, where the formula as written cancels:
/// the difference has a Taylor series and a doubling rule of its own, both linear in [X, Y].
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// let (x, y) = (dmatrix![0.0, 1e-9; 0.0, 0.0], dmatrix![0.0, 0.0; 1e-9, 0.0]);
/// assert!(f64::abs(bch_deviation(&x, &y)? - 1e-18 / 2.0_f64.sqrt()) < 1e-33);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// [`Error::Shape`] unless both are square and of one size; [`Error::NotFinite`];
/// [`Error::Overflow`] if the result, an exponential or their product overflows.
pub fn bch_deviation<T: Real, D: Dim>(
    x: &Matrix<T, D, D, impl Storage<T, D, D>>,
    y: &Matrix<T, D, D, impl Storage<T, D, D>>,
) -> Result<T, Error>
where
    DefaultAllocator: Allocator<D, D>,
{
    let defect = product_defect(argument(x, x.nrows())?, argument(y, x.nrows())?)?;
    norm_in_range(defect.frobenius_norm())
}

/// AB − Q, unless it is more than two bits below |A||B|, the scale of AB's rounding errors.
fn harmless_difference<M: Square>(a: &M, b: &M, q: &M) -> Result<Option<M>, Error> {
    let difference = a.times(b).minus(q).in_range()?;
    let [a, b] = [a, b].map(|m| m.clone().map_entries(ComplexField::abs));
    let floor = a.divided_by(4).times(&b).frobenius_norm();
    Ok((difference.frobenius_norm() >= floor).then_some(difference))
}

fn swap<M: Square>(x: M, y: M) -> Result<M, Error> {
    let (a, b) = (exp(x.clone())?, exp(y.clone())?);
    if let Some(swap) = harmless_difference(&a, &b, &b.times(&a))? {
        return Ok(swap);
    }
    let c = precise_bracket(&x, &y);
    // Two half turns are both near −I, whatever C is. Then it is the derivatives that cancel.
    let less_its_scalar = |g: &M| {
        let scalar: f64 = (*g.entries().first()?).into();
        let rest = g.clone().plus_identity(-scalar);
        (16.0 * rest.one_norm() < scalar.abs() * c.one_norm().min(1.0)).then_some(rest)
    };
    if let Some((a, b)) = less_its_scalar(&a).zip(less_its_scalar(&b)) {
        return precise_bracket(&a, &b).in_range();
    }
    match harmless_difference(&a, &y, &y.times(&a)) {
        Ok(Some(half_way)) => Ok(exp_frechet(y, half_way)?.1),
        _ => swap_from_commutator(&x, &y, c),
    }
}

/// [exp X, exp Y] from C = [X, Y], by using [exp X, W] = L(X, [X, W]) on each side in turn.
fn swap_from_commutator<M: Square>(x: &M, y: &M, c: M) -> Result<M, Error> {
    let (_, half_way) = exp_frechet(x.clone(), c)?;
    Ok(exp_frechet(y.clone(), half_way)?.1)
}

/// M = exp(X) exp(Y) − exp(X + Y).
pub(crate) fn product_defect<M: Square>(x: M, y: M) -> Result<M, Error> {
    let z = x.clone().plus(&y).in_range()?;
    let (a, b, g) = (exp(x.clone())?, exp(y.clone())?, exp(z.clone())?);
    if let Some(defect) = harmless_difference(&a, &b, &g)? {
        return Ok(defect);
    }

    let s = halvings(x.one_norm() + y.one_norm(), 2 * x.size());
    let [x, y, z] = [x, y, z].map(|w| w.times_power_of_two(-s));
    let c = precise_bracket(&x, &y);
    let mut defect = defect_series(&x, &y, &z, &c);
    if s == 0 {
        return Ok(defect);
    }
    let mut swap = swap_from_commutator(&x, &y, c)?;
    let mut exponentials = [
        Exponential::of(x, None)?,
        Exponential::of(y, None)?,
        Exponential::of(z, None)?,
    ];
    for _ in 0..s {
        // With A, B, G the exponentials of X, Y, Z and S = AB − BA, doubling X and Y gives
        // M ← A²B² − G² = A(BM + SB) + MG, and S ← [A², B²] = BT + TB for T = AS + SA.
        let [a, b, g] = exponentials.each_ref().map(Exponential::to_matrix);
        defect = a
            .times(&b.times(&defect).plus_product(&swap, &b))
            .plus_product(&defect, &g);
        let t = a.times(&swap).plus_product(&swap, &a);
        swap = b.times(&t).plus_product(&t, &b);
        exponentials.iter_mut().try_for_each(|g| g.square(None))?;
    }
    defect.in_range()
}

/// M(1) from the Taylor series of M(h) = P(h) − exp(hZ), for ‖X‖₁ + ‖Y‖₁ ≤ 1.
///
/// P(h) = exp(hX) exp(hY) and R = [P, Y] obey P′ = XP + PY, R′ = XR + RY + CP and M′ = ZM + R.
fn defect_series<M: Square>(x: &M, y: &M, z: &M, c: &M) -> M {
    // The coefficients of h¹. M's series starts at h², so it runs two degrees past exp's.
    let (mut p, mut r, mut m) = (z.clone(), c.clone(), z.zero_like());
    let mut sum = z.zero_like();
    for k in 2..=degree::<M::Entry>(x.one_norm() + y.one_norm()) + 2 {
        m = z.times(&m).plus(&r).divided_by(k);
        r = x
            .times(&r)
            .plus_product(&r, y)
            .plus_product(c, &p)
            .divided_by(k);
        p = x.times(&p).plus_product(&p, y).divided_by(k);
        sum = sum.plus(&m);
    }
    sum
}
