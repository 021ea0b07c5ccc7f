//! The β-VAE (Higgins et al., ICLR 2017).

use lievae_backend::Tensor;

use super::{Decoder, ImageEncoder, Model, Objective, Posterior, Scope, Term, Trunk};
use crate::Settings;
use crate::data::ImageShape;

/// A VAE whose latents feed the decoder directly.
pub(super) struct BetaVae {
    settings: Settings,
    trunk: Trunk,
}

impl BetaVae {
    pub fn new(settings: &Settings, image: ImageShape) -> Self {
        Self {
            settings: settings.clone(),
            trunk: Trunk::new(settings, image),
        }
    }

    fn logits<'g>(&self, scope: &Scope<'g>, t: Tensor<'g>) -> Tensor<'g> {
        Decoder::new(scope, "decoder", &self.trunk, self.settings.d).logits(t)
    }
}

impl Model for BetaVae {
    fn encode<'g>(&self, scope: &Scope<'g>, images: Tensor<'g>) -> Posterior<'g> {
        let d = self.settings.d;
        let moments = ImageEncoder::new(scope, "image_encoder", &self.trunk, 2 * d).forward(images);
        Posterior::continuous(moments.take(1, 0..d), moments.take(1, d..2 * d))
    }

    fn decode<'g>(&self, scope: &Scope<'g>, t: Tensor<'g>, _logits: Tensor<'g>) -> Tensor<'g> {
        self.logits(scope, t).sigmoid()
    }

    fn objective<'g>(&self, scope: &Scope<'g>, images: Tensor<'g>) -> Objective<'g> {
        let (s, posterior) = (&self.settings, self.encode(scope, images));
        let pixels = self.logits(scope, posterior.sample(scope));
        let recon = Term::new("recon", 1.0, s.likelihood.loss(pixels, images));
        Objective {
            terms: vec![recon, posterior.kl(s)],
            action: None,
        }
    }
}
