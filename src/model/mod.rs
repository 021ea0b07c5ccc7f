//! Models, as expressions. A model names no device, layout or buffer, and has no backward pass.

mod beta_vae;
mod cfasl;
mod clg_vae;
mod commutator;
pub(crate) mod curriculum;
mod discrete;
mod extended;
mod group;
mod layers;
pub(crate) mod parameters;
pub(crate) mod ranged;
pub(crate) mod reference;
mod scope;
mod terms;

use std::collections::BTreeMap;

use lievae_backend::{Array, Tensor};

pub use commutator::CommutatorVae;
pub use extended::extended;
pub use layers::{Decoder, Dense, ImageEncoder, Trunk};
pub(crate) use layers::{is_convolution_bias, is_layer_weight};
pub(crate) use scope::IMAGES;
pub use scope::{Init, Scope, stream};
pub(crate) use terms::G_HAT;

use crate::data::ImageShape;
use crate::settings::ModelKind;
use crate::{Error, Settings};
use beta_vae::BetaVae;
use cfasl::Cfasl;
use clg_vae::ClgVae;

/// Arrays by name, in PyTorch's layouts.
pub type Weights = BTreeMap<String, Array>;

/// What training and inference need of a model. Images are N×H×W×C, in [0, 1].
pub trait Model: Send + Sync {
    /// The name of a model from outside the crate. Its runs record it as the setting `custom`, and
    /// then refuse to train with any other model.
    fn label(&self) -> Option<&str> {
        None
    }

    /// The posterior of each image. The parameters that this asks for are the encoders', to which
    /// the settings `encoder_rate` and `encoder_biases` apply.
    fn encode<'g>(&self, scope: &Scope<'g>, images: Tensor<'g>) -> Posterior<'g>;

    /// The images at the latents `t` and the likeliest categories of `logits`.
    fn decode<'g>(&self, scope: &Scope<'g>, t: Tensor<'g>, logits: Tensor<'g>) -> Tensor<'g>;

    /// The loss of one step of Phase 1.
    fn objective<'g>(&self, scope: &Scope<'g>, images: Tensor<'g>) -> Objective<'g>;

    /// What the group acts on for each image, at the likeliest categories of `logits`. The
    /// diagnostics need it. A model with no generators has none, and its report leaves them out.
    fn orbit<'g>(
        &self,
        _scope: &Scope<'g>,
        _images: Tensor<'g>,
        _logits: Tensor<'g>,
    ) -> Option<Orbit<'g>> {
        None
    }

    /// The decoder of [`Action`] and [`Orbit`] in the reference's arithmetic, for audits. A model
    /// with neither needs none.
    ///
    /// # Errors
    /// [`Error::Reference`] if the weights are not this model's; [`Error::Input`] if it has none.
    fn reference_decoder(
        &self,
        _weights: &Weights,
    ) -> Result<Box<dyn lievae_reference::Decoder + Sync>, Error> {
        Err(Error::Input(
            "this model has no reference decoder to be audited by".into(),
        ))
    }
}

/// What the encoders make of a batch.
#[derive(Clone, Copy)]
pub struct Posterior<'g> {
    /// The means of the continuous latents, N×d.
    pub mu: Tensor<'g>,
    /// The logarithms of their variances, N×d.
    pub logvar: Tensor<'g>,
    /// The logits of all categorical variables, side by side. With none it is one column of zeros.
    pub logits: Tensor<'g>,
}

/// One step's loss.
pub struct Objective<'g> {
    /// The loss is their weighted sum. Each is logged by its name.
    pub terms: Vec<Term<'g>>,
    /// How the latents act, which the diagnostics and the hinge examine; `None` with no generators.
    pub action: Option<Action<'g>>,
}

/// A named scalar of a step. With a weight of zero it is only logged.
pub struct Term<'g> {
    /// Its name in the log. The weight of the one named `kl` also follows `beta_schedule`.
    pub name: &'static str,
    /// Its weight in the loss.
    pub weight: f64,
    /// The share of the run, from its start, over which the weight rises from zero.
    pub warm_up: f64,
    /// Its value.
    pub value: Tensor<'g>,
}

impl<'g> Term<'g> {
    /// A term of the loss.
    pub fn new(name: &'static str, weight: f64, value: Tensor<'g>) -> Self {
        Self {
            name,
            weight,
            warm_up: 0.0,
            value,
        }
    }

    /// The same term, brought in gradually over a share of the run.
    pub fn warmed_up(self, share: f64) -> Self {
        Self {
            warm_up: share,
            ..self
        }
    }
}

/// A group's action on a batch.
pub struct Action<'g> {
    /// A₁ … A_d, d×n×n.
    pub generators: Tensor<'g>,
    /// The sampled latents, N×d.
    pub t: Tensor<'g>,
    /// G = exp(Σ t_j A_j), N×n×n.
    pub group: Tensor<'g>,
    /// The state Ĝ·e_s that pairs of generators are tried on, N×n×columns.
    pub state: Tensor<'g>,
    /// From a state to an image.
    pub decoder: Decoder<'g>,
}

/// Where a batch lies under the group, with no noise involved.
pub struct Orbit<'g> {
    /// A₁ … A_d, d×n×n.
    pub generators: Tensor<'g>,
    /// e_s, N×n×columns: [`Model::decode`] gives the decoder's image of exp(Σ t_j A_j)·e_s.
    pub origin: Tensor<'g>,
    /// The state Ĝ·e_s that pairs of generators are tried on, N×n×columns.
    pub state: Tensor<'g>,
    /// From a state to an image.
    pub decoder: Decoder<'g>,
}

/// The model that the settings name, for images of one shape.
pub fn named(settings: &Settings, image: ImageShape) -> Box<dyn Model> {
    match settings.model {
        ModelKind::Commutator | ModelKind::Phase1 | ModelKind::Control => {
            Box::new(CommutatorVae::new(settings, image))
        }
        ModelKind::LgVae | ModelKind::ClgVae => Box::new(ClgVae::new(settings, image)),
        ModelKind::BetaVae => Box::new(BetaVae::new(settings, image)),
        ModelKind::Cfasl => Box::new(Cfasl(ClgVae::new(settings, image))),
    }
}
