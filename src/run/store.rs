//! A run's checkpoints: the order in which they are written, and which one it goes on from.
//!
//! At every moment `checkpoint.safetensors`, or else the one before it, is whole, and neither the
//! log nor the model is behind it.

use std::fs;

use super::checkpoint::{Checkpoint, Unusable};
use super::lock::Lock;
use super::log::Index;
use super::progress::warn;
use super::start::BRANCHED;
use super::{CHECKPOINT, CONFIG, METRICS, MODEL, PHASE1, PREVIOUS, Run};
use crate::files::{Draft, aside, if_present, sync_folder, write_bytes};
use crate::train::Schedule;
use crate::{Error, Settings, Trained};

/// Reads the bytes of a file of a run.
pub(super) type Parse<T> = fn(&[u8]) -> Result<T, Unusable>;

/// What a file of a run turned out to hold.
pub(super) enum Found<T> {
    Whole(T),
    Damaged(Error),
    Absent,
}

impl Checkpoint {
    pub(super) fn schedule(&self) -> Schedule {
        Schedule::new(self.settings(), self.state.model.images)
    }

    pub(super) fn is_finished(&self) -> bool {
        self.step() >= self.schedule().steps
    }

    /// The text of `config.toml`: the history as comments, and then the settings.
    pub(super) fn config(&self) -> Result<String, Error> {
        let lines = self.history.iter();
        let comments = lines.map(|line| format!("# {}\n", line.replace(char::is_control, " ")));
        Ok(comments.collect::<String>() + &self.settings().to_toml()?)
    }
}

impl Run {
    /// A file that cannot be read just now, or is too new, is an error and not damage.
    pub(super) fn find<T>(&self, name: &str, parse: Parse<T>) -> Result<Found<T>, Error> {
        let path = self.path(name);
        let bytes = if_present(fs::read(&path)).map_err(Error::at(&path))?;
        match bytes.as_deref().map(parse) {
            None => Ok(Found::Absent),
            Some(Ok(whole)) => Ok(Found::Whole(whole)),
            Some(Err(newer @ Unusable::Newer(_))) => Err(Error::at(&path)(newer)),
            Some(Err(damage)) => Ok(Found::Damaged(Error::at(&path)(damage))),
        }
    }

    /// The newest checkpoint that is whole; `None` if a kill came before the first. Changes nothing.
    pub(super) fn newest(&self, parse: Parse<Checkpoint>) -> Result<Option<Checkpoint>, Error> {
        let mut damage = Vec::new();
        for name in [CHECKPOINT, PREVIOUS] {
            match self.find(name, parse)? {
                Found::Whole(checkpoint) => return Ok(Some(checkpoint)),
                Found::Damaged(cause) => damage.push(format!("; {cause}")),
                Found::Absent => {}
            }
        }
        if damage.is_empty() && self.is_unstarted()? {
            return Ok(None);
        }
        let phase1 = Some(self.path(PHASE1)).filter(|path| path.exists());
        let remedy = phase1.map(|path| {
            let path = path.display();
            format!("; Phase 2 can be trained again with `lievae train --branch {path} --out NEW`")
        });
        Err(Error::at(&self.folder)(format!(
            "it has no checkpoint to go on from that is not damaged{}{}",
            damage.concat(),
            remedy.unwrap_or_default()
        )))
    }

    /// Whether a folder with no checkpoint is one where [`Run::create`] was cut short.
    fn is_unstarted(&self) -> Result<bool, Error> {
        let config = self.path(CONFIG);
        if if_present(fs::read(&config))
            .map_err(Error::at(&config))?
            .is_some_and(|text| String::from_utf8_lossy(&text).contains(BRANCHED))
        {
            return Err(Error::at(&self.folder)(
                "this branch has no checkpoint; if it was cut short as it began, run its command again",
            ));
        }
        let logged = fs::metadata(self.path(METRICS)).is_ok_and(|log| log.len() > 0);
        Ok(!logged && self.holds_nothing_after(0)?)
    }

