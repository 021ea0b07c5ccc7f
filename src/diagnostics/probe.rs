//! Measures every pair on a whole batch. One plan encodes the batch, and a second runs once for
//! each pair, so memory does not grow with the number of pairs.

use lievae_backend::{Array, Session, Tensor};

use super::audit::Sample;
use super::{PairMeans, deviations};
use crate::data::ImageShape;
use crate::model::{Model, Scope};
use crate::ranged::{NORM, Ranged};
use crate::train::IMAGES;
use crate::{Error, Settings};

const GENERATORS: &str = "probe.generators";
const T: &str = "probe.t";
const GROUP: &str = "probe.group";
const STATE: &str = "probe.state";
/// One-hot rows for i and for j.
const CHOICE: &str = "probe.choice";
const RESULTS: [&str; 2] = ["probe.d", "probe.delta"];

#[derive(Default)]
pub(crate) struct Probe {
    encode: Ranged,
    pair: Ranged,
}

/// All that a probe saw.
pub(crate) struct Measurement {
    pub generators: Array,
    pairs: Vec<(usize, usize)>,
    t: Array,
    group: Array,
    state: Array,
    /// D and Δ, by pair and by sample.
    values: Vec<[Vec<f32>; 2]>,
}

impl Probe {
    /// Measures the session's weights on its current images and noise.
    pub fn measure(
        &mut self,
        session: &mut Session,
        (model, settings, image): (&dyn Model, &Settings, ImageShape),
        doublings: &mut u32,
        step: u64,
    ) -> Result<Measurement, Error> {
        let too_large = |norm: f32| Error::Diverged {
            step,
            term: NORM.into(),
            value: norm.into(),
        };
        let encode = |scope: &Scope| {
            let action = model
                .objective(scope, scope.images(IMAGES, settings.batch, image))
                .action;
            for (name, value) in [
                (GENERATORS, action.generators),
                (T, action.t),
                (GROUP, action.group),
                (STATE, action.state),
            ] {
                scope.graph().write(name, value);
            }
        };
        self.encode.run(session, doublings, encode, too_large)?;

        let pairs = settings.pairs();
        let mut values = Vec::new();
        for &(i, j) in &pairs {
            let choice = Array::from_fn(&[2, settings.d], |k| {
                f32::from(k == i || k == settings.d + j)
            });
            session.set(CHOICE, &choice.shape, &choice.data)?;
            self.pair.run(
                session,
                doublings,
                |scope| try_pair(scope, model, settings.batch, image),
                too_large,
            )?;
            values.push([session.get(RESULTS[0])?.data, session.get(RESULTS[1])?.data]);
        }
        let get = |name| session.get(name);
        Ok(Measurement {
            generators: get(GENERATORS)?,
            t: get(T)?,
            group: get(GROUP)?,
            state: get(STATE)?,
            pairs,
            values,
        })
    }
}

fn try_pair<'g>(scope: &Scope<'g>, model: &dyn Model, batch: usize, image: ImageShape) {
    let graph = scope.graph();
    // Only the decoder and the shapes are wanted. The encoders feed nothing, and are pruned.
    let action = model
        .objective(&scope.aside(), scope.images(IMAGES, batch, image))
        .action;
    let stored = |name, like: Tensor<'g>| graph.read(name, &like.shape());
    let (generators, t) = (stored(GENERATORS, action.generators), stored(T, action.t));
    let choice = graph.read(CHOICE, &[2, t.size(1)]);
    let scaled = [0, 1].map(|side| {
        let chosen = choice.take(0, [side]);
        let generator = chosen
            .matmul(generators.flatten())
            .reshape(&generators.shape()[1..]);
        (t * chosen).sum(1..2).reshape(&[batch, 1, 1]) * generator
    });
    for (name, values) in RESULTS.into_iter().zip(deviations(
        scope,
        &action,
        scaled,
        stored(STATE, action.state),
    )) {
        graph.write(name, values);
    }
}

impl Measurement {
    pub fn means(&self) -> PairMeans {
        let means = |which: usize| {
            let of_pair =
                |pair: &[Vec<f32>; 2]| super::mean(pair[which].iter().map(|&x| x.into())) as f32;
            self.values.iter().map(of_pair).collect()
        };
        PairMeans {
            d: means(0),
            delta: means(1),
        }
    }

    /// One pair on one sample, chosen by two random words.
    pub fn sample(&self, pair: u32, row: u32) -> Sample<'_> {
        let (pair, row) = (
            pair as usize % self.pairs.len(),
            row as usize % self.t.shape[0],
        );
        Sample {
            pair: self.pairs[pair],
            t: self.t.row(row),
            state: self.state.row(row),
            group: self.group.row(row),
            d: self.values[pair][0][row],
            delta: self.values[pair][1][row],
        }
    }
}
