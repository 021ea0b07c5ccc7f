//! One pair in both orders: the fourth and the fifth figure of Dehdarirad et al.

use super::draw::{Map, Mark, Pen, Row, Scale, Sheet, Tile};
use super::page::{Figure, Page};
use super::pictures::image_name;
use super::sample::{Sample, squared_norms};
use crate::Error;
use crate::diagnostics::Diagnosis;
use crate::export::Table;
use crate::words::short;

/// The values that both latents go through together.
pub const AMOUNTS: [f64; 11] = [-2.0, -1.5, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0];
/// No scale of differences ends below this, so that what no eye could see is not shown as bright.
pub const FAINTEST: f64 = 0.02;
const PENS: [Pen; 2] = [Pen::new("#00c8ff", "none"), Pen::new("#ff3b1e", "3 2")];
/// A pixel starts to count as the shape at this distance from the background, and fully at this.
const CONTRAST: [f32; 2] = [0.2, 0.5];
/// A patch clear of the picture's sides counts as this many times its size.
const INSIDE_WEIGHT: usize = 8;

/// Images have a plain ground if this share of their pixels is within this many levels of it. About
/// 0.08 of photographs' are, 0.3 to 0.4 of 3DShapes', and 0.8 of MNIST's.
const PLAIN: (f64, u8) = (0.2, 4);
/// The images that this is judged on.
const JUDGED: usize = 16;

/// How many levels each pixel is from the ground. That is taken to be each row's median colour,
/// which suits a plain ground and a horizon alike.
fn gaps(tile: &Tile) -> impl Iterator<Item = u8> {
    let width = tile.size().0;
    tile.pixels.chunks(width).flat_map(move |row| {
        let ground = [0, 1, 2].map(|channel| {
            let mut values: Vec<_> = row.iter().map(|pixel| pixel[channel]).collect();
            *values.select_nth_unstable(width / 2).1
        });
        row.iter().map(move |pixel| {
            (0..3)
                .map(|k| pixel[k].abs_diff(ground[k]))
                .fold(0, u8::max)
        })
    })
}

/// Whether the images are shapes on a ground. In others, [`shape`] would mark mere texture.
fn have_shapes(tiles: &[Tile]) -> bool {
    let all = Vec::from_iter(tiles.iter().flat_map(gaps));
    all.iter().filter(|&&gap| gap <= PLAIN.1).count() as f64 >= PLAIN.0 * all.len() as f64
}

/// How surely each pixel is part of the shape.
fn shape(tile: &Tile) -> Map {
    let sureness = |gap| (f32::from(gap) / 255.0 - CONTRAST[0]) / (CONTRAST[1] - CONTRAST[0]);
    Map {
        width: tile.size().0,
        values: gaps(tile)
            .map(|gap| sureness(gap).clamp(0.0, 1.0))
            .collect(),
    }
}

/// Only the largest solid patch of a shape, without the thin lines and specks that a scene has too.
fn largest_patch(shape: &Map) -> Map {
    let (width, count) = (shape.width, shape.values.len());
    let around = |k: usize| {
        let (x, up) = (k % width, k.checked_sub(width));
        let across = [(x > 0).then(|| k - 1), (x + 1 < width).then_some(k + 1)];
        across
            .into_iter()
            .chain([up, Some(k + width).filter(|&k| k < count)])
            .flatten()
    };
    let solid = |k: usize| around(k).chain([k]).all(|k| shape.values[k] > 0.5);
    // A patch that reaches a side is more often a wall that is lit unevenly than an object.
    let weight = |patch: &Vec<usize>| {
        let at_side = patch
            .iter()
            .any(|k| k % width == 0 || k % width == width - 1);
        patch.len() * if at_side { 1 } else { INSIDE_WEIGHT }
    };
    let (mut free, mut largest) = (Vec::from_iter((0..count).map(solid)), Vec::new());
    for seed in 0..count {
        let mut patch = Vec::from_iter(std::mem::take(&mut free[seed]).then_some(seed));
        let mut done = 0;
        while let Some(&k) = patch.get(done) {
            patch.extend(around(k).filter(|&k| std::mem::take(&mut free[k])));
            done += 1;
        }
        largest = std::cmp::max_by_key(patch, largest, weight);
    }
    if largest.is_empty() {
        return shape.clone();
    }
    // Two steps outward give back the patch's rim and its corners.
    let mut values = vec![0.0; count];
    let near = largest.into_iter().flat_map(around);
    near.flat_map(|k| around(k).chain([k]))
        .for_each(|k| values[k] = shape.values[k]);
    Map { width, values }
}

/// A shape's centroid and main axis, in pixels from the top left corner.
#[derive(Clone, Copy)]
struct Pose {
    x: f64,
    y: f64,
    /// In radians, from the right toward the bottom.
    angle: f64,
    /// The standard deviation along the axis.
    spread: f64,
}

