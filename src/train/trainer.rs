//! Drives the step plan through the schedule.

mod watch;

use lievae_backend::{Array, Device, KernelTime, Precision, Program, Session, lie};

use super::feed::Feed;
use super::journal::{self, Journal};
use super::schedule::Stage;
use super::step::{self, CLOCK, Clock, HALTED};
use super::{Calibration, Phase, Record, Schedule, State};
use crate::data::Dataset;
use crate::model::ranged::{NORM, doublings_for};
use crate::model::{self, Model, Weights};
use crate::pairs::Probe;
use crate::{Error, Settings};

/// A run in progress.
///
/// ```no_run
/// use lievae::{Device, Settings, data::DSprites, train::Trainer};
///
/// let data = DSprites::new();
/// let mut trainer = Trainer::new(&Settings::preset("dsprites")?, &data, Device::default())?;
/// while !trainer.is_finished() {
///     for record in trainer.advance(u64::MAX)? {
///         println!("{}: {}", record.step, record.terms["loss"]);
///     }
/// }
/// let model = trainer.state()?.model;
/// # Ok::<(), lievae::Error>(())
/// ```
pub struct Trainer<'d> {
    model: Box<dyn Model>,
    schedule: Schedule,
    feed: Feed<'d>,
    precision: Precision,
    session: Session,
    loaded: Option<Loaded>,
    probe: Probe,
    /// The last state that passed an audit, or the first.
    good: State,
    /// With the session's variables, these are the current state.
    step: u64,
    doublings: u32,
    calibration: Option<Calibration>,
    variables: Vec<String>,
}

#[derive(Clone)]
struct Loaded {
    built_for: (Stage, u32),
    program: Program,
    journal: Journal,
    acts: bool,
}

impl<'d> Trainer<'d> {
    /// Starts to train the model that the settings name.
    ///
    /// # Errors
    /// Those of [`State::new`] and [`resume`](Self::resume).
    pub fn new(settings: &Settings, data: &'d dyn Dataset, device: Device) -> Result<Self, Error> {
        let model = model::named(settings, data.shape());
        Self::resume(State::new(settings, &*model, data)?, model, data, device)
    }

    /// Goes on from a state, with any model.
    ///
    /// # Errors
    /// [`Error::ImageShape`] or [`Error::Input`] unless the data has the shape and length that the
    /// state was trained on; [`Error::Settings`] if it belongs to a model with another
    /// [label](Model::label); [`Error::Backend`] if the device fails.
    pub fn resume(
        mut state: State,
        model: Box<dyn Model>,
        data: &'d dyn Dataset,
        device: Device,
    ) -> Result<Self, Error> {
        state.claim(&*model)?;
        let (trained, settings) = (&state.model, &state.model.settings);
        settings.validate()?;
        trained.expect_shape(data.shape())?;
        if data.len() != trained.images {
            return Err(Error::Input(format!(
                "the run began on {} images, and the data now has {}",
                trained.images,
                data.len()
            )));
        }
        let mut session = Session::new(device)?;
        for (name, array) in trained.weights.iter().chain(&state.variables) {
            session.set(name, &array.shape, &array.data)?;
        }
        let schedule = Schedule::new(settings, data.len());
        Ok(Self {
            model,
            schedule,
            feed: Feed::new(data, settings, schedule.steps.saturating_sub(trained.step)),
            precision: device.precision(),
            session,
            loaded: None,
            probe: Probe::default(),
            step: trained.step,
            doublings: state.doublings,
            calibration: state.calibration,
            variables: state.variables.keys().cloned().collect(),
            good: state,
        })
    }

    /// The run's settings.
    pub fn settings(&self) -> &Settings {
        &self.good.model.settings
    }

    /// The run's schedule.
    pub fn schedule(&self) -> Schedule {
        self.schedule
    }

    /// The number of steps done.
    pub fn step(&self) -> u64 {
        self.step
    }

    /// Whether both phases are done.
    pub fn is_finished(&self) -> bool {
        self.step >= self.schedule.steps
    }

    /// The current state.
    ///
    /// # Errors
    /// [`Error::Backend`] if the device fails.
    pub fn state(&self) -> Result<State, Error> {
        let fetch = |names: &mut dyn Iterator<Item = &String>| -> Result<Weights, Error> {
            names
                .map(|name| Ok((name.clone(), self.session.get(name)?)))
                .collect()
        };
        Ok(State {
            model: self
                .good
                .model
                .at(self.step, fetch(&mut self.good.model.weights.keys())?),
            variables: fetch(&mut self.variables.iter())?,
            calibration: self.calibration,
            doublings: self.doublings,
        })
    }

