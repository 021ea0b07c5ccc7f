//! A run's folder: training into it, and reading it back.

mod checkpoint;
mod events;
mod files;
mod log;
mod pace;
mod progress;
mod summary;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use lievae_backend::{Device, Precision};

pub(crate) use files::{write_atomically, write_bytes};
pub use summary::Summary;

use crate::data::Dataset;
use crate::report::Subject;
use crate::train::{Calibration, Record, Schedule, State, Trainer};
use crate::{Error, Settings, Trained, model, report};
use events::Events;
use log::Log;
use pace::{Pace, SAVE_INTERVAL};
use progress::Progress;

const CONFIG: &str = "config.toml";
const METRICS: &str = "metrics.jsonl";
const MODEL: &str = "model.safetensors";
const CHECKPOINT: &str = "checkpoint.safetensors";
/// TensorBoard reads any file with "tfevents" in its name.
const EVENTS: &str = "events.out.tfevents.lievae";
const REPORT: &str = report::PAGE;

/// The folder of one run.
#[derive(Clone, Debug)]
pub struct Run {
    folder: PathBuf,
}

impl Run {
    /// Starts a run in a folder, which is made if need be: saves its settings and its first state.
    ///
    /// # Errors
    /// [`Error::File`] if the folder holds a run already, or cannot be written; those of [`State::new`].
    pub fn create(
        folder: impl Into<PathBuf>,
        settings: &Settings,
        data: &dyn Dataset,
    ) -> Result<Self, Error> {
        let run = Self {
            folder: folder.into(),
        };
        let mut settings = settings.clone();
        settings.fit(data);
        // The run must find its data again from any working folder.
        if let Some(path) = settings.data.take() {
            settings.data = Some(std::path::absolute(&path).map_err(Error::at(&path))?);
        }
        let state = State::new(&settings, &*model::named(&settings, data.shape()), data)?;
        let config = settings.to_toml()?;

        if run.folder.is_file() {
            return Err(Error::at(&run.folder)(
                "this is a file, and a run needs a folder",
            ));
        }
        fs::create_dir_all(&run.folder).map_err(Error::at(&run.folder))?;
        if let Some(name) = [CONFIG, METRICS, MODEL, CHECKPOINT, REPORT]
            .into_iter()
            .find(|name| run.path(name).exists())
        {
            return Err(Error::at(&run.folder)(format!(
                "it already has a {name}; choose another folder, or go on with --resume"
            )));
        }
        // Of two processes that start at once, only one makes this file.
        File::create_new(run.path(METRICS)).map_err(Error::at(&run.path(METRICS)))?;
        write_bytes(&run.path(CONFIG), config.as_bytes())?;
        run.save(&state)?;
        Ok(run)
    }

    /// As [`create`](Self::create), in the first of `stem-1`, `stem-2`, … that does not exist.
    ///
    /// # Errors
    /// Those of [`create`](Self::create).
    pub fn create_numbered(
        stem: &str,
        settings: &Settings,
        data: &dyn Dataset,
    ) -> Result<Self, Error> {
        let unused = (1u64..)
            .map(|number| PathBuf::from(format!("{stem}-{number}")))
            .find(|folder| !folder.exists());
        Self::create(unused.expect("some number is unused"), settings, data)
    }

    /// The run in a folder.
    ///
    /// # Errors
    /// [`Error::File`] if there is none.
    pub fn open(folder: impl Into<PathBuf>) -> Result<Self, Error> {
        let run = Self {
            folder: folder.into(),
        };
        if run.path(MODEL).is_file() {
            Ok(run)
        } else {
            Err(Error::at(&run.folder)(format!(
                "this is not a run: it has no {MODEL}"
            )))
        }
    }

    /// Trains from the checkpoint to the end of the schedule, with a progress bar if standard error
    /// is a terminal, and progress lines if not. A finished run is left as it is. The precision
    /// is the one in the run's settings, or else the device's, which is then recorded there.
    ///
    /// # Errors
    /// [`Error::Stopped`] if training diverges or fails an audit; [`Error::File`] if another process
    /// is training the run, or a file cannot be read or written; those of [`Trainer::resume`].
    pub fn train(&self, data: &dyn Dataset, device: Device) -> Result<(), Error> {
        self.train_until(data, device, &AtomicBool::new(false))
            .map(drop)
    }

