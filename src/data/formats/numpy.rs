//! NumPy's npy and npz, streamed. Other members of an archive, pickles among them, stay unopened.

use std::{
    fs::File,
    io::{BufReader, Read},
};

use npyz::{DType, NpyFile, NpyHeader, Order, TypeChar};
use num_traits::AsPrimitive;
use zip::ZipArchive;

use super::{BLOCK_BYTES, Contents, IMAGE_KEYS, Sink, labels};
use crate::data::{Cause, Factors};

pub fn read_npy(mut stream: impl Read, sink: &mut dyn Sink) -> Result<Contents, Cause> {
    let header = NpyHeader::from_reader(&mut stream).map_err(Cause::damaged)?;
    match header.dtype() {
        DType::Plain(kind) if (kind.type_char(), kind.size_field()) == (TypeChar::Uint, 1) => {}
        other => return Err(Cause::PixelType(other.descr())),
    }
    if header.order() == Order::Fortran {
        return Err(Cause::FortranOrder);
    }
    let contents = Contents::of_array(header.shape())?;

    // Reading on to the very end is also what makes an archive verify the member's checksum.
    let (expected, mut found) = (contents.bytes(), 0);
    sink.announce(expected);
    let mut block = Vec::with_capacity(BLOCK_BYTES);
    while found <= expected
        && stream
            .by_ref()
            .take(BLOCK_BYTES as u64)
            .read_to_end(&mut block)
            .map_err(Cause::damaged)?
            > 0
    {
        sink.write(&block)?;
        found += block.len();
        block.clear();
    }
    if found != expected {
        return Err(Cause::Damaged(format!(
            "{found} bytes of pixels where the header promises {expected}"
        )));
    }
    Ok(contents)
}

pub fn read_npz(file: File, sink: &mut dyn Sink) -> Result<Contents, Cause> {
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(Cause::damaged)?;
    let find = |key: &'static str| Some((key, archive.index_for_name(&format!("{key}.npy"))?));
    let labels = labels::KEYS.into_iter().find_map(find);
    let Some((_, images)) = IMAGE_KEYS.into_iter().find_map(find) else {
        let names = archive.file_names().flatten();
        return Err(Cause::no_images(
            names.map(|name| name.trim_end_matches(".npy").into()),
        ));
    };

    let mut contents = read_npy(archive.by_index(images).map_err(Cause::damaged)?, sink)?;
    if let Some((key, labels)) = labels {
        let member = archive.by_index(labels).map_err(Cause::damaged)?;
        contents.factors = read_factors(key, member, contents.count)?;
    }
    Ok(contents)
}

/// `None` if the labels are not a table of numbers.
fn read_factors(key: &str, mut member: impl Read, count: usize) -> Result<Option<Factors>, Cause> {
    let header = NpyHeader::from_reader(&mut member).map_err(Cause::damaged)?;
    let (DType::Plain(kind), true) = (header.dtype(), labels::is_table(header.shape())) else {
        return Ok(None);
    };
    let decode = match (kind.type_char(), kind.size_field()) {
        (TypeChar::Float, 8) => decode::<f64>,
        (TypeChar::Float, 4) => decode::<f32>,
        (TypeChar::Int, 8) => decode::<i64>,
        (TypeChar::Int, 4) => decode::<i32>,
        (TypeChar::Int, 2) => decode::<i16>,
        (TypeChar::Int, 1) => decode::<i8>,
        (TypeChar::Uint, 8) => decode::<u64>,
        (TypeChar::Uint, 4) => decode::<u32>,
        (TypeChar::Uint, 2) => decode::<u16>,
        (TypeChar::Uint, 1) => decode::<u8>,
        _ => return Ok(None),
    };
    let mut bytes = Vec::new();
    member.read_to_end(&mut bytes).map_err(Cause::damaged)?;
    let mut values = decode(NpyFile::with_header(header.clone(), &bytes))?;
    if let (Order::Fortran, &[rows, width]) = (header.order(), header.shape()) {
        let (rows, width) = (rows as usize, width as usize);
        values = (0..values.len())
            .map(|i| values[i % width * rows + i / width])
            .collect();
    }
    labels::factors(key, header.shape(), &values, count).map(Some)
}

fn decode<T: npyz::Deserialize + AsPrimitive<f64>>(
    array: NpyFile<&[u8]>,
) -> Result<Vec<f64>, Cause> {
    let numbers = array.data::<T>().map_err(Cause::damaged)?;
    numbers
        .map(|number| number.map(T::as_).map_err(Cause::damaged))
        .collect()
}
