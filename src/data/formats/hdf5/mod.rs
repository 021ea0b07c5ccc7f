//! HDF5, as h5py writes it.

mod sources;

use std::ops::Range;
use std::path::Path;

use rust_hdf5::{ByteOrder, DatatypeMessage as Type, H5Dataset, H5File};

use super::Found;
use super::array::{self, Element, IMAGE_KEYS, Kind, Layout, Member, Values, choose};
use crate::data::convert::{Sink, Stop};
use crate::data::{Cause, Options, labels, render};

fn open(path: &Path) -> Result<H5File, Cause> {
    // Some file systems of clusters have no locks.
    Ok(H5File::options().best_effort_locking().open(path)?)
}

/// The file's arrays. HDF5 lists each under one of its names and passes links over, so the names
/// that mean something here are also asked for.
fn members(file: &H5File, options: &Options) -> Result<Vec<Member>, Cause> {
    let listed = file.dataset_names()?;
    let mut names = Vec::from_iter(listed.iter().map(|name| name.trim_start_matches('/')));
    let given = options.data_key.as_deref();
    let given = given.map(|key| key.trim_start_matches('/'));
    let usual = [&IMAGE_KEYS[..], &labels::KEYS, &labels::OTHER_KEYS].concat();
    for name in usual.into_iter().chain(given) {
        if !names.contains(&name) && file.dataset(name).is_ok() {
            names.push(name);
        }
    }
    let member = |name: &str| Member {
        name: name.into(),
        dims: file
            .dataset(name)
            .and_then(|array| array.shape())
            .unwrap_or_default(),
    };
    Ok(names.into_iter().map(member).collect())
}

/// The name of the array of images, its layout and its labels. No pixel is read.
pub fn survey(path: &Path, options: &Options) -> Result<(String, Layout, Found), Cause> {
    let file = &open(path)?;
    let members = members(file, options)?;
    let chosen = choose(&members, options)?;
    let layout = Layout::new(&chosen.dims, false, options)?;
    let found = labels::in_file(&members, chosen, &layout, options, |name| {
        let table = file.dataset(name)?;
        let Ok(element) = element(&table.datatype()?) else {
            return Ok(None);
        };
        sources::expect_all(&table, path, name).map_err(Cause::Labels)?;
        let whole = Vec::from_iter(table.shape()?.iter().map(|&size| 0..size as usize));
        Ok(Some(
            element.decode(&bytes(&table, element, &whole)?, |number| number),
        ))
    })?;
    let mark = file.attr_string(render::ATTRIBUTE);
    let rendered = mark.is_ok_and(|mark| mark == render::MARK);
    Ok((chosen.name.clone(), layout, Found { rendered, ..found }))
}

pub fn read(path: &Path, sink: &Sink) -> Result<Found, Stop> {
    let (name, layout, found) = survey(path, sink.options)?;
    let images = open(path)?.dataset(&name).map_err(Cause::from)?;
    let whole = sources::expect_all(&images, path, &name);
    whole.map_err(|problem| Cause::NoImages(format!("its images {problem}")))?;
    let element = element(&images.datatype().map_err(Cause::from)?)?;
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
    Ok(found)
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
        Type::Enum { base, .. } => element(base).ok(),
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
