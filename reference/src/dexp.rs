//! The derivative of exp in the algebra, which is a series in ad, and its inverse.

use nalgebra::allocator::Allocator;
use nalgebra::{DMatrix, DefaultAllocator, Dim, Matrix, OMatrix, Storage};

use crate::arguments::{narrowed, widened};
use crate::basis::Basis;
use crate::bch::BERNOULLI;
use crate::bracket::bracket;
use crate::exponential::{Exponential, exp, exp_frechet};
use crate::kernel::Mode;
use crate::real::power_of_two;
use crate::square::{Algebra, Square};
use crate::taylor::{halvings, tolerance};
use crate::triangular::{Block, decouple, sylvester};
use crate::{Error, Real};

/// How far apart the real parts of coupled eigenvalues may be in [`dexp_inverse`]. Its Sylvester
/// equations magnify their rounding by the exponential of half of that.
const WIDEST_CLUSTER: f64 = 6.0;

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
/// Past ‖X‖₂ ≈ 2, each halving of X costs one Sylvester equation, as
/// dexp_{2X} = ½(1 + Ad_{exp X}) dexp_X.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// let (h, e) = (Matrix2::new(0.5, 0.0, 0.0, -0.5), Matrix2::new(0.0, 1.0, 0.0, 0.0));
/// assert!((dexp_inverse(&h, &e)? - e / 1.0_f64.exp_m1()).norm() < 1e-15);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// As for [`dexp`]; [`Error::Singular`] exactly at a pole; [`Error::NoConvergence`].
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

fn apply_dexp(x: DMatrix<f64>, y: DMatrix<f64>) -> Result<DMatrix<f64>, Error> {
    let back = exp(-&x)?;
    Ok(exp_frechet(x, y)?.1.times(&back))
}

fn solve_dexp(x: DMatrix<f64>, y: DMatrix<f64>) -> Result<DMatrix<f64>, Error> {
    if x.spectral_bound() <= 2.0 {
        return Ok(bernoulli_series(&x, y));
    }
    let mut basis = Basis::balancing(&x);
    let [mut t, _] = basis.triangularise(basis.apply(&x))?;
    let blocks = Block::all(&t);
    if let Some(vectors) = decouple(&mut t, &blocks, WIDEST_CLUSTER)? {
        basis.change(vectors)?;
    }
    let s = halvings(t.spectral_bound(), t.size());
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

/// Σ B_k ad_Xᵏ Y/k!, for ‖X‖₂ ≤ 2, where each even term is below half of the one before.
fn bernoulli_series(x: &DMatrix<f64>, y: DMatrix<f64>) -> DMatrix<f64> {
    // The powers of ad X/4 do not grow.
    let x = x.clone().times_power_of_two(-2);
    let negligible = tolerance::<f64>() * y.frobenius_norm().min(f64::MAX);
    let (mut odd, mut even) = (bracket(&x, &y), y.zero_like());
    let mut sum = &odd * -2.0;
    let apply = |to: &mut DMatrix<f64>, from: &DMatrix<f64>| {
        to.multiply(Mode::Replace, &x, from);
        to.multiply(Mode::Subtract, from, &x);
    };
    for (p, c) in (1..).zip(&BERNOULLI[1..]) {
        let weight = c * power_of_two(4 * p);
        apply(&mut even, &odd);
        sum.add_scaled(weight, &even);
        if weight.abs() * even.frobenius_norm() <= negligible {
            break;
        }
        apply(&mut odd, &even);
    }
    sum.plus(&y)
}

/// X less the mean of its eigenvalues, which has the same ad and a tamer exponential.
fn traceless(x: DMatrix<f64>) -> Result<DMatrix<f64>, Error> {
    let mean = (x.diagonal() / x.nrows() as f64).sum();
    x.plus_identity(-mean).in_range()
}
