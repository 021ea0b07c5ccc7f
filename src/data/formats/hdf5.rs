//! HDF5, decompressed on all cores in bounded memory.
//!
//! Chunks may cut across images: one of `3dshapes.h5` holds the same 4×4 patch of one channel of
//! 15,000 images. So images are read a slab at a time, each chunk once, and then pieced together.

use std::{ops::Range, path::Path};

use rayon::prelude::*;
use rust_hdf5::{DatatypeMessage as Type, H5Dataset, H5File, Hdf5Error};

use super::{BLOCK_BYTES, Contents, IMAGE_KEYS, Sink, labels};
use crate::data::{Cause, Factors, ImageShape};

/// The most pixels held at once. Chunks deeper than this allows are decompressed more than once.
const MEMORY_BYTES: usize = 192 << 20;

pub fn read(path: &Path, sink: &mut dyn Sink) -> Result<Contents, Cause> {
    // Some file systems of clusters have no locks.
    let file = H5File::options().best_effort_locking().open(path)?;
    let Some((_, images)) = find(&file, &IMAGE_KEYS)? else {
        return Err(Cause::no_images(file.dataset_names()?));
    };
    match images.datatype()? {
        Type::FixedPoint {
            size: 1,
            signed: false,
            ..
        } => {}
        other => return Err(Cause::PixelType(other.to_string())),
    }
    let mut contents = Contents::of_array(&images.shape()?)?;
    contents.factors = read_factors(&file, contents.count)?;
    sink.announce(contents.bytes());
    read_pixels(&images, &contents, sink)?;
    Ok(contents)
}

/// The first of these arrays that the file has.
fn find(file: &H5File, keys: &[&'static str]) -> Result<Option<(&'static str, H5Dataset)>, Cause> {
    for key in keys {
        match file.dataset(key) {
            Err(Hdf5Error::NotFound(_)) => {}
            found => return Ok(Some((key, found?))),
        }
    }
    Ok(None)
}

/// `None` if there are no labels, or they are not a table of numbers.
fn read_factors(file: &H5File, count: usize) -> Result<Option<Factors>, Cause> {
    let Some((key, array)) = find(file, &labels::KEYS)? else {
        return Ok(None);
    };
    let dims = array.shape()?;
    let values = match array.datatype()? {
        _ if !labels::is_table(&dims) => return Ok(None),
        Type::FloatingPoint { .. } => array.read_numeric_as()?,
        Type::FixedPoint { .. } => array
            .read_numeric_as()?
            .into_iter()
            .map(|n: i64| n as f64)
            .collect(),
        _ => return Ok(None),
    };
    labels::factors(key, &dims, &values, count).map(Some)
}

fn read_pixels(images: &H5Dataset, contents: &Contents, sink: &mut dyn Sink) -> Result<(), Cause> {
    let (shape, bytes) = (contents.shape, contents.shape.bytes());
    let rank = images.shape()?.len();
    let mut chunk = [1, shape.height, shape.width, shape.channels];
    for (extent, stored) in chunk
        .iter_mut()
        .zip(images.chunk_dims().unwrap_or_default())
    {
        *extent = (stored as usize).max(1);
    }
    let patches = Patch::cover(shape, chunk);

    let images_in = |budget: usize| (budget / bytes).max(1);
    let depth = images_in(BLOCK_BYTES)
        .next_multiple_of(chunk[0])
        .min(images_in(MEMORY_BYTES));
    let slabs: Vec<_> = steps(contents.count, depth).collect();
    let mut block = Vec::new();
    for slabs in slabs.chunks(images_in(MEMORY_BYTES) / depth) {
        let read_slab = |slab| {
            patches
                .par_iter()
                .map(|patch| patch.read(images, rank, slab))
                .collect()
        };
        let pieces: Vec<Vec<Vec<u8>>> = slabs
            .par_iter()
            .map(read_slab)
            .collect::<Result<_, Cause>>()?;
        for (slab, pieces) in slabs.iter().zip(pieces) {
            for part in steps(slab.len(), images_in(BLOCK_BYTES)) {
                block.resize(part.len() * bytes, 0);
                block
                    .par_chunks_mut(bytes)
                    .zip(part)
                    .for_each(|(pixels, image)| {
                        patches
                            .iter()
                            .zip(&pieces)
                            .for_each(|(patch, piece)| patch.place(piece, image, pixels));
                    });
                sink.write(&block)?;
            }
        }
    }
    Ok(())
}

/// The part of an image that falls in one chunk.
struct Patch {
    /// Its rows, columns and channels.
    ranges: [Range<usize>; 3],
    /// Where each of its bytes goes in the image.
    offsets: Vec<u32>,
}

impl Patch {
    /// The patches into which chunks of this size cut an image.
    fn cover(shape: ImageShape, [_, height, width, channels]: [usize; 4]) -> Vec<Self> {
        let mut patches = Vec::new();
        for rows in steps(shape.height, height) {
            for columns in steps(shape.width, width) {
                for channels in steps(shape.channels, channels) {
                    let pixels = rows
                        .clone()
                        .flat_map(|y| columns.clone().map(move |x| y * shape.width + x));
                    let offsets = pixels.flat_map(|pixel| {
                        channels
                            .clone()
                            .map(move |c| (pixel * shape.channels + c) as u32)
                    });
                    patches.push(Self {
                        offsets: offsets.collect(),
                        ranges: [rows.clone(), columns.clone(), channels],
                    });
                }
            }
        }
        patches
    }

    /// This patch of every image in `slab`, from an array of `rank` dimensions.
    fn read(&self, images: &H5Dataset, rank: usize, slab: &Range<usize>) -> Result<Vec<u8>, Cause> {
        let axes = [slab].into_iter().chain(&self.ranges).take(rank);
        let (start, count): (Vec<_>, Vec<_>) = axes
            .map(|axis| (axis.start as u64, axis.len() as u64))
            .unzip();
        Ok(images.read_slice(&start, &count)?)
    }

    /// Copies one image's share of what [`Self::read`] returned to its place among `pixels`.
    fn place(&self, piece: &[u8], image: usize, pixels: &mut [u8]) {
        let share = &piece[image * self.offsets.len()..][..self.offsets.len()];
        for (&offset, &byte) in self.offsets.iter().zip(share) {
            pixels[offset as usize] = byte;
        }
    }
}

/// `0..end` in ranges of `step`, of which the last may be short.
fn steps(end: usize, step: usize) -> impl Iterator<Item = Range<usize>> {
    (0..end)
        .step_by(step)
        .map(move |start| start..start + step.min(end - start))
}
