//! Changes of basis, for the functions that commute with them but whose rounding does not.

use std::cell::Cell;

use nalgebra::DMatrix;

use crate::Error;
use crate::balance::Balance;
use crate::bracket::precise_difference;
use crate::decompose::inverse;
use crate::real::{Format, exponent, largest};
use crate::schur::Schur;
use crate::square::{Algebra, Square};

type Matrix = DMatrix<f64>;

/// Up to this 1-norm, exp takes too few squarings to need another basis.
pub(crate) const MODEST_NORM: f64 = 16.0;

/// The similarity X ↦ Q⁻¹BQ, where B is X balanced.
pub(crate) struct Basis {
    balance: Balance,
    /// Q and Q⁻¹, unless Q is I.
    turn: Option<[Matrix; 2]>,
}

impl Basis {
    /// The basis in which A is balanced.
    pub fn balancing(a: &Matrix) -> Self {
        Self {
            balance: Balance::of(a),
            turn: None,
        }
    }

    /// Moves on to the basis in which B, given in this one, is T + R. T is its Schur form, and R is
    /// the rounding of the QR iteration.
    pub fn triangularise(&mut self, b: Matrix) -> Result<[Matrix; 2], Error> {
        let shift = (exponent(largest(b.as_slice())) - 1000).max(0);
        let b = b.in_range()?.times_power_of_two(-shift);
        let Schur { q, t } = Schur::of(b.clone())?;
        // Q⁻¹ = Qᵀ − (QᵀQ − I)Qᵀ, to first order.
        let (transpose, identity) = (q.transpose(), q.zero_like().plus_identity(1.0));
        let excess = precise_difference([&transpose, &q], [&identity, &identity]).times(&transpose);
        let q_inverse = transpose.minus(&excess);
        let r = q_inverse.times(&precise_difference([&b, &q], [&q, &t]));
        self.append(q, q_inverse);
        let [t, r] = [t, r].map(|m| m.times_power_of_two(shift).in_range());
        Ok([t?, r?])
    }

    /// Moves on to the basis whose vectors, in this one, are the columns of S.
    pub fn change(&mut self, s: Matrix) -> Result<(), Error> {
        inverse(&s).map(|s_inverse| self.append(s, s_inverse))
    }

    fn append(&mut self, s: Matrix, s_inverse: Matrix) {
        self.turn = Some(match &self.turn {
            None => [s, s_inverse],
            Some([q, q_inverse]) => [q.times(&s), s_inverse.times(q_inverse)],
        });
    }

    /// X in this basis.
    pub fn apply(&self, x: &Matrix) -> Matrix {
        let b = self.balance.apply(x);
        match &self.turn {
            None => b,
            Some([q, q_inverse]) => q_inverse.times(&b).times(q),
        }
    }

    /// The matrix that is Y in this basis.
    pub fn undo(&self, y: &Matrix) -> Matrix {
        match &self.turn {
            None => self.balance.undo(y),
            Some([q, q_inverse]) => self.balance.undo(&q.times(y).times(q_inverse)),
        }
    }
}

/// Where squarings report that they have cancelled, if anybody asks.
pub(crate) type Alarm<'a> = Option<&'a Cell<bool>>;

type Squaring<'a, M, const N: usize> = &'a dyn Fn([M; N], Alarm) -> Result<[M; N], Error>;

/// Runs a scaling and squaring of the first argument in a basis where that is accurate.
#[inline(always)]
pub(crate) fn in_safe_basis<M: Square, const N: usize>(
    arguments: [M; N],
    squaring: impl Fn([M; N], Alarm) -> Result<[M; N], Error>,
) -> Result<[M; N], Error> {
    if arguments[0].one_norm() <= MODEST_NORM {
        squaring(arguments, None)
    } else {
        balanced(arguments, &squaring)
    }
}

#[inline(never)]
fn balanced<M: Square, const N: usize>(
    arguments: [M; N],
    squaring: Squaring<M, N>,
) -> Result<[M; N], Error> {
    let Some(balance) = Balance::against_underflow(&arguments[0]) else {
        return watched(arguments, squaring);
    };
    let results = watched(arguments.map(|m| balance.apply(&m)), squaring)?;
    all_in_range(results.map(|m| balance.undo(&m)))
}

/// The squares of a dense matrix that is far from normal cancel, and lose far more than its condition
/// accounts for. Those of its Schur form do not, so then the work is done again there.
fn watched<M: Square, const N: usize>(
    mut arguments: [M; N],
    squaring: Squaring<M, N>,
) -> Result<[M; N], Error> {
    let cancelled = Cell::new(false);
    let results = squaring(arguments.clone(), Some(&cancelled));
    if !cancelled.get() {
        return results;
    }
    let a = wide(&arguments[0]);
    let mut basis = Basis::balancing(&a);
    let [t, r] = basis.triangularise(basis.apply(&a))?;
    assign(&mut arguments[0], &(t + r));
    for direction in &mut arguments[1..] {
        assign(direction, &basis.apply(&wide(direction)));
    }
    let mut results = squaring(all_in_range(arguments)?, None)?;
    for result in &mut results {
        assign(result, &basis.undo(&wide(result)));
    }
    all_in_range(results)
}

fn wide<M: Square>(a: &M) -> Matrix {
    Matrix::from_iterator(a.size(), a.size(), a.entries().iter().map(|&x| x.into()))
}

fn assign<M: Square>(to: &mut M, from: &Matrix) {
    for (entry, &x) in to.entries_mut().iter_mut().zip(from) {
        *entry = M::Entry::nearest(x);
    }
}

fn all_in_range<M: Square, const N: usize>(matrices: [M; N]) -> Result<[M; N], Error> {
    let finite = matrices.iter().all(M::is_finite);
    finite.then_some(matrices).ok_or(Error::Overflow)
}
