//! The papers' settings for each of their data sets, and ours for any other images.

use super::{Likelihood, ModelKind, OptimizerKind, Renderer, Settings, invalid};
use crate::Error;
use crate::data::{Crop, Options, Resample, Size};

/// The names that [`Settings::preset`] knows.
pub const PRESETS: [&str; 9] = [
    "3dshapes",
    "dsprites",
    "cars3d",
    "celeba",
    "chairs",
    "mnist",
    "images",
    "3dshapes-quick",
    "dsprites-quick",
];

impl Settings {
    /// The settings of one of the [`PRESETS`].
    ///
    /// # Errors
    /// [`Error::Settings`] for any other name.
    pub fn preset(name: &str) -> Result<Self, Error> {
        let shapes = Self {
            preset: name.into(),
            model: ModelKind::Commutator,
            custom: None,
            given: Default::default(),
            data: None,
            renderer: Some(Renderer::Shapes3d),
            images: Options::default(),
            held_out: 0.0,
            seed: 0,
            precision: None,
            n: 20,
            d: 10,
            columns: None,
            categories: vec![4],
            embedding: 64,
            conv_widths: None,
            hidden: 256,
            init_scale: 2e-4,
            likelihood: Likelihood::SquaredError,
            pick_likelihood: false,
            tau: 0.67,
            g_hat_share: 0.2,
            alpha: 0.1,
            beta: 1.0,
            beta_warm_up: 0.0,
            beta_schedule: Vec::new(),
            latent_starts: Vec::new(),
            cluster_window: None,
            lambda_mi: 0.6,
            lambda_shape: 0.1,
            lambda_rec_shape: 0.02,
            lambda_shape_sep: 0.001,
            lambda_unc: 0.0007,
            relative_hinge: false,
            lambda_hessian: 0.0,
            lambda_commute: 0.0,
            split_exponential: false,
            section_size: 16,
            codebook_scale: 1e-6,
            section_threshold: 0.2,
            lambda_codebook: 0.0,
            lambda_section: 0.0,
            lambda_encoder: 0.0,
            lambda_decoder: 0.0,
            batch: 256,
            optimizer: OptimizerKind::Adam,
            learning_rate: 2e-4,
            encoder_rate: 1.0,
            encoder_biases: true,
            rate_decay: 0.0,
            clip_norm: 0.0,
            phase1_epochs: 41,
            phase2_epochs: 89,
            steps: None,
            phase1_steps: None,
            min_steps: 2000,
            checkpoint_every: 1000,
            diagnose_every: 200,
            // √ε: half of f32's digits.
            audit_tolerance: 3.5e-4,
            phase1_decay: 0.8,
            phase2_decay: 0.95,
            pair_samples: None,
            hinge_pairs: None,
            percentile: 90.0,
            epsilon: 1e-8,
            c_min: 1e-4,
            c_max: 10_000.0,
            c_freeze_epochs: 10,
            c_rate: 0.05,
            f_target: 0.5,
        };
        let sized = |side, channels| Options {
            image_size: Size::Exactly([side; 2]),
            channels,
            ..Options::default()
        };
        // Ours, but for n = 10, which is CLG-VAE's on 3DChairs and MNIST. They learn from far fewer
        // images than Adam does at the paper's rate.
        let ours = Self {
            renderer: None,
            n: 10,
            init_scale: 0.01,
            batch: 32,
            optimizer: OptimizerKind::Muon,
            learning_rate: 1e-3,
            beta_warm_up: 0.3,
            rate_decay: 0.4,
            phase1_epochs: 30,
            phase2_epochs: 10,
            c_freeze_epochs: 4,
            min_steps: 3000,
            // At the paper's weight the hinge is too small a part of the loss to act.
            lambda_unc: 200.0,
            ..shapes.clone()
        };
        // docs/results.md says what these, and those of the quick presets, are worth.
        let tuned = Self {
            // Muon's cost grows with the square of this.
            hidden: 128,
            init_scale: 0.03,
            lambda_mi: 0.0,
            lambda_rec_shape: 0.0,
            lambda_unc: 300.0,
            relative_hinge: true,
            learning_rate: 2e-3,
            encoder_rate: 0.5,
            encoder_biases: false,
            ..ours.clone()
        };
        let quick = Self {
            conv_widths: Some(vec![16, 16, 32, 32]),
            g_hat_share: 0.1,
            alpha: 1.0,
            beta_warm_up: 0.0,
            batch: 64,
            rate_decay: 0.85,
            phase1_epochs: 90,
            phase2_epochs: 10,
            min_steps: shapes.min_steps,
            checkpoint_every: 5000,
            diagnose_every: 500,
            ..tuned.clone()
        };
        match name {
            "3dshapes-quick" => Ok(Self {
                renderer: Some(Renderer::Shapes3d),
                latent_starts: (0..10).map(|latent| 350 * latent).collect(),
                beta_schedule: vec![(350, 10.0), (3500, 2.0), (4900, 0.25)],
                steps: Some(50_000),
                ..quick
            }),
            "dsprites-quick" => Ok(Self {
                renderer: Some(Renderer::DSprites),
                categories: vec![3],
                likelihood: Likelihood::CrossEntropy,
                // Position, then size, then direction; the shapes show in how they use the last two.
                latent_starts: vec![0, 0, 850, 1550, 1550, 6200],
                beta_schedule: vec![(700, 8.0), (1100, 4.0), (6000, 4.0), (6200, 0.5)],
                cluster_window: Some([4000, 6000]),
                steps: Some(80_000),
                ..quick
            }),
            "3dshapes" => Ok(shapes),
            "dsprites" => Ok(Self {
                renderer: Some(Renderer::DSprites),
                n: 10,
                categories: vec![3],
                likelihood: Likelihood::CrossEntropy,
                lambda_unc: 0.0008,
                phase2_epochs: 59,
                ..shapes
            }),
            "cars3d" => Ok(Self {
                images: Options {
                    resample: Resample::Lanczos,
                    ..sized(64, None)
                },
                renderer: None,
                n: 10,
                categories: vec![183],
                embedding: 32,
                tau: 1.5,
                lambda_mi: 0.5,
                lambda_shape: 0.2,
                lambda_unc: 0.0001,
                batch: 64,
                phase1_epochs: 251,
                phase2_epochs: 69,
                c_max: 200.0,
                ..shapes
            }),
            // The paper gives no epochs, batch or embedding width here, so those are 3DShapes'.
            "celeba" => Ok(Self {
                images: Options {
                    crop: Crop::Celeba,
                    ..sized(64, None)
                },
                renderer: None,
                d: 20,
                categories: vec![3, 4, 4],
                init_scale: 5e-4,
                tau: 1.5,
                lambda_mi: 0.1,
                lambda_shape: 0.05,
                lambda_unc: 10.0,
                c_max: 200.0,
                c_freeze_epochs: 5,
                c_rate: 0.02,
                ..shapes
            }),
            "chairs" => Ok(Self {
                images: sized(64, Some(1)),
                ..ours
            }),
            "mnist" => Ok(Self {
                images: sized(32, Some(1)),
                categories: vec![10],
                likelihood: Likelihood::CrossEntropy,
                ..ours
            }),
            "images" => Ok(Self {
                images: Options {
                    image_size: Size::Auto,
                    // Few folders of one's own have no broken file, and no published score rests on them.
                    skip_damaged: true,
                    ..Options::default()
                },
                pick_likelihood: true,
                ..tuned
            }),
            _ => Err(invalid(format!(
                "there is no preset `{name}`; there are {}",
                PRESETS.join(", ")
            ))),
        }
    }
}
