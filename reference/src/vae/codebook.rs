//! CFASL's codebook of symmetries, one pair of vectors at a time.

use super::baseline::BaselineSettings;
use super::layers::{Layer, Parameters, invalid};
use super::losses::{log_softmax, mean_over_pairs, square};
use super::operators::{expm, matmul};
use super::scalar::{Scalar, mean, sum_of_squares};
use super::tensor::Tensor;
use crate::Error;

/// d sections of d×d matrices, one section after another, and the layer that mixes them.
#[derive(Clone, Debug)]
pub(super) struct Codebook<T> {
    matrices: Tensor<T>,
    selector: Layer<T>,
    d: usize,
    /// The matrices in a section.
    size: usize,
}

impl<T: Scalar> Codebook<T> {
    pub fn take(from: &mut Parameters<T>, d: usize) -> Result<Self, Error> {
        let matrices = from.take("codebook", &[None, Some(d), Some(d)])?;
        if !matrices.shape[0].is_multiple_of(d) {
            return Err(invalid("codebook", "must have d sections of one size"));
        }
        let size = matrices.shape[0] / d;
        let selector = from.dense("selector", Some(4 * d), Some((2 + size) * d))?;
        Ok(Self {
            matrices,
            selector,
            d,
            size,
        })
    }

    /// The four terms that align the sections with the latents' axes.
    pub fn alignment(&self, t: &Tensor<T>, choices: &[usize]) -> [(&'static str, T); 4] {
        assert_eq!(
            choices.len(),
            self.d,
            "there is one choice for each section"
        );
        let moved = |k| matmul(t, &expm(&self.matrices.matrix(k)));
        let moves: Vec<_> = (0..self.d * self.size)
            .map(|k| t.zip(&moved(k), T::sub))
            .collect();

        let mut parallel = Vec::new();
        for section in moves.chunks(self.size) {
            let own = || section.iter().flat_map(Tensor::rows);
            for a in own() {
                parallel.extend(own().map(|b| -(squared_cosine(a, b) + 1e-9.into()).ln()));
            }
        }

        let chosen = || {
            let each = moves.chunks(self.size).zip(choices).enumerate();
            each.flat_map(|(i, (section, &k))| section[k].rows().map(move |row| (i, row)))
        };
        let mut orthogonal = Vec::new();
        for (i, a) in chosen() {
            orthogonal.extend(chosen().map(|(j, b)| match i == j {
                true => T::zero(),
                false => squared_cosine(a, b),
            }));
        }

        let sparse = moves.iter().flat_map(Tensor::rows).map(|delta| {
            let by_size = |a: &&T, b: &&T| a.value().abs().total_cmp(&b.value().abs());
            let largest = delta.iter().max_by(by_size).expect("there are latents");
            square(sum_of_squares(delta) - square(*largest))
        });
        let commutative = mean_over_pairs(&self.matrices, |ab, ba| {
            mean(ab.zip(ba, T::sub).map(square).data)
        });
        [
            ("parallel", mean(parallel)),
            ("orthogonal", mean(orthogonal)),
            ("sparse", mean(sparse)),
            ("commutative", commutative),
        ]
    }

    /// Pairs row k with row k + ⌊B/2⌋. Returns the term `section`, and in place of each paired row
    /// of `t` its partner, moved toward it.
    pub fn exchange(
        &self,
        [mu, logvar, t]: [&Tensor<T>; 3],
        gumbel: &Tensor<T>,
        settings: &BaselineSettings,
    ) -> (T, Tensor<T>) {
        let (d, size, pairs) = (self.d, self.size, t.shape[0] / 2);
        assert_eq!(gumbel.shape, [pairs, d, 2], "the shape of the Gumbel draws");
        let (mut section, mut firsts, mut seconds) = (T::zero(), Vec::new(), Vec::new());
        for (first, second) in (0..pairs).map(|pair| (pair, pair + pairs)) {
            let mut moments = Vec::new();
            for row in [first, second] {
                moments.extend(mu.row(row));
                moments.extend(logvar.row(row).iter().map(|&v| (v * 0.5.into()).exp()));
            }
            let logits = self.selector.dense(&Tensor::new(&[1, 4 * d], moments)).data;
            let (switches, attention) = logits.split_at(2 * d);

            let mut a = Tensor::from_fn(&[d, d], |_| T::zero());
            for (i, switch) in switches.chunks(2).enumerate() {
                let gap = (t.at(&[first, i]) - t.at(&[second, i])).value().abs();
                section += -log_softmax(switch)[usize::from(gap > settings.section_threshold)];
                let drawn =
                    [0, 1].map(|k| (switch[k] + gumbel.at(&[first, i, k])) / settings.tau.into());
                let on = log_softmax(&drawn)[1].exp();
                for (k, log_share) in log_softmax(&attention[i * size..][..size])
                    .iter()
                    .enumerate()
                {
                    let (matrix, share) =
                        (self.matrices.matrix(i * size + k), on * log_share.exp());
                    a = a.zip(&matrix, |sum, entry| sum + share * entry);
                }
            }
            let moved =
                |row, by| matmul(&Tensor::new(&[1, d], t.row(row).to_vec()), &expm(by)).data;
            let inverse = a.map(T::neg);
            firsts.extend(moved(second, &inverse));
            seconds.extend(moved(first, &a));
        }
        let moved = Tensor::new(&[2 * pairs, d], [firsts, seconds].concat());
        (section / (pairs as f64).into(), moved)
    }
}

fn squared_cosine<T: Scalar>(a: &[T], b: &[T]) -> T {
    let dot: T = a.iter().zip(b).map(|(&a, &b)| a * b).sum();
    square(dot) / (sum_of_squares(a) * sum_of_squares(b))
}
