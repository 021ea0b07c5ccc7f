//! Ordered products along piecewise-linear paths of coordinates, and the areas that predict them.

use nalgebra::allocator::Allocator;
use nalgebra::{DMatrix, DVector, DefaultAllocator, Dim, Matrix, OMatrix, Storage};

use crate::bracket::{order_within, precise_bracket};
use crate::defect::product_defect;
use crate::exponential::exp;
use crate::geometry::algebra_element;
use crate::square::{Algebra, Square, all_finite, narrowed, same_shape, widened};
use crate::{Error, Real};

/// The most coordinates of a [`LogSignature`], whose third level then takes 1 GB.
const MOST_COORDINATES: usize = 512;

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
    for step in steps(points)? {
        product = product.times(&exp(algebra_element(generators, &step)?)?);
    }
    product.in_range()
}

/// The [`path_product`] less that of the straight path: exp(X₁) ⋯ exp(X_m) − exp(X₁ + … + X_m).
///
/// It is summed from each corner's BCH defect, so it keeps its relative accuracy on tiny paths and
/// for nearly commuting generators.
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
    let mut chord = origin(generators, points.ncols())?;
    let mut defect = chord.clone();
    for step in steps(points)? {
        let x = algebra_element(generators, &step)?;
        defect = product_defect(chord.clone(), x.clone())?.plus_product(&defect, &exp(x.clone())?);
        chord = chord.plus(&x);
    }
    defect.in_range()
}

/// The first three levels of the logarithm of a path's signature exp(x₁) ⊗ ⋯ ⊗ exp(x_m), where x_k
/// are its steps. They are all that the [`path_product`] depends on, to third order.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// let square = dmatrix![0.0, 0.0; 1.0, 0.0; 1.0, 1.0; 0.0, 1.0; 0.0, 0.0];
/// let signature = LogSignature::new(&square)?;
/// assert_eq!(signature.increment(), &dvector![0.0, 0.0]);
/// assert_eq!(signature.areas()[(0, 1)], 1.0);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct LogSignature {
    increment: DVector<f64>,
    areas: DMatrix<f64>,
    third: Vec<DMatrix<f64>>,
}

impl LogSignature {
    /// The log-signature of the path through the rows of `points`, by the BCH series at each corner.
    ///
    /// ```
    /// # use lievae_reference::{nalgebra::*, *};
    /// let straight = LogSignature::new(&dmatrix![0.0, 0.0; 1.0, 2.0; 2.0, 4.0])?;
    /// assert_eq!(straight.areas().norm(), 0.0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Size`] above 512 columns; [`Error::NotFinite`]; [`Error::Overflow`].
    pub fn new<T: Real, R: Dim, C: Dim>(
        points: &Matrix<T, R, C, impl Storage<T, R, C>>,
    ) -> Result<Self, Error> {
        let d = points.ncols();
        if d > MOST_COORDINATES {
            return Err(Error::Size {
                size: d,
                max: MOST_COORDINATES,
            });
        }
        let (mut increment, mut areas) = (DVector::<f64>::zeros(d), DMatrix::zeros(d, d));
        let mut third = vec![DMatrix::zeros(d, d); d];
        let points = DMatrix::from_fn(points.nrows(), d, |k, j| points[(k, j)].into());
        for x in steps::<f64, _, _>(&points)?
            .into_iter()
            .map(DVector::from_vec)
        {
            // With l the increment so far, level 3 gains ½[areas, x] + [l − x, [l, x]]/12.
            let corner = &increment * x.transpose() - &x * increment.transpose();
            let lead = &increment - &x;
            for (i, level) in third.iter_mut().enumerate() {
                *level += DMatrix::from_fn(d, d, |j, k| {
                    (areas[(i, j)] * x[k] - x[i] * areas[(j, k)]) / 2.0
                        + (lead[i] * corner[(j, k)] - corner[(i, j)] * lead[k]) / 12.0
                });
            }
            areas += corner / 2.0;
            increment += x;
        }
        all_finite(increment.as_slice(), Error::Overflow)?;
        let third = third
            .into_iter()
            .map(Square::in_range)
            .collect::<Result<_, _>>()?;
        Ok(Self {
            increment,
            areas: areas.in_range()?,
            third,
        })
    }

