//! The generators of a matrix Lie group, its elements, and penalties on their products.

use lievae_backend::Tensor;

use super::terms::off_diagonal;
use super::{Init, Scope};
use crate::Settings;

/// A₁ … A_d, d×n×n.
pub(super) fn generators<'g>(scope: &Scope<'g>, settings: &Settings) -> Tensor<'g> {
    let Settings { n, d, .. } = *settings;
    scope.parameter("generators", &[d, n, n], Init::Normal(settings.init_scale))
}

/// Σ t_j A_j for each row of `t`.
pub(super) fn combine<'g>(t: Tensor<'g>, generators: Tensor<'g>) -> Tensor<'g> {
    let n = generators.size(1);
    t.matmul(generators.flatten()).reshape(&[t.size(0), n, n])
}

/// G = exp(Σ t_j A_j).
pub(super) fn element<'g>(scope: &Scope<'g>, settings: &Settings, t: Tensor<'g>) -> Tensor<'g> {
    scope.expm(combine(t, generators(scope, settings)))
}

/// exp(t₁A₁) ⋯ exp(t_d A_d), which is [`element`] if the generators commute.
pub(super) fn split<'g>(scope: &Scope<'g>, settings: &Settings, t: Tensor<'g>) -> Tensor<'g> {
    let (n, d, rows) = (settings.n, settings.d, t.size(0));
    let scaled = t.reshape(&[rows, d, 1, 1]) * generators(scope, settings);
    let factors = scope.expm(scaled.reshape(&[rows * d, n, n]));
    let factor = |j| factors.take(0, (0..rows).map(|row| row * d + j));
    (1..d).fold(factor(0), |product, j| product.matmul(factor(j)))
}

/// The mean over all ordered pairs of ‖A_i A_j‖², with zero for i = j.
pub(super) fn hessian(generators: Tensor) -> Tensor {
    let count = generators.size(0);
    let norms = products(generators).square().sum(3..4).sum(1..2);
    off_diagonal(norms.reshape(&[count, count])).mean_all()
}

/// The mean over all ordered pairs of ‖A_i A_j − A_j A_i‖².
pub(super) fn commute(generators: Tensor) -> Tensor {
    let all = products(generators);
    (all - all.permute(&[2, 1, 0, 3])).square().sum_all() / generators.size(0).pow(2) as f32
}

/// Every A_i A_j from one product of matrices, along the axes i, row, j, column.
fn products(generators: Tensor) -> Tensor {
    let (count, n) = (generators.size(0), generators.size(1));
    let side_by_side = generators.permute(&[1, 0, 2]).flatten();
    let all = generators.reshape(&[count * n, n]).matmul(side_by_side);
    all.reshape(&[count, n, count, n])
}
