//! NumPy's npy and npz, streamed. A pickle in either is never opened.

use std::fs::File;
use std::io::{self, Read, Seek, Write};

use zip::write::{SimpleFileOptions, ZipWriter};

use super::Found;
use super::array::{Element, Kind, Layout, Member, choose};
use super::collection::Zip;
use super::flat::Header;
use crate::data::convert::{Sink, Stop};
use crate::data::{Cause, Options, labels, render};

/// The longest header. NumPy's own limit is 10,000 bytes.
const MAX_HEADER: u32 = 1 << 16;

pub fn read_npy(mut file: File, sink: &Sink) -> Result<Found, Stop> {
    header(&mut file)?.0.convert(file, sink)?;
    Ok(Found::default())
}

pub fn read_npz(mut archive: Zip, sink: &Sink) -> Result<Found, Stop> {
    let rendered = archive.comment() == render::MARK.as_bytes();
    let (images, _, found) = survey(&mut archive, sink.options)?;
    let (header, bytes, member) = open(&mut archive, &images)?;
    header.convert_stream(member, bytes, sink)?;
    Ok(Found { rendered, ..found })
}

/// The name of an npz's array of images, its layout and its labels. No pixel is read.
pub fn survey(archive: &mut Zip, options: &Options) -> Result<(String, Layout, Found), Cause> {
    let names = archive.file_names().flatten();
    let names =
        Vec::from_iter(names.filter_map(|name| Some(name.strip_suffix(".npy")?.to_owned())));
    let members = Vec::from_iter(names.into_iter().map(|name| {
        let dims = open(archive, &name).map_or(Vec::new(), |(header, ..)| header.dims);
        Member { name, dims }
    }));

    let images = choose(&members, options)?;
    let layout = open(archive, &images.name)
        .and_then(|(header, ..)| Layout::new(&header.dims, header.column_major, options))?;
    let found = labels::in_file(&members, images, &layout, options, |name| {
        let (header, _, member) = open(archive, name)?;
        header.table(member).map(Some)
    })?;
    Ok((images.name.clone(), layout, found))
}

/// A member's header, and the length and the stream of its values.
fn open<'a>(
    archive: &'a mut Zip,
    name: &str,
) -> Result<(Header, u64, impl Read + Send + use<'a>), Cause> {
    let mut member = archive
        .by_name(&format!("{name}.npy"))
        .map_err(Cause::damaged)?;
    let (header, length) = header(&mut member)?;
    Ok((header, member.size().saturating_sub(length), member))
}

/// The header and its length. npyz's parser is not used: it panics if the dimensions overflow,
/// allocates whatever length the file claims, and refuses the `64L` that Python 2 wrote.
pub fn header(stream: &mut impl Read) -> Result<(Header, u64), Cause> {
    let bad = || Cause::damaged("its npy header is malformed");
    let mut read = |bytes: &mut [u8]| stream.read_exact(bytes).map_err(Cause::damaged);
    let (mut start, mut length) = ([0; 8], [0; 4]);
    read(&mut start)?;
    let width = match start.strip_prefix(b"\x93NUMPY") {
        Some([1, _]) => 2,
        Some([2 | 3, _]) => 4,
        _ => return Err(bad()),
    };
    read(&mut length[..width])?;
    let length = Some(u32::from_le_bytes(length))
        .filter(|&n| n <= MAX_HEADER)
        .ok_or_else(bad)?;
    let mut text = vec![0; length as usize];
    read(&mut text)?;
    let text = String::from_utf8_lossy(&text)
        .replace('"', "'")
        .replace(' ', "");
    let after = |key: &str| Some(text.rsplit_once(&format!("'{key}':"))?.1);

    let descr = after("descr").ok_or_else(bad)?;
    let descr = descr
        .strip_prefix('\'')
        .and_then(|rest| rest.split('\'').next());
    let descr = descr.unwrap_or("record");
    let code = descr.trim_start_matches(['<', '>', '|', '=']);
    let kind = match code.chars().next() {
        Some('O') => return Err(Cause::Pickle),
        Some('b' | 'u') => Some(Kind::Unsigned),
        Some('i') => Some(Kind::Signed),
        Some('f') => Some(Kind::Float),
        _ => None,
    };
    let element =
        kind.and_then(|kind| Element::new(kind, code[1..].parse().ok()?, descr.starts_with('>')));
    let shape = after("shape").and_then(|rest| rest.strip_prefix('(')?.split_once(')'));
    let dims = shape.ok_or_else(bad)?.0.split_terminator(',');
    let dims = dims.map(|n| n.trim_end_matches('L').parse().map_err(|_| bad()));
    let header = Header {
        element: element.ok_or_else(|| Cause::PixelType(descr.into()))?,
        dims: dims.collect::<Result<_, _>>()?,
        column_major: after("fortran_order").ok_or_else(bad)?.starts_with("True"),
    };
    Ok((header, 8 + width as u64 + u64::from(length)))
}

/// A number that an npy file can hold.
pub trait Number: bytemuck::Pod {
    /// NumPy's letter for its kind.
    const KIND: char;
}

impl Number for u8 {
    const KIND: char = 'u';
}

impl Number for i64 {
    const KIND: char = 'i';
}

impl Number for f32 {
    const KIND: char = 'f';
}

impl Number for f64 {
    const KIND: char = 'f';
}

/// Begins an array of an npz file. Its values are to follow as they lie in memory, in C's order.
pub fn start_array<T: Number>(
    zip: &mut ZipWriter<impl Write + Seek>,
    name: &str,
    shape: &[usize],
    options: SimpleFileOptions,
) -> io::Result<()> {
    let kind = format!("{}{}", T::KIND, size_of::<T>());
    start(zip, name, &kind, shape, options)
}

/// Adds an array of strings that needs no pickle: each is UTF-32, padded to the longest.
pub fn write_strings(
    zip: &mut ZipWriter<impl Write + Seek>,
    name: &str,
    strings: &[&str],
) -> io::Result<()> {
    let lengths = strings.iter().map(|text| text.chars().count());
    let (longest, options) = (lengths.fold(1, usize::max), SimpleFileOptions::default());
    start(zip, name, &format!("U{longest}"), &[strings.len()], options)?;
    strings.iter().try_for_each(|text| {
        let mut letters = Vec::from_iter(text.chars().map(u32::from));
        letters.resize(longest, 0);
        zip.write_all(bytemuck::cast_slice(&letters))
    })
}

fn start(
    zip: &mut ZipWriter<impl Write + Seek>,
    name: &str,
    kind: &str,
    shape: &[usize],
    options: SimpleFileOptions,
) -> io::Result<()> {
    zip.start_file(format!("{name}.npy"), options.large_file(true))?;
    let order = if cfg!(target_endian = "big") {
        '>'
    } else {
        '<'
    };
    let shape: String = shape.iter().map(|size| format!("{size}, ")).collect();
    let header =
        format!("{{'descr': '{order}{kind}', 'fortran_order': False, 'shape': ({shape}), }}");
    // The values start at byte 128, as NumPy's do.
    zip.write_all(b"\x93NUMPY\x01\0\x76\0")?;
    writeln!(zip, "{header:117}")
}
