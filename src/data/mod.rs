//! Images to train on: two built-in renderers, files and folders, and the caller's own bytes.
//!
//! Each is a [`Dataset`], which hands out any image by its index, from any thread.
//!
//! ```
//! use lievae::data::{Dataset, Shapes3d, read_batch};
//!
//! let data = Shapes3d::new(); // or `lievae::data::open(Path::new("3dshapes.h5"))?`
//! let indices = [0, 1234, 479_999];
//! let mut pixels = vec![0; indices.len() * data.shape().bytes()];
//! read_batch(&data, &indices, &mut pixels);
//! assert_eq!(pixels[..3], [153, 226, 249]); // the sky
//! ```

mod cache;
mod convert;
mod dsprites;
mod error;
mod factors;
mod fetch;
mod formats;
mod in_memory;
mod labels;
mod options;
mod progress;
mod render;
mod shapes3d;
mod sheet;
mod subset;

use std::{fmt, path::Path};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use cache::Cache;
pub use dsprites::DSprites;
pub use error::{Cause, Error};
pub use factors::Factors;
pub use fetch::{Checksum, Download};
pub use formats::resolve as source;
pub(crate) use formats::{Number, Pictures, npy_header, start_array, write_strings};
pub use in_memory::InMemory;
pub(crate) use labels::of_values;
pub use options::{Crop, FactorSource, Options, Resample, Size};
pub use render::{Renderer, render};
pub use shapes3d::Shapes3d;
pub use sheet::contact_sheet;
pub use subset::split;

/// The most pixels along a side of an array's images. It bounds what a header can make a reader allocate.
const MAX_SIDE: usize = 4096;

/// The size of an image, whose bytes run row by row with the channel fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ImageShape {
    /// Rows of pixels.
    pub height: usize,
    /// Pixels in a row.
    pub width: usize,
    /// Bytes in a pixel: 1 for grey, 3 for RGB.
    pub channels: usize,
}

impl ImageShape {
    /// The bytes in one image.
    pub const fn bytes(self) -> usize {
        self.height * self.width * self.channels
    }

    /// The shape of `count` such images.
    pub const fn batch(self, count: usize) -> [usize; 4] {
        [count, self.height, self.width, self.channels]
    }
}

impl fmt::Display for ImageShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}×{}×{}", self.height, self.width, self.channels)
    }
}

/// Images of one shape that can be read in any order. Four methods are enough to train on them.
pub trait Dataset: Send + Sync {
    /// The number of images.
    fn len(&self) -> usize;

    /// Whether there are no images.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The shape of every image.
    fn shape(&self) -> ImageShape;

    /// Writes image `index` as height × width × channels bytes, where 255 means 1.
    ///
    /// # Panics
    /// If `index` is out of range, or `pixels` is not exactly one image long.
    fn read(&self, index: usize, pixels: &mut [u8]);

    /// One line for results, which says where the images come from.
    fn description(&self) -> String;

    /// The factors that generated the images, where they are known.
    fn factors(&self) -> Option<&Factors> {
        None
    }

    /// Sentences for the user on what was left out, scaled or assumed as the images were read.
    fn notes(&self) -> &[String] {
        &[]
    }

    /// The path of image `index` within its folder or archive, if it is a picture file.
    fn file_name(&self, _index: usize) -> Option<&str> {
        None
    }

    /// The mean of all pixels and channels, from 0 to 1.
    fn mean(&self) -> f64 {
        let total: u64 = each_image(self, sum).sum();
        total as f64 / (255 * self.len() * self.shape().bytes()) as f64
    }

    /// Whether every byte is 0 or 255.
    fn is_binary(&self) -> bool {
        !each_image(self, has_greys).any(|greys| greys)
    }
}

fn each_image<D: Dataset + ?Sized, T: Send>(
    data: &D,
    measure: fn(&[u8]) -> T,
) -> impl ParallelIterator<Item = T> {
    let buffer = || vec![0; data.shape().bytes()];
    (0..data.len())
        .into_par_iter()
        .map_init(buffer, move |pixels, index| {
            data.read(index, pixels);
            measure(pixels)
        })
}

fn sum(pixels: &[u8]) -> u64 {
    // No sum of 256 bytes overflows 16 bits, in which the processor adds many at once.
    let part = |part: &[u8]| {
        part.iter()
            .fold(0, |sum: u16, &byte| sum.wrapping_add(byte.into()))
    };
    pixels.chunks(256).map(part).map(u64::from).sum()
}

fn has_greys(pixels: &[u8]) -> bool {
    pixels
        .iter()
        .fold(0, |most, byte| byte.wrapping_add(1).max(most))
        > 1
}

/// Opens a file or a folder of images, with the default [`Options`], through the user's [`Cache`].
///
/// # Errors
/// Those of [`Cache::user`] and [`Cache::open`].
pub fn open(path: &Path) -> Result<Box<dyn Dataset>, Error> {
    Cache::user()?.open(path)
}

/// The factors that [`open`] gives. The images of an HDF5 or npz file are not converted for them.
pub(crate) fn factors_of(path: &Path) -> Result<Option<Factors>, Error> {
    let path = source(path);
    // `open` explains what is wrong, and knows which faults are no obstacle.
    let Ok(Some((count, found))) = formats::survey(&path) else {
        return Ok(open(&path)?.factors().cloned());
    };
    let beside = labels::Beside::find(&path, &FactorSource::Auto, found.factors.is_some());
    let side = beside.map(|beside| beside.read(count, &found)).transpose();
    let side = side.map_err(|cause| Error::File { path, cause })?;
    Ok(side.and_then(|side| side.factors).or(found.factors))
}

/// Writes the images at `indices` one after another, on rayon's current pool.
///
/// # Panics
/// If an index is out of range, or `pixels` is not exactly `indices.len()` images long.
pub fn read_batch(data: &dyn Dataset, indices: &[usize], pixels: &mut [u8]) {
    let bytes = data.shape().bytes();
    assert_eq!(
        pixels.len(),
        indices.len() * bytes,
        "the buffer must fit the batch"
    );
    pixels
        .par_chunks_exact_mut(bytes)
        .zip(indices)
        .for_each(|(image, &index)| data.read(index, image));
}
