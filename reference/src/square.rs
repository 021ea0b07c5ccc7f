//! The arithmetic of square matrices that the algorithms are written in, and the checks around it.

use faer::Accum;
use nalgebra::allocator::Allocator;
use nalgebra::{DefaultAllocator, Dim, Matrix, OMatrix, Storage};

use crate::real::{euclidean_norm, scale_by_power_of_two};
use crate::{Error, Real};

/// Up to this size nalgebra multiplies in place, by loops that unroll. Above it faer's kernels do.
const LARGEST_INLINE_PRODUCT: usize = 5;

/// An associative algebra over the reals: enough to evaluate a polynomial.
pub(crate) trait Algebra: Clone {
    /// Sets `self` to a·b, or adds a·b to it.
    fn multiply(&mut self, mode: Accum, a: &Self, b: &Self);

    /// Adds `factor` times `other`.
    fn add_scaled(&mut self, factor: f64, other: &Self);

    /// The zero of this size.
    fn zero_like(&self) -> Self;

    /// `self` · `other`.
    fn times(&self, other: &Self) -> Self {
        let mut product = self.zero_like();
        product.multiply(Accum::Replace, self, other);
        product
    }
}

/// An owned square matrix. It stands for `OMatrix<T, D, D>` and the bounds that come with it.
pub(crate) trait Square: Algebra {
    type Entry: Real;

    /// The number of rows.
    fn size(&self) -> usize;

    /// The entries, column by column.
    fn entries(&self) -> &[Self::Entry];

    fn entries_mut(&mut self) -> &mut [Self::Entry];

    fn diagonal_mut(&mut self) -> impl Iterator<Item = &mut Self::Entry> {
        let stride = self.size() + 1;
        self.entries_mut().iter_mut().step_by(stride)
    }

    fn plus(mut self, other: &Self) -> Self {
        self.add_scaled(1.0, other);
        self
    }

    fn minus(mut self, other: &Self) -> Self {
        self.add_scaled(-1.0, other);
        self
    }

    fn plus_product(mut self, a: &Self, b: &Self) -> Self {
        self.multiply(Accum::Add, a, b);
        self
    }

    fn map_entries(mut self, f: impl Fn(Self::Entry) -> Self::Entry) -> Self {
        self.entries_mut().iter_mut().for_each(|x| *x = f(*x));
        self
    }

    fn divided_by(self, divisor: usize) -> Self {
        let divisor: Self::Entry = nalgebra::convert(divisor as f64);
        self.map_entries(|x| x / divisor)
    }

    fn times_power_of_two(mut self, k: i32) -> Self {
        scale_by_power_of_two(self.entries_mut(), k);
        self
    }

    /// ‖·‖₁, the largest sum of magnitudes down a column. It may be infinite.
    fn one_norm(&self) -> f64 {
        let sum = |column: &[Self::Entry]| column.iter().map(|&x| f64::abs(x.into())).sum();
        self.entries()
            .chunks(self.size().max(1))
            .map(sum)
            .fold(0.0, f64::max)
    }

    fn frobenius_norm(&self) -> f64 {
        euclidean_norm(self.entries())
    }

    /// This result, unless it has overflowed. Inputs are finite, so a NaN is an overflow too.
    fn in_range(self) -> Result<Self, Error> {
        all_finite(self.entries(), Error::Overflow).map(|()| self)
    }
}

impl<T: Real, D: Dim> Algebra for OMatrix<T, D, D>
where
    DefaultAllocator: Allocator<D, D>,
{
    fn multiply(&mut self, mode: Accum, a: &Self, b: &Self) {
        let n = self.nrows();
        if n > LARGEST_INLINE_PRODUCT {
            T::gemm(n, self.as_mut_slice(), mode, a.as_slice(), b.as_slice());
        } else {
            let kept = if mode == Accum::Add {
                T::one()
            } else {
                T::zero()
            };
            self.gemm(T::one(), a, b, kept);
        }
    }

    fn add_scaled(&mut self, factor: f64, other: &Self) {
        let factor = T::nearest(factor);
        for (sum, &x) in self.as_mut_slice().iter_mut().zip(other.as_slice()) {
            *sum += factor * x;
        }
    }

    fn zero_like(&self) -> Self {
        let (rows, columns) = self.shape_generic();
        Self::zeros_generic(rows, columns)
    }
}

impl<T: Real, D: Dim> Square for OMatrix<T, D, D>
where
    DefaultAllocator: Allocator<D, D>,
{
    type Entry = T;

    fn size(&self) -> usize {
        self.nrows()
    }

    fn entries(&self) -> &[T] {
        self.as_slice()
    }

    fn entries_mut(&mut self) -> &mut [T] {
        self.as_mut_slice()
    }
}

/// An owned copy of an argument, which must be n×n and finite.
pub(crate) fn argument<T: Real, D: Dim>(
    a: &Matrix<T, D, D, impl Storage<T, D, D>>,
    n: usize,
) -> Result<OMatrix<T, D, D>, Error>
where
    DefaultAllocator: Allocator<D, D>,
{
    same_shape((n, n), a.shape())?;
    let owned = a.clone_owned();
    all_finite(owned.as_slice(), Error::NotFinite).map(|()| owned)
}

pub(crate) fn same_shape(expected: (usize, usize), found: (usize, usize)) -> Result<(), Error> {
    if found == expected {
        Ok(())
    } else {
        Err(Error::Shape { expected, found })
    }
}

pub(crate) fn all_finite<T: Real>(xs: &[T], otherwise: Error) -> Result<(), Error> {
    // `&` in place of `&&` lets the loop be vectorised.
    let finite = xs.iter().fold(true, |finite, x| finite & x.is_finite());
    if finite { Ok(()) } else { Err(otherwise) }
}

/// A norm in the caller's number type, unless it has overflowed.
pub(crate) fn norm_in_range<T: Real>(norm: f64) -> Result<T, Error> {
    let norm = T::nearest(norm);
    all_finite(&[norm], Error::Overflow).map(|()| norm)
}
