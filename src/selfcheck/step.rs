//! Whole steps of training, through the very plan that trains.

use lievae_backend::noise::Distribution;
use lievae_backend::{Array, Device};
use lievae_reference::vae::{self, Scalar};

use super::comparison::{Comparison, dot, widen};
use super::rounding::{Shaken, expect};
use super::{Case, uniform};
use crate::data::{Dataset, ImageShape, InMemory, read_batch};
use crate::model::{self, CommutatorVae, stream};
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
        let model = CommutatorVae::new(&trained.settings, trained.image)
            .reference(&trained.weights, number)?;
        let (images, noise) = step_inputs(&trained.settings, &self.data, trained.step);
        Ok(model.step(&images, &noise, self.hinge().as_ref()))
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
    let draw = |name, distribution, shape: &[usize]| {
        let mut draws = Array::zeros(shape);
        stream(name, settings.seed, step).fill(distribution, &mut draws.data);
        vae::Tensor::new(shape, widen(&draws.data)).map(T::from)
    };
    let (batch, categories) = (settings.batch, settings.categories.iter().sum());
    let coin = draw("g_hat", Distribution::Uniform, &[]).data[0].value();
    let noise = vae::Noise {
        normal: draw("normal", Distribution::Normal, &[batch, settings.d]),
        gumbel: draw("gumbel", Distribution::Uniform, &[batch, categories])
            .map(|u| -(-u.ln()).ln()),
        use_g_hat: coin < settings.g_hat_share,
    };
    let indices = Batches::new(data.len(), batch, settings.seed).at(step);
    (channels_first(data, &indices), noise)
}

/// Images as the reference takes them: N×C×H×W, in [0, 1].
pub fn channels_first<T: Scalar>(data: &dyn Dataset, indices: &[usize]) -> vae::Tensor<T> {
    let mut pixels = vec![0; indices.len() * data.shape().bytes()];
    read_batch(data, indices, &mut pixels);
    let bytes = vae::Tensor::new(&data.shape().batch(indices.len()), pixels);
    vae::permute(&bytes, &[0, 3, 1, 2]).map(|byte| T::from(byte.into()) / 255.0.into())
}
