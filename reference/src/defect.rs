//! How far two exponentials are from commuting, in forms that do not cancel.
//!
//! Both measures vanish with C = [X, Y]. Their textbook forms subtract nearly equal matrices, so
//! here the terms that they share are left out beforehand. Where the rest still cancels, each is
//! written as a linear map applied to C.

use nalgebra::allocator::Allocator;
use nalgebra::{ComplexField, DefaultAllocator, Dim, Matrix, OMatrix, Storage};

use crate::arguments::{argument, norm_in_range};
use crate::basis::MODEST_NORM;
use crate::bracket::precise_bracket;
use crate::exponential::{Exponential, exp, exp_apart, exp_frechet};
use crate::kernel::vectorised;
use crate::real::{root_of_squares, sum_of_squares};
use crate::square::Square;
use crate::taylor::{exp_remainder, halvings, tolerance};
use crate::{Error, Real};

/// Up to this ‖X‖ + ‖Y‖, the defect's series is tried without scaling.
const WIDEST_SERIES: f64 = 4.0;

/// At that norm, the series needs no more.
const HIGHEST_DEGREE: usize = 40;

/// Has the usual case compiled here. Other crates then share it, as they do any generic function that
/// is never inlined.
#[cfg(not(test))]
const _: () = {
    type M = nalgebra::DMatrix<f64>;
    #[used]
    static DEFECT: fn(M, M) -> Result<M, Error> = product_defect;
    #[used]
    static SWAP: fn(M, M) -> Result<[M; 3], Error> = exponentials_and_swap;
};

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
    let [_, _, swap] = exponentials_and_swap(argument(x, x.nrows())?, argument(y, x.nrows())?)?;
    Ok(swap)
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

/// The size of the terms of AB, to which its rounding errors are proportional: √Σ (a_ik b_kj)².
fn spread<M: Square>(a: &M, b: &M) -> f64 {
    let n = a.size();
    let squares = vectorised(
        n,
        #[inline(always)]
        || {
            let mut rows = vec![0.0; n];
            for j in 0..n {
                for (sum, &x) in rows.iter_mut().zip(&b.entries()[j * n..][..n]) {
                    *sum += f64::powi(x.into(), 2);
                }
            }
            let mut sum = 0.0;
            for (k, row) in rows.iter().enumerate() {
                sum += sum_of_squares(&a.entries()[k * n..][..n]) * row;
            }
            sum
        },
    );
    root_of_squares(squares).unwrap_or_else(|| {
        let [a, b] = [a, b].map(|m| m.clone().map_entries(ComplexField::abs));
        a.times(&b).frobenius_norm().min(f64::MAX)
    })
}

/// The scale of the rounding errors in a computation: the largest thing that it has formed.
#[derive(Default)]
struct Rounding(f64);

impl Rounding {
    fn of<M: Square>(&mut self, result: M) -> M {
        self.0 = self.0.max(result.frobenius_norm());
        result
    }

    fn product<M: Square>(&mut self, a: &M, b: &M) -> M {
        self.0 = self.0.max(spread(a, b));
        self.of(a.times(b))
    }

    /// exp(A) − I − A.
    fn remainder<M: Square>(&mut self, a: &M) -> M {
        self.0 = self.0.max(spread(a, a) / 2.0);
        self.of(exp_remainder(a))
    }

    /// The worst error so far, carried through a later factor that may magnify it; or this step's
    /// own, of norm `fresh`, if that is larger.
    fn follow<M: Square>(&mut self, error: &M, factor: &M, fresh: f64) -> M {
        let carried = self.of(error.times(factor));
        if carried.frobenius_norm() >= fresh {
            return carried;
        }
        let entry = fresh / (error.size() as f64).sqrt();
        error.zero_like().plus_identity(entry)
    }

    /// A difference, unless it has lost more than two bits.
    fn spares<M: Square>(&self, difference: M) -> Result<Option<M>, Error> {
        let difference = difference.in_range()?;
        Ok((difference.frobenius_norm() >= self.0 / 4.0).then_some(difference))
    }
}

/// AB − BA, unless it cancels.
fn harmless_bracket<M: Square>(a: &M, b: &M) -> Result<Option<M>, Error> {
    let mut rounding = Rounding::default();
    let difference = rounding.product(a, b).minus_product(b, a);
    rounding.spares(difference)
}

