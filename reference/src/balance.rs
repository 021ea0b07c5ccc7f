//! An exact similarity that lays bare a matrix's triangular structure and evens out its scales.

use nalgebra::DMatrix;

use crate::real::{Format, exponent, power_of_two, scale_by_power_of_two};
use crate::square::Square;

/// Scaling is only an aid, so it may stop before it has converged.
const MOST_SWEEPS: usize = 64;

/// The similarity A ↦ D⁻¹PᵀAPD, for a permutation P and a diagonal D of powers of two.
pub(crate) struct Balance {
    order: Vec<usize>,
    exponents: Vec<i32>,
}

impl Balance {
    /// The balance of a finite A, if scaling A to a norm of 1 would make an entry underflow.
    ///
    /// That entry may matter: exp [0 b; 1/b 0] has cosh 1 on its diagonal, whatever b is.
    pub fn against_underflow<M: Square>(a: &M) -> Option<Self> {
        let norm = a.one_norm().min(f64::MAX);
        let at_risk = || {
            let floor = norm * power_of_two(M::Entry::PRECISION - M::Entry::RANGE);
            let mut sizes = a.entries().iter().map(|&x| f64::abs(x.into()));
            sizes.any(|size| 0.0 < size && size < floor)
        };
        (norm > power_of_two(M::Entry::RANGE / 8) && at_risk()).then(|| Self::of(a))
    }

    pub fn of<M: Square>(a: &M) -> Self {
        let n = a.size();
        let sizes = DMatrix::from_fn(n, n, |i, j| f64::abs(a.entries()[j * n + i].into()));
        Self::of_sizes(&sizes)
    }

    fn of_sizes(a: &DMatrix<f64>) -> Self {
        let (n, order) = (a.nrows(), triangular_order(a));
        let mut sizes = DMatrix::from_fn(n, n, |i, j| a[(order[i], order[j])]);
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

    pub fn apply<M: Square>(&self, a: &M) -> M {
        let mut b = a.clone();
        for (in_b, (in_a, k)) in self.places().enumerate() {
            b.entries_mut()[in_b] = a.entries()[in_a];
            scale_by_power_of_two(&mut b.entries_mut()[in_b..=in_b], k);
        }
        b
    }

    pub fn undo<M: Square>(&self, b: &M) -> M {
        let mut a = b.clone();
        for (in_b, (in_a, k)) in self.places().enumerate() {
            a.entries_mut()[in_a] = b.entries()[in_b];
            scale_by_power_of_two(&mut a.entries_mut()[in_a..=in_a], -k);
        }
        a
    }

    /// For each entry of the balanced matrix, its place in A and the power of two that it gains.
    fn places(&self) -> impl Iterator<Item = (usize, i32)> {
        let (n, axis) = (self.order.len(), || self.order.iter().zip(&self.exponents));
        axis().flat_map(move |(j, up)| axis().map(move |(i, down)| (j * n + i, up - down)))
    }
}

/// The order of the indices that makes A block upper triangular, with the smallest blocks.
fn triangular_order(a: &DMatrix<f64>) -> Vec<usize> {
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
