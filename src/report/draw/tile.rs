//! Small pictures, and their files.

use base64::prelude::{BASE64_STANDARD, Engine};
use lievae_backend::Array;
use rayon::prelude::*;

use super::Scale;
use crate::data::ImageShape;

/// A larger image is thinned to at most this many pixels a side.
const MAX_SIDE: usize = 128;
const IN_MEMORY: &str = "a tile has pixels, and writing to memory cannot fail";
/// The time of a frame of a GIF, in hundredths of a second.
const FRAME_TIME: u16 = 9;

/// An image in RGB.
#[derive(Clone)]
pub struct Tile {
    width: usize,
    pub pixels: Vec<[u8; 3]>,
}

/// A number at each pixel.
#[derive(Clone)]
pub struct Map {
    pub width: usize,
    pub values: Vec<f32>,
}

/// The width and the pixels of an image, thinned if it is large.
fn thinned(shape: ImageShape, values: &[f32]) -> (usize, impl Iterator<Item = &[f32]>) {
    let stride = shape.height.max(shape.width).div_ceil(MAX_SIDE);
    let rows = values.chunks(shape.width * shape.channels).step_by(stride);
    let pixels = rows.flat_map(move |row| row.chunks(shape.channels).step_by(stride));
    (shape.width.div_ceil(stride), pixels)
}

/// The shape of each image of an N×H×W×C or N×H×W array, and its values.
fn images(batch: &Array) -> impl Iterator<Item = (ImageShape, &[f32])> {
    let shape = ImageShape {
        height: batch.shape[1],
        width: batch.shape[2],
        channels: batch.shape.get(3).copied().unwrap_or(1),
    };
    batch
        .data
        .chunks(shape.bytes())
        .map(move |values| (shape, values))
}

impl Map {
    /// For each image of a batch, the size of each pixel's largest channel.
    pub fn all(batch: &Array) -> Vec<Self> {
        let map = |(shape, values)| {
            let (width, pixels) = thinned(shape, values);
            let largest = |pixel: &[f32]| pixel.iter().map(|x| x.abs()).fold(0.0, f32::max);
            let values = pixels.map(largest).collect();
            Self { width, values }
        };
        images(batch).map(map).collect()
    }

    /// The largest value in any of some maps.
    pub fn largest(maps: &[Self]) -> f64 {
        let values = maps.iter().flat_map(|map| &map.values);
        values.copied().fold(0.0, f32::max).into()
    }

    pub fn paint(&self, scale: Scale) -> Tile {
        Tile::of_colours(
            self.width,
            self.values.iter().map(|&x| scale.colour(x.into())),
        )
    }
}

impl Tile {
    /// Each image of a batch in [0, 1]. One with fewer than three channels is shown by its first, in grey.
    pub fn all(batch: &Array) -> Vec<Self> {
        let tile = |(shape, values)| {
            let (width, pixels) = thinned(shape, values);
            let colours = pixels.map(|pixel| *pixel.first_chunk().unwrap_or(&[pixel[0]; 3]));
            Self::of_colours(
                width,
                colours.map(|rgb| rgb.map(|x| (x * 255.0 + 0.5) as u8)),
            )
        };
        images(batch).map(tile).collect()
    }

    pub fn of_colours(width: usize, colours: impl Iterator<Item = [u8; 3]>) -> Self {
        let pixels = colours.collect();
        Self { width, pixels }
    }

    /// Tiles of one size, one below another.
    pub fn stack<'t>(tiles: impl IntoIterator<Item = &'t Self>) -> Self {
        let tiles: Vec<_> = tiles.into_iter().collect();
        let pixels = tiles.iter().flat_map(|tile| &tile.pixels);
        Self::of_colours(tiles[0].width, pixels.copied())
    }

    /// Its width and height.
    pub fn size(&self) -> (usize, usize) {
        (self.width, self.pixels.len() / self.width)
    }

    pub fn png(&self) -> Vec<u8> {
        let (mut file, (width, height)) = (Vec::new(), self.size());
        let mut encoder = png::Encoder::new(&mut file, width as u32, height as u32);
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header().expect(IN_MEMORY);
        let written = writer.write_image_data(self.pixels.as_flattened());
        written.and_then(|()| writer.finish()).expect(IN_MEMORY);
        file
    }

    pub fn jpeg(&self) -> Vec<u8> {
        let (mut file, (width, height)) = (Vec::new(), self.size());
        let (pixels, kind) = (self.pixels.as_flattened(), jpeg_encoder::ColorType::Rgb);
        // From this quality up, the colours keep their full resolution.
        let encoder = jpeg_encoder::Encoder::new(&mut file, 90);
        encoder
            .encode(pixels, width as u16, height as u16, kind)
            .expect(IN_MEMORY);
        file
    }

    /// A film that goes through the frames and back, without end.
    pub fn gif(frames: &[Self]) -> Vec<u8> {
        let (width, height) = frames[0].size();
        let [width, height] = [width, height].map(|size| size as u16);
        let encode = |tile: &Self| {
            let mut frame =
                gif::Frame::from_rgb_speed(width, height, tile.pixels.as_flattened(), 3);
            frame.delay = FRAME_TIME;
            frame.make_lzw_pre_encoded();
            frame
        };
        let frames: Vec<_> = frames.par_iter().map(encode).collect();
        let mut encoder = gif::Encoder::new(Vec::new(), width, height, &[]).expect(IN_MEMORY);
        encoder.set_repeat(gif::Repeat::Infinite).expect(IN_MEMORY);
        for frame in frames.iter().chain(frames[1..].iter().rev().skip(1)) {
            encoder.write_lzw_pre_encoded_frame(frame).expect(IN_MEMORY);
        }
        encoder.into_inner().expect(IN_MEMORY)
    }
}

/// The file of a picture as a URL that holds it.
pub fn data_url(format: &str, file: &[u8]) -> String {
    format!(
        "data:image/{format};base64,{}",
        BASE64_STANDARD.encode(file)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_image_is_thinned_and_keeps_a_row() {
        let maps = Map::all(&Array::from_fn(&[1, 2, 300], |k| k as f32));
        assert_eq!((maps[0].width, maps[0].values.len()), (100, 100));
        assert_eq!(maps[0].values[..2], [0.0, 3.0]);
    }

    #[test]
    fn a_map_has_each_pixels_largest_channel() {
        let errors = Array::new(&[1, 1, 2, 3], vec![0.0, 0.0, 0.0, 0.1, -0.7, 0.5]);
        assert_eq!(Map::all(&errors)[0].values, [0.0, 0.7]);
    }
}
