//! What algebra a set of generators spans.

use std::borrow::Cow;
use std::f64::consts::SQRT_2;

use faer::MatRef;
use nalgebra::{DMatrix, DVector, Dim, Matrix, Storage};

use crate::arguments::{all_finite, widened};
use crate::bracket::{bracket, careful_bracket};
use crate::decompose::{
    Svd, add_product, inverse, lend, product, symmetric_product, triangular_factor,
};
use crate::generators::{algebra_element, all_widened, as_columns, from_columns};
use crate::real::{euclidean_norm, exponent, scale_by_power_of_two, times_power_of_two};
use crate::square::{Algebra, Square};
use crate::tridiagonal::{Tridiagonal, surely_above};
use crate::{Error, Real};

/// The span of some generators A₁, …, A_d, examined as a Lie algebra. Results are in `f64`.
///
/// Every rank is decided in a basis B₁, …, B_r of the span that is orthonormal in the Frobenius
/// product, so none depends on the generators' scales. They may be dependent, or zero. Where the
/// span is not closed, brackets are projected onto it, and
/// [`closure_residual`](Self::closure_residual) says how much that leaves out.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// let turns = [Vector3::<f64>::x(), Vector3::y(), Vector3::z()].map(|axis| axis.cross_matrix());
/// let so3 = LieAlgebra::new(&turns, 1e-10)?;
/// assert!(so3.is_closed() && so3.centre()?.is_empty());
/// assert_eq!(so3.killing_signature()?, Signature { positive: 0, negative: 3, zero: 0 });
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct LieAlgebra {
    generators: Vec<DMatrix<f64>>,
    scaled: Vec<Scaled>,
    tolerance: f64,
    /// The n²×r matrix whose columns are the B_a.
    basis: DMatrix<f64>,
    /// The d×r matrix from coordinates in the B_a to coordinates in the generators.
    to_generators: DMatrix<f64>,
    /// The r×d matrix of the generators' coordinates in the B_a.
    from_generators: DMatrix<f64>,
    /// The r²×r matrix whose columns are the r×r matrices of ad B_a.
    ads: DMatrix<f64>,
    residual: f64,
}

/// A generator over 2^`size`, which leaves it a `norm` near 1. The product of two tiny or huge
/// generators may be out of range where its coordinates are not.
#[derive(Clone, Debug)]
struct Scaled {
    matrix: DMatrix<f64>,
    size: i32,
    norm: f64,
}

impl Scaled {
    fn of(generator: &DMatrix<f64>, norm: f64) -> Self {
        let size = exponent(norm);
        Self {
            matrix: generator.clone().times_power_of_two(-size),
            size,
            norm: times_power_of_two(norm, -size),
        }
    }
}

/// How many eigenvalues of a symmetric form are positive, negative and zero.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// let line = LieAlgebra::new(&[dmatrix![1.0]], 1e-10)?;
/// assert_eq!(line.killing_signature()?, Signature { positive: 0, negative: 0, zero: 1 });
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signature {
    /// The number above the tolerance.
    pub positive: usize,
    /// The number below minus the tolerance.
    pub negative: usize,
    /// The rest.
    pub zero: usize,
}

impl LieAlgebra {
    /// Examines some generators. A singular value, eigenvalue or residual of matrices of norm 1
    /// counts as zero up to `tolerance`, which should be well above the generators' relative noise.
    ///
    /// ```
    /// # use lievae_reference::{nalgebra::*, *};
    /// // Generators that differ by 1e-6 are two at a fine tolerance, and one at a coarse one.
    /// let pair = [dmatrix![1.0, 0.0; 0.0, 0.0], dmatrix![1.0, 0.0; 0.0, 1e-6]];
    /// assert_eq!(LieAlgebra::new(&pair, 1e-9)?.dimension(), 2);
    /// assert_eq!(LieAlgebra::new(&pair, 1e-3)?.dimension(), 1);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Generator`] if there is none; [`Error::Shape`] unless all are square and of one
    /// size; [`Error::Tolerance`] unless 0 ≤ `tolerance` < 1; [`Error::NotFinite`];
    /// [`Error::Overflow`]; [`Error::NoConvergence`].
    pub fn new<T: Real, D: Dim>(
        generators: &[Matrix<T, D, D, impl Storage<T, D, D>>],
        tolerance: f64,
    ) -> Result<Self, Error> {
        Self::spanned_by(all_widened(generators)?, tolerance)
    }

