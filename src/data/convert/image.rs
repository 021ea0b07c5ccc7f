//! One image as its source has it, and the steps from there to what a model sees.

use std::borrow::Cow;

use fast_image_resize::images::{TypedCroppedImage, TypedImage, TypedImageRef};
use fast_image_resize::pixels::{U8, U8x3};
use fast_image_resize::{FilterType, PixelTrait, ResizeAlg, ResizeOptions, Resizer};
use pulp::Arch;

use crate::data::{Crop, ImageShape, Options, Resample};

/// An image with 1 to 4 channels. The second of two, and the fourth of four, is opacity.
pub struct Image<'a> {
    pub shape: ImageShape,
    pub samples: Samples<'a>,
    /// The value of white, where the format fixes it.
    pub white: Option<f32>,
    /// Whether it was turned or mirrored as its EXIF data asks.
    pub turned: bool,
    /// Whether its file has further frames or pages.
    pub has_more: bool,
}

/// Values in the order row, column, channel.
pub enum Samples<'a> {
    Bytes(Cow<'a, [u8]>),
    Numbers(Cow<'a, [f32]>),
}

impl<'a> Image<'a> {
    pub fn new(shape: ImageShape, samples: Samples<'a>, white: Option<f32>) -> Self {
        Self {
            shape,
            samples,
            white,
            turned: false,
            has_more: false,
        }
    }

    /// The least and the greatest value, or `None` if any is NaN or infinite.
    pub fn extremes(&self) -> Option<[f32; 2]> {
        match &self.samples {
            Samples::Bytes(bytes) => Some([0.0, bytes.iter().copied().fold(0, u8::max).into()]),
            Samples::Numbers(numbers) => {
                // Floats of one sign are in the order of their bits, with NaN last, and integers
                // can be compared many at a time.
                let bits = numbers.iter().map(|x| x.to_bits());
                let ends = Arch::new().dispatch(
                    #[inline(always)]
                    || {
                        let least = bits.clone().fold((-0f32).to_bits(), u32::max);
                        let greatest = bits.map(u32::cast_signed).fold(0, i32::max);
                        [least, greatest.cast_unsigned()].map(f32::from_bits)
                    },
                );
                ends.iter().all(|x| x.is_finite()).then_some(ends)
            }
        }
    }

    /// Whether any pixel is not a grey.
    pub fn has_colour(&self) -> bool {
        fn any<T: PartialEq>(values: &[T], channels: usize) -> bool {
            let mut pixels = values.chunks_exact(channels);
            channels > 2 && pixels.any(|pixel| pixel[0] != pixel[1] || pixel[0] != pixel[2])
        }
        match &self.samples {
            Samples::Bytes(bytes) => any(bytes, self.shape.channels),
            Samples::Numbers(numbers) => any(numbers, self.shape.channels),
        }
    }

    /// Writes the image with the `target` shape, taking `range` as black and white. Returns whether
    /// any of it was transparent.
    pub fn fit(
        &self,
        range: [f32; 2],
        target: ImageShape,
        options: &Options,
        out: &mut [u8],
    ) -> bool {
        let (mut shape, mut bytes) = (self.shape, self.bytes(range));
        let mut transparent = false;
        if shape.channels.is_multiple_of(2) {
            shape.channels -= 1;
            let pixels = bytes.chunks_exact(shape.channels + 1);
            transparent = pixels.clone().any(|pixel| pixel[shape.channels] < 255);
            bytes = match shape.channels {
                1 => flatten::<2, 1>(&bytes, options.background),
                _ => flatten::<4, 3>(&bytes, options.background),
            }
            .into();
        }
        if shape.channels > target.channels {
            shape.channels = 1;
            bytes = bytes.as_chunks().0.iter().map(luma).collect();
        }
        let kept = kept(options.crop, shape, target);
        let sides = [target.height, target.width];
        if [shape.height, shape.width] != sides || kept != sides {
            let resize = match shape.channels {
                1 => resize::<U8>,
                _ => resize::<U8x3>,
            };
            bytes = resize(&bytes, shape, kept, sides, options.resample).into();
        }
        if shape.channels == target.channels {
            out.copy_from_slice(&bytes);
        } else {
            for (pixel, &grey) in out.as_chunks_mut().0.iter_mut().zip(&*bytes) {
                *pixel = [grey; 3];
            }
        }
        transparent
    }

    fn bytes(&self, [black, white]: [f32; 2]) -> Cow<'_, [u8]> {
        match &self.samples {
            Samples::Bytes(bytes) if [black, white] == [0.0, 255.0] => Cow::Borrowed(bytes),
            Samples::Bytes(bytes) if [black, white] == [0.0, 1.0] => bytes
                .iter()
                .map(|&bit| if bit > 0 { 255 } else { 0 })
                .collect(),
            Samples::Bytes(bytes) => levels(bytes, black, white).into(),
            Samples::Numbers(numbers) => levels(numbers, black, white).into(),
        }
    }
}

