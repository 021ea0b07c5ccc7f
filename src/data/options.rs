//! How a source is read, and what is made of its images.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::ImageShape;

/// How a source is read, and what is made of its images. The default suits most data.
///
/// In [`Settings`](crate::Settings) and their TOML, each has its field's name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Options {
    /// The size that the images are given.
    pub image_size: Size,
    /// 1 for grey, 3 for RGB. If not given: an array's own, and 1 for pictures if all are grey.
    pub channels: Option<usize>,
    /// The part of each image that is kept.
    pub crop: Crop,
    /// The filter that resizes it.
    pub resample: Resample,
    /// The grey, from 0 to 255, that shows through transparent pixels.
    pub background: u8,
    /// The values of black and white; those beyond are clipped. If not given: 0 and the least of 1,
    /// 255 and 65,535 that holds every value. Bytes ignore a range that goes past 0 to 255.
    pub pixel_range: Option<[f64; 2]>,
    /// The name of the array of images, in a file that has several.
    pub data_key: Option<String>,
    /// The order of the array's axes, such as `nchw`. A grey array needs no `c`, one image no `n`.
    pub data_layout: Option<String>,
    /// Where the factors come from.
    pub factors: FactorSource,
    /// Leaves out pictures that cannot be decoded, and says so, where otherwise they are an error.
    pub skip_damaged: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            image_size: Size::Stored,
            channels: None,
            crop: Crop::Centre,
            resample: Resample::Bicubic,
            background: 255,
            pixel_range: None,
            data_key: None,
            data_layout: None,
            factors: FactorSource::Auto,
            skip_damaged: false,
        }
    }
}

impl Options {
    /// The same, with the size and channels of `shape`.
    #[must_use]
    pub(crate) fn with_shape(&self, shape: ImageShape) -> Self {
        Self {
            image_size: Size::Exactly([shape.height, shape.width]),
            channels: Some(shape.channels),
            ..self.clone()
        }
    }

    /// Says what is out of range, if anything is.
    pub(crate) fn check(&self) -> Result<(), &'static str> {
        let layout = self.data_layout.as_deref().unwrap_or("nhwc");
        let times = |axis| layout.matches(axis).count();
        let [n, h, w, c] = ['n', 'h', 'w', 'c'].map(times);
        let fits = |side: &usize| (1..=super::MAX_SIDE).contains(side);
        if matches!(self.image_size, Size::Exactly(sides) if !sides.iter().all(fits)) {
            Err("image_size must be from 1 to 4096")
        } else if !matches!(self.channels, None | Some(1 | 3)) {
            Err("channels must be 1, 3 or auto")
        } else if self.crop == Crop::Square(0) {
            Err("crop must be above 0")
        } else if self
            .pixel_range
            .is_some_and(|[black, white]| !(black < white && (white - black).is_finite()))
        {
            Err("pixel_range must be [black, white], with black below white")
        } else if (h, w) != (1, 1) || n > 1 || c > 1 || n + h + w + c != layout.len() {
            Err("data_layout must order the letters n, h, w and c, as nchw does")
        } else {
            Ok(())
        }
    }
}

/// The size that images are given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[serde(expecting = "expected auto, stored, a number of pixels or [height, width]")]
#[non_exhaustive]
pub enum Size {
    /// An array keeps its size, however large. Pictures are treated as under `Auto`.
    Stored,
    /// Their own, if they share one with no more pixels than 128×128; otherwise 64×64.
    Auto,
    /// This height and width.
    #[serde(untagged)]
    Exactly([usize; 2]),
}

/// The part of an image that is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[serde(expecting = "expected centre, none, celeba or a number of pixels")]
#[non_exhaustive]
pub enum Crop {
    /// The largest central part that has the proportions of the result.
    #[serde(alias = "center")]
    Centre,
    /// All of it, squeezed if need be.
    None,
    /// The central 128×128 of an image of CelebA's size, 218×178. For any other, as `Centre`.
    Celeba,
    /// The central square with this side, or the largest that fits.
    #[serde(untagged)]
    Square(usize),
}

/// A filter for resizing. Each is Pillow's of that name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Resample {
    /// The triangle.
    Bilinear,
    /// Catmull and Rom's cubic, which is Pillow's default.
    Bicubic,
    /// Lanczos's, with three lobes.
    Lanczos,
}

/// Where the factors come from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[serde(expecting = "expected auto, own, none or the path of a CSV file")]
#[non_exhaustive]
pub enum FactorSource {
    /// A table beside the images, if there is one; otherwise as `Own`.
    Auto,
    /// The labels in the file, or what the names of the pictures say.
    Own,
    /// There are none.
    None,
    /// This CSV file.
    #[serde(untagged)]
    Table(PathBuf),
}
