//! The models by name, and the settings that each lays over a preset.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Renderer, Settings, invalid};
use crate::Error;

/// The models that can be trained by name. `docs/baselines.md` has their losses and settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ModelKind {
    /// The commutator-aware VAE.
    Commutator,
    /// Its Phase 1 alone.
    Phase1,
    /// Its Phase 1 for as long as both phases: the hinge is logged, and has no weight.
    Control,
    /// CLG-VAE with no penalty on its generators.
    LgVae,
    /// The Commutative Lie Group VAE.
    ClgVae,
    /// The β-VAE, which has no generators.
    BetaVae,
    /// CFASL on CLG-VAE.
    Cfasl,
}

impl ModelKind {
    /// Whether it has a discrete code, and so the weights of the commutator-aware VAE.
    pub(crate) fn is_discrete(self) -> bool {
        matches!(self, Self::Commutator | Self::Phase1 | Self::Control)
    }

    /// Whether it has a Phase 2.
    pub(crate) fn has_phase2(self) -> bool {
        matches!(self, Self::Commutator | Self::Control)
    }

    pub(crate) fn name(self) -> toml::Value {
        toml::Value::try_from(self).expect("a name is a string")
    }
}

/// The keys that were set by name. They take no part in comparing settings, since no run depends on them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Given {
    /// Those that keep their values when the model changes.
    kept: BTreeSet<String>,
    /// Those, and the keys of a file that names its model.
    stated: BTreeSet<String>,
}

impl PartialEq for Given {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// The most elements in one of CFASL's tables of pairs: a gigabyte.
const MAX_PAIRS: u128 = 1 << 28;

impl Settings {
    /// Chooses a model, with its published settings for the preset's data. What has been changed
    /// from the settings of the model before stays as it is.
    ///
    /// ```
    /// use lievae::{Settings, settings::ModelKind};
    ///
    /// let settings = Settings::preset("dsprites")?.with_model(ModelKind::ClgVae)?;
    /// assert_eq!(settings.lambda_hessian, 40.0);
    /// # Ok::<(), lievae::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Settings`] if `preset` names none.
    pub fn with_model(&self, model: ModelKind) -> Result<Self, Error> {
        self.with(toml::Table::from_iter([("model".into(), model.name())]))
    }

    /// Whether this key has been set by name.
    pub(crate) fn is_given(&self, key: &str) -> bool {
        self.given.kept.contains(key)
    }

    /// Whether it has been, or has come from any file.
    pub(super) fn is_stated(&self, key: &str) -> bool {
        self.given.stated.contains(key)
    }

    /// If `changes` names another model, gives `table` that model's settings. Returns the keys that
    /// count as given afterwards. A file that names its model, as a run's does, lists that model's
    /// settings too, so only its departures from them outlast a later change of model.
    pub(super) fn follow_model(
        &self,
        table: &mut toml::Table,
        changes: &toml::Table,
    ) -> Result<Given, Error> {
        let mut given = self.given.clone();
        given.stated.extend(changes.keys().cloned());
        let Some(name) = changes.get("model") else {
            given.kept.extend(changes.keys().cloned());
            return Ok(given);
        };
        // A name that is none is reported with the other mistakes.
        let named = name.clone().try_into().ok();
        if let Some(model) = named.filter(|&model| model != self.model) {
            let preset = Self::preset(&self.preset)?;
            let (old, new) = (preset.published(self.model), preset.published(model));
            let (old, parts) = (old.table()?, new.parts());
            for (key, value) in new.table()? {
                let lacking = parts.iter().any(|&(name, _, has)| name == key && !has);
                // CFASL's temperature is that of its switches, and every other's that of a code.
                let unrelated = key == "tau" && [self.model, model].contains(&ModelKind::Cfasl);
                let unchanged = table.get(&key) == old.get(&key);
                if !given.kept.contains(&key) && (lacking || unrelated || unchanged) {
                    table.insert(key, value);
                }
            }
            // These have no value where they are off.
            for (key, has) in [
                ("phase1_steps", model.has_phase2()),
                ("cluster_window", model.is_discrete()),
            ] {
                if !has && !given.kept.contains(key) {
                    table.remove(key);
                }
            }
        }
        Ok(given)
    }

    /// A preset under a model's own settings.
    fn published(&self, model: ModelKind) -> Self {
        let preset = Self {
            model,
            ..self.clone()
        };
        let group = Self {
            categories: Vec::new(),
            cluster_window: None,
            lambda_mi: 0.0,
            lambda_shape: 0.0,
            lambda_rec_shape: 0.0,
            lambda_shape_sep: 0.0,
            lambda_unc: 0.0,
            phase1_epochs: self.phase1_epochs + self.phase2_epochs,
            phase2_epochs: 0,
            ..preset.clone()
        };
        let own = match model {
            ModelKind::Commutator => preset,
            ModelKind::Phase1 => Self {
                phase2_epochs: 0,
                min_steps: self.min_steps * self.phase1_epochs / group.phase1_epochs,
                ..preset
            },
            ModelKind::Control => Self {
                lambda_unc: 0.0,
                ..preset
            },
            ModelKind::LgVae => group,
            ModelKind::ClgVae => Self {
                lambda_hessian: match self.renderer {
                    Some(Renderer::DSprites) => 40.0,
                    _ => 20.0,
                },
                ..group
            },
            ModelKind::BetaVae => Self {
                beta: 4.0,
                beta_schedule: Vec::new(),
                latent_starts: Vec::new(),
                alpha: 0.0,
                g_hat_share: 0.0,
                ..group
            },
            ModelKind::Cfasl => Self {
                lambda_hessian: 40.0,
                lambda_commute: 20.0,
                lambda_codebook: 1.0,
                lambda_section: 1.0,
                lambda_encoder: 1.0,
                lambda_decoder: 0.1,
                tau: 1e-4,
                clip_norm: 1.0,
                ..group
            },
        };
        own.with_published_schedule()
    }

