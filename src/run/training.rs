//! Training into a run's folder.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use lievae_backend::Device;

use super::checkpoint::Checkpoint;
use super::events::Events;
use super::lock::Lock;
use super::log::{Index, Log};
use super::pace::{Pace, SAVE_INTERVAL};
use super::progress::{Progress, warn};
use super::start::first_checkpoint;
use super::store::Found;
use super::{Build, CHECKPOINT, CONFIG, EVENTS, METRICS, MODEL, PREVIOUS, Run};
use crate::data::{Dataset, ImageShape};
use crate::model::Model;
use crate::train::{State, Trainer};
use crate::{Error, Settings, Trained, model};

impl Run {
    /// Trains from the checkpoint to the end of the schedule, with a progress bar if standard error
    /// is a terminal, and progress lines if not. A finished run is left as it is. The precision
    /// is the one in the run's settings, or else the device's, which is then recorded there.
    ///
    /// # Errors
    /// [`Error::Stopped`] if training diverges, fails an audit or cannot save; [`Error::Input`] if
    /// the images have changed; [`Error::File`] if another process is training the run, or it cannot
    /// be read; those of [`Trainer::resume`].
    pub fn train(&self, data: &dyn Dataset, device: Device) -> Result<(), Error> {
        self.train_as(data, device, model::named)
    }

    /// As [`train`](Self::train), for a run from [`create_as`](Self::create_as).
    ///
    /// # Errors
    /// Those of [`train`](Self::train).
    pub fn train_as(
        &self,
        data: &dyn Dataset,
        device: Device,
        build: impl Fn(&Settings, ImageShape) -> Box<dyn Model>,
    ) -> Result<(), Error> {
        self.train_saving_every(SAVE_INTERVAL, data, device, &build, &AtomicBool::new(false))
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
        self.train_saving_every(SAVE_INTERVAL, data, device, &model::named, stop)
    }

    /// Restores a damaged or missing checkpoint or model from the files that are whole. Training
    /// does that by itself. If nothing is amiss, nothing is written.
    ///
    /// # Errors
    /// [`Error::File`] if no checkpoint is whole, another process is training the run, or a file
    /// cannot be read or written.
    pub fn repair(&self) -> Result<(), Error> {
        let [model, checkpoint] = [MODEL, CHECKPOINT].map(|name| self.find(name, Trained::outline));
        match (model?, checkpoint?) {
            (Found::Whole(_), Found::Whole(_)) => return Ok(()),
            (Found::Whole(_), Found::Absent) if !self.path(PREVIOUS).exists() => return Ok(()),
            _ => {}
        }
        let lock = Lock::take(&self.folder)?;
        match self.recover(&lock)? {
            Some(checkpoint) => self.mend_model(&lock, &checkpoint),
            None => Ok(()),
        }
    }

    /// The checkpoint to go on from. If a kill came before the first, it is made now.
    pub(super) fn recover_or_start(
        &self,
        lock: &Lock,
        data: &dyn Dataset,
        build: Build,
    ) -> Result<Checkpoint, Error> {
        if let Some(checkpoint) = self.recover(lock)? {
            return Ok(checkpoint);
        }
        let first = first_checkpoint(&Settings::read(&self.path(CONFIG), None)?, data, build)?;
        self.save(&first).map(|()| first)
    }

