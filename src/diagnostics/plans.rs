//! What the diagnostics ask of the back end. No graph here grows with the number of generators:
//! pairs and directions lie along the batch.

use lievae_backend::noise::Distribution;
use lievae_backend::{Array, Graph};
use lievae_reference::nalgebra::DMatrix;

use super::Pair;
use crate::data::{Dataset, ImageShape, read_batch};
use crate::model::{Model, Orbit, Scope, stream};
use crate::pairs::{deviations_on_grid, listed, matrices, matrix, repeated};
use crate::{Error, Inference};

/// A plan takes at most this many images and pairs, and decodes at most this many pixels.
const IMAGES: usize = 8;
const PAIRS: usize = 64;
const PIXELS: usize = 1 << 22;

/// What the model makes of a few images. The arrays may have spare rows after those of the images.
pub(super) struct Seen {
    pub count: usize,
    pub mu: Array,
    pub logvar: Array,
    /// The latents and logits to measure at: the posterior's own, or a draw from it.
    pub t: Array,
    pub logits: Array,
    /// G, e_s and Ĝ·e_s at those.
    pub group: Array,
    pub origin: Array,
    pub state: Array,
    /// The squared error of the reconstruction from those.
    pub error: Array,
}

/// D and Δ of some pairs, by image and by pair.
pub(super) struct Deviations {
    pub d: Vec<Vec<f32>>,
    /// Empty unless the pairs were decoded.
    pub delta: Vec<Vec<f32>>,
    /// For each image and pixel, the sum over pairs and channels of the squared distance.
    pub squares: Vec<f32>,
}

/// What pictures of one image's moves begin with.
pub(crate) struct Start {
    pub(super) generators: Vec<DMatrix<f64>>,
    /// Ĝ·e_s.
    pub(super) state: DMatrix<f64>,
}

/// The orbit of a model that is known to have one, for its decoder and generators alone.
fn parts<'g>(model: &dyn Model, scope: &Scope<'g>, shapes: (ImageShape, usize)) -> Orbit<'g> {
    blank_orbit(model, scope, shapes).expect("the model has generators")
}

/// The encoders of this orbit feed nothing, and are pruned.
fn blank_orbit<'g>(
    model: &dyn Model,
    scope: &Scope<'g>,
    (image, logits): (ImageShape, usize),
) -> Option<Orbit<'g>> {
    let zeros = |shape: &[usize]| scope.graph().fill(shape, 0.0);
    model.orbit(&scope.aside(), zeros(&image.batch(1)), zeros(&[1, logits]))
}

impl Inference {
    /// Whether the model has an [`Orbit`], and so can be diagnosed.
    pub fn has_generators(&self) -> bool {
        let graph = Graph::new();
        blank_orbit(&*self.model, &Scope::new(&graph, 0), self.shapes()).is_some()
    }

    pub(super) fn generators(&mut self) -> Result<Vec<DMatrix<f64>>, Error> {
        if !self.has_generators() {
            return Err(Error::Input(
                "this model has no generators, so there is no order to diagnose".into(),
            ));
        }
        let shapes = self.shapes();
        let found = self.evaluate("generators", [], |model, scope, []| {
            vec![parts(model, scope, shapes).generators]
        })?;
        Ok(matrices(&found[0]))
    }

    /// The most images that [`see`](Self::see) takes.
    pub(super) fn images_at_once(&self) -> usize {
        let d = self.about.settings.d;
        let rows_each = (d * (d - 1) / 2).min(PAIRS).max(d);
        (self.rows_at_once() / rows_each).clamp(1, IMAGES)
    }