    /// A baseline's optimiser and length on the papers' data sets. Any other preset keeps its own.
    fn with_published_schedule(self) -> Self {
        let (images, cfasl_steps, cfasl_d) = match self.preset.as_str() {
            "dsprites" => (737_280, 300_000, self.d),
            "3dshapes" => (480_000, 500_000, 6),
            "cars3d" => (17_568, 300_000, self.d),
            "celeba" => (202_599, 1_000_000, 10),
            _ => return self,
        };
        let epochs = |steps: u64| (steps * 64 + images / 2) / images;
        let (batch, phase1_epochs, d) = match self.model {
            ModelKind::Commutator | ModelKind::Phase1 | ModelKind::Control => return self,
            ModelKind::LgVae | ModelKind::ClgVae => (256, 70, self.d),
            ModelKind::BetaVae => (64, epochs(300_000), self.d),
            ModelKind::Cfasl => (64, epochs(cfasl_steps), cfasl_d),
        };
        Self {
            batch,
            phase1_epochs,
            d,
            learning_rate: 1e-4,
            init_scale: 1e-3,
            ..self
        }
    }

    /// Each setting that turns a part of some model on: its key, whether it is on, and whether this
    /// model has that part.
    fn parts(&self) -> Vec<(&'static str, bool, bool)> {
        use ModelKind::{BetaVae, Cfasl, ClgVae, Control};
        let model = self.model;
        let (discrete, group, cfasl) = (model.is_discrete(), model != BetaVae, model == Cfasl);
        let weights = [
            ("lambda_mi", self.lambda_mi, discrete),
            ("lambda_shape", self.lambda_shape, discrete),
            ("lambda_rec_shape", self.lambda_rec_shape, discrete),
            ("lambda_shape_sep", self.lambda_shape_sep, discrete),
            ("lambda_unc", self.lambda_unc, discrete && model != Control),
            ("alpha", self.alpha, group),
            ("g_hat_share", self.g_hat_share, group),
            (
                "lambda_hessian",
                self.lambda_hessian,
                cfasl || model == ClgVae,
            ),
            (
                "lambda_commute",
                self.lambda_commute,
                cfasl || model == ClgVae,
            ),
            ("lambda_codebook", self.lambda_codebook, cfasl),
            ("lambda_section", self.lambda_section, cfasl),
            ("lambda_encoder", self.lambda_encoder, cfasl),
            ("lambda_decoder", self.lambda_decoder, cfasl),
        ];
        let mut parts = vec![
            ("categories", !self.categories.is_empty(), discrete),
            ("cluster_window", self.cluster_window.is_some(), discrete),
            ("phase2_epochs", self.phase2_epochs > 0, model.has_phase2()),
            (
                "phase1_steps",
                self.phase1_steps.is_some(),
                model.has_phase2(),
            ),
            (
                "split_exponential",
                self.split_exponential,
                group && !discrete,
            ),
        ];
        parts.extend(weights.map(|(key, weight, has)| (key, weight != 0.0, has)));
        parts
    }

    /// Refuses a setting that the model would ignore, and sizes that it cannot take.
    pub(super) fn validate_model(&self) -> Result<(), Error> {
        let model = self.model.name();
        if let Some((key, ..)) = self.parts().into_iter().find(|&(_, on, has)| on && !has) {
            return Err(invalid(format!(
                "the model {model} has no use for {key}: leave that setting out, or choose another model"
            )));
        }
        if self.cluster_window.is_some() && self.categories.len() != 1 {
            return Err(invalid(
                "cluster_window teaches one categorical variable: give categories one size, or set cluster_window=auto",
            ));
        }
        if self.model != ModelKind::Cfasl {
            return Ok(());
        }
        if self.batch < 2 {
            return Err(invalid(format!(
                "the model {model} pairs the images of a batch, so batch must be at least 2"
            )));
        }
        let [d, size, batch] = [self.d, self.section_size, self.batch].map(|x| x as u128);
        for (count, formula) in [
            (d * (size * batch).pow(2), "d·(section_size·batch)²"),
            ((size * d * d).pow(2), "(section_size·d²)²"),
        ] {
            if count > MAX_PAIRS {
                return Err(invalid(format!(
                    "the model {model} would hold {formula} = {count} products at once, and the limit is {MAX_PAIRS}"
                )));
            }
        }
        Ok(())
    }
}
