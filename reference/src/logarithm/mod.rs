//! The real principal logarithm and its derivative, by inverse scaling and squaring.

mod series;

use std::f64::consts::LN_2;

use nalgebra::allocator::Allocator;
use nalgebra::{DMatrix, DefaultAllocator, Dim, Matrix, OMatrix, Storage};

use self::series::{InverseSquaring, RADIUS, TERMS};
use crate::arguments::{narrowed, widened};
use crate::basis::Basis;
use crate::real::{exponent, largest};
use crate::square::Square;
use crate::{Error, Real};

/// The real principal logarithm: the X with exp(X) = A whose eigenvalues have imaginary parts
/// in (−π, π).
///
/// Balances A, and takes square roots of its real Schur form until 2 atanh((A − I)/(A + I))
/// converges fast. The Schur form's own rounding is then measured and taken out, to first order.
/// Near I the series is summed at once. The work is in `f64` for either type.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// let quarter_turn = Matrix2::new(0.0, -1.0, 1.0, 0.0);
/// assert_eq!(logm(&quarter_turn)?, quarter_turn * std::f64::consts::FRAC_PI_2);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// [`Error::Shape`] unless A is square; [`Error::NotFinite`]; [`Error::NoLogarithm`] if an
/// eigenvalue is in (−∞, 0], or within rounding of it; [`Error::Overflow`];
/// [`Error::NoConvergence`] if the QR iteration stalls.
pub fn logm<T: Real, D: Dim>(
    a: &Matrix<T, D, D, impl Storage<T, D, D>>,
) -> Result<OMatrix<T, D, D>, Error>
where
    DefaultAllocator: Allocator<D, D>,
{
    narrowed(&Logarithm::of(widened(a, a.nrows())?)?.value, a)
}

/// The pair log A, L_log(A, E), where L_log(A, E) = d/dh log(A + hE) at h = 0.
///
/// The derivative is the inverse of [`expm_frechet`](crate::expm_frechet)'s at log A. It comes from
/// differentiating each step of [`logm`].
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// let (log, derivative) = logm_frechet(&dmatrix![4.0], &dmatrix![1.0])?;
/// assert!((log[0] - 4.0_f64.ln()).abs() < 1e-15 && (derivative[0] - 0.25).abs() < 1e-15);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// As for [`logm`], and [`Error::Shape`] unless E is of A's size.
#[expect(
    clippy::type_complexity,
    reason = "an alias would hide a plain pair of matrices"
)]
pub fn logm_frechet<T: Real, D: Dim>(
    a: &Matrix<T, D, D, impl Storage<T, D, D>>,
    e: &Matrix<T, D, D, impl Storage<T, D, D>>,
) -> Result<(OMatrix<T, D, D>, OMatrix<T, D, D>), Error>
where
    DefaultAllocator: Allocator<D, D>,
{
    let (point, e) = (widened(a, a.nrows())?, widened(e, a.nrows())?);
    let log = Logarithm::of(point)?;
    Ok((narrowed(&log.value, a)?, narrowed(&log.derivative(e)?, a)?))
}

/// The adjoint L*_log(A, G) = L_log(Aᵀ, G) of [`logm_frechet`]'s derivative.
///
/// If G is the gradient of a loss by log A, this is its gradient by A.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// // The gradient of tr log A = ln det A is A⁻ᵀ.
/// let gradient = logm_adjoint(&Matrix2::new(1.0, 3.0, 0.0, 1.0), &Matrix2::identity())?;
/// assert!((gradient - Matrix2::new(1.0, 0.0, -3.0, 1.0)).norm() < 1e-14);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// As for [`logm_frechet`].
pub fn logm_adjoint<T: Real, D: Dim>(
    a: &Matrix<T, D, D, impl Storage<T, D, D>>,
    g: &Matrix<T, D, D, impl Storage<T, D, D>>,
) -> Result<OMatrix<T, D, D>, Error>
where
    DefaultAllocator: Allocator<D, D>,
{
    let (point, g) = (widened(a, a.nrows())?, widened(g, a.nrows())?);
    narrowed(
        &Logarithm::of(point)?.derivative(g.transpose())?.transpose(),
        a,
    )
}

/// log A, and the steps from A to it: A/2^`shift` is T in the `basis`.
struct Logarithm {
    value: DMatrix<f64>,
    shift: i32,
    basis: Basis,
    log_t: InverseSquaring,
}

impl Logarithm {
    fn of(a: DMatrix<f64>) -> Result<Self, Error> {
        // Only as far as keeps sums and products in range, since small eigenvalues may underflow.
        let size = exponent(largest(a.as_slice()));
        let shift = if size < -400 {
            size
        } else {
            (size - 1000).max(0)
        };
        let a = a.times_power_of_two(-shift);
        let mut basis = Basis::balancing(&a);
        let b = basis.apply(&a);

        let f = b.clone().plus_identity(-1.0);
        let (log, log_t) = if f.one_norm() <= RADIUS {
            let log_t = InverseSquaring::near_identity(f)?;
            (log_t.value(), log_t)
        } else {
            let [t, r] = basis.triangularise(b)?;
            let log_t = InverseSquaring::triangular(&t).map_err(on_the_cut)?;
            (corrected(&log_t, r).map_err(on_the_cut)?, log_t)
        };
        let value = basis.undo(&log).plus_identity(f64::from(shift) * LN_2);
        Ok(Self {
            value,
            shift,
            basis,
            log_t,
        })
    }

    fn derivative(&self, e: DMatrix<f64>) -> Result<DMatrix<f64>, Error> {
        let size = exponent(largest(e.as_slice()));
        let e = self.basis.apply(&e.times_power_of_two(-size));
        let l = self.log_t.derivative(e, TERMS)?;
        Ok(self.basis.undo(&l).times_power_of_two(size - self.shift))
    }
}

/// Two eigenvalues of a principal root sum to zero only if their squares are on the negative axis.
fn on_the_cut(error: Error) -> Error {
    if error == Error::Singular {
        Error::NoLogarithm
    } else {
        error
    }
}

/// log(T + R), to first order in R.
///
/// If T + R is singular, the correction's trace tr(T⁻¹R) is near −1. If R merges a pair of
/// eigenvalues on the negative axis, the correction is about half of the logarithm.
fn corrected(log_t: &InverseSquaring, r: DMatrix<f64>) -> Result<DMatrix<f64>, Error> {
    let log = log_t.value().in_range()?;
    if r.iter().all(|&x| x == 0.0) {
        return Ok(log);
    }
    // A correction of the last digits needs few of its own.
    let correction = log_t.derivative(r, 1)?;
    if correction.trace().abs() < 0.5 && correction.frobenius_norm() < log.frobenius_norm() / 8.0 {
        Ok(log.plus(&correction))
    } else {
        Err(Error::NoLogarithm)
    }
}
