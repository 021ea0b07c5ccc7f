//! The log's scalars as a TensorBoard event file.
//!
//! A run that resumes cuts the file back to its checkpoint, so no step is doubled. An event's length
//! does not depend on its time, so a TensorBoard that is watching finds each step at the same place.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use super::log::each_line;
use crate::Error;
use crate::train::Record;

/// The keys of protocol-buffer fields: each is its number times 8, plus its wire type.
mod key {
    pub const EVENT_TIME: u8 = 1 << 3 | 1;
    pub const EVENT_STEP: u8 = 2 << 3;
    pub const EVENT_FILE_VERSION: u8 = 3 << 3 | 2;
    pub const EVENT_SUMMARY: u8 = 5 << 3 | 2;
    pub const SUMMARY_VALUE: u8 = 1 << 3 | 2;
    pub const VALUE_TAG: u8 = 1 << 3 | 2;
    pub const VALUE_SIMPLE: u8 = 2 << 3 | 5;
}

pub(super) struct Events {
    path: PathBuf,
    file: BufWriter<File>,
}

impl Events {
    /// Keeps the events up to `step`, and makes those that are missing from the `log`.
    pub fn resume(path: &Path, log: &Path, step: u64) -> Result<Self, Error> {
        let (mut events, kept) = Self::cut(path, step).map_err(Error::at(path))?;
        if kept < step {
            each_line(log, 0, |line, _, _| match line.step {
                own if own <= kept || own > step => Ok(()),
                _ => events.add(&line.into()),
            })?;
        }
        events.append(&[]).map(|()| events)
    }

    /// Drops all after `step`, or after any damage, and gives the last step that is left.
    fn cut(path: &Path, step: u64) -> io::Result<(Self, u64)> {
        let mut options = File::options();
        let mut file = (options.read(true).write(true).create(true).truncate(false)).open(path)?;
        let (mut stored, mut event) = (BufReader::with_capacity(1 << 16, &file), Vec::new());
        let (mut length, mut kept) = (0, 0);
        while let Some(frame) = read_frame(&mut stored, &mut event)
            && let Some(own) = step_of(&event).filter(|&own| own <= step)
        {
            (length, kept) = (length + frame, own);
        }
        file.set_len(length)?;
        file.seek(SeekFrom::Start(length))?;
        let mut file = BufWriter::with_capacity(1 << 16, file);
        if length == 0 {
            let mut version = event_now(0);
            delimited(&mut version, key::EVENT_FILE_VERSION, &[b"brain.Event:2"]);
            write_frame(&mut file, &version)?;
        }
        let path = path.into();
        Ok((Self { path, file }, kept))
    }

    pub fn append(&mut self, records: &[Record]) -> Result<(), Error> {
        records.iter().try_for_each(|record| self.add(record))?;
        self.file.flush().map_err(Error::at(&self.path))
    }

    fn add(&mut self, record: &Record) -> Result<(), Error> {
        let mut event = event_now(record.step);
        delimited(&mut event, key::EVENT_SUMMARY, &[&summary(record)]);
        write_frame(&mut self.file, &event).map_err(Error::at(&self.path))
    }

    pub fn sync(&self) -> Result<(), Error> {
        (self.file.get_ref().sync_data()).map_err(Error::at(&self.path))
    }
}

/// A step's scalars, as TensorFlow's `Summary`. Where Ĝ stood in for G, the losses are not the
/// model's, and are left out.
fn summary(record: &Record) -> Vec<u8> {
    let (mut summary, mut tag) = (Vec::with_capacity(512), Vec::with_capacity(64));
    let mut add = |group: &[u8], name: &str, value: f32| {
        tag.clear();
        delimited(&mut tag, key::VALUE_TAG, &[group, name.as_bytes()]);
        let parts = [&tag[..], &[key::VALUE_SIMPLE], &value.to_le_bytes()];
        delimited(&mut summary, key::SUMMARY_VALUE, &parts);
    };
    add(b"train/", "phase", u8::from(record.phase).into());
    for (name, &value) in record.terms.iter().filter(|_| !record.g_hat) {
        add(b"train/", name, value);
    }
    if let Some(at) = &record.diagnostic {
        let (d, delta) = at.pairs.overall();
        let measured = [
            ("d", d),
            ("delta", delta),
            ("c", at.c),
            ("c_calibrated", at.c_calibrated),
            ("r_bar", at.r_bar),
            ("r_bar_calibrated", at.r_bar_calibrated),
            ("f_active", at.f_active),
            ("audit_g", at.audit.g),
            ("audit_d", at.audit.d),
            ("audit_delta", at.audit.delta),
        ];
        for (name, value) in measured.into_iter().chain(at.missed.map(|x| ("missed", x))) {
            add(b"diagnostic/", name, value as f32);
        }
    }
    summary
}

/// The start of TensorFlow's `Event`: the time, and the step.
fn event_now(step: u64) -> Vec<u8> {
    let seconds = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
    let mut event = Vec::with_capacity(512);
    event.push(key::EVENT_TIME);
    event.extend(seconds.to_le_bytes());
    numbered(&mut event, key::EVENT_STEP, step);
    event
}

/// The step of an event that starts as [`event_now`] does.
fn step_of(event: &[u8]) -> Option<u64> {
    let time = event.strip_prefix(&[key::EVENT_TIME])?;
    let number = time.get(size_of::<f64>()..)?;
    let number = number.strip_prefix(&[key::EVENT_STEP])?;
    let groups = number[..=number.iter().position(|&group| group < 0x80)?].iter();
    Some(groups.rfold(0, |step, &group| step << 7 | u64::from(group & 0x7f)))
}

/// Appends a key, and a number in groups of seven bits.
fn numbered(bytes: &mut Vec<u8>, key: u8, mut number: u64) {
    bytes.push(key);
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn delimited(bytes: &mut Vec<u8>, key: u8, parts: &[&[u8]]) {
    numbered(bytes, key, parts.iter().map(|part| part.len() as u64).sum());
    parts.iter().for_each(|part| bytes.extend(*part));
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    let masked = crc32c::crc32c(bytes).rotate_right(15);
    masked.wrapping_add(0xa282_ead8).to_le_bytes()
}

/// A TFRecord: the length and then the contents, each followed by its masked CRC-32C.
fn write_frame(file: &mut impl Write, contents: &[u8]) -> io::Result<()> {
    for part in [&(contents.len() as u64).to_le_bytes(), contents] {
        file.write_all(part)?;
        file.write_all(&checksum(part))?;
    }
    Ok(())
}

/// Reads the `contents` of a whole TFRecord, and gives the bytes that it took.
fn read_frame(file: &mut impl Read, contents: &mut Vec<u8>) -> Option<u64> {
    let mut part = |length: u64, bytes: &mut Vec<u8>| {
        bytes.clear();
        file.take(length.checked_add(4)?).read_to_end(bytes).ok()?;
        let (own, sum) = bytes.split_at_checked(length as usize)?;
        (sum == checksum(own)).then(|| bytes.truncate(length as usize))
    };
    part(8, contents)?;
    let length = u64::from_le_bytes(*contents.first_chunk()?);
    part(length, contents).map(|()| length + 16)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_gives_back_its_step() {
        for step in [0, 127, 128, 1_000_000, u64::MAX] {
            assert_eq!(step_of(&event_now(step)), Some(step));
        }
    }
}
