//! The adjoint actions ad and Ad, and the derivative of exp in the algebra, which is a series in ad.

use nalgebra::allocator::Allocator;
use nalgebra::{DMatrix, DefaultAllocator, Dim, Matrix, OMatrix, Storage};

use crate::basis::Basis;
use crate::bracket::{bracket, even_bernoulli_over_factorial};
use crate::decompose::inverse;
use crate::exponential::{Exponential, exp, exp_frechet};
use crate::square::{Algebra, Square, narrowed, widened};
use crate::taylor::halvings;
use crate::triangular::{Block, decouple, sylvester};
use crate::{Error, Real};

/// The largest n for an n²×n² result, which then takes 800 MB in `f64`.
const LARGEST_OPERATOR: usize = 100;

/// The even terms of z/(eᶻ − 1) that matter for |z| ≤ 1. They fall by (2π)² each.
const BERNOULLI_TERMS: usize = 11;

/// How far apart the real parts of coupled eigenvalues may be in [`dexp_inverse`]. Its Sylvester
/// equations magnify their rounding by the exponential of half of that.
const WIDEST_CLUSTER: f64 = 6.0;

/// The n²×n² matrix ad_X = X ⊗ I − I ⊗ Xᵀ, which takes vec(Y) to vec([X, Y]). vec is row-major.
///
/// [`commutator`](crate::commutator) applies it without forming it, and
/// [`LieAlgebra::ad`](crate::LieAlgebra::ad) gives it in a basis of generators.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// let weights = ad(&Matrix2::new(1.0, 0.0, 0.0, -1.0))?.diagonal();
/// assert_eq!(weights, dvector![0.0, 2.0, -2.0, 0.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// [`Error::Shape`] unless X is square; [`Error::Size`] above 100×100; [`Error::NotFinite`];
/// [`Error::Overflow`].
pub fn ad<T: Real, D: Dim>(
    x: &Matrix<T, D, D, impl Storage<T, D, D>>,
) -> Result<DMatrix<T>, Error> {
    let x = widened(x, operator_size(x.nrows())?)?;
    let identity = x.zero_like().plus_identity(1.0);
    (x.kronecker(&identity) - identity.kronecker(&x.transpose()))
        .map(T::nearest)
        .in_range()
}

/// The n²×n² matrix Ad_G = G ⊗ G⁻ᵀ, which takes vec(Y) to vec(G Y G⁻¹). vec is row-major.
///
/// [`conjugate`] applies it without forming it.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// let weights = group_ad(&Matrix2::new(2.0, 0.0, 0.0, 0.5))?.diagonal();
/// assert_eq!(weights, dvector![1.0, 4.0, 0.25, 1.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// As for [`ad`], and [`Error::Singular`].
#[doc(alias = "Ad")]
pub fn group_ad<T: Real, D: Dim>(
    g: &Matrix<T, D, D, impl Storage<T, D, D>>,
) -> Result<DMatrix<T>, Error> {
    let g = widened(g, operator_size(g.nrows())?)?;
    g.kronecker(&inverse(&g)?.transpose())
        .map(T::nearest)
        .in_range()
}

/// Ad_G Y = G Y G⁻¹.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// let e = Matrix2::new(0.0, 1.0, 0.0, 0.0);
/// assert_eq!(conjugate(&Matrix2::new(2.0, 0.0, 0.0, 0.5), &e)?, e * 4.0);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// [`Error::Shape`] unless both are square and of one size; [`Error::NotFinite`];
/// [`Error::Singular`]; [`Error::Overflow`].
pub fn conjugate<T: Real, D: Dim>(
    g: &Matrix<T, D, D, impl Storage<T, D, D>>,
    y: &Matrix<T, D, D, impl Storage<T, D, D>>,
) -> Result<OMatrix<T, D, D>, Error>
where
    DefaultAllocator: Allocator<D, D>,
{
    let (wide, y) = (widened(g, g.nrows())?, widened(y, g.nrows())?);
    narrowed(&conjugated(&wide, &y)?, g)
}

/// The right-trivialised derivative of exp: dexp_X(Y) = L(X, Y) exp(−X) = Σ ad_Xᵏ Y/(k + 1)!.
///
/// This is the left Jacobian of robotics. The left-trivialised exp(−X) L(X, Y) is dexp_{−X}(Y).
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// // [H, E] = E, so the series is (e − 1) E.
/// let (h, e) = (Matrix2::new(0.5, 0.0, 0.0, -0.5), Matrix2::new(0.0, 1.0, 0.0, 0.0));
/// assert!((dexp(&h, &e)? - e * 1.0_f64.exp_m1()).norm() < 1e-15);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// [`Error::Shape`] unless both are square and of one size; [`Error::NotFinite`];
/// [`Error::Overflow`] if the result overflows, or exp(±X) does once X's trace is taken out.
pub fn dexp<T: Real, D: Dim>(
    x: &Matrix<T, D, D, impl Storage<T, D, D>>,
    y: &Matrix<T, D, D, impl Storage<T, D, D>>,
) -> Result<OMatrix<T, D, D>, Error>
where
    DefaultAllocator: Allocator<D, D>,
{
    let (centred, y) = (traceless(widened(x, x.nrows())?)?, widened(y, x.nrows())?);
    narrowed(&apply_dexp(centred, y)?, x)
}

