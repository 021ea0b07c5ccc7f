//! Models with known algebras, and the reference's word on them.

use lievae::data::{Dataset, ImageShape, InMemory};
use lievae::diagnostics::{Diagnosis, Options};
use lievae::model::{self, CommutatorVae, stream};
use lievae::reference::nalgebra::{DMatrix, DVector};
use lievae::reference::{Decoder, vae};
use lievae::selfcheck::{channels_first, tiny_settings};
use lievae::train::State;
use lievae::{Array, Device, Trained};

pub const IMAGE: ImageShape = ImageShape {
    height: 8,
    width: 7,
    channels: 3,
};
pub const N: usize = 6;
pub const AT_MEAN: Options = Options {
    at_mean: true,
    images: None,
    screen: None,
    seed: 0,
    calibration: None,
};

pub fn images(count: usize) -> InMemory {
    let noise = stream("images", 0, 0);
    let bytes = (0..count * IMAGE.bytes()).map(|k| noise.bits(k as u32)[0] as u8);
    InMemory::new(IMAGE, bytes.collect()).unwrap()
}

/// An untrained model with `d` random generators, whose latents are all active.
pub fn random(d: usize) -> Trained {
    let mut s = tiny_settings();
    (s.n, s.d, s.hidden, s.conv_widths) = (N, d, 24, Some(vec![8, 8]));
    (s.categories, s.init_scale) = (vec![3, 2], 0.1);
    let state = State::new(&s, &*model::named(&s, IMAGE), &images(1));
    let mut model = state.unwrap().model;
    scale(&mut model, "image_encoder.out.weight", 10.0);
    let moments = Array::from_fn(&[2 * d], |k| if k < d { 0.7 } else { -2.0 });
    model
        .weights
        .insert("group_encoder.out.bias".into(), moments);
    model
}

pub fn scale(model: &mut Trained, name: &str, factor: f32) {
    let values = &mut model.weights.get_mut(name).unwrap().data;
    values.iter_mut().for_each(|x| *x *= factor);
}

/// The sum of some multiples of the matrices that have a single 1.
pub fn entries(entries: &[(usize, usize, f64)]) -> DMatrix<f64> {
    let mut matrix = DMatrix::zeros(N, N);
    entries
        .iter()
        .for_each(|&(row, column, x)| matrix[(row, column)] = x);
    matrix
}

/// The turn in the plane of two axes.
pub fn turn(a: usize, b: usize) -> DMatrix<f64> {
    entries(&[(a, b, -1.0), (b, a, 1.0)])
}

/// A model with these generators, whose decoder sees only the first three rows of the state. All is
/// written in a slanted basis, so that what should vanish is rounding, and not an exact zero.
pub fn planted(generators: &[DMatrix<f64>]) -> Trained {
    let slant = DMatrix::from_fn(N, N, |a, b| ((a * N + b).pow(2) as f64).sin());
    let basis = slant.qr().q();
    let row_major = |x: DMatrix<f64>| Vec::from_iter(x.transpose().iter().map(|&x| x as f32));
    let slanted = |x: &DMatrix<f64>| &basis * x * basis.transpose();
    let mut model = random(generators.len());
    let values = generators.iter().flat_map(|x| row_major(slanted(x)));
    model.weights.get_mut("generators").unwrap().data = values.collect();
    let seen = slanted(&entries(&[(0, 0, 1.0), (1, 1, 1.0), (2, 2, 1.0)]));
    let weights = model.weights.get_mut("decoder.hidden.weight").unwrap();
    for unit in weights.data.chunks_mut(N * N) {
        unit.copy_from_slice(&row_major(&seen * matrix(unit)));
    }
    model
}

fn matrix<T: Copy + Into<f64>>(row_major: &[T]) -> DMatrix<f64> {
    DMatrix::from_fn(N, N, |row, column| row_major[row * N + column].into())
}

pub fn diagnose(model: &Trained, data: &dyn Dataset, options: &Options) -> Diagnosis {
    let mut model = model.on(Device::default()).unwrap();
    model.diagnose(data, options).unwrap()
}

/// A model in f64.
pub struct Exact {
    pub vae: vae::Vae<f64>,
    pub generators: Vec<DMatrix<f64>>,
}

/// An image at the mean of its posterior and its likeliest categories.
pub struct Point {
    pub t: Vec<f64>,
    pub logvar: Vec<f64>,
    pub origin: DMatrix<f64>,
    pub state: DMatrix<f64>,
}

impl Exact {
    pub fn new(model: &Trained) -> Self {
        let vae = CommutatorVae::new(&model.settings, IMAGE).reference(&model.weights, |_, _, x| x);
        let generators = model.weights["generators"].data.chunks(N * N);
        Self {
            vae: vae.unwrap(),
            generators: generators.map(matrix).collect(),
        }
    }

    pub fn image(&self, state: &DMatrix<f64>) -> DVector<f64> {
        Decoder::decode(&self.vae, state).unwrap()
    }

    pub fn point(&self, data: &InMemory, index: usize) -> Point {
        let encoding = self.vae.encode(&channels_first(data, &[index]));
        let logits = &encoding.logits.data;
        let code = vae::Tensor::from_fn(&[1, 5], |at| {
            let mut own = if at[1] < 3 { 0..3 } else { 3..5 };
            f64::from(own.all(|other| logits[other] <= logits[at[1]]))
        });
        let origin = matrix(&self.vae.embed(&code).data);
        Point {
            t: encoding.mu.data,
            logvar: encoding.logvar.data,
            state: matrix(&encoding.z_hat.data) * &origin,
            origin,
        }
    }
}

/// The mean and its standard error.
pub fn mean(values: &[f64]) -> [f64; 2] {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let squares: f64 = values.iter().map(|x| (x - mean).powi(2)).sum();
    [mean, (squares / (count * (count - 1.0))).sqrt()]
}

/// Within 1e-4 of `size`.
#[track_caller]
pub fn assert_agrees(found: f64, exact: f64, size: f64) {
    assert!((found - exact).abs() <= 1e-4 * size, "{found}, not {exact}");
}
