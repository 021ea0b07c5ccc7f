//! The Commutative Lie Group VAE (Zhu, Xu and Tao, ICML 2021). With no penalties it is their LG-VAE.

use lievae_backend::Tensor;

use super::scope::identity;
use super::terms::{Coin, per_image};
use super::{
    Action, Decoder, Dense, ImageEncoder, Model, Objective, Orbit, Posterior, Scope, Term, Trunk,
    Weights, group, reference,
};
use crate::data::ImageShape;
use crate::{Error, Settings};

/// A VAE that decodes G = exp(Σ t_j A_j).
pub(super) struct ClgVae {
    pub settings: Settings,
    image: ImageShape,
    trunk: Trunk,
}

impl ClgVae {
    pub fn new(settings: &Settings, image: ImageShape) -> Self {
        Self {
            settings: settings.clone(),
            image,
            trunk: Trunk::new(settings, image),
        }
    }

    /// The posterior, and Ĝ: the image encoder's own guess at G.
    fn infer<'g>(&self, scope: &Scope<'g>, images: Tensor<'g>) -> (Posterior<'g>, Tensor<'g>) {
        let Settings { n, d, .. } = self.settings;
        let z_hat = ImageEncoder::new(scope, "image_encoder", &self.trunk, n * n).forward(images);
        let [mu, logvar] = ["mu_encoder", "logvar_encoder"].map(|head| {
            let hidden = Dense::new(scope, &format!("{head}.hidden"), n * n, 4 * n * n);
            let out = Dense::new(scope, &format!("{head}.out"), 4 * n * n, d);
            out.forward(hidden.forward(z_hat).relu())
        });
        let g_hat = z_hat.reshape(&[images.size(0), n, n]);
        (Posterior::continuous(mu, logvar), g_hat)
    }

    /// G as training takes it.
    pub fn trained_group<'g>(&self, scope: &Scope<'g>, t: Tensor<'g>) -> Tensor<'g> {
        match self.settings.split_exponential {
            true => group::split(scope, &self.settings, t),
            false => group::element(scope, &self.settings, t),
        }
    }

    pub fn decoder<'g>(&self, scope: &Scope<'g>) -> Decoder<'g> {
        Decoder::new(scope, "decoder", &self.trunk, self.settings.n.pow(2))
    }

    /// The objective, with the posterior and the latents that it is taken at.
    pub fn step<'g>(
        &self,
        scope: &Scope<'g>,
        images: Tensor<'g>,
    ) -> (Objective<'g>, Posterior<'g>, Tensor<'g>) {
        let (s, decoder) = (&self.settings, self.decoder(scope));
        let (posterior, g_hat) = self.infer(scope, images);
        let (t, generators) = (posterior.sample(scope), group::generators(scope, s));
        let (g, coin) = (self.trained_group(scope, t), Coin::toss(scope, s));
        let pixels = decoder.logits(coin.pick(g_hat, g));
        let terms = vec![
            Term::new("recon", 1.0, s.likelihood.loss(pixels, images)),
            Term::new("consistency", s.alpha, per_image((g - g_hat).square())),
            posterior.kl(s),
            Term::new("hessian", s.lambda_hessian, group::hessian(generators)),
            Term::new("commute", s.lambda_commute, group::commute(generators)),
            coin.mark(),
        ];
        let action = Some(Action {
            generators,
            t,
            group: group::element(scope, s, t),
            state: g_hat,
            decoder,
        });
        (Objective { terms, action }, posterior, t)
    }
}

impl Model for ClgVae {
    fn encode<'g>(&self, scope: &Scope<'g>, images: Tensor<'g>) -> Posterior<'g> {
        self.infer(scope, images).0
    }

    fn decode<'g>(&self, scope: &Scope<'g>, t: Tensor<'g>, _logits: Tensor<'g>) -> Tensor<'g> {
        let g = group::element(scope, &self.settings, t);
        self.decoder(scope).logits(g).sigmoid()
    }

    fn objective<'g>(&self, scope: &Scope<'g>, images: Tensor<'g>) -> Objective<'g> {
        self.step(scope, images).0
    }

    fn orbit<'g>(&self, scope: &Scope<'g>, images: Tensor<'g>, _: Tensor<'g>) -> Option<Orbit<'g>> {
        let (state, n) = (self.infer(scope, images).1, self.settings.n);
        let origin = scope.graph().constant(&identity(n, n));
        Some(Orbit {
            generators: group::generators(scope, &self.settings),
            origin: origin.broadcast(&state.shape()),
            state,
            decoder: self.decoder(scope),
        })
    }

    fn reference_decoder(
        &self,
        weights: &Weights,
    ) -> Result<Box<dyn lievae_reference::Decoder + Sync>, Error> {
        let exact = reference::baseline(&self.settings, self.image, weights, |_, _, x| x);
        Ok(Box::new(exact?))
    }
}
