//! HDF5, as h5py writes it.

use std::ops::Range;
use std::path::Path;

use rust_hdf5::{ByteOrder, DatatypeMessage as Type, H5Dataset, H5File};

use super::Found;
use super::array::{self, Element, Kind, Layout, Member, Values, choose};
use crate::data::convert::{Sink, Stop};
use crate::data::{Cause, labels, render};

pub fn read(path: &Path, sink: &Sink) -> Result<Found, Stop> {
    // Some file systems of clusters have no locks.
    let file = H5File::options()
        .best_effort_locking()
        .open(path)
        .map_err(Cause::from)?;
    let names = file.dataset_names().map_err(Cause::from)?;
    let members = Vec::from_iter(names.iter().map(|name| {
        Member {
            name: name.trim_start_matches('/').into(),
            dims: file
                .dataset(name)
                .and_then(|array| array.shape())
                .unwrap_or_default(),
        }
    }));
    let chosen = choose(&members, sink.options)?;
    let images = file.dataset(&chosen.name).map_err(Cause::from)?;
    let element = element(&images.datatype().map_err(Cause::from)?)?;
    let layout = Layout::new(&chosen.dims, false, sink.options)?;
    let found = labels::in_file(&members, chosen, &layout, sink.options, |name| {
        let table = file.dataset(name)?;
        let Ok(element) = self::element(&table.datatype()?) else {
            return Ok(None);
        };
        let whole = Vec::from_iter(table.shape()?.iter().map(|&size| 0..size as usize));
        Ok(Some(
            element.decode(&bytes(&table, element, &whole)?, |number| number),
        ))
    })?;

    let mut chunk = layout.dims.clone();
    match (images.chunk_dims(), layout.images) {
        (Some(stored), _) => chunk = stored.iter().map(|&extent| extent as usize).collect(),
        (None, Some(0)) => chunk[0] = 1,
        (None, _) => {}
    }
    array::convert(
        &layout,
        element,
        &chunk,
        false,
        sink,
        |ranges| -> Result<Values, Cause> { Ok(element.values(bytes(&images, element, ranges)?)) },
    )?;
    let rendered = file
        .attr_string(render::ATTRIBUTE)
        .is_ok_and(|mark| mark == render::MARK);
    Ok(Found { rendered, ..found })
}

/// The type of what [`bytes`] gives, which is in this machine's byte order.
fn element(stored: &Type) -> Result<Element, Cause> {
    let new = |kind, size: &u32| Element::new(kind, *size as usize, cfg!(target_endian = "big"));
    match stored {
        Type::FixedPoint {
            size, signed: true, ..
        } => new(Kind::Signed, size),
        Type::FixedPoint { size, .. } => new(Kind::Unsigned, size),
        Type::FloatingPoint {
            size, byte_order, ..
        } if *byte_order != ByteOrder::Vax && stored.ieee_format().is_some() => {
            new(Kind::Float, size)
        }
        // h5py's booleans.
        Type::Enum { base, members }
            if members.len() == 2 && matches!(**base, Type::FixedPoint { size: 1, .. }) =>
        {
            new(Kind::Unsigned, &1)
        }
        _ => None,
    }
    .ok_or_else(|| Cause::PixelType(stored.to_string()))
}

fn bytes(array: &H5Dataset, element: Element, ranges: &[Range<usize>]) -> Result<Vec<u8>, Cause> {
    let extents = ranges
        .iter()
        .map(|axis| (axis.start as u64, axis.len() as u64));
    let (start, count): (Vec<_>, Vec<_>) = extents.unzip();
    Ok(match element.size {
        1 => array.read_slice(&start, &count)?,
        2 => bytemuck::cast_slice(&array.read_slice::<u16>(&start, &count)?).to_vec(),
        4 => bytemuck::cast_slice(&array.read_slice::<u32>(&start, &count)?).to_vec(),
        _ => bytemuck::cast_slice(&array.read_slice::<u64>(&start, &count)?).to_vec(),
    })
}
