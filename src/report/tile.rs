//! Small pictures, as PNG inside the page.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::data::ImageShape;

/// A larger image is thinned to at most this many pixels a side.
const MAX_SIDE: usize = 128;

/// An image in RGB, with values in [0, 1].
pub struct Tile {
    width: usize,
    pixels: Vec<[f32; 3]>,
}

impl Tile {
    /// From an image of any size. One with fewer than three channels is shown by its first, in grey.
    pub fn new(shape: ImageShape, values: &[f32]) -> Self {
        let stride = shape.height.max(shape.width).div_ceil(MAX_SIDE);
        let rows = values.chunks(shape.width * shape.channels).step_by(stride);
        let pixels = rows.flat_map(|row| row.chunks(shape.channels).step_by(stride));
        Self {
            width: shape.width.div_ceil(stride),
            pixels: pixels
                .map(|pixel| *pixel.first_chunk().unwrap_or(&[pixel[0]; 3]))
                .collect(),
        }
    }

    /// The absolute difference in each pixel's worst channel, from white at 0 to red at 1.
    pub fn error_map(&self, other: &Self) -> Self {
        let red = |(a, b): (&[f32; 3], &[f32; 3])| {
            let error = a
                .iter()
                .zip(b)
                .map(|(a, b)| (a - b).abs())
                .fold(0.0, f32::max);
            // The red darkens too, so that the map reads the same without its hue.
            [1.0 - 0.25 * error, 1.0 - error, 1.0 - error]
        };
        Self {
            width: self.width,
            pixels: self.pixels.iter().zip(&other.pixels).map(red).collect(),
        }
    }

    /// An `img` element. `alt` must hold no markup.
    pub fn html(&self, alt: &str) -> String {
        let png = self
            .png()
            .expect("a tile has pixels, and writing to memory cannot fail");
        format!(
            r#"<img alt="{alt}" src="data:image/png;base64,{}">"#,
            BASE64_STANDARD.encode(png)
        )
    }

    fn png(&self) -> Result<Vec<u8>, png::EncodingError> {
        let values = self.pixels.as_flattened().iter();
        let bytes: Vec<_> = values.map(|value| (value * 255.0).round() as u8).collect();
        let mut file = Vec::new();
        let height = self.pixels.len() / self.width;
        let mut encoder = png::Encoder::new(&mut file, self.width as u32, height as u32);
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&bytes)?;
        writer.finish()?;
        Ok(file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tile(height: usize, width: usize, values: &[f32]) -> Tile {
        let channels = values.len() / (height * width);
        Tile::new(
            ImageShape {
                height,
                width,
                channels,
            },
            values,
        )
    }

    #[test]
    fn a_large_image_is_thinned_and_keeps_a_row() {
        let values: Vec<_> = (0..600).map(|k| k as f32).collect();
        let thinned = tile(2, 300, &values);
        assert_eq!((thinned.width, thinned.pixels.len()), (100, 100));
        assert_eq!(thinned.pixels[..2], [[0.0; 3], [3.0; 3]]);
    }

    #[test]
    fn an_error_map_is_white_where_the_images_agree() {
        let input = tile(1, 2, &[0.2, 0.4, 0.6, 0.0, 0.0, 0.0]);
        let output = tile(1, 2, &[0.2, 0.4, 0.6, 0.0, 0.5, 1.0]);
        assert_eq!(
            input.error_map(&output).pixels,
            [[1.0; 3], [0.75, 0.0, 0.0]]
        );
    }
}
