//! Gives the discrete code a meaning before the decoder sees it.
//!
//! Left to the gradient, the code takes whatever is learned first, such as position. But kinds of
//! image differ in which continuous latents they use: an ellipse needs two for its direction, and a
//! square hardly stirs them. So the posterior means are divided into equal clusters, each a
//! zero-mean Gaussian with its own variance for each latent, and the code is taught those clusters.

use lievae_backend::Tensor;
use lievae_backend::noise::Distribution;

use super::step::Updates;
use crate::model::{Posterior, Scope};

/// The running mean, for each category and latent, of the squared posterior mean.
const VARIANCES: &str = "cluster.variances";
const DECAY: f64 = 0.9;
/// Added to each square, so that the latents which no image uses count for nothing.
const FLOOR: f32 = 2e-3;
/// The power that the likelihoods are raised to. Above 1, a poor division is left more readily.
const SHARPNESS: f32 = 3.0;
/// The logits are taught to be this many times as sure as the clusters, so that the decoder is
/// seldom given another category than the likeliest.
const CONFIDENCE: f32 = 8.0;
/// Rounds of Sinkhorn's scaling, which evens out the clusters' sizes within a batch.
const BALANCING: usize = 4;

/// One step of online expectation–maximisation, and the cross-entropy of the code under its clusters.
pub(super) fn cross_entropy<'g>(
    scope: &Scope<'g>,
    posterior: Posterior<'g>,
    updates: &mut Updates<'g>,
) -> Tensor<'g> {
    let squares = posterior.mu.detach().square();
    let (batch, d, categories) = (squares.size(0), squares.size(1), posterior.logits.size(1));
    let variances = scope.graph().read(VARIANCES, &[categories, d]) + FLOOR;
    let distances = (squares + FLOOR).matmul((1.0 / variances).transpose());
    let log_likelihoods = (distances + variances.ln().sum(1..2).transpose()) * -0.5;
    // The clusters start out alike, and the noise parts them.
    let noise = scope.noise("cluster", Distribution::Uniform, &[batch, categories]);
    let start = (log_likelihoods * SHARPNESS + noise).log_softmax(1);
    let balanced = (0..BALANCING).fold(start, |all, _| all.log_softmax(0).log_softmax(1));
    let members = balanced.log_softmax(0).exp().transpose();
    updates.running_mean(VARIANCES, DECAY, members.matmul(squares));

    let predicted = (posterior.logits / CONFIDENCE).log_softmax(1);
    -(balanced.exp() * predicted).sum_all() / batch as f32
}
