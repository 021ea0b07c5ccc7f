//! A renderer for look-alikes of DeepMind's 3DShapes
//! (<https://github.com/google-deepmind/3d-shapes>).
//!
//! Scale, shape and orientation decide what each pixel sees and how it is lit; the three hues only
//! colour it. So each of the 480 views is ray-cast once, into layers, and an image is a blend.

mod geometry;
mod scene;

use std::{array, sync::OnceLock};

use super::{Dataset, Factors, ImageShape};
use scene::{LAYERS, Scene};

const SIDE: usize = 64;

/// The official factors.
pub(super) const FACTORS: [(&str, usize); 6] = [
    ("floor_hue", 10),
    ("wall_hue", 10),
    ("object_hue", 10),
    ("scale", 8),
    ("shape", 4),
    ("orientation", 15),
];

/// The first and last of each factor's evenly spaced values. The orientation is in degrees.
pub(super) const RANGES: [(f64, f64); 6] = [
    (0.0, 0.9),
    (0.0, 0.9),
    (0.0, 0.9),
    (0.75, 1.25),
    (0.0, 3.0),
    (-30.0, 30.0),
];

const VIEWS: usize = FACTORS[3].1 * FACTORS[4].1 * FACTORS[5].1;

type Rgb = [u8; 3];

const SKY: Rgb = [153, 226, 249];
const WHITE: Rgb = [255; 3];

/// HSV(k / 10, 1, 1).
const HUES: [Rgb; 10] = [
    [255, 0, 0],
    [255, 153, 0],
    [204, 255, 0],
    [51, 255, 0],
    [0, 255, 102],
    [0, 255, 255],
    [0, 102, 255],
    [51, 0, 255],
    [204, 0, 255],
    [255, 0, 153],
];

/// The 480,000 images of 3DShapes, in the official order, drawn on demand as 64×64×3 bytes.
///
/// They are look-alikes: the scene is fitted to real frames, which also have a faint honeycomb
/// texture. A view is ray-cast when it is first needed, and all of them together take 10 MB.
pub struct Shapes3d {
    factors: Factors,
    views: Vec<OnceLock<View>>,
}

impl Shapes3d {
    /// The renderer.
    pub fn new() -> Self {
        Self {
            factors: Factors::grid(&FACTORS),
            views: vec![OnceLock::new(); VIEWS],
        }
    }
}

impl Default for Shapes3d {
    fn default() -> Self {
        Self::new()
    }
}

impl Dataset for Shapes3d {
    fn len(&self) -> usize {
        self.factors.images()
    }

    fn shape(&self) -> ImageShape {
        ImageShape {
            height: SIDE,
            width: SIDE,
            channels: 3,
        }
    }

    fn read(&self, index: usize, pixels: &mut [u8]) {
        assert_eq!(
            pixels.len(),
            self.shape().bytes(),
            "the buffer must fit one image"
        );
        let mut indices = [0; 6];
        self.factors.write(index, &mut indices);
        let [floor, wall, object, _, shape, _] = indices;

        let view = self.views[index % VIEWS].get_or_init(|| {
            let [.., scale, _, degrees]: [f32; 6] = array::from_fn(|factor| {
                let ((first, last), (_, size)) = (RANGES[factor], FACTORS[factor]);
                (first + (last - first) * indices[factor] as f64 / (size - 1) as f64) as f32
            });
            View::cast(&Scene::new(shape, scale, degrees.to_radians()))
        });
        view.blend([SKY, HUES[floor], HUES[wall], HUES[object], WHITE], pixels);
    }

    fn description(&self) -> String {
        "look-alikes of 3DShapes from the built-in renderer".into()
    }

    fn factors(&self) -> Option<&Factors> {
        Some(&self.factors)
    }
}

/// The weight of each layer in each pixel, indexed by row, layer and column.
#[derive(Clone)]
struct View(Box<[[[u8; SIDE]; LAYERS]]>);

impl View {
    /// The stored weight that means 1. Brightly lit surfaces go past it, and their colour clips.
    const ONE: u16 = 128;

    /// Rays a pixel. No two share a row or a column of the pixel, which smooths edges of any slope.
    const RAYS: usize = 8;

    fn cast(scene: &Scene) -> Self {
        let offset = |step: usize| ((step % Self::RAYS) as f32 + 0.5) / Self::RAYS as f32;
        let pixel = |row: usize, column: usize| {
            let mut sums = [0.0; LAYERS];
            for ray in 0..Self::RAYS {
                let x = (column as f32 + offset(ray)) / SIDE as f32;
                let y = (row as f32 + offset(3 * ray + 1)) / SIDE as f32;
                scene.gather(x, y, &mut sums);
            }
            sums.map(|sum| (sum * f32::from(Self::ONE) / Self::RAYS as f32 + 0.5) as u8)
        };
        let rows = (0..SIDE).map(|row| {
            let pixels: [_; SIDE] = array::from_fn(|column| pixel(row, column));
            array::from_fn(|layer| pixels.map(|weights| weights[layer]))
        });
        Self(rows.collect())
    }

    /// Sums the layers in these colours, in 16-bit loops along a row that the compiler vectorises.
    fn blend(&self, colours: [Rgb; LAYERS], pixels: &mut [u8]) {
        for (layers, row) in self.0.iter().zip(pixels.as_chunks_mut::<{ 3 * SIDE }>().0) {
            let mut planes = [[0; SIDE]; 3];
            for (channel, plane) in planes.iter_mut().enumerate() {
                for (column, level) in plane.iter_mut().enumerate() {
                    let mut sum = Self::ONE / 2;
                    for (weights, colour) in layers.iter().zip(&colours) {
                        let term = u16::from(weights[column]) * u16::from(colour[channel]);
                        sum = sum.saturating_add(term);
                    }
                    *level = (sum / Self::ONE).min(255) as u8;
                }
            }
            for (column, pixel) in row.as_chunks_mut().0.iter_mut().enumerate() {
                *pixel = [planes[0][column], planes[1][column], planes[2][column]];
            }
        }
    }
}
