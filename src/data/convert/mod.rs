//! Turns the images that a reader finds into bytes of one shape, in a file.
//!
//! The shape and the scale depend on every image: one coloured picture makes all of them RGB, and
//! one value above 1 puts white at 255. So they are planned from those seen so far, and the work
//! starts again if a later image overturns the plan. That happens early or not at all in most data,
//! which is then read once.

mod image;
mod plan;

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use indicatif::DecimalBytes;
use serde::{Deserialize, Serialize};

use super::formats::{self, Found};
use super::progress::Progress;
use super::{Cause, ImageShape, Options};
pub use image::{Image, Samples, kept};
pub use plan::given_range;
use plan::{Plan, Seen};

/// All that a conversion gives besides the pixels.
#[derive(Serialize, Deserialize)]
pub struct Contents {
    /// The places for images in the file, of which [`Found::skipped`] are empty.
    pub slots: usize,
    pub shape: ImageShape,
    /// The sum of all bytes, and whether each is 0 or 255.
    pub sum: u64,
    pub binary: bool,
    /// What was done to the images, for their description.
    pub treatment: Vec<String>,
    pub found: Found,
}

/// Why a reader must stop.
pub enum Stop {
    /// The plan has changed, and the source must be read again.
    Again,
    Failed(Cause),
}

impl From<Cause> for Stop {
    fn from(cause: Cause) -> Self {
        Self::Failed(cause)
    }
}

/// Counts over the images of one pass.
#[derive(Default)]
struct Tally {
    sum: u64,
    greys: bool,
    brightest: u8,
    transparent: usize,
    turned: usize,
    have_more: usize,
    clipped: usize,
}

#[derive(Default)]
struct State {
    slots: usize,
    pictures: bool,
    seen: Option<Seen>,
    plan: Option<Plan>,
    tally: Tally,
}

/// Takes images from any thread, in any order.
pub struct Sink<'a> {
    pub options: &'a Options,
    folder: &'a Path,
    file: Mutex<&'a mut File>,
    progress: &'a Progress,
    state: Mutex<State>,
}

/// Writes the pixels of the source at `path` to `file`, which is in `folder`.
pub fn convert(
    path: &Path,
    options: &Options,
    folder: &Path,
    file: &mut File,
    progress: &Progress,
) -> Result<Contents, Cause> {
    let written = file.try_clone().map_err(Cause::cache(folder))?;
    let (file, state) = (Mutex::new(file), Mutex::default());
    let sink = Sink {
        options,
        folder,
        file,
        progress,
        state,
    };
    let read = || loop {
        match formats::read(path, &sink) {
            Ok(found) => return Ok(found),
            Err(Stop::Again) => {}
            Err(Stop::Failed(cause)) => return Err(cause),
        }
    };
    let found = flushing(&written, read).map_err(Cause::cache(folder))??;
    sink.finish(found)
}

