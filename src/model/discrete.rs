//! The categorical variables: their codes, their embedding and their losses.
//!
//! The variables lie side by side in the logits and the code, and one below another in the table.
//! Each loss is the mean over the variables.

use std::ops::Range;

use lievae_backend::{Array, Tensor};

use super::scope::identity;
use super::terms::gumbel;
use super::{Init, Scope};

/// Where each variable's categories lie.
#[derive(Clone, Debug)]
pub(super) struct Categories(Vec<Range<usize>>);

/// A draw from the Gumbel-Softmax.
#[derive(Clone, Copy)]
pub(super) struct Code<'g> {
    pub soft: Tensor<'g>,
    /// One-hot, with no gradient.
    pub hard: Tensor<'g>,
    /// The value of `hard` with the gradient of `soft`.
    pub straight_through: Tensor<'g>,
}

impl Categories {
    pub fn new(sizes: &[usize]) -> Self {
        let start = |variable: usize| sizes[..variable].iter().sum();
        Self(
            (0..sizes.len())
                .map(|variable| start(variable)..start(variable + 1))
                .collect(),
        )
    }

    pub fn total(&self) -> usize {
        self.0.iter().map(Range::len).sum()
    }

    pub fn likeliest<'g>(&self, logits: Tensor<'g>) -> Tensor<'g> {
        self.each(logits, Tensor::one_hot_argmax)
    }

    pub fn log_softmax<'g>(&self, logits: Tensor<'g>) -> Tensor<'g> {
        self.each(logits, |logits| logits.log_softmax(1))
    }

    pub fn sample<'g>(&self, scope: &Scope<'g>, logits: Tensor<'g>, tau: f64) -> Code<'g> {
        let perturbed = logits + gumbel(scope, &logits.shape());
        let (soft, hard) = (
            self.log_softmax(perturbed / tau as f32).exp(),
            self.likeliest(perturbed),
        );
        let joined = |code: Tensor<'g>| match scope.curriculum.code {
            None => code,
            Some(share) => {
                let even = self.each(code, |own| own.filled(1.0 / own.size(1) as f32));
                code * share + even * (1.0 - share)
            }
        };
        Code {
            soft,
            hard: joined(hard),
            straight_through: joined(hard + (soft - soft.detach())),
        }
    }

    /// The cross-entropy of the predictor's log-probabilities under the soft code (Eq 9).
    pub fn mi<'g>(&self, code: Code<'g>, predicted: Tensor<'g>) -> Tensor<'g> {
        -(code.soft * predicted).sum(1..2).mean_all() / self.0.len() as f32
    }

    /// KL(uniform ‖ the batch's mean of softmax(logits)), which grows without bound as a category dies.
    pub fn usage<'g>(&self, logits: Tensor<'g>) -> Tensor<'g> {
        let log_shares = self.log_softmax(logits).log_sum_exp(0) - (logits.size(0) as f32).ln();
        self.mean(|own| -log_shares.take(1, own.clone()).mean_all() - (own.len() as f32).ln())
    }

    /// The mean square of the predictor's error, as seen through the table.
    pub fn rec_shape<'g>(
        &self,
        code: Code<'g>,
        predicted: Tensor<'g>,
        table: Tensor<'g>,
    ) -> Tensor<'g> {
        let error = predicted.exp() - code.straight_through;
        self.mean(|own| {
            error
                .take(1, own.clone())
                .matmul(table.take(0, own))
                .square()
                .mean_all()
        })
    }

    /// The mean squared cosine between different rows of the table.
    pub fn shape_sep<'g>(&self, table: Tensor<'g>) -> Tensor<'g> {
        let units = table / table.square().sum(1..2).sqrt();
        self.mean(|own| {
            let (count, units) = (own.len(), units.take(0, own));
            let different = 1.0 - table.graph().constant(&identity(count, count));
            (units.matmul(units.transpose()) * different)
                .square()
                .sum_all()
                / (count * (count - 1)) as f32
        })
    }

    fn each<'g>(&self, all: Tensor<'g>, apply: impl Fn(Tensor<'g>) -> Tensor<'g>) -> Tensor<'g> {
        let parts: Vec<_> = self
            .0
            .iter()
            .map(|own| apply(all.take(1, own.clone())))
            .collect();
        Tensor::concat(&parts, 1)
    }

    fn mean<'g>(&self, loss: impl Fn(Range<usize>) -> Tensor<'g>) -> Tensor<'g> {
        let sum = self
            .0
            .iter()
            .cloned()
            .map(loss)
            .reduce(|sum, loss| sum + loss);
        sum.expect("there is a categorical variable") / self.0.len() as f32
    }
}

/// From a code to e_s, the n×columns matrix that the group acts on. It starts near the identity.
pub(super) struct Embedding<'g> {
    pub table: Tensor<'g>,
    weight: Tensor<'g>,
    bias: Tensor<'g>,
    shape: [usize; 2],
}

impl<'g> Embedding<'g> {
    pub fn new(scope: &Scope<'g>, categories: usize, width: usize, shape: [usize; 2]) -> Self {
        let [n, columns] = shape;
        let start: Array = identity(n, columns);
        Self {
            table: scope.parameter(
                "embedding.table",
                &[categories, width],
                Init::Normal(1.0 / (width as f64).sqrt()),
            ),

            weight: scope.parameter(
                "embedding.project.weight",
                &[n * columns, width],
                Init::Normal(0.1 / (n as f64).sqrt()),
            ),
            bias: scope.parameter("embedding.project.bias", &[n * columns], Init::Given(start)),
            shape,
        }
    }

    pub fn forward(&self, code: Tensor<'g>) -> Tensor<'g> {
        // Not a `Dense`: e_s enters the Lie algebra, and so stays in f32 at every precision.
        (code.matmul(self.table).matmul(self.weight.transpose()) + self.bias).reshape(&[
            code.size(0),
            self.shape[0],
            self.shape[1],
        ])
    }
}
