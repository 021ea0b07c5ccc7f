//! faer's decompositions and oblong products, on nalgebra's matrices.

use faer::linalg::matmul::triangular::BlockStructure::{Rectangular, TriangularLower};
use faer::linalg::matmul::{matmul, triangular};
use faer::linalg::solvers::DenseSolveCore;
use faer::{Accum, MatMut, MatRef, Par};
use nalgebra::DMatrix;

use crate::Error;
use crate::real::{exponent, largest, scale_by_power_of_two};
use crate::square::Square;

type Matrix = DMatrix<f64>;

fn lend(a: &Matrix) -> MatRef<'_, f64> {
    MatRef::from_column_major_slice(a.as_slice(), a.nrows(), a.ncols())
}

fn copy(a: MatRef<f64>) -> Matrix {
    Matrix::from_fn(a.nrows(), a.ncols(), |i, j| a[(i, j)])
}

fn multiply(a: MatRef<f64>, b: MatRef<f64>) -> Matrix {
    let mut product = Matrix::zeros(a.nrows(), b.ncols());
    let out = MatMut::from_column_major_slice_mut(product.as_mut_slice(), a.nrows(), b.ncols());
    matmul(out, Accum::Replace, a, b, 1.0, Par::Seq);
    product
}

/// AB.
pub(crate) fn product(a: &Matrix, b: &Matrix) -> Matrix {
    multiply(lend(a), lend(b))
}

/// AᵀB: the inner product of each column of A with each of B.
pub(crate) fn inner_products(a: &Matrix, b: &Matrix) -> Matrix {
    multiply(lend(a).transpose(), lend(b))
}

/// Adds the lower triangle of AᵀA to that of `sum`.
pub(crate) fn add_gram(sum: &mut Matrix, a: &Matrix) {
    let (n, a, full) = (a.ncols(), lend(a), Rectangular);
    let out = MatMut::from_column_major_slice_mut(sum.as_mut_slice(), n, n);
    triangular::matmul(
        out,
        TriangularLower,
        Accum::Add,
        a.transpose(),
        full,
        a,
        full,
        1.0,
        Par::Seq,
    );
}

/// A⁻¹, by LU with partial pivoting.
///
/// A counts as singular if the rounding of its entries, or of the elimination, could make its
/// determinant 0. That test does not depend on the scales of its rows and columns.
pub(crate) fn inverse(a: &Matrix) -> Result<Matrix, Error> {
    let lu = lend(a).partial_piv_lu();
    if (0..a.nrows()).any(|k| lu.U()[(k, k)] == 0.0) {
        return Err(Error::Singular);
    }
    let inverse = copy(lu.inverse().as_ref()).in_range()?;
    // d ln det A = Σ (A⁻¹)_ji dA_ij.
    let sensitivity = a.abs().tr_dot(&inverse.abs());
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
    /// The decomposition of a finite matrix.
    pub fn of(mut a: Matrix) -> Result<Self, Error> {
        if a.is_empty() {
            let [u, v] = [a.nrows(), a.ncols()].map(|rows| Matrix::zeros(rows, 0));
            return Ok(Self {
                u,
                sigma: vec![],
                v,
            });
        }
        let shift = exponent(largest(a.as_slice()));
        scale_by_power_of_two(a.as_mut_slice(), -shift);
        let svd = lend(&a).thin_svd().map_err(|_| Error::NoConvergence)?;
        let mut sigma: Vec<f64> = svd.S().column_vector().iter().copied().collect();
        scale_by_power_of_two(&mut sigma, shift);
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

    /// ‖A‖₂.
    pub fn norm(&self) -> f64 {
        largest(&self.sigma)
    }
}
