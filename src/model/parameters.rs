//! What is known of a model's parameters before any plan is made.

use std::collections::BTreeMap;

use lievae_backend::{Graph, Tensor};

use super::ranged::INITIAL_DOUBLINGS;
use super::{Model, Scope, Weights};
use crate::Settings;
use crate::data::ImageShape;

/// The shape of each parameter, by name.
pub(crate) type Shapes = BTreeMap<String, Vec<usize>>;

/// The values that the parameters start from.
pub(crate) fn initial(model: &dyn Model, settings: &Settings, image: ImageShape) -> Weights {
    sketch(settings, image, |scope, images| {
        model.objective(scope, images);
        scope.initial_weights(settings.seed)
    })
}

/// All of them.
pub(crate) fn all(model: &dyn Model, settings: &Settings, image: ImageShape) -> Shapes {
    sketch(settings, image, |scope, images| {
        model.objective(scope, images);
        shapes(scope)
    })
}

/// Those of the encoders, which is to say all that [`Model::encode`] asks for.
pub(crate) fn of_encoders(model: &dyn Model, settings: &Settings, image: ImageShape) -> Shapes {
    sketch(settings, image, |scope, images| {
        model.encode(scope, images);
        shapes(scope)
    })
}

/// Gives `write` a batch in a graph that is never compiled.
fn sketch<T>(
    settings: &Settings,
    image: ImageShape,
    write: impl for<'g> FnOnce(&Scope<'g>, Tensor<'g>) -> T,
) -> T {
    let graph = Graph::new();
    let scope = Scope::new(&graph, INITIAL_DOUBLINGS);
    write(&scope, scope.batch(settings, image))
}

fn shapes(scope: &Scope) -> Shapes {
    let each = scope.parameters().into_iter();
    each.map(|(name, tensor)| (name, tensor.shape())).collect()
}
