//! The baselines: β-VAE, CLG-VAE (Zhu, Xu and Tao, ICML 2021) and CFASL on CLG-VAE.

use std::collections::BTreeMap;

use nalgebra::{DMatrix, DVector};

use super::codebook::Codebook;
use super::layers::{ImageDecoder, ImageEncoder, Parameters, Perceptron, invalid};
use super::losses::{batch_mean, kl, mean_over_pairs, reconstruction, sample, square, totalled};
use super::operators::{expm, matmul};
use super::scalar::{Scalar, sigmoid, sum_of_squares};
use super::tensor::{Tensor, reshape};
use crate::{Decoder, Error};

/// What the parameters' shapes do not say about a baseline. It ignores those of parts that it lacks.
#[derive(Clone, Debug, PartialEq)]
pub struct BaselineSettings {
    /// The height of an image, in pixels.
    pub height: usize,
    /// The width of an image, in pixels.
    pub width: usize,
    /// Whether a reconstruction's loss is the cross-entropy, and not the squared error.
    pub bce: bool,
    /// Whether a step takes G = exp(t₁A₁) ⋯ exp(t_d A_d).
    pub split_exponential: bool,
    /// The temperature of CFASL's switches.
    pub tau: f64,
    /// A section should be on where a pair's latents differ by more than this.
    pub section_threshold: f64,
    /// The weight of `consistency`.
    pub alpha: f64,
    /// The weight of `kl`.
    pub beta: f64,
    /// The weight of `hessian`.
    pub lambda_hessian: f64,
    /// The weight of `commute`.
    pub lambda_commute: f64,
    /// The weight of `parallel`, `orthogonal`, `sparse` and `commutative`.
    pub lambda_codebook: f64,
    /// The weight of `section`.
    pub lambda_section: f64,
    /// The weight of `encoder_equivariance`.
    pub lambda_encoder: f64,
    /// The weight of `decoder_equivariance`.
    pub lambda_decoder: f64,
}

/// The random draws of one step of a baseline.
#[derive(Clone, Debug, PartialEq)]
pub struct BaselineNoise<T> {
    /// Standard normal draws ε, `[B, d]`, for t = μ + σ⊙ε.
    pub normal: Tensor<T>,
    /// Whether Ĝ stands in for G in the reconstruction.
    pub use_g_hat: bool,
    /// For CFASL: standard Gumbel draws, `[⌊B/2⌋, d, 2]`, for each switch's off and on.
    pub gumbel: Tensor<T>,
    /// For CFASL: the matrix of each section that `orthogonal` looks at.
    pub choices: Vec<usize>,
}

/// A baseline with its parameters, which also say which one it is.
#[derive(Clone, Debug)]
pub struct Baseline<T> {
    settings: BaselineSettings,
    image_encoder: ImageEncoder<T>,
    group: Option<Group<T>>,
    codebook: Option<Codebook<T>>,
    decoder: ImageDecoder<T>,
    /// The rows and columns of what the decoder takes: n×n, or d×1 with no generators.
    state: (usize, usize),
}

#[derive(Clone, Debug)]
struct Group<T> {
    generators: Tensor<T>,
    /// From Ĝ to μ, and to log σ².
    heads: [Perceptron<T>; 2],
}

impl<T: Scalar> Baseline<T> {
    /// Builds the model. A β-VAE has the layers `image_encoder.{conv.*,hidden,out}` and
    /// `decoder.{hidden,expand,deconv.*}`. CLG-VAE also has `generators` and the layers
    /// `{mu_encoder,logvar_encoder}.{hidden,out}`, and CFASL adds `codebook` and the layer `selector`.
    ///
    /// # Errors
    /// [`Error::Model`] if a parameter is missing, unknown or of a shape that does not fit the rest.
    pub fn new(
        settings: BaselineSettings,
        parameters: BTreeMap<String, Tensor<T>>,
    ) -> Result<Self, Error> {
        let (mut from, size) = (Parameters(parameters), [settings.height, settings.width]);
        let (mut group, mut codebook) = (None, None);
        let decoder = ImageDecoder::take(&mut from, size, None)?;
        let (mut state, mut outputs) = ((decoder.inputs(), 1), 2 * decoder.inputs());
        if from.0.contains_key("generators") {
            let n = decoder.inputs().isqrt();
            if n * n != decoder.inputs() {
                return Err(invalid("decoder.hidden.weight", "must have n² columns"));
            }
            let generators = from.take("generators", &[None, Some(n), Some(n)])?;
            let d = generators.shape[0];
            let mut head = |name| Perceptron::take(&mut from, name, n * n, d);
            let heads = [head("mu_encoder")?, head("logvar_encoder")?];
            (group, state, outputs) = (Some(Group { generators, heads }), (n, n), n * n);
            if from.0.contains_key("codebook") {
                codebook = Some(Codebook::take(&mut from, d)?);
            }
        }
        let image_encoder = ImageEncoder::take(
            &mut from,
            "image_encoder",
            size,
            decoder.channels(),
            outputs,
        )?;
        from.finish().map(|()| Self {
            settings,
            image_encoder,
            group,
            codebook,
            decoder,
            state,
        })
    }

    /// μ and log σ² of images in [0, 1], each `[B, d]`.
    ///
    /// # Panics
    /// Unless `images` is `[B, channels, height, width]`.
    pub fn encode(&self, images: &Tensor<T>) -> [Tensor<T>; 2] {
        self.moments(&self.image_encoder.forward(images))
    }

