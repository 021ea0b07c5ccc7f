//! The matrix exponential and its derivative, by scaling and squaring.

use nalgebra::allocator::Allocator;
use nalgebra::{DefaultAllocator, Dim, Matrix, OMatrix, Storage, one, zero};

use crate::arguments::argument;
use crate::basis::{Alarm, MODEST_NORM, in_safe_basis};
use crate::kernel::vectorised;
use crate::real::{Format, power_of_two};
use crate::square::Square;
use crate::taylor::{Tangent, scaled_expm1};
use crate::{Error, Real};

/// The exponential exp(A) = Σ Aᵏ/k!.
///
/// Sums the Taylor series of A/2ˢ and squares it s times. The identity is held apart while
/// squaring, so small entries beside huge ones survive the scaling. Where they would underflow, A is
/// balanced first. Where the squares cancel, as they do far from normality, A's Schur form is used.
///
/// ```
/// use lievae_reference::{expm, nalgebra::Matrix2};
///
/// let turn = expm(&Matrix2::new(0.0, -0.5, 0.5, 0.0_f32))?;
/// assert!((turn[(1, 0)] - 0.5_f32.sin()).abs() < f32::EPSILON);
/// # Ok::<(), lievae_reference::Error>(())
/// ```
///
/// # Errors
/// [`Error::Shape`] unless A is square; [`Error::NotFinite`]; [`Error::Overflow`];
/// [`Error::NoConvergence`] if the QR iteration stalls.
pub fn expm<T: Real, D: Dim>(
    a: &Matrix<T, D, D, impl Storage<T, D, D>>,
) -> Result<OMatrix<T, D, D>, Error>
where
    DefaultAllocator: Allocator<D, D>,
{
    exp(argument(a, a.nrows())?)
}

/// exp(A) − I, which keeps its relative accuracy however small A is.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// assert_eq!(expm1(&dmatrix![1e-30])?, dmatrix![1e-30]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// As for [`expm`].
pub fn expm1<T: Real, D: Dim>(
    a: &Matrix<T, D, D, impl Storage<T, D, D>>,
) -> Result<OMatrix<T, D, D>, Error>
where
    DefaultAllocator: Allocator<D, D>,
{
    exp_minus(argument(a, a.nrows())?, one())
}

/// The pair exp(A), L(A, E), where L(A, E) = d/dh exp(A + hE) at h = 0 is the Fréchet derivative.
///
/// Differentiates each step of [`expm`]. The scaling depends on A alone, so E may be of any size.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// let (e, f) = (dmatrix![0.0, 1.0; 0.0, 0.0], dmatrix![0.0, 0.0; 1.0, 0.0]);
/// let (g, l) = expm_frechet(&e, &f)?;
/// assert_eq!(g, dmatrix![1.0, 1.0; 0.0, 1.0]);
/// assert!((l - dmatrix![0.5, 1.0 / 6.0; 1.0, 0.5]).norm() < 1e-15);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// As for [`expm`]; [`Error::Shape`] unless E is of A's size; [`Error::Overflow`] if either result
/// overflows.
#[expect(
    clippy::type_complexity,
    reason = "an alias would hide a plain pair of matrices"
)]
pub fn expm_frechet<T: Real, D: Dim>(
    a: &Matrix<T, D, D, impl Storage<T, D, D>>,
    e: &Matrix<T, D, D, impl Storage<T, D, D>>,
) -> Result<(OMatrix<T, D, D>, OMatrix<T, D, D>), Error>
where
    DefaultAllocator: Allocator<D, D>,
{
    exp_frechet(argument(a, a.nrows())?, argument(e, a.nrows())?)
}

/// The adjoint L*(A, G) = L(Aᵀ, G) of [`expm_frechet`]'s derivative: ⟨G, L(A, E)⟩ = ⟨L*(A, G), E⟩.
///
/// If G is the gradient of a loss by exp(A), this is its gradient by A.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// // The gradient of tr exp(A) is exp(A)ᵀ.
/// let a = Matrix2::new(0.1, 0.7, -0.2, 0.3);
/// assert!((expm_adjoint(&a, &Matrix2::identity())? - expm(&a)?.transpose()).norm() < 1e-15);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// As for [`expm_frechet`].
pub fn expm_adjoint<T: Real, D: Dim>(
    a: &Matrix<T, D, D, impl Storage<T, D, D>>,
    g: &Matrix<T, D, D, impl Storage<T, D, D>>,
) -> Result<OMatrix<T, D, D>, Error>
where
    DefaultAllocator: Allocator<D, D>,
{
    Ok(exp_frechet(argument(a, a.nrows())?.transpose(), argument(g, a.nrows())?)?.1)
}

/// [`expm`] of a finite matrix.
pub(crate) fn exp<M: Square>(a: M) -> Result<M, Error> {
    exp_minus(a, zero())
}

/// exp(A) − cI and c, where c is 1 if the squarings have held the whole identity apart, and else 0.
#[inline(never)]
pub(crate) fn exp_apart<M: Square>(a: M) -> Result<(M, f64), Error> {
    if a.one_norm() > MODEST_NORM {
        return Ok((exp(a)?, 0.0));
    }
    let g = Exponential::of(a, None)?;
    Ok(match g.d {
        None => (g.f, 1.0),
        Some(_) => (g.to_matrix(), 0.0),
    })
}