    /// Encodes a few images. With a seed, t and the categories are drawn from the posterior, by
    /// noise that depends only on the seed and the image's index.
    pub(super) fn see(
        &mut self,
        data: &dyn Dataset,
        indices: &[usize],
        seed: Option<u64>,
    ) -> Result<Seen, Error> {
        let (image, rows, widths) = (self.about.image, self.images_at_once(), self.widths());
        // Spare rows repeat the first image, so that they meet no norm that it does not.
        let mut filled = indices.to_vec();
        filled.resize(rows, indices[0]);
        let mut bytes = vec![0; rows * image.bytes()];
        read_batch(data, &filled, &mut bytes);
        let images = Array::from_fn(&image.batch(rows), |k| f32::from(bytes[k]) / 255.0);
        let [mut normal, mut gumbel] = widths.map(|width| Array::zeros(&[rows, width]));
        if let Some(seed) = seed {
            for (name, distribution, noise) in [
                ("diagnose.normal", Distribution::Normal, &mut normal),
                ("diagnose.gumbel", Distribution::Uniform, &mut gumbel),
            ] {
                for (row, &index) in noise.data.chunks_mut(noise.shape[1]).zip(&filled) {
                    stream(name, seed, index as u64).fill(distribution, row);
                }
            }
            gumbel.data.iter_mut().for_each(|u| *u = -(-u.ln()).ln());
        }
        let inputs = [&images, &normal, &gumbel];
        let found = self.evaluate("see", inputs, |model, scope, [images, normal, gumbel]| {
            let posterior = model.encode(scope, images);
            let t = posterior.mu + (posterior.logvar / 2.0).exp() * normal;
            let logits = posterior.logits + gumbel;
            let orbit = model.orbit(scope, images, logits);
            let orbit = orbit.expect("the model has generators");
            let n = orbit.generators.size(1);
            let group = scope.expm(t.matmul(orbit.generators.flatten()).reshape(&[rows, n, n]));
            let error = (model.decode(scope, t, logits) - images).square().sum(1..4);
            let (mu, logvar) = (posterior.mu, posterior.logvar);
            vec![
                mu,
                logvar,
                t,
                logits,
                group,
                orbit.origin,
                orbit.state,
                error,
            ]
        })?;
        let [mu, logvar, t, logits, group, origin, state, error] = array(found);
        Ok(Seen {
            count: indices.len(),
            mu,
            logvar,
            t,
            logits,
            group,
            origin,
            state,
            error,
        })
    }

    /// D of some pairs on the images seen, and with `decode` Δ too.
    pub(super) fn deviations(
        &mut self,
        seen: &Seen,
        pairs: &[(usize, usize)],
        decode: bool,
    ) -> Result<Deviations, Error> {
        let (shapes, image, rows) = (self.shapes(), self.about.image, seen.t.shape[0]);
        let most = (self.rows_at_once() / rows).clamp(1, PAIRS);
        let at_once = pairs.len().div_ceil(pairs.len().div_ceil(most).max(1));
        let mut all = Deviations {
            d: vec![Vec::new(); seen.count],
            delta: vec![Vec::new(); seen.count],
            squares: vec![0.0; seen.count * image.height * image.width],
        };
        for some in pairs.chunks(at_once.max(1)) {
            let name = if decode { "swaps" } else { "defects" };
            let inputs = [&seen.t, &seen.state, &listed(some, at_once)];
            let found = self.evaluate(name, inputs, |model, scope, [t, states, pairs]| {
                let orbit = parts(model, scope, shapes);
                let grid = [orbit.generators, t, states, pairs];
                let [d, distances] = deviations_on_grid(scope, &orbit.decoder, grid);
                let squares = distances.square().reshape(&[rows, at_once, image.bytes()]);
                let mut results = vec![d, distances.row_norms(), squares.sum(1..2)];
                results.truncate(if decode { 3 } else { 1 });
                results
            })?;
            for (values, found) in [&mut all.d, &mut all.delta].into_iter().zip(&found) {
                for (own, row) in values.iter_mut().zip(found.data.chunks(at_once)) {
                    own.extend(&row[..some.len()]);
                }
            }
            let pixels = found
                .iter()
                .skip(2)
                .flat_map(|all| all.data.chunks(image.channels));
            for (sum, pixel) in all.squares.iter_mut().zip(pixels) {
                *sum += pixel.iter().sum::<f32>();
            }
        }
        Ok(all)
    }

    /// For each image, the d×d inner products of the ∂x̂/∂t_j, by forward differentiation.
    pub(super) fn metrics(&mut self, seen: &Seen) -> Result<Vec<DMatrix<f64>>, Error> {
        let inputs = [&seen.t, &seen.logits];
        let found = self.evaluate("metric", inputs, |model, scope, [t, logits]| {
            let (rows, d) = (t.size(0), t.size(1));
            let axes = Array::from_fn(&[rows * d, d], |k| f32::from(k / d % d == k % d));
            let t = repeated(t, d);
            let images = model.decode(scope, t, repeated(logits, d)).flatten();
            let tangents = images.derivative(&[(t, scope.graph().constant(&axes))]);
            let jacobians = tangents.reshape(&[rows, d, images.size(1)]);
            vec![jacobians.matmul(jacobians.transpose())]
        })?;
        Ok(matrices(&found[0]))
    }

