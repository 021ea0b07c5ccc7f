//! The log's scalars as a TensorBoard event file.
//!
//! The file is a function of the log, and holds no clock time. A run that resumes writes it anew
//! from the lines that it keeps, so no step is doubled, and a TensorBoard that is watching finds
//! the same bytes at the same places.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::Error;
use crate::train::Record;

/// The keys of protocol-buffer fields: each is its number times 8, plus its wire type.
mod key {
    pub const EVENT_STEP: u8 = 2 << 3;
    pub const EVENT_FILE_VERSION: u8 = 3 << 3 | 2;
    pub const EVENT_SUMMARY: u8 = 5 << 3 | 2;
    pub const SUMMARY_VALUE: u8 = 1 << 3 | 2;
    pub const VALUE_TAG: u8 = 1 << 3 | 2;
    pub const VALUE_SIMPLE: u8 = 2 << 3 | 5;
}

pub(super) struct Events {
    path: PathBuf,
    file: File,
}

impl Events {
    /// Starts the file again, with these steps.
    pub fn rewrite(path: &Path, records: &[Record]) -> Result<Self, Error> {
        let mut file = File::create(path).map_err(Error::at(path))?;
        let version = delimited(key::EVENT_FILE_VERSION, b"brain.Event:2");
        file.write_all(&framed(&version)).map_err(Error::at(path))?;
        let mut events = Self {
            path: path.into(),
            file,
        };
        events.append(records)?;
        Ok(events)
    }

    pub fn append(&mut self, records: &[Record]) -> Result<(), Error> {
        let frames: Vec<_> = records.iter().map(|each| framed(&event(each))).collect();
        self.file
            .write_all(&frames.concat())
            .map_err(Error::at(&self.path))
    }

    pub fn sync(&self) -> Result<(), Error> {
        self.file.sync_data().map_err(Error::at(&self.path))
    }
}

/// A step's scalars, by tag. Where Ĝ stood in for G, the losses are not the model's, and are left out.
fn scalars(record: &Record) -> Vec<(String, f32)> {
    let mut scalars = vec![("train/phase".into(), u8::from(record.phase).into())];
    let own = record.terms.iter().filter(|_| !record.g_hat);
    scalars.extend(own.map(|(name, &value)| (format!("train/{name}"), value)));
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
        let all = measured.into_iter().chain(at.missed.map(|x| ("missed", x)));
        scalars.extend(all.map(|(name, value)| (format!("diagnostic/{name}"), value as f32)));
    }
    scalars
}

/// TensorFlow's `Event` message.
fn event(record: &Record) -> Vec<u8> {
    let value = |(tag, value): (String, f32)| {
        let mut message = delimited(key::VALUE_TAG, tag.as_bytes());
        message.push(key::VALUE_SIMPLE);
        message.extend(value.to_le_bytes());
        delimited(key::SUMMARY_VALUE, &message)
    };
    let summary: Vec<_> = scalars(record).into_iter().flat_map(value).collect();
    let mut event = numbered(key::EVENT_STEP, record.step);
    event.extend(delimited(key::EVENT_SUMMARY, &summary));
    event
}

/// A key, and a number in groups of seven bits.
fn numbered(key: u8, mut number: u64) -> Vec<u8> {
    let mut bytes = vec![key];
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

fn delimited(key: u8, contents: &[u8]) -> Vec<u8> {
    let mut bytes = numbered(key, contents.len() as u64);
    bytes.extend(contents);
    bytes
}

/// A TFRecord: the length and then the contents, each followed by its masked CRC-32C.
fn framed(contents: &[u8]) -> Vec<u8> {
    let checksum = |bytes| {
        let masked = crc32c::crc32c(bytes).rotate_right(15);
        masked.wrapping_add(0xa282_ead8).to_le_bytes()
    };
    let length = (contents.len() as u64).to_le_bytes();
    [
        &length[..],
        &checksum(&length),
        contents,
        &checksum(contents),
    ]
    .concat()
}
