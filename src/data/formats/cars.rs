//! Cars3D: a MATLAB file for each car, with its views from every azimuth and elevation.

use std::io::Cursor;

use matfile::{MatFile, NumericData};

use super::array::first_failure;
use super::collection::{Collection, file_name};
use super::{Found, guarded, matlab};
use crate::data::convert::{Image, Samples, Sink, Stop};
use crate::data::{Cause, Factors, ImageShape};

const ELEVATIONS: usize = 4;
const AZIMUTHS: usize = 24;

pub fn is_car(name: &str) -> bool {
    let name = file_name(name);
    name.starts_with("car_") && name.ends_with("_mesh.mat")
}

/// The shape of a view, and the values: row, column, channel, azimuth, elevation, the first fastest.
pub fn views(file: &MatFile) -> Result<(ImageShape, &[u8]), Cause> {
    match file
        .find_by_name("im")
        .map(|array| (&array.size()[..], array.data()))
    {
        Some((
            &[height @ (1..), width @ (1..), 3, AZIMUTHS, ELEVATIONS],
            NumericData::UInt8 { real, .. },
        )) => Ok((
            ImageShape {
                height,
                width,
                channels: 3,
            },
            real,
        )),
        _ => Err(Cause::NoImages(
            "it has no array `im` of bytes, shaped H×W×3×24×4".into(),
        )),
    }
}

pub fn read(collection: &Collection, sink: &Sink) -> Result<Found, Stop> {
    let (cars, notes) = listed(collection)?;
    sink.expect(ELEVATIONS * AZIMUTHS * cars.len(), false);
    first_failure(cars.iter().enumerate(), |(car, &member)| {
        let blame = |cause| collection.blame(member, cause);
        let file =
            guarded(|| matlab::parse(Cursor::new(collection.read(member)?))).map_err(blame)?;
        let (shape, values) = views(&file).map_err(blame)?;
        let area = shape.height * shape.width;
        values
            .chunks_exact(shape.bytes())
            .enumerate()
            .try_for_each(|(view, planes)| {
                let rows = (0..shape.height).flat_map(|row| (row..area).step_by(shape.height));
                let pixels = Vec::from_iter(
                    rows.map(|at| [0, 1, 2].map(|channel| planes[channel * area + at])),
                );
                let samples = Samples::Bytes(pixels.into_flattened().into());
                sink.put(
                    view * cars.len() + car,
                    [Image::new(shape, samples, Some(255.0))],
                )
            })
    })?;
    let factors = [
        ("elevation", ELEVATIONS),
        ("azimuth", AZIMUTHS),
        ("object", cars.len()),
    ];
    Ok(Found {
        factors: Some(Factors::grid(&factors)),
        notes,
        ..Found::default()
    })
}

/// The cars in the order of the `list.txt` beside them, or else of their names.
fn listed(collection: &Collection) -> Result<(Vec<usize>, Vec<String>), Cause> {
    let names = &collection.names;
    let cars = Vec::from_iter(
        (0..names.len()).filter(|&member| names.len() == 1 || is_car(&names[member])),
    );
    let first = &names[cars[0]];
    let folder = &first[..first.len() - file_name(first).len()];
    let find = |name: &str| {
        names
            .iter()
            .position(|member| member.strip_prefix(folder) == Some(name))
    };
    let Some(list) = find("list.txt") else {
        return Ok((cars, Vec::new()));
    };
    let bytes = collection.read(list)?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let member = |car: &str| {
        let car = format!("{}.mat", car.trim_end_matches(".mat"));
        find(&car).ok_or_else(|| Cause::Damaged(format!("list.txt names {car}, which is missing")))
    };
    let listed: Vec<_> = text
        .split_whitespace()
        .map(member)
        .collect::<Result<_, _>>()?;
    if listed.is_empty() {
        return Err(Cause::damaged("list.txt is empty"));
    }
    let unlisted = cars.iter().filter(|car| !listed.contains(car)).count();
    let note = (unlisted > 0)
        .then(|| format!("Left out {unlisted} of the cars, which list.txt does not name"));
    Ok((listed, Vec::from_iter(note)))
}
