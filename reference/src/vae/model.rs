//! The model's parts, and the maps between images, latents and states.

use std::collections::BTreeMap;

use nalgebra::{DMatrix, DVector};

use super::layers::{ImageDecoder, ImageEncoder, Layer, Parameters, Perceptron, invalid};
use super::operators::{expm, matmul};
use super::scalar::{Scalar, sigmoid};
use super::tensor::{Tensor, reshape};
use crate::{Decoder, Error};

/// What the parameters' shapes do not say about a model.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// The height of an image, in pixels.
    pub height: usize,
    /// The width of an image, in pixels.
    pub width: usize,
    /// The number of categories of each categorical variable.
    pub categories: Vec<usize>,
    /// Whether `recon` is the cross-entropy, and not the squared error.
    pub bce: bool,
    /// The temperature τ of the Gumbel-Softmax.
    pub tau: f64,
    /// The weight of `consistency`.
    pub alpha: f64,
    /// The weight of `kl`.
    pub beta: f64,
    /// The weight of `mi`.
    pub lambda_mi: f64,
    /// The weight of `usage`.
    pub lambda_shape: f64,
    /// The weight of `rec_shape`.
    pub lambda_rec_shape: f64,
    /// The weight of `shape_sep`.
    pub lambda_shape_sep: f64,
    /// The weight of `hinge`.
    pub lambda_unc: f64,
}

/// What the encoders make of a batch of B images.
#[derive(Clone, Debug, PartialEq)]
pub struct Encoding<T> {
    /// ẑ = vec(Ĝ), `[B, n²]`.
    pub z_hat: Tensor<T>,
    /// The posterior's mean μ, `[B, d]`.
    pub mu: Tensor<T>,
    /// The posterior's log σ², `[B, d]`.
    pub logvar: Tensor<T>,
    /// The logits of the categorical variables, side by side, `[B, ΣK]`.
    pub logits: Tensor<T>,
}

/// The model with its parameters: d generators of size n×n, acting on n×columns states.
///
/// With L convolutions, the encoders see an image padded with zeros at the bottom and the right to
/// multiples of 2ᴸ, and the decoder's output is cropped to its top-left height × width.
#[derive(Clone, Debug)]
pub struct Vae<T> {
    pub(super) settings: Settings,
    image_encoder: ImageEncoder<T>,
    group_encoder: Perceptron<T>,
    discrete_encoder: ImageEncoder<T>,
    pub(super) predictor: ImageEncoder<T>,
    pub(super) generators: Tensor<T>,
    pub(super) table: Tensor<T>,
    project: Layer<T>,
    pub(super) decoder: ImageDecoder<T>,
}

impl<T: Scalar> Vae<T> {
    /// Builds the model, reading every size that `settings` lacks from the parameters' shapes.
    ///
    /// The parameters are `generators`, `embedding.table`, and a `.weight` and a `.bias` for each
    /// of `embedding.project`, `group_encoder.{hidden,out}`, `decoder.{hidden,expand,deconv.*}` and
    /// `{image_encoder,discrete_encoder,predictor}.{conv.*,hidden,out}`.
    ///
    /// # Errors
    /// [`Error::Model`] if a parameter is missing, unknown or of a shape that does not fit the
    /// rest, or if a size or the temperature is not positive.
    pub fn new(settings: Settings, parameters: BTreeMap<String, Tensor<T>>) -> Result<Self, Error> {
        let fewest_categories = settings.categories.iter().copied().min().unwrap_or(0);
        let positive = [
            ("height", settings.height > 0),
            ("width", settings.width > 0),
            ("categories", fewest_categories > 0),
            ("tau", settings.tau > 0.0),
        ];
        if let Some((name, _)) = positive.iter().find(|(_, holds)| !holds) {
            return Err(invalid(name, "must be positive"));
        }

        let mut from = Parameters(parameters);
        let generators = from.take("generators", &[None; 3])?;
        let [d, n, generator_columns] = generators.lengths();
        if generator_columns != n {
            return Err(invalid("generators", "must be square"));
        }
        let k = settings.categories.iter().sum();
        let table = from.take("embedding.table", &[Some(k), None])?;
        let project = from.dense("embedding.project", Some(table.shape[1]), None)?;
        if !project.outputs().is_multiple_of(n) {
            return Err(invalid(
                "embedding.project.weight",
                "must have n·columns rows",
            ));
        }
        let size = [settings.height, settings.width];
        let decoder = ImageDecoder::take(&mut from, size, Some(project.outputs()))?;
        let group_encoder = Perceptron::take(&mut from, "group_encoder", n * n, 2 * d)?;
        let mut encoder =
            |name, outputs| ImageEncoder::take(&mut from, name, size, decoder.channels(), outputs);
        let vae = Self {
            image_encoder: encoder("image_encoder", n * n)?,
            discrete_encoder: encoder("discrete_encoder", k)?,
            predictor: encoder("predictor", k)?,
            settings,
            group_encoder,
            generators,
            table,
            project,
            decoder,
        };
        from.finish().map(|()| vae)
    }

