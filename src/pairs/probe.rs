//! Measures every pair on a batch of training. One plan encodes the batch, and a second runs once
//! for each few pairs, so memory does not grow with the number of pairs.

use lievae_backend::noise::Stream;
use lievae_backend::{Array, Session, Tensor};
use lievae_reference::Decoder;

use super::audit::{SAMPLES, Sample};
use super::{Audit, PairMeans, deviations_on_grid, listed, matrices, screening};
use crate::data::ImageShape;
use crate::model::ranged::{NORM, Ranged};
use crate::model::{Model, Scope};
use crate::{Error, Settings};

const GENERATORS: &str = "probe.generators";
const T: &str = "probe.t";
const GROUP: &str = "probe.group";
const STATE: &str = "probe.state";
const PAIRS: &str = "probe.pairs";
const RESULTS: [&str; 2] = ["probe.d", "probe.delta"];
/// With a screened hinge, each pair is still measured on this many images.
const FEWEST_IMAGES: usize = 8;

#[derive(Default)]
pub(crate) struct Probe {
    encode: Ranged,
    pair: Ranged,
}

/// All that a probe saw.
pub(crate) struct Measurement {
    generators: Array,
    pairs: Vec<(usize, usize)>,
    t: Array,
    group: Array,
    state: Array,
    /// D and Δ, by pair and by sample.
    values: Vec<[Vec<f32>; 2]>,
}

impl Probe {
    /// Measures the session's weights on its current images and noise. With a screened hinge it
    /// takes only the first few images, so as to cost what the screened pairs would on all.
    pub fn measure(
        &mut self,
        session: &mut Session,
        (model, settings, image): (&dyn Model, &Settings, ImageShape),
        doublings: &mut u32,
        step: u64,
    ) -> Result<Measurement, Error> {
        let too_large = |norm| Error::diverged(step, NORM, norm);
        let batch = settings.batch;
        let encode = |scope: &Scope| {
            let action = model
                .objective(scope, scope.batch(settings, image))
                .action
                .expect("only a model that acts is probed");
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
        let images = screening::hinge_pairs(settings).map_or(batch, |count| {
            (batch * count / pairs.len()).max(FEWEST_IMAGES).min(batch)
        });
        let at_once = (batch / images).min(pairs.len());
        let mut values = Vec::new();
        for some in pairs.chunks(at_once) {
            session.set(PAIRS, &[at_once, 2], &listed(some, at_once).data)?;
            let build = |scope: &Scope| {
                let whole = scope.batch(settings, image);
                try_pairs(scope, model, whole, [images, at_once]);
            };
            self.pair.run(session, doublings, build, too_large)?;
            let results = [session.get(RESULTS[0])?, session.get(RESULTS[1])?];
            values.extend((0..some.len()).map(|pair| {
                let column =
                    |all: &Array| all.data[pair..].iter().step_by(at_once).copied().collect();
                results.each_ref().map(column)
            }));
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

fn try_pairs<'g>(
    scope: &Scope<'g>,
    model: &dyn Model,
    batch: Tensor<'g>,
    [images, pairs]: [usize; 2],
) {
    let graph = scope.graph();
    // Only the decoder and the shapes are wanted. The encoders feed nothing, and are pruned.
    let action = model.objective(&scope.aside(), batch).action;
    let action = action.expect("only a model that acts is probed");
    let stored = |name, like: Tensor<'g>| graph.read(name, &like.shape());
    let grid = [
        stored(GENERATORS, action.generators),
        stored(T, action.t).take(0, 0..images),
        stored(STATE, action.state).take(0, 0..images),
        graph.read(PAIRS, &[pairs, 2]),
    ];
    let [d, distances] = deviations_on_grid(scope, &action.decoder, grid);
    graph.write(RESULTS[0], d);
    graph.write(RESULTS[1], distances.row_norms());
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

    /// Holds a few of the samples, picked by `choices`, to the reference.
    pub fn audit(&self, decoder: &(dyn Decoder + Sync), choices: Stream) -> Result<Audit, Error> {
        let sample = |index| {
            let [pair, row, ..] = choices.bits(index).map(|word| word as usize);
            let (pair, row) = (pair % self.pairs.len(), row % self.values[0][0].len());
            Sample {
                pair: self.pairs[pair],
                t: self.t.row(row).into(),
                state: self.state.row(row).into(),
                group: self.group.row(row).into(),
                d: self.values[pair][0][row],
                delta: self.values[pair][1][row],
                u: None,
            }
        };
        let samples: Vec<_> = (0..SAMPLES as u32).map(sample).collect();
        Audit::of(&samples, &matrices(&self.generators), decoder, 0.0)
    }
}