    /// Level 1: the increment l = tᵐ − t⁰.
    ///
    /// ```
    /// # use lievae_reference::{nalgebra::*, *};
    /// let corner = dmatrix![0.0, 0.0; 1.0, 0.0; 1.0, 1.0];
    /// assert_eq!(LogSignature::new(&corner)?.increment(), &dvector![1.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn increment(&self) -> &DVector<f64> {
        &self.increment
    }

    /// Level 2: the Lévy areas l_ij = ½∫ (t_i dt_j − t_j dt_i), with t measured from the start.
    ///
    /// ```
    /// # use lievae_reference::{nalgebra::*, *};
    /// let corner = dmatrix![0.0, 0.0; 1.0, 0.0; 1.0, 1.0];
    /// assert_eq!(LogSignature::new(&corner)?.areas(), &dmatrix![0.0, 0.5; -0.5, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn areas(&self) -> &DMatrix<f64> {
        &self.areas
    }

    /// Level 3: the coefficient l_ijk of e_i ⊗ e_j ⊗ e_k is entry (j, k) of matrix i.
    ///
    /// ```
    /// # use lievae_reference::{nalgebra::*, *};
    /// let corner = dmatrix![0.0, 0.0; 1.0, 0.0; 1.0, 1.0];
    /// assert_eq!(LogSignature::new(&corner)?.third_level()[0][(0, 1)], 1.0 / 12.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn third_level(&self) -> &[DMatrix<f64>] {
        &self.third
    }

    /// The prediction exp(Ω) − exp(Σ l_i A_i) of the [`path_defect`], from the levels up to `level`:
    /// Ω = Σ l_i A_i + ½ Σ l_ij \[A_i, A_j\] + ⅓ Σ l_ijk \[A_i, \[A_j, A_k\]\].
    ///
    /// Its error is of order `level` + 1 in the path's size. The difference does not cancel.
    ///
    /// ```
    /// # use lievae_reference::{nalgebra::*, *};
    /// let shears = [dmatrix![0.0, 1.0; 0.0, 0.0], dmatrix![0.0, 0.0; 1.0, 0.0]];
    /// let corner = dmatrix![0.0, 0.0; 1e-3, 0.0; 1e-3, 1e-3];
    /// let predicted = LogSignature::new(&corner)?.predicted_defect(&shears, 3)?;
    /// assert!((predicted - path_defect(&shears, &corner)?).norm() < 1e-12);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Order`] unless `level` is from 1 to 3; otherwise as for [`path_product`].
    pub fn predicted_defect<T: Real, D: Dim>(
        &self,
        generators: &[Matrix<T, D, D, impl Storage<T, D, D>>],
        level: usize,
    ) -> Result<OMatrix<T, D, D>, Error>
    where
        DefaultAllocator: Allocator<D, D>,
    {
        order_within(level, 3)?;
        let like = origin(generators, self.increment.len())?;
        let wide = generators.iter().map(|a| widened(a, like.nrows()));
        narrowed(
            &self.prediction(&wide.collect::<Result<Vec<_>, _>>()?, level)?,
            &like,
        )
    }

    fn prediction(&self, generators: &[DMatrix<f64>], level: usize) -> Result<DMatrix<f64>, Error> {
        let chord = algebra_element(generators, self.increment.as_slice())?;
        let (n, mut excess) = (chord.nrows(), chord.zero_like());
        let mut inner = vec![chord.zero_like(); generators.len()];
        for (j, a) in generators.iter().enumerate().filter(|_| level > 1) {
            for (k, b) in generators.iter().enumerate().skip(j + 1) {
                let bracket = precise_bracket(a, b);
                excess.add_scaled(self.areas[(j, k)], &bracket);
                for (sum, l) in inner.iter_mut().zip(&self.third) {
                    sum.add_scaled((l[(j, k)] - l[(k, j)]) / 3.0, &bracket);
                }
            }
        }
        for (a, sum) in generators.iter().zip(&inner).filter(|_| level > 2) {
            excess = excess.plus(&precise_bracket(a, sum));
        }
        // exp [P, P − Q; 0, Q] has exp P − exp Q in its upper right block.
        let mut blocks = DMatrix::zeros(2 * n, 2 * n);
        for (corner, block) in [
            ((0, 0), &(&chord + &excess)),
            ((0, n), &excess),
            ((n, n), &chord),
        ] {
            blocks.view_mut(corner, (n, n)).copy_from(block);
        }
        Ok(exp(blocks.in_range()?)?.view((0, n), (n, n)).into())
    }
}

/// The zero of the algebra, once the generators are checked against a number of coordinates.
fn origin<T: Real, D: Dim>(
    generators: &[Matrix<T, D, D, impl Storage<T, D, D>>],
    coordinates: usize,
) -> Result<OMatrix<T, D, D>, Error>
where
    DefaultAllocator: Allocator<D, D>,
{
    let zero = algebra_element(generators, &vec![T::zero(); generators.len()])?;
    same_shape((1, generators.len()), (1, coordinates)).map(|()| zero)
}

/// The differences of successive rows.
fn steps<T: Real, R: Dim, C: Dim>(
    points: &Matrix<T, R, C, impl Storage<T, R, C>>,
) -> Result<Vec<Vec<T>>, Error> {
    points
        .iter()
        .try_for_each(|&x| all_finite(&[x], Error::NotFinite))?;
    let step = |k: usize| {
        let step: Vec<T> = (0..points.ncols())
            .map(|j| points[(k, j)] - points[(k - 1, j)])
            .collect();
        all_finite(&step, Error::Overflow).map(|()| step)
    };
    (1..points.nrows()).map(step).collect()
}
