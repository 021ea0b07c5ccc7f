//! Gives a session the images and the noise of a step.

use lievae_backend::{Session, Table};

use super::Batches;
use crate::data::{Dataset, read_batch};
use crate::model::{IMAGES, Scope};
use crate::{Error, Settings};

pub(super) struct Feed<'d> {
    data: &'d dyn Dataset,
    batches: Batches,
    seed: u64,
    /// The images that the rest of the run draws.
    demand: u64,
    source: Option<Source>,
}

enum Source {
    /// The whole data set is on the device, as bytes.
    Resident(Table),
    /// Each batch is read into this buffer, and sent.
    Streamed(Vec<u8>),
}

impl<'d> Feed<'d> {
    pub fn new(data: &'d dyn Dataset, settings: &Settings, steps_left: u64) -> Self {
        let batches = Batches::new(data.len(), settings.batch, settings.seed);
        Self {
            data,
            batches,
            seed: settings.seed,
            demand: steps_left.saturating_mul(settings.batch as u64),
            source: None,
        }
    }

    /// Sets the inputs of a step, from 0. The plan should be loaded first, so that it has its memory.
    pub fn give(&mut self, session: &mut Session, step: u64) -> Result<(), Error> {
        let (indices, image) = (self.batches.at(step), self.data.shape());
        let source = match self.source.take() {
            Some(source) => source,
            None => self.choose(session, indices.len())?,
        };
        match self.source.insert(source) {
            Source::Resident(table) => {
                session.set_rows(IMAGES, &image.batch(indices.len()), *table, &indices)?
            }
            Source::Streamed(pixels) => {
                read_batch(self.data, &indices, pixels);
                session.set(IMAGES, &image.batch(indices.len()), pixels)?;
            }
        }
        Scope::set_step(session, self.seed, step)
    }

    /// The data moves to the device if the run will see all of it, and if that leaves half of the free
    /// memory for the plans still to come.
    fn choose(&self, session: &mut Session, batch: usize) -> Result<Source, Error> {
        let (images, bytes) = (self.data.len(), self.data.shape().bytes());
        if self.demand < images as u64 || images.saturating_mul(bytes) > session.free_bytes()? / 2 {
            return Ok(Source::Streamed(vec![0; batch * bytes]));
        }
        let fill = |rows: std::ops::Range<usize>, pixels: &mut [u8]| {
            read_batch(self.data, &rows.collect::<Vec<_>>(), pixels)
        };
        Ok(Source::Resident(session.table(images, bytes, fill)?))
    }
}
