//! Ordered products along piecewise-linear paths of coordinates.

use std::ops::Range;

use nalgebra::allocator::Allocator;
use nalgebra::{DefaultAllocator, Dim, Matrix, OMatrix, Storage};

use crate::arguments::{all_finite, same_shape};
use crate::basis::MODEST_NORM;
use crate::defect::{Steps, defect_from_commutator, harmless_defect, product_defect};
use crate::exponential::exp;
use crate::generators::algebra_element;
use crate::square::{Algebra, Square};
use crate::{Error, Real};

/// The ordered product exp(X₁) exp(X₂) ⋯ exp(X_m) along a path, which solves G′ = G Σ t_j′ A_j.
///
/// `points` has a row of coordinates for each corner t⁰, …, tᵐ, and X_k = Σ_j (t_jᵏ − t_jᵏ⁻¹) A_j.
/// With fewer than two corners the product is I.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// let shears = [dmatrix![0.0, 1.0; 0.0, 0.0], dmatrix![0.0, 0.0; 1.0, 0.0]];
/// let corner = dmatrix![0.0, 0.0; 1.0, 0.0; 1.0, 1.0];
/// assert_eq!(path_product(&shears, &corner)?, dmatrix![2.0, 1.0; 1.0, 1.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// [`Error::Generator`] if there is no generator; [`Error::Shape`] unless all are square and of one
/// size, with a column of `points` each; [`Error::NotFinite`]; [`Error::Overflow`].
pub fn path_product<T: Real, D: Dim, R: Dim, C: Dim>(
    generators: &[Matrix<T, D, D, impl Storage<T, D, D>>],
    points: &Matrix<T, R, C, impl Storage<T, R, C>>,
) -> Result<OMatrix<T, D, D>, Error>
where
    DefaultAllocator: Allocator<D, D>,
{
    let mut product = origin(generators, points.ncols())?.plus_identity(1.0);
    for k in 0..count_steps(points)? {
        product = product.times(&exp(step(generators, points, k)?)?);
    }
    product.in_range()
}

/// The [`path_product`] less that of the straight path: exp(X₁) ⋯ exp(X_m) − exp(X₁ + … + X_m).
///
/// It keeps its relative accuracy on tiny paths and for nearly commuting generators: where the
/// difference would cancel, it is summed from each corner's BCH defect.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// let shears = [dmatrix![0.0, 1.0; 0.0, 0.0], dmatrix![0.0, 0.0; 1.0, 0.0]];
/// let corner = dmatrix![0.0, 0.0; 1e-9, 0.0; 1e-9, 1e-9];
/// assert!(f64::abs(path_defect(&shears, &corner)?[(0, 0)] - 0.5e-18) < 1e-33);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// As for [`path_product`].
pub fn path_defect<T: Real, D: Dim, R: Dim, C: Dim>(
    generators: &[Matrix<T, D, D, impl Storage<T, D, D>>],
    points: &Matrix<T, R, C, impl Storage<T, R, C>>,
) -> Result<OMatrix<T, D, D>, Error>
where
    DefaultAllocator: Allocator<D, D>,
{
    let (zero, m) = (origin(generators, points.ncols())?, count_steps(points)?);
    let step = |k| step(generators, points, k);
    if m == 0 {
        return Ok(zero);
    }
    match harmless_defect(m, &step)? {
        Some(defect) => Ok(defect),
        None => Stretch::of(0..m, &step)?.defect.in_range(),
    }
}

/// Some successive steps: their sum, its exponential, and their product less that.
struct Stretch<M> {
    chord: M,
    straight: M,
    defect: M,
}

impl<M: Square> Stretch<M> {
    /// Joins two halves, so that most corners lie between short chords, whose series are short too.
    fn of(Range { start, end }: Range<usize>, step: Steps<M>) -> Result<Self, Error> {
        let (chord, defect) = if end - start == 1 {
            let chord = step(start)?;
            let defect = chord.zero_like();
            (chord, defect)
        } else {
            let middle = start.midpoint(end);
            let (first, second) = (Self::of(start..middle, step)?, Self::of(middle..end, step)?);
            // The whole has cancelled, so a difference at a modest corner is not worth trying.
            let modest = first.chord.one_norm() + second.chord.one_norm() <= MODEST_NORM;
            let corner = if modest {
                defect_from_commutator
            } else {
                product_defect
            };
            let defect = corner(first.chord.clone(), second.chord.clone())?
                .plus_product(&first.straight, &second.defect)
                .plus_product(&first.defect, &second.straight.plus(&second.defect));
            (first.chord.plus(&second.chord), defect)
        };
        let straight = exp(chord.clone())?;
        Ok(Self {
            chord,
            straight,
            defect,
        })
    }
}

/// The zero of the algebra, once the generators are checked against a number of coordinates.
pub(crate) fn origin<T: Real, D: Dim>(
    generators: &[Matrix<T, D, D, impl Storage<T, D, D>>],
    coordinates: usize,
) -> Result<OMatrix<T, D, D>, Error>
where
    DefaultAllocator: Allocator<D, D>,
{
    let zero = algebra_element(generators, &vec![T::zero(); generators.len()])?;
    same_shape((1, generators.len()), (1, coordinates)).map(|()| zero)
}

/// The number of steps between the rows of `points`, which must be finite.
pub(crate) fn count_steps<T: Real, R: Dim, C: Dim>(
    points: &Matrix<T, R, C, impl Storage<T, R, C>>,
) -> Result<usize, Error> {
    let finite = |k| (0..points.ncols()).all(|j| points[(k, j)].is_finite());
    let steps = points.nrows().saturating_sub(1);
    (0..points.nrows())
        .all(finite)
        .then_some(steps)
        .ok_or(Error::NotFinite)
}

/// X for the step from row k to the next.
fn step<T: Real, D: Dim, R: Dim, C: Dim>(
    generators: &[Matrix<T, D, D, impl Storage<T, D, D>>],
    points: &Matrix<T, R, C, impl Storage<T, R, C>>,
    k: usize,
) -> Result<OMatrix<T, D, D>, Error>
where
    DefaultAllocator: Allocator<D, D>,
{
    let change = |j| points[(k + 1, j)] - points[(k, j)];
    let t: Vec<T> = (0..points.ncols()).map(change).collect();
    all_finite(&t, Error::Overflow)?;
    algebra_element(generators, &t)
}