    /// The rows n and the columns of a state.
    pub fn state_shape(&self) -> (usize, usize) {
        let n = self.generators.shape[1];
        (n, self.project.outputs() / n)
    }

    /// Encodes images in [0, 1].
    ///
    /// # Panics
    /// Unless `images` is `[B, channels, height, width]`.
    pub fn encode(&self, images: &Tensor<T>) -> Encoding<T> {
        let size = [
            self.decoder.channels(),
            self.settings.height,
            self.settings.width,
        ];
        assert_eq!(images.shape[1..], size, "the shape of an image");
        let z_hat = self.image_encoder.forward(images);
        let (posterior, d) = (self.group_encoder.forward(&z_hat), self.generators.shape[0]);
        Encoding {
            z_hat,
            mu: posterior.columns(0..d),
            logvar: posterior.columns(d..2 * d),
            logits: self.discrete_encoder.forward(images),
        }
    }

    /// G = exp(Σ t_j A_j), `[B, n, n]`.
    ///
    /// # Panics
    /// Unless `t` is `[B, d]`.
    pub fn group(&self, t: &Tensor<T>) -> Tensor<T> {
        expm(&self.mat(&matmul(t, &self.generators.flatten())))
    }

    /// e_s = project(code · table), `[B, n, columns]`. The variables' embeddings add up.
    ///
    /// # Panics
    /// Unless `code` is `[B, ΣK]`.
    pub fn embed(&self, code: &Tensor<T>) -> Tensor<T> {
        self.mat(&self.project.dense(&matmul(code, &self.table)))
    }

    /// x̂ = sigmoid(decoder(state)), `[B, channels, height, width]`.
    ///
    /// # Panics
    /// Unless `state` is `[B, n, columns]` or its flattening.
    pub fn decode_state(&self, state: &Tensor<T>) -> Tensor<T> {
        self.decoder.logits(state).map(sigmoid)
    }

    /// x̂ = sigmoid(decoder(G(t) e_s)), `[B, channels, height, width]`.
    ///
    /// # Panics
    /// Unless `t` is `[B, d]` and `code` is `[B, ΣK]`.
    pub fn decode(&self, t: &Tensor<T>, code: &Tensor<T>) -> Tensor<T> {
        self.decode_state(&matmul(&self.group(t), &self.embed(code)))
    }

    /// Each row as a matrix of n rows.
    pub(super) fn mat(&self, vectors: &Tensor<T>) -> Tensor<T> {
        let ([batch, length], n) = (vectors.lengths(), self.generators.shape[1]);
        reshape(vectors, &[batch, n, length / n])
    }
}

/// The image is x̂ after the sigmoid, in the order channel, row, column.
impl Decoder for Vae<f64> {
    fn decode(&self, state: &DMatrix<f64>) -> Result<DVector<f64>, Error> {
        self.decoder.image(self.state_shape(), state)
    }

    fn jvp(&self, state: &DMatrix<f64>, direction: &DMatrix<f64>) -> Result<DVector<f64>, Error> {
        self.decoder.velocity(self.state_shape(), state, direction)
    }
}
