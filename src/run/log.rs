//! `metrics.jsonl`: one line for each step.

use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use crate::Error;
use crate::train::Record;

/// The log, open for writing. Its lock keeps a second process from training the same run.
pub(super) struct Log {
    path: PathBuf,
    file: File,
}

impl Log {
    pub fn lock(path: &Path) -> Result<Self, Error> {
        let file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(path)
            .map_err(Error::at(path))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                Err(Error::at(path)("another process is training this run"))
            }
            // Some cluster file systems have no locks, and that must not stop a run.
            Ok(()) | Err(TryLockError::Error(_)) => Ok(Self {
                path: path.into(),
                file,
            }),
        }
    }

    /// Drops the lines after the first `steps`: those steps are about to be taken again.
    pub fn keep(&mut self, steps: u64) -> Result<(), Error> {
        let mut reader = BufReader::new(&self.file);
        let bytes: io::Result<usize> = (0..steps).map(|_| reader.skip_until(b'\n')).sum();
        bytes
            .and_then(|bytes| self.file.set_len(bytes as u64))
            .map_err(Error::at(&self.path))
    }

    pub fn append(&mut self, records: &[Record]) -> Result<(), Error> {
        let mut lines = Vec::new();
        for record in records {
            serde_json::to_writer(&mut lines, record).map_err(Error::at(&self.path))?;
            lines.push(b'\n');
        }
        self.file.write_all(&lines).map_err(Error::at(&self.path))
    }

    /// Puts the log on disk, as it must be before a checkpoint that relies on it.
    pub fn sync(&self) -> Result<(), Error> {
        self.file.sync_data().map_err(Error::at(&self.path))
    }
}

/// Every whole line. A run that is training, or was killed, may end in part of one.
pub(super) fn read(path: &Path) -> Result<Vec<Record>, Error> {
    let reader = BufReader::new(File::open(path).map_err(Error::at(path))?);
    let records = serde_json::Deserializer::from_reader(reader).into_iter();
    let whole = records.take_while(|record| !record.as_ref().is_err_and(serde_json::Error::is_eof));
    whole.collect::<Result<_, _>>().map_err(Error::at(path))
}
