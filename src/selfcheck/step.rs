//! Whole steps of training, through the very plan that trains.

use lievae_backend::noise::Distribution;
use lievae_backend::{Array, Device};
use lievae_reference::vae::{self, Scalar};

use super::comparison::{Comparison, dot, widen};
use super::rounding::{Shaken, expect};
use super::{Case, uniform};
use crate::data::{Dataset, ImageShape, InMemory, read_batch};
use crate::model::{self, CommutatorVae, stream};
use crate::settings::ModelKind;
use crate::train::{Batches, Calibration, MEANS, Phase, Record, State, Trainer};
use crate::{Error, Settings, bench};

/// From zero, Adam's first moment is this share of the gradient.
const FIRST_MOMENT: f32 = 0.1;

/// The step that follows a state: every loss term, the running means, and the gradient of each
/// parameter along a direction of its own.
pub struct Step {
    /// The state before the step. Its optimiser's moments are not used.
    pub state: State,
    /// The images.
    pub data: InMemory,
}

/// A model small enough for the reference to differentiate, in which every term counts.
pub fn tiny_settings() -> Settings {
    Settings {
        renderer: None,
        n: 3,
        d: 3,
        categories: vec![3],
        embedding: 4,
        conv_widths: Some(vec![3, 5]),
        hidden: 7,
        init_scale: 0.3,
        batch: 5,
        lambda_shape: 0.7,
        lambda_rec_shape: 0.9,
        lambda_shape_sep: 0.8,
        lambda_unc: 1.5,
        beta: 1.2,
        phase2_decay: 0.75,
        ..Settings::preset("3dshapes").expect("this is a preset")
    }
}

/// As [`tiny_settings`], for any model. No two of its weights are equal, and no gradient is clipped.
pub fn tiny_model(model: ModelKind) -> Settings {
    let mut s = tiny_settings().with_model(model).expect("this is a preset");
    if matches!(model, ModelKind::ClgVae | ModelKind::Cfasl) {
        (s.lambda_hessian, s.lambda_commute) = (1.7, 0.6);
    }
    if model == ModelKind::Cfasl {
        (s.lambda_codebook, s.lambda_section) = (0.5, 1.3);
        (s.lambda_encoder, s.lambda_decoder) = (0.8, 0.4);
        (s.section_size, s.codebook_scale, s.section_threshold) = (2, 0.3, 0.9);
        (s.tau, s.clip_norm) = (0.67, 0.0);
    }
    s
}

impl Step {
    /// A step of a long run on random images, with no diagnostic near. No bias is zero, and in
    /// Phase 2 the hinges of two pairs in three are active.
    ///
    /// # Errors
    /// Those of [`State::new`].
    pub fn new(settings: &Settings, image: ImageShape, phase: Phase) -> Result<Self, Error> {
        let data = bench::random_images(image, 2 * settings.batch + 1, settings.seed)?;
        let mut state = bench::trainer(settings, &data, phase, Device::default())?.state()?;
        state.model.settings.phase2_decay = settings.phase2_decay;
        for (name, weights) in &mut state.model.weights {
            if name.ends_with(".bias") {
                let shifts = uniform(name, settings.seed, &weights.shape).data;
                weights
                    .data
                    .iter_mut()
                    .zip(shifts)
                    .for_each(|(x, shift)| *x += 0.1 + 0.2 * shift);
            }
        }
        if let Some(delta) = state.variables.get_mut(MEANS[1]) {
            *delta = Array::from_fn(&delta.shape, |pair| [0.5, 20.0, 1.0][pair % 3]);
        }
        Ok(Self { state, data })
    }

    /// Takes the step from zero moments, and returns its record and the state after it.
    ///
    /// # Errors
    /// Those of [`Trainer::resume`] and [`Trainer::advance`].
    pub fn take(&self, device: Device) -> Result<(Record, State), Error> {
        let mut state = self.state.clone();
        state.variables.retain(|name, _| !name.starts_with("adam."));
        let model = model::named(&state.model.settings, state.model.image);
        let mut trainer = Trainer::resume(state, model, &self.data, device)?;
        Ok((trainer.advance(1)?.remove(0), trainer.state()?))
    }

    fn direction(&self, parameter: &str) -> Array {
        let model = &self.state.model;
        let name = format!("direction {parameter}");
        uniform(&name, model.settings.seed, &model.weights[parameter].shape)
    }

    fn hinge(&self) -> Option<vae::Hinge> {
        let settings = &self.state.model.settings;
        let [d_bar, delta_bar] = MEANS.map(|name| self.state.variables.get(name));
        let Calibration { adapted, .. } = self.state.calibration?;
        let usual = (settings.batch / settings.pairs().len()).max(1);
        Some(vae::Hinge {
            c: adapted,
            decay: settings.phase2_decay,
            samples: settings.pair_samples.unwrap_or(usual),
            d_bar: widen(&d_bar?.data),
            delta_bar: widen(&delta_bar?.data),
        })
    }

