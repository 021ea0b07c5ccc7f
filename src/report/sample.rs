//! A fixed draw of images, and what the model makes of them.

use std::ops::Range;

use lievae_backend::Array;

use super::draw::{Map, Tile};
use crate::data::{Dataset, read_batch};
use crate::diagnostics::{Latent, draw};
use crate::{Codes, Error, Inference};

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

/// One value of a categorical variable.
#[derive(Clone)]
pub struct Category {
    pub index: usize,
    /// The places of its variable among the logits.
    pub logits: Range<usize>,
    /// The number of images whose likeliest category it is.
    pub images: usize,
}

impl Category {
    /// The code with this category, and all else kept.
    pub fn put_in(&self, mut code: Code) -> Code {
        let logits = &mut code.logits[self.logits.clone()];
        logits.fill(0.0);
        logits[self.index] = 1.0;
        code
    }
}

/// Some images, and their reconstructions from the mean and the likeliest categories.
pub struct Reconstructions {
    pub inputs: Vec<Tile>,
    pub outputs: Vec<Tile>,
    /// The absolute error of each pixel's worst channel.
    pub maps: Vec<Map>,
    /// The squared error, summed over an image.
    pub errors: Vec<f64>,
}

/// Some images in a shuffled order, which is the same for all runs on the same data.
pub struct Sample<'d> {
    pub data: &'d dyn Dataset,
    pub model: Inference,
    /// At least one.
    pub indices: Vec<usize>,
    /// The mean of each one's posterior.
    pub means: Vec<Code>,
    pub latents: Vec<Latent>,
    batch: usize,
}

impl<'d> Sample<'d> {
    pub fn draw(mut model: Inference, data: &'d dyn Dataset) -> Result<Self, Error> {
        if data.is_empty() {
            return Err(Error::Input(format!(
                "there are no images in {}",
                data.description()
            )));
        }
        let pixels = (model.about.image.height * model.about.image.width).max(1);
        let indices = draw(
            data.len(),
            (DRAWN_PIXELS / pixels).clamp(DRAWN[0], DRAWN[1]),
            0,
        );
        let batch = (BATCH_PIXELS / pixels).clamp(1, BATCH);
        let (mut means, mut moments) = (Vec::new(), [Vec::new(), Vec::new()]);
        for some in indices.chunks(batch) {
            let codes = model.encode(data, some)?;
            means.extend(Self::means(&codes));
            moments[0].extend(codes.mu.data);
            moments[1].extend(codes.logvar.data);
        }
        Ok(Self {
            latents: Latent::all(model.about.settings.d, &moments[0], &moments[1]),
            data,
            model,
            indices,
            means,
            batch,
        })
    }

    fn means(codes: &Codes) -> impl Iterator<Item = Code> {
        (0..codes.mu.shape[0]).map(|row| Code {
            t: codes.mu.row(row).into(),
            logits: codes.logits.row(row).into(),
        })
    }

    /// The categories of each categorical variable that has more than one.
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
            for mean in &self.means {
                let own = &mean.logits[logits.clone()];
                let likeliest =
                    (1..size).fold(0, |best, k| if own[k] > own[best] { k } else { best });
                categories[likeliest].images += 1;
            }
            categories
        };
        let all = self.model.about.settings.categories.iter().map(variable);
        all.filter(|categories| categories.len() > 1).collect()
    }

    /// Any images, as the model gives them back.
    pub fn reconstruct(
        &mut self,
        data: &dyn Dataset,
        indices: &[usize],
    ) -> Result<Reconstructions, Error> {
        let shape = data.shape();
        let mut all = Reconstructions {
            inputs: Vec::new(),
            outputs: Vec::new(),
            maps: Vec::new(),
            errors: Vec::new(),
        };
        for some in indices.chunks(self.batch) {
            let mut bytes = vec![0; some.len() * shape.bytes()];
            read_batch(data, some, &mut bytes);
            let inputs = Array::from_fn(&shape.batch(some.len()), |k| f32::from(bytes[k]) / 255.0);
            let codes = self.model.encode(data, some)?;
            let outputs = self.model.decode(&codes.mu, &codes.logits)?;
            let errors = Array::from_fn(&inputs.shape, |k| outputs.data[k] - inputs.data[k]);
            all.inputs.extend(Tile::all(&inputs));
            all.outputs.extend(Tile::all(&outputs));
            all.maps.extend(Map::all(&errors));
            all.errors.extend(squared_norms(&errors));
        }
        Ok(all)
    }

    /// The image of each code.
    pub fn decode(&mut self, codes: &[Code]) -> Result<Vec<Tile>, Error> {
        let mut tiles = Vec::new();
        for codes in codes.chunks(self.batch) {
            let stack = |part: fn(&Code) -> &[f32]| {
                let shape = [codes.len(), part(&codes[0]).len()];
                Array::new(&shape, codes.iter().flat_map(part).copied().collect())
            };
            let (t, logits) = (stack(|code| &code.t), stack(|code| &code.logits));
            tiles.extend(Tile::all(&self.model.decode(&t, &logits)?));
        }
        Ok(tiles)
    }
}

/// The sum of squares of each image of a batch.
pub fn squared_norms(images: &Array) -> impl Iterator<Item = f64> {
    (0..images.shape[0]).map(|row| images.row(row).iter().map(|&x| f64::from(x).powi(2)).sum())
}
