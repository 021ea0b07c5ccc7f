//! The loss terms of one training step.

use std::collections::BTreeMap;
use std::ops::Range;

use super::losses::{batch_mean, kl, log_softmax, reconstruction, sample, square, totalled};
use super::model::{Encoding, Vae};
use super::operators::{expm, matmul};
use super::scalar::{
    Scalar, log_sum_exp, mean, norm, relu, sigmoid, straight_through, sum_of_squares,
};
use super::tensor::{Tensor, permute};

/// The random draws of one step.
#[derive(Clone, Debug, PartialEq)]
pub struct Noise<T> {
    /// Standard normal draws ε, `[B, d]`, for t = μ + σ⊙ε.
    pub normal: Tensor<T>,
    /// Standard Gumbel draws, `[B, ΣK]`.
    pub gumbel: Tensor<T>,
    /// Whether Ĝ stands in for G in the reconstruction.
    pub use_g_hat: bool,
}

/// The state of Phase 2's hinge before a step. Pairs run (0, 1), (0, 2), …, (d − 2, d − 1).
#[derive(Clone, Debug, PartialEq)]
pub struct Hinge {
    /// The calibrated ratio C.
    pub c: f64,
    /// The share of each running mean that a step keeps.
    pub decay: f64,
    /// The samples of each pair: pair p takes rows (p·samples + r) mod B, for r below `samples`.
    pub samples: usize,
    /// The running mean D̄ of each pair's BCH deviation.
    pub d_bar: Vec<f64>,
    /// The running mean Δ̄ of each pair's decoded order swap.
    pub delta_bar: Vec<f64>,
}

/// What one step computes. Without a hinge, the four lists are empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Step<T> {
    /// Each unweighted term by its name, and `loss`, their weighted sum.
    pub terms: BTreeMap<&'static str, T>,
    /// This step's estimate of each pair's D (Eq 1).
    pub d: Vec<T>,
    /// This step's estimate of each pair's Δ (Eq 2).
    pub delta: Vec<T>,
    /// D̄ after taking in this step's estimates.
    pub d_bar: Vec<f64>,
    /// Δ̄ after taking in this step's estimates.
    pub delta_bar: Vec<f64>,
}