    fn train_saving_every(
        &self,
        interval: Duration,
        data: &dyn Dataset,
        device: Device,
        build: Build,
        stop: &AtomicBool,
    ) -> Result<u64, Error> {
        let lock = Lock::take(&self.folder)?;
        let metrics = self.path(METRICS);
        let logged = Index::read(&metrics)?;
        let mut saved = self.within_log(self.recover_or_start(&lock, data, build)?, &logged)?;
        let precision = saved.settings().precision.unwrap_or(device.precision());
        let device = device.at(precision).ok_or_else(|| {
            Error::Settings(format!(
                "the run is in {precision}, which {device} does not have; give it another with `set_precision`"
            ))
        })?;
        saved.expect_images(data, stop)?;
        if stop.load(Ordering::SeqCst) {
            return Ok(saved.step());
        }
        self.apply_precision(&mut saved, precision)?;
        self.mend_model(&lock, &saved)?;
        self.mend_config(&lock, &saved)?;

        let stopped = |cause: Error, step| Error::Stopped {
            cause: cause.into(),
            step,
            folder: self.folder.clone(),
        };
        let step = saved.step();
        let log = Log::resume(&metrics, logged, step).map_err(|cause| stopped(cause, step))?;
        let events = Events::resume(&self.path(EVENTS), &metrics, step);
        let mut writer = Writer {
            run: self,
            log,
            events: events.map_err(|cause| stopped(cause, step))?,
            saved_step: step,
            pixels: saved.pixels,
            history: saved.history,
        };
        let model = build(&saved.state.model.settings, saved.state.model.image);
        let mut trainer = Trainer::resume(saved.state, model, data, device)?;
        match writer.train(&mut trainer, Pace::new(interval), stop) {
            Ok(()) => Ok(trainer.step()),
            Err(cause) => {
                let good = trainer.last_good();
                let keep = match cause {
                    // The steps since the last audit may have led to this, so the run goes back to it.
                    Error::Diverged { .. } | Error::Drifted { .. } => true,
                    Error::File { .. } => false,
                    _ => good.model.step > writer.saved_step,
                };
                if keep && let Err(unsaved) = writer.save(good.clone()) {
                    warn(format_args!("{unsaved}"));
                }
                Err(stopped(cause, writer.saved_step))
            }
        }
    }
}

/// All that training writes to.
struct Writer<'r> {
    run: &'r Run,
    log: Log,
    events: Events,
    saved_step: u64,
    pixels: Option<u32>,
    history: Vec<String>,
}

impl Writer<'_> {
    fn train(
        &mut self,
        trainer: &mut Trainer,
        mut pace: Pace,
        stop: &AtomicBool,
    ) -> Result<(), Error> {
        let mut progress = Progress::new(trainer);
        let (every, schedule) = (trainer.settings().checkpoint_every, trainer.schedule());
        let mut stopping = false;
        while !trainer.is_finished() && !stopping {
            let began = Instant::now();
            let records = trainer.advance(pace.stride().min(every - trainer.step() % every))?;
            pace.took(records.len(), began.elapsed());
            self.log.append(&records)?;
            self.events.append(&records)?;
            progress.show(&records);

            stopping = stop.load(Ordering::SeqCst);
            let step = trainer.step();
            let ends_phase = [schedule.phase1_steps, schedule.steps].contains(&step);
            if stopping || ends_phase || step.is_multiple_of(every) || pace.is_time_to_save() {
                let began = Instant::now();
                self.save(trainer.state()?)?;
                pace.saved_in(began.elapsed());
            }
        }
        Ok(())
    }

    fn save(&mut self, state: State) -> Result<(), Error> {
        let step = state.model.step;
        if step != self.saved_step {
            self.log.sync()?;
            self.events.sync()?;
            self.run.save(&Checkpoint {
                state,
                pixels: self.pixels,
                history: self.history.clone(),
            })?;
            self.saved_step = step;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU64;

    use super::*;

    /// Black images. Whenever one is read, it notes the step of the run's checkpoint.
    struct Watcher(std::path::PathBuf, AtomicU64);

    impl Dataset for Watcher {
        fn len(&self) -> usize {
            1
        }

        fn shape(&self) -> ImageShape {
            let [height, width, channels] = [4, 4, 1];
            ImageShape {
                height,
                width,
                channels,
            }
        }

        fn read(&self, _: usize, pixels: &mut [u8]) {
            pixels.fill(0);
            let saved = Trained::load(&self.0).map_or(0, |model| model.step);
            self.1.fetch_max(saved, Ordering::SeqCst);
        }

        fn description(&self) -> String {
            "black".into()
        }
    }

    #[test]
    fn time_alone_brings_a_checkpoint() {
        let text = "n = 2\nd = 2\nhidden = 2\nbatch = 2\nsteps = 8\nphase2_epochs = 0";
        let settings = Settings::from_toml(text, Some("dsprites")).unwrap();
        for (interval, saves) in [(Duration::ZERO, true), (SAVE_INTERVAL, false)] {
            let folder = tempfile::tempdir().unwrap();
            let data = Watcher(folder.path().join(CHECKPOINT), 0.into());
            let run = Run::create(folder.path(), &settings, &data).unwrap();
            run.train_saving_every(
                interval,
                &data,
                Device::default(),
                &model::named,
                &false.into(),
            )
            .unwrap();
            assert_eq!(data.1.into_inner() > 0, saves);
        }
    }
}