/// Does `work`, while the disk takes what has been written so far, so that little is left at the end.
fn flushing<T>(file: &File, work: impl FnOnce() -> T) -> io::Result<T> {
    thread::scope(|scope| {
        let (working, done) = mpsc::channel::<()>();
        let flusher = scope.spawn(move || {
            while done.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                file.sync_data()?;
            }
            Ok(())
        });
        let result = work();
        drop(working);
        flusher
            .join()
            .expect("flushing does not panic")
            .map(|()| result)
    })
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Sink<'_> {
    /// Says how many images will come, and whether they are picture files or the rows of an array.
    pub fn expect(&self, slots: usize, pictures: bool) {
        let mut state = lock(&self.state);
        let seen = state.seen;
        *state = State {
            slots,
            pictures,
            seen,
            ..State::default()
        };
        self.progress.start(0, slots as u64);
    }

    /// Unpacks a stream that must be read out of order, into a file that goes when it is dropped.
    pub fn spool(&self, mut stream: impl io::Read) -> Result<File, Cause> {
        let failed = Cause::cache(self.folder);
        let mut spool = tempfile::tempfile_in(self.folder).map_err(&failed)?;
        let mut block = vec![0; 1 << 20];
        loop {
            match stream.read(&mut block).map_err(Cause::damaged)? {
                0 => return spool.rewind().map(|()| spool).map_err(failed),
                length => spool.write_all(&block[..length]).map_err(&failed)?,
            }
        }
    }

    /// Takes the images for the slots from `first` on.
    pub fn put<'i>(
        &self,
        first: usize,
        images: impl IntoIterator<Item = Image<'i>>,
    ) -> Result<(), Stop> {
        let (mut pixels, mut count, mut tally) = (Vec::new(), 0, Tally::default());
        let pictures = lock(&self.state).pictures;
        for image in images {
            let plan = self.admit(Seen::of(&image, first + count, pictures, self.options)?)?;
            let given = given_range(&image, self.options);
            let range = given.unwrap_or([0.0, image.white.unwrap_or(plan.white)]);
            let start = pixels.len();
            pixels.resize(start + plan.shape.bytes(), 0);
            let transparent = image.fit(range, plan.shape, self.options, &mut pixels[start..]);
            let clipped = given
                .and_then(|_| image.extremes())
                .is_some_and(|[least, greatest]| {
                    least < range[0].min(0.0) || greatest > range[1].max(0.0)
                });
            tally.transparent += usize::from(transparent);
            tally.turned += usize::from(image.turned);
            tally.have_more += usize::from(image.has_more);
            tally.clipped += usize::from(clipped);
            count += 1;
        }
        tally.measure(&pixels);
        lock(&self.state).tally.add(&tally);
        let mut file = lock(&self.file);
        file.seek(SeekFrom::Start(
            first as u64 * (pixels.len() / count.max(1)) as u64,
        ))
        .and_then(|_| file.write_all(&pixels))
        .map_err(Cause::cache(self.folder))?;
        drop(file);
        self.progress.advance(count);
        Ok(())
    }

    /// The plan, unless this image overturns it.
    fn admit(&self, image: Seen) -> Result<Plan, Stop> {
        let mut state = lock(&self.state);
        let seen = state.seen.map_or(image, |seen| seen.and(image));
        state.seen = Some(seen);
        let plan = seen.plan(self.options);
        match state.plan {
            Some(earlier) if earlier != plan => return Err(Stop::Again),
            Some(_) => {}
            None => self.make_room(state.slots, plan.shape)?,
        }
        Ok(*state.plan.insert(plan))
    }

    fn make_room(&self, slots: usize, shape: ImageShape) -> Result<(), Cause> {
        let failed = Cause::cache(self.folder);
        lock(&self.file).set_len(0).map_err(&failed)?;
        let needed = (slots as u64).saturating_mul(shape.bytes() as u64);
        // Some network file systems answer 0, whatever they have.
        match fs4::available_space(self.folder) {
            Ok(free) if (1..needed).contains(&free) => Err(failed(io::Error::other(format!(
                "{slots} images of {shape} need {}, and {} is free",
                DecimalBytes(needed),
                DecimalBytes(free)
            )))),
            _ => Ok(()),
        }
    }

    fn finish(self, mut found: Found) -> Result<Contents, Cause> {
        let State {
            slots,
            seen,
            plan,
            tally,
            ..
        } = std::mem::take(&mut *lock(&self.state));
        let (Some(seen), Some(plan)) = (seen, plan) else {
            return Err(Cause::NoPictures(
                "none of its pictures can be decoded".into(),
            ));
        };
        seen.check(plan)?;
        found.notes.extend(seen.scaling(plan));
        let background = match self.options.background {
            0 => "black".into(),
            255 => "white".into(),
            grey => format!("the grey {grey} of 255"),
        };
        for (count, note) in [
            (
                tally.transparent,
                &*format!("transparent parts, now on {background} (`background`)"),
            ),
            (tally.turned, "an EXIF orientation, now applied"),
            (tally.have_more, "further frames or pages, now left out"),
            (tally.clipped, "values beyond `pixel_range`, now clipped"),
        ] {
            found
                .notes
                .extend((count > 0).then(|| format!("{count} of the images had {note}")));
        }
        if tally.brightest < 32 {
            found.notes.push(format!(
                "The images are nearly black, at most {} of 255; `pixel_range` names black and white",
                tally.brightest
            ));
        }
        let length = (slots * plan.shape.bytes()) as u64;
        lock(&self.file)
            .set_len(length)
            .map_err(Cause::cache(self.folder))?;
        Ok(Contents {
            slots,
            shape: plan.shape,
            sum: tally.sum,
            binary: !tally.greys,
            treatment: seen.treatment(plan, self.options),
            found,
        })
    }
}

impl Tally {
    fn measure(&mut self, pixels: &[u8]) {
        self.sum = super::sum(pixels);
        self.greys = super::has_greys(pixels);
        self.brightest = pixels.iter().copied().fold(0, u8::max);
    }

    fn add(&mut self, other: &Self) {
        self.sum += other.sum;
        self.greys |= other.greys;
        self.brightest = self.brightest.max(other.brightest);
        self.transparent += other.transparent;
        self.turned += other.turned;
        self.have_more += other.have_more;
        self.clipped += other.clipped;
    }
}
