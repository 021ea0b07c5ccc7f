//! A renderer for DeepMind's dSprites (<https://github.com/google-deepmind/dsprites-dataset>).

use std::f32::consts::TAU;

use super::{Dataset, Factors, ImageShape};

const SIDE: usize = 64;

/// The official factors, without the colour, which is always white.
pub(super) const FACTORS: [(&str, usize); 5] = [
    ("shape", 3),
    ("scale", 6),
    ("orientation", 40),
    ("position_x", 32),
    ("position_y", 32),
];

/// A point in pixels, with y pointing down.
type Point = [f32; 2];

/// The 737,280 images of dSprites, in the official order, drawn on demand.
///
/// A white square, ellipse or heart on black, as 64×64×1 bytes that are 0 or 255. The outlines are
/// fitted to real frames, from which an image differs by less than one pixel on average.
pub struct DSprites {
    factors: Factors,
    outlines: [Vec<Point>; 3],
}

impl DSprites {
    /// The renderer.
    pub fn new() -> Self {
        let square = vec![[-9.6, -9.6], [9.6, -9.6], [9.6, 9.6], [-9.6, 9.6]];
        let ellipse = polygon(128, |t| [12.8 * t.cos(), 7.2 * t.sin()]);
        let heart = polygon(64, |t| {
            let cos = |k: f32| (k * t).cos();
            let height = 13.0 * cos(1.0) - 5.0 * cos(2.0) - 2.0 * cos(3.0) - cos(4.0);
            [9.6 * t.sin().powi(3), -0.6625 * height - 1.45]
        });
        Self {
            factors: Factors::grid(&FACTORS),
            outlines: [square, ellipse, heart],
        }
    }
}

impl Default for DSprites {
    fn default() -> Self {
        Self::new()
    }
}

impl Dataset for DSprites {
    fn len(&self) -> usize {
        self.factors.images()
    }

    fn shape(&self) -> ImageShape {
        ImageShape {
            height: SIDE,
            width: SIDE,
            channels: 1,
        }
    }

    fn read(&self, index: usize, pixels: &mut [u8]) {
        assert_eq!(
            pixels.len(),
            self.shape().bytes(),
            "the buffer must fit one image"
        );
        let mut indices = [0; 5];
        self.factors.write(index, &mut indices);
        let [shape, scale, orientation, x, y] = indices;

        let scale = 0.5 + 0.1 * scale as f32;
        // The official angles include both 0 and 2π.
        let (sin, cos) = (TAU * (orientation % 39) as f32 / 39.0).sin_cos();
        let [x, y] = [x, y].map(|position| 16.0 + 32.0 * position as f32 / 31.0);
        let place = |[u, v]: Point| {
            [
                x + scale * (u * cos + v * sin),
                y + scale * (v * cos - u * sin),
            ]
        };
        paint(rasterise(&self.outlines[shape], place), pixels);
    }

    fn description(&self) -> String {
        "dSprites from the built-in renderer".into()
    }

    fn factors(&self) -> Option<&Factors> {
        Some(&self.factors)
    }
}

/// Corners at even steps along a closed curve of period 2π.
fn polygon(corners: u8, curve: impl Fn(f32) -> Point) -> Vec<Point> {
    (0..corners)
        .map(|k| curve(TAU * f32::from(k) / f32::from(corners)))
        .collect()
}

/// One bit for each pixel whose centre is inside the placed outline, which must be in the frame.
///
/// This is the even-odd rule: an edge flips, in each row that it crosses, every bit to its right.
fn rasterise(outline: &[Point], place: impl Fn(Point) -> Point) -> [u64; SIDE] {
    let first_centre_past = |coordinate: f32| (coordinate + 0.5) as u8;
    let mut rows = [0; SIDE];
    let [mut x0, mut y0] = place(outline[outline.len() - 1]);
    for &corner in outline {
        let [x1, y1] = place(corner);
        let (from, to) = (first_centre_past(y0), first_centre_past(y1));
        for row in from.min(to)..from.max(to) {
            let x = x0 + (x1 - x0) * (f32::from(row) + 0.5 - y0) / (y1 - y0);
            rows[usize::from(row)] ^= u64::MAX << first_centre_past(x);
        }
        [x0, y0] = [x1, y1];
    }
    rows
}

/// Widens bits to bytes, a run at a time.
fn paint(rows: [u64; SIDE], pixels: &mut [u8]) {
    pixels.fill(0);
    for (mut bits, row) in rows.into_iter().zip(pixels.chunks_exact_mut(SIDE)) {
        while bits != 0 {
            let start = bits.trailing_zeros();
            let end = start + (bits >> start).trailing_ones();
            row[start as usize..end as usize].fill(255);
            bits &= u64::MAX.unbounded_shl(end);
        }
    }
}
