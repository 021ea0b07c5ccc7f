//! An exact similarity that lays bare a matrix's triangular structure and evens out its scales.

use nalgebra::DMatrix;

use crate::real::{exponent, scale_by_power_of_two};

type Matrix = DMatrix<f64>;

/// Scaling is only an aid, so it may stop before it has converged.
const MOST_SWEEPS: usize = 64;

/// The similarity A ↦ D⁻¹PᵀAPD, for a permutation P and a diagonal D of powers of two.
pub(super) struct Balance {
    order: Vec<usize>,
    exponents: Vec<i32>,
}

impl Balance {
    pub fn of(a: &Matrix) -> Self {
        let (n, order) = (a.nrows(), triangular_order(a));
        let mut sizes = Matrix::from_fn(n, n, |i, j| a[(order[i], order[j])].abs());
        let mut exponents = vec![0; n];
        // Parlett and Reinsch's sweeps. Counting the diagonal keeps them from scaling without need.
        for _ in 0..MOST_SWEEPS {
            let mut settled = true;
            for (i, total) in exponents.iter_mut().enumerate() {
                let (column, row, diagonal) =
                    (sizes.column(i).sum(), sizes.row(i).sum(), sizes[(i, i)]);
                let k = ((exponent(row) - exponent(column)) / 2).clamp(-256, 256);
                let factor = 2.0_f64.powi(k);
                if row.min(column) > 0.0 && column * factor + row / factor < 0.95 * (column + row) {
                    sizes.column_mut(i).scale_mut(factor);
                    sizes.row_mut(i).unscale_mut(factor);
                    sizes[(i, i)] = diagonal;
                    (*total, settled) = (*total + k, false);
                }
            }
            if settled {
                break;
            }
        }
        Self { order, exponents }
    }

    pub fn apply(&self, a: &Matrix) -> Matrix {
        Matrix::from_fn(a.nrows(), a.nrows(), |i, j| {
            self.scaled(a[(self.order[i], self.order[j])], j, i)
        })
    }

    pub fn undo(&self, b: &Matrix) -> Matrix {
        let mut a = b.clone();
        for (j, &column) in self.order.iter().enumerate() {
            for (i, &row) in self.order.iter().enumerate() {
                a[(row, column)] = self.scaled(b[(i, j)], i, j);
            }
        }
        a
    }

    /// x·D_i/D_j.
    fn scaled(&self, x: f64, i: usize, j: usize) -> f64 {
        let mut x = [x];
        scale_by_power_of_two(&mut x, self.exponents[i] - self.exponents[j]);
        x[0]
    }
}

/// The order of the indices that makes A block upper triangular, with the smallest blocks.
fn triangular_order(a: &Matrix) -> Vec<usize> {
    let n = a.nrows();
    // Warshall's closure: `sources[j][i]` says that a path of entries leads from i to j.
    let mut sources: Vec<Vec<bool>> = (0..n)
        .map(|j| (0..n).map(|i| i == j || a[(i, j)] != 0.0).collect())
        .collect();
    for k in 0..n {
        let via = sources[k].clone();
        for reached in sources.iter_mut().filter(|reached| reached[k]) {
            reached.iter_mut().zip(&via).for_each(|(x, &y)| *x |= y);
        }
    }
    // The indices of a block share their sources, and a block has more than any that leads to it.
    let mut order: Vec<usize> = (0..n).collect();
    order.sort_by_cached_key(|&j| (sources[j].iter().filter(|&&x| x).count(), &sources[j]));
    order
}
