//! A converted source, mapped into memory.
//!
//! An entry is a single file: the pixels, a [`Manifest`] in JSON, and the manifest's offset as a
//! little-endian `u64`.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};

use memmap2::Mmap;
use serde::{Deserialize, Serialize};

use super::stamp::Stamp;
use crate::data::convert::Contents;
use crate::data::labels::Side;
use crate::data::{Dataset, FactorSource, Factors, ImageShape, Options};

/// What an entry was made from and how. It comes before the contents, to be checked quickly.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub stamp: Stamp,
    pub options: Options,
    pub shape: ImageShape,
}

impl Manifest {
    pub fn append(&self, contents: &Contents, file: &mut File) -> io::Result<()> {
        let offset = file.seek(SeekFrom::End(0))?;
        let mut tail = BufWriter::new(&*file);
        serde_json::to_writer(&mut tail, self)?;
        serde_json::to_writer(&mut tail, contents)?;
        tail.write_all(&offset.to_le_bytes())?;
        tail.flush()?;
        file.sync_all()
    }

    /// The manifest, the length of the pixels, and the rest of the JSON.
    pub fn read(mut file: &File) -> io::Result<(Self, u64, impl Read)> {
        let (end, mut offset) = (file.seek(SeekFrom::End(-8))?, [0; 8]);
        file.read_exact(&mut offset)?;
        let offset = file.seek(SeekFrom::Start(u64::from_le_bytes(offset)))?;
        let mut json = BufReader::new(file.take(end.saturating_sub(offset)));
        let manifest = Self::deserialize(&mut serde_json::Deserializer::from_reader(&mut json))?;
        Ok((manifest, offset, json))
    }

    /// Whether these options would make the same entry: they may spell out what was chosen for it.
    pub fn serves(&self, options: &Options) -> bool {
        let chosen = self.options.with_shape(self.shape);
        options.with_shape(self.shape) == chosen
            && [self.options.image_size, chosen.image_size].contains(&options.image_size)
            && [self.options.channels, chosen.channels].contains(&options.channels)
    }
}

pub struct Entry {
    pub name: String,
    pub contents: Contents,
    map: Mmap,
    /// The slot of each image, if some are empty.
    slots: Option<Vec<usize>>,
}

impl Entry {
    /// Fails unless `file` is a whole entry with this stamp that serves these options.
    pub fn find(file: &File, stamp: &Stamp, options: &Options) -> io::Result<Self> {
        let (manifest, length, mut rest) = Manifest::read(file)?;
        let mut json = Vec::new();
        if manifest.stamp == *stamp && manifest.serves(options) {
            rest.read_to_end(&mut json)?;
        }
        let contents: Contents = serde_json::from_slice(&json)?;
        if contents.slots.checked_mul(contents.shape.bytes()) != Some(length as usize) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Self::new(file, contents)
    }

    pub fn new(file: &File, contents: Contents) -> io::Result<Self> {
        // SAFETY: the mapped file must not change. Nothing here writes to a finished entry, and
        // renaming another over it or deleting it leaves the mapped bytes as they are.
        let map = unsafe { Mmap::map(file)? };
        let skipped = &contents.found.skipped;
        let filled = || {
            (0..contents.slots)
                .filter(|slot| skipped.binary_search(slot).is_err())
                .collect()
        };
        let slots = (!skipped.is_empty()).then(filled);
        Ok(Self {
            name: String::new(),
            contents,
            map,
            slots,
        })
    }

    /// Settles the factors: those from `side`, if it has any, and otherwise the source's own.
    pub fn label(&mut self, side: Option<Side>, choice: &FactorSource) {
        let found = &mut self.contents.found;
        let mut factors = found
            .factors
            .take()
            .filter(|_| *choice != FactorSource::None);
        if let Some(side) = side {
            factors = side.factors.or(factors);
            found.notes.extend(side.notes);
        }
        found.factors = match &self.slots {
            Some(slots) => factors.and_then(|all| all.select(slots)),
            None => factors,
        };
    }

    fn slot(&self, index: usize) -> usize {
        assert!(index < self.len(), "no image {index} among {}", self.len());
        self.slots.as_ref().map_or(index, |slots| slots[index])
    }
}

impl Dataset for Entry {
    fn len(&self) -> usize {
        self.slots.as_ref().map_or(self.contents.slots, Vec::len)
    }

    fn shape(&self) -> ImageShape {
        self.contents.shape
    }

    fn read(&self, index: usize, pixels: &mut [u8]) {
        let bytes = self.shape().bytes();
        pixels.copy_from_slice(&self.map[self.slot(index) * bytes..][..bytes]);
    }

    fn description(&self) -> String {
        let origin = self
            .contents
            .found
            .rendered
            .then_some("look-alikes from the built-in renderer");
        let treatment = self.contents.treatment.iter().map(String::as_str);
        Vec::from_iter([&*self.name].into_iter().chain(origin).chain(treatment)).join(", ")
    }

    fn factors(&self) -> Option<&Factors> {
        self.contents.found.factors.as_ref()
    }

    fn notes(&self) -> &[String] {
        &self.contents.found.notes
    }

    fn file_name(&self, index: usize) -> Option<&str> {
        self.contents
            .found
            .names
            .get(self.slot(index))
            .map(|name| &**name)
    }

    fn mean(&self) -> f64 {
        self.contents.sum as f64 / (255 * self.len() * self.shape().bytes()) as f64
    }

    fn is_binary(&self) -> bool {
        self.contents.binary
    }
}