/// exp(A) − shift·I.
#[inline(never)]
fn exp_minus<M: Square>(a: M, shift: M::Entry) -> Result<M, Error> {
    let [g] = in_safe_basis(
        [a],
        #[inline(always)]
        move |[a], alarm| {
            let g = Exponential::of(a, alarm)?;
            Ok([shifted(g.f, &g.d, shift)])
        },
    )?;
    Ok(g)
}

/// [`expm_frechet`] at a finite matrix.
#[inline(never)]
pub(crate) fn exp_frechet<M: Square>(a: M, e: M) -> Result<(M, M), Error> {
    let [g, l] = in_safe_basis(
        [a, e],
        #[inline(always)]
        |[value, derivative], alarm| {
            let (series, s) = scaled_expm1(Tangent { value, derivative });
            let mut g = Exponential::from_expm1(series.value);
            let mut l = series.derivative;
            for _ in 0..s {
                // L(2A, E) = G L/2 + L/2 G. E is never scaled, so it cannot underflow.
                let (matrix, half) = (g.to_matrix(), l.times_power_of_two(-1));
                l = matrix.times(&half).plus_product(&half, &matrix);
                g.square(alarm)?;
            }
            Ok([shifted(g.f, &g.d, zero()), l.in_range()?])
        },
    )?;
    Ok((g, l))
}

/// An exponential held as D + F, where D is diagonal with entries 0 or 1.
///
/// Adding a 1 to a small diagonal entry of F would round it away, and squaring would magnify the
/// loss. So D starts as I, and hands a 1 over to F only when that entry of D + F has fallen below
/// ½, after which it is keeping them apart that would cancel.
pub(crate) struct Exponential<M: Square> {
    /// `None` while D is I.
    d: Option<Vec<M::Entry>>,
    f: M,
}

impl<M: Square> Exponential<M> {
    #[inline(always)]
    pub fn of(a: M, alarm: Alarm) -> Result<Self, Error> {
        let (f, s) = scaled_expm1(a);
        let mut g = Self::from_expm1(f);
        for _ in 0..s {
            g.square(alarm)?;
        }
        Ok(g)
    }

    fn from_expm1(f: M) -> Self {
        Self { d: None, f }
    }

    /// Turns exp(A) into exp(2A), by F ← F² + DF + FD.
    #[inline(always)]
    pub fn square(&mut self, alarm: Alarm) -> Result<(), Error> {
        let (n, half) = (self.f.size(), M::Entry::nearest(0.5));
        if self.d.is_none() && self.f.diagonal_mut().any(|f| *f < -half) {
            self.d = Some(vec![one(); n]);
        }
        let next = match &mut self.d {
            None => {
                let mut next = self.f.times(&self.f);
                next.add_scaled(2.0, &self.f);
                next
            }
            Some(d) => {
                for (d, f) in d.iter_mut().zip(self.f.diagonal_mut()) {
                    if *d + *f < half {
                        *f += std::mem::replace(d, zero());
                    }
                }
                let mut next = self.f.times(&self.f);
                vectorised(
                    n,
                    #[inline(always)]
                    || {
                        let columns = next
                            .entries_mut()
                            .chunks_mut(n)
                            .zip(self.f.entries().chunks(n));
                        for ((sums, column), &d_j) in columns.zip(&*d) {
                            for ((sum, &f), &d_i) in sums.iter_mut().zip(column).zip(&*d) {
                                *sum += (d_i + d_j) * f;
                            }
                        }
                    },
                );
                next
            }
        };
        let next = next.in_range()?;
        if let Some(alarm) = alarm {
            alarm.set(alarm.get() || self.cancels(&next));
        }
        self.f = next;
        Ok(())
    }

    /// Whether ‖|F||F|‖₁ exceeds the square's norm by 4 times the √n that random signs account for.
    #[inline(never)]
    fn cancels(&self, next: &M) -> bool {
        let (f, n, size) = (&self.f, next.size(), |&x: &M::Entry| f64::abs(x.into()));
        let has_ones = self.d.as_ref().is_none_or(|d| d.contains(&one()));
        let least = power_of_two(if has_ones { 0 } else { -M::Entry::RANGE });
        let limit = 4.0 * (n as f64).sqrt() * next.one_norm().max(least);
        f.one_norm().powi(2) > limit && {
            let columns = || f.entries().chunks(n).map(|column| column.iter().map(size));
            let sums: Vec<f64> = columns().map(Iterator::sum).collect();
            columns().any(|column| column.zip(&sums).map(|(x, sum)| x * sum).sum::<f64>() > limit)
        }
    }

    #[inline(always)]
    pub fn to_matrix(&self) -> M {
        shifted(self.f.clone(), &self.d, zero())
    }
}

/// F + (D − shift·I).
#[inline(always)]
fn shifted<M: Square>(mut f: M, d: &Option<Vec<M::Entry>>, shift: M::Entry) -> M {
    let n = f.size();
    for i in 0..n {
        f.entries_mut()[i * (n + 1)] += d.as_ref().map_or(one(), |d| d[i]) - shift;
    }
    f
}
