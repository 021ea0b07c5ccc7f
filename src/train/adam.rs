//! The optimiser, as expressions.

use lievae_backend::Tensor;

use super::step::Updates;

const BETA1: f64 = 0.9;
const BETA2: f64 = 0.999;
const EPSILON: f32 = 1e-8;

/// Adam (Kingma and Ba 2015) with PyTorch's defaults. The moments of a parameter are the state
/// variables `adam.m.NAME` and `adam.v.NAME`.
pub(super) struct Adam<'g> {
    step_size: Tensor<'g>,
    root_correction: Tensor<'g>,
}

impl<'g> Adam<'g> {
    /// The optimiser of step `number`, from 1.
    pub fn new(rate: Tensor<'g>, number: Tensor<'g>) -> Self {
        let correction = |beta: f64| -(number * beta.ln() as f32).exp_m1();
        Self {
            step_size: rate / correction(BETA1),
            root_correction: 1.0 / correction(BETA2).sqrt(),
        }
    }

    /// What to subtract from a parameter.
    pub fn descent(
        &self,
        updates: &mut Updates<'g>,
        name: &str,
        gradient: Tensor<'g>,
    ) -> Tensor<'g> {
        let m = updates.running_mean(&format!("adam.m.{name}"), BETA1, gradient);
        let v = updates.running_mean(&format!("adam.v.{name}"), BETA2, gradient.square());
        self.step_size * m / (v.sqrt() * self.root_correction + EPSILON)
    }
}
