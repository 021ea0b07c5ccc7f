//! The commutator-aware VAE (Dehdarirad et al., arXiv 2605.23449).

use lievae_backend::Tensor;
use lievae_reference::vae;

use super::curriculum::faded;
use super::discrete::{Categories, Embedding};
use super::terms::{Coin, per_image};
use super::{
    Action, Decoder, Dense, ImageEncoder, Model, Objective, Orbit, Posterior, Scope, Term, Trunk,
    Weights, group, parameters, reference,
};
use crate::data::ImageShape;
use crate::settings::Likelihood;
use crate::{Error, Settings};

/// A VAE whose continuous latents t act, as G = exp(Σ t_j A_j), on the embedding of a discrete code.
pub struct CommutatorVae {
    settings: Settings,
    image: ImageShape,
    trunk: Trunk,
    categories: Categories,
}

impl CommutatorVae {
    /// The model for images of one shape.
    pub fn new(settings: &Settings, image: ImageShape) -> Self {
        Self {
            settings: settings.clone(),
            image,
            trunk: Trunk::new(settings, image),
            categories: Categories::new(&settings.categories),
        }
    }

    /// The same model in the reference's arithmetic. `number` makes a scalar of each weight, given
    /// the parameter's name and the weight's index.
    ///
    /// # Errors
    /// [`Error::Reference`] if the weights are not this model's.
    pub fn reference<T: vae::Scalar>(
        &self,
        weights: &Weights,
        number: impl Fn(&str, usize, f64) -> T,
    ) -> Result<vae::Vae<T>, Error> {
        let s = &self.settings;
        let settings = vae::Settings {
            height: self.image.height,
            width: self.image.width,
            categories: s.categories.clone(),
            bce: s.likelihood == Likelihood::CrossEntropy,
            tau: s.tau,
            alpha: s.alpha,
            beta: s.beta,
            lambda_mi: s.lambda_mi,
            lambda_shape: s.lambda_shape,
            lambda_rec_shape: s.lambda_rec_shape,
            lambda_shape_sep: s.lambda_shape_sep,
            lambda_unc: s.lambda_unc,
        };
        Ok(vae::Vae::new(
            settings,
            reference::tensors(&parameters::all(self, s, self.image), weights, number),
        )?)
    }

    /// The posterior, and Ĝ: the image encoder's own guess at G.
    fn infer<'g>(&self, scope: &Scope<'g>, images: Tensor<'g>) -> (Posterior<'g>, Tensor<'g>) {
        let Settings { n, d, .. } = self.settings;
        let z_hat = ImageEncoder::new(scope, "image_encoder", &self.trunk, n * n).forward(images);
        let hidden = Dense::new(scope, "group_encoder.hidden", n * n, 4 * n * n)
            .forward(z_hat)
            .relu();
        let moments = Dense::new(scope, "group_encoder.out", 4 * n * n, 2 * d).forward(hidden);
        let logits = ImageEncoder::new(
            scope,
            "discrete_encoder",
            &self.trunk,
            self.categories.total(),
        )
        .forward(images);
        let posterior = Posterior {
            mu: moments.take(1, 0..d),
            logvar: moments.take(1, d..2 * d),
            logits,
        };
        (posterior, z_hat.reshape(&[images.size(0), n, n]))
    }

    fn state_shape(&self) -> [usize; 2] {
        [
            self.settings.n,
            self.settings.columns.unwrap_or(self.settings.n),
        ]
    }

    fn embedding<'g>(&self, scope: &Scope<'g>) -> Embedding<'g> {
        Embedding::new(
            scope,
            self.categories.total(),
            self.settings.embedding,
            self.state_shape(),
        )
    }

    fn decoder<'g>(&self, scope: &Scope<'g>) -> Decoder<'g> {
        Decoder::new(
            scope,
            "decoder",
            &self.trunk,
            self.state_shape().iter().product(),
        )
    }
}

impl Model for CommutatorVae {
    fn encode<'g>(&self, scope: &Scope<'g>, images: Tensor<'g>) -> Posterior<'g> {
        self.infer(scope, images).0
    }

    fn decode<'g>(&self, scope: &Scope<'g>, t: Tensor<'g>, logits: Tensor<'g>) -> Tensor<'g> {
        let e_s = self
            .embedding(scope)
            .forward(self.categories.likeliest(logits));
        self.decoder(scope)
            .logits(group::element(scope, &self.settings, t).matmul(e_s))
            .sigmoid()
    }

    fn objective<'g>(&self, scope: &Scope<'g>, images: Tensor<'g>) -> Objective<'g> {
        let (s, categories) = (&self.settings, &self.categories);
        let (embedding, decoder) = (self.embedding(scope), self.decoder(scope));
        // It is there even when it is not run, so that a run under way can give its terms a weight.
        let predictor = ImageEncoder::new(scope, "predictor", &self.trunk, categories.total());

        let (posterior, g_hat) = self.infer(scope, images);
        let t = posterior.sample(scope);
        // The straight-through gradient would draw a taught code away from its clusters.
        let logits = match s.cluster_window {
            Some(_) => posterior.logits.detach(),
            None => posterior.logits,
        };
        let code = categories.sample(scope, logits, s.tau);
        let (g, coin) = (group::element(scope, s, t), Coin::toss(scope, s));
        let pixels = decoder.logits(
            coin.pick(g_hat, g)
                .matmul(embedding.forward(code.straight_through)),
        );

        let discrete =
            |name, weight, value| Term::new(name, weight, faded(value, scope.curriculum.code));
        let recon = Term::new("recon", 1.0, s.likelihood.loss(pixels, images));
        let consistency = Term::new("consistency", s.alpha, per_image((g - g_hat).square()));
        let mut terms = vec![recon, consistency, posterior.kl(s)];
        let usage = discrete("usage", s.lambda_shape, categories.usage(logits));
        let cosines = categories.shape_sep(embedding.table);
        let shape_sep = discrete("shape_sep", s.lambda_shape_sep, cosines);
        // The predictor is a quarter of a step, which is too much to spend on terms that are only logged.
        if s.lambda_mi == 0.0 && s.lambda_rec_shape == 0.0 {
            terms.extend([usage, shape_sep, coin.mark()]);
        } else {
            let predicted = categories.log_softmax(predictor.forward(pixels.sigmoid()));
            let error = categories.rec_shape(code, predicted, embedding.table);
            let mi = discrete("mi", s.lambda_mi, categories.mi(code, predicted));
            let rec_shape = discrete("rec_shape", s.lambda_rec_shape, error);
            terms.extend([mi, usage, rec_shape, shape_sep, coin.mark()]);
        }
        let state = g_hat.matmul(embedding.forward(code.hard));
        Objective {
            terms,
            action: Some(Action {
                generators: group::generators(scope, &self.settings),
                t,
                group: g,
                state,
                decoder,
            }),
        }
    }

    fn orbit<'g>(
        &self,
        scope: &Scope<'g>,
        images: Tensor<'g>,
        logits: Tensor<'g>,
    ) -> Option<Orbit<'g>> {
        let origin = self
            .embedding(scope)
            .forward(self.categories.likeliest(logits));
        Some(Orbit {
            generators: group::generators(scope, &self.settings),
            origin,
            state: self.infer(scope, images).1.matmul(origin),
            decoder: self.decoder(scope),
        })
    }

    fn reference_decoder(
        &self,
        weights: &Weights,
    ) -> Result<Box<dyn lievae_reference::Decoder + Sync>, Error> {
        Ok(Box::new(self.reference(weights, |_, _, weight| weight)?))
    }
}