impl<T: Scalar> Vae<T> {
    /// The loss terms for a batch of images, in Phase 2 if there is a `hinge`.
    ///
    /// | term | definition |
    /// |---|---|
    /// | `recon` | cross-entropy or squared error, summed over pixels |
    /// | `consistency` | ‖G − Ĝ‖²_F |
    /// | `kl` | KL(N(μ, σ²) ‖ N(0, I)) |
    /// | `mi` | −Σ_s soft_s log Q(s given x̂) (Eq 9) |
    /// | `usage` | KL(uniform ‖ batch mean of softmax(logits)) |
    /// | `rec_shape` | mean square of (Q(x̂) − code)·table |
    /// | `shape_sep` | mean squared cosine between rows of the table |
    /// | `hinge` | mean over pairs of max(0, C·D̄ − Δ̄)² (Eq 5) |
    ///
    /// Terms are means over the batch, and the four discrete ones are also means over the
    /// categorical variables. The hinge is taken at the updated running means and differentiated
    /// through this step's estimates. A mean over no pairs is 0.
    ///
    /// # Panics
    /// Unless the images and the noise have their documented shapes, and the hinge has one running
    /// mean of each kind for each pair.
    pub fn step(&self, images: &Tensor<T>, noise: &Noise<T>, hinge: Option<&Hinge>) -> Step<T> {
        let s = &self.settings;
        let Encoding {
            z_hat,
            mu,
            logvar,
            logits,
        } = self.encode(images);
        let t = sample(&mu, &logvar, &noise.normal);
        let perturbed = logits.zip(&noise.gumbel, |logit, g| (logit + g) / s.tau.into());
        let soft = self.per_variable(&perturbed, log_softmax).map(T::exp);
        let hard = self.per_variable(&soft, one_hot_argmax);
        let code = hard.zip(&soft, |hard, soft| straight_through(hard.value(), soft));

        let (g, g_hat) = (self.group(&t), self.mat(&z_hat));
        let acting = if noise.use_g_hat { &g_hat } else { &g };
        let decoded = self.decoder.logits(&matmul(acting, &self.embed(&code)));
        let log_q = self.per_variable(&self.predictor.forward(&decoded.map(sigmoid)), log_softmax);

        let consistency = g.zip(&g_hat, |g, g_hat| square(g - g_hat));
        let cross_entropy = soft.zip(&log_q, |soft, log_q| -soft * log_q);
        let mi = self.over_variables(|own| batch_mean(&cross_entropy.columns(own)));
        let log_p = self.per_variable(&logits, log_softmax);
        let usage = self.over_variables(|own| usage(&log_p.columns(own)));
        let miss = log_q.zip(&code, |log_q, code| log_q.exp() - code);
        let rec_shape = self.over_variables(|own| {
            mean(
                matmul(&miss.columns(own.clone()), &self.table_rows(own))
                    .map(square)
                    .data,
            )
        });
        let shape_sep = self.over_variables(|own| mean_squared_cosine(&self.table_rows(own)));

        let mut weighted = vec![
            ("recon", 1.0, reconstruction(&decoded, images, s.bce)),
            ("consistency", s.alpha, batch_mean(&consistency)),
            ("kl", s.beta, kl(&mu, &logvar)),
            ("mi", s.lambda_mi, mi),
            ("usage", s.lambda_shape, usage),
            ("rec_shape", s.lambda_rec_shape, rec_shape),
            ("shape_sep", s.lambda_shape_sep, shape_sep),
        ];
        let (mut d, mut delta, mut d_bar, mut delta_bar) = (vec![], vec![], vec![], vec![]);
        if let Some(hinge) = hinge {
            (d, delta) =
                self.pair_diagnostics(&t, &matmul(&g_hat, &self.embed(&hard)), hinge.samples);
            d_bar = running_means(&hinge.d_bar, &d, hinge.decay);
            delta_bar = running_means(&hinge.delta_bar, &delta, hinge.decay);
            let gaps = (0..d.len()).map(|p| {
                straight_through(d_bar[p], d[p]) * hinge.c.into()
                    - straight_through(delta_bar[p], delta[p])
            });
            weighted.push(("hinge", s.lambda_unc, mean(gaps.map(relu).map(square))));
        }
        Step {
            terms: totalled(weighted),
            d,
            delta,
            d_bar,
            delta_bar,
        }
    }

    /// Each pair's D and Δ as Eq 1 and Eq 2 write them, averaged over its rows (see [`Hinge`]).
    ///
    /// With G_k = exp(t_k A_k), D = ‖exp(t_i A_i + t_j A_j) − G_i G_j‖_F and
    /// Δ = ‖x̂(G_i G_j · state) − x̂(G_j G_i · state)‖₂. Both are plain differences, so their
    /// errors are absolute: a few roundings of ‖G_i G_j‖_F and of ‖x̂‖₂.
    ///
    /// # Panics
    /// Unless `t` is `[B, d]` and `states`, which is Ĝ e_s in training, is `[B, n, columns]`.
    pub fn pair_diagnostics(
        &self,
        t: &Tensor<T>,
        states: &Tensor<T>,
        samples: usize,
    ) -> (Vec<T>, Vec<T>) {
        let (batch, d, (n, columns)) = (t.shape[0], self.generators.shape[0], self.state_shape());
        assert_eq!(t.shape, [batch, d], "the shape of t");
        assert_eq!(states.shape, [batch, n, columns], "the shape of the states");
        let measure = |row, (i, j)| {
            let [x, y] = [i, j].map(|k| {
                let generator = Tensor::new(&[1, n, n], self.generators.row(k).to_vec());
                generator.map(|entry| t.at(&[row, k]) * entry)
            });
            let (g_i, g_j) = (expm(&x), expm(&y));
            let (g_ij, g_ji) = (matmul(&g_i, &g_j), matmul(&g_j, &g_i));
            let state = Tensor::new(&[1, n, columns], states.row(row).to_vec());
            let image = |g| self.decode_state(&matmul(g, &state));
            (
                distance(&expm(&x.zip(&y, T::add)), &g_ij),
                distance(&image(&g_ij), &image(&g_ji)),
            )
        };
        let means = pairs(d).enumerate().map(|(p, pair)| {
            let rows = (0..samples).map(|r| (p * samples + r) % batch);
            let (d, delta): (Vec<T>, Vec<T>) = rows.map(|row| measure(row, pair)).unzip();
            (mean(d), mean(delta))
        });
        means.unzip()
    }

