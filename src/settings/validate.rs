//! The range of each setting.

use std::fmt::Debug;
use std::ops::RangeInclusive;

use super::{Settings, invalid};
use crate::Error;

impl Settings {
    /// The most steps that a setting can name.
    pub(crate) const LONGEST: u64 = 1 << 40;

    /// Checks that every setting is within its range.
    ///
    /// # Errors
    /// [`Error::Settings`], which names the first that is not.
    pub fn validate(&self) -> Result<(), Error> {
        const LONGEST: u64 = Settings::LONGEST;
        self.images.check().map_err(invalid)?;
        within("held_out", [self.held_out], 0.0..=0.99)?;
        let widths = self.conv_widths.as_deref();
        within("seed", [self.seed], 0..=i64::MAX.cast_unsigned())?;
        within("n", [self.n], 1..=64)?;
        within("d", [self.d], 2..=128)?;
        within("columns", self.columns, 1..=64)?;
        let variables = usize::from(self.model.is_discrete())..=64;
        within(
            "the length of categories",
            [self.categories.len()],
            variables,
        )?;
        within("section_size", [self.section_size], 1..=256)?;
        within("categories", self.categories.iter().copied(), 2..=4096)?;
        within("embedding", [self.embedding], 1..=4096)?;
        within("the length of conv_widths", widths.map(<[_]>::len), 1..=8)?;
        within(
            "conv_widths",
            widths.into_iter().flatten().copied(),
            1..=1024,
        )?;
        within("hidden", [self.hidden], 1..=8192)?;
        within("batch", [self.batch], 1..=16_384)?;
        within("pair_samples", self.pair_samples, 1..=self.batch)?;
        within("hinge_pairs", self.hinge_pairs, 1..=128 * 127 / 2)?;
        within("phase1_epochs", [self.phase1_epochs], 1..=1_000_000)?;
        within("phase2_epochs", [self.phase2_epochs], 0..=1_000_000)?;
        within("c_freeze_epochs", [self.c_freeze_epochs], 0..=1_000_000)?;
        within("steps", self.steps, 1..=LONGEST)?;
        within(
            "phase1_steps",
            self.phase1_steps,
            1..=self.steps.unwrap_or(LONGEST),
        )?;
        within("min_steps", [self.min_steps], 0..=LONGEST)?;
        within("checkpoint_every", [self.checkpoint_every], 1..=LONGEST)?;
        within("diagnose_every", [self.diagnose_every], 1..=LONGEST)?;
        within("percentile", [self.percentile], 0.0..=100.0)?;
        let (turns, factors): (Vec<_>, Vec<_>) = self.beta_schedule.iter().copied().unzip();
        within("the length of beta_schedule", [turns.len()], 0..=64)?;
        within("the factors of beta_schedule", factors, 0.0..=1e30)?;
        within(
            "latent_starts",
            self.latent_starts.iter().copied(),
            0..=LONGEST,
        )?;
        let window = self.cluster_window.as_slice().as_flattened();
        for (name, steps) in [("beta_schedule", &turns[..]), ("cluster_window", window)] {
            within(
                &format!("the steps of {name}"),
                steps.iter().copied(),
                0..=LONGEST,
            )?;
            if !steps.is_sorted_by(|a, b| a < b) {
                return Err(invalid(format!(
                    "the steps of {name} must rise, and are {steps:?}"
                )));
            }
        }
        let shares = [
            ("g_hat_share", self.g_hat_share),
            ("beta_warm_up", self.beta_warm_up),
            ("rate_decay", self.rate_decay),
            ("phase1_decay", self.phase1_decay),
            ("phase2_decay", self.phase2_decay),
            ("f_target", self.f_target),
            ("audit_tolerance", self.audit_tolerance),
        ];
        let weights = [
            ("init_scale", self.init_scale),
            ("learning_rate", self.learning_rate),
            ("encoder_rate", self.encoder_rate),
            ("alpha", self.alpha),
            ("beta", self.beta),
            ("lambda_mi", self.lambda_mi),
            ("lambda_shape", self.lambda_shape),
            ("lambda_rec_shape", self.lambda_rec_shape),
            ("lambda_shape_sep", self.lambda_shape_sep),
            ("lambda_unc", self.lambda_unc),
            ("lambda_hessian", self.lambda_hessian),
            ("lambda_commute", self.lambda_commute),
            ("lambda_codebook", self.lambda_codebook),
            ("lambda_section", self.lambda_section),
            ("lambda_encoder", self.lambda_encoder),
            ("lambda_decoder", self.lambda_decoder),
            ("section_threshold", self.section_threshold),
            ("clip_norm", self.clip_norm),
            ("c_rate", self.c_rate),
        ];
        let positive = [
            ("tau", self.tau),
            ("epsilon", self.epsilon),
            ("c_min", self.c_min),
        ];
        for (settings, range) in [
            (&shares[..], 0.0..=1.0),
            (&weights, 0.0..=1e30),
            (&positive, 1e-30..=1e30),
        ] {
            settings
                .iter()
                .try_for_each(|&(name, value)| within(name, [value], range.clone()))?;
        }
        within("c_max", [self.c_max], self.c_min..=1e30)?;
        within("codebook_scale", [self.codebook_scale], 1e-9..=1e30)?;
        self.validate_model()
    }
}

fn within<T: PartialOrd + Debug>(
    name: &str,
    values: impl IntoIterator<Item = T>,
    range: RangeInclusive<T>,
) -> Result<(), Error> {
    match values.into_iter().find(|value| !range.contains(value)) {
        Some(value) => Err(invalid(format!(
            "{name} must be from {:?} to {:?}, not {value:?}",
            range.start(),
            range.end()
        ))),
        None => Ok(()),
    }
}
