//! The matrix exponential and its derivative, by scaling and squaring.

use faer::Accum;
use nalgebra::allocator::Allocator;
use nalgebra::{DefaultAllocator, Dim, Matrix, OMatrix, Storage, one, zero};

use crate::real::Format;
use crate::square::{Algebra, Square, all_finite, argument};
use crate::taylor::{degree, expm1_series, halvings};
use crate::{Error, Real};

/// The exponential exp(A) = Σ Aᵏ/k!.
///
/// Sums the Taylor series of A/2ˢ and squares it s times. The identity is held apart while
/// squaring, so small entries beside huge ones survive the scaling.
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
/// [`Error::Shape`] unless A is square; [`Error::NotFinite`]; [`Error::Overflow`].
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
/// # Errors
/// [`Error::Shape`] unless A is square; [`Error::NotFinite`]; [`Error::Overflow`].
pub fn expm1<T: Real, D: Dim>(
    a: &Matrix<T, D, D, impl Storage<T, D, D>>,
) -> Result<OMatrix<T, D, D>, Error>
where
    DefaultAllocator: Allocator<D, D>,
{
    Ok(Exponential::of(argument(a, a.nrows())?)?.minus_identity())
}

/// The pair exp(A), L(A, E), where L(A, E) = d/dh exp(A + hE) at h = 0 is the Fréchet derivative.
///
/// Differentiates each step of [`expm`]. The scaling depends on A alone, so E may be of any size.
///
/// # Errors
/// [`Error::Shape`] unless both are square and of one size; [`Error::NotFinite`];
/// [`Error::Overflow`] if either result overflows.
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

/// [`expm`] of a finite matrix.
pub(crate) fn exp<M: Square>(a: M) -> Result<M, Error> {
    Ok(Exponential::of(a)?.into_matrix())
}

/// [`expm_frechet`] at a finite matrix.
pub(crate) fn exp_frechet<M: Square>(a: M, e: M) -> Result<(M, M), Error> {
    let s = halvings(a.one_norm(), a.size());
    let value = a.times_power_of_two(-s);
    let m = degree::<M::Entry>(value.one_norm()) + 1;
    let series = expm1_series(
        Tangent {
            value,
            derivative: e,
        },
        m,
    );
    let (mut g, mut l) = (Exponential::from_expm1(series.value), series.derivative);
    for _ in 0..s {
        // L(2A, E) = G L/2 + L/2 G. E is never scaled, so it cannot underflow.
        let (matrix, half) = (g.to_matrix(), l.times_power_of_two(-1));
        l = matrix.times(&half).plus_product(&half, &matrix);
        g.square()?;
    }
    Ok((g.into_matrix(), l.in_range()?))
}

/// An exponential held as D + F, where D is diagonal with entries 0 or 1.
///
/// Adding a 1 to a small diagonal entry of F would round it away, and squaring would magnify the
/// loss. So D starts as I, and hands a 1 over to F only when that entry of D + F has fallen below
/// ½, after which it is keeping them apart that would cancel.
pub(crate) struct Exponential<M: Square> {
    d: Vec<M::Entry>,
    f: M,
}

impl<M: Square> Exponential<M> {
    fn of(a: M) -> Result<Self, Error> {
        let s = halvings(a.one_norm(), a.size());
        let mut g = Self::of_small(a.times_power_of_two(-s));
        for _ in 0..s {
            g.square()?;
        }
        Ok(g)
    }

    /// exp(A), for ‖A‖₁ ≤ 1.
    pub fn of_small(a: M) -> Self {
        let m = degree::<M::Entry>(a.one_norm());
        Self::from_expm1(expm1_series(a, m))
    }

    fn from_expm1(f: M) -> Self {
        Self {
            d: vec![one(); f.size()],
            f,
        }
    }

    /// Turns exp(A) into exp(2A), by F ← F² + DF + FD.
    pub fn square(&mut self) -> Result<(), Error> {
        for (d, f) in self.d.iter_mut().zip(self.f.diagonal_mut()) {
            if *d + *f < Format::nearest(0.5) {
                *f += std::mem::replace(d, zero());
            }
        }
        let (mut next, n) = (self.f.times(&self.f), self.d.len().max(1));
        let columns = next
            .entries_mut()
            .chunks_mut(n)
            .zip(self.f.entries().chunks(n));
        for ((sums, column), &d_j) in columns.zip(&self.d) {
            for ((sum, &f), &d_i) in sums.iter_mut().zip(column).zip(&self.d) {
                *sum += (d_i + d_j) * f;
            }
        }
        self.f = next;
        all_finite(self.f.entries(), Error::Overflow)
    }

    pub fn to_matrix(&self) -> M {
        plus_diagonal(self.f.clone(), self.d.iter().copied())
    }

    fn into_matrix(self) -> M {
        plus_diagonal(self.f, self.d)
    }

    fn minus_identity(self) -> M {
        plus_diagonal(self.f, self.d.into_iter().map(|d| d - one()))
    }
}

fn plus_diagonal<M: Square>(mut a: M, diagonal: impl IntoIterator<Item = M::Entry>) -> M {
    a.diagonal_mut()
        .zip(diagonal)
        .for_each(|(entry, d)| *entry += d);
    a
}

/// A + εE with ε² = 0. A polynomial p takes it to p(A) + ε·(the derivative of p at A along E).
#[derive(Clone)]
struct Tangent<M> {
    value: M,
    derivative: M,
}

impl<M: Algebra> Algebra for Tangent<M> {
    fn multiply(&mut self, mode: Accum, a: &Self, b: &Self) {
        self.value.multiply(mode, &a.value, &b.value);
        self.derivative.multiply(mode, &a.value, &b.derivative);
        self.derivative
            .multiply(Accum::Add, &a.derivative, &b.value);
    }

    fn add_scaled(&mut self, factor: f64, other: &Self) {
        self.value.add_scaled(factor, &other.value);
        self.derivative.add_scaled(factor, &other.derivative);
    }

    fn zero_like(&self) -> Self {
        Self {
            value: self.value.zero_like(),
            derivative: self.derivative.zero_like(),
        }
    }
}
