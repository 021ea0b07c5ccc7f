//! What is asked of a symmetric matrix's eigenvalues: how many are above a number, and the largest.
//!
//! Sturm's count answers both from the tridiagonal form, in far less time than finding them all.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::tridiag::{tridiag_in_place, tridiag_in_place_scratch};
use faer::{MatRef, Par};
use nalgebra::DMatrix;

use crate::decompose::{gram, lend_mut, symmetric_product};
use crate::real::{exponent, largest, times_power_of_two};
use crate::square::Square;

/// A symmetric tridiagonal matrix.
#[derive(Default)]
pub(crate) struct Tridiagonal {
    diagonal: Vec<f64>,
    /// The entry to the left of each on the diagonal. The first is 0.
    left: Vec<f64>,
}

impl Tridiagonal {
    /// One with the eigenvalues of a symmetric matrix of modest entries.
    pub fn of(mut a: DMatrix<f64>) -> Self {
        let n = a.nrows();
        if n > 2 {
            let scratch = tridiag_in_place_scratch::<f64>(n, Par::Seq, Default::default());
            tridiag_in_place(
                lend_mut(&mut a),
                lend_mut(&mut DMatrix::zeros(1, n - 1)),
                Par::Seq,
                MemStack::new(&mut MemBuffer::new(scratch)),
                Default::default(),
            );
        }
        let left = |k| if k == 0 { 0.0 } else { a[(k, k - 1)] };
        Self {
            diagonal: (0..n).map(|k| a[(k, k)]).collect(),
            left: (0..n).map(left).collect(),
        }
    }

    /// Adds a row and a column.
    pub fn push(&mut self, left: f64, diagonal: f64) {
        self.left.push(left);
        self.diagonal.push(diagonal);
    }

    /// The number of eigenvalues λ with `sign`·λ > `floor`, which is that of positive pivots.
    pub fn count_above(&self, sign: f64, floor: f64) -> usize {
        let (mut pivot, mut count) = (1.0, 0);
        for (a, b) in self.diagonal.iter().zip(&self.left) {
            pivot = (sign * a - floor) - b * b / pivot;
            if pivot == 0.0 {
                pivot = -f64::MIN_POSITIVE;
            }
            count += usize::from(pivot > 0.0);
        }
        count
    }

    /// ‖A‖₂, if this matrix has the eigenvalues of AᵀA. It bisects Gershgorin's interval.
    pub fn largest_singular_value(&self) -> f64 {
        let mut low = largest(&self.diagonal);
        let mut high = low + 2.0 * largest(&self.left);
        loop {
            match low.midpoint(high) {
                middle if middle == low || middle == high => return high.sqrt(),
                middle if self.count_above(1.0, middle) > 0 => low = middle,
                middle => high = middle,
            }
        }
    }
}

/// ‖A‖₂ of a finite square matrix.
pub(crate) fn spectral_norm(a: DMatrix<f64>) -> f64 {
    let size = exponent(largest(a.as_slice()));
    let squares = Tridiagonal::of(gram(&a.times_power_of_two(-size)));
    times_power_of_two(squares.largest_singular_value(), size)
}

/// Whether AᵀA shows, for all its rounding, that each singular value of A is above a floor.
pub(crate) fn surely_above(a: MatRef<f64>, floor: f64) -> bool {
    let squares = symmetric_product(a, a);
    let rounding = (a.nrows() + a.ncols()) as f64 * f64::EPSILON * squares.trace();
    Tridiagonal::of(squares).count_above(1.0, floor * floor + rounding) == a.ncols()
}
