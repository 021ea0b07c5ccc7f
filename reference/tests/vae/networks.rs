//! Models and batches filled with numbers that any language can reproduce exactly.

use std::collections::BTreeMap;

use lievae_reference::vae::{Dual, Noise, Scalar, Settings, Tensor};

pub type Parameters<T> = BTreeMap<String, Tensor<T>>;

/// Uniform draws in [−1, 1): the top bits of Knuth's MMIX generator, seeded by the name's bytes.
pub fn draw(name: &str, shape: &[usize]) -> Tensor<f64> {
    let next = |x: u64| {
        x.wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407)
    };
    let mut state = name
        .bytes()
        .fold(0, |state, byte| next(state ^ u64::from(byte)));
    Tensor::from_fn(shape, |_| {
        state = next(state);
        (state >> 11) as f64 / (1_u64 << 52) as f64 - 1.0
    })
}

/// The parameters with a drawn direction on those that `moves` picks.
pub fn with_direction(
    parameters: &Parameters<f64>,
    moves: impl Fn(&str) -> bool,
) -> Parameters<Dual> {
    let each = parameters.iter().map(|(name, value)| {
        let direction = draw(&format!("direction of {name}"), &value.shape);
        let speed = f64::from(moves(name));
        (
            name.clone(),
            value.zip(&direction, |v, d| Dual::new(v, speed * d)),
        )
    });
    each.collect()
}

/// The sizes of a model with 3 generators of size 3×3, acting on 3×2 states.
pub struct Network {
    pub settings: Settings,
    /// The image's channels, then each convolution's.
    pub widths: Vec<usize>,
    pub hidden: usize,
}

impl Network {
    /// The paper's trunks, on 64×64 colour images.
    pub fn full() -> Self {
        let settings = Settings {
            height: 64,
            width: 64,
            categories: vec![4],
            bce: false,
            tau: 0.67,
            alpha: 0.1,
            beta: 1.0,
            lambda_mi: 0.6,
            lambda_shape: 0.1,
            lambda_rec_shape: 0.02,
            lambda_shape_sep: 0.001,
            lambda_unc: 0.0007,
        };
        Self {
            settings,
            widths: vec![3, 32, 32, 64, 64],
            hidden: 256,
        }
    }

    /// Two convolutions on images that need padding, and two categorical variables.
    pub fn tiny() -> Self {
        let settings = Settings {
            height: 7,
            width: 10,
            categories: vec![2, 3],
            ..Self::full().settings
        };
        Self {
            settings,
            widths: vec![2, 3, 4],
            hidden: 12,
        }
    }

    pub fn parameters(&self) -> Parameters<f64> {
        let (s, widths, hidden) = (&self.settings, &self.widths, self.hidden);
        let (k, depth) = (s.categories.iter().sum(), widths.len() - 1);
        let features = widths[depth] * s.height.div_ceil(1 << depth) * s.width.div_ceil(1 << depth);
        let mut all = Parameters::new();
        let mut add = |name: String, shape: &[usize], scale: f64| {
            all.insert(name.clone(), draw(&name, shape).map(|x| scale * x));
        };
        add("generators".into(), &[3, 3, 3], 0.5);
        add("embedding.table".into(), &[k, 5], 1.0);
        let mut layer = |name: &str, shape: &[usize], outputs: usize| {
            let fan_in = shape.iter().product::<usize>() / outputs;
            add(
                format!("{name}.weight"),
                shape,
                (6.0 / fan_in as f64).sqrt(),
            );
            add(format!("{name}.bias"), &[outputs], 0.1);
        };
        for (name, outputs) in [
            ("image_encoder", 9),
            ("discrete_encoder", k),
            ("predictor", k),
        ] {
            for (i, w) in widths.windows(2).enumerate() {
                layer(&format!("{name}.conv.{i}"), &[w[1], w[0], 4, 4], w[1]);
            }
            layer(&format!("{name}.hidden"), &[hidden, features], hidden);
            layer(&format!("{name}.out"), &[outputs, hidden], outputs);
        }
        layer("group_encoder.hidden", &[36, 9], 36);
        layer("group_encoder.out", &[6, 36], 6);
        layer("embedding.project", &[6, 5], 6);
        layer("decoder.hidden", &[hidden, 6], hidden);
        layer("decoder.expand", &[features, hidden], features);
        for (i, w) in widths.windows(2).rev().enumerate() {
            layer(&format!("decoder.deconv.{i}"), &[w[1], w[0], 4, 4], w[0]);
        }
        all
    }

    /// Four images and their noise.
    pub fn batch<T: Scalar>(&self, use_g_hat: bool) -> (Tensor<T>, Noise<T>) {
        let s = &self.settings;
        let images = draw("images", &[4, self.widths[0], s.height, s.width]);
        let noise = Noise {
            normal: draw("normal", &[4, 3]).map(T::from),
            gumbel: draw("gumbel", &[4, s.categories.iter().sum()]).map(|x| (4.0 * x).into()),
            use_g_hat,
        };
        (images.map(|x| x.abs().into()), noise)
    }
}
