//! Arrays of images in any layout and number type, read on all cores in bounded memory.
//!
//! Storage may cut across images: a chunk of `3dshapes.h5` holds the same 4×4 patch of one channel
//! of 15,000 images, and in Fortran order neighbours are the same pixel of different images. So
//! images are read a slab at a time, each chunk once, and then pieced together.

mod element;
mod layout;

use std::borrow::Cow;
use std::ops::Range;

use rayon::prelude::*;

use super::steps;
use crate::data::Cause;
use crate::data::convert::{Image, Samples, Sink, Stop};
pub use element::{Element, Kind, Values};
pub use layout::{IMAGE_KEYS, Layout, Member, choose};

/// The most bytes held at once. Chunks deeper than this allows are decompressed more than once.
const MEMORY_BYTES: usize = 192 << 20;

/// About how many bytes are read at once, where the storage leaves a choice.
const SLAB_BYTES: usize = 4 << 20;

/// About how many bytes one task converts, so that they stay in a core's cache.
const TASK_BYTES: usize = 256 << 10;

/// Converts an array that is best read in boxes of `chunk`, whose extents are cut to the array's.
///
/// `read` gives a box in the order of storage. If the layout is sequential and a chunk holds whole
/// images, `in_order` asks for the boxes one at a time, from the first to the last.
pub fn convert(
    layout: &Layout,
    element: Element,
    chunk: &[usize],
    in_order: bool,
    sink: &Sink,
    read: impl Fn(&[Range<usize>]) -> Result<Values, Cause> + Sync,
) -> Result<(), Stop> {
    sink.expect(layout.count, false);
    let patches = Patch::cover(layout, chunk);
    let bytes = layout.shape.bytes()
        * if element.is_byte() {
            1
        } else {
            element.size + 4
        };
    let images_in = |budget: usize| (budget / bytes).max(1);
    let depth = layout
        .images
        .map_or(1, |axis| chunk[axis].clamp(1, layout.count));
    let depth = images_in(SLAB_BYTES)
        .next_multiple_of(depth)
        .min(images_in(MEMORY_BYTES));
    let at_once = match in_order {
        true => 1,
        false => (images_in(MEMORY_BYTES) / depth).min(4 * rayon::current_num_threads()),
    };
    let convert_slab = |slab: Range<usize>| {
        let read_patch = |patch: &Patch| {
            let mut ranges = patch.ranges.clone();
            if let Some(axis) = layout.images {
                ranges[axis] = slab.clone();
            }
            read(&ranges)
        };
        let pieces: Vec<_> = patches
            .par_iter()
            .map(read_patch)
            .collect::<Result<_, _>>()?;
        let (mut bytes, mut numbers) = (Vec::new(), Vec::new());
        for piece in &pieces {
            match piece {
                Values::Bytes(piece) => bytes.push(&piece[..]),
                Values::Numbers(piece) => numbers.push(&piece[..]),
            }
        }
        let size = layout.shape.bytes();
        let image = |index| {
            let samples = match element.is_byte() {
                true => Samples::Bytes(assemble(&patches, &bytes, index, slab.len(), size)),
                false => Samples::Numbers(assemble(&patches, &numbers, index, slab.len(), size)),
            };
            Image::new(layout.shape, samples, None)
        };
        first_failure(steps(slab.len(), images_in(TASK_BYTES)), |task| {
            sink.put(slab.start + task.start, task.map(image))
        })
    };
    steps(layout.count, depth * at_once).try_for_each(|round| {
        first_failure(steps(round.len(), depth), |slab| {
            convert_slab(round.start + slab.start..round.start + slab.end)
        })
    })
}

/// Runs tasks side by side. Of several failures, the earliest task's is returned.
pub fn first_failure<T: Send>(
    tasks: impl IntoIterator<Item = T>,
    run: impl Fn(T) -> Result<(), Stop> + Sync,
) -> Result<(), Stop> {
    let tasks = Vec::from_iter(tasks).into_par_iter();
    tasks
        .find_map_first(|task| run(task).err())
        .map_or(Ok(()), Err)
}

/// The part of an image that falls in one chunk.
struct Patch {
    /// Its extent along each axis. That of the images is a placeholder.
    ranges: Vec<Range<usize>>,
    /// Where each of its values goes in the image.
    offsets: Vec<u32>,
    /// How many of them are stored before the next image's start.
    run: usize,
    /// Whether it is the whole image, stored in one piece and in the order that is wanted.
    whole: bool,
}

impl Patch {
    /// The patches into which chunks of this size cut an image.
    fn cover(layout: &Layout, chunk: &[usize]) -> Vec<Self> {
        let mut boxes = vec![Vec::new()];
        for (axis, (&size, &step)) in layout.dims.iter().zip(chunk).enumerate() {
            let size = if layout.images == Some(axis) { 1 } else { size };
            let longer = |start: &Vec<Range<usize>>| {
                Vec::from_iter(
                    steps(size, step.max(1)).map(|range| [&start[..], &[range]].concat()),
                )
            };
            boxes = boxes.iter().flat_map(longer).collect();
        }
        let patch = |ranges: Vec<Range<usize>>| {
            let mut offsets = vec![0];
            for (range, &stride) in ranges.iter().zip(&layout.strides) {
                let along = |&start: &u32| range.clone().map(move |i| start + (i * stride) as u32);
                offsets = offsets.iter().flat_map(along).collect();
            }
            let run = ranges[layout.images.unwrap_or(0)..]
                .iter()
                .map(Range::len)
                .product();
            let whole = run == layout.shape.bytes() && offsets.is_sorted();
            Self {
                ranges,
                offsets,
                run,
                whole,
            }
        };
        boxes.into_iter().map(patch).collect()
    }
}

/// Image `index` of a slab of `depth`, from the piece that was read for each patch.
fn assemble<'a, T: Copy + Default>(
    patches: &[Patch],
    pieces: &[&'a [T]],
    index: usize,
    depth: usize,
    size: usize,
) -> Cow<'a, [T]> {
    if patches[0].whole {
        return Cow::Borrowed(&pieces[0][index * size..][..size]);
    }
    let mut image = vec![T::default(); size];
    for (patch, piece) in patches.iter().zip(pieces) {
        let mut start = index * patch.run;
        let mut rest = &patch.offsets[..];
        while let Some((offsets, later)) = rest.split_at_checked(patch.run) {
            for (&offset, &value) in offsets.iter().zip(&piece[start..]) {
                image[offset as usize] = value;
            }
            (start, rest) = (start + depth * patch.run, later);
        }
    }
    image.into()
}
