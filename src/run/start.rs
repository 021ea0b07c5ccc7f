//! Starting a run: anew, or as a branch of another.
//!
//! `config.toml` is written first, and the checkpoint last. So whatever a kill leaves, the same
//! start can tell that the folder is its own, and finish the job.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use super::checkpoint::Checkpoint;
use super::lock::Lock;
use super::log::{self, Index};
use super::{
    Build, CHECKPOINT, CONFIG, EVENTS, METRICS, MODEL, PHASE1, PREVIOUS, REPORT, Run, memory,
};
use crate::data::{Dataset, ImageShape};
use crate::files::{if_present, write_bytes};
use crate::model::Model;
use crate::train::State;
use crate::{Error, Settings, model};

/// How a branch's line of history starts.
pub(super) const BRANCHED: &str = "Branched at step";

/// The images that a branch may go on with. They always have the shape and number of the run's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BranchImages {
    /// Those that the run was trained on, pixel for pixel.
    Same,
    /// Any.
    Other,
}

impl Run {
    /// Starts a run in a folder, which is made if need be: saves its settings and its first state.
    /// A run of the same settings that has saved no step yet is started again.
    ///
    /// # Errors
    /// [`Error::File`] if the folder holds any other run, or cannot be written; [`Error::Settings`]
    /// if the weights cannot fit in memory; those of [`State::new`].
    pub fn create(
        folder: impl Into<PathBuf>,
        settings: &Settings,
        data: &dyn Dataset,
    ) -> Result<Self, Error> {
        Self::create_as(folder, settings, data, model::named)
    }

    /// As [`create`](Self::create), for the model that `build` makes of the run's settings.
    ///
    /// # Errors
    /// Those of [`create`](Self::create).
    pub fn create_as(
        folder: impl Into<PathBuf>,
        settings: &Settings,
        data: &dyn Dataset,
        build: impl Fn(&Settings, ImageShape) -> Box<dyn Model>,
    ) -> Result<Self, Error> {
        Self::begin(
            folder.into(),
            &first_checkpoint(settings, data, &build)?,
            None,
        )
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

    /// Starts a run from another's checkpoint, such as its [`phase1_checkpoint`](Self::phase1_checkpoint),
    /// and from the log beside that. `settings` are the checkpoint's, with any of the changes that
    /// [`change`](Self::change) allows. The other run is only read.
    ///
    /// # Errors
    /// Those of [`create`](Self::create), [`State::load`] and [`change`](Self::change).
    pub fn branch(
        checkpoint: &Path,
        folder: impl Into<PathBuf>,
        settings: &Settings,
        data: &dyn Dataset,
        images: BranchImages,
    ) -> Result<Self, Error> {
        let mut branch = Checkpoint::load(checkpoint)?;
        let (step, source) = (branch.step(), checkpoint.display());
        let mut origin = format!("{BRANCHED} {step} from {source}");
        if images == BranchImages::Other {
            origin += ", onto other images";
            (branch.pixels, branch.state.model.data) = (None, data.description());
        }
        branch.history.push(origin);
        let ended = branch.is_finished();
        branch.change(settings)?;
        if ended && branch.is_finished() {
            return Err(Error::Settings(
                "the branch would take no step; give --steps, or start anew with --config".into(),
            ));
        }
        branch.expect_images(data, &AtomicBool::new(false))?;
        let log = checkpoint.with_file_name(METRICS);
        // A log that cannot be read is refused before the folder is made.
        Index::read(&log)?;
        Self::begin(folder.into(), &branch, Some(&log))
    }

    /// The path of the checkpoint from the end of Phase 1.
    ///
    /// # Errors
    /// [`Error::File`] if the run has none.
    pub fn phase1_checkpoint(&self) -> Result<PathBuf, Error> {
        if self.path(PHASE1).exists() {
            return Ok(self.path(PHASE1));
        }
        match self.newest(Checkpoint::outline)? {
            Some(newest) if newest.step() == newest.schedule().phase1_steps => {
                Ok(self.path(CHECKPOINT))
            }
            _ => Err(Error::at(&self.folder)(format!(
                "it has no checkpoint from the end of Phase 1; to branch from its newest, name {}",
                self.path(CHECKPOINT).display()
            ))),
        }
    }

    fn begin(folder: PathBuf, first: &Checkpoint, log: Option<&Path>) -> Result<Self, Error> {
        let (run, config) = (Self { folder }, first.config()?);
        if run.folder.is_file() {
            return Err(Error::at(&run.folder)(
                "this is a file, and a run needs a folder",
            ));
        }
        // The first look leaves no lock in a folder that is refused. The second cannot be outrun.
        run.expect_free(&config, first.step())?;
        fs::create_dir_all(&run.folder).map_err(Error::at(&run.folder))?;
        let _lock = Lock::take(&run.folder)?;
        run.expect_free(&config, first.step())?;
        run.write_config(first)?;
        match log {
            Some(log) => log::copy_until(log, first.step(), &run.path(METRICS))?,
            None => write_bytes(&run.path(METRICS), &[])?,
        }
        let events = run.path(EVENTS);
        if_present(fs::remove_file(&events)).map_err(Error::at(&events))?;
        run.save(first)?;
        Ok(run)
    }

    /// A folder is free if it has no file of a run, or only what this very start would write.
    fn expect_free(&self, config: &str, step: u64) -> Result<(), Error> {
        let Some(name) = [CONFIG, METRICS, MODEL, CHECKPOINT, PREVIOUS, PHASE1, REPORT]
            .into_iter()
            .find(|name| self.path(name).exists())
        else {
            return Ok(());
        };
        // The same command picks another precision on another kind of node.
        let decides = |line: &&str| !line.starts_with("precision =");
        let is_same = |found: String| {
            let [found, wanted] = [&*found, config].map(|text| text.lines().filter(decides));
            found.eq(wanted)
        };
        if fs::read_to_string(self.path(CONFIG)).is_ok_and(is_same)
            && self.holds_nothing_after(step)?
        {
            return Ok(());
        }
        Err(Error::at(&self.folder)(format!(
            "it already has a {name}; choose another folder, or go on with --resume"
        )))
    }
}

pub(super) fn first_checkpoint(
    settings: &Settings,
    data: &dyn Dataset,
    build: Build,
) -> Result<Checkpoint, Error> {
    let mut settings = settings.clone();
    settings.fit(data);
    anchor(&mut settings)?;
    memory::check_weights(&settings, data.shape(), build)?;
    let model = build(&settings, data.shape());
    Ok(State::new(&settings, &*model, data)?.into())
}

/// A run must find its data again from any working folder.
pub(super) fn anchor(settings: &mut Settings) -> Result<(), Error> {
    if let Some(path) = settings.data.take() {
        settings.data = Some(std::path::absolute(&path).map_err(Error::at(&path))?);
    }
    Ok(())
}
