//! The term that Phase 2 adds to the loss.

use lievae_backend::Tensor;

use super::step::Updates;
use crate::model::{Action, Scope};
use crate::{Settings, pairs};

/// The variables that hold the running means D̄ and Δ̄.
pub(crate) const MEANS: [&str; 2] = ["mean.d", "mean.delta"];

/// The mean over pairs of max(0, C·D̄ − Δ̄)² (Eq 5), or of that as a share of C·D̄. Its value is
/// taken at the updated running means, and its gradient goes through this step's estimates.
pub(super) fn hinge<'g>(
    scope: &Scope<'g>,
    action: &Action<'g>,
    settings: &Settings,
    c: Tensor<'g>,
    updates: &mut Updates<'g>,
) -> Tensor<'g> {
    let estimates = match pairs::hinge_pairs(settings) {
        None => pairs::estimates(scope, action, settings),
        Some(count) => {
            let means = MEANS.map(|name| scope.graph().read(name, &[settings.pairs().len()]));
            pairs::screened_estimates(scope, action, settings, count, means)
        }
    };
    let [d, delta] = [0, 1].map(|which| {
        let fixed = estimates[which].detach();
        updates.running_mean(MEANS[which], settings.phase2_decay, fixed)
            + (estimates[which] - fixed)
    });
    let shortfall = match settings.relative_hinge {
        true => (c * d - delta) / (c * d + settings.epsilon as f32),
        false => c * d - delta,
    };
    shortfall.relu().square().mean_all()
}
