//! Functions of, and equations in, the quasi-triangular factor of a real Schur form.

use std::ops::Range;

use nalgebra::{Complex, ComplexField, DMatrix, Matrix2};

use crate::Error;
use crate::kernel::vectorised;
use crate::square::Square;

type Matrix = DMatrix<f64>;

/// A diagonal block: a real eigenvalue, or [a b; c a] with the eigenvalues a ± i√(−bc).
pub(crate) struct Block {
    pub rows: Range<usize>,
    /// The eigenvalue whose imaginary part is not negative.
    pub eigenvalue: Complex<f64>,
    /// b and c over that imaginary part: the block is a + √(−bc)·J, where J² = −I.
    unit: [f64; 2],
}

impl Block {
    /// The diagonal blocks of T, from the top.
    pub fn all(t: &Matrix) -> Vec<Self> {
        let (mut blocks, mut k) = (Vec::new(), 0);
        while k < t.nrows() {
            let (mut size, mut imaginary, mut unit) = (1, 0.0, [0.0; 2]);
            if k + 1 < t.nrows() && t[(k + 1, k)] != 0.0 {
                let [b, c] = [t[(k, k + 1)], t[(k + 1, k)]];
                imaginary = if b == -c {
                    b.abs()
                } else {
                    b.abs().sqrt() * c.abs().sqrt()
                };
                (size, unit) = (2, [b / imaginary, c / imaginary]);
            }
            let eigenvalue = Complex::new(t[(k, k)], imaginary);
            blocks.push(Self {
                rows: k..k + size,
                eigenvalue,
                unit,
            });
            k += size;
        }
        blocks
    }

    /// Writes this block of f(T), given f at the eigenvalue.
    pub fn set(&self, f_of_t: &mut Matrix, value: Complex<f64>) {
        let k = self.rows.start;
        f_of_t[(k, k)] = value.re;
        if self.rows.len() == 2 {
            f_of_t[(k + 1, k + 1)] = value.re;
            f_of_t[(k, k + 1)] = value.im * self.unit[0];
            f_of_t[(k + 1, k)] = value.im * self.unit[1];
        }
    }
}

/// The principal square root of a function of T that has these eigenvalues, which become its own.
pub(crate) fn square_root(
    mut u: Matrix,
    blocks: &[Block],
    eigenvalues: &mut [Complex<f64>],
) -> Result<Matrix, Error> {
    for (block, z) in blocks.iter().zip(eigenvalues) {
        // The larger part of the root comes without cancellation, and gives the smaller.
        let larger = z.re.abs().midpoint(z.modulus()).sqrt();
        let smaller = z.im / (2.0 * larger);
        *z = if z.re >= 0.0 {
            Complex::new(larger, smaller)
        } else {
            Complex::new(smaller, larger)
        };
        block.set(&mut u, *z);
    }
    let (n, diagonal) = (u.nrows(), Diagonal::all(&u, blocks));
    for (j, block) in diagonal.iter().enumerate() {
        let span = block.rows.start * n..block.rows.end * n;
        let mut columns = u.as_slice()[span.clone()].to_vec();
        vectorised(
            n,
            #[inline(always)]
            || back_substitute(&u, &diagonal[..j], block, &mut columns),
        )?;
        u.as_mut_slice()[span].copy_from_slice(&columns);
    }
    Ok(u)
}

/// The X with UX + XU = C, for a function U of T (Bartels and Stewart).
pub(crate) fn sylvester(u: &Matrix, blocks: &[Block], mut c: Matrix) -> Result<Matrix, Error> {
    let (n, diagonal) = (u.nrows(), Diagonal::all(u, blocks));
    for block in &diagonal {
        let (solved, columns) = c.as_mut_slice().split_at_mut(block.rows.start * n);
        vectorised(
            n,
            #[inline(always)]
            || {
                for (column, j) in columns.chunks_exact_mut(n).zip(block.rows.clone()) {
                    let factors = &u.as_slice()[j * n..][..block.rows.start];
                    let (fours, rest) = factors.as_chunks::<4>();
                    for (four, known) in fours.iter().zip(solved.chunks_exact(4 * n)) {
                        subtract(column, *four, known, n);
                    }
                    for (k, &factor) in (4 * fours.len()..).zip(rest) {
                        subtract(column, [factor], &solved[k * n..], n);
                    }
                }
                back_substitute(u, &diagonal, block, columns)
            },
        )?;
    }
    Ok(c)
}

