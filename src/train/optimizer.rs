//! The optimisers, as expressions. Their state is the variables `adam.m.NAME` and `adam.v.NAME`, or
//! `muon.m.NAME`, for each parameter.

use lievae_backend::Tensor;

use super::step::Updates;
use crate::Settings;
use crate::model::curriculum::faded;
use crate::model::parameters::Shapes;
use crate::model::{is_convolution_bias, is_layer_weight};
use crate::settings::OptimizerKind;

const ADAM_BETAS: [f64; 2] = [0.9, 0.999];
const ADAM_EPSILON: f32 = 1e-8;
const MUON_MOMENTUM: f64 = 0.95;
/// Muon takes a dense layer that has at least this many inputs and outputs, and a convolution that
/// has half as many. That leaves the layers that face the image, the latents and the logits to Adam.
const MUON_MIN_WIDTH: usize = 32;

pub(super) struct Optimizer<'g> {
    kind: OptimizerKind,
    rate: Tensor<'g>,
    /// The parameters that the next two apply to.
    encoders: Shapes,
    encoder_rate: f32,
    encoder_biases: bool,
    /// The reciprocals of Adam's bias corrections, of its first moment and of its second's root.
    corrections: [Tensor<'g>; 2],
}

impl<'g> Optimizer<'g> {
    /// The optimiser of step `number`, from 1.
    pub fn new(
        settings: &Settings,
        encoders: Shapes,
        rate: Tensor<'g>,
        number: Tensor<'g>,
    ) -> Self {
        let [first, second] = ADAM_BETAS.map(|beta| -(number * beta.ln() as f32).exp_m1());
        Self {
            kind: settings.optimizer,
            rate,
            encoders,
            encoder_rate: settings.encoder_rate as f32,
            encoder_biases: settings.encoder_biases,
            corrections: [1.0 / first, 1.0 / second.sqrt()],
        }
    }

    /// What to subtract from a parameter, whose gradient is first scaled by `clipping`; `None` if
    /// it stays as it is.
    pub fn descent(
        &self,
        updates: &mut Updates<'g>,
        name: &str,
        gradient: Tensor<'g>,
        clipping: Option<Tensor<'g>>,
    ) -> Option<Tensor<'g>> {
        let encodes = self.encoders.contains_key(name);
        let fixed = encodes && !self.encoder_biases && is_convolution_bias(name);
        if fixed || gradient.is_always_zero() {
            return None;
        }
        let gradient = faded(gradient, clipping);
        let rate = self.rate * if encodes { self.encoder_rate } else { 1.0 };
        let inner_layer = match gradient.shape()[..] {
            [a, b] => a.min(b) >= MUON_MIN_WIDTH,
            [a, b, ..] => a.min(b) >= MUON_MIN_WIDTH / 2,
            _ => false,
        };
        Some(match self.kind {
            OptimizerKind::Muon if inner_layer && is_layer_weight(name) => {
                muon(updates, name, gradient, rate)
            }
            _ => self.adam(updates, name, gradient, rate),
        })
    }

    /// Adam (Kingma and Ba 2015), with PyTorch's defaults.
    fn adam(
        &self,
        updates: &mut Updates<'g>,
        name: &str,
        gradient: Tensor<'g>,
        rate: Tensor<'g>,
    ) -> Tensor<'g> {
        let m = updates.running_mean(&format!("adam.m.{name}"), ADAM_BETAS[0], gradient);
        let v = updates.running_mean(&format!("adam.v.{name}"), ADAM_BETAS[1], gradient.square());
        rate * self.corrections[0] * m / (v.sqrt() * self.corrections[1] + ADAM_EPSILON)
    }
}

/// Muon (Jordan et al. 2024): Nesterov momentum with its singular values evened out, scaled to
/// the size of a typical step of Adam so that one rate serves both.
fn muon<'g>(
    updates: &mut Updates<'g>,
    name: &str,
    gradient: Tensor<'g>,
    rate: Tensor<'g>,
) -> Tensor<'g> {
    let m = updates.running_mean(&format!("muon.m.{name}"), MUON_MOMENTUM, gradient);
    let ahead = (m * MUON_MOMENTUM as f32 + gradient * (1.0 - MUON_MOMENTUM) as f32).flatten();
    let scale = 0.2 * (ahead.size(0).max(ahead.size(1)) as f32).sqrt();
    orthogonalised(ahead).reshape(&gradient.shape()) * (rate * scale)
}

/// Five Newton–Schulz steps, which take the singular values that matter to between 0.7 and 1.2.
/// That is rough enough for the precision of a layer.
fn orthogonalised<'g>(matrix: Tensor<'g>) -> Tensor<'g> {
    let product = |a: Tensor<'g>, b: Tensor<'g>| a.linear(b.transpose());
    let tall = matrix.size(0) > matrix.size(1);
    let start = matrix / (matrix.square().sum_all().sqrt() + 1e-7);
    (0..5).fold(start, |x, _| {
        // The Gram matrix of the shorter side.
        let gram = if tall {
            product(x.transpose(), x)
        } else {
            product(x, x.transpose())
        };
        let factor = product(gram, gram) * 2.0315 - gram * 4.7750;
        x * 3.4445
            + if tall {
                product(x, factor)
            } else {
                product(factor, x)
            }
    })
}