/// The W with [`dexp`]_X(W) = Y. For small X it is Σ B_k ad_Xᵏ Y/k!, with Bernoulli's numbers B_k.
///
/// It holds beyond that series' radius of 2π, wherever no two eigenvalues of X differ by a
/// multiple of 2πi other than 0. Near those poles the result is large and ill-conditioned.
/// Each halving of X costs one Sylvester equation, as dexp_{2X} = ½(1 + Ad_{exp X}) dexp_X.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// let (h, e) = (Matrix2::new(0.5, 0.0, 0.0, -0.5), Matrix2::new(0.0, 1.0, 0.0, 0.0));
/// assert!((dexp_inverse(&h, &e)? - e / 1.0_f64.exp_m1()).norm() < 1e-15);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// As for [`dexp`]; [`Error::Singular`] at a pole; [`Error::NoConvergence`].
pub fn dexp_inverse<T: Real, D: Dim>(
    x: &Matrix<T, D, D, impl Storage<T, D, D>>,
    y: &Matrix<T, D, D, impl Storage<T, D, D>>,
) -> Result<OMatrix<T, D, D>, Error>
where
    DefaultAllocator: Allocator<D, D>,
{
    let (centred, y) = (traceless(widened(x, x.nrows())?)?, widened(y, x.nrows())?);
    narrowed(&solve_dexp(centred, y)?, x)
}

fn conjugated(g: &DMatrix<f64>, y: &DMatrix<f64>) -> Result<DMatrix<f64>, Error> {
    Ok(g.times(y).times(&inverse(g)?))
}

fn apply_dexp(x: DMatrix<f64>, y: DMatrix<f64>) -> Result<DMatrix<f64>, Error> {
    let back = exp(-&x)?;
    Ok(exp_frechet(x, y)?.1.times(&back))
}

fn solve_dexp(x: DMatrix<f64>, y: DMatrix<f64>) -> Result<DMatrix<f64>, Error> {
    let halvings = |x: &DMatrix<f64>| halvings(2.0 * x.frobenius_norm(), 2 * x.size());
    if halvings(&x) == 0 {
        return Ok(bernoulli_series(&x, y));
    }
    let mut basis = Basis::balancing(&x);
    let [mut t, _] = basis.triangularise(basis.apply(&x))?;
    let blocks = Block::all(&t);
    if let Some(vectors) = decouple(&mut t, &blocks, WIDEST_CLUSTER)? {
        basis.change(vectors)?;
    }
    let s = halvings(&t);
    let t = t.times_power_of_two(-s);
    let mut w = bernoulli_series(&t, basis.apply(&y));
    let mut exponential = Exponential::of(t, None)?;
    for level in 0..s {
        if level > 0 {
            exponential.square(None)?;
        }
        // (1 + Ad_G) W′ = 2W is G W′ + W′ G = 2WG.
        let g = exponential.to_matrix();
        w = sylvester(&g, &blocks, w.times(&g))?
            .times_power_of_two(1)
            .in_range()?;
    }
    Ok(basis.undo(&w))
}

/// Σ B_k ad_Xᵏ Y/k!, for ‖X‖_F ≤ ½.
fn bernoulli_series(x: &DMatrix<f64>, y: DMatrix<f64>) -> DMatrix<f64> {
    let (mut power, mut sum) = (y.clone(), bracket(x, &y) * -0.5);
    for &weight in &even_bernoulli_over_factorial(BERNOULLI_TERMS)[1..] {
        power = bracket(x, &bracket(x, &power));
        sum.add_scaled(weight, &power);
    }
    sum.plus(&y)
}

/// X less the mean of its eigenvalues, which has the same ad and a tamer exponential.
fn traceless(x: DMatrix<f64>) -> Result<DMatrix<f64>, Error> {
    let mean = (x.diagonal() / x.nrows() as f64).sum();
    x.plus_identity(-mean).in_range()
}

fn operator_size(size: usize) -> Result<usize, Error> {
    let max = LARGEST_OPERATOR;
    if size <= max {
        Ok(size)
    } else {
        Err(Error::Size { size, max })
    }
}
