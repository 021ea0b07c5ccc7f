//! A model with its weights, and what can be asked of it.

mod images;

use std::cell::Cell;
use std::collections::HashMap;

use lievae_backend::{Array, Device, Precision, Session, Tensor};

use crate::data::{Dataset, ImageShape, read_batch};
use crate::model::ranged::{INITIAL_DOUBLINGS, Ranged};
use crate::model::{self, Model, Scope, Weights};
use crate::{Error, Settings};

/// The most images that go through a plan at once.
const BATCH: usize = 256;

/// A model at some step of its training: what `model.safetensors` holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Trained {
    /// The settings that it was trained with.
    pub settings: Settings,
    /// The shape of its images.
    pub image: ImageShape,
    /// Where its training images came from.
    pub data: String,
    /// How many of them there were.
    pub images: usize,
    /// The number of steps done.
    pub step: u64,
    /// Its parameters.
    pub weights: Weights,
}

/// The posteriors of some images, a row for each.
#[derive(Clone, Debug, PartialEq)]
pub struct Codes {
    /// The means of the continuous latents.
    pub mu: Array,
    /// The logarithms of their variances.
    pub logvar: Array,
    /// The logits of all categorical variables, side by side. With none it has no columns.
    pub logits: Array,
}

impl Trained {
    /// Readies the model that the settings name to encode and decode.
    ///
    /// # Errors
    /// [`Error::Backend`] if the device fails.
    pub fn on(&self, device: Device) -> Result<Inference, Error> {
        self.as_model(model::named(&self.settings, self.image), device)
    }

    /// As [`on`](Self::on), for weights that belong to a model of the caller's.
    ///
    /// # Errors
    /// [`Error::Backend`] if the device fails.
    pub fn as_model(&self, model: Box<dyn Model>, device: Device) -> Result<Inference, Error> {
        let mut session = Session::new(device)?;
        for (name, array) in &self.weights {
            session.set(name, &array.shape, &array.data)?;
        }
        Ok(Inference {
            about: self.at(self.step, Weights::new()),
            parameters: self.weights.keys().cloned().collect(),
            model,
            precision: device.precision(),
            plans: HashMap::new(),
            session,
            doublings: INITIAL_DOUBLINGS,
            encoders: Default::default(),
            decoders: Default::default(),
        })
    }

    /// The same model at another step.
    pub(crate) fn at(&self, step: u64, weights: Weights) -> Self {
        Self {
            settings: self.settings.clone(),
            data: self.data.clone(),
            step,
            weights,
            ..*self
        }
    }

    pub(crate) fn expect_shape(&self, found: ImageShape) -> Result<(), Error> {
        if found == self.image {
            Ok(())
        } else {
            Err(Error::ImageShape {
                expected: self.image,
                found,
            })
        }
    }
}

/// A trained model on a device. It involves no noise, and a row's result does not depend on the others.
pub struct Inference {
    /// Without its weights, which the session has under the names in `parameters`.
    pub(crate) about: Trained,
    parameters: Vec<String>,
    pub(crate) model: Box<dyn Model>,
    pub(crate) precision: Precision,
    /// Those of [`evaluate`](Self::evaluate), by their names and the shapes of their inputs.
    plans: HashMap<String, Evaluation>,
    session: Session,
    doublings: u32,
    /// The plans for batches of 1, 2, 4, … [`BATCH`].
    encoders: [Ranged; BATCH.ilog2() as usize + 1],
    decoders: [Ranged; BATCH.ilog2() as usize + 1],
}

/// A plan, the doublings that it has needed so far, and the number of its results.
#[derive(Default)]
struct Evaluation(Ranged, u32, Cell<usize>);

impl Inference {
    /// The posteriors of the images at `indices`, in that order.
    ///
    /// # Errors
    /// [`Error::ImageShape`] unless the images have the model's shape; [`Error::Input`] for an
    /// index past the data's end; [`Error::Backend`] if the weights are not the model's.
    pub fn encode(&mut self, data: &dyn Dataset, indices: &[usize]) -> Result<Codes, Error> {
        self.expect_images(data, indices)?;
        let (image, [latents, categories]) = (self.about.image, self.columns());
        let batch = indices.len().min(BATCH).next_power_of_two();
        let [input, outputs @ ..] =
            ["images", "mu", "logvar", "logits"].map(|name| format!("encode.{batch}.{name}"));
        let build = |scope: &Scope| {
            let posterior = self.model.encode(scope, scope.images(&input, batch, image));
            for (name, value) in
                outputs
                    .iter()
                    .zip([posterior.mu, posterior.logvar, posterior.logits])
            {
                scope.graph().write(name, value);
            }
        };
        let mut codes = [latents, latents, categories].map(|width| Array::zeros(&[0, width]));
        let mut pixels = vec![0; batch * image.bytes()];
        for indices in indices.chunks(batch) {
            read_batch(data, indices, &mut pixels[..indices.len() * image.bytes()]);
            self.session.set(&input, &image.batch(batch), &pixels)?;
            self.encoders[batch.ilog2() as usize].run(
                &mut self.session,
                &mut self.doublings,
                build,
                too_large,
            )?;
            for (name, all) in outputs.iter().zip(&mut codes) {
                append(all, &self.session.get(name)?, indices.len());
            }
        }
        let [mu, logvar, logits] = codes;
        Ok(Codes { mu, logvar, logits })
    }

