//! The optimisers, as expressions. Their state is the variables `adam.m.NAME` and `adam.v.NAME`, or
//! `muon.m.NAME`, for each parameter.

use lievae_backend::Tensor;

use super::step::Updates;
use crate::settings::OptimizerKind;

const ADAM_BETAS: [f64; 2] = [0.9, 0.999];
const ADAM_EPSILON: f32 = 1e-8;
const MUON_MOMENTUM: f64 = 0.95;
/// Muon takes a layer that has at least this many inputs and outputs. That leaves the layers that
/// face the image, the latents and the logits to Adam.
const MUON_MIN_WIDTH: usize = 32;

pub(super) struct Optimizer<'g> {
    kind: OptimizerKind,
    rate: Tensor<'g>,
    /// The reciprocals of Adam's bias corrections, of its first moment and of its second's root.
    corrections: [Tensor<'g>; 2],
}

impl<'g> Optimizer<'g> {
    /// The optimiser of step `number`, from 1.
    pub fn new(kind: OptimizerKind, rate: Tensor<'g>, number: Tensor<'g>) -> Self {
        let [first, second] = ADAM_BETAS.map(|beta| -(number * beta.ln() as f32).exp_m1());
        Self {
            kind,
            rate,
            corrections: [1.0 / first, 1.0 / second.sqrt()],
        }
    }

    /// What to subtract from a parameter.
    pub fn descent(
        &self,
        updates: &mut Updates<'g>,
        name: &str,
        gradient: Tensor<'g>,
    ) -> Tensor<'g> {
        let inner_layer = name.ends_with(".weight")
            && matches!(gradient.shape()[..], [a, b, ..] if a.min(b) >= MUON_MIN_WIDTH);
        match self.kind {
            OptimizerKind::Muon if inner_layer => self.muon(updates, name, gradient),
            _ => self.adam(updates, name, gradient),
        }
    }

    /// Adam (Kingma and Ba 2015), with PyTorch's defaults.
    fn adam(&self, updates: &mut Updates<'g>, name: &str, gradient: Tensor<'g>) -> Tensor<'g> {
        let m = updates.running_mean(&format!("adam.m.{name}"), ADAM_BETAS[0], gradient);
        let v = updates.running_mean(&format!("adam.v.{name}"), ADAM_BETAS[1], gradient.square());
        self.rate * self.corrections[0] * m / (v.sqrt() * self.corrections[1] + ADAM_EPSILON)
    }

    /// Muon (Jordan et al. 2024): Nesterov momentum with its singular values evened out, scaled to
    /// the size of a typical step of Adam so that one rate serves both.
    fn muon(&self, updates: &mut Updates<'g>, name: &str, gradient: Tensor<'g>) -> Tensor<'g> {
        let m = updates.running_mean(&format!("muon.m.{name}"), MUON_MOMENTUM, gradient);
        let ahead = (m * MUON_MOMENTUM as f32 + gradient * (1.0 - MUON_MOMENTUM) as f32).flatten();
        let scale = 0.2 * (ahead.size(0).max(ahead.size(1)) as f32).sqrt();
        orthogonalised(ahead).reshape(&gradient.shape()) * (self.rate * scale)
    }
}

/// Five Newton–Schulz steps, which take the singular values that matter to between 0.7 and 1.2.
fn orthogonalised(matrix: Tensor) -> Tensor {
    let tall = matrix.size(0) > matrix.size(1);
    let start = matrix / (matrix.square().sum_all().sqrt() + 1e-7);
    (0..5).fold(start, |x, _| {
        // The Gram matrix of the shorter side.
        let gram = if tall {
            x.transpose().matmul(x)
        } else {
            x.matmul(x.transpose())
        };
        let factor = gram.matmul(gram) * 2.0315 - gram * 4.7750;
        x * 3.4445
            + if tall {
                x.matmul(factor)
            } else {
                factor.matmul(x)
            }
    })
}
