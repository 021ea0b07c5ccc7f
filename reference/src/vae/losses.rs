//! The parts of a step that the models share.

use std::collections::BTreeMap;

use super::operators::matmul;
use super::scalar::{Scalar, log_sum_exp, mean, sigmoid, softplus};
use super::tensor::Tensor;

/// t = μ + σ⊙ε.
pub(super) fn sample<T: Scalar>(
    mu: &Tensor<T>,
    logvar: &Tensor<T>,
    normal: &Tensor<T>,
) -> Tensor<T> {
    let spread = logvar.zip(normal, |v, e| (v * 0.5.into()).exp() * e);
    mu.zip(&spread, T::add)
}

/// The cross-entropy or the squared error of the decoder's logits, summed over an image.
pub(super) fn reconstruction<T: Scalar>(logits: &Tensor<T>, images: &Tensor<T>, bce: bool) -> T {
    batch_mean(&logits.zip(images, |logit, x| match bce {
        true => softplus(logit) - x * logit,
        false => square(sigmoid(logit) - x),
    }))
}

/// KL(N(μ, σ²) ‖ N(0, I)).
pub(super) fn kl<T: Scalar>(mu: &Tensor<T>, logvar: &Tensor<T>) -> T {
    batch_mean(&mu.zip(logvar, |mu, v| {
        (square(mu) + v.exp() - T::one() - v) * 0.5.into()
    }))
}

/// The mean over all ordered pairs of matrices of `measure(A_i A_j, A_j A_i)`, with 0 for i = j.
pub(super) fn mean_over_pairs<T: Scalar>(
    matrices: &Tensor<T>,
    measure: impl Fn(&Tensor<T>, &Tensor<T>) -> T,
) -> T {
    let count = matrices.shape[0];
    mean((0..count * count).map(|k| {
        let (i, j) = (k / count, k % count);
        let (a, b) = (matrices.matrix(i), matrices.matrix(j));
        match i == j {
            true => T::zero(),
            false => measure(&matmul(&a, &b), &matmul(&b, &a)),
        }
    }))
}

/// Each term by its name, and `loss`, their weighted sum.
pub(super) fn totalled<T: Scalar>(
    weighted: Vec<(&'static str, f64, T)>,
) -> BTreeMap<&'static str, T> {
    let loss = weighted
        .iter()
        .map(|&(_, weight, term)| term * weight.into())
        .sum();
    let named = weighted.into_iter().map(|(name, _, term)| (name, term));
    named.chain([("loss", loss)]).collect()
}

pub(super) fn square<T: Scalar>(x: T) -> T {
    x * x
}

/// The sum within each row, averaged over the rows.
pub(super) fn batch_mean<T: Scalar>(x: &Tensor<T>) -> T {
    mean(x.rows().map(|row| row.iter().copied().sum()))
}

pub(super) fn log_softmax<T: Scalar>(logits: &[T]) -> Vec<T> {
    let total = log_sum_exp(logits);
    logits.iter().map(|&logit| logit - total).collect()
}
