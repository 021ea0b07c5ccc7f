//! The condition number of the exponential.

use nalgebra::{DMatrix, Dim, Matrix, Storage};

use crate::decompose::Svd;
use crate::exponential::{exp, exp_frechet};
use crate::real::{exponent, largest};
use crate::schur::Schur;
use crate::square::{Algebra, Square, norm_in_range, widened};
use crate::{Error, Real};

/// The largest dimension of the Krylov space. Up to n = 8 it holds every direction.
const MOST_STEPS: usize = 64;

/// The relative condition number of exp in the Frobenius norm,
/// κ = ‖L(A, ·)‖₂ ‖A‖_F / ‖exp(A)‖_F, where L is the derivative of
/// [`expm_frechet`](crate::expm_frechet). Rounding A may change exp(A) by a relative κε.
///
/// ‖L‖₂ comes from up to 64 Lanczos steps, in O(n³) each, so the n²×n² matrix of L is never formed.
/// It is exact up to n = 8, and converges from below beyond. κ is found even where exp(A) would
/// overflow or underflow, since a shift of A by a multiple of I leaves ‖L‖/‖exp(A)‖ as it is.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// assert!(f64::abs(expm_condition(&dmatrix![-1000.0])? - 1000.0) < 1e-12);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// [`Error::Shape`] unless A is square; [`Error::NotFinite`]; [`Error::Overflow`];
/// [`Error::NoConvergence`].
pub fn expm_condition<T: Real, D: Dim>(
    a: &Matrix<T, D, D, impl Storage<T, D, D>>,
) -> Result<T, Error> {
    norm_in_range(condition(widened(a, a.nrows())?)?)
}

fn condition(a: DMatrix<f64>) -> Result<f64, Error> {
    let (n, norm) = (a.nrows(), norm_in_range::<f64>(a.frobenius_norm())?);
    if norm == 0.0 {
        return Ok(0.0);
    }
    let size = exponent(largest(a.as_slice()));
    let t = Schur::of(a.clone().times_power_of_two(-size))?
        .t
        .times_power_of_two(size);
    let a = a.plus_identity(-t.diagonal().max()).in_range()?;

    // A start with no pattern, which no symmetry of A makes orthogonal to the worst direction.
    let mut next = DMatrix::from_fn(n, n, |i, j| ((1 + i + n * j) as f64).powi(2).sin());
    let (mut basis, mut images) = (Vec::<DMatrix<f64>>::new(), Vec::new());
    while basis.len() < MOST_STEPS.min(n * n) {
        let before = next.frobenius_norm();
        // The second pass removes what the rounding of the first leaves.
        for v in basis.iter().chain(&basis) {
            next.add_scaled(-v.dot(&next), v);
        }
        let after = next.frobenius_norm();
        if after <= 16.0 * f64::EPSILON * before {
            break;
        }
        let direction = next / after;
        let image = exp_frechet(a.clone(), direction.clone())?.1;
        images.extend_from_slice(image.as_slice());
        basis.push(direction);
        let size = exponent(largest(image.as_slice()));
        next = exp_frechet(a.transpose(), image.times_power_of_two(-size))?.1;
    }
    let gain = Svd::of(DMatrix::from_vec(n * n, basis.len(), images))?.norm();
    Ok(gain / exp(a)?.frobenius_norm() * norm)
}
