//! A fixed draw of images, and what the model makes of them.

use std::ops::Range;

use lievae_backend::{Array, Device};

use super::tile::Tile;
use crate::data::Dataset;
use crate::train::Batches;
use crate::{Error, Inference, Trained};

/// A latent whose mean KL is below this many nats tells next to nothing of the image.
pub const COLLAPSED_BELOW: f64 = 0.1;
/// The least and the most images to draw. Between those, they have [`DRAWN_PIXELS`] in all.
const DRAWN: [usize; 2] = [8, 256];
const DRAWN_PIXELS: usize = 1 << 22;
/// The images that the model takes at once: at most this many, within [`BATCH_PIXELS`].
const BATCH: usize = 16;
const BATCH_PIXELS: usize = 1 << 18;

/// The input of the decoder for one image.
#[derive(Clone)]
pub struct Code {
    pub t: Vec<f32>,
    pub logits: Vec<f32>,
}

/// An image of the data, and its posterior.
pub struct Encoded {
    pub index: usize,
    pub mean: Code,
    logvar: Vec<f32>,
}

/// A continuous latent, and its mean KL from the prior.
pub struct Latent {
    pub index: usize,
    pub kl: f64,
}

impl Latent {
    pub fn is_collapsed(&self) -> bool {
        self.kl < COLLAPSED_BELOW
    }
}

/// One value of a categorical variable.
#[derive(Clone)]
pub struct Category {
    pub index: usize,
    /// The places of its variable among the logits.
    pub logits: Range<usize>,
    /// The number of images whose likeliest category it is.
    pub images: usize,
}

/// Some images in a shuffled order, which is the same for all runs on the same data.
pub struct Sample<'a> {
    pub data: &'a dyn Dataset,
    /// At least one.
    pub images: Vec<Encoded>,
    model: &'a Trained,
    inference: Inference,
    batch: usize,
}

impl<'a> Sample<'a> {
    pub fn draw(model: &'a Trained, data: &'a dyn Dataset, device: Device) -> Result<Self, Error> {
        if data.is_empty() {
            return Err(Error::Input(format!(
                "there are no images in {}",
                data.description()
            )));
        }
        let pixels = (model.image.height * model.image.width).max(1);
        let drawn = (DRAWN_PIXELS / pixels)
            .clamp(DRAWN[0], DRAWN[1])
            .min(data.len());
        let batch = (BATCH_PIXELS / pixels).clamp(1, BATCH);
        let mut inference = model.on(device)?;
        let mut images = Vec::new();
        for indices in Batches::new(data.len(), drawn, 0).at(0).chunks(batch) {
            let codes = inference.encode(data, indices)?;
            images.extend(indices.iter().enumerate().map(|(row, &index)| Encoded {
                index,
                mean: Code {
                    t: codes.mu.row(row).into(),
                    logits: codes.logits.row(row).into(),
                },
                logvar: codes.logvar.row(row).into(),
            }));
        }
        Ok(Self {
            data,
            images,
            model,
            inference,
            batch,
        })
    }

    /// The latents, from the largest KL down.
    pub fn latents(&self) -> Vec<Latent> {
        let latent = |index: usize| {
            let each = self.images.iter().map(|image| {
                let [mu, logvar] = [image.mean.t[index], image.logvar[index]].map(f64::from);
                0.5 * (mu * mu + logvar.exp_m1() - logvar)
            });
            Latent {
                index,
                kl: each.sum::<f64>() / self.images.len() as f64,
            }
        };
        let mut latents: Vec<_> = (0..self.model.settings.d).map(latent).collect();
        latents.sort_by(|a, b| b.kl.total_cmp(&a.kl));
        latents
    }

    /// The categories of each categorical variable.
    pub fn variables(&self) -> Vec<Vec<Category>> {
        let mut end = 0;
        let variable = |&size: &usize| {
            let logits = end..end + size;
            end = logits.end;
            let unused = |index| Category {
                index,
                logits: logits.clone(),
                images: 0,
            };
            let mut categories: Vec<_> = (0..size).map(unused).collect();
            for image in &self.images {
                let own = &image.mean.logits[logits.clone()];
                let likeliest =
                    (1..size).fold(0, |best, k| if own[k] > own[best] { k } else { best });
                categories[likeliest].images += 1;
            }
            categories
        };
        self.model
            .settings
            .categories
            .iter()
            .map(variable)
            .collect()
    }

    /// An image of the sample, by its place in it.
    pub fn input(&self, place: usize) -> Tile {
        let mut bytes = vec![0; self.model.image.bytes()];
        self.data.read(self.images[place].index, &mut bytes);
        let values: Vec<_> = bytes
            .into_iter()
            .map(|byte| f32::from(byte) / 255.0)
            .collect();
        Tile::new(self.model.image, &values)
    }

    /// The image of each code.
    pub fn decode(&mut self, codes: &[Code]) -> Result<Vec<Tile>, Error> {
        let mut tiles = Vec::new();
        for codes in codes.chunks(self.batch) {
            let stack = |part: fn(&Code) -> &[f32]| {
                let shape = [codes.len(), part(&codes[0]).len()];
                Array::new(&shape, codes.iter().flat_map(part).copied().collect())
            };
            let images = self
                .inference
                .decode(&stack(|code| &code.t), &stack(|code| &code.logits))?;
            tiles.extend((0..codes.len()).map(|row| Tile::new(self.model.image, images.row(row))));
        }
        Ok(tiles)
    }
}
