//! The condition number of the exponential.

use nalgebra::{DMatrix, Dim, Matrix, Storage};

use crate::arguments::{norm_in_range, widened};
use crate::exponential::{exp, exp_frechet};
use crate::real::{exponent, largest, times_power_of_two};
use crate::schur::Schur;
use crate::square::{Algebra, Square};
use crate::tridiagonal::Tridiagonal;
use crate::{Error, Real};

/// The largest dimension of the Krylov space. Up to n = 8 it holds every direction.
const MOST_STEPS: usize = 64;

/// Beyond n = 8, the search ends once this many steps have gained nothing but rounding.
const PATIENCE: usize = 4;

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
    let norm = norm_in_range::<f64>(a.frobenius_norm())?;
    if norm == 0.0 {
        return Ok(0.0);
    }
    let size = exponent(largest(a.as_slice()));
    let t = Schur::of(a.clone().times_power_of_two(-size))?
        .t
        .times_power_of_two(size);
    let a = a.plus_identity(-t.diagonal().max()).in_range()?;
    Ok(derivative_norm(&a)? / exp(a)?.frobenius_norm() * norm)
}

/// ‖L(A, ·)‖₂, by Lanczos's method on L*L.
fn derivative_norm(a: &DMatrix<f64>) -> Result<f64, Error> {
    let (n, transpose) = (a.nrows(), a.transpose());
    // A start with no pattern, which no symmetry of A makes orthogonal to the worst direction.
    let mut next = DMatrix::from_fn(n, n, |i, j| ((1 + i + n * j) as f64).powi(2).sin());
    let steps = MOST_STEPS.min(n * n);
    // L*L in the basis, with L taken over 2^size.
    let (mut basis, mut form) = (Vec::<DMatrix<f64>>::new(), Tridiagonal::default());
    let (mut size, mut earlier) = (0, 0.0);
    for k in 0..steps {
        if steps < n * n && k > 0 && k % PATIENCE == 0 {
            let gain = form.largest_singular_value();
            if gain <= std::mem::replace(&mut earlier, gain) * (1.0 + 4.0 * f64::EPSILON) {
                break;
            }
        }
        let before = next.frobenius_norm();
        // The first pass is Lanczos's own, and the second removes what its rounding leaves.
        for v in basis[k.saturating_sub(2)..].iter().chain(&basis) {
            next.add_scaled(-v.dot(&next), v);
        }
        let after = next.frobenius_norm();
        if after <= 16.0 * f64::EPSILON * before {
            break;
        }
        let direction = next / after;
        let image = exp_frechet(a.clone(), direction.clone())?.1;
        if k == 0 {
            size = exponent(largest(image.as_slice()));
        }
        let image = image.times_power_of_two(-size);
        form.push(
            if k == 0 { 0.0 } else { after },
            image.frobenius_norm().powi(2),
        );
        basis.push(direction);
        next = exp_frechet(transpose.clone(), image)?
            .1
            .times_power_of_two(-size);
    }
    Ok(times_power_of_two(form.largest_singular_value(), size))
}
