//! Turns labels into factors: those in a file, in the names of pictures, and in a table beside them.

mod beside;
mod column;
mod table;

use unicode_normalization::UnicodeNormalization;

use super::formats::{Found, Layout, Member};
use super::{Cause, FactorSource, Factors, Options, dsprites, shapes3d};
pub use beside::{Beside, Side};

/// The names of labels that must fit the images: dSprites' in npz and in HDF5, and 3DShapes'.
pub const KEYS: [&str; 3] = ["latents_classes", "latents/classes", "labels"];

/// Names that are taken for labels if they have a row for each image.
pub const OTHER_KEYS: [&str; 4] = ["factors", "latents_values", "label", "y"];

/// The factors in a file of arrays, or a note on what gave none. `read` gives a table's numbers by
/// rows, or `None` if it has none.
pub fn in_file(
    members: &[Member],
    images: &Member,
    layout: &Layout,
    options: &Options,
    mut read: impl FnMut(&str) -> Result<Option<Vec<f64>>, Cause>,
) -> Result<Found, Cause> {
    if !matches!(options.factors, FactorSource::Auto | FactorSource::Own) {
        return Ok(Found::default());
    }
    // Masks or pictures cannot be factors.
    let is_table = |member: &&Member| matches!(member.dims[..], [(1..)] | [(1..), (1..)]);
    let table = |key: &str| {
        members
            .iter()
            .filter(is_table)
            .find(|member| member.name == key)
    };
    let fits = |member: &&Member| expect_rows(&member.dims, layout.count).is_ok();
    // As `y_train` belongs to `x_train`.
    let paired = [
        ("images", "labels"),
        ("x_", "y_"),
        ("X_", "y_"),
        ("_x", "_y"),
    ]
    .map(|(x, y)| images.name.replace(x, y));
    let usual = KEYS.into_iter().find_map(table);
    let other = paired
        .iter()
        .map(String::as_str)
        .chain(OTHER_KEYS)
        .filter_map(table)
        .find(fits);
    let found = if images.name.starts_with("im") {
        usual.or(other)
    } else {
        other.or(usual)
    };
    let factors = match found {
        Some(Member { name, dims }) => {
            expect_rows(dims, layout.count)?;
            let factors = read(name)?.map(|values| of_numbers(name, &values, layout.count));
            // Under any other name, numbers that cannot be factors were not meant to be.
            factors
                .filter(|factors| factors.is_ok() || KEYS.contains(&&**name))
                .transpose()?
        }
        None => mpi3d(layout),
    };
    let others = members
        .iter()
        .filter(|member| member.dims.len() < 3 && member.name != images.name);
    let others =
        Vec::from_iter(others.take(10).map(|member| format!("`{}`", member.name))).join(", ");
    let note = format!(
        "No factors come from its {others}; they need the name `labels`, and a row of numbers for each image"
    );
    Ok(Found {
        notes: Vec::from_iter((factors.is_none() && !others.is_empty()).then_some(note)),
        factors,
        ..Found::default()
    })
}

fn expect_rows(dims: &[u64], count: usize) -> Result<(), Cause> {
    match dims {
        [rows] | [rows, (1..)] if *rows == count as u64 => Ok(()),
        _ => Err(Cause::Labels(format!(
            "have the shape {dims:?}, which is not a row for each of {count} images"
        ))),
    }
}

/// MPI3D has no labels, and is known by its size. Some of its editions have four colours and shapes.
fn mpi3d(layout: &Layout) -> Option<Factors> {
    let kinds = match (layout.count, layout.shape.bytes()) {
        (1_036_800, 12_288) => 6,
        (460_800, 12_288) => 4,
        _ => return None,
    };
    let names = [
        "colour",
        "shape",
        "size",
        "camera_height",
        "background",
        "horizontal_axis",
        "vertical_axis",
    ];
    Some(Factors::grid(&Vec::from_iter(
        names.into_iter().zip([kinds, kinds, 2, 3, 3, 40, 40]),
    )))
}

/// The factors of `count` images, from the table named `key`, with `values` in row-major order.
///
/// Labels that lie on an official grid get its names and indices, even if they cover only a part
/// of it. In any others, each column is a factor, indexed by the rank of its distinct values.
fn of_numbers(key: &str, values: &[f64], count: usize) -> Result<Factors, Cause> {
    if !values.iter().all(|value| value.is_finite()) {
        return Err(Cause::Labels("include NaN or infinity".into()));
    }
    let width = values.len() / count;
    let official = match (key, width) {
        ("labels", 6) => on_grid(
            values.iter().copied(),
            &shapes3d::FACTORS,
            &shapes3d::RANGES,
        ),
        ("latents_classes" | "latents/classes", 6) => {
            let without_colour = values.chunks(width).flat_map(|row| &row[1..]).copied();
            let ranges = dsprites::FACTORS.map(|(_, size)| (0.0, (size - 1) as f64));
            on_grid(without_colour, &dsprites::FACTORS, &ranges)
        }
        _ => None,
    };
    Ok(official.unwrap_or_else(|| of_values("label", width, values)))
}

