//! One run of a sweep, and the files that the sweep keeps in its folder.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::FORMAT;
use crate::files::write_bytes;
use crate::metrics::Options;
use crate::{Error, Precision, Run, Settings};

/// What the sweep asked for. `config.toml` also has what training picked, such as the precision.
const ASKED: &str = "asked.toml";
const LOG: &str = "log.txt";
const SCORES: &str = "scores.json";
const FAILURE: &str = "failure.txt";

/// One run of a sweep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// The name of its data.
    pub data: String,
    /// The name of its model.
    pub model: String,
    /// The names of its variant and of its place in the grid; empty if the sweep has neither.
    pub variant: String,
    /// Its seed.
    pub seed: u64,
    /// The name of its folder, inside the sweep's.
    pub folder: String,
    pub(super) settings: String,
}

impl Job {
    /// Its settings.
    ///
    /// # Errors
    /// Those of [`Settings::from_toml`], if `sweep.json` has been damaged.
    pub fn settings(&self) -> Result<Settings, Error> {
        Settings::from_toml(&self.settings, None)
    }
}

/// How a run stands.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Status {
    /// It has not begun, was stopped, or has yet to be evaluated as the sweep now asks.
    Unfinished,
    /// A process is at work on it.
    Running,
    /// Its last attempt failed, for this reason.
    Failed(String),
    /// It is trained and evaluated.
    Finished(Box<Scores>),
}

impl Status {
    /// One word for it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Unfinished => "unfinished",
            Self::Running => "running",
            Self::Failed(_) => "failed",
            Self::Finished(_) => "finished",
        }
    }
}

/// What a finished run scored, as its `scores.json` holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    pub(super) format: u32,
    /// Each score of the evaluation, and the run's C and R̄, by name.
    pub values: BTreeMap<String, f64>,
    /// The images that it was scored on.
    pub images: String,
    /// The steps that it trained for.
    pub steps: u64,
    /// The precision that it trained in.
    pub precision: Option<Precision>,
    /// Why a score is missing or low.
    pub notes: Vec<String>,
    /// How it was evaluated.
    pub options: Options,
}

/// A job's folder.
pub(super) struct Place<'a> {
    pub folder: PathBuf,
    job: &'a Job,
}

impl<'a> Place<'a> {
    pub fn new(sweep: &Path, job: &'a Job) -> Self {
        Self {
            folder: sweep.join(&job.folder),
            job,
        }
    }

    pub fn log(&self) -> PathBuf {
        self.folder.join(LOG)
    }

    pub fn status(&self, options: &Options) -> Status {
        if let Some(scores) = self.scores(options) {
            Status::Finished(scores)
        } else if self.is_claimed() {
            Status::Running
        } else if let Ok(reason) = fs::read_to_string(self.folder.join(FAILURE)) {
            Status::Failed(reason.trim_end().into())
        } else {
            Status::Unfinished
        }
    }

    /// Scores that are damaged, or were taken another way, are taken again.
    pub fn scores(&self, options: &Options) -> Option<Box<Scores>> {
        let bytes = fs::read(self.folder.join(SCORES)).ok()?;
        let scores: Box<Scores> = serde_json::from_slice(&bytes).ok()?;
        (scores.format <= FORMAT && scores.options == *options).then_some(scores)
    }

    fn is_claimed(&self) -> bool {
        File::open(self.log())
            .is_ok_and(|log| matches!(log.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// The log, locked, unless another process has the run. A child that writes to it shares the
    /// lock, so the run stays claimed even if the sweep is killed and the child lives on.
    pub fn claim(&self) -> Result<Option<File>, Error> {
        fs::create_dir_all(&self.folder).map_err(Error::at(&self.folder))?;
        let log = File::options().append(true).create(true).open(self.log());
        let log = log.map_err(Error::at(&self.log()))?;
        // `is_claimed` holds the lock too, for an instant.
        for _ in 0..20 {
            match log.try_lock() {
                Err(TryLockError::WouldBlock) => sleep(Duration::from_millis(25)),
                Ok(()) | Err(TryLockError::Error(_)) => return Ok(Some(log)),
            }
        }
        Ok(None)
    }

    /// Refuses a folder whose run is not the one that the job describes.
    pub fn check_unchanged(&self) -> Result<(), Error> {
        if Run::open(&self.folder).is_err() && !self.folder.join(SCORES).exists() {
            return Ok(());
        }
        let (path, folder) = (self.folder.join(ASKED), self.folder.display());
        let before = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(Error::Settings(format!(
                    "{folder} holds a run that no sweep made; move it, or choose another folder with --out"
                )));
            }
            text => text.map_err(Error::at(&path))?,
        };
        if before == self.job.settings {
            return Ok(());
        }
        // Through today's schema, so that a setting added since then is no change.
        let read = |text| Settings::from_toml(text, None).map_err(Error::at(&path));
        let (mut before, mut now) = (read(&before)?, read(&self.job.settings)?);
        // What only one of them leaves open has a value only once the images are known.
        if before.provisional_keys() != now.provisional_keys() {
            let data = now.open_data()?;
            before.fit(&*data);
            now.fit(&*data);
        }
        let differences = before.differences(&now)?;
        // The run's own check of its images covers what `skip_damaged` could change.
        let matters = |key: &str| !key.starts_with("checkpoint_") && key != "skip_damaged";
        let Some((key, before, now)) = differences.iter().find(|row| matters(row.0)) else {
            return Ok(());
        };
        Err(Error::Settings(format!(
            "{folder} was begun with `{key}` {before}, and the sweep now has it {now}; rename the entry, remove that folder, or choose another with --out"
        )))
    }

    /// Forgets any failure, and gives the file of settings to train with.
    pub fn begin(&self) -> Result<PathBuf, Error> {
        self.check_unchanged()?;
        let failure = self.folder.join(FAILURE);
        if failure.exists() {
            fs::remove_file(&failure).map_err(Error::at(&failure))?;
        }
        let asked = self.folder.join(ASKED);
        write_bytes(&asked, self.job.settings.as_bytes())?;
        Ok(asked)
    }

    pub fn fail(&self, reason: &str) -> Result<(), Error> {
        write_bytes(&self.folder.join(FAILURE), format!("{reason}\n").as_bytes())
    }

    pub fn finish(&self, scores: &Scores) -> Result<(), Error> {
        let path = self.folder.join(SCORES);
        let json = serde_json::to_vec_pretty(scores).map_err(Error::at(&path))?;
        write_bytes(&path, &json)
    }
}
