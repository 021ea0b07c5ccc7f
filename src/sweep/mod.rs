//! Many runs from one file: models × data × settings × seeds, here or on Slurm, and their table.
//!
//! Each run is a `lievae train` and then a `lievae evaluate` in processes of their own, so that one
//! that crashes takes no other with it. All state is in the sweep's folder. `docs/sweeps.md` has the format.
//!
//! ```no_run
//! use lievae::sweep::{Launcher, Sweep};
//!
//! let sweep = Sweep::read("sweeps/table3.toml".as_ref(), None, &[])?;
//! sweep.run(&Launcher::new("lievae"), &false.into(), &|line| eprintln!("{line}"))?;
//! println!("{}", sweep.write_tables()?.markdown());
//! # Ok::<(), lievae::Error>(())
//! ```

mod file;
mod formats;
mod job;
mod launcher;
mod local;
mod slurm;
mod table;

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use job::{Job, Scores, Status};
pub use launcher::Launcher;
pub use slurm::Submission;
pub use table::{Row, Statistic, Table};

use crate::files::write_bytes;
use crate::{Error, metrics};

/// The version of `sweep.json` and of each run's `scores.json`.
const FORMAT: u32 = 1;
const PLAN: &str = "sweep.json";

/// It stops a data set that is named by mistake.
const LARGEST_FILE: u64 = 1 << 20;

/// The runs of a sweep file, and the folder that they go in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sweep {
    format: u32,
    #[serde(skip)]
    folder: PathBuf,
    #[serde(skip)]
    slurm: slurm::Options,
    columns: Vec<String>,
    evaluate: metrics::Options,
    jobs: Vec<Job>,
}

impl Sweep {
    /// Reads a sweep file, and checks the settings of every run. Nothing is written.
    ///
    /// `folder` replaces the file's `out`, and `set` gives settings to every run, as `--set` does.
    ///
    /// # Errors
    /// [`Error::File`] if it cannot be read; [`Error::Settings`] for anything wrong in it.
    pub fn read(
        path: &Path,
        folder: Option<&Path>,
        set: &[(String, String)],
    ) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
            .map_err(Error::at(path))?;
        let usual = Path::new("runs").join(path.file_stem().unwrap_or_default());
        let sweep = match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) if bytes.len() as u64 <= LARGEST_FILE => {
                file::parse(&text, folder, &usual, set)
            }
            _ => Err("a sweep must be TOML of at most 1 MiB, saved as UTF-8".into()),
        };
        sweep.map_err(|problem| Error::Settings(format!("{}: {problem}", path.display())))
    }

    /// The sweep that was last run or submitted in a folder, without its `[slurm]` options.
    ///
    /// # Errors
    /// [`Error::File`] if there is none, or it is of a newer format.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(PLAN);
        let bytes = fs::read(&path).map_err(Error::at(&path))?;
        let mut sweep: Self = serde_json::from_slice(&bytes).map_err(Error::at(&path))?;
        if sweep.format > FORMAT {
            return Err(Error::at(&path)("a later version of lievae wrote this"));
        }
        sweep.folder = std::path::absolute(folder).map_err(Error::at(folder))?;
        Ok(sweep)
    }

    /// The folder, as an absolute path.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Every run, in the order of the table.
    pub fn jobs(&self) -> &[Job] {
        &self.jobs
    }

    /// How one of its runs stands.
    pub fn status(&self, job: &Job) -> Status {
        self.place(job).status(&self.evaluate)
    }

    /// The table of the runs as they stand.
    ///
    /// # Errors
    /// [`Error::Settings`] if a run was begun with other settings than it now has.
    pub fn table(&self) -> Result<Table, Error> {
        self.check_unchanged()?;
        Ok(Table::new(self))
    }

    /// Writes that table as `table.md`, `table.csv` and `table.tex`, and each run's scores as `runs.csv`.
    ///
    /// # Errors
    /// Those of [`table`](Self::table); [`Error::File`] if a file cannot be written.
    pub fn write_tables(&self) -> Result<Table, Error> {
        // Of two tasks that end together, the one that reads last must write last.
        let _lock = self.lock()?;
        let table = self.table()?;
        table.write(&self.folder)?;
        Ok(table)
    }

    fn place<'a>(&self, job: &'a Job) -> job::Place<'a> {
        job::Place::new(&self.folder, job)
    }

    fn missing(&self) -> Vec<&Job> {
        let is_missing = |job: &&Job| !matches!(self.status(job), Status::Finished(_));
        self.jobs.iter().filter(is_missing).collect()
    }

    fn check_unchanged(&self) -> Result<(), Error> {
        (self.jobs.iter()).try_for_each(|job| self.place(job).check_unchanged())
    }

    fn check_data(jobs: &[&Job]) -> Result<(), Error> {
        for job in jobs {
            if let Some(path) = job.settings()?.data.filter(|path| !path.exists()) {
                return Err(Error::Settings(format!(
                    "the data of `{}` is missing: there is no {}",
                    job.data,
                    path.display()
                )));
            }
        }
        Ok(())
    }

    /// Stores what [`open`](Self::open) reads.
    fn store(&self) -> Result<(), Error> {
        let path = self.folder.join(PLAN);
        let json = serde_json::to_vec_pretty(self).map_err(Error::at(&path))?;
        write_bytes(&path, &json)
    }

    /// Makes the folder, and waits until no other process is writing tables or submitting in it.
    fn lock(&self) -> Result<File, Error> {
        fs::create_dir_all(&self.folder).map_err(Error::at(&self.folder))?;
        let path = self.folder.join(".lock");
        let file = File::create(&path).map_err(Error::at(&path))?;
        // Some cluster file systems have no locks, and that must not stop a sweep.
        let _ = file.lock();
        Ok(file)
    }
}