    /// The columns of a code that belong to each categorical variable.
    fn variables(&self) -> impl Iterator<Item = Range<usize>> {
        self.settings.categories.iter().scan(0, |end, count| {
            *end += count;
            Some(*end - count..*end)
        })
    }

    /// Applies `f` to each variable's part of each row.
    fn per_variable(&self, x: &Tensor<T>, f: fn(&[T]) -> Vec<T>) -> Tensor<T> {
        let rows = x
            .rows()
            .flat_map(|row| self.variables().flat_map(move |own| f(&row[own])));
        Tensor::new(&x.shape, rows.collect())
    }

    fn over_variables(&self, term: impl Fn(Range<usize>) -> T) -> T {
        mean(self.variables().map(term))
    }

    fn table_rows(&self, own: Range<usize>) -> Tensor<T> {
        let shape = [own.len(), self.table.shape[1]];
        Tensor::from_fn(&shape, |i| self.table.at(&[own.start + i[0], i[1]]))
    }
}

fn distance<T: Scalar>(a: &Tensor<T>, b: &Tensor<T>) -> T {
    norm(&a.zip(b, T::sub).data)
}

/// Every (i, j) with i < j < count, in lexicographic order.
fn pairs(count: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..count).flat_map(move |i| (i + 1..count).map(move |j| (i, j)))
}

/// A constant 1 at the first of the largest entries, and 0 elsewhere.
fn one_hot_argmax<T: Scalar>(xs: &[T]) -> Vec<T> {
    let larger = |best: usize, i: usize| {
        if xs[i].value() > xs[best].value() {
            i
        } else {
            best
        }
    };
    let best = (0..xs.len()).fold(0, larger);
    (0..xs.len()).map(|i| f64::from(i == best).into()).collect()
}

/// KL(uniform ‖ the mean of the rows' distributions), from their logarithms.
fn usage<T: Scalar>(log_p: &Tensor<T>) -> T {
    let [batch, categories] = log_p.lengths();
    let log_totals = mean(permute(log_p, &[1, 0]).rows().map(log_sum_exp));
    T::from((batch as f64 / categories as f64).ln()) - log_totals
}

fn mean_squared_cosine<T: Scalar>(table: &Tensor<T>) -> T {
    // The floor of PyTorch's `normalize`, which gives a zero row a cosine of 0.
    const SHORTEST: f64 = 1e-12;
    let squared_length = |i| match sum_of_squares(table.row(i)) {
        short if short.value() < square(SHORTEST) => square(SHORTEST).into(),
        long => long,
    };
    mean(pairs(table.shape[0]).map(|(i, j)| {
        let dot = table
            .row(i)
            .iter()
            .zip(table.row(j))
            .map(|(&a, &b)| a * b)
            .sum();
        square::<T>(dot) / (squared_length(i) * squared_length(j))
    }))
}

fn running_means<T: Scalar>(means: &[f64], estimates: &[T], decay: f64) -> Vec<f64> {
    assert_eq!(
        means.len(),
        estimates.len(),
        "there is one running mean for each pair"
    );
    let update = |(mean, estimate): (&f64, &T)| decay * mean + (1.0 - decay) * estimate.value();
    means.iter().zip(estimates).map(update).collect()
}
