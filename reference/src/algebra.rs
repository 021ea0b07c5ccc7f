//! What algebra a set of generators spans.

use nalgebra::{DMatrix, DVector, Dim, Matrix, Storage};

use crate::bracket::bracket;
use crate::decompose::{Svd, inner_products, product};
use crate::real::{euclidean_norm, exponent, largest, scale_by_power_of_two};
use crate::schur::Schur;
use crate::square::{Square, all_finite, widened};
use crate::{Error, Real, conjugate};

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
    tolerance: f64,
    /// The n²×r matrix whose columns are the B_a.
    basis: DMatrix<f64>,
    /// The d×r matrix from coordinates in the B_a to coordinates in the generators.
    to_generators: DMatrix<f64>,
    /// For each a, the r×r matrix of ad B_a.
    ads: Vec<DMatrix<f64>>,
    residual: f64,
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
        let n = generators
            .first()
            .ok_or(Error::Generator { index: 0, count: 0 })?
            .nrows();
        let generators = generators.iter().map(|a| widened(a, n));
        Self::spanned_by(generators.collect::<Result<_, _>>()?, n, tolerance)
    }

    fn spanned_by(generators: Vec<DMatrix<f64>>, n: usize, tolerance: f64) -> Result<Self, Error> {
        if !(0.0..1.0).contains(&tolerance) {
            return Err(Error::Tolerance);
        }
        let norm = |a: &DMatrix<f64>| Some(a.frobenius_norm()).filter(|&x| x > 0.0).unwrap_or(1.0);
        let norms: Vec<_> = generators.iter().map(norm).collect();
        all_finite(&norms, Error::Overflow)?;
        let svd = Svd::of(DMatrix::from_fn(n * n, norms.len(), |k, j| {
            generators[j][k] / norms[j]
        }))?;
        let rank = svd.rank(tolerance);
        let mut algebra = Self {
            generators,
            tolerance,
            basis: svd.u.columns(0, rank).into(),
            to_generators: DMatrix::from_fn(norms.len(), rank, |j, a| {
                svd.v[(j, a)] / svd.sigma[a] / norms[j]
            }),
            ads: vec![],
            residual: 0.0,
        };
        let basis = algebra.matrices(&algebra.basis);
        for b in &basis {
            let brackets = brackets_with(b, &basis);
            let ad = inner_products(&algebra.basis, &brackets);
            let outside = euclidean_norm((brackets - product(&algebra.basis, &ad)).as_slice());
            algebra.residual = algebra.residual.hypot(outside / std::f64::consts::SQRT_2);
            algebra.ads.push(ad);
        }
        Ok(algebra)
    }

    /// The dimension r of the span, which is below d if the generators are dependent.
    ///
    /// ```
    /// # use lievae_reference::{nalgebra::*, *};
    /// assert_eq!(LieAlgebra::new(&[dmatrix![1.0], dmatrix![2.0]], 1e-10)?.dimension(), 1);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn dimension(&self) -> usize {
        self.ads.len()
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
        let t = &self.to_generators * self.project(&widened(x, self.size())?);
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
        self.generators
            .iter()
            .map(|a| self.matrix_of(|b| crate::commutator(a, b)))
            .collect()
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
        let x = crate::geometry::algebra_element(&self.generators, t)?;
        self.matrix_of(|a| crate::commutator(&x, a))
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
    /// As for [`conjugate`].
    pub fn group_ad<T: Real, D: Dim>(
        &self,
        g: &Matrix<T, D, D, impl Storage<T, D, D>>,
    ) -> Result<DMatrix<f64>, Error> {
        let g = widened(g, self.size())?;
        self.matrix_of(|a| conjugate(&g, a))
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
        let columns: Vec<_> = self.generators.iter().map(|a| self.project(a)).collect();
        let generators = DMatrix::from_columns(&columns);
        (generators.tr_mul(&self.orthonormal_killing_form()) * generators).in_range()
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
    /// [`Error::NoConvergence`].
    pub fn killing_signature(&self) -> Result<Signature, Error> {
        let eigenvalues = Schur::of(self.orthonormal_killing_form())?.t.diagonal();
        let count = |sign: f64| {
            eigenvalues
                .iter()
                .filter(|&&x| sign * x > self.tolerance)
                .count()
        };
        let (positive, negative) = (count(1.0), count(-1.0));
        Ok(Signature {
            positive,
            negative,
            zero: self.dimension() - positive - negative,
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
        let (basis, r) = (self.matrices(&self.basis), self.dimension());
        let entries = basis
            .iter()
            .flat_map(|b| Vec::from(brackets_with(b, &basis).data));
        let svd = Svd::of(DMatrix::from_vec(self.basis.len(), r, entries.collect()))?;
        Ok(self.matrices(&(&self.basis * svd.v.columns_range(svd.rank(self.tolerance)..))))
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
        let (mut series, mut span) = (Vec::new(), self.basis.clone());
        loop {
            let (basis, r) = (self.matrices(&span), span.ncols());
            let later = |a: usize| {
                Vec::from(inner_products(&span, &brackets_with(&basis[a], &basis[a + 1..])).data)
            };
            let entries = (0..r).flat_map(later).collect();
            let svd = Svd::of(DMatrix::from_vec(r, r * r.saturating_sub(1) / 2, entries))?;
            series.push(basis);
            match svd.rank(self.tolerance) {
                rank if rank < r => span *= svd.u.columns(0, rank).into_owned(),
                _ => return Ok(series),
            }
        }
    }

    fn size(&self) -> usize {
        self.generators[0].nrows()
    }

    /// The n×n matrix in each column.
    fn matrices(&self, columns: &DMatrix<f64>) -> Vec<DMatrix<f64>> {
        let n = self.size();
        columns
            .column_iter()
            .map(|column| DMatrix::from_column_slice(n, n, column.as_slice()))
            .collect()
    }

    /// The products ⟨B_a, X⟩.
    fn project(&self, x: &DMatrix<f64>) -> DVector<f64> {
        self.basis.tr_mul(&DVector::from_column_slice(x.as_slice()))
    }

    /// The matrix of a linear map, in the generators' coordinates.
    fn matrix_of(
        &self,
        map: impl Fn(&DMatrix<f64>) -> Result<DMatrix<f64>, Error>,
    ) -> Result<DMatrix<f64>, Error> {
        // The product of two tiny or huge generators may be out of range where its coordinates are not.
        let column = |a: &DMatrix<f64>| {
            let size = exponent(largest(a.as_slice()));
            let mut t = self.coordinates(&map(&a.clone().times_power_of_two(-size))?)?;
            scale_by_power_of_two(t.as_mut_slice(), size);
            Ok(t)
        };
        let columns: Result<Vec<_>, _> = self.generators.iter().map(column).collect();
        DMatrix::from_columns(&columns?).in_range()
    }

    fn orthonormal_killing_form(&self) -> DMatrix<f64> {
        let r = self.dimension();
        DMatrix::from_fn(r, r, |a, b| self.ads[a.min(b)].tr_dot(&self.ads[a.max(b)]))
    }
}

/// The matrix with [X, Y] as a column, for each Y.
fn brackets_with(x: &DMatrix<f64>, others: &[DMatrix<f64>]) -> DMatrix<f64> {
    let entries = others.iter().flat_map(|y| Vec::from(bracket(x, y).data));
    DMatrix::from_vec(x.len(), others.len(), entries.collect())
}