    /// For each image, the speed of its pixels when a random matrix of norm 1 acts on its state, and
    /// the norm of those pixels. `draw` numbers the matrices.
    pub(super) fn gains(&mut self, seen: &Seen, draw: u64) -> Result<[Array; 2], Error> {
        let (shapes, n) = (self.shapes(), seen.state.shape[1]);
        let mut moves = Array::zeros(&[seen.state.shape[0], n, n]);
        stream("diagnose.gain", 0, draw).fill(Distribution::Normal, &mut moves.data);
        let inputs = [&seen.state, &moves];
        let found = self.evaluate("gain", inputs, |model, scope, [states, moves]| {
            let images = parts(model, scope, shapes).decoder.logits(states).sigmoid();
            let speeds = images.derivative(&[(states, moves.matmul(states))]);
            vec![speeds.row_norms() / moves.row_norms(), images.row_norms()]
        })?;
        Ok(array(found))
    }

    /// For each state s and change δ: the images of s + δ and of s, and the distance between them,
    /// which is found without subtracting them.
    pub(super) fn compare(&mut self, moves: &[[DMatrix<f64>; 2]]) -> Result<[Array; 3], Error> {
        let (shapes, rows) = (self.shapes(), self.rows_at_once().clamp(1, 2 * IMAGES));
        let mut all = [(); 3].map(|()| Array::zeros(&self.about.image.batch(0)));
        for some in moves.chunks(rows) {
            let (n, columns) = some[0][0].shape();
            let [states, changes] = [0, 1].map(|which| {
                Array::from_fn(&[rows, n, columns], |k| {
                    let own = some.get(k / (n * columns));
                    own.map_or(0.0, |own| own[which][(k / columns % n, k % columns)] as f32)
                })
            });
            let found = self.evaluate(
                "compare",
                [&states, &changes],
                |model, scope, [s, change]| {
                    let decoder = parts(model, scope, shapes).decoder;
                    let image = |states| decoder.logits(states).sigmoid();
                    vec![image(s + change), image(s), decoder.distance(s, change)]
                },
            )?;
            for (all, found) in all.iter_mut().zip(found) {
                all.shape[0] += some.len();
                all.data
                    .extend(&found.data[..some.len() * shapes.0.bytes()]);
            }
        }
        if all.iter().flat_map(|all| &all.data).all(|x| x.is_finite()) {
            Ok(all)
        } else {
            Err(Error::Input(
                "the moves lead to states that f32 cannot hold".into(),
            ))
        }
    }

    /// The state Ĝ·e_s of each image, at its likeliest categories.
    pub(super) fn states(
        &mut self,
        data: &dyn Dataset,
        indices: &[usize],
    ) -> Result<Vec<DMatrix<f64>>, Error> {
        self.expect_images(data, indices)?;
        let mut states = Vec::new();
        for indices in indices.chunks(self.images_at_once()) {
            let all = self.see(data, indices, None)?.state;
            states.extend((0..indices.len()).map(|row| matrix(all.shape[1], all.row(row))));
        }
        Ok(states)
    }

    /// The generators, and the state of one image.
    pub(crate) fn start(&mut self, data: &dyn Dataset, index: usize) -> Result<Start, Error> {
        Ok(Start {
            generators: self.generators()?,
            state: self.states(data, &[index])?.remove(0),
        })
    }

    /// With both latents of a pair at each amount: the images of G_i·G_j·Ĝ·e_s and of G_j·G_i·Ĝ·e_s,
    /// and the distance between them.
    pub(crate) fn both_orders(
        &mut self,
        Start { generators, state }: &Start,
        pair: &Pair,
        amounts: &[f64],
    ) -> Result<[Array; 3], Error> {
        let moves = amounts.iter().map(|&amount| {
            let [x, y] = [pair.i, pair.j].map(|k| &generators[k] * amount);
            let swapped = lievae_reference::expm(&y)? * (lievae_reference::expm(&x)? * state);
            Ok([swapped, lievae_reference::order_swap(&x, &y)? * state])
        });
        self.compare(&moves.collect::<Result<Vec<_>, Error>>()?)
    }

    fn rows_at_once(&self) -> usize {
        PIXELS / (self.about.image.height * self.about.image.width)
    }

    fn shapes(&self) -> (ImageShape, usize) {
        (self.about.image, self.widths()[1])
    }
}

fn array<const N: usize>(results: Vec<Array>) -> [Array; N] {
    results.try_into().expect("the plan has this many results")
}
