//! faer's decompositions and oblong products, on nalgebra's matrices.

use std::any::Any;

use faer::linalg::matmul::triangular::BlockStructure::{Rectangular, TriangularLower};
use faer::linalg::matmul::{matmul, triangular};
use faer::linalg::solvers::DenseSolveCore;
use faer::{Accum, MatMut, MatRef, Par};
use nalgebra::{DMatrix, Dim, Storage};

use crate::kernel::reduced;
use crate::square::Square;
use crate::{Error, Real};

type Matrix = DMatrix<f64>;

/// Up to this size, faer takes longer to set up an inversion than nalgebra takes to do it.
const LARGEST_UNBLOCKED: usize = 12;

/// The rows of an `f32` matrix that are widened at once, and stay in cache.
const BLOCK: usize = 256;

pub(crate) fn lend(a: &Matrix) -> MatRef<'_, f64> {
    MatRef::from_column_major_slice(a.as_slice(), a.nrows(), a.ncols())
}

pub(crate) fn lend_mut(a: &mut Matrix) -> MatMut<'_, f64> {
    let (rows, columns) = a.shape();
    MatMut::from_column_major_slice_mut(a.as_mut_slice(), rows, columns)
}

fn copy(a: MatRef<f64>) -> Matrix {
    let mut copy = Matrix::zeros(a.nrows(), a.ncols());
    lend_mut(&mut copy).copy_from(a);
    copy
}

/// AB.
pub(crate) fn product(a: MatRef<f64>, b: MatRef<f64>) -> Matrix {
    let mut product = Matrix::zeros(a.nrows(), b.ncols());
    matmul(lend_mut(&mut product), Accum::Replace, a, b, 1.0, Par::Seq);
    product
}

/// Adds `factor`·AB to `sum`.
pub(crate) fn add_product(sum: &mut Matrix, factor: f64, a: MatRef<f64>, b: MatRef<f64>) {
    matmul(lend_mut(sum), Accum::Add, a, b, factor, Par::Seq);
}

/// AᵀB, which is known to be symmetric.
pub(crate) fn symmetric_product(a: MatRef<f64>, b: MatRef<f64>) -> Matrix {
    let mut product = Matrix::zeros(a.ncols(), a.ncols());
    let (out, a, full) = (lend_mut(&mut product), a.transpose(), Rectangular);
    triangular::matmul(
        out,
        TriangularLower,
        Accum::Add,
        a,
        full,
        b,
        full,
        1.0,
        Par::Seq,
    );
    product.fill_upper_triangle_with_lower_triangle();
    product
}

/// AᵀA, summed in `f64`.
pub(crate) fn gram<T: Real, R: Dim, C: Dim>(
    a: &nalgebra::Matrix<T, R, C, impl Storage<T, R, C>>,
) -> Matrix {
    let ((rows, columns), (down, across)) = (a.shape(), a.strides());
    if let Some(&start) = (&a.as_ptr() as &dyn Any).downcast_ref::<*const f64>() {
        let (down, across) = (down.cast_signed(), across.cast_signed());
        // SAFETY: these are the address, the shape and the strides of `a`, which stays borrowed.
        let a = unsafe { MatRef::from_raw_parts(start, rows, columns, down, across) };
        return symmetric_product(a, a);
    }
    let block = |top: usize| {
        let a = Matrix::from_fn(BLOCK.min(rows - top), columns, |i, j| {
            a[(top + i, j)].into()
        });
        symmetric_product(lend(&a), lend(&a))
    };
    let blocks = (0..rows).step_by(BLOCK).map(block);
    blocks.fold(Matrix::zeros(columns, columns), |sum, block| sum + block)
}

/// The R of A = QR, which has A's singular values and right singular vectors.
pub(crate) fn triangular_factor(a: MatRef<f64>) -> Matrix {
    copy(a.qr().thin_R())
}

/// A⁻¹, by LU with partial pivoting.
///
/// A counts as singular if the rounding of its entries, or of the elimination, could make its
/// determinant 0. That test does not depend on the scales of its rows and columns.
pub(crate) fn inverse(a: &Matrix) -> Result<Matrix, Error> {
    let inverse = if a.nrows() <= LARGEST_UNBLOCKED {
        let mut inverse = a.clone();
        nalgebra::linalg::try_invert_to(a.clone(), &mut inverse).then_some(inverse)
    } else {
        let lu = lend(a).partial_piv_lu();
        let regular = (0..a.nrows()).all(|k| lu.U()[(k, k)] != 0.0);
        regular.then(|| copy(lu.inverse().as_ref()))
    };
    let inverse = inverse.ok_or(Error::Singular)?.in_range()?;
    // d ln det A = Σ (A⁻¹)_ji dA_ij.
    let mut terms = inverse.transpose();
    terms.component_mul_assign(a);
    let sensitivity = reduced(terms.as_slice(), f64::abs, |sum, x| sum + x);
    if a.nrows() as f64 * f64::EPSILON * sensitivity < 1.0 {
        Ok(inverse)
    } else {
        Err(Error::Singular)
    }
}

/// The thin singular value decomposition A = U diag(σ) Vᵀ, with the largest σ first.
pub(crate) struct Svd {
    pub u: Matrix,
    pub sigma: Vec<f64>,
    pub v: Matrix,
}

impl Svd {
    /// The decomposition of a matrix of modest entries.
    pub fn of(a: &Matrix) -> Result<Self, Error> {
        if a.is_empty() {
            let [u, v] = [a.nrows(), a.ncols()].map(|rows| Matrix::zeros(rows, 0));
            return Ok(Self {
                u,
                sigma: vec![],
                v,
            });
        }
        let svd = lend(a).thin_svd().map_err(|_| Error::NoConvergence)?;
        let sigma = svd.S().column_vector().iter().copied().collect();
        Ok(Self {
            u: copy(svd.U()),
            sigma,
            v: copy(svd.V()),
        })
    }

    /// The number of singular values above a floor.
    pub fn rank(&self, floor: f64) -> usize {
        self.sigma.iter().filter(|&&sigma| sigma > floor).count()
    }
}
