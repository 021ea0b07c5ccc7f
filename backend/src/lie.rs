//! Matrix exponentials, and how far two of them are from commuting, on batches of matrices.
//!
//! All of it is made of batched products at a fixed degree and number of doublings, with no branch,
//! so differentiation and every executor get it for nothing. The price is a limited range: see
//! [`doublings_for`].

use std::ops::{Add, Mul};

use crate::Tensor;

/// Up to this norm the Taylor series of degree 8 is exact in f32: its relative remainder is 1e-8.
const SERIES_RANGE: f32 = 0.5;

/// The largest Frobenius norm at which `doublings` doublings give full f32 accuracy.
pub fn range(doublings: u32) -> f32 {
    SERIES_RANGE * (doublings as f32).exp2()
}

/// The fewest doublings whose [`range`] includes `norm`.
pub fn doublings_for(norm: f32) -> u32 {
    (0..)
        .take_while(|&doublings| range(doublings) < norm)
        .count() as u32
}

/// exp(X) − I for each matrix of a batch, accurate to its own size even where that is tiny.
///
/// ‖X‖ must lie within the [`range`] of `doublings`.
pub fn expm1(x: Tensor, doublings: u32) -> Tensor {
    series(x, doublings)
}

/// The exponentials of two batches of matrices, and the two ways in which they fail to commute.
#[derive(Clone, Copy)]
pub struct Pair<'g> {
    /// exp(X) − I.
    pub expm1_x: Tensor<'g>,
    /// exp(Y) − I.
    pub expm1_y: Tensor<'g>,
    /// exp(X) exp(Y) − exp(X + Y), whose norm is the BCH deviation.
    pub defect: Tensor<'g>,
    /// exp(X) exp(Y) − exp(Y) exp(X).
    pub swap: Tensor<'g>,
}

/// Compares the exponentials of X and Y without cancellation.
///
/// Neither I nor any term in X alone or in Y alone is formed and then subtracted, so for small
/// arguments the rounding error is of order u‖X‖‖Y‖, that of the commutator itself, and not u.
/// ‖X‖ + ‖Y‖ must lie within the [`range`] of `doublings`.
pub fn pair<'g>(x: Tensor<'g>, y: Tensor<'g>, doublings: u32) -> Pair<'g> {
    let Split { x, y, mixed } = series(Split { x, y, mixed: None }, doublings);
    let product = x.matmul(y);
    Pair {
        expm1_x: x,
        expm1_y: y,
        defect: product - mixed.expect("a product has a mixed part"),
        swap: product - y.matmul(x),
    }
}

/// What the series needs of its argument. It has no constant term, so no identity is needed.
trait Algebra: Copy + Add<Output = Self> + Mul<f32, Output = Self> {
    fn times(self, other: Self) -> Self;
}

/// exp(X) − I: the Taylor series of degree 8 at X / 2^doublings, in three products (Bader, Blanes
/// and Casas 2019), then F ← F² + 2F for each doubling.
fn series<A: Algebra>(x: A, doublings: u32) -> A {
    let root = 177f64.sqrt();
    let c3 = 2.0 / 3.0;
    let [c1, c2, c3, c4, c5, c6, c7, c8] = [
        c3 * (1.0 + root) / 88.0,
        c3 * (1.0 + root) / 352.0,
        c3,
        (29.0 * root - 271.0) / (315.0 * c3),
        11.0 * (root - 1.0) / (1260.0 * c3),
        11.0 * (root - 9.0) / (5040.0 * c3),
        (89.0 - root) / (5040.0 * c3 * c3),
        (857.0 - 58.0 * root) / 630.0,
    ]
    .map(|c| c as f32);

    let x = x * (-(doublings as f32)).exp2();
    let x2 = x.times(x);
    let x4 = x2.times(x * c1 + x2 * c2);
    let left = x2 * c3 + x4;
    let x8 = left.times(x * c5 + x2 * c6 + x4 * c7) + left * c4;
    (0..doublings).fold(x + (x2 * c8 + x8), |f, _| f.times(f) + f * 2.0)
}

impl Algebra for Tensor<'_> {
    fn times(self, other: Self) -> Self {
        self.matmul(other)
    }
}

/// A polynomial p at X + Y, held as p(X), p(Y) and the rest, each of whose terms has both letters.
#[derive(Clone, Copy)]
struct Split<'g> {
    x: Tensor<'g>,
    y: Tensor<'g>,
    mixed: Option<Tensor<'g>>,
}

fn plus<'g>(tensor: Tensor<'g>, optional: Option<Tensor<'g>>) -> Tensor<'g> {
    optional.map_or(tensor, |other| tensor + other)
}

impl Algebra for Split<'_> {
    fn times(self, other: Self) -> Self {
        let all_but_x = plus(other.y, other.mixed);
        let crossed = self.x.matmul(all_but_x) + self.y.matmul(plus(other.x, other.mixed));
        let carried = self.mixed.map(|mixed| mixed.matmul(other.x + all_but_x));
        Self {
            x: self.x.matmul(other.x),
            y: self.y.matmul(other.y),
            mixed: Some(plus(crossed, carried)),
        }
    }
}

impl Add for Split<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let mixed = self
            .mixed
            .map(|mixed| plus(mixed, other.mixed))
            .or(other.mixed);
        Self {
            x: self.x + other.x,
            y: self.y + other.y,
            mixed,
        }
    }
}

impl Mul<f32> for Split<'_> {
    type Output = Self;

    fn mul(self, factor: f32) -> Self {
        Self {
            x: self.x * factor,
            y: self.y * factor,
            mixed: self.mixed.map(|mixed| mixed * factor),
        }
    }
}
