//! Plans with exponentials are exact up to some norm. This notices a larger one, and rebuilds them.

use lievae_backend::{Graph, Program, Session, lie};

use super::Scope;
use crate::Error;

/// Where every run starts: norms up to 16, which a trained model seldom passes.
pub(crate) const INITIAL_DOUBLINGS: u32 = 5;
/// Norms up to 2,048. Past that f32 has too few digits left for the angle of a rotation.
const MAX_DOUBLINGS: u32 = 12;
/// The name of the largest norm that a plan has met, as a variable and in the log.
pub(crate) const NORM: &str = "algebra_norm";

/// The doublings that a norm needs; `None` if it is too large for any, or NaN.
pub(crate) fn doublings_for(norm: f32) -> Option<u32> {
    (norm <= lie::range(MAX_DOUBLINGS)).then(|| lie::doublings_for(norm))
}

/// A plan that changes no state, and so can simply be run again. It is built when first needed.
#[derive(Default)]
pub(crate) struct Ranged(Option<(u32, Program)>);

impl Ranged {
    /// Runs the graph that `build` writes, raising `doublings` if its exponentials need more.
    /// `too_large` makes the error for a norm that no number of doublings serves.
    pub fn run(
        &mut self,
        session: &mut Session,
        doublings: &mut u32,
        build: impl Fn(&Scope),
        too_large: impl Fn(f32) -> Error,
    ) -> Result<(), Error> {
        loop {
            let program = match self.0 {
                Some((built_for, program)) if built_for == *doublings => program,
                _ => {
                    let graph = Graph::new();
                    let scope = Scope::new(&graph, *doublings);
                    build(&scope);
                    graph.write(NORM, scope.largest_norm());
                    self.0
                        .insert((*doublings, session.load(&graph.compile())?))
                        .1
                }
            };
            session.run(program)?;
            let norm = session.get(NORM)?.data[0];
            let needed = doublings_for(norm).ok_or_else(|| too_large(norm))?;
            if needed <= *doublings {
                return Ok(());
            }
            *doublings = needed;
        }
    }
}
