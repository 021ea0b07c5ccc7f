//! The commutator-aware VAE (Dehdarirad et al., arXiv 2605.23449).

use lievae_backend::Tensor;
use lievae_backend::noise::Distribution;
use lievae_reference::vae;

use super::discrete::{Categories, Embedding};
use super::{
    Action, Decoder, Dense, ImageEncoder, Init, Model, Objective, Orbit, Posterior, Scope, Term,
    Trunk, Weights,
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
        let parameters = weights.iter().map(|(name, array)| {
            let data = array
                .data
                .iter()
                .enumerate()
                .map(|(index, &x)| number(name, index, x.into()));
            (name.clone(), vae::Tensor::new(&array.shape, data.collect()))
        });
        Ok(vae::Vae::new(settings, parameters.collect())?)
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

    fn generators<'g>(&self, scope: &Scope<'g>) -> Tensor<'g> {
        let Settings {
            n, d, init_scale, ..
        } = self.settings;
        scope.parameter("generators", &[d, n, n], Init::Normal(init_scale))
    }

    fn group<'g>(&self, scope: &Scope<'g>, t: Tensor<'g>) -> Tensor<'g> {
        let n = self.settings.n;
        scope.expm(
            t.matmul(self.generators(scope).flatten())
                .reshape(&[t.size(0), n, n]),
        )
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
            .logits(self.group(scope, t).matmul(e_s))
            .sigmoid()
    }

    fn objective<'g>(&self, scope: &Scope<'g>, images: Tensor<'g>) -> Objective<'g> {
        let (s, categories) = (&self.settings, &self.categories);
        let (embedding, decoder) = (self.embedding(scope), self.decoder(scope));
        let predictor = ImageEncoder::new(scope, "predictor", &self.trunk, categories.total());

        let (Posterior { mu, logvar, logits }, g_hat) = self.infer(scope, images);
        let t =
            mu + (logvar / 2.0).exp() * scope.noise("normal", Distribution::Normal, &mu.shape());
        let code = categories.sample(scope, logits, s.tau);
        let g = self.group(scope, t);
        let coin = s.g_hat_share as f32 - scope.noise("g_hat", Distribution::Uniform, &[]);
        let pixels = decoder.logits(
            coin.if_positive(g_hat, g)
                .matmul(embedding.forward(code.straight_through)),
        );
        let predicted = categories.log_softmax(predictor.forward(pixels.sigmoid()));

        let per_image = |all: Tensor<'g>| all.sum_all() / images.size(0) as f32;
        let errors = match s.likelihood {
            Likelihood::CrossEntropy => pixels.softplus() - pixels * images,
            Likelihood::SquaredError => (pixels.sigmoid() - images).square(),
        };
        let terms = vec![
            Term::new("recon", 1.0, per_image(errors)),
            Term::new("consistency", s.alpha, per_image((g - g_hat).square())),
            Term::new(
                "kl",
                s.beta,
                per_image(mu.square() + (logvar.exp_m1() - logvar)) / 2.0,
            )
            .warmed_up(s.beta_warm_up),
            Term::new("mi", s.lambda_mi, categories.mi(code, predicted)),
            Term::new("usage", s.lambda_shape, categories.usage(logits)),
            Term::new(
                "rec_shape",
                s.lambda_rec_shape,
                categories.rec_shape(code, predicted, embedding.table),
            ),
            Term::new(
                "shape_sep",
                s.lambda_shape_sep,
                categories.shape_sep(embedding.table),
            ),
            Term::new(
                "g_hat",
                0.0,
                coin.if_positive(coin.filled(1.0), coin.filled(0.0)),
            ),
        ];
        let state = g_hat.matmul(embedding.forward(code.hard));
        Objective {
            terms,
            action: Action {
                generators: self.generators(scope),
                t,
                group: g,
                state,
                decoder,
            },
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
            generators: self.generators(scope),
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
