//! The real Schur form A = Q T Qᵀ, by Francis's double-shift QR iteration.
//!
//! faer keeps its Schur form private, and nalgebra's has no exceptional shifts, so that it stalls
//! on a cyclic permutation. The steps are those of LAPACK's `dlahqr` and `dlanv2`.

use nalgebra::{DMatrix, Matrix2};

use crate::Error;
use crate::kernel::vectorised;
use crate::real::{euclidean_norm, largest};

/// The sweeps allowed for one eigenvalue. Every tenth has an exceptional shift.
const MOST_SWEEPS: usize = 300;

/// Q is orthogonal, and T is upper triangular but for 2×2 blocks [a b; c a] with bc < 0.
pub(crate) struct Schur {
    pub q: DMatrix<f64>,
    pub t: DMatrix<f64>,
}

impl Schur {
    /// The form of a finite square matrix.
    pub fn of(a: DMatrix<f64>) -> Result<Self, Error> {
        let n = a.nrows();
        let mut schur = Self {
            q: DMatrix::identity(n, n),
            t: a,
        };
        for j in 0..n.saturating_sub(2) {
            let mut v = schur.t.as_slice()[j * n..][j + 1..n].to_vec();
            vectorised(
                n,
                #[inline(always)]
                || schur.reflect(&mut v, j + 1, Some(j), n),
            );
        }
        let (mut end, mut sweeps) = (n, 0);
        while end > 1 {
            let start = (1..end).rfind(|&k| schur.deflates(k)).unwrap_or(0);
            if end - start <= 2 {
                if end - start == 2 {
                    schur.standardise(start);
                }
                (end, sweeps) = (start, 0);
            } else if sweeps < MOST_SWEEPS {
                sweeps += 1;
                vectorised(
                    n,
                    #[inline(always)]
                    || schur.sweep(start, end, sweeps % 10 == 0),
                );
            } else {
                return Err(Error::NoConvergence);
            }
        }
        Ok(schur)
    }

    /// Whether the subdiagonal entry of row k is negligible, in which case it becomes 0.
    fn deflates(&mut self, k: usize) -> bool {
        let t = &mut self.t;
        let mut scale = t[(k - 1, k - 1)].abs() + t[(k, k)].abs();
        if scale == 0.0 && k > 1 {
            scale = t[(k - 1, k - 2)].abs();
        }
        let negligible = t[(k, k - 1)].abs() <= f64::EPSILON * scale;
        if negligible {
            t[(k, k - 1)] = 0.0;
        }
        negligible
    }

    /// Chases one bulge through the unreduced block `start..end`, of at least three rows.
    #[inline(always)]
    fn sweep(&mut self, start: usize, end: usize, exceptional: bool) {
        let mut corner: Matrix2<f64> = self.t.fixed_view::<2, 2>(end - 2, end - 2).into();
        if exceptional {
            let s = corner.m21.abs() + self.t[(end - 2, end - 3)].abs();
            let centre = corner.m22 + 0.75 * s;
            corner = Matrix2::new(centre, -0.4375 * s, s, centre);
        }
        // The first column of (T − σ₁)(T − σ₂), for the corner's eigenvalues σ, over a scale.
        let h = self.t.fixed_view::<3, 2>(start, start);
        let (p, q) = (h[(0, 0)] - corner.m11, h[(0, 0)] - corner.m22);
        let scale = largest(&[p, q, h[(1, 0)], corner.m21]);
        let below = h[(1, 0)] / scale;
        let mut v = [
            p / scale * q - corner.m21 / scale * corner.m12 + below * h[(0, 1)],
            below * (p + (h[(1, 1)] - corner.m22)),
            below * h[(2, 1)],
        ];
        self.reflect(&mut v, start, None, end.min(start + 4));
        for k in start + 1..end - 2 {
            let mut v = [0, 1, 2].map(|i| self.t[(k + i, k - 1)]);
            self.reflect(&mut v, k, Some(k - 1), end.min(k + 4));
        }
        let mut v = [2, 1].map(|i| self.t[(end - i, end - 3)]);
        self.reflect(&mut v, end - 2, Some(end - 3), end);
    }

