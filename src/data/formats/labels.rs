//! Turns a file's labels into factors.

use crate::data::{Cause, Factors, dsprites, shapes3d};

/// The names under which labels are looked for: dSprites' in npz and in HDF5, and 3DShapes'.
pub const KEYS: [&str; 3] = ["latents_classes", "latents/classes", "labels"];

/// Whether labels of these dimensions can be factors, as masks or pictures cannot.
pub fn is_table(dims: &[u64]) -> bool {
    matches!(dims, [_] | [_, _]) && !dims.contains(&0)
}

/// The factors of `count` images, from the table named `key`, with `values` in row-major order.
///
/// Labels that lie on an official grid get its names and indices, even if they cover only a part
/// of it. In any others, each column is a factor, indexed by the rank of its distinct values.
pub fn factors(key: &str, dims: &[u64], values: &[f64], count: usize) -> Result<Factors, Cause> {
    if dims[0] != count as u64 {
        return Err(Cause::Labels(format!(
            "have the shape {dims:?}, which is not a row for each of {count} images"
        )));
    }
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
        (_, 6) => {
            let without_colour = values.chunks(width).flat_map(|row| &row[1..]).copied();
            let ranges = dsprites::FACTORS.map(|(_, size)| (0.0, (size - 1) as f64));
            on_grid(without_colour, &dsprites::FACTORS, &ranges)
        }
        _ => None,
    };
    Ok(official.unwrap_or_else(|| by_rank(values, width)))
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

fn by_rank(values: &[f64], width: usize) -> Factors {
    let distinct = |column: usize| {
        let mut levels: Vec<f64> = values[column..].iter().step_by(width).copied().collect();
        levels.sort_unstable_by(f64::total_cmp);
        levels.dedup();
        levels
    };
    let levels: Vec<_> = (0..width).map(distinct).collect();
    let factors: Vec<_> = (0..width)
        .map(|k| (format!("label_{k}"), levels[k].len()))
        .collect();
    let ranks = values
        .iter()
        .zip(levels.iter().cycle())
        .map(|(value, levels)| levels.partition_point(|level| level < value));
    Factors::table(&factors, ranks.collect()).expect("a rank is below the number of levels")
}
