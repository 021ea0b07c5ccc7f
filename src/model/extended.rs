//! A model with more loss terms.

use lievae_backend::Tensor;

use super::{Model, Objective, Orbit, Posterior, Scope, Term, Weights};
use crate::Error;

/// `base` with more terms in its loss, which `terms` makes from the images and the base's objective.
/// They are weighted, differentiated and logged like its own. `label` is its [`Model::label`].
///
/// `examples/new_loss_term.rs` trains one in a [`Run`](crate::Run).
pub fn extended<F>(base: Box<dyn Model>, label: &str, terms: F) -> Box<dyn Model>
where
    F: for<'g> Fn(&Scope<'g>, Tensor<'g>, &Objective<'g>) -> Vec<Term<'g>> + Send + Sync + 'static,
{
    let label = label.into();
    Box::new(Extended { base, label, terms })
}

struct Extended<F> {
    base: Box<dyn Model>,
    label: String,
    terms: F,
}

impl<F> Model for Extended<F>
where
    F: for<'g> Fn(&Scope<'g>, Tensor<'g>, &Objective<'g>) -> Vec<Term<'g>> + Send + Sync,
{
    fn label(&self) -> Option<&str> {
        Some(&self.label)
    }

    fn encode<'g>(&self, scope: &Scope<'g>, images: Tensor<'g>) -> Posterior<'g> {
        self.base.encode(scope, images)
    }

    fn decode<'g>(&self, scope: &Scope<'g>, t: Tensor<'g>, logits: Tensor<'g>) -> Tensor<'g> {
        self.base.decode(scope, t, logits)
    }

    fn objective<'g>(&self, scope: &Scope<'g>, images: Tensor<'g>) -> Objective<'g> {
        let mut objective = self.base.objective(scope, images);
        let added = (self.terms)(scope, images, &objective);
        objective.terms.extend(added);
        objective
    }

    fn orbit<'g>(
        &self,
        scope: &Scope<'g>,
        images: Tensor<'g>,
        logits: Tensor<'g>,
    ) -> Option<Orbit<'g>> {
        self.base.orbit(scope, images, logits)
    }

    fn reference_decoder(
        &self,
        weights: &Weights,
    ) -> Result<Box<dyn lievae_reference::Decoder + Sync>, Error> {
        self.base.reference_decoder(weights)
    }
}
