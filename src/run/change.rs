//! Changing the settings of a run that is under way: its length, its precision, its weights of the loss.

use std::sync::atomic::AtomicBool;

use lievae_backend::Precision;

use super::checkpoint::Checkpoint;
use super::lock::Lock;
use super::memory::parameter_shapes;
use super::start::anchor;
use super::{CHECKPOINT, PREVIOUS, Run};
use crate::data::Dataset;
use crate::pairs::PairMeans;
use crate::train::{Calibration, MEANS, Schedule};
use crate::{Error, Settings, model};

/// With every `lambda_…`, the settings that no part of a saved state depends on.
const CHANGEABLE: [&str; 28] = [
    "steps",
    "phase2_epochs",
    "data",
    "seed",
    "precision",
    "learning_rate",
    "encoder_rate",
    "rate_decay",
    "clip_norm",
    "alpha",
    "beta",
    "beta_warm_up",
    "beta_schedule",
    "relative_hinge",
    "tau",
    "g_hat_share",
    "checkpoint_every",
    "diagnose_every",
    "audit_tolerance",
    "phase1_decay",
    "phase2_decay",
    "pair_samples",
    "epsilon",
    "c_min",
    "c_max",
    "c_freeze_epochs",
    "c_rate",
    "f_target",
];

impl Run {
    /// Makes the rest of the run take other settings: those of [`settings`](Self::settings), with
    /// more `steps` or `phase2_epochs`, another path of the same `data`, or other weights and rates.
    /// Phase 1 keeps its length, unless it is the only phase. `config.toml` records each change.
    ///
    /// # Errors
    /// [`Error::Settings`] for a setting that the state depends on, such as `batch`, or an end before
    /// the checkpoint; [`Error::Input`] if the images have changed; [`Error::File`] if another
    /// process is training the run, or a file cannot be read or written.
    pub fn change(&self, settings: &Settings, data: &dyn Dataset) -> Result<(), Error> {
        let lock = Lock::take(&self.folder)?;
        let mut checkpoint = self.recover_or_start(&lock, data, &model::named)?;
        checkpoint.expect_images(data, &AtomicBool::new(false))?;
        self.apply(&mut checkpoint, settings)
    }

    /// Makes the rest of the run take another precision.
    ///
    /// # Errors
    /// [`Error::File`] if another process is training the run, or a file cannot be read or written.
    pub fn set_precision(&self, precision: Precision) -> Result<(), Error> {
        let lock = Lock::take(&self.folder)?;
        let checkpoint = self.recover(&lock)?.ok_or("it has no checkpoint yet");
        self.apply_precision(&mut checkpoint.map_err(Error::at(&self.folder))?, precision)
    }

    pub(super) fn apply_precision(
        &self,
        checkpoint: &mut Checkpoint,
        precision: Precision,
    ) -> Result<(), Error> {
        let mut settings = checkpoint.settings().clone();
        settings.precision = Some(precision);
        self.apply(checkpoint, &settings)
    }

    fn apply(&self, checkpoint: &mut Checkpoint, settings: &Settings) -> Result<(), Error> {
        if checkpoint.change(settings)? {
            self.write_config(checkpoint)?;
            // The spare must not undo the change if it is ever needed.
            self.save_in_place(checkpoint, &[PREVIOUS, CHECKPOINT])?;
        }
        Ok(())
    }
}

impl Checkpoint {
    /// Takes other settings, and says whether that changed anything.
    pub(super) fn change(&mut self, wanted: &Settings) -> Result<bool, Error> {
        let (old, step, before) = (self.settings().clone(), self.step(), self.schedule());
        let mut new = wanted.clone();
        anchor(&mut new)?;
        new.validate()?;
        let shapes = |settings| parameter_shapes(settings, self.state.model.image, &model::named);
        for (key, ..) in old.differences(&new)? {
            let changeable = match key {
                "percentile" => step <= before.phase1_steps,
                "model" => shapes(&old) == shapes(&new),
                // These come with a model that has other phases.
                "min_steps" | "phase1_steps" => old.model.has_phase2() != new.model.has_phase2(),
                _ => CHANGEABLE.contains(&key) || key.starts_with("lambda_"),
            };
            if !changeable {
                return Err(Error::Settings(format!(
                    "`{key}` cannot change once a run has reached step {step}; start a new run"
                )));
            }
        }
        resize(&old, before, &mut new);
        let after = Schedule::new(&new, self.state.model.images);
        if after.steps < step.max(new.phase1_steps.unwrap_or(0)) {
            return Err(Error::Settings(format!(
                "the run cannot end at step {}: it has taken {step} steps, and its Phase 1 has {}",
                after.steps, before.phase1_steps
            )));
        }
        if after.staged(step) != before.staged(step) && step < after.phase1_steps {
            return Err(Error::Settings(
                "this would move the run within its curriculum, which shrinks to fit Phase 1; start a new run".into(),
            ));
        }
        new.validate()?;
        let differences = old.differences(&new)?;
        if differences.is_empty() {
            return Ok(false);
        }
        if step > 0 {
            let each = differences.iter();
            let each = each.map(|(key, old, new)| format!("{key} from {old} to {new}"));
            let all = Vec::from_iter(each).join(", ");
            self.history
                .push(format!("Changed after step {step}: {all}"));
        }
        if step < after.phase1_steps {
            self.state.calibration = None;
        } else if step == after.phase1_steps
            && let [Some(d), Some(delta)] = MEANS.map(|name| self.state.variables.get(name))
            && [d, delta]
                .iter()
                .all(|means| means.data.len() == new.pairs().len())
        {
            let (d, delta) = (d.data.clone(), delta.data.clone());
            self.state.calibration = Some(Calibration::new(&PairMeans { d, delta }, &new));
        }
        self.state.model.settings = new;
        Ok(true)
    }
}

/// A schedule is made of proportions. Where `new` has another length, this keeps the end of Phase 1
/// and the end of β's rise at their steps, and an epoch about as long as it was.
fn resize(old: &Settings, before: Schedule, new: &mut Settings) {
    let epochs = |settings: &Settings| (settings.phase1_epochs + settings.phase2_epochs) as f64;
    let epoch = before.steps as f64 / epochs(old);
    let only_phase1 = before.phase1_steps == before.steps;
    let steps = match (new.steps, new.phase2_epochs == old.phase2_epochs) {
        (Some(steps), true) if steps != before.steps => {
            if old.phase2_epochs > 0 {
                let all = (steps as f64 / epoch).round() as u64;
                new.phase2_epochs = all.saturating_sub(new.phase1_epochs).clamp(1, 1_000_000);
            }
            steps
        }
        (_, true) => return new.steps = old.steps,
        (Some(steps), false) if new.steps != old.steps || new.is_given("steps") => steps,
        (_, false) => before.phase1_steps + (new.phase2_epochs as f64 * epoch).round() as u64,
    };
    new.steps = Some(steps);
    let two_phases = new.model.has_phase2() && (new.phase2_epochs > 0 || !only_phase1);
    new.phase1_steps = two_phases.then_some(before.phase1_steps);
    if new.beta_warm_up == old.beta_warm_up {
        new.beta_warm_up = (old.beta_warm_up * before.steps as f64 / steps as f64).min(1.0);
    }
}
