//! Matrix products and convolutions.

use crate::Tensor;
use crate::op::{Accuracy, Op};

impl Tensor<'_> {
    /// The product of two matrices, or of each pair in two batches of matrices. It is in f32 at
    /// every precision.
    pub fn matmul(self, other: Self) -> Self {
        self.product(other, Accuracy::Full)
    }

    /// x·Wᵀ, for weights that are Out×In as in PyTorch's `Linear`, at the device's precision.
    pub fn linear(self, weights: Self) -> Self {
        self.product(weights.transpose(), Accuracy::Layer)
    }

    pub(crate) fn product(self, other: Self, accuracy: Accuracy) -> Self {
        let shape = match (&self.shape()[..], &other.shape()[..]) {
            (&[m, k], &[k2, n]) if k == k2 => vec![m, n],
            (&[batch, m, k], &[batch2, k2, n]) if (batch, k) == (batch2, k2) => vec![batch, m, n],
            (a, b) => panic!("cannot multiply {a:?} by {b:?}"),
        };
        self.graph.add(Op::Matmul(accuracy), &shape, &[self, other])
    }

    /// A 4×4 convolution with stride 2 and padding 1, from N×2H×2W×In to N×H×W×Out.
    ///
    /// The weights are Out×In×4×4, as in PyTorch's `Conv2d`.
    pub fn conv(self, weights: Self) -> Self {
        let shape = match (&self.shape()[..], &weights.shape()[..]) {
            (&[n, h, w, c], &[small, large, 4, 4]) if c == large && h % 2 == 0 && w % 2 == 0 => {
                [n, h / 2, w / 2, small]
            }
            (x, w) => panic!("cannot convolve {x:?} with {w:?}"),
        };
        self.graph.add(Op::Conv, &shape, &[self, weights])
    }

    /// The transpose of [`conv`](Self::conv), from N×H×W×In to N×2H×2W×Out.
    ///
    /// The weights are In×Out×4×4, as in PyTorch's `ConvTranspose2d`.
    pub fn conv_transpose(self, weights: Self) -> Self {
        let shape = match (&self.shape()[..], &weights.shape()[..]) {
            (&[n, h, w, c], &[small, large, 4, 4]) if c == small => [n, 2 * h, 2 * w, large],
            (x, w) => panic!("cannot convolve {x:?} with the transpose of {w:?}"),
        };
        self.graph.add(Op::ConvTranspose, &shape, &[self, weights])
    }

    /// The gradient of ⟨conv(self, w), small⟩ by w.
    pub(crate) fn conv_weights(self, small: Self) -> Self {
        self.graph.add(
            Op::ConvWeights,
            &[small.size(3), self.size(3), 4, 4],
            &[self, small],
        )
    }
}
