//! The log-signature of a path of coordinates, and the defect that it predicts.

use nalgebra::allocator::Allocator;
use nalgebra::{DMatrix, DVector, DefaultAllocator, Dim, Matrix, OMatrix, Storage};

use crate::arguments::{all_finite, narrowed, order_within, size_within};
use crate::bracket::careful_bracket;
use crate::decompose::{add_product, lend};
use crate::exponential::exp;
use crate::generators::{algebra_element, all_widened, as_columns, from_columns};
use crate::kernel::vectorised;
use crate::path::{count_steps, origin};
use crate::square::{Algebra, Square};
use crate::{Error, Real};

/// The most coordinates of a [`LogSignature`], whose third level then takes 1 GB.
const MOST_COORDINATES: usize = 512;

/// The steps whose share of the third level is one matrix product.
const BLOCK: usize = 64;

/// The first three levels of the logarithm of a path's signature exp(x₁) ⊗ ⋯ ⊗ exp(x_m), where x_k
/// are its steps. They are all that the [`path_product`](crate::path_product) depends on, to third order.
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
        let (d, m) = (
            size_within(points.ncols(), MOST_COORDINATES)?,
            count_steps(points)?,
        );
        let mut sums = Sums::new(d);
        for first in (0..m).step_by(BLOCK) {
            let at = |k: usize, j| -> f64 { points[(first + k, j)].into() };
            sums.advance(&DMatrix::from_fn(d, BLOCK.min(m - first), |j, k| {
                at(k + 1, j) - at(k, j)
            }));
        }
        sums.finish()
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

    /// The prediction exp(Ω) − exp(Σ l_i A_i) of the [`path_defect`](crate::path_defect), from the levels up to `level`:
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
    /// [`Error::Order`] unless `level` is from 1 to 3; otherwise as for [`path_product`](crate::path_product).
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
        narrowed(&self.prediction(&all_widened(generators)?, level)?, &like)
    }

    /// Ω less its first level.
    fn excess(&self, generators: &[DMatrix<f64>], level: usize) -> DMatrix<f64> {
        let (d, n) = (generators.len(), generators[0].nrows());
        if level == 1 {
            return DMatrix::zeros(n, n);
        }
        let norms: Vec<_> = generators.iter().map(Square::frobenius_norm).collect();
        // Column 0 is level 2, and level 3 is the sum of the brackets of A_i with column i + 1.
        let mut sums = DMatrix::zeros(n * n, if level == 2 { 1 } else { 1 + d });
        for j in 0..d - 1 {
            let bracket =
                |k: usize| careful_bracket(&generators[j], &generators[k], norms[j] * norms[k]);
            let weight = |k, column: usize| match column.checked_sub(1) {
                None => self.areas[(j, k)],
                Some(i) => (self.third[i][(j, k)] - self.third[i][(k, j)]) / 3.0,
            };
            let brackets = as_columns(n, (j + 1..d).map(bracket));
            let weights = DMatrix::from_fn(d - j - 1, sums.ncols(), |k, i| weight(j + 1 + k, i));
            add_product(&mut sums, 1.0, lend(&brackets), lend(&weights));
        }
        let mut sums = from_columns(n, &sums);
        let mut excess = sums.remove(0);
        for ((a, norm), sum) in generators.iter().zip(norms).zip(&sums) {
            excess.add_scaled(1.0, &careful_bracket(a, sum, norm * sum.frobenius_norm()));
        }
        excess
    }

    fn prediction(&self, generators: &[DMatrix<f64>], level: usize) -> Result<DMatrix<f64>, Error> {
        let chord = algebra_element(generators, self.increment.as_slice())?;
        let (n, excess) = (chord.nrows(), self.excess(generators, level));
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

/// The sums from which a [`LogSignature`] follows, with a row for each pair i < j in the order of i.
///
/// With l the increment and a the areas so far, a step x adds ½c to a, where c = [l, x], and
/// ½[a, x] + [l − x, c]/12 to level 3. Summed by parts, level 3 is (Σ [4a + c, x] − [a, l])/6, where
/// the last a and l are those at the end.
struct Sums {
    increment: DVector<f64>,
    areas: Vec<f64>,
    /// Σ (4a + c) ⊗ x.
    moments: DMatrix<f64>,
}

impl Sums {
    fn new(d: usize) -> Self {
        let pairs = d * d.saturating_sub(1) / 2;
        Self {
            increment: DVector::zeros(d),
            areas: vec![0.0; pairs],
            moments: DMatrix::zeros(pairs, d),
        }
    }

    /// Takes the steps in the columns.
    fn advance(&mut self, steps: &DMatrix<f64>) {
        let ((d, count), pairs) = (steps.shape(), self.areas.len());
        let mut weights = DMatrix::zeros(pairs, count);
        vectorised(
            d,
            #[inline(always)]
            || {
                let (l, mut weights) = (self.increment.as_mut_slice(), weights.as_mut_slice());
                for x in steps.as_slice().chunks_exact(d.max(1)) {
                    let mut areas = &mut self.areas[..];
                    for i in 0..d {
                        let (a, w);
                        (a, areas) = areas.split_at_mut(d - i - 1);
                        (w, weights) = std::mem::take(&mut weights).split_at_mut(d - i - 1);
                        take_corners([l[i], x[i]], [&l[i + 1..], &x[i + 1..]], a, w);
                        l[i] += x[i];
                    }
                }
            },
        );
        add_product(
            &mut self.moments,
            1.0,
            lend(&weights),
            lend(steps).transpose(),
        );
    }

    fn finish(self) -> Result<LogSignature, Error> {
        let (d, l) = (self.increment.len(), &self.increment);
        all_finite(l.as_slice(), Error::Overflow)?;
        let antisymmetric = |pairs: &mut dyn Iterator<Item = f64>| {
            let mut whole = DMatrix::zeros(d, d);
            for ((i, j), x) in (0..d)
                .flat_map(|i| (i + 1..d).map(move |j| (i, j)))
                .zip(pairs)
            {
                (whole[(i, j)], whole[(j, i)]) = (x, 0.0 - x);
            }
            whole
        };
        // Level 3 is u_ijk − u_jki. Each u_··k is needed twice.
        let mut third = vec![DMatrix::zeros(d, d); d];
        for k in 0..d {
            let moments = self.moments.column(k);
            let mut u = moments
                .iter()
                .zip(&self.areas)
                .map(|(sum, a)| (sum - a * l[k]) / 6.0);
            let u = antisymmetric(&mut u);
            third[k].add_scaled(-1.0, &u);
            for (level, column) in third.iter_mut().zip(u.as_slice().chunks_exact(d)) {
                // u_ijk is −u_jik.
                let entries = level.as_mut_slice()[k * d..].iter_mut();
                entries.zip(column).for_each(|(entry, u)| *entry -= u);
            }
        }
        Ok(LogSignature {
            areas: antisymmetric(&mut self.areas.iter().copied()).in_range()?,
            third: third
                .into_iter()
                .map(Square::in_range)
                .collect::<Result<_, _>>()?,
            increment: self.increment,
        })
    }
}

/// For one i and each later j, writes the weight 4a + c and moves the area a on.
#[inline(always)]
fn take_corners([l_i, x_i]: [f64; 2], [l, x]: [&[f64]; 2], areas: &mut [f64], weights: &mut [f64]) {
    for (((area, weight), l_j), x_j) in areas.iter_mut().zip(weights).zip(l).zip(x) {
        let corner = l_i * x_j - x_i * l_j;
        *weight = 4.0 * *area + corner;
        *area += corner / 2.0;
    }
}