/// exp(X), exp(Y) and their [`order_swap`].
#[inline(never)]
pub(crate) fn exponentials_and_swap<M: Square>(x: M, y: M) -> Result<[M; 3], Error> {
    let (a, b) = (exp_apart(x.clone())?, exp_apart(y.clone())?);
    let swap = match harmless_bracket(&a.0, &b.0)? {
        Some(swap) => swap,
        None => cancelling_swap(x, y, &a, &b)?,
    };
    Ok([a.0.plus_identity(a.1), b.0.plus_identity(b.1), swap])
}

fn cancelling_swap<M: Square>(x: M, y: M, a: &(M, f64), b: &(M, f64)) -> Result<M, Error> {
    let c = precise_bracket(&x, &y);
    // Two half turns are both near −I, whatever C is. Then it is the derivatives that cancel.
    let less_its_scalar = |(g, apart): &(M, f64)| {
        let first: f64 = (*g.entries().first()?).into();
        let rest = g.clone().plus_identity(-first);
        (16.0 * rest.one_norm() < (first + apart).abs() * c.one_norm().min(1.0)).then_some(rest)
    };
    if let Some((a, b)) = less_its_scalar(a).zip(less_its_scalar(b)) {
        return precise_bracket(&a, &b).in_range();
    }
    match harmless_bracket(&a.0, &y) {
        Ok(Some(half_way)) => Ok(exp_frechet(y, half_way)?.1),
        _ => swap_from_commutator(&x, &y, c),
    }
}

/// [exp X, exp Y] from C = [X, Y], by using [exp X, W] = L(X, [X, W]) on each side in turn.
fn swap_from_commutator<M: Square>(x: &M, y: &M, c: M) -> Result<M, Error> {
    let (_, half_way) = exp_frechet(x.clone(), c)?;
    Ok(exp_frechet(y.clone(), half_way)?.1)
}

/// The kth of the X in a product of exponentials.
pub(crate) type Steps<'a, M> = &'a dyn Fn(usize) -> Result<M, Error>;

/// exp(X₁) ⋯ exp(X_m) − exp(X₁ + … + X_m) as a difference, unless that cancels. m is at least 1.
#[inline(never)]
pub(crate) fn harmless_defect<M: Square>(m: usize, step: Steps<M>) -> Result<Option<M>, Error> {
    let mut rounding = Rounding::default();
    if let Some(defect) = defect_of_remainders(m, step, &mut rounding)? {
        // Whole exponentials round less only if they are smaller than these remainders.
        let identity = (defect.size() as f64).sqrt();
        match rounding.spares(defect)? {
            None if rounding.0 >= identity => {}
            verdict => return Ok(verdict),
        }
    }
    let (mut rounding, mut chord) = (Rounding::default(), step(0)?);
    let (mut product, mut error) = (exp(chord.clone())?, chord.zero_like());
    for k in 1..m {
        let x = step(k)?;
        chord = chord.plus(&x).in_range()?;
        let g = exp(x)?;
        if m > 2 {
            error = rounding.follow(&error, &g, spread(&product, &g));
        }
        product = rounding.product(&product, &g);
    }
    rounding.spares(product.minus(&exp(chord)?))
}

/// That difference with I + X₁ + … + X_m left out of both sides, if every step and sum is modest.
fn defect_of_remainders<M: Square>(
    m: usize,
    step: Steps<M>,
    rounding: &mut Rounding,
) -> Result<Option<M>, Error> {
    let (modest, mut chord) = (|x: &M| x.one_norm() <= MODEST_NORM, step(0)?);
    if !modest(&chord) {
        return Ok(None);
    }
    // The product so far is I + chord + rest.
    let (mut rest, mut error) = (rounding.remainder(&chord), chord.zero_like());
    for k in 1..m {
        let x = step(k)?;
        let next = chord.clone().plus(&x);
        if !(modest(&x) && modest(&next) && rest.is_finite()) {
            return Ok(None);
        }
        let tail = rounding.remainder(&x);
        let (a, b) = (chord.plus(&rest), x.plus(&tail));
        let mixed = rounding.product(&a, &b);
        rest.combine(1.0, [1.0, 1.0], [&mixed, &tail]);
        if m > 2 {
            let fresh = spread(&a, &b).max(rest.frobenius_norm());
            error = rounding.follow(&error, &b.plus_identity(1.0), fresh);
        }
        (rest, chord) = (rounding.of(rest), next);
    }
    Ok(Some(rest.minus(&rounding.remainder(&chord))))
}

