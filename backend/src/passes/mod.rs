//! The compiler: passes that extend or rewrite a graph, and its lowering to a plan.

pub(crate) mod buffers;
mod derivatives;
mod fuse;
mod join;
mod layout;
pub(crate) mod schedule;
mod simplify;
mod stage;

pub(crate) use derivatives::{forward, reverse};
pub(crate) use layout::lay_out;
pub(crate) use stage::stage;

use crate::Graph;
use crate::op::Op;

/// A rewrite that makes a graph cheaper and leaves what it computes unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// Removes what no written variable depends on.
    Prune,
    /// Folds constants, and removes operators that do nothing.
    Simplify,
    /// Computes equal expressions once.
    Share,
    /// Joins element-wise operators into formulas.
    Fuse,
}

impl Pass {
    /// The passes that [`Graph::compile`] runs, in order.
    pub const ALL: [Self; 4] = [Self::Prune, Self::Simplify, Self::Share, Self::Fuse];

    pub(crate) fn run(self, graph: &Graph) {
        match self {
            Self::Prune => prune(graph),
            Self::Simplify => simplify::simplify(graph),
            Self::Share => graph.merge_equal_nodes(),
            Self::Fuse => fuse::fuse(graph),
        }
    }
}

fn prune(graph: &Graph) {
    for tensor in graph.in_order().into_iter().rev() {
        if tensor.users().is_empty() && !matches!(tensor.op(), Op::Write(_)) {
            graph.remove(tensor);
        }
    }
}
