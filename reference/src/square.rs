//! The arithmetic of square matrices that the algorithms are written in.

use nalgebra::allocator::Allocator;
use nalgebra::{DefaultAllocator, Dim, OMatrix};

use crate::arguments::all_finite;
use crate::kernel::{Mode, Product, reduced, vectorised};
use crate::real::{euclidean_norm, exponent, largest, scale_by_power_of_two, times_power_of_two};
use crate::{Error, Real};

/// An associative algebra over the reals: enough to evaluate a polynomial.
pub(crate) trait Algebra: Clone {
    /// Brings a·b to `self`.
    fn multiply(&mut self, mode: Mode, a: &Self, b: &Self);

    /// Sets `self` to `kept`·`self` + Σ factorᵢ·termᵢ in one pass, adding the first term last.
    fn combine<const K: usize>(&mut self, kept: f64, factors: [f64; K], terms: [&Self; K]);

    /// Adds `factor` times `other`.
    fn add_scaled(&mut self, factor: f64, other: &Self) {
        self.combine(1.0, [factor], [other]);
    }

    /// The zero of this size.
    fn zero_like(&self) -> Self;

    /// `self` · `other`.
    #[inline(always)]
    fn times(&self, other: &Self) -> Self {
        let mut product = self.zero_like();
        product.multiply(Mode::Replace, self, other);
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

    fn transposed(&self) -> Self;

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

    fn plus_identity(mut self, factor: f64) -> Self {
        let factor: Self::Entry = nalgebra::convert(factor);
        self.diagonal_mut().for_each(|x| *x += factor);
        self
    }

    fn plus_product(mut self, a: &Self, b: &Self) -> Self {
        self.multiply(Mode::Add, a, b);
        self
    }

    fn minus_product(mut self, a: &Self, b: &Self) -> Self {
        self.multiply(Mode::Subtract, a, b);
        self
    }

    fn map_entries(mut self, f: impl Fn(Self::Entry) -> Self::Entry) -> Self {
        vectorised(
            self.size(),
            #[inline(always)]
            || self.entries_mut().iter_mut().for_each(|x| *x = f(*x)),
        );
        self
    }

    fn divided_by(self, divisor: usize) -> Self {
        let divisor: Self::Entry = nalgebra::convert(divisor as f64);
        self.map_entries(move |x| x / divisor)
    }

    #[inline(always)]
    fn scale_by_power_of_two(&mut self, k: i32) {
        if k != 0 {
            vectorised(
                self.size(),
                #[inline(always)]
                || scale_by_power_of_two(self.entries_mut(), k),
            );
        }
    }

    #[inline(always)]
    fn times_power_of_two(mut self, k: i32) -> Self {
        self.scale_by_power_of_two(k);
        self
    }

    /// ‖·‖₁, the largest sum of magnitudes down a column, of a finite matrix. It may be infinite.
    #[inline(always)]
    fn one_norm(&self) -> f64 {
        let n = self.size();
        vectorised(
            n,
            #[inline(always)]
            || {
                let mut norm = 0.0;
                for j in 0..n {
                    let sum = reduced(&self.entries()[j * n..][..n], f64::abs, |sum, x| sum + x);
                    norm = if sum > norm { sum } else { norm };
                }
                norm
            },
        )
    }

    #[inline(always)]
    fn is_finite(&self) -> bool {
        vectorised(
            self.size(),
            #[inline(always)]
            || all_finite(self.entries(), ()).is_ok(),
        )
    }

    fn frobenius_norm(&self) -> f64 {
        euclidean_norm(self.entries())
    }

    /// A bound on ‖·‖₂ in two products: the 8-norm of the singular values. It may be infinite.
    fn spectral_bound(&self) -> f64 {
        let size = exponent(largest(self.entries()));
        let a = self.clone().times_power_of_two(-size);
        let square = a.transposed().times(&a);
        times_power_of_two(square.times(&square).frobenius_norm().sqrt().sqrt(), size)
    }

    /// This result, unless it has overflowed. Inputs are finite, so a NaN is an overflow too.
    #[inline(always)]
    fn in_range(self) -> Result<Self, Error> {
        if self.is_finite() {
            Ok(self)
        } else {
            Err(Error::Overflow)
        }
    }
}

/// [`Algebra::combine`] on the entries of n×n matrices.
#[inline(always)]
pub(crate) fn combine<T: Real, const K: usize>(
    n: usize,
    out: &mut [T],
    kept: T,
    factors: [T; K],
    terms: [&[T]; K],
) {
    vectorised(
        n,
        #[inline(always)]
        move || {
            let terms = terms.map(|term| &term[..out.len()]);
            for i in 0..out.len() {
                let add = |sum, k: usize| sum + factors[k] * terms[k][i];
                out[i] = (0..K).rev().fold(kept * out[i], add);
            }
        },
    );
}

impl<T: Real, D: Dim> Algebra for OMatrix<T, D, D>
where
    DefaultAllocator: Allocator<D, D>,
{
    #[inline(always)]
    fn multiply(&mut self, mode: Mode, a: &Self, b: &Self) {
        let (n, out, a, b) = (
            self.nrows(),
            self.as_mut_slice(),
            a.as_slice(),
            b.as_slice(),
        );
        match n {
            2 => Product { n, out, mode, a, b }.unrolled::<2>(),
            3 => Product { n, out, mode, a, b }.unrolled::<3>(),
            _ => T::gemm(n, out, mode, a, b),
        }
    }

    #[inline(always)]
    fn combine<const K: usize>(&mut self, kept: f64, factors: [f64; K], terms: [&Self; K]) {
        let (n, out) = (self.nrows(), self.as_mut_slice());
        let (kept, factors) = (T::nearest(kept), factors.map(T::nearest));
        combine(n, out, kept, factors, terms.map(Self::as_slice));
    }

    #[inline(always)]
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

    fn transposed(&self) -> Self {
        self.transpose()
    }
}
