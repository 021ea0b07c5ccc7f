//! MATLAB's files, up to version 7. Their arrays are under 2 GB, and are read whole.

use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;

use matfile::{MatFile, NumericData};

use super::array::{Element, Kind, Layout, Member, choose};
use super::flat::Header;
use super::{Found, cars, format_of};
use crate::data::convert::{Sink, Stop};
use crate::data::{Cause, labels};

pub fn read(path: &Path, mut file: File, sink: &Sink) -> Result<Found, Stop> {
    let mut contents = Vec::new();
    file.read_to_end(&mut contents).map_err(Cause::Io)?;
    let file = parse(&contents)?;
    drop(contents);
    if sink.options.data_key.is_none() && cars::views(&file).is_ok() {
        return cars::read(&super::Collection::single(path), sink);
    }
    let members = Vec::from_iter(file.arrays().iter().map(|array| Member {
        name: array.name().into(),
        dims: match array.size()[..] {
            // MATLAB has no flat arrays, and SciPy saves one as a row.
            [1, length] => vec![length as u64],
            ref sizes => sizes.iter().map(|&size| size as u64).collect(),
        },
    }));
    let images = choose(&members, sink.options)?;
    let layout = Layout::new(&images.dims, true, sink.options)?;
    let found = labels::in_file(&members, images, &layout, sink.options, |name| {
        let (header, bytes) = array(&file, name)?;
        header.table(bytes).map(Some)
    })?;
    let (header, bytes) = array(&file, &images.name)?;
    header.convert(Cursor::new(bytes), sink)?;
    Ok(found)
}

pub fn parse(contents: &[u8]) -> Result<MatFile, Cause> {
    format_of(contents, false)?;
    // The parser would stop at a variable that is cut short, and say nothing.
    let big_endian = contents.get(126) == Some(&b'M');
    let mut end = 128;
    while let Some(&length) = contents.get(end + 4..).and_then(<[u8]>::first_chunk) {
        end += 8 + if big_endian {
            u32::from_be_bytes(length)
        } else {
            u32::from_le_bytes(length)
        } as usize;
    }
    if end > contents.len() {
        return Err(Cause::damaged("a variable runs past its end"));
    }
    MatFile::parse(contents).map_err(|_| Cause::Matlab)
}

fn array<'a>(file: &'a MatFile, name: &str) -> Result<(Header, &'a [u8]), Cause> {
    let array = file
        .find_by_name(name)
        .expect("the name is one of the file's");
    macro_rules! plain {
        ($($variant:ident: $kind:ident $size:literal),*) => {
            match array.data() {
                $(NumericData::$variant { real, imag: None } => (Kind::$kind, $size, bytemuck::cast_slice(real)),)*
                _ => return Err(Cause::PixelType("complex".into())),
            }
        };
    }
    let (kind, size, bytes) = plain!(
        UInt8: Unsigned 1, UInt16: Unsigned 2, UInt32: Unsigned 4, UInt64: Unsigned 8,
        Int8: Signed 1, Int16: Signed 2, Int32: Signed 4, Int64: Signed 8,
        Single: Float 4, Double: Float 8
    );
    let header = Header {
        dims: array.size().iter().map(|&size| size as u64).collect(),
        element: Element::new(kind, size, cfg!(target_endian = "big")).expect("such numbers exist"),
        column_major: true,
    };
    Ok((header, bytes))
}
