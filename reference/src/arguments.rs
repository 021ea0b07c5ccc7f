//! The way in and out of each public function: the checks of its arguments, and their copies.

use std::borrow::Cow;

use nalgebra::allocator::Allocator;
use nalgebra::{DMatrix, DefaultAllocator, Dim, Matrix, OMatrix, Storage};

use crate::square::Square;
use crate::{Error, Real};

/// The entries column by column, copied only if they do not lie that way.
#[inline(always)]
pub(crate) fn entries<T: Real, R: Dim, C: Dim>(
    a: &Matrix<T, R, C, impl Storage<T, R, C>>,
) -> Cow<'_, [T]> {
    if a.data.is_contiguous() {
        // SAFETY: nothing lies between the entries.
        return Cow::Borrowed(unsafe { a.data.as_slice_unchecked() });
    }
    let mut copy = Vec::with_capacity(a.len());
    for j in 0..a.ncols() {
        copy.extend((0..a.nrows()).map(|i| a[(i, j)]));
    }
    Cow::Owned(copy)
}

/// A copy of dynamic size.
pub(crate) fn dynamic<T: Real, R: Dim, C: Dim>(
    a: &Matrix<T, R, C, impl Storage<T, R, C>>,
) -> DMatrix<T> {
    DMatrix::from_vec(a.nrows(), a.ncols(), entries(a).into_owned())
}

/// An owned copy of an argument, which must be n×n and finite.
#[inline(always)]
pub(crate) fn argument<T: Real, D: Dim>(
    a: &Matrix<T, D, D, impl Storage<T, D, D>>,
    n: usize,
) -> Result<OMatrix<T, D, D>, Error>
where
    DefaultAllocator: Allocator<D, D>,
{
    same_shape((n, n), a.shape())?;
    let (rows, columns) = a.shape_generic();
    finite(OMatrix::from_column_slice_generic(
        rows,
        columns,
        &entries(a),
    ))
}

#[inline(always)]
fn finite<M: Square>(argument: M) -> Result<M, Error> {
    argument.in_range().map_err(|_| Error::NotFinite)
}

/// An [`argument`] in `f64`, for the functions that decompose it.
pub(crate) fn widened<T: Real, D: Dim>(
    a: &Matrix<T, D, D, impl Storage<T, D, D>>,
    n: usize,
) -> Result<DMatrix<f64>, Error> {
    same_shape((n, n), a.shape())?;
    let owned = entries(a).into_owned();
    finite(DMatrix::from_vec(
        n,
        n,
        owned.into_iter().map(Into::into).collect(),
    ))
}

/// A result in the number type and the size of the argument `like`, unless it has overflowed.
pub(crate) fn narrowed<T: Real, D: Dim>(
    result: &DMatrix<f64>,
    like: &Matrix<T, D, D, impl Storage<T, D, D>>,
) -> Result<OMatrix<T, D, D>, Error>
where
    DefaultAllocator: Allocator<D, D>,
{
    let (rows, columns) = like.shape_generic();
    let narrow = result.as_slice().iter().map(|&x| T::nearest(x));
    OMatrix::from_iterator_generic(rows, columns, narrow).in_range()
}

#[inline]
pub(crate) fn same_shape(expected: (usize, usize), found: (usize, usize)) -> Result<(), Error> {
    if found == expected {
        Ok(())
    } else {
        Err(Error::Shape { expected, found })
    }
}

#[inline(always)]
pub(crate) fn all_finite<T: Real, E>(xs: &[T], otherwise: E) -> Result<(), E> {
    // `&` in place of `&&` lets the loop be vectorised.
    let finite = xs.iter().fold(true, |finite, x| finite & x.is_finite());
    if finite { Ok(()) } else { Err(otherwise) }
}

/// A norm in the caller's number type, unless it has overflowed.
pub(crate) fn norm_in_range<T: Real>(norm: f64) -> Result<T, Error> {
    let norm = T::nearest(norm);
    all_finite(&[norm], Error::Overflow).map(|()| norm)
}

pub(crate) fn order_within(order: usize, max: usize) -> Result<(), Error> {
    if (1..=max).contains(&order) {
        Ok(())
    } else {
        Err(Error::Order { order, max })
    }
}

pub(crate) fn size_within(size: usize, max: usize) -> Result<usize, Error> {
    if size <= max {
        Ok(size)
    } else {
        Err(Error::Size { size, max })
    }
}