    /// The last state that passed an audit, or the one that the trainer began with. A model with no
    /// generators has no audit, and its state is kept whenever one would be due.
    pub fn last_good(&self) -> &State {
        &self.good
    }

    /// Takes a few steps, and at most `limit`, with any diagnostic, calibration or adaptation that
    /// falls due. How a run is cut into calls changes nothing in it.
    ///
    /// # Errors
    /// [`Error::Diverged`] or [`Error::Drifted`], after which only [`last_good`](Self::last_good)
    /// is of use; [`Error::Backend`] if the device fails.
    pub fn advance(&mut self, limit: u64) -> Result<Vec<Record>, Error> {
        let schedule = self.schedule;
        let due = |done: u64| {
            schedule.diagnoses_at(done)
                || schedule.adaptations_at(done) > 0
                || schedule.stage_after(done) != schedule.stage_after(done - 1)
        };
        let last = schedule
            .steps
            .min(self.step + limit.min(journal::ROWS as u64));
        let end = (self.step + 1..last)
            .find(|&done| due(done))
            .unwrap_or(last);
        let mut records = Vec::new();
        while self.step < end {
            self.take_steps(end, &mut records)?;
        }
        if let Some(record) = records.last_mut() {
            for _ in 0..schedule.adaptations_at(end) {
                self.adapt()?;
            }
            if schedule.diagnoses_at(end) {
                match self.load(schedule.stage_after(end - 1))?.acts {
                    true => record.diagnostic = Some(self.diagnose(record.phase)?),
                    false => self.good = self.state()?,
                }
            }
        }
        Ok(records)
    }

    /// Times each kernel of the next step, in each of some runs, and measures the device's peak.
    /// That spoils the state, so it ends the trainer.
    pub(crate) fn profile(
        mut self,
        runs: usize,
    ) -> Result<(Vec<Vec<KernelTime>>, Option<f64>), Error> {
        self.advance(2)?;
        let Loaded { program, .. } = self.load(self.schedule.stage_after(self.step))?;
        let times = (0..runs).map(|_| self.session.profile(program));
        Ok((times.collect::<Result<_, _>>()?, self.session.peak()))
    }

    /// Runs until `end` steps are done, or until the exponentials need more doublings.
    fn take_steps(&mut self, end: u64, records: &mut Vec<Record>) -> Result<(), Error> {
        let stage = self.schedule.stage_after(self.step);
        let Loaded {
            program, journal, ..
        } = self.load(stage)?;
        let c = self.calibration.map_or(0.0, |c| c.adapted);
        self.session.set(HALTED, &[], &[0f32])?;
        for (row, step) in (self.step..end).enumerate() {
            self.feed.give(&mut self.session, step)?;
            let clock = Clock::values(step, self.schedule, row, c);
            self.session.set(CLOCK, &[clock.len()], &clock)?;
            self.session.run(program)?;
        }

        let rows = journal.read(&self.session)?;
        for row in (0..end - self.step).map(|row| rows.row(row as usize)) {
            let (step, norm) = (self.step + 1, Journal::norm(row));
            if norm > lie::range(self.doublings) {
                let needed = doublings_for(norm);
                self.doublings = needed.ok_or_else(|| Error::diverged(step, NORM, norm))?;
                return Ok(());
            }
            records.push(journal.record(row, step, stage.phase)?);
            self.step = step;
        }
        Ok(())
    }

    fn load(&mut self, stage: Stage) -> Result<Loaded, Error> {
        let built_for = (stage, self.doublings);
        if let Some(loaded) = self
            .loaded
            .as_ref()
            .filter(|loaded| loaded.built_for == built_for)
        {
            return Ok(loaded.clone());
        }
        let built = step::compile(
            &*self.model,
            self.settings(),
            self.good.model.image,
            stage,
            self.doublings,
        );
        let program = self.session.load(&built.plan)?;
        for (name, shape) in built.variables {
            if !self.has(&name) {
                self.store(&name, &Array::zeros(&shape))?;
            }
        }
        if stage.phase == Phase::Two {
            self.screen_if_unscreened()?;
        }
        built.journal.clear(&mut self.session)?;
        Ok(self
            .loaded
            .insert(Loaded {
                built_for,
                program,
                journal: built.journal,
                acts: built.acts,
            })
            .clone())
    }

    /// Whether a state variable has been needed yet.
    fn has(&self, name: &str) -> bool {
        self.variables.iter().any(|known| known == name)
    }

    /// Sets a state variable.
    fn store(&mut self, name: &str, value: &Array) -> Result<(), Error> {
        if !self.has(name) {
            self.variables.push(name.into());
        }
        Ok(self.session.set(name, &value.shape, &value.data)?)
    }
}
