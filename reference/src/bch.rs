//! The Baker–Campbell–Hausdorff series at two matrices.

use nalgebra::allocator::Allocator;
use nalgebra::{DefaultAllocator, Dim, Matrix, OMatrix, Storage};

use crate::arguments::{argument, order_within};
use crate::bracket::{bracket, careful_bracket};
use crate::square::Square;
use crate::{Error, Real};

/// The largest order that [`bch`] accepts. The work grows as the cube of the order.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// let x = dmatrix![1.0];
/// assert!(bch(&x, &x, MAX_BCH_ORDER).is_ok() && bch(&x, &x, MAX_BCH_ORDER + 1).is_err());
/// ```
pub const MAX_BCH_ORDER: usize = 64;

/// cₚ = B₂ₚ/(2p)!, for Bernoulli's numbers B₂ₚ.
///
/// They are the Taylor coefficients of (x/2) coth(x/2), whose differential equation gives
/// (2p + 1) cₚ = −Σ cⱼ cₚ₋ⱼ over 0 < j < p. The terms share a sign, so nothing cancels.
pub(crate) static BERNOULLI: [f64; MAX_BCH_ORDER + 1] = {
    let (mut c, mut p) = ([1.0; MAX_BCH_ORDER + 1], 2);
    c[1] = 1.0 / 12.0;
    while p < c.len() {
        let (mut convolution, mut j) = (0.0, 1);
        while j < p {
            convolution += c[j] * c[p - j];
            j += 1;
        }
        c[p] = -convolution / (2 * p + 1) as f64;
        p += 1;
    }
    c
};

/// The Baker–Campbell–Hausdorff series of log(exp(X) exp(Y)), through its terms of degree `order`:
/// X + Y + ½[X, Y] + (\[X, [X, Y]\] + \[Y, [Y, X]\])/12 + ….
///
/// It is conjugate to log(exp(X/2) exp(Y) exp(X/2)), whose terms are all of odd degree and come from
/// a recursion in about order³/12 products. The series converges if ‖X‖ + ‖Y‖ < ln 2.
/// Elsewhere the result is still the truncated sum, which may be far from the logarithm.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// let (e, f) = (dmatrix![0.0, 1.0; 0.0, 0.0], dmatrix![0.0, 0.0; 1.0, 0.0]);
/// assert_eq!(bch(&e, &f, 2)?, dmatrix![0.5, 1.0; 1.0, -0.5]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// [`Error::Order`] unless `order` is from 1 to [`MAX_BCH_ORDER`]; [`Error::Shape`] unless both
/// matrices are square and of one size; [`Error::NotFinite`]; [`Error::Overflow`].
pub fn bch<T: Real, D: Dim>(
    x: &Matrix<T, D, D, impl Storage<T, D, D>>,
    y: &Matrix<T, D, D, impl Storage<T, D, D>>,
    order: usize,
) -> Result<OMatrix<T, D, D>, Error>
where
    DefaultAllocator: Allocator<D, D>,
{
    order_within(order, MAX_BCH_ORDER)?;
    series(argument(x, x.nrows())?, argument(y, x.nrows())?, order).in_range()
}

fn series<M: Square>(x: M, y: M, order: usize) -> M {
    if order == 1 {
        return x.plus(&y);
    }
    // Every later term is a bracket with this one, so it inherits its accuracy.
    let second = careful_bracket(&x, &y, x.frobenius_norm() * y.frobenius_norm()).divided_by(2);
    let mut u = Vec::with_capacity(order);
    u.extend([y.plus(&x), second]);
    for k in 2..=(order - 1) / 2 * 2 {
        u.push(bracket(&x, &u[k - 1]).divided_by(2 * k));
    }
    let w = symmetric_terms(&u);

    // exp(ad X/2) W through the order, from its degree 3 on, by Horner's rule. W₁'s share starts at U₂.
    let mut tail: Option<M> = None;
    for k in (0..order - 2).rev() {
        let mut next = match tail {
            Some(tail) => bracket(&x, &tail).divided_by(2 * (k + 1)),
            None => x.zero_like(),
        };
        for term in w[..(order - k - 1) / 2].iter().rev() {
            next.add_scaled(1.0, term);
        }
        next.add_scaled(2.0 / ((k + 1) * (k + 2)) as f64, &u[2]);
        tail = Some(next);
    }
    let mut sum = tail.unwrap_or_else(|| x.zero_like());
    sum.combine(1.0, [1.0, 1.0], [&u[0], &u[1]]);
    sum
}

/// The terms W₃, W₅, … of W(h) = log(exp(hX/2) exp(hY) exp(hX/2)), given the terms U₀ = W₁, U₁, … of
/// U(h) = X + exp(h ad X/2) Y.
///
/// They follow from W′ = Σ cₚ ad_W²ᵖ (the even part of U) − ½[W, the odd part of U].
fn symmetric_terms<M: Square>(u: &[M]) -> Vec<M> {
    // nested[i − 1][j − 1] is the term in h^(j + 2i) of ad_W^j (the even part). For i = 0 it is 0.
    let (mut terms, mut nested) = (Vec::<M>::new(), Vec::<Vec<M>>::new());
    for q in 1..=(u.len() - 1) / 2 {
        let w = || std::iter::once(&u[0]).chain(&terms);
        for (i, j) in (1..q).flat_map(|i| [(i, 2 * (q - i) - 1), (i, 2 * (q - i))]) {
            let term = if j == 1 {
                nested.push(Vec::new());
                sum_of_brackets(&u[0], w().zip(u[..=2 * i].iter().rev().step_by(2)))
            } else {
                sum_of_brackets(
                    &u[0],
                    w().zip(nested[..i].iter().rev().map(|row| &row[j - 2])),
                )
            };
            nested[i - 1].push(term);
        }
        let mut slope = sum_of_brackets(&u[0], w().zip(u[..2 * q].iter().rev().step_by(2)));
        slope.combine(-0.5, [1.0], [&u[2 * q]]);
        for p in 1..q {
            slope.add_scaled(BERNOULLI[p], &nested[q - p - 1][2 * p - 1]);
        }
        terms.push(slope.divided_by(2 * q + 1));
    }
    terms
}

fn sum_of_brackets<'a, M: Square + 'a>(like: &M, pairs: impl Iterator<Item = (&'a M, &'a M)>) -> M {
    pairs.fold(like.zero_like(), |sum, (a, b)| {
        sum.plus_product(a, b).minus_product(b, a)
    })
}
