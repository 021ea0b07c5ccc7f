//! Lists of generators: their sums, and their entries as the columns of one matrix.

use nalgebra::allocator::Allocator;
use nalgebra::{DMatrix, DefaultAllocator, Dim, Matrix, OMatrix, Storage};

use crate::arguments::{all_finite, entries, same_shape, widened};
use crate::square::{Square, combine};
use crate::{Error, Real};

const NONE: Error = Error::Generator { index: 0, count: 0 };

/// Σ t_j A_j.
pub(crate) fn algebra_element<T: Real, D: Dim>(
    generators: &[Matrix<T, D, D, impl Storage<T, D, D>>],
    t: &[T],
) -> Result<OMatrix<T, D, D>, Error>
where
    DefaultAllocator: Allocator<D, D>,
{
    let (size, _) = generators.first().ok_or(NONE)?.shape_generic();
    let n = size.value();
    same_shape((generators.len(), 1), (t.len(), 1))?;
    all_finite(t, Error::NotFinite)?;
    generators
        .iter()
        .try_for_each(|a| same_shape((n, n), a.shape()))?;
    let mut sum = OMatrix::zeros_generic(size, size);
    let ((fours, rest), (t_fours, t_rest)) = (generators.as_chunks::<4>(), t.as_chunks::<4>());
    for (four, &t) in fours.iter().zip(t_fours) {
        let four = four.each_ref().map(entries);
        combine(
            n,
            sum.as_mut_slice(),
            T::one(),
            t,
            four.each_ref().map(AsRef::as_ref),
        );
    }
    for (a, &t) in rest.iter().zip(t_rest) {
        combine(n, sum.as_mut_slice(), T::one(), [t], [&entries(a)]);
    }
    // A NaN or an infinity in a generator shows in the sum, even where t_j is 0.
    sum.in_range().or_else(|overflow| {
        all_widened(generators)?;
        Err(overflow)
    })
}

/// At least one generator, each [`widened`].
pub(crate) fn all_widened<T: Real, D: Dim>(
    generators: &[Matrix<T, D, D, impl Storage<T, D, D>>],
) -> Result<Vec<DMatrix<f64>>, Error> {
    let n = generators.first().ok_or(NONE)?.nrows();
    generators.iter().map(|a| widened(a, n)).collect()
}

/// The matrix that has the entries of an n×n matrix in each column.
pub(crate) fn as_columns(
    n: usize,
    matrices: impl ExactSizeIterator<Item = DMatrix<f64>>,
) -> DMatrix<f64> {
    let count = matrices.len();
    let mut entries = Vec::with_capacity(n * n * count);
    matrices.for_each(|a| entries.extend_from_slice(a.as_slice()));
    DMatrix::from_vec(n * n, count, entries)
}

/// The n×n matrix in each column.
pub(crate) fn from_columns(n: usize, columns: &DMatrix<f64>) -> Vec<DMatrix<f64>> {
    let matrix = |k| DMatrix::from_column_slice(n, n, &columns.as_slice()[k * n * n..][..n * n]);
    (0..columns.ncols()).map(matrix).collect()
}
