//! log(I + F) and its derivative for a small F, and the square roots that make F small.

use nalgebra::{Complex, ComplexField, DMatrix};

use crate::Error;
use crate::decompose::inverse;
use crate::square::{Algebra, Square};
use crate::taylor::Tangent;
use crate::triangular::{Block, square_root, sylvester};

type Matrix = DMatrix<f64>;

/// The largest ‖F‖₁ for the series. Then ‖Z‖₁ ≤ 1/7, and the first term left out is below 7⁻²⁰.
pub(super) const RADIUS: f64 = 0.25;

/// The number of terms after the first in atanh Z = Z + Z³/3 + ….
pub(super) const TERMS: usize = 9;

/// Each root about halves F, which starts below 2¹⁰²⁴.
const MOST_ROOTS: usize = 1100;

/// log T = 2ˢ log(I + F), where I + F is the last of s repeated square roots of T.
pub(super) struct InverseSquaring {
    blocks: Vec<Block>,
    roots: Vec<Matrix>,
    f: Matrix,
    /// (2I + F)⁻¹.
    resolvent: Matrix,
}

impl InverseSquaring {
    /// For T = I + F with ‖F‖₁ ≤ [`RADIUS`].
    pub fn near_identity(f: Matrix) -> Result<Self, Error> {
        let resolvent = inverse(&f.clone().plus_identity(2.0))?;
        Ok(Self {
            blocks: vec![],
            roots: vec![],
            f,
            resolvent,
        })
    }

    /// For the factor T of a Schur form.
    pub fn triangular(t: &Matrix) -> Result<Self, Error> {
        let blocks = Block::all(t);
        let mut eigenvalues: Vec<_> = blocks.iter().map(|block| block.eigenvalue).collect();
        if eigenvalues.iter().any(|z| z.im == 0.0 && z.re <= 0.0) {
            return Err(Error::NoLogarithm);
        }
        let (mut roots, mut f) = (Vec::<Matrix>::new(), t.clone().plus_identity(-1.0));
        while f.one_norm() > RADIUS {
            if roots.len() == MOST_ROOTS {
                return Err(Error::Overflow);
            }
            let last = roots.last().unwrap_or(t).clone();
            f = square_root(last, &blocks, &mut eigenvalues)?.in_range()?;
            roots.push(f.clone());
            // Subtracting 1 from the diagonal would cancel.
            let scale = 0.5_f64.powi(roots.len() as i32);
            for block in &blocks {
                block.set(&mut f, exp_m1(ln(block.eigenvalue) * scale));
            }
        }
        Ok(Self {
            blocks,
            roots,
            ..Self::near_identity(f)?
        })
    }

    /// log T.
    pub fn value(&self) -> Matrix {
        let series = series(self.f.clone(), &self.resolvent.times(&self.f), TERMS);
        let mut log = series.times_power_of_two(self.roots.len() as i32);
        for block in &self.blocks {
            block.set(&mut log, ln(block.eigenvalue));
        }
        log
    }

    /// The derivative of log at T along E, to a relative 49^−(`terms` + 1) or so.
    pub fn derivative(&self, mut e: Matrix, terms: usize) -> Result<Matrix, Error> {
        for root in &self.roots {
            e = sylvester(root, &self.blocks, e)?.times_power_of_two(1);
        }
        let w = &self.resolvent;
        let z = Tangent {
            value: w.times(&self.f),
            derivative: w.times(&e).times(w).times_power_of_two(1),
        };
        series(
            Tangent {
                value: self.f.clone(),
                derivative: e,
            },
            &z,
            terms,
        )
        .derivative
        .in_range()
    }
}

/// log(I + F) = 2 atanh Z, for Z = (2I + F)⁻¹F. Its first term 2Z is taken as F − FZ, so that the
/// rounding of Z touches only the second order.
fn series<M: Algebra>(f: M, z: &M, terms: usize) -> M {
    let square = z.times(z);
    let mut tail = z.zero_like();
    for k in (1..=terms).rev() {
        tail.add_scaled(2.0 / (2 * k + 1) as f64, z);
        tail = square.times(&tail);
    }
    tail.combine(1.0, [1.0, -1.0], [&f, &f.times(z)]);
    tail
}

/// The principal logarithm, whose real part does not cancel near the unit circle.
fn ln(z: Complex<f64>) -> Complex<f64> {
    let real = match z.modulus() {
        0.75..1.5 if z.im != 0.0 => ((z.re - 1.0).mul_add(z.re + 1.0, z.im * z.im)).ln_1p() / 2.0,
        modulus => modulus.ln(),
    };
    Complex::new(real, z.im.atan2(z.re))
}

/// eᶻ − 1.
fn exp_m1(z: Complex<f64>) -> Complex<f64> {
    let real = z.re.exp_m1() * z.im.cos() - 2.0 * (z.im / 2.0).sin().powi(2);
    Complex::new(real, z.re.exp() * z.im.sin())
}
