//! CFASL, composite factor-aligned symmetry learning (github.com/GIST-IRR/CFASL), on CLG-VAE.
//!
//! A codebook holds a section of d×d matrices for each latent. Their exponentials act on the
//! latents as row vectors, and a mixture of them should take each image's latents to its partner's.

use lievae_backend::Tensor;
use lievae_backend::noise::Distribution;

use super::clg_vae::ClgVae;
use super::terms::{gumbel, off_diagonal, per_image};
use super::{Dense, Init, Model, Objective, Orbit, Posterior, Scope, Term, Weights, group};
use crate::Error;

/// Keeps the logarithm of a squared cosine finite.
const COSINE_FLOOR: f32 = 1e-9;

pub(super) struct Cfasl(pub ClgVae);

impl Cfasl {
    /// The matrices of a section should move the latents one way, along one axis, and at right
    /// angles to the other sections' moves; and all of them should commute.
    fn codebook_terms<'g>(
        &self,
        scope: &Scope<'g>,
        codebook: Tensor<'g>,
        t: Tensor<'g>,
    ) -> [Term<'g>; 4] {
        let s = &self.0.settings;
        let (d, size, rows) = (s.d, s.section_size, t.size(0));
        // t·exp(L) − t as written would be rounding noise at the codebook's initial scale.
        let moves = t
            .broadcast(&[d * size, rows, d])
            .matmul(scope.expm1(codebook));
        let squares = moves.square();
        let units = (moves / squares.sum(2..3).sqrt()).reshape(&[d, size * rows, d]);
        let cosines = units.matmul(units.transpose());
        let parallel = -(cosines.square() + COSINE_FLOOR).ln().mean_all();

        let choice = scope.noise("choice", Distribution::Uniform, &[d, 1, size]);
        let chosen = choice
            .one_hot_argmax()
            .matmul(units.reshape(&[d, size, rows * d]));
        let chosen = chosen.reshape(&[d, rows, d]);
        // The squared cosines between two sets of unit vectors sum to ⟨UᵀU, VᵀV⟩.
        let scatter = chosen.transpose().matmul(chosen).flatten() / rows as f32;
        let orthogonal = off_diagonal(scatter.matmul(scatter.transpose())).mean_all();

        let sparse = (squares.sum(2..3) - squares.max(2..3)).square().mean_all();
        [
            ("parallel", parallel),
            ("orthogonal", orthogonal),
            ("sparse", sparse),
            ("commutative", group::commute(codebook) / (d * d) as f32),
        ]
        .map(|(name, value)| Term::new(name, s.lambda_codebook, value))
    }

    /// Image k is paired with image k + ⌊batch/2⌋. A selector mixes the codebook for each pair.
    fn pair_terms<'g>(
        &self,
        scope: &Scope<'g>,
        codebook: Tensor<'g>,
        posterior: Posterior<'g>,
        [t, images]: [Tensor<'g>; 2],
    ) -> [Term<'g>; 3] {
        let s = &self.0.settings;
        let (d, size, pairs) = (s.d, s.section_size, t.size(0) / 2);
        let halves = |all: Tensor<'g>| [0, pairs].map(|start| all.take(0, start..start + pairs));
        let moments = Tensor::concat(&[posterior.mu, (posterior.logvar / 2.0).exp()], 1);
        let selected = Dense::new(scope, "selector", 4 * d, (2 + size) * d)
            .forward(Tensor::concat(&halves(moments), 1));

        // A softmax over (off, on) is the sigmoid of their difference.
        let lead = |all: Tensor<'g>| {
            let [off, on] = [0, 1].map(|k| all.take(1, (0..d).map(|section| 2 * section + k)));
            on - off
        };
        let on = lead(selected);
        let switch = ((on + lead(gumbel(scope, &[pairs, 2 * d]))) / s.tau as f32).sigmoid();
        let attention = selected
            .take(1, 2 * d..(2 + size) * d)
            .reshape(&[pairs, d, size]);
        let shares = switch.reshape(&[pairs, d, 1]) * attention.log_softmax(2).exp();
        let a = group::combine(shares.flatten(), codebook);

        let [first, second] = halves(t);
        let apart = (first - second).square() - s.section_threshold.powi(2) as f32;
        let section = per_image(apart.if_positive(-on, on).softplus());

        let partners = Tensor::concat(&[second, first], 0).reshape(&[2 * pairs, 1, d]);
        let moved = partners
            .matmul(scope.expm(Tensor::concat(&[-a, a], 0)))
            .flatten();
        let encoder = (moved - t.take(0, 0..2 * pairs)).square().mean_all() * 2.0;
        let pixels = self
            .0
            .decoder(scope)
            .logits(self.0.trained_group(scope, moved));
        let decoder = s.likelihood.loss(pixels, images.take(0, 0..2 * pairs));
        [
            Term::new("section", s.lambda_section, section),
            Term::new("encoder_equivariance", s.lambda_encoder, encoder),
            Term::new("decoder_equivariance", s.lambda_decoder, decoder),
        ]
    }
}

impl Model for Cfasl {
    fn encode<'g>(&self, scope: &Scope<'g>, images: Tensor<'g>) -> Posterior<'g> {
        self.0.encode(scope, images)
    }

    fn decode<'g>(&self, scope: &Scope<'g>, t: Tensor<'g>, logits: Tensor<'g>) -> Tensor<'g> {
        self.0.decode(scope, t, logits)
    }

    fn objective<'g>(&self, scope: &Scope<'g>, images: Tensor<'g>) -> Objective<'g> {
        let s = &self.0.settings;
        let shape = [s.d * s.section_size, s.d, s.d];
        let codebook = scope.parameter("codebook", &shape, Init::Normal(s.codebook_scale));
        let (mut objective, posterior, t) = self.0.step(scope, images);
        let terms = &mut objective.terms;
        terms.extend(self.codebook_terms(scope, codebook, t));
        terms.extend(self.pair_terms(scope, codebook, posterior, [t, images]));
        objective
    }

    fn orbit<'g>(
        &self,
        scope: &Scope<'g>,
        images: Tensor<'g>,
        logits: Tensor<'g>,
    ) -> Option<Orbit<'g>> {
        self.0.orbit(scope, images, logits)
    }

    fn reference_decoder(
        &self,
        weights: &Weights,
    ) -> Result<Box<dyn lievae_reference::Decoder + Sync>, Error> {
        self.0.reference_decoder(weights)
    }
}
