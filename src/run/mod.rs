//! A run's folder: training into it, and reading it back. `docs/runs.md` has its files and formats.

mod change;
mod checkpoint;
mod curves;
mod events;
mod fingerprint;
mod lock;
mod log;
mod memory;
mod pace;
mod progress;
mod start;
mod store;
mod training;

use std::path::{Path, PathBuf};

use lievae_backend::Device;

pub use start::BranchImages;

use crate::data::{Dataset, ImageShape};
use crate::model::Model;
use crate::report::Subject;
use crate::train::{Calibration, Curves, Record, Schedule};
use crate::{Error, Settings, Summary, Trained, files, report};
use checkpoint::Checkpoint;
use store::{Found, Parse};

const CONFIG: &str = "config.toml";
const METRICS: &str = "metrics.jsonl";
const MODEL: &str = "model.safetensors";
const CHECKPOINT: &str = "checkpoint.safetensors";
const PREVIOUS: &str = "checkpoint-previous.safetensors";
const PHASE1: &str = "checkpoint-phase1.safetensors";
/// TensorBoard reads any file with "tfevents" in its name.
const EVENTS: &str = "events.out.tfevents.lievae";
const REPORT: &str = report::PAGE;

/// Makes the model of a run's settings.
type Build<'b> = &'b dyn Fn(&Settings, ImageShape) -> Box<dyn Model>;

/// The folder of one run.
#[derive(Clone, Debug)]
pub struct Run {
    folder: PathBuf,
}

impl Run {
    /// The run in a folder.
    ///
    /// # Errors
    /// [`Error::File`] if there is none.
    pub fn open(folder: impl Into<PathBuf>) -> Result<Self, Error> {
        let run = Self {
            folder: folder.into(),
        };
        let has = |name| run.path(name).is_file();
        // Many programs have a config.toml. Beside our lock, it is a run that was killed as it began.
        if has(MODEL) || has(CHECKPOINT) || has(PREVIOUS) || has(CONFIG) && has(lock::LOCK) {
            Ok(run)
        } else {
            Err(Error::at(&run.folder)(format!(
                "this is not a run: it has no {MODEL}"
            )))
        }
    }

    /// The settings that the rest of the run takes.
    ///
    /// # Errors
    /// [`Error::File`] if no checkpoint is whole, or one cannot be read or has a newer format.
    pub fn settings(&self) -> Result<Settings, Error> {
        match self.newest(Checkpoint::outline)? {
            Some(checkpoint) => Ok(checkpoint.state.model.settings),
            None => Settings::read(&self.path(CONFIG), None),
        }
    }

    /// The model, as last saved.
    ///
    /// # Errors
    /// Those of [`Trained::load`].
    pub fn model(&self) -> Result<Trained, Error> {
        self.model_as(Trained::from_bytes)
    }

    fn model_as(&self, parse: Parse<Trained>) -> Result<Trained, Error> {
        let cause = match self.find(MODEL, parse)? {
            Found::Whole(model) => return Ok(model),
            Found::Damaged(cause) => cause.to_string(),
            Found::Absent => format!("there is no {MODEL}"),
        };
        Err(Error::at(&self.folder)(format!(
            "{cause}; `lievae train --resume` writes it anew"
        )))
    }

    /// Whether the newest whole checkpoint has been through its schedule. A run whose checkpoints
    /// were deleted to save space is judged by its model.
    ///
    /// # Errors
    /// Those of [`settings`](Self::settings).
    pub fn is_finished(&self) -> Result<bool, Error> {
        if [CHECKPOINT, PREVIOUS]
            .iter()
            .all(|name| !self.path(name).exists())
            && let Found::Whole(model) = self.find(MODEL, Trained::outline)?
            && model.step >= Schedule::new(&model.settings, model.images).steps
        {
            return Ok(true);
        }
        let newest = self.newest(Checkpoint::outline)?;
        Ok(newest.is_some_and(|newest| newest.is_finished()))
    }

    /// Every step so far, but for any whose line of the log is lost or damaged.
    ///
    /// # Errors
    /// [`Error::File`] if the log cannot be read, or has a newer format.
    pub fn records(&self) -> Result<Vec<Record>, Error> {
        let mut records = Vec::new();
        log::each_line(&self.path(METRICS), 0, |line, _, _| {
            records.push(line.into());
            Ok(())
        })?;
        Ok(records)
    }

    /// How the run stands.
    ///
    /// # Errors
    /// [`Error::File`] if the model or the log cannot be read.
    pub fn summary(&self) -> Result<Summary, Error> {
        let model = self.model_as(Trained::outline)?;
        let end = Curves::read_end(&self.path(METRICS), Summary::has_enough)?;
        Ok(Summary::new(&model, &end))
    }

    /// C at the step of the saved model; `None` if that has not finished Phase 1.
    ///
    /// # Errors
    /// [`Error::File`] if the model or the log cannot be read.
    pub fn calibration(&self) -> Result<Option<Calibration>, Error> {
        let model = self.model_as(Trained::outline)?;
        let reaches_back = |end: &Curves| end.diagnostics().any(|(step, _)| step <= model.step);
        let end = Curves::read_end(&self.path(METRICS), reaches_back)?;
        Ok(Calibration::logged(&model, &end.measured))
    }

    /// The run as [`report::write`] takes it, named by its folder, with pictures of `data`.
    ///
    /// # Errors
    /// [`Error::File`] if the run cannot be read; [`Error::Backend`] if the device fails.
    pub fn subject<'d>(&self, data: &'d dyn Dataset, device: Device) -> Result<Subject<'d>, Error> {
        // The model is read first, so that the log of a run that is training is never behind it.
        let model = self.model()?;
        let steps = Schedule::new(&model.settings, model.images).steps;
        Ok(Subject {
            name: self.folder.components().as_path().display().to_string(),
            model: model.on(device)?,
            curves: Curves::read(&self.path(METRICS), 0, steps)?,
            data,
        })
    }

    /// Writes `report.html` and its figures, with pictures of `data`, and returns its path. The run
    /// need not be finished.
    ///
    /// # Errors
    /// Those of [`subject`](Self::subject) and [`report::write`].
    pub fn write_report(&self, data: &dyn Dataset, device: Device) -> Result<PathBuf, Error> {
        let subjects = vec![self.subject(data, device)?];
        files::remove_drafts(&self.folder);
        files::remove_drafts(&self.path("figures"));
        report::write(subjects, &self.folder, &report::Options::default())
    }

    /// Where the report is, once it is written.
    pub fn report_path(&self) -> PathBuf {
        self.path(REPORT)
    }

    /// The folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }
}
