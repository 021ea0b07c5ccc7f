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

#[cfg(test)]
mod tests {
    use lievae_backend::{Array, Device, Graph, Session};

    use super::*;

    #[test]
    fn kinds_that_use_a_pair_of_latents_unequally_are_found() {
        const RADII: [f32; 3] = [0.2, 0.7, 2.5];
        let graph = Graph::new();
        let (scope, mut updates) = (Scope::new(&graph, 0), Updates::default());
        // Two latents that all kinds use alike, and two in which each kind has its own circle.
        let rings = Array::from_fn(&[63, 2], |k| {
            let (row, turn) = (k / 2, (k % 2) as f32 * std::f32::consts::FRAC_PI_2);
            RADII[row % 3] * (row as f32 + turn).cos()
        });
        let shared = scope.noise("shared", Distribution::Normal, &[63, 2]);
        let mu = Tensor::concat(&[shared, graph.constant(&rings)], 1);
        let logits = graph.fill(&[63, 3], 0.0);
        cross_entropy(
            &scope,
            Posterior {
                mu,
                logvar: mu,
                logits,
            },
            &mut updates,
        );
        updates.write(|_, new| new);

        let mut session = Session::new(Device::default()).unwrap();
        let program = session.load(&graph.compile()).unwrap();
        session.set(VARIANCES, &[3, 4], &[0f32; 12]).unwrap();
        for step in 0..300 {
            Scope::set_step(&mut session, 0, step).unwrap();
            session.run(program).unwrap();
        }
        let variances = session.get(VARIANCES).unwrap();
        let mut radii = [0, 1, 2].map(|k| variances.row(k)[2..].iter().sum::<f32>().sqrt());
        radii.sort_by(f32::total_cmp);
        // Neighbouring radii are a factor of 3.5 apart.
        for (found, planted) in radii.into_iter().zip(RADII) {
            assert!((found / planted).ln().abs() < 0.3, "{radii:?}");
        }
    }
}