    /// Whether every saved model and state is whole, and of this step.
    pub(super) fn holds_nothing_after(&self, step: u64) -> Result<bool, Error> {
        for name in [MODEL, CHECKPOINT, PREVIOUS, PHASE1] {
            match self.find(name, Trained::outline)? {
                Found::Whole(model) if model.step == step => {}
                Found::Absent => {}
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    /// As [`newest`](Self::newest), but puts the checkpoint in its place, and a damaged one aside.
    pub(super) fn recover(&self, _: &Lock) -> Result<Option<Checkpoint>, Error> {
        let damage = match self.find(CHECKPOINT, Checkpoint::from_bytes)? {
            Found::Whole(checkpoint) => return Ok(Some(checkpoint)),
            Found::Damaged(cause) => Some(cause),
            Found::Absent => None,
        };
        let Some(older) = self.newest(Checkpoint::from_bytes)? else {
            return Ok(None);
        };
        if let Some(cause) = damage {
            let step = older.step();
            self.set_aside(CHECKPOINT, &cause, &format!("{PREVIOUS}, of step {step}"))?;
        }
        self.write(&[CHECKPOINT], &older)?;
        Ok(Some(older))
    }

    /// The checkpoint before `newest`, if the log has lost its end and going back would restore it.
    pub(super) fn within_log(&self, newest: Checkpoint, log: &Index) -> Result<Checkpoint, Error> {
        if !log.reaches(newest.step())
            && let Found::Whole(older) = self.find(PREVIOUS, Checkpoint::from_bytes)?
            && older.step() < newest.step()
            && log.reaches(older.step())
        {
            warn(format_args!(
                "{METRICS} has lost its last lines, so steps {} to {} are taken again",
                older.step() + 1,
                newest.step()
            ));
            return Ok(older);
        }
        Ok(newest)
    }

    /// Writes the model anew if it is missing or damaged.
    pub(super) fn mend_model(&self, _: &Lock, checkpoint: &Checkpoint) -> Result<(), Error> {
        match self.find(MODEL, Trained::outline)? {
            Found::Whole(_) => return Ok(()),
            Found::Damaged(cause) => self.set_aside(MODEL, &cause, "the checkpoint's model")?,
            Found::Absent => {}
        }
        checkpoint.state.model.save(&self.path(MODEL))
    }

    fn set_aside(&self, name: &str, cause: &Error, replacement: &str) -> Result<(), Error> {
        let (path, kept) = (self.path(name), aside(&self.path(name)));
        fs::rename(&path, &kept).map_err(Error::at(&path))?;
        warn(format_args!(
            "{cause}; the damaged file is kept as {}, and {replacement} takes its place",
            kept.display()
        ));
        Ok(())
    }

    /// Saves a new step, and keeps the last checkpoint as the one before it. The checkpoint goes
    /// last, so that it never claims what another file lacks.
    pub(super) fn save(&self, checkpoint: &Checkpoint) -> Result<(), Error> {
        if checkpoint.is_finished() {
            // A report of an earlier step must not pass for the final one after a kill.
            let report = self.report_path();
            if_present(fs::remove_file(&report)).map_err(Error::at(&report))?;
            // Nothing is left to train again, so the spare is a copy.
            return self.save_in_place(checkpoint, &[PREVIOUS, CHECKPOINT]);
        }
        checkpoint.state.model.save(&self.path(MODEL))?;
        let path = self.path(CHECKPOINT);
        let bytes = checkpoint.to_bytes().map_err(Error::at(&path))?;
        if checkpoint.step() == checkpoint.schedule().phase1_steps {
            write_bytes(&self.path(PHASE1), &bytes)?;
        }
        let draft = Draft::of(&path, &bytes)?;
        if_present(fs::rename(&path, self.path(PREVIOUS))).map_err(Error::at(&path))?;
        draft.publish()?;
        sync_folder(&self.folder);
        Ok(())
    }

    /// Saves the model, and then the checkpoint under each of these names.
    pub(super) fn save_in_place(
        &self,
        checkpoint: &Checkpoint,
        names: &[&str],
    ) -> Result<(), Error> {
        checkpoint.state.model.save(&self.path(MODEL))?;
        self.write(names, checkpoint)
    }

    fn write(&self, names: &[&str], checkpoint: &Checkpoint) -> Result<(), Error> {
        let bytes = checkpoint.to_bytes().map_err(Error::at(&self.folder))?;
        for name in names {
            write_bytes(&self.path(name), &bytes)?;
        }
        sync_folder(&self.folder);
        Ok(())
    }

    pub(super) fn write_config(&self, checkpoint: &Checkpoint) -> Result<(), Error> {
        write_bytes(&self.path(CONFIG), checkpoint.config()?.as_bytes())
    }

    /// Writes `config.toml` anew if it is missing. Edits to it have no effect, which needs saying.
    pub(super) fn mend_config(&self, _: &Lock, checkpoint: &Checkpoint) -> Result<(), Error> {
        let path = self.path(CONFIG);
        if !path.exists() {
            return self.write_config(checkpoint);
        }
        if Settings::read(&path, None).ok().as_ref() != Some(checkpoint.settings()) {
            warn(format_args!(
                "{} differs from the checkpoint's settings, which hold; to change a run, use --steps or --branch",
                path.display()
            ));
        }
        Ok(())
    }
}
