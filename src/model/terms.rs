//! The draws and the losses that models share.

use lievae_backend::Tensor;
use lievae_backend::noise::Distribution;

use super::curriculum::faded;
use super::scope::identity;
use super::{Posterior, Scope, Term};
use crate::Settings;
use crate::settings::Likelihood;

impl<'g> Posterior<'g> {
    /// The posterior of a model with no discrete code, which is to say with one sure category.
    pub fn continuous(mu: Tensor<'g>, logvar: Tensor<'g>) -> Self {
        let logits = mu.graph().fill(&[mu.size(0), 1], 0.0);
        Self { mu, logvar, logits }
    }

    /// This step's draw of the latents, t = μ + σ⊙ε, with zero for those that have yet to join.
    pub fn sample(&self, scope: &Scope<'g>) -> Tensor<'g> {
        let Self { mu, logvar, .. } = *self;
        let noise = scope.noise("normal", Distribution::Normal, &mu.shape());
        faded(mu + (logvar / 2.0).exp() * noise, scope.curriculum.latents)
    }

    /// The term `kl`: KL(N(μ, σ²) ‖ N(0, I)), with the weight β and its warm-up.
    pub fn kl(&self, settings: &Settings) -> Term<'g> {
        let Self { mu, logvar, .. } = *self;
        let kl = per_image(mu.square() + (logvar.exp_m1() - logvar)) / 2.0;
        Term::new("kl", settings.beta, kl).warmed_up(settings.beta_warm_up)
    }
}

impl Likelihood {
    /// The reconstruction loss of the decoder's logits: the sum over pixels, and the mean over images.
    pub fn loss<'g>(self, logits: Tensor<'g>, images: Tensor<'g>) -> Tensor<'g> {
        per_image(match self {
            Self::CrossEntropy => logits.softplus() - logits * images,
            Self::SquaredError => (logits.sigmoid() - images).square(),
        })
    }
}

/// The name of the term that [`Coin::mark`] gives.
pub(crate) const G_HAT: &str = "g_hat";

/// Whether Ĝ stands in for G on this step.
#[derive(Clone, Copy)]
pub(super) struct Coin<'g>(Tensor<'g>);

impl<'g> Coin<'g> {
    pub fn toss(scope: &Scope<'g>, settings: &Settings) -> Self {
        Self(settings.g_hat_share as f32 - scope.noise("g_hat", Distribution::Uniform, &[]))
    }

    pub fn pick(self, g_hat: Tensor<'g>, g: Tensor<'g>) -> Tensor<'g> {
        self.0.if_positive(g_hat, g)
    }

    /// The mark that the log gives such a step.
    pub fn mark(self) -> Term<'g> {
        let mark = self.pick(self.0.filled(1.0), self.0.filled(0.0));
        Term::new(G_HAT, 0.0, mark)
    }
}

pub(super) fn per_image(all: Tensor) -> Tensor {
    all.sum_all() / all.size(0) as f32
}

pub(super) fn gumbel<'g>(scope: &Scope<'g>, shape: &[usize]) -> Tensor<'g> {
    -(-scope.noise("gumbel", Distribution::Uniform, shape).ln()).ln()
}

/// A square matrix with its diagonal zeroed.
pub(super) fn off_diagonal(matrix: Tensor) -> Tensor {
    let size = matrix.size(0);
    matrix * (1.0 - matrix.graph().constant(&identity(size, size)))
}