    /// The reference's step, as one parameter moves in its direction.
    fn define(&self, moving: Option<&str>) -> Result<vae::Step<Shaken>, Error> {
        let trained = &self.state.model;
        let direction = moving.map(|name| (name, self.direction(name)));
        let number = |name: &str, index: usize, weight| match &direction {
            Some((moving, v)) if *moving == name => Shaken::new(weight, v.data[index].into()),
            _ => weight.into(),
        };
        let (settings, weights) = (&trained.settings, &trained.weights);
        let (images, noise) = step_inputs(settings, &self.data, trained.step);
        if settings.model.is_discrete() {
            let model = CommutatorVae::new(settings, trained.image).reference(weights, number)?;
            return Ok(model.step(&images, &noise, self.hinge().as_ref()));
        }
        let model = model::reference::baseline(settings, trained.image, weights, number)?;
        Ok(vae::Step {
            terms: model.step(&images, &baseline_noise(settings, trained.step, noise)),
            d: Vec::new(),
            delta: Vec::new(),
            d_bar: Vec::new(),
            delta_bar: Vec::new(),
        })
    }
}

impl Case for Step {
    fn check(&self, devices: &[Device]) -> Result<Vec<Comparison>, Error> {
        let terms: Vec<_> = self.define(None)?.terms.into_keys().collect();
        let means = if self.hinge().is_some() {
            &MEANS[..]
        } else {
            &[]
        };
        let parameters = || self.state.model.weights.keys();
        let expected = expect(devices, || {
            let define = |moving| self.define(moving).expect("the model has been built once");
            let step = define(None);
            let terms = step.terms.values().map(|term| vec![term.0.value]);
            let slopes =
                parameters().map(|name| vec![define(Some(name)).terms["loss"].0.derivative]);
            terms
                .chain(slopes)
                .chain([step.d_bar, step.delta_bar])
                .collect()
        });
        let mut comparisons = Vec::new();
        for device in devices {
            let (record, after) = self.take(*device)?;
            let terms = terms
                .iter()
                .map(|&name| (name.to_owned(), vec![record.terms[name].into()]));
            let slopes = parameters().map(|name| {
                let moment = &after.variables[&format!("adam.m.{name}")];
                let slope = dot(&moment.data, &self.direction(name).data) / f64::from(FIRST_MOMENT);
                (format!("the gradient by {name}"), vec![slope])
            });
            let means = means
                .iter()
                .map(|&name| (name.to_owned(), widen(&after.variables[name].data)));
            let found = terms.chain(slopes).chain(means).zip(&expected);
            comparisons.extend(
                found.map(|((name, found), expected)| expected.compare(name, device, &found)),
            );
        }
        Ok(comparisons)
    }
}

/// The images and the noise of a run's step, from 0, as the reference takes them.
pub fn step_inputs<T: Scalar>(
    settings: &Settings,
    data: &dyn Dataset,
    step: u64,
) -> (vae::Tensor<T>, vae::Noise<T>) {
    let (batch, categories) = (settings.batch, settings.categories.iter().sum());
    let coin: f64 = draw("g_hat", Distribution::Uniform, settings, step, &[]).data[0];
    let noise = vae::Noise {
        normal: draw(
            "normal",
            Distribution::Normal,
            settings,
            step,
            &[batch, settings.d],
        ),
        gumbel: gumbel(settings, step, &[batch, categories]),
        use_g_hat: coin < settings.g_hat_share,
    };
    let indices = Batches::new(data.len(), batch, settings.seed).at(step);
    (channels_first(data, &indices), noise)
}

fn baseline_noise<T: Scalar>(
    settings: &Settings,
    step: u64,
    shared: vae::Noise<T>,
) -> vae::BaselineNoise<T> {
    let (d, size) = (settings.d, settings.section_size);
    let bids = draw::<f64>("choice", Distribution::Uniform, settings, step, &[d, size]).data;
    let highest =
        |bids: &[f64]| (1..size).fold(0, |best, k| if bids[k] > bids[best] { k } else { best });
    vae::BaselineNoise {
        normal: shared.normal,
        use_g_hat: shared.use_g_hat,
        gumbel: gumbel(settings, step, &[settings.batch / 2, d, 2]),
        choices: bids.chunks(size).map(highest).collect(),
    }
}

fn draw<T: Scalar>(
    name: &str,
    distribution: Distribution,
    settings: &Settings,
    step: u64,
    shape: &[usize],
) -> vae::Tensor<T> {
    let mut draws = Array::zeros(shape);
    stream(name, settings.seed, step).fill(distribution, &mut draws.data);
    vae::Tensor::new(shape, widen(&draws.data)).map(T::from)
}

fn gumbel<T: Scalar>(settings: &Settings, step: u64, shape: &[usize]) -> vae::Tensor<T> {
    draw::<T>("gumbel", Distribution::Uniform, settings, step, shape).map(|u| -(-u.ln()).ln())
}

/// Images as the reference takes them: N×C×H×W, in [0, 1].
pub fn channels_first<T: Scalar>(data: &dyn Dataset, indices: &[usize]) -> vae::Tensor<T> {
    let mut pixels = vec![0; indices.len() * data.shape().bytes()];
    read_batch(data, indices, &mut pixels);
    let bytes = vae::Tensor::new(&data.shape().batch(indices.len()), pixels);
    vae::permute(&bytes, &[0, 3, 1, 2]).map(|byte| T::from(byte.into()) / 255.0.into())
}
