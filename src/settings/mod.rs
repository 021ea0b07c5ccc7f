//! All that determines a run, in one typed schema that presets, files and `--set` go through.

mod data;
mod file;
mod fit;
mod models;
mod presets;
mod validate;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::data::Options;
use crate::{Error, Precision};

pub use crate::data::Renderer;
pub use models::ModelKind;
pub use presets::PRESETS;

/// The settings of a run. Start from a [`preset`](Self::preset), and change its fields.
///
/// `docs/model.md` says which values are the paper's and which are our readings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The preset that supplies whatever a settings file leaves out.
    pub preset: String,
    /// The model to train. [`with_model`](Self::with_model) chooses one along with its settings.
    pub model: ModelKind,
    /// The [label](crate::model::Model::label) of a model from outside the crate, which its run records.
    pub custom: Option<String>,
    #[serde(skip)]
    pub(crate) given: models::Given,
    /// A file or a folder of images. Without one, the images come from `renderer`.
    pub data: Option<PathBuf>,
    /// The built-in data set, or in TOML `none`.
    #[serde(with = "renderer_or_none")]
    pub renderer: Option<Renderer>,
    /// How `data` is read. In TOML its fields stand beside the other settings.
    #[serde(skip)]
    pub images: Options,
    /// The share of the images that is set aside for evaluation, and never trained on.
    pub held_out: f64,
    /// Determines the initial weights, the order of the data and all noise.
    pub seed: u64,
    /// The precision of convolutions and dense layers. A [`Run`](crate::Run) that is given none
    /// records that of the device that it starts on, and keeps to it.
    pub precision: Option<Precision>,

    /// The size of the group's matrices.
    pub n: usize,
    /// The number of generators, and so of continuous latents.
    pub d: usize,
    /// The columns of the matrix e_s that the group acts on; n if not given.
    pub columns: Option<usize>,
    /// The number of categories of each categorical variable. The baselines have none.
    pub categories: Vec<usize>,
    /// The width of a category's row in the embedding table.
    pub embedding: usize,
    /// The channels after each convolution of an encoder; the decoder mirrors them. If not given:
    /// 32, 32, 64, 64, …, until the image is at most 4×4.
    pub conv_widths: Option<Vec<usize>>,
    /// The width of the hidden dense layer of each image encoder and of the decoder.
    pub hidden: usize,
    /// The standard deviation of the generators' initial entries.
    pub init_scale: f64,

    /// The reconstruction loss.
    pub likelihood: Likelihood,
    /// Whether [`fit`](Self::fit) replaces `likelihood` with what suits the data. In TOML this is
    /// `likelihood = "auto"`.
    #[serde(skip)]
    pub pick_likelihood: bool,
    /// The temperature of the Gumbel-Softmax: of the discrete code, or of CFASL's switches.
    pub tau: f64,
    /// The share of steps on which Ĝ stands in for G.
    pub g_hat_share: f64,
    /// The weight of `consistency`.
    pub alpha: f64,
    /// The weight of `kl`.
    pub beta: f64,
    /// The share of the run, from its start, over which β rises from zero.
    pub beta_warm_up: f64,
    /// Steps, each with a factor on β, which moves in straight lines between them.
    pub beta_schedule: Vec<(u64, f64)>,
    /// The step at which each latent joins; those past the list's end join with its last. If Phase 1
    /// is too short for these steps, or those of `beta_schedule` or `cluster_window`, all shrink alike.
    pub latent_starts: Vec<u64>,
    /// The steps between which the discrete code is taught clusters of the continuous one. It
    /// learns nothing else, and joins the decoder afterwards.
    pub cluster_window: Option<[u64; 2]>,
    /// The weight of `mi`.
    pub lambda_mi: f64,
    /// The weight of `usage`.
    pub lambda_shape: f64,
    /// The weight of `rec_shape`.
    pub lambda_rec_shape: f64,
    /// The weight of `shape_sep`.
    pub lambda_shape_sep: f64,
    /// The weight of `hinge`, in Phase 2.
    pub lambda_unc: f64,
    /// Whether `hinge` takes each pair's shortfall as a share of its C·D̄, and so has no scale.
    pub relative_hinge: bool,

    /// The weight of CLG-VAE's `hessian`.
    pub lambda_hessian: f64,
    /// The weight of CLG-VAE's `commute`.
    pub lambda_commute: f64,
    /// Whether a baseline trains with G = exp(t₁A₁) ⋯ exp(t_d A_d).
    pub split_exponential: bool,
    /// The matrices in each section of CFASL's codebook.
    pub section_size: usize,
    /// The standard deviation of that codebook's initial entries.
    pub codebook_scale: f64,
    /// A section should be on where a pair's latents differ by more than this.
    pub section_threshold: f64,
    /// The weight of CFASL's `parallel`, `orthogonal`, `sparse` and `commutative`.
    pub lambda_codebook: f64,
    /// The weight of CFASL's `section`.
    pub lambda_section: f64,
    /// The weight of CFASL's `encoder_equivariance`.
    pub lambda_encoder: f64,
    /// The weight of CFASL's `decoder_equivariance`.
    pub lambda_decoder: f64,

    /// The images in a step.
    pub batch: usize,
    /// The optimiser.
    pub optimizer: OptimizerKind,
    /// Its rate.
    pub learning_rate: f64,
    /// A factor on the rate of the encoders.
    pub encoder_rate: f64,
    /// Whether the biases of the encoders' convolutions are trained.
    pub encoder_biases: bool,
    /// The share of the run, up to its end, over which the rate falls to zero.
    pub rate_decay: f64,
    /// A gradient with a larger norm is scaled down to this one. With 0 none is.
    pub clip_norm: f64,
    /// The length of Phase 1.
    pub phase1_epochs: u64,
    /// The length of Phase 2.
    pub phase2_epochs: u64,
    /// Shrinks or stretches the whole schedule to this many steps, keeping its proportions.
    pub steps: Option<u64>,
    /// Ends Phase 1 at this step, whatever its share of the epochs. An extended run records it.
    pub phase1_steps: Option<u64>,
    /// Without `steps`, a schedule shorter than this, as on a small data set, is stretched to it.
    pub min_steps: u64,
    /// The steps between checkpoints.
    pub checkpoint_every: u64,

    /// The steps between diagnostics (K_diag). It is at most a twentieth of the run.
    pub diagnose_every: u64,
    /// The largest relative error that an audit allows in G, D and Δ.
    pub audit_tolerance: f64,
    /// The decay of the running means D̄ and Δ̄ in Phase 1, per diagnostic.
    pub phase1_decay: f64,
    /// Their decay in Phase 2, per step.
    pub phase2_decay: f64,
    /// The samples that each pair gets in a step of Phase 2; max(1, ⌊batch / pairs⌋) if not given.
    pub pair_samples: Option<usize>,
    /// Screening: a step of Phase 2 decodes only this many pairs; all of them if not given.
    pub hinge_pairs: Option<usize>,
    /// The percentile of Δ̄ / D̄ over the pairs that C is calibrated to.
    pub percentile: f64,
    /// The ε that keeps the denominators of C and R̄ from zero.
    pub epsilon: f64,
    /// The least that C may be.
    pub c_min: f64,
    /// The most that C may be.
    pub c_max: f64,
    /// The epochs of Phase 2 for which C keeps its calibrated value.
    pub c_freeze_epochs: u64,
    /// The rate at which C then adapts (η_C).
    pub c_rate: f64,
    /// The share of pairs with an active hinge that C steers toward.
    pub f_target: f64,
}

