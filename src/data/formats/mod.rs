//! Readers of files and folders. Each hands images to a [`Sink`], and returns what else it [`Found`].

mod array;
mod cars;
mod collection;
mod flat;
mod hdf5;
mod matlab;
mod numpy;
mod picture;
mod pictures;
mod unconverted;

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use serde::{Deserialize, Serialize};

use super::convert::{Sink, Stop};
use super::{Cause, Factors, Options};
pub use array::{Layout, Member};
use collection::Collection;
pub use collection::{resolve, walk};
pub use flat::idx_labels;
pub use numpy::{Number, header as npy_header, start_array, write_strings};
pub use pictures::is_picture;
pub use unconverted::Pictures;

const HDF5_SIGNATURE: &[u8; 8] = b"\x89HDF\r\n\x1a\n";

/// All that a source holds besides its pixels.
#[derive(Default, Serialize, Deserialize)]
pub struct Found {
    /// The factors of every slot.
    pub factors: Option<Factors>,
    /// The name of each picture.
    pub names: Vec<Box<str>>,
    /// The slots, in order, of pictures that could not be decoded.
    pub skipped: Vec<usize>,
    /// Whether [`render`](super::render) wrote it.
    pub rendered: bool,
    pub notes: Vec<String>,
}

enum Format {
    Gzip,
    Hdf5,
    Idx,
    Matlab,
    Npy,
    Picture,
    Tar,
    Zip,
}

/// Tells a format by the first bytes, and not by the name.
fn format_of(head: &[u8], is_hdf5: bool) -> Result<Format, Cause> {
    let has = |start: usize, mark: &[u8]| head.get(start..start + mark.len()) == Some(mark);
    Ok(match head {
        [] => return Err(Cause::damaged("it is empty")),
        _ if has(0, b"MATLAB 7") => return Err(Cause::Matlab73),
        _ if has(257, b"ustar") => Format::Tar,
        _ if has(0, b"MATLAB") || has(124, b"\0\x01IM") || has(124, b"\x01\0MI") => Format::Matlab,
        _ if has(0, b"\x93NUMPY") => Format::Npy,
        [b'P', b'K', ..] => Format::Zip,
        [0x1f, 0x8b, ..] => Format::Gzip,
        _ if is_hdf5 => Format::Hdf5,
        [0, 0, 8..=14, 1..=4, ..] => Format::Idx,
        [0x80, 2..=5, ..] => return Err(Cause::Pickle),
        _ if image::guess_format(head).is_ok() => Format::Picture,
        _ => return Err(Cause::unknown(head)),
    })
}

fn format_of_file(file: &mut File) -> Result<Format, Cause> {
    let mut head = Vec::new();
    file.take(8192).read_to_end(&mut head).map_err(Cause::Io)?;
    let is_hdf5 = has_hdf5_signature(file).map_err(Cause::Io)?;
    file.rewind().map_err(Cause::Io)?;
    format_of(&head, is_hdf5)
}

/// It comes first, or after a block of the writer's own whose size is a power of two from 512 on.
fn has_hdf5_signature(file: &mut File) -> io::Result<bool> {
    let (length, mut start, mut found) = (file.metadata()?.len(), 0, [0; 8]);
    while start + 8 <= length && found != *HDF5_SIGNATURE {
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut found)?;
        start = (2 * start).max(512);
    }
    Ok(found == *HDF5_SIGNATURE)
}

/// Whether a zip is NumPy's, and not one of pictures.
fn is_npz(zip: &Collection) -> bool {
    let count = |is: fn(&str) -> bool| zip.names.iter().filter(|name| is(name)).count();
    count(|name| name.ends_with(".npy")) > count(is_picture)
}

/// Reads the file or folder at `path`.
pub fn read(path: &Path, sink: &Sink) -> Result<Found, Stop> {
    guarded(|| match path.is_dir() {
        true => read_collection(&Collection::folder(path)?, sink),
        false => read_file(path, File::open(path).map_err(Cause::Io)?, false, sink),
    })
}

/// The number of images in an HDF5 or npz file, and its labels, without reading a pixel. `None`
/// for any other source.
pub fn survey(path: &Path) -> Result<Option<(usize, Found)>, Cause> {
    if !path.is_file() {
        return Ok(None);
    }
    let (mut file, options) = (File::open(path).map_err(Cause::Io)?, Options::default());
    guarded(|| match format_of_file(&mut file)? {
        Format::Hdf5 => {
            let (_, layout, found) = hdf5::survey(path, &options)?;
            Ok(Some((layout.count, found)))
        }
        Format::Zip => {
            let mut archive = collection::open_zip(file)?;
            if !is_npz(&Collection::zip(archive.clone())) {
                return Ok(None);
            }
            let (_, layout, found) = numpy::survey(&mut archive, &options)?;
            Ok(Some((layout.count, found)))
        }
        _ => Ok(None),
    })
}

fn read_file(path: &Path, mut file: File, unpacked: bool, sink: &Sink) -> Result<Found, Stop> {
    match format_of_file(&mut file)? {
        Format::Gzip | Format::Hdf5 | Format::Picture if unpacked => Err(Cause::Unpack.into()),
        Format::Gzip => {
            let plain = sink.spool(MultiGzDecoder::new(BufReader::new(file)))?;
            read_file(path, plain, true, sink)
        }
        Format::Hdf5 => hdf5::read(path, sink),
        Format::Idx => flat::read_idx(file, sink),
        Format::Matlab => matlab::read(path, file, sink),
        Format::Npy => numpy::read_npy(file, sink),
        Format::Picture => pictures::read(&Collection::single(path), &[0], sink),
        Format::Tar => read_collection(&Collection::tar(file)?, sink),
        Format::Zip => {
            let archive = collection::open_zip(file)?;
            let collection = Collection::zip(archive.clone());
            match is_npz(&collection) {
                true => numpy::read_npz(archive, sink),
                false => read_collection(&collection, sink),
            }
        }
    }
}

fn read_collection(collection: &Collection, sink: &Sink) -> Result<Found, Stop> {
    if collection.names.iter().any(|name| cars::is_car(name)) {
        cars::read(collection, sink)
    } else {
        pictures::read_all(collection, sink)
    }
}

/// A decoder that panics on a damaged file must still lead to a message that names the file.
fn guarded<T, E: From<Cause>>(decode: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    catch_unwind(AssertUnwindSafe(decode))
        .unwrap_or_else(|_| Err(Cause::damaged("the decoder gave up").into()))
}

/// `0..end` in ranges of `step`, of which the last may be short.
pub fn steps(end: usize, step: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
    (0..end)
        .step_by(step)
        .map(move |start| start..start + step.min(end - start))
}