    fn spanned_by(generators: Vec<DMatrix<f64>>, tolerance: f64) -> Result<Self, Error> {
        if !(0.0..1.0).contains(&tolerance) {
            return Err(Error::Tolerance);
        }
        let norm = |a: &DMatrix<f64>| Some(a.frobenius_norm()).filter(|&x| x > 0.0).unwrap_or(1.0);
        let (n, norms) = (
            generators[0].nrows(),
            Vec::from_iter(generators.iter().map(norm)),
        );
        all_finite(&norms, Error::Overflow)?;
        let with_norms = || generators.iter().zip(norms.iter().copied());
        let units = as_columns(
            n,
            with_norms().map(|(a, norm)| a.clone().map_entries(move |x| x / norm)),
        );
        let svd = Svd::of(&units)?;
        let r = svd.rank(tolerance);
        let basis = svd.u.resize_horizontally(r, 0.0);
        let mut from_generators = product(lend(&basis).transpose(), lend(&units));
        for (mut column, &norm) in from_generators.column_iter_mut().zip(&norms) {
            column *= norm;
        }

        let (elements, mut residual) = (from_columns(n, &basis), 0.0_f64);
        let ads = antisymmetric(r, |a| {
            let mut brackets = as_columns(
                n,
                elements[a + 1..].iter().map(|b| bracket(&elements[a], b)),
            );
            let inside = product(lend(&basis).transpose(), lend(&brackets));
            add_product(&mut brackets, -1.0, lend(&basis), lend(&inside));
            residual = residual.hypot(euclidean_norm(brackets.as_slice()));
            inside
        });
        Ok(Self {
            scaled: with_norms().map(|(a, norm)| Scaled::of(a, norm)).collect(),
            to_generators: DMatrix::from_fn(norms.len(), r, |j, a| {
                svd.v[(j, a)] / svd.sigma[a] / norms[j]
            }),
            ads: as_columns(r, ads.into_iter()),
            generators,
            tolerance,
            basis,
            from_generators,
            residual,
        })
    }