/// Turns T into the D = S⁻¹TS that couples no two eigenvalues whose real parts are more than `width`
/// apart, and returns the unit triangular S, unless it is I. D keeps T's diagonal blocks.
pub(crate) fn decouple(
    t: &mut Matrix,
    blocks: &[Block],
    width: f64,
) -> Result<Option<Matrix>, Error> {
    let mut reals: Vec<f64> = blocks.iter().map(|block| block.eigenvalue.re).collect();
    reals.sort_by(f64::total_cmp);
    let cuts = cuts(&reals, width);
    if cuts.is_empty() {
        return Ok(None);
    }
    let cluster = |block: &Diagonal| cuts.partition_point(|&cut| cut <= block.re);
    let (n, diagonal) = (t.nrows(), Diagonal::all(t, blocks));
    let (mut s, mut d) = (Matrix::identity(n, n), t.clone());
    for (count, j) in diagonal.iter().enumerate() {
        let negated = Diagonal {
            rows: j.rows.clone(),
            re: -j.re,
            im: j.im,
            n: -j.n,
        };
        for i in diagonal[..count].iter().rev() {
            // Block (i, j) of TS = SD is T_ii S_ij − S_ij T_jj − D_ij = C, where one unknown is 0.
            let places = || {
                i.rows
                    .clone()
                    .flat_map(|p| j.rows.clone().map(move |q| (p, q)))
            };
            let within = |(p, q)| (p - i.rows.start, q - j.rows.start);
            let mut c = Matrix2::zeros();
            for (p, q) in places() {
                let term = |k| s[(p, k)] * d[(k, q)] - t[(p, k)] * s[(k, q)];
                c[within((p, q))] = (i.rows.end..j.rows.start).map(term).sum::<f64>() - t[(p, q)];
            }
            let (s_ij, d_ij) = if cluster(i) == cluster(j) {
                (Matrix2::zeros(), -c)
            } else {
                (i.solve(&negated, c)?, Matrix2::zeros())
            };
            for at in places() {
                (s[at], d[at]) = (s_ij[within(at)], d_ij[within(at)]);
            }
        }
    }
    *t = d.in_range()?;
    s.in_range().map(Some)
}

/// The first number of each cluster but the first, once sorted numbers have been cut at their widest
/// gaps until no cluster is wider than `width`.
fn cuts(sorted: &[f64], width: f64) -> Vec<f64> {
    let gap = |&k: &usize| sorted[k] - sorted[k - 1];
    match (1..sorted.len()).max_by(|a, b| gap(a).total_cmp(&gap(b))) {
        Some(k) if sorted[sorted.len() - 1] - sorted[0] > width => [
            cuts(&sorted[..k], width),
            vec![sorted[k]],
            cuts(&sorted[k..], width),
        ]
        .concat(),
        _ => vec![],
    }
}

/// A diagonal block of a function of T, as re·I + N with N² = −im²·I. For one row, N is 0.
struct Diagonal {
    rows: Range<usize>,
    re: f64,
    im: f64,
    n: Matrix2<f64>,
}

impl Diagonal {
    fn all(u: &Matrix, blocks: &[Block]) -> Vec<Self> {
        let of = |block: &Block| {
            let (rows, k) = (block.rows.clone(), block.rows.start);
            let [b, c] = if rows.len() == 2 {
                [u[(k, k + 1)], u[(k + 1, k)]]
            } else {
                [0.0; 2]
            };
            let (im, n) = (
                b.abs().sqrt() * c.abs().sqrt(),
                Matrix2::new(0.0, b, c, 0.0),
            );
            Self {
                rows,
                re: u[(k, k)],
                im,
                n,
            }
        };
        blocks.iter().map(of).collect()
    }

    /// The X with AX + XB = C, where A is this block and B is `right`.
    ///
    /// With P = A + re_B·I, it obeys (P² + im_B²) X = PC − C N_B, and that matrix is p + q·N_A.
    #[inline(always)]
    fn solve(&self, right: &Self, c: Matrix2<f64>) -> Result<Matrix2<f64>, Error> {
        let sum = self.re + right.re;
        let scale = sum.abs().max(self.im).max(right.im);
        let [sum, alpha, beta] = [sum / scale, self.im / scale, right.im / scale];
        let (p, q) = (sum * sum + (beta - alpha) * (beta + alpha), 2.0 * sum);
        let size = p.abs().max((q * alpha).abs());
        if scale == 0.0 || size == 0.0 {
            return Err(Error::Singular);
        }
        let (p, q, n) = (p / size, q / size, self.n / scale);
        let w = c * sum + n * c - c * (right.n / scale);
        Ok((w * p - n * w * q) / ((p * p + (q * alpha).powi(2)) * size) / scale)
    }
}

/// Solves UX + XU_jj = C in place, for the rows of the `leading` blocks and the columns of block j.
#[inline(always)]
fn back_substitute(
    u: &Matrix,
    leading: &[Diagonal],
    j: &Diagonal,
    c: &mut [f64],
) -> Result<(), Error> {
    let (n, width) = (u.nrows(), j.rows.len());
    for i in leading.iter().rev() {
        let (top, height) = (i.rows.start, i.rows.len());
        let entry = |p, q| {
            if p < height && q < width {
                c[q * n + top + p]
            } else {
                0.0
            }
        };
        let x = i.solve(
            j,
            Matrix2::new(entry(0, 0), entry(0, 1), entry(1, 0), entry(1, 1)),
        )?;
        for (q, column) in c.chunks_exact_mut(n).take(width).enumerate() {
            let (above, terms) = (&mut column[..top], &u.as_slice()[top * n..]);
            if height == 2 {
                subtract(above, [x[(0, q)], x[(1, q)]], terms, n);
                column[top + 1] = x[(1, q)];
            } else {
                subtract(above, [x[(0, q)]], terms, n);
            }
            column[top] = x[(0, q)];
        }
    }
    Ok(())
}

/// Takes from a vector the multiples of the tops of K columns of length n.
#[inline(always)]
fn subtract<const K: usize>(from: &mut [f64], factors: [f64; K], columns: &[f64], n: usize) {
    let tops: [&[f64]; K] = std::array::from_fn(|k| &columns[k * n..][..from.len()]);
    for i in 0..from.len() {
        from[i] -= (0..K).map(|k| factors[k] * tops[k][i]).sum::<f64>();
    }
}