/// The optimisers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum OptimizerKind {
    /// Adam, as in the paper.
    Adam,
    /// Muon for the weights of the inner layers, and Adam for all else.
    Muon,
}

/// TOML has no null, and a key that is left out takes the preset's value.
mod renderer_or_none {
    use serde::de::IntoDeserializer;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::Renderer;

    pub fn serialize<S: Serializer>(renderer: &Option<Renderer>, to: S) -> Result<S::Ok, S::Error> {
        match renderer {
            Some(renderer) => renderer.serialize(to),
            None => to.serialize_str("none"),
        }
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Option<Renderer>, D::Error> {
        match String::deserialize(from)?.as_str() {
            "none" => Ok(None),
            name => Renderer::deserialize(name.into_deserializer()).map(Some),
        }
    }
}

/// A reconstruction loss, summed over pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Likelihood {
    /// For binary images.
    CrossEntropy,
    /// For all others.
    SquaredError,
}

impl Settings {
    /// The pairs i < j of generators, in the order in which every result lists them.
    pub fn pairs(&self) -> Vec<(usize, usize)> {
        (0..self.d)
            .flat_map(|i| (i + 1..self.d).map(move |j| (i, j)))
            .collect()
    }
}

fn invalid(problem: impl ToString) -> Error {
    Error::Settings(problem.to_string().trim_end().into())
}