    /// The images, N×H×W×C in [0, 1], at the latents `t` and the likeliest categories of `logits`.
    ///
    /// # Errors
    /// [`Error::Input`] unless both have one row for each image and the model's widths, or if a
    /// latent is NaN or too large; [`Error::Backend`] if the weights are not the model's.
    pub fn decode(&mut self, t: &Array, logits: &Array) -> Result<Array, Error> {
        let (count, widths) = (t.shape.first().copied().unwrap_or(0), self.widths());
        let (expected, found) = (
            self.columns().map(|width| vec![count, width]),
            [t.shape.clone(), logits.shape.clone()],
        );
        if expected != found {
            return Err(Error::Input(format!(
                "the latents and logits must be {expected:?}, not {found:?}"
            )));
        }
        let batch = count.min(BATCH).next_power_of_two();
        let [inputs @ .., output] =
            ["t", "logits", "images"].map(|name| format!("decode.{batch}.{name}"));
        let build = |scope: &Scope| {
            let [t, logits] = [0, 1].map(|k| scope.graph().read(&inputs[k], &[batch, widths[k]]));
            scope
                .graph()
                .write(&output, self.model.decode(scope, t, logits));
        };
        let mut images = Array::zeros(&self.about.image.batch(0));
        for start in (0..count).step_by(batch) {
            for ((name, all), width) in inputs.iter().zip([t, logits]).zip(widths) {
                let rows = Array::from_fn(&[batch, width], |k| {
                    all.data.get(start * width + k).copied().unwrap_or(0.0)
                });
                self.session.set(name, &rows.shape, &rows.data)?;
            }
            self.decoders[batch.ilog2() as usize].run(
                &mut self.session,
                &mut self.doublings,
                build,
                too_large,
            )?;
            append(
                &mut images,
                &self.session.get(&output)?,
                batch.min(count - start),
            );
        }
        Ok(images)
    }

    /// Any expression of the model and some arrays. One name must always mean one expression.
    pub(crate) fn evaluate<const I: usize>(
        &mut self,
        name: &str,
        inputs: [&Array; I],
        build: impl for<'g> Fn(&dyn Model, &Scope<'g>, [Tensor<'g>; I]) -> Vec<Tensor<'g>>,
    ) -> Result<Vec<Array>, Error> {
        let key = format!("{name}{:?}", inputs.map(|input| &input.shape));
        let [input, output] = ["in", "out"].map(|side| {
            let key = key.clone();
            move |k: usize| format!("{key}.{side}.{k}")
        });
        for (k, array) in inputs.iter().enumerate() {
            self.session.set(&input(k), &array.shape, &array.data)?;
        }
        let Evaluation(plan, doublings, results) = self.plans.entry(key).or_default();
        let write = |scope: &Scope| {
            let given = std::array::from_fn(|k| scope.graph().read(&input(k), &inputs[k].shape));
            let values = build(&*self.model, scope, given);
            results.set(values.len());
            for (k, value) in values.into_iter().enumerate() {
                scope.graph().write(&output(k), value);
            }
        };
        plan.run(&mut self.session, doublings, write, too_large)?;
        (0..results.get())
            .map(|k| Ok(self.session.get(&output(k))?))
            .collect()
    }

    /// A copy of the weights.
    pub(crate) fn weights(&self) -> Result<Weights, Error> {
        let copy = |name: &String| Ok((name.clone(), self.session.get(name)?));
        self.parameters.iter().map(copy).collect()
    }

    pub(crate) fn expect_images(&self, data: &dyn Dataset, indices: &[usize]) -> Result<(), Error> {
        self.about.expect_shape(data.shape())?;
        match indices.iter().find(|&&index| index >= data.len()) {
            Some(index) => Err(Error::Input(format!(
                "there is no image {index} among {}",
                data.len()
            ))),
            None => Ok(()),
        }
    }

    /// As [`columns`](Self::columns), in a graph, where no tensor is empty.
    pub(crate) fn widths(&self) -> [usize; 2] {
        self.columns().map(|columns| columns.max(1))
    }

    /// The number of continuous latents, and of logits.
    fn columns(&self) -> [usize; 2] {
        [
            self.about.settings.d,
            self.about.settings.categories.iter().sum(),
        ]
    }
}

fn append(all: &mut Array, batch: &Array, rows: usize) {
    all.shape[0] += rows;
    let length = all.shape[1..].iter().product::<usize>();
    all.data.extend(&batch.data[..rows * length]);
}

fn too_large(norm: f32) -> Error {
    Error::Input(format!(
        "the latents give a matrix of norm {norm}, whose exponential f32 cannot hold"
    ))
}