impl Pose {
    /// `None` if the shape has less than a pixel.
    fn of(shape: &Map) -> Option<Self> {
        let mass: f64 = shape.values.iter().map(|&x| f64::from(x)).sum();
        let mean = |of: &dyn Fn(f64, f64) -> f64| {
            let weighted = shape.values.iter().enumerate().map(|(k, &weight)| {
                let [x, y] = [k % shape.width, k / shape.width].map(|place| place as f64 + 0.5);
                f64::from(weight) * of(x, y)
            });
            weighted.sum::<f64>() / mass
        };
        let (x, y) = (mean(&|x, _| x), mean(&|_, y| y));
        let (xx, yy) = (mean(&|a, _| (a - x).powi(2)), mean(&|_, b| (b - y).powi(2)));
        let xy = mean(&|a, b| (a - x) * (b - y));
        (mass >= 1.0).then(|| Self {
            x,
            y,
            angle: 0.5 * (2.0 * xy).atan2(xx - yy),
            spread: (xx.midpoint(yy) + xx.midpoint(-yy).hypot(xy)).sqrt(),
        })
    }

    fn mark(self, tile: &Tile, pen: Pen) -> Mark {
        let [width, height] = <[usize; 2]>::from(tile.size()).map(|size| size as f64);
        let (sin, cos) = self.angle.sin_cos();
        Mark {
            centre: (self.x / width, self.y / height),
            reach: (
                2.0 * self.spread * cos / width,
                2.0 * self.spread * sin / height,
            ),
            pen,
        }
    }
}

/// Yellow where both shapes are, cyan where only the first is, and red where only the second is.
fn overlay(first: &Map, second: &Map) -> Tile {
    let colours = first.values.iter().zip(&second.values).map(|(&a, &b)| {
        let both = a.min(b);
        let (a, b) = (a - both, b - both);
        let mixed = [
            both + 0.9 * b,
            0.92 * both + 0.72 * a + 0.1 * b,
            0.2 * both + a,
        ];
        mixed.map(|x| (255.0 * x) as u8)
    });
    Tile::of_colours(first.width, colours)
}

/// The share of two shapes' union that lies in both; `None` if there is no shape.
fn agreement(first: &Map, second: &Map) -> Option<f32> {
    let sum = |of: fn(f32, f32) -> f32| {
        let pixels = first.values.iter().zip(&second.values);
        pixels.map(|(&a, &b)| of(a, b)).sum::<f32>()
    };
    (sum(f32::max) >= 1.0).then(|| sum(f32::min) / sum(f32::max))
}

fn sheet(rows: Vec<Row>) -> Sheet {
    let head = |amount: f64| amount.to_string().replace('-', "−");
    Sheet {
        corner: "a = b =",
        heads: AMOUNTS.map(head).into(),
        rows,
        apart: None,
    }
}

pub fn section(page: &mut Page, sample: &mut Sample, found: &Diagnosis) -> Result<String, Error> {
    let judged = Vec::from_iter(sample.indices.iter().copied().take(JUDGED));
    let shapes = have_shapes(&sample.reconstruct(sample.data, &judged)?.inputs);
    let mut html = sweep(page, sample, found, shapes)?;
    if shapes {
        html += &overlays(page, sample, found)?;
    }
    Ok(html)
}

