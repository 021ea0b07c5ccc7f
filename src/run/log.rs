//! `metrics.jsonl`: one line for each step.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files::{aside, if_present, write_bytes};
use super::progress::warn;
use crate::Error;
use crate::train::Record;

/// Every line has this under the key `format`. One without it has format 1.
const FORMAT: u32 = 1;

#[derive(Serialize)]
struct Stamped<'r> {
    format: u32,
    #[serde(flatten)]
    record: &'r Record,
}

#[derive(Deserialize)]
struct Stamp {
    format: u32,
}

/// A log as it was found.
pub(super) struct Lines {
    path: PathBuf,
    bytes: Vec<u8>,
    /// The lines that are whole and in order, by their places in `bytes`.
    good: Vec<(std::ops::Range<usize>, Record)>,
}

impl Lines {
    /// A missing log is an empty one. A kill may leave part of a line, and a crash anything.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let bytes = if_present(fs::read(path)).map_err(Error::at(path))?;
        let bytes = bytes.unwrap_or_default();
        let (mut parsed, mut end) = (Vec::new(), 0);
        for (line, number) in bytes.split_inclusive(|&byte| byte == b'\n').zip(1..) {
            let place = end..end + line.len();
            end = place.end;
            let record = parse(line).map_err(|format| {
                Error::at(path)(format!(
                    "line {number} has format {format}, and this version reads up to {FORMAT}"
                ))
            })?;
            parsed.extend(record.map(|record| (place, record)));
        }
        let (mut good, mut last) = (Vec::with_capacity(parsed.len()), 0);
        let mut parsed = parsed.into_iter().peekable();
        while let Some((place, record)) = parsed.next() {
            // A step may skip ahead, over lost lines, only if the next line bears it out.
            let borne_out = parsed
                .peek()
                .is_none_or(|(_, next)| next.step > record.step);
            if record.step > last && (record.step == last + 1 || borne_out) {
                last = record.step;
                good.push((place, record));
            }
        }
        Ok(Self {
            path: path.into(),
            bytes,
            good,
        })
    }

    /// Whether it has the line of this step, as the log of a checkpoint at that step should.
    pub fn reaches(&self, step: u64) -> bool {
        step == 0 || self.good.iter().any(|(_, record)| record.step == step)
    }

    /// The good lines up to a step, as they stand in the file.
    pub fn text_until(&self, step: u64) -> Vec<u8> {
        let kept = self.good.iter().filter(|(_, record)| record.step <= step);
        let lines: Vec<_> = kept.map(|(place, _)| &self.bytes[place.clone()]).collect();
        lines.concat()
    }

    pub fn records_until(self, step: u64) -> Vec<Record> {
        let records = self.good.into_iter().map(|(_, record)| record);
        records.filter(|record| record.step <= step).collect()
    }
}

/// `None` for a line that is cut or damaged. The error is a format that is too new.
fn parse(line: &[u8]) -> Result<Option<Record>, u32> {
    let mut record: Option<Record> = serde_json::from_slice(line).ok();
    let format = match &mut record {
        Some(record) => record.terms.remove("format").map(|format| format as u32),
        None => serde_json::from_slice(line)
            .map(|Stamp { format }| format)
            .ok(),
    };
    match format {
        Some(format) if format > FORMAT => Err(format),
        _ => Ok(record.filter(|_| line.ends_with(b"\n"))),
    }
}

/// The log, open for writing.
pub(super) struct Log {
    path: PathBuf,
    file: File,
    length: u64,
}

impl Log {
    /// Drops the lines after `step`, since those steps are about to be taken again, and any that are damaged.
    pub fn resume(found: &Lines, step: u64) -> Result<Self, Error> {
        let (path, kept) = (&found.path, found.text_until(step));
        if !found.bytes.starts_with(&kept) || !found.reaches(step) && found.bytes != kept {
            let copy = aside(path);
            write_bytes(&copy, &found.bytes)?;
            write_bytes(path, &kept)?;
            let (path, copy) = (path.display(), copy.display());
            warn(format_args!("{path} was damaged; it is kept as {copy}"));
        }
        let lines = found
            .good
            .partition_point(|(_, record)| record.step <= step);
        if (lines as u64) < step {
            let (path, lost) = (path.display(), step - lines as u64);
            warn(format_args!(
                "{path} lacks {lost} of the first {step} steps; that has no effect on the model"
            ));
        }
        let file = File::options().append(true).create(true).open(path);
        let (file, length) = (file.map_err(Error::at(path))?, kept.len() as u64);
        // Windows cannot shorten a file through a handle that only appends.
        let shorten = File::options().write(true).open(path);
        shorten
            .and_then(|file| file.set_len(length))
            .map_err(Error::at(path))?;
        Ok(Self {
            path: path.clone(),
            file,
            length,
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