    /// The images at the latents `t`: of exp(Σ t_j A_j), or with no generators of `t` itself.
    ///
    /// # Panics
    /// Unless `t` is `[B, d]`.
    pub fn decode(&self, t: &Tensor<T>) -> Tensor<T> {
        self.decoder.logits(&self.state(t, false)).map(sigmoid)
    }

    /// Each unweighted term of a step by its name, and `loss`, their weighted sum.
    ///
    /// | term | of | definition |
    /// |---|---|---|
    /// | `recon` | all | cross-entropy or squared error, summed over pixels |
    /// | `kl` | all | KL(N(μ, σ²) ‖ N(0, I)) |
    /// | `consistency` | CLG-VAE | ‖G − Ĝ‖²_F |
    /// | `hessian` | CLG-VAE | Σ_{i≠j} ‖A_i A_j‖²_F / d² |
    /// | `commute` | CLG-VAE | Σ_{i,j} ‖A_i A_j − A_j A_i‖²_F / d² |
    /// | `parallel` | CFASL | mean of −log(cos² + 10⁻⁹) over pairs of moves δ = t − t·exp(L) of one section |
    /// | `orthogonal` | CFASL | mean of cos² over pairs of the chosen matrices' moves, with 0 within a section |
    /// | `sparse` | CFASL | mean of (Σ δ_k² − max δ_k²)² |
    /// | `commutative` | CFASL | mean square of the entries of every L_i L_j − L_j L_i |
    /// | `section` | CFASL | the switches' cross-entropy, summed over sections |
    /// | `encoder_equivariance` | CFASL | the mean squares of t₂·exp(−A) − t₁ and of t₁·exp(A) − t₂, added |
    /// | `decoder_equivariance` | CFASL | `recon` of the paired images, from those moved latents |
    ///
    /// # Panics
    /// Unless the images and the noise have their documented shapes.
    pub fn step(&self, images: &Tensor<T>, noise: &BaselineNoise<T>) -> BTreeMap<&'static str, T> {
        let s = &self.settings;
        let encoded = self.image_encoder.forward(images);
        let [mu, logvar] = self.moments(&encoded);
        let t = sample(&mu, &logvar, &noise.normal);
        let state = self.state(&t, s.split_exponential);
        let recon = |state, images| reconstruction(&self.decoder.logits(state), images, s.bce);
        let stands_in = noise.use_g_hat && self.group.is_some();
        let decoded = if stands_in { &encoded } else { &state };
        let mut terms = vec![
            ("recon", 1.0, recon(decoded, images)),
            ("kl", s.beta, kl(&mu, &logvar)),
        ];
        if let Some(Group { generators, .. }) = &self.group {
            let misses = state.zip(&encoded, |g, g_hat| square(g - g_hat));
            let hessian = mean_over_pairs(generators, |ab, _| sum_of_squares(&ab.data));
            let commute = mean_over_pairs(generators, |ab, ba| {
                sum_of_squares(&ab.zip(ba, T::sub).data)
            });
            terms.extend([
                ("consistency", s.alpha, batch_mean(&misses)),
                ("hessian", s.lambda_hessian, hessian),
                ("commute", s.lambda_commute, commute),
            ]);
        }
        if let Some(codebook) = &self.codebook {
            let alignment = codebook.alignment(&t, &noise.choices);
            terms.extend(alignment.map(|(name, term)| (name, s.lambda_codebook, term)));
            let (section, moved) = codebook.exchange([&mu, &logvar, &t], &noise.gumbel, s);
            let (paired, d) = (moved.shape[0], moved.shape[1]);
            let misses = moved.zip(&t.first_rows(paired), T::sub);
            let encoder = sum_of_squares(&misses.data) / ((paired / 2 * d) as f64).into();
            let logits = self
                .decoder
                .logits(&self.state(&moved, s.split_exponential));
            let decoder = reconstruction(&logits, &images.first_rows(paired), s.bce);
            terms.extend([
                ("section", s.lambda_section, section),
                ("encoder_equivariance", s.lambda_encoder, encoder),
                ("decoder_equivariance", s.lambda_decoder, decoder),
            ]);
        }
        totalled(terms)
    }

    fn moments(&self, encoded: &Tensor<T>) -> [Tensor<T>; 2] {
        let d = self.state.0;
        match &self.group {
            Some(group) => group.heads.each_ref().map(|head| head.forward(encoded)),
            None => [encoded.columns(0..d), encoded.columns(d..2 * d)],
        }
    }

    /// What the decoder takes at the latents `t`, a row for each.
    fn state(&self, t: &Tensor<T>, split: bool) -> Tensor<T> {
        let Some(Group { generators, .. }) = &self.group else {
            return t.clone();
        };
        let ([batch, d], n) = (t.lengths(), self.state.0);
        if !split {
            return expm(&reshape(&matmul(t, &generators.flatten()), &[batch, n, n])).flatten();
        }
        let factor = |j| {
            let scaled = |i: &[usize]| t.at(&[i[0], j]) * generators.at(&[j, i[1], i[2]]);
            expm(&Tensor::from_fn(&[batch, n, n], scaled))
        };
        (1..d)
            .fold(factor(0), |g, j| matmul(&g, &factor(j)))
            .flatten()
    }
}

/// The image is x̂ after the sigmoid, in the order channel, row, column.
impl Decoder for Baseline<f64> {
    fn decode(&self, state: &DMatrix<f64>) -> Result<DVector<f64>, Error> {
        self.decoder.image(self.state, state)
    }

    fn jvp(&self, state: &DMatrix<f64>, direction: &DMatrix<f64>) -> Result<DVector<f64>, Error> {
        self.decoder.velocity(self.state, state, direction)
    }
}
