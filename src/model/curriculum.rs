//! What joins the training when. Time here is in steps, as [`Settings::latent_starts`] has it.

use lievae_backend::{Array, Tensor};

use crate::Settings;

/// The steps over which a latent or the discrete code fades in.
const FADE: f32 = 128.0;

/// Factors from 0 to 1 on the parts of a model that join late. `None` is 1 all along, as it is
/// for everything outside a step of Phase 1.
#[derive(Clone, Copy, Default)]
pub(crate) struct Curriculum<'g> {
    /// On each latent's draw, 1×d. A latent that is out adds nothing to the image, so `kl` holds its
    /// posterior at the prior, and its generator stays as it began.
    pub latents: Option<Tensor<'g>>,
    /// On the discrete code's departure from an even mixture, and on the losses of that code.
    pub code: Option<Tensor<'g>>,
}

impl<'g> Curriculum<'g> {
    pub fn at(time: Tensor<'g>, settings: &Settings) -> Self {
        // The fade ends at the start, so that what starts at 0 is never faded.
        let joined = |start: Tensor<'g>| unit((time - start) / FADE + 1.0);
        let (graph, starts) = (time.graph(), &settings.latent_starts);
        let latents = starts.last().map(|last| {
            let start = |j: usize| *starts.get(j).unwrap_or(last) as f32;
            joined(graph.constant(&Array::from_fn(&[1, settings.d], start)))
        });
        let window = settings.cluster_window;
        Self {
            latents,
            code: window.map(|[_, end]| joined(time.filled(end as f32))),
        }
    }
}

/// A value times a factor of the [`Curriculum`].
pub(crate) fn faded<'g>(value: Tensor<'g>, factor: Option<Tensor<'g>>) -> Tensor<'g> {
    factor.map_or(value, |factor| value * factor)
}

/// The line through `points` of time and value, which is level before the first and after the last.
pub(crate) fn interpolated<'g>(points: &[(u64, f64)], time: Tensor<'g>) -> Option<Tensor<'g>> {
    let first = time.filled(points.first()?.1 as f32);
    Some(points.windows(2).fold(first, |before, pair| {
        let [(from, old), (to, new)] = [pair[0], pair[1]];
        let since = time - from as f32;
        let share = unit(since / (to - from) as f32);
        since.if_positive((1.0 - share) * old as f32 + share * new as f32, before)
    }))
}

/// Clamped to [0, 1].
fn unit(x: Tensor) -> Tensor {
    (x - 1.0).if_positive(x.filled(1.0), x.relu())
}