fn sweep(
    page: &mut Page,
    sample: &mut Sample,
    found: &Diagnosis,
    has_shapes: bool,
) -> Result<String, Error> {
    let (pair, index) = (found.ranked()[0], sample.indices[0]);
    let start = sample.model.start(sample.data, index)?;
    let [ab, ba, distances] = sample.model.both_orders(&start, pair, &AMOUNTS)?;
    let (orders, maps) = (
        [ab, ba].map(|images| Tile::all(&images)),
        Map::all(&distances),
    );
    let deltas: Vec<_> = squared_norms(&distances).map(f64::sqrt).collect();
    let (mut poses, mut numbers) = (Row::new("centroid, axis", Vec::new()), Vec::new());
    for (column, amount) in AMOUNTS.into_iter().enumerate() {
        let shapes = orders
            .each_ref()
            .map(|tiles| largest_patch(&shape(&tiles[column])));
        let both = shapes[0].values.iter().zip(&shapes[1].values);
        let tile = Tile::of_colours(
            shapes[0].width,
            both.map(|(a, b)| [(45.0 * (a + b)) as u8; 3]),
        );
        for ((order, shape), pen) in ["ab", "ba"].into_iter().zip(&shapes).zip(PENS) {
            let pose = Pose::of(shape).filter(|_| has_shapes);
            poses
                .marks
                .extend(pose.map(|pose| (column, pose.mark(&tile, pen))));
            let [x, y, angle] =
                [0, 1, 2].map(|k| pose.map(|p| [p.x, p.y, p.angle.to_degrees()][k]));
            numbers.push((
                index,
                pair.i,
                pair.j,
                amount,
                deltas[column],
                order,
                x,
                y,
                angle,
            ));
        }
        poses.tiles.push(tile);
    }
    let ([ab, ba], scale) = (orders, Scale::distances(Map::largest(&maps).max(FAINTEST)));
    let mut rows = vec![
        Row::new("ab", ab),
        Row::new("ba", ba),
        Row::of_maps("|ab − ba|", &maps, scale).noted(deltas.into_iter().map(short)),
    ];
    let mut last_row = "";
    if has_shapes {
        rows.push(poses);
        last_row = " The last row has each shape's centroid and main axis: solid cyan for ab, dashed red for ba. \
            The shape is the largest patch that stands out from its rows' median colours, by preference one clear of the sides.";
    }
    Ok(page.figure(Figure {
        name: "order",
        title: "The pair with the largest order swap",
        caption: &format!(
            "Latents a = {} and b = {} act on {} in both orders, each by the amount above; \
             ab is the product of their group elements, so b acts first. The difference shows each pixel's \
             largest channel, and under it is the norm over all, Δ.{last_row}",
            pair.i, pair.j, image_name(sample.data, index)
        ),
        canvas: sheet(rows).draw(),
        numbers: Table::new("image a b amount delta order centroid_x centroid_y axis_degrees", numbers),
    }))
}

/// The two pairs with the largest Δ, and the one with the least among those like the first.
fn overlays(page: &mut Page, sample: &mut Sample, found: &Diagnosis) -> Result<String, Error> {
    let (mut pairs, index) = (found.ranked(), sample.indices[0]);
    let start = sample.model.start(sample.data, index)?;
    let collapsed = pairs[0].collapsed;
    pairs.retain(|pair| pair.collapsed == collapsed);
    pairs.drain(pairs.len().min(3) - 1..pairs.len() - 1);
    let (mut rows, mut numbers) = (Vec::new(), Vec::new());
    for pair in pairs {
        let [ab, ba, _] = sample.model.both_orders(&start, pair, &AMOUNTS)?;
        let name = format!(
            "a = {}, b = {}\nmean Δ {}",
            pair.i,
            pair.j,
            short(pair.delta)
        );
        let mut row = Row::new(&name, Vec::new());
        for ((ab, ba), amount) in Tile::all(&ab).iter().zip(Tile::all(&ba)).zip(AMOUNTS) {
            let (ab, ba) = (shape(ab), shape(&ba));
            let share = agreement(&ab, &ba);
            row.tiles.push(overlay(&ab, &ba));
            row.notes
                .push(share.map_or("none".into(), |share| format!("{:.0}%", 100.0 * share)));
            numbers.push((index, pair.i, pair.j, amount, share));
        }
        rows.push(row);
    }
    Ok(page.figure(Figure {
        name: "overlay",
        title: "Both orders, overlaid",
        caption: "What stands out from its row's median colour is yellow where ab and ba agree, cyan where only ab has it, and red where \
            only ba does. Under each is their intersection over their union. The rows are the pairs \
            with the largest mean Δ and, last, the pair with the least.",
        canvas: sheet(rows).draw(),
        numbers: Table::new("image a b amount intersection_over_union", numbers),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_texture_has_no_shapes_and_a_square_on_a_ground_has() {
        let tile = |grey: fn(usize) -> u8| Tile::of_colours(16, (0..256).map(|k| [grey(k); 3]));
        assert!(!have_shapes(&[tile(|k| (k * 37) as u8)]));
        assert!(have_shapes(&[tile(
            |k| 200 * u8::from(k % 16 < 6 && k < 96)
        )]));
    }

    #[test]
    fn a_bar_before_a_horizon_has_its_centroid_and_its_slope() {
        let colour = |k: usize| match (k % 24, k / 24) {
            (9..12, 3..10) | (18.., 6) => [255, 0, 0],
            (0..5, y) if (8..15).contains(&y) => [255, 0, 0],
            (_, 0..7) => [0, 200, 255],
            _ => [0, 90, 0],
        };
        let scene = shape(&Tile::of_colours(24, (0..24 * 16).map(colour)));
        let pose = Pose::of(&largest_patch(&scene)).unwrap();
        let found = [pose.x, pose.y, pose.angle.to_degrees().abs(), pose.spread];
        for (found, exact) in found.into_iter().zip([10.5, 6.5, 90.0, 2.0]) {
            assert!((found - exact).abs() < 1e-12, "{found}, not {exact}");
        }
    }
}