/// Factors named `{stem}_0`, …, from whole rows of `width` finite numbers. Each is indexed by rank.
/// Fractions that differ by less than a millionth of their factor's range are one value.
pub fn of_values(stem: &str, width: usize, values: &[f64]) -> Factors {
    let column = |k: usize| {
        let column = Vec::from_iter(values.iter().skip(k).step_by(width).copied());
        let end = |pick: fn(f64, f64) -> f64| column.iter().copied().reduce(pick).unwrap_or(0.0);
        let rounding = match column.iter().any(|x| x.fract() != 0.0) {
            true => 1e-6 * (end(f64::max) - end(f64::min)),
            false => 0.0,
        };
        let ranks = ranks_by(&column, |level, next| next - level <= rounding);
        (format!("{stem}_{k}"), ranks)
    };
    of_columns((0..width).map(column).collect())
}

/// `None` unless every value is one of those spaced evenly over its factor's range.
fn on_grid(
    values: impl Iterator<Item = f64>,
    factors: &[(&str, usize)],
    ranges: &[(f64, f64)],
) -> Option<Factors> {
    let axes = factors.iter().zip(ranges).cycle();
    let indices = values.zip(axes).map(|(value, ((_, size), (first, last)))| {
        let position = (value - first) / (last - first) * (size - 1) as f64;
        let index = position.round() as usize;
        ((position - index as f64).abs() < 1e-3).then_some(index)
    });
    Factors::table(factors, indices.collect::<Option<_>>()?).ok()
}

/// What the paths of pictures say: 3DChairs' views, or else the folder that each is in.
pub fn in_names(names: &[Box<str>]) -> Option<Factors> {
    fn view(name: &str) -> Option<[&str; 3]> {
        let (chair, file) = name.split_once("renders/image_")?;
        let mut parts = file.split('_').skip(1);
        Some([
            chair,
            parts.next()?.strip_prefix('p')?,
            parts.next()?.strip_prefix('t')?,
        ])
    }
    if let Some(views) = names
        .iter()
        .map(|name| view(name))
        .collect::<Option<Vec<_>>>()
    {
        let column = |(k, name): (usize, &str)| {
            (
                name.into(),
                ranks(&Vec::from_iter(views.iter().map(|view| view[k]))),
            )
        };
        return Some(of_columns(
            ["chair", "elevation", "azimuth"]
                .into_iter()
                .enumerate()
                .map(column)
                .collect(),
        ));
    }
    let folders = Vec::from_iter(
        names
            .iter()
            .map(|name| name.rsplit_once('/').map_or("", |(folder, _)| folder)),
    );
    let several = folders.iter().any(|folder| *folder != folders[0]);
    several.then(|| of_columns(vec![("folder".into(), ranks(&folders))]))
}

/// Each value's place among the distinct values, none of which may be NaN.
fn ranks<T: PartialOrd + Clone>(values: &[T]) -> Vec<u32> {
    ranks_by(values, T::eq)
}

/// As [`ranks`], where `same` says whether a level and a value above it count as one.
fn ranks_by<T: PartialOrd + Clone>(values: &[T], same: impl Fn(&T, &T) -> bool) -> Vec<u32> {
    let mut levels = values.to_vec();
    levels.sort_unstable_by(|a, b| a.partial_cmp(b).expect("no value is NaN"));
    levels.dedup_by(|next, level| same(level, next));
    values
        .iter()
        .map(|value| levels.partition_point(|level| level <= value) as u32 - 1)
        .collect()
}

/// Text without its case, and with one spelling of each accent: macOS stores "é" as two characters.
fn folded(text: &str) -> String {
    text.to_lowercase().nfd().collect()
}

/// From one or more named columns of ranks.
fn of_columns(columns: Vec<(String, Vec<u32>)>) -> Factors {
    let size = |ranks: &[u32]| ranks.iter().max().map_or(0, |&last| last as usize + 1);
    let factors = Vec::from_iter(columns.iter().map(|(name, ranks)| (name, size(ranks))));
    let mut rows = Vec::with_capacity(columns[0].1.len() * columns.len());
    for row in 0..columns[0].1.len() {
        rows.extend(columns.iter().map(|(_, ranks)| ranks[row] as usize));
    }
    Factors::table(&factors, rows).expect("a rank is below the number of levels")
}
