//! The adjoint actions ad and Ad.

use nalgebra::allocator::Allocator;
use nalgebra::{DMatrix, DefaultAllocator, Dim, Matrix, OMatrix, Storage};

use crate::arguments::{
    all_finite, argument, dynamic, narrowed, norm_in_range, size_within, widened,
};
use crate::decompose::inverse;
use crate::real::largest;
use crate::square::Algebra;
use crate::{Error, Real};

/// The largest n for an n²×n² result, which then takes 800 MB in `f64`.
const LARGEST_OPERATOR: usize = 100;

/// The n²×n² matrix ad_X = X ⊗ I − I ⊗ Xᵀ, which takes vec(Y) to vec([X, Y]). vec is row-major.
///
/// [`commutator`](crate::commutator) applies it without forming it, and
/// [`LieAlgebra::ad`](crate::LieAlgebra::ad) gives it in a basis of generators.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// let weights = ad(&Matrix2::new(1.0, 0.0, 0.0, -1.0))?.diagonal();
/// assert_eq!(weights, dvector![0.0, 2.0, -2.0, 0.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// [`Error::Shape`] unless X is square; [`Error::Size`] above 100×100; [`Error::NotFinite`];
/// [`Error::Overflow`].
pub fn ad<T: Real, D: Dim>(
    x: &Matrix<T, D, D, impl Storage<T, D, D>>,
) -> Result<DMatrix<T>, Error> {
    let n = size_within(x.nrows(), LARGEST_OPERATOR)?;
    let x = argument(&dynamic(x), n)?;
    let mut operator = DMatrix::from_vec(n * n, n * n, vec![T::zero(); n.pow(4)]);
    let columns = operator.as_mut_slice().chunks_exact_mut((n * n).max(1));
    for ((j, l), column) in index_pairs(n).zip(columns) {
        for (entry, &x) in column[l..]
            .iter_mut()
            .step_by(n)
            .zip(&x.as_slice()[j * n..])
        {
            *entry = x;
        }
        for (entry, &x) in column[j * n..][..n]
            .iter_mut()
            .zip(x.as_slice()[l..].iter().step_by(n))
        {
            *entry -= x;
        }
        all_finite(&[column[j * n + l]], Error::Overflow)?;
    }
    Ok(operator)
}

/// The n²×n² matrix Ad_G = G ⊗ G⁻ᵀ, which takes vec(Y) to vec(G Y G⁻¹). vec is row-major.
///
/// [`conjugate`] applies it without forming it.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// let weights = group_ad(&Matrix2::new(2.0, 0.0, 0.0, 0.5))?.diagonal();
/// assert_eq!(weights, dvector![1.0, 4.0, 0.25, 1.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// As for [`ad`], and [`Error::Singular`].
#[doc(alias = "Ad")]
pub fn group_ad<T: Real, D: Dim>(
    g: &Matrix<T, D, D, impl Storage<T, D, D>>,
) -> Result<DMatrix<T>, Error> {
    let n = size_within(g.nrows(), LARGEST_OPERATOR)?;
    let g = widened(g, n)?;
    let dual = inverse(&g)?.transpose();
    let (g, dual) = (g.as_slice(), dual.as_slice());
    norm_in_range::<T>(largest(g) * largest(dual))?;
    let mut entries = Vec::with_capacity(n.pow(4));
    for (j, l) in index_pairs(n) {
        for &left in &g[j * n..][..n] {
            entries.extend(
                dual[l * n..][..n]
                    .iter()
                    .map(|right| T::nearest(left * right)),
            );
        }
    }
    Ok(DMatrix::from_vec(n * n, n * n, entries))
}

/// Ad_G Y = G Y G⁻¹.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// let e = Matrix2::new(0.0, 1.0, 0.0, 0.0);
/// assert_eq!(conjugate(&Matrix2::new(2.0, 0.0, 0.0, 0.5), &e)?, e * 4.0);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// [`Error::Shape`] unless both are square and of one size; [`Error::NotFinite`];
/// [`Error::Singular`]; [`Error::Overflow`].
pub fn conjugate<T: Real, D: Dim>(
    g: &Matrix<T, D, D, impl Storage<T, D, D>>,
    y: &Matrix<T, D, D, impl Storage<T, D, D>>,
) -> Result<OMatrix<T, D, D>, Error>
where
    DefaultAllocator: Allocator<D, D>,
{
    let (wide, y) = (widened(g, g.nrows())?, widened(y, g.nrows())?);
    narrowed(&conjugated(&wide, &y)?, g)
}

fn conjugated(g: &DMatrix<f64>, y: &DMatrix<f64>) -> Result<DMatrix<f64>, Error> {
    Ok(g.times(y).times(&inverse(g)?))
}

/// The row and the column of each entry of an n×n matrix, in the order of vec.
fn index_pairs(n: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..n).flat_map(move |row| (0..n).map(move |column| (row, column)))
}