/// M = exp(X) exp(Y) − exp(X + Y).
#[inline(never)]
pub(crate) fn product_defect<M: Square>(x: M, y: M) -> Result<M, Error> {
    match harmless_defect(2, &|k| Ok([&x, &y][k].clone()))? {
        Some(defect) => Ok(defect),
        None => defect_from_commutator(x, y),
    }
}

/// That M, with every term linear in C. It is the faster way for modest X and Y that nearly commute.
#[inline(never)]
pub(crate) fn defect_from_commutator<M: Square>(x: M, y: M) -> Result<M, Error> {
    let mut norm = x.one_norm() + y.one_norm();
    if norm > 1.0 {
        norm = norm.min(x.spectral_bound() + y.spectral_bound());
    }
    if norm <= WIDEST_SERIES {
        let (defect, largest_term) = defect_series(&x, &y, &precise_bracket(&x, &y), norm);
        if norm <= 1.0 || 2.0 * defect.frobenius_norm() >= largest_term {
            return Ok(defect);
        }
    }
    let s = halvings(norm, 2 * x.size());
    let [x, y] = [x, y].map(|w| w.times_power_of_two(-s));
    let (z, c) = (x.clone().plus(&y), precise_bracket(&x, &y));
    let (mut defect, _) = defect_series(&x, &y, &c, 1.0);
    let mut swap = swap_from_commutator(&x, &y, c)?;
    let [a, b, g] = [x, y, z].map(|w| Exponential::of(w, None));
    let mut exponentials = [a?, b?, g?];
    for doublings_left in (0..s).rev() {
        // With A, B, G the exponentials of X, Y, Z and S = AB − BA, doubling X and Y gives
        // M ← A²B² − G² = A(BM + SB) + MG, and S ← [A², B²] = BT + TB for T = AS + SA.
        let [a, b, g] = exponentials.each_ref().map(Exponential::to_matrix);
        defect = a
            .times(&b.times(&defect).plus_product(&swap, &b))
            .plus_product(&defect, &g);
        if doublings_left == 0 {
            break;
        }
        let t = a.times(&swap).plus_product(&swap, &a);
        swap = b.times(&t).plus_product(&t, &b);
        exponentials.iter_mut().try_for_each(|g| g.square(None))?;
    }
    defect.in_range()
}

/// M(1) from the Taylor series of M(h) = exp(hX) exp(hY) − exp(hZ), and the norm of its largest term.
/// `norm` bounds ‖X‖ + ‖Y‖.
///
/// With Q = [exp(hZ), Y] and W = C exp(hZ), it obeys M′ = XM + MY + Q and Q′ = ZQ + W.
fn defect_series<M: Square>(x: &M, y: &M, c: &M, norm: f64) -> (M, f64) {
    let z = x.clone().plus(y);
    // The coefficients of h² in M, h¹ in Q and h⁰ in W.
    let (mut m, mut q, mut w) = (c.clone().divided_by(2), c.clone(), c.clone());
    let (mut sum, first) = (z.zero_like(), m.clone());
    let mut largest_term = first.frobenius_norm();
    let negligible = tolerance::<M::Entry>() * largest_term / 8.0;
    for k in 3..=HIGHEST_DEGREE {
        w = w.times(&z).divided_by(k - 2);
        q = z.times(&q).plus(&w).divided_by(k - 1);
        m = x.times(&m).plus_product(&m, y).plus(&q).divided_by(k);
        sum = sum.plus(&m);
        let ([m, q, w], k) = ([&m, &q, &w].map(M::frobenius_norm), k as f64);
        largest_term = largest_term.max(m);
        // A bound on the next term.
        if norm * (m + (q + w / (k - 1.0)) / k) / (k + 1.0) <= negligible {
            break;
        }
    }
    (sum.plus(&first), largest_term)
}
