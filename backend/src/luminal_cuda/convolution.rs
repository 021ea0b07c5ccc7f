//! The three convolutions, each as one matrix product with the 4×4 patches of the larger image.

use super::primitives::Span::{Pad, Slice, Whole};
use super::primitives::Value;

/// The sizes of a convolution between N×2H×2W×L and N×H×W×S.
#[derive(Clone, Copy)]
pub(super) struct Convolution {
    batch: usize,
    height: usize,
    width: usize,
    large: usize,
    small: usize,
}

impl Convolution {
    pub fn between(large: &[usize], small: &[usize]) -> Self {
        Self {
            batch: small[0],
            height: small[1],
            width: small[2],
            large: large[3],
            small: small[3],
        }
    }

    pub fn forward<'b>(self, large: Value<'b>, weights: Value<'b>) -> Value<'b> {
        let [pixels, patch] = self.patch_matrix();
        let weights = weights.permuted([self.small, patch], [1, 0]);
        self.patches(large)
            .matmul(weights, [pixels, patch, self.small])
    }

    pub fn transpose<'b>(self, small: Value<'b>, weights: Value<'b>) -> Value<'b> {
        let [pixels, patch] = self.patch_matrix();
        self.overlap(small.matmul(weights, [pixels, self.small, patch]))
    }

    pub fn weights<'b>(self, large: Value<'b>, small: Value<'b>) -> Value<'b> {
        let [pixels, patch] = self.patch_matrix();
        small
            .permuted([pixels, self.small], [1, 0])
            .matmul(self.patches(large), [self.small, pixels, patch])
    }

    /// A row for each pixel of the smaller image, ordered as a row of the weights is: L×4×4.
    fn patch_matrix(self) -> [usize; 2] {
        [self.batch * self.height * self.width, 16 * self.large]
    }

    /// The shapes in which the width is unfolded, and after it the height.
    fn axes(self) -> [[usize; 3]; 2] {
        [
            [self.batch * 2 * self.height, self.width, self.large],
            [self.batch, self.height, self.width * 4 * self.large],
        ]
    }

    fn patches(self, image: Value) -> Value {
        let unfolded = [self.batch * self.height, 4, self.width, 4, self.large];
        self.axes()
            .into_iter()
            .fold(image, unfold)
            .permuted(unfolded, [0, 2, 4, 1, 3])
    }

    /// The adjoint of `patches`.
    fn overlap(self, patches: Value) -> Value {
        let shape = [self.batch * self.height, self.width, self.large, 4, 4];
        let unfolded = patches.permuted(shape, [0, 3, 1, 4, 2]);
        self.axes().into_iter().rfold(unfolded, fold)
    }
}

/// From outer×2n×inner to outer×n×4×inner. With a zero at each end the axis is n + 1 pairs, and
/// window k is pairs k and k + 1.
fn unfold(x: Value, [outer, n, inner]: [usize; 3]) -> Value {
    let pairs = x.along([outer, inner], Pad(2 * n, [1, 1])).dense();
    let [first, second] = [0, 1].map(|half| {
        let (windows, place) = (Slice(n + 1, half..half + n), Pad(1, [half, 1 - half]));
        pairs.window(&[Whole(outer), windows, place, Whole(2 * inner)])
    });
    first + second
}

/// The adjoint of [`unfold`].
fn fold(x: Value, [outer, n, inner]: [usize; 3]) -> Value {
    let x = x.dense();
    let [first, second] = [0, 1].map(|half| {
        let (pairs, place) = (Pad(n, [half, 1 - half]), Slice(2, half..half + 1));
        x.window(&[Whole(outer), pairs, place, Whole(2 * inner)])
    });
    (first + second).along([outer, inner], Slice(2 * n + 2, 1..2 * n + 1))
}
