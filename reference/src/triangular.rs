//! Functions of, and equations in, the quasi-triangular factor of a real Schur form.

use std::ops::Range;

use nalgebra::{Complex, ComplexField, DMatrix, Matrix4, Vector4};

use crate::Error;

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
    let n = u.nrows();
    for (j, block) in blocks.iter().enumerate() {
        let span = block.rows.start * n..block.rows.end * n;
        let mut columns = u.as_slice()[span.clone()].to_vec();
        back_substitute(&u, &blocks[..j], block, &mut columns)?;
        u.as_mut_slice()[span].copy_from_slice(&columns);
    }
    Ok(u)
}

/// The X with UX + XU = C, for a function U of T (Bartels and Stewart).
pub(crate) fn sylvester(u: &Matrix, blocks: &[Block], mut c: Matrix) -> Result<Matrix, Error> {
    let n = u.nrows();
    for block in blocks {
        let (solved, columns) = c.as_mut_slice().split_at_mut(block.rows.start * n);
        for (column, j) in columns.chunks_exact_mut(n).zip(block.rows.clone()) {
            for (k, known) in solved.chunks_exact(n).enumerate() {
                subtract(column, u[(k, j)], known);
            }
        }
        back_substitute(u, blocks, block, columns)?;
    }
    Ok(c)
}

/// Solves UX + XU_jj = C in place, for the rows of the `leading` blocks and the columns of block j.
fn back_substitute(u: &Matrix, leading: &[Block], j: &Block, c: &mut [f64]) -> Result<(), Error> {
    let (n, left, width) = (u.nrows(), j.rows.start, j.rows.len());
    for i in leading.iter().rev() {
        let (top, height) = (i.rows.start, i.rows.len());
        if height * width == 1 {
            c[top] /= Some(u[(top, top)] + u[(left, left)])
                .filter(|&sum| sum != 0.0)
                .ok_or(Error::Singular)?;
        } else {
            // The equations of the block's entries, with the identity for those that it lacks.
            let (mut system, mut x) = (Matrix4::identity(), Vector4::zeros());
            let entries = || (0..width).flat_map(|q| (0..height).map(move |p| (p, q)));
            for (p, q) in entries() {
                let row = p + 2 * q;
                x[row] = c[q * n + top + p];
                system[(row, row)] = 0.0;
                (0..height).for_each(|r| system[(row, r + 2 * q)] += u[(top + p, top + r)]);
                (0..width).for_each(|r| system[(row, p + 2 * r)] += u[(left + r, left + q)]);
            }
            let x = system.lu().solve(&x).ok_or(Error::Singular)?;
            entries().for_each(|(p, q)| c[q * n + top + p] = x[p + 2 * q]);
        }
        for column in c.chunks_exact_mut(n).take(width) {
            for k in i.rows.clone() {
                let factor = column[k];
                subtract(&mut column[..top], factor, &u.as_slice()[k * n..]);
            }
        }
    }
    Ok(())
}

fn subtract(from: &mut [f64], factor: f64, terms: &[f64]) {
    from.iter_mut()
        .zip(terms)
        .for_each(|(x, term)| *x -= factor * term);
}