/// The nearest of 256 levels from black to white.
fn levels<T: Copy + Into<f32>>(values: &[T], black: f32, white: f32) -> Vec<u8> {
    let (scale, mut levels) = (255.0 / (white - black), vec![0; values.len()]);
    Arch::new().dispatch(
        #[inline(always)]
        || {
            for (level, &value) in levels.iter_mut().zip(values) {
                let whole = ((value.into() - black) * scale + 0.5)
                    .clamp(0.0, 255.0)
                    .floor();
                // Added to 2²³, it is the last bits of the sum. A cast would go one value at a time.
                *level = (whole + 8_388_608.0).to_bits() as u8;
            }
        },
    );
    levels
}

/// Lays pixels of `WITH` channels, of which the last is opacity, over a grey.
fn flatten<const WITH: usize, const WITHOUT: usize>(bytes: &[u8], background: u8) -> Vec<u8> {
    let blend = |pixel: &[u8; WITH]| -> [u8; WITHOUT] {
        let opacity = u32::from(pixel[WITHOUT]);
        let behind = u32::from(background) * (255 - opacity) + 127;
        std::array::from_fn(|c| ((u32::from(pixel[c]) * opacity + behind) / 255) as u8)
    };
    Vec::from_iter(bytes.as_chunks().0.iter().map(blend)).into_flattened()
}

/// ITU-R 601's weights, in 65,536ths.
fn luma(pixel: &[u8; 3]) -> u8 {
    let [red, green, blue] = pixel.map(u32::from);
    ((19_595 * red + 38_470 * green + 7471 * blue + 32_768) >> 16) as u8
}

/// The height and width of the central part that `crop` keeps.
pub fn kept(
    crop: Crop,
    ImageShape { height, width, .. }: ImageShape,
    target: ImageShape,
) -> [usize; 2] {
    match crop {
        Crop::None => [height, width],
        Crop::Square(side) => [side.min(height).min(width); 2],
        Crop::Celeba if [height, width] == [218, 178] => [128; 2],
        Crop::Centre | Crop::Celeba => [
            (width * target.height / target.width).clamp(1, height),
            (height * target.width / target.height).clamp(1, width),
        ],
    }
}

/// Resizes the central `kept` to `sides`. Each pass clips to bytes, so at a sharp edge their order
/// shows. It is chosen as Pillow 13 chooses it: across first, unless far more rows go than columns.
fn resize<P: PixelTrait>(
    bytes: &[u8],
    shape: ImageShape,
    kept: [usize; 2],
    sides: [usize; 2],
    filter: Resample,
) -> Vec<u8> {
    const FITS: &str = "the sizes are those of the buffers";
    let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(match filter {
        Resample::Bilinear => FilterType::Bilinear,
        Resample::Bicubic => FilterType::CatmullRom,
        Resample::Lanczos => FilterType::Lanczos3,
    }));
    let pass = |bytes: &[u8], from: [usize; 2], part: [usize; 2], to: [usize; 2]| {
        let mut result = vec![0; to[0] * to[1] * shape.channels];
        let [[rows, columns], [height, width], to] = [from, part, to].map(|s| s.map(|n| n as u32));
        let whole = TypedImageRef::<P>::from_buffer(columns, rows, bytes).expect(FITS);
        let (left, top) = ((columns - width) / 2, (rows - height) / 2);
        let part = TypedCroppedImage::from_ref(&whole, left, top, width, height).expect(FITS);
        let mut target = TypedImage::<P>::from_buffer(to[1], to[0], &mut result).expect(FITS);
        (Resizer::new().resize_typed(&part, &mut target, &options)).expect(FITS);
        result
    };
    let [rows, columns] = [0, 1].map(|axis| kept[axis].saturating_sub(sides[axis]));
    let between = match rows > 2 * columns {
        true => [sides[0], kept[1]],
        false => [kept[0], sides[1]],
    };
    let halfway = pass(bytes, [shape.height, shape.width], kept, between);
    pass(&halfway, between, between, sides)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn levels_are_those_of_a_saturating_cast() {
        let values = Vec::from_iter(
            (-3000..3000)
                .map(|k| k as f32 / 2040.0)
                .chain([1e30, -1e30]),
        );
        let cast = values.iter().map(|x| ((x + 1.0) * 127.5 + 0.5) as u8);
        assert_eq!(levels(&values, -1.0, 1.0), Vec::from_iter(cast));
    }

    #[test]
    fn extremes_include_zero_and_notice_any_number_that_is_not_finite() {
        let extremes = |values: [f32; 3]| {
            let [height, width, channels] = [1, 1, 3];
            let shape = ImageShape {
                height,
                width,
                channels,
            };
            Image::new(shape, Samples::Numbers(values[..].into()), None).extremes()
        };
        assert_eq!(extremes([-2.0, 3.0, -0.5]), Some([-2.0, 3.0]));
        assert_eq!(extremes([2.0, 3.0, 0.5]), Some([0.0, 3.0]));
        assert_eq!(extremes([-2.0, -3.0, -0.5]), Some([-3.0, 0.0]));
        for bad in [f32::NAN, -f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
            assert_eq!(extremes([-1.0, bad, 1.0]), None);
        }
    }
}