    /// As [`train`](Self::train), but saves and returns within about a step once `stop` is set.
    /// Returns the number of steps done.
    ///
    /// # Errors
    /// Those of [`train`](Self::train).
    pub fn train_until(
        &self,
        data: &dyn Dataset,
        device: Device,
        stop: &AtomicBool,
    ) -> Result<u64, Error> {
        let mut log = Log::lock(&self.path(METRICS))?;
        let mut state = State::load(&self.path(CHECKPOINT))?;
        let precision = state.model.settings.precision.unwrap_or(device.precision());
        let lacking = || {
            Error::Settings(format!(
                "the run is in {precision}, which {device} does not have; give it another with `set_precision`"
            ))
        };
        let device = device.at(precision).ok_or_else(lacking)?;
        self.record_precision(&mut state, precision)?;
        log.keep(state.model.step)?;
        let mut events = Events::rewrite(&self.path(EVENTS), &self.records()?)?;
        let model = model::named(&state.model.settings, state.model.image);
        let mut trainer = Trainer::resume(state, model, data, device)?;
        let mut progress = Progress::new(&trainer);
        let every = trainer.settings().checkpoint_every;
        let mut pace = Pace::new(SAVE_INTERVAL);
        let mut stopping = stop.load(Ordering::SeqCst);
        while !trainer.is_finished() && !stopping {
            let began = Instant::now();
            let limit = pace.stride().min(every - trainer.step() % every);
            let records = match trainer.advance(limit) {
                Ok(records) => records,
                Err(cause) => {
                    let good = trainer.last_good();
                    log.sync()?;
                    self.save(good)?;
                    return Err(Error::Stopped {
                        cause: cause.into(),
                        step: good.model.step,
                        folder: self.folder.clone(),
                    });
                }
            };
            pace.took(records.len(), began.elapsed());
            log.append(&records)?;
            events.append(&records)?;
            progress.show(&records);
            stopping = stop.load(Ordering::SeqCst);
            let due = trainer.step().is_multiple_of(every) || pace.is_time_to_save();
            if due || stopping || trainer.is_finished() {
                let began = Instant::now();
                log.sync()?;
                events.sync()?;
                self.save(&trainer.state()?)?;
                pace.saved_in(began.elapsed());
            }
        }
        Ok(trainer.step())
    }

    /// Makes the rest of the run take another precision.
    ///
    /// # Errors
    /// [`Error::File`] if another process is training the run, or a file cannot be read or written.
    pub fn set_precision(&self, precision: Precision) -> Result<(), Error> {
        let _lock = Log::lock(&self.path(METRICS))?;
        self.record_precision(&mut State::load(&self.path(CHECKPOINT))?, precision)
    }

    fn record_precision(&self, state: &mut State, precision: Precision) -> Result<(), Error> {
        if state.model.settings.precision.replace(precision) != Some(precision) {
            write_bytes(
                &self.path(CONFIG),
                state.model.settings.to_toml()?.as_bytes(),
            )?;
            self.save(state)?;
        }
        Ok(())
    }

    /// The model, as last saved.
    ///
    /// # Errors
    /// Those of [`Trained::load`].
    pub fn model(&self) -> Result<Trained, Error> {
        Trained::load(&self.path(MODEL))
    }

    /// Whether the checkpoint has been through its whole schedule.
    ///
    /// # Errors
    /// Those of [`Trained::load`].
    pub fn is_finished(&self) -> Result<bool, Error> {
        let model = Trained::load(&self.path(CHECKPOINT))?;
        Ok(model.step >= Schedule::new(&model.settings, model.images).steps)
    }

    /// Every step so far.
    ///
    /// # Errors
    /// [`Error::File`] if the log cannot be read.
    pub fn records(&self) -> Result<Vec<Record>, Error> {
        log::read(&self.path(METRICS))
    }

    /// How the run stands.
    ///
    /// # Errors
    /// [`Error::File`] if the model or the log cannot be read.
    pub fn summary(&self) -> Result<Summary, Error> {
        Ok(Summary::new(&self.model()?, &self.records()?))
    }

    /// C at the step of the saved model; `None` if that has not finished Phase 1.
    ///
    /// # Errors
    /// [`Error::File`] if the model or the log cannot be read.
    pub fn calibration(&self) -> Result<Option<Calibration>, Error> {
        Ok(Calibration::logged(&self.model()?, &self.records()?))
    }

    /// The run as [`report::write`] takes it, named by its folder, with pictures of `data`.
    ///
    /// # Errors
    /// [`Error::File`] if the run cannot be read; [`Error::Backend`] if the device fails.
    pub fn subject<'d>(&self, data: &'d dyn Dataset, device: Device) -> Result<Subject<'d>, Error> {
        // The model is read first, so that the log of a run that is training is never behind it.
        let model = self.model()?.on(device)?;
        Ok(Subject {
            name: self.folder.components().as_path().display().to_string(),
            model,
            records: self.records()?,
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

    /// The checkpoint goes last, so that it never claims a step that the model has not reached.
    fn save(&self, state: &State) -> Result<(), Error> {
        state.model.save(&self.path(MODEL))?;
        state.save(&self.path(CHECKPOINT))
    }
}
