//! Whether an image's uncertainty gives away that it is unfamiliar.

use std::fmt;

use serde::Serialize;

use super::statistics::{auroc, auroc_advantage};
use super::{Diagnosis, Estimate, ImageScore, draw};
use crate::data::{Dataset, ImageShape};
use crate::model::stream;
use crate::{Error, Inference};

/// How well three scores tell unfamiliar images from familiar ones. Each is an AUROC: the chance
/// that the unfamiliar image has the higher score. A coin gets 0.5.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Detection {
    /// Where the unfamiliar images came from.
    pub unfamiliar: String,
    /// How many of them were scored.
    pub images: usize,
    /// By the commutator-induced uncertainty.
    pub uncertainty: Estimate,
    /// By the posterior variance.
    pub posterior_variance: Estimate,
    /// By the reconstruction error.
    pub reconstruction_error: Estimate,
    /// The uncertainty's less the variance's. Its error allows for their sharing the images.
    pub advantage: Estimate,
}

impl fmt::Display for Detection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "AUROC on {}: {} by the uncertainty, {} by the posterior variance, {} by the reconstruction error",
            self.unfamiliar, self.uncertainty, self.posterior_variance, self.reconstruction_error
        )
    }
}

impl Inference {
    /// Scores a random draw of at most `count` unfamiliar images against the diagnosis's own
    /// [`scores`](Diagnosis::scores), which stand for the familiar.
    ///
    /// # Errors
    /// Those of [`uncertainty`](Self::uncertainty); [`Error::Input`] if there is no image to draw.
    pub fn detection(
        &mut self,
        diagnosis: &Diagnosis,
        unfamiliar: &dyn Dataset,
        count: usize,
    ) -> Result<Detection, Error> {
        let name = unfamiliar.description();
        // Not the seed that diagnoses usually have: of a corrupted set, other images are then drawn.
        let indices = draw(unfamiliar.len(), count, u64::MAX);
        if indices.is_empty() {
            return Err(Error::Input(format!(
                "there is no image to score in {name}"
            )));
        }
        let scores = self.score(unfamiliar, &indices, diagnosis, drop)?;
        let [known, new] = [&diagnosis.scores, &scores].map(|scores| ImageScore::columns(scores));
        let [uncertainty, posterior_variance, reconstruction_error] =
            [0, 1, 2].map(|k| auroc(&known[k], &new[k]));
        Ok(Detection {
            unfamiliar: name,
            images: indices.len(),
            uncertainty,
            posterior_variance,
            reconstruction_error,
            advantage: auroc_advantage([0, 1].map(|k| [&known[k][..], &new[k][..]])),
        })
    }
}

/// A way to make any image unfamiliar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Corruption {
    /// A third of each value is replaced by uniform noise.
    Noise,
    /// A patch of one random colour, a third as high and as wide as the image, at a random place.
    Occlusion,
    /// Each value x becomes 1 − x.
    Inversion,
    /// The image is shifted by half of its height and width, and wraps around.
    Wrapping,
}

impl Corruption {
    /// Each of them.
    pub const ALL: [Self; 4] = [
        Self::Noise,
        Self::Occlusion,
        Self::Inversion,
        Self::Wrapping,
    ];
}

/// Some images, each with a corruption whose noise depends only on its index.
#[derive(Clone, Copy)]
pub struct Corrupted<'d>(pub &'d dyn Dataset, pub Corruption);

impl Dataset for Corrupted<'_> {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn shape(&self) -> ImageShape {
        self.0.shape()
    }

    fn read(&self, index: usize, pixels: &mut [u8]) {
        self.0.read(index, pixels);
        let ImageShape {
            height,
            width,
            channels,
        } = self.shape();
        let noise = stream("corruption", 0, index as u64);
        match self.1 {
            Corruption::Noise => {
                for (block, values) in (0..).zip(pixels.chunks_mut(4)) {
                    for (value, word) in values.iter_mut().zip(noise.bits(block)) {
                        *value = ((2 * u32::from(*value) + (word >> 24)) / 3) as u8;
                    }
                }
            }
            Corruption::Occlusion => {
                let ([y, x, ..], colour) = (noise.bits(0), noise.bits(1));
                let [rows, columns] = [(height, y), (width, x)].map(|(size, word)| {
                    let start = word as usize % (size - size.div_ceil(3) + 1);
                    start..start + size.div_ceil(3)
                });
                for (k, value) in pixels.iter_mut().enumerate() {
                    let pixel = k / channels;
                    if rows.contains(&(pixel / width)) && columns.contains(&(pixel % width)) {
                        *value = colour[k % channels % 4] as u8;
                    }
                }
            }
            Corruption::Inversion => pixels.iter_mut().for_each(|value| *value = !*value),
            Corruption::Wrapping => {
                pixels.rotate_left(height / 2 * width * channels);
                let rows = pixels.chunks_mut(width * channels);
                rows.for_each(|row| row.rotate_left(width / 2 * channels));
            }
        }
    }

    fn description(&self) -> String {
        let name = match self.1 {
            Corruption::Noise => "noisy",
            Corruption::Occlusion => "occluded",
            Corruption::Inversion => "inverted",
            Corruption::Wrapping => "wrapped",
        };
        format!("{name} images")
    }
}
