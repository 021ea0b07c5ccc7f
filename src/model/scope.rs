//! What a model draws on while it writes its expressions: parameters, noise and exponentials.

use std::cell::RefCell;
use std::collections::BTreeMap;

use lievae_backend::noise::{self, Distribution, Stream};
use lievae_backend::{Array, DType, Graph, Session, Tensor, lie};

use super::Weights;
use super::curriculum::Curriculum;
use crate::data::ImageShape;
use crate::{Error, Settings};

/// The variable that holds a step's batch, as bytes.
pub(crate) const IMAGES: &str = "input.images";
/// The variable that holds the key of a step's noise.
const KEY: &str = "input.key";

/// How a parameter starts.
#[derive(Clone, Debug)]
pub enum Init {
    /// Uniform within ±√(6 / (fan in + fan out)), from the first two axes.
    Xavier,
    /// Normal, with this standard deviation.
    Normal(f64),
    /// These values.
    Given(Array),
}

/// The context of one graph. A parameter exists once a model has asked for it by name.
pub struct Scope<'g> {
    graph: &'g Graph,
    doublings: u32,
    pub(crate) curriculum: Curriculum<'g>,
    parameters: RefCell<BTreeMap<String, (Tensor<'g>, Init)>>,
    norms: RefCell<Vec<Tensor<'g>>>,
}

/// The noise with a name at a step, from 0, of a run: what [`Scope::noise`] draws on every device.
pub fn stream(name: &str, seed: u64, step: u64) -> Stream {
    Stream {
        key: noise::key(seed, step),
        stream: stream_number(name),
    }
}

fn stream_number(name: &str) -> u32 {
    crc32fast::hash(name.as_bytes())
}

impl<'g> Scope<'g> {
    /// A scope whose exponentials are exact within the [`lie::range`] of `doublings`.
    pub(crate) fn new(graph: &'g Graph, doublings: u32) -> Self {
        Self {
            graph,
            doublings,
            curriculum: Curriculum::default(),
            parameters: RefCell::default(),
            norms: RefCell::default(),
        }
    }

    /// A scope on the same graph whose exponentials do not count toward this one's largest norm.
    pub(crate) fn aside(&self) -> Self {
        Self::new(self.graph, self.doublings)
    }

    /// The graph, for constants.
    pub fn graph(&self) -> &'g Graph {
        self.graph
    }

    /// The trainable parameter with this name.
    pub fn parameter(&self, name: &str, shape: &[usize], init: Init) -> Tensor<'g> {
        let mut parameters = self.parameters.borrow_mut();
        parameters
            .entry(name.into())
            .or_insert_with(|| (self.graph.read(name, shape), init))
            .0
    }

    /// Noise that depends only on its name, the seed and the step.
    pub fn noise(&self, name: &str, distribution: Distribution, shape: &[usize]) -> Tensor<'g> {
        self.graph
            .read_as(KEY, &[4], DType::U32)
            .noise(distribution, stream_number(name), shape)
    }

    /// The exponential of each matrix of a batch. Any norm will do: a plan that meets one past its
    /// range is rebuilt and run again.
    pub fn expm(&self, x: Tensor<'g>) -> Tensor<'g> {
        self.expm1(x) + self.graph.constant(&identity(x.size(1), x.size(2)))
    }

    /// As [`expm`](Self::expm), for exp(X) − I, which is accurate to its own size however small.
    pub fn expm1(&self, x: Tensor<'g>) -> Tensor<'g> {
        self.norms.borrow_mut().push(x.row_norms());
        lie::expm1(x, self.doublings)
    }

    /// As [`expm`](Self::expm), for [`lie::pair`].
    pub fn pair(&self, x: Tensor<'g>, y: Tensor<'g>) -> lie::Pair<'g> {
        self.norms.borrow_mut().push(x.row_norms() + y.row_norms());
        lie::pair(x, y, self.doublings)
    }

    /// The largest norm that any exponential so far is given.
    pub(crate) fn largest_norm(&self) -> Tensor<'g> {
        let largest = |norms: &Tensor<'g>| norms.max(0..1);
        let each: Vec<_> = self
            .norms
            .borrow()
            .iter()
            .map(largest)
            .chain([self.graph.fill(&[1], 0.0)])
            .collect();
        Tensor::concat(&each, 0).max_all()
    }

    /// A batch of images, given as bytes in the variable `name`, scaled to [0, 1].
    pub(crate) fn images(&self, name: &str, batch: usize, image: ImageShape) -> Tensor<'g> {
        self.graph.read_as(name, &image.batch(batch), DType::U8) / 255.0
    }

    /// The batch of a step of training.
    pub(crate) fn batch(&self, settings: &Settings, image: ImageShape) -> Tensor<'g> {
        self.images(IMAGES, settings.batch, image)
    }

    /// Every parameter so far, by name.
    pub(crate) fn parameters(&self) -> Vec<(String, Tensor<'g>)> {
        self.parameters
            .borrow()
            .iter()
            .map(|(name, (tensor, _))| (name.clone(), *tensor))
            .collect()
    }

    /// The value that every parameter so far starts from.
    pub(crate) fn initial_weights(&self, seed: u64) -> Weights {
        let initial = |name: &str, shape: &[usize], init: &Init| {
            let drawn = |distribution, scale: &dyn Fn(f64) -> f64| {
                let mut array = Array::zeros(shape);
                stream(name, seed, 0).fill(distribution, &mut array.data);
                array
                    .data
                    .iter_mut()
                    .for_each(|x| *x = scale(f64::from(*x)) as f32);
                array
            };
            match init {
                Init::Xavier => {
                    let fans = (shape[0] + shape[1]) * shape[2..].iter().product::<usize>();
                    let bound = (6.0 / fans as f64).sqrt();
                    drawn(Distribution::Uniform, &|u| (2.0 * u - 1.0) * bound)
                }
                Init::Normal(deviation) => drawn(Distribution::Normal, &|z| z * deviation),
                Init::Given(values) => Array::new(shape, values.data.clone()),
            }
        };
        let parameters = self.parameters.borrow();
        parameters
            .iter()
            .map(|(name, (tensor, init))| (name.clone(), initial(name, &tensor.shape(), init)))
            .collect()
    }

    /// Makes the session's plans draw the noise of a step.
    pub(crate) fn set_step(session: &mut Session, seed: u64, step: u64) -> Result<(), Error> {
        Ok(session.set(KEY, &[4], &noise::key(seed, step))?)
    }
}

pub(super) fn identity(rows: usize, columns: usize) -> Array {
    Array::from_fn(&[rows, columns], |k| f32::from(k / columns == k % columns))
}