    /// The dimension r of the span, which is below d if the generators are dependent.
    ///
    /// ```
    /// # use lievae_reference::{nalgebra::*, *};
    /// assert_eq!(LieAlgebra::new(&[dmatrix![1.0], dmatrix![2.0]], 1e-10)?.dimension(), 1);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn dimension(&self) -> usize {
        self.basis.ncols()
    }

    /// √(Σ_{a<b} ‖the part of \[B_a, B_b\] outside the span‖²_F). It is 0 for a Lie algebra.
    ///
    /// ```
    /// # use lievae_reference::{nalgebra::*, *};
    /// let shears = [dmatrix![0.0, 1.0; 0.0, 0.0], dmatrix![0.0, 0.0; 1.0, 0.0]];
    /// let residual = LieAlgebra::new(&shears, 1e-10)?.closure_residual();
    /// assert!((residual - 2.0_f64.sqrt()).abs() < 1e-14);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn closure_residual(&self) -> f64 {
        self.residual
    }

    /// Whether the [`closure_residual`](Self::closure_residual) is within the tolerance.
    ///
    /// ```
    /// # use lievae_reference::{nalgebra::*, *};
    /// let shears = [dmatrix![0.0, 1.0; 0.0, 0.0], dmatrix![0.0, 0.0; 1.0, 0.0]];
    /// assert!(!LieAlgebra::new(&shears, 1e-10)?.is_closed());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn is_closed(&self) -> bool {
        self.residual <= self.tolerance
    }

    /// The t for which Σ t_j A_j is nearest to X. Among several, that with the least Σ ‖t_j A_j‖².
    ///
    /// ```
    /// # use lievae_reference::{nalgebra::*, *};
    /// // The affine algebra of the line: [H, E] = E.
    /// let (h, e) = (dmatrix![1.0, 0.0; 0.0, 0.0], dmatrix![0.0, 1.0; 0.0, 0.0]);
    /// let affine = LieAlgebra::new(&[h, e], 1e-10)?;
    /// assert!((affine.coordinates(&dmatrix![2.0, 3.0; 0.0, 0.0])? - dvector![2.0, 3.0]).norm() < 1e-14);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Shape`] unless X is of the generators' size; [`Error::NotFinite`];
    /// [`Error::Overflow`].
    pub fn coordinates<T: Real, D: Dim>(
        &self,
        x: &Matrix<T, D, D, impl Storage<T, D, D>>,
    ) -> Result<DVector<f64>, Error> {
        let x = as_columns(self.size(), [widened(x, self.size())?].into_iter());
        let t = DVector::from_vec(self.coordinates_of(&x, |_| 0).data.into());
        all_finite(t.as_slice(), Error::Overflow).map(|()| t)
    }

    /// The structure constants of \[A_i, A_j\] = Σ_k c_ijᵏ A_k: c_ijᵏ is entry (k, j) of matrix i,
    /// which is therefore the matrix of ad A_i.
    ///
    /// ```
    /// # use lievae_reference::{nalgebra::*, *};
    /// // The affine algebra of the line: [H, E] = E.
    /// let (h, e) = (dmatrix![1.0, 0.0; 0.0, 0.0], dmatrix![0.0, 1.0; 0.0, 0.0]);
    /// let affine = LieAlgebra::new(&[h, e], 1e-10)?;
    /// assert!((&affine.structure_constants()?[0] - dmatrix![0.0, 0.0; 0.0, 1.0]).norm() < 1e-14);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Overflow`].
    pub fn structure_constants(&self) -> Result<Vec<DMatrix<f64>>, Error> {
        let constants = antisymmetric(self.scaled.len(), |i| {
            let (a, later) = (&self.scaled[i], &self.scaled[i + 1..]);
            let bracket = |b: &Scaled| careful_bracket(&a.matrix, &b.matrix, a.norm * b.norm);
            let brackets = as_columns(self.size(), later.iter().map(bracket));
            self.coordinates_of(&brackets, |j| a.size + later[j].size)
        });
        constants.into_iter().map(Square::in_range).collect()
    }

    /// The d×d matrix of ad_X for X = Σ t_j A_j: column j holds the coordinates of \[X, A_j\].
    ///
    /// ```
    /// # use lievae_reference::{nalgebra::*, *};
    /// // The affine algebra of the line: [H, E] = E.
    /// let (h, e) = (dmatrix![1.0, 0.0; 0.0, 0.0], dmatrix![0.0, 1.0; 0.0, 0.0]);
    /// let affine = LieAlgebra::new(&[h, e], 1e-10)?;
    /// assert!((affine.ad(&[0.0, 1.0])? - dmatrix![0.0, 0.0; -1.0, 0.0]).norm() < 1e-14);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Shape`] unless there is a coordinate for each generator; [`Error::NotFinite`];
    /// [`Error::Overflow`].
    pub fn ad(&self, t: &[f64]) -> Result<DMatrix<f64>, Error> {
        let x = algebra_element(&self.generators, t)?;
        let norm = x.frobenius_norm();
        self.matrix_of(|a| careful_bracket(&x, &a.matrix, norm * a.norm))
    }

    /// The d×d matrix of Ad_G: column j holds the coordinates of G A_j G⁻¹.
    ///
    /// ```
    /// # use lievae_reference::{nalgebra::*, *};
    /// // The affine algebra of the line: [H, E] = E.
    /// let (h, e) = (dmatrix![1.0, 0.0; 0.0, 0.0], dmatrix![0.0, 1.0; 0.0, 0.0]);
    /// let affine = LieAlgebra::new(&[h, e], 1e-10)?;
    /// let stretch = dmatrix![2.0, 0.0; 0.0, 1.0];
    /// assert!((affine.group_ad(&stretch)? - dmatrix![1.0, 0.0; 0.0, 2.0]).norm() < 1e-14);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`conjugate`](crate::conjugate).
    pub fn group_ad<T: Real, D: Dim>(
        &self,
        g: &Matrix<T, D, D, impl Storage<T, D, D>>,
    ) -> Result<DMatrix<f64>, Error> {
        let g = widened(g, self.size())?;
        let inverse = inverse(&g)?;
        self.matrix_of(|a| g.times(&a.matrix).times(&inverse))
    }

    /// The d×d Killing form K_ij = tr(ad A_i ad A_j).
    ///
    /// ```
    /// # use lievae_reference::{nalgebra::*, *};
    /// // The affine algebra of the line: [H, E] = E.
    /// let (h, e) = (dmatrix![1.0, 0.0; 0.0, 0.0], dmatrix![0.0, 1.0; 0.0, 0.0]);
    /// let affine = LieAlgebra::new(&[h, e], 1e-10)?;
    /// assert!((affine.killing_form()? - dmatrix![1.0, 0.0; 0.0, 0.0]).norm() < 1e-14);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Overflow`].
    pub fn killing_form(&self) -> Result<DMatrix<f64>, Error> {
        let generators = lend(&self.from_generators);
        let half_way = product(lend(&self.orthonormal_killing_form()), generators);
        symmetric_product(generators, lend(&half_way)).in_range()
    }

    /// The signature of the Killing form on the span. The algebra is semisimple if no eigenvalue is
    /// zero, and compact as well if all are negative.
    ///
    /// ```
    /// # use lievae_reference::{nalgebra::*, *};
    /// // The affine algebra of the line: [H, E] = E.
    /// let (h, e) = (dmatrix![1.0, 0.0; 0.0, 0.0], dmatrix![0.0, 1.0; 0.0, 0.0]);
    /// let affine = LieAlgebra::new(&[h, e], 1e-10)?;
    /// assert_eq!(affine.killing_signature()?, Signature { positive: 1, negative: 0, zero: 1 });
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// None: the eigenvalues are counted without an iteration.
    pub fn killing_signature(&self) -> Result<Signature, Error> {
        let form = Tridiagonal::of(self.orthonormal_killing_form());
        let [positive, negative] = [1.0, -1.0].map(|sign| form.count_above(sign, self.tolerance));
        Ok(Signature {
            positive,
            negative,
            zero: self.dimension().saturating_sub(positive + negative),
        })
    }

    /// An orthonormal basis of the centre: the X in the span with \[X, A_j\] = 0 for every j.
    ///
    /// These brackets are not projected, so the result commutes with a span that is not closed, too.
    ///
    /// ```
    /// # use lievae_reference::{nalgebra::*, *};
    /// // The affine algebra of the line: [H, E] = E.
    /// let (h, e) = (dmatrix![1.0, 0.0; 0.0, 0.0], dmatrix![0.0, 1.0; 0.0, 0.0]);
    /// let affine = LieAlgebra::new(&[h, e], 1e-10)?;
    /// assert!(affine.centre()?.is_empty());
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::NoConvergence`].
    pub fn centre(&self) -> Result<Vec<DMatrix<f64>>, Error> {
        if surely_above(lend(&self.ads), self.tolerance) {
            return Ok(vec![]);
        }
        let (n, r) = (self.size(), self.dimension());
        let mut svd = Svd::of(&triangular_factor(lend(&self.ads)))?;
        // The brackets' parts outside the span add no more than this to a singular value.
        let outside = SQRT_2 * self.residual;
        let small = &svd.sigma[svd.rank(self.tolerance)..];
        if small
            .iter()
            .any(|sigma| sigma.hypot(outside) > self.tolerance)
        {
            let (elements, mut factor) = (from_columns(n, &self.basis), DMatrix::zeros(r, r));
            for b in &elements {
                let brackets = as_columns(n, elements.iter().map(|a| bracket(a, b)));
                factor =
                    triangular_factor(faer::concat![[lend(&factor)], [lend(&brackets)]].as_ref());
            }
            svd = Svd::of(&factor)?;
        }
        let null_space = lend(&svd.v).get(.., svd.rank(self.tolerance)..);
        Ok(from_columns(n, &product(lend(&self.basis), null_space)))
    }

    /// Orthonormal bases of 𝔤, \[𝔤, 𝔤\], \[\[𝔤, 𝔤\], \[𝔤, 𝔤\]\], …, for as long as they shrink.
    /// The algebra is solvable if the last is empty.
    ///
    /// ```
    /// # use lievae_reference::{nalgebra::*, *};
    /// // The affine algebra of the line: [H, E] = E.
    /// let (h, e) = (dmatrix![1.0, 0.0; 0.0, 0.0], dmatrix![0.0, 1.0; 0.0, 0.0]);
    /// let affine = LieAlgebra::new(&[h, e], 1e-10)?;
    /// assert!(affine.derived_series()?.iter().map(Vec::len).eq([2, 1, 0]));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::NoConvergence`].
    pub fn derived_series(&self) -> Result<Vec<Vec<DMatrix<f64>>>, Error> {
        let (mut span, mut ads) = (Cow::Borrowed(&self.basis), Cow::Borrowed(&self.ads));
        let mut series = Vec::new();
        loop {
            series.push(from_columns(self.size(), &span));
            // A row for each bracket, twice over, which multiplies the singular values by √2.
            let (r, floor) = (span.ncols(), SQRT_2 * self.tolerance);
            let brackets = MatRef::from_row_major_slice(ads.as_slice(), r * r, r);
            if surely_above(brackets, floor) {
                return Ok(series);
            }
            let svd = Svd::of(&triangular_factor(brackets))?;
            let kept = lend(&svd.v).get(.., ..svd.rank(floor));
            if kept.ncols() == r {
                return Ok(series);
            }
            let within = |ad| product(kept.transpose(), lend(&product(lend(&ad), kept)));
            let whole = from_columns(r, &product(lend(&ads), kept));
            ads = Cow::Owned(as_columns(kept.ncols(), whole.into_iter().map(within)));
            span = Cow::Owned(product(lend(&span), kept));
        }
    }

    fn size(&self) -> usize {
        self.generators[0].nrows()
    }

    /// The coordinates of the matrix in each column j, times 2^`size`(j).
    fn coordinates_of(&self, columns: &DMatrix<f64>, size: impl Fn(usize) -> i32) -> DMatrix<f64> {
        let in_basis = product(lend(&self.basis).transpose(), lend(columns));
        let mut t = product(lend(&self.to_generators), lend(&in_basis));
        for (j, column) in t.as_mut_slice().chunks_mut(self.scaled.len()).enumerate() {
            scale_by_power_of_two(column, size(j));
        }
        t
    }

    /// The matrix of a linear map, in the generators' coordinates.
    fn matrix_of(&self, map: impl Fn(&Scaled) -> DMatrix<f64>) -> Result<DMatrix<f64>, Error> {
        let images = as_columns(self.size(), self.scaled.iter().map(map));
        self.coordinates_of(&images, |j| self.scaled[j].size)
            .in_range()
    }

    /// tr(ad B_a ad B_b).
    fn orthonormal_killing_form(&self) -> DMatrix<f64> {
        let r = self.dimension();
        let mut transposes = Vec::with_capacity(self.ads.len());
        for ad in self.ads.as_slice().chunks((r * r).max(1)) {
            for k in 0..r {
                transposes.extend((0..r).map(|j| ad[j * r + k]));
            }
        }
        symmetric_product(
            lend(&self.ads),
            MatRef::from_column_major_slice(&transposes, r * r, r),
        )
    }
}

/// The d matrices of size d×d in which column j of matrix i is minus column i of matrix j, from the
/// `later` columns j > i of each.
fn antisymmetric(d: usize, mut later: impl FnMut(usize) -> DMatrix<f64>) -> Vec<DMatrix<f64>> {
    let mut matrices = vec![DMatrix::zeros(d, d); d];
    for i in 0..d.saturating_sub(1) {
        let columns = later(i);
        matrices[i].as_mut_slice()[(i + 1) * d..].copy_from_slice(columns.as_slice());
        for (other, column) in matrices[i + 1..]
            .iter_mut()
            .zip(columns.as_slice().chunks(d))
        {
            let mirrored = other.as_mut_slice()[i * d..].iter_mut();
            mirrored.zip(column).for_each(|(entry, x)| *entry -= x);
        }
    }
    matrices
}
