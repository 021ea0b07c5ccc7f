//! MATLAB's files, up to version 7. Their arrays are under 2 GB, and are read whole.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::Path;

use matfile::{MatFile, NumericData};

use super::array::{Element, Kind, Layout, Member, choose};
use super::flat::Header;
use super::{Found, cars, format_of};
use crate::data::convert::{Sink, Stop};
use crate::data::{Cause, labels};

pub fn read(path: &Path, file: File, sink: &Sink) -> Result<Found, Stop> {
    let file = parse(file)?;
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

pub fn parse(mut stream: impl Read + Seek) -> Result<MatFile, Cause> {
    let mut head = Vec::new();
    (stream.by_ref().take(128).read_to_end(&mut head)).map_err(Cause::Io)?;
    format_of(&head, false)?;
    // The parser would stop at a variable that is cut short, and say nothing.
    if !is_whole(&mut stream, head.get(126) == Some(&b'M')).map_err(Cause::Io)? {
        return Err(Cause::damaged("a variable runs past its end"));
    }
    MatFile::parse(stream).map_err(|_| Cause::Matlab)
}

/// Whether each variable ends within the stream, which is then rewound.
fn is_whole(stream: &mut (impl Read + Seek), big_endian: bool) -> io::Result<bool> {
    let (all, mut end, mut length) = (stream.seek(SeekFrom::End(0))?, 128, [0; 4]);
    while end + 8 <= all {
        stream.seek(SeekFrom::Start(end + 4))?;
        stream.read_exact(&mut length)?;
        end += 8 + u64::from(match big_endian {
            true => u32::from_be_bytes(length),
            false => u32::from_le_bytes(length),
        });
    }
    stream.rewind().map(|()| end <= all)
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
