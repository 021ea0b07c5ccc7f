//! `metrics.jsonl`: one line for each step.

mod line;
mod read;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::files::{aside, write_atomically};
use super::progress::warn;
use crate::Error;
use crate::train::Record;
use line::Line;
pub(super) use read::{Index, copy_until, each_line};

/// Every line has this under the key `format`. One without it has format 1.
const FORMAT: u32 = 1;

#[derive(Serialize)]
struct Stamped<'r> {
    format: u32,
    #[serde(flatten)]
    record: &'r Record,
}

/// The log, open for writing.
pub(super) struct Log {
    path: PathBuf,
    file: File,
    length: u64,
}

impl Log {
    /// Drops the lines after `step`, since those steps are about to be taken again, and any that are damaged.
    pub fn resume(path: &Path, found: Index, step: u64) -> Result<Self, Error> {
        let file = || File::options().append(true).create(true).open(path);
        let size = || file()?.metadata().map(|log| log.len());
        let all = size().map_err(Error::at(path))?;
        let whole = found.length_until(step);
        if let Some(length) = whole.filter(|&length| found.reaches(step) || length == all) {
            // Windows cannot shorten a file through a handle that only appends.
            let shorten = File::options().write(true).open(path);
            (shorten.and_then(|file| file.set_len(length))).map_err(Error::at(path))?;
        } else {
            let copy = aside(path);
            write_atomically(&copy, |to| {
                let copied = File::open(path).and_then(|mut from| io::copy(&mut from, to));
                copied.map_err(Error::at(&copy))
            })?;
            copy_until(&copy, step, path)?;
            let (path, copy) = (path.display(), copy.display());
            warn(format_args!("{path} was damaged; it is kept as {copy}"));
        }
        if let lost @ 1.. = step - found.count_until(step) as u64 {
            warn(format_args!(
                "{} lacks {lost} of the first {step} steps; that has no effect on the model",
                path.display()
            ));
        }
        Ok(Self {
            path: path.into(),
            file: file().map_err(Error::at(path))?,
            length: size().map_err(Error::at(path))?,
        })
    }

    pub fn append(&mut self, records: &[Record]) -> Result<(), Error> {
        let mut lines = Vec::new();
        for record in records {
            let format = FORMAT;
            serde_json::to_writer(&mut lines, &Stamped { format, record })
                .map_err(Error::at(&self.path))?;
            lines.push(b'\n');
        }
        self.length += lines.len() as u64;
        self.file.write_all(&lines).map_err(Error::at(&self.path))
    }

    /// Puts the log on disk, as it must be before a checkpoint that relies on it. Where locks do
    /// not reach from one node to another, this is also where a second writer shows.
    pub fn sync(&self) -> Result<(), Error> {
        self.file.sync_data().map_err(Error::at(&self.path))?;
        let found = fs::metadata(&self.path).map_err(Error::at(&self.path))?;
        if found.len() != self.length {
            return Err(Error::at(&self.path)(
                "another process has written to it while this one was training",
            ));
        }
        Ok(())
    }
}