    /// Applies, on both sides and from index k on, the reflection that takes v to its first axis.
    /// `source` is the column of T that v came from. The columns from k on have `rows` rows in use.
    #[inline(always)]
    fn reflect(&mut self, v: &mut [f64], k: usize, source: Option<usize>, rows: usize) {
        if v[1..].iter().all(|&x| x == 0.0) {
            return;
        }
        let (n, image) = (self.t.nrows(), -euclidean_norm(v).copysign(v[0]));
        let pivot = v[0] - image;
        let tau = -pivot / image;
        v[1..].iter_mut().for_each(|x| *x /= pivot);
        v[0] = 1.0;
        if let Some(j) = source {
            self.t.view_mut((k, j), (v.len(), 1)).fill(0.0);
            self.t[(k, j)] = image;
        }
        for column in self.t.as_mut_slice()[k * n..].chunks_exact_mut(n) {
            let column = &mut column[k..][..v.len()];
            let along = tau * dot(column, v);
            column
                .iter_mut()
                .zip(&*v)
                .for_each(|(x, v)| *x -= along * v);
        }
        reflect_rows(&mut self.t.as_mut_slice()[k * n..], n, rows, v, tau);
        reflect_rows(&mut self.q.as_mut_slice()[k * n..], n, n, v, tau);
    }

    /// Makes the 2×2 block at k triangular if its eigenvalues are real, else its diagonal equal.
    fn standardise(&mut self, k: usize) {
        let block =
            |t: &DMatrix<f64>| [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(i, j)| t[(k + i, k + j)]);
        let [a, b, c, d] = block(&self.t);
        let p = (a - d) / 2.0;
        let (large, small) = if b.abs() > c.abs() { (b, c) } else { (c, b) };
        let scale = p.abs().max(large.abs());
        let discriminant = p / scale * p + large / scale * small;
        if discriminant >= 0.0 {
            let z = p + (scale.sqrt() * discriminant.sqrt()).copysign(p);
            self.rotate(k, z, c);
            self.t[(k + 1, k)] = 0.0;
        } else if p != 0.0 {
            let mean = (b + c) / 2.0;
            self.rotate(k, mean + mean.hypot(p).copysign(mean), -p);
            self.t[(k, k)] = a.midpoint(d);
            self.t[(k + 1, k + 1)] = a.midpoint(d);
            // Rounding may have made the eigenvalues real. With p = 0 the next call is the last.
            if self.t[(k + 1, k)] != 0.0 {
                self.standardise(k);
            }
        }
    }

    /// Turns the axes k and k + 1 so that the first lies along (x, y).
    fn rotate(&mut self, k: usize, x: f64, y: f64) {
        let [cos, sin] = [x, y].map(|w| w / x.hypot(y));
        let turn = |m: &mut DMatrix<f64>, p, q| {
            (m[p], m[q]) = (cos * m[p] + sin * m[q], cos * m[q] - sin * m[p]);
        };
        let n = self.t.nrows();
        (k..n).for_each(|j| turn(&mut self.t, j * n + k, j * n + k + 1));
        (0..k + 2).for_each(|i| turn(&mut self.t, k * n + i, (k + 1) * n + i));
        (0..n).for_each(|i| turn(&mut self.q, k * n + i, (k + 1) * n + i));
    }
}

/// Σ xᵢyᵢ, in as many partial sums as a vector has lanes.
#[inline(always)]
fn dot(x: &[f64], y: &[f64]) -> f64 {
    let ((xs, x_rest), (ys, y_rest)) = (x.as_chunks::<8>(), y.as_chunks::<8>());
    let mut sums = [-0.0; 8];
    for (x, y) in xs.iter().zip(ys) {
        for lane in 0..8 {
            sums[lane] += x[lane] * y[lane];
        }
    }
    let rest = x_rest.iter().zip(y_rest).map(|(x, y)| x * y);
    sums.into_iter().chain(rest).sum()
}

/// Multiplies the first `rows` rows of some columns of length n by I − τvvᵀ, where v₀ = 1.
#[inline(always)]
fn reflect_rows(columns: &mut [f64], n: usize, rows: usize, v: &[f64], tau: f64) {
    if let &[_, v1, v2] = v {
        let (first, rest) = columns.split_at_mut(n);
        let (second, third) = rest.split_at_mut(n);
        for ((x, y), z) in first[..rows].iter_mut().zip(second).zip(third) {
            let along = tau * (*x + v1 * *y + v2 * *z);
            (*x, *y, *z) = (*x - along, *y - along * v1, *z - along * v2);
        }
        return;
    }
    let mut along = vec![0.0; rows];
    for (column, v) in columns.chunks_exact(n).zip(v) {
        along
            .iter_mut()
            .zip(column)
            .for_each(|(sum, x)| *sum += v * x);
    }
    for (column, v) in columns.chunks_exact_mut(n).zip(v) {
        column
            .iter_mut()
            .zip(&along)
            .for_each(|(x, sum)| *x -= tau * v * sum);
    }
}
