//! Taking positions along an axis, and its adjoint.

use std::sync::Arc;

use super::{Call, Routine};
use crate::array::volume;
use crate::op::Indices;

pub(super) struct Axis {
    indices: Arc<[usize]>,
    /// The size of the axis that the indices point into.
    size: usize,
    /// The elements at each position.
    inner: usize,
}

impl Axis {
    pub fn new(at: &Indices, indexed_shape: &[usize]) -> Self {
        Self {
            indices: at.indices.clone(),
            size: indexed_shape[at.axis],
            inner: volume(&indexed_shape[at.axis + 1..]),
        }
    }
}

pub(super) struct Take(pub Axis);

impl Routine for Take {
    fn run(&self, call: Call) {
        let Axis {
            ref indices,
            size,
            inner,
        } = self.0;
        let sources = call.inputs.get::<f32>(0).chunks(size * inner);
        for (source, taken) in sources.zip(call.output.chunks_mut(indices.len() * inner)) {
            for (&index, to) in indices.iter().zip(taken.chunks_mut(inner)) {
                to.copy_from_slice(&source[index * inner..][..inner]);
            }
        }
    }
}

pub(super) struct Spread(pub Axis);

impl Routine for Spread {
    fn run(&self, call: Call) {
        let Axis {
            ref indices,
            size,
            inner,
        } = self.0;
        call.output.fill(0.0);
        let sources = call.inputs.get::<f32>(0).chunks(indices.len() * inner);
        for (source, spread) in sources.zip(call.output.chunks_mut(size * inner)) {
            for (&index, from) in indices.iter().zip(source.chunks(inner)) {
                spread[index * inner..]
                    .iter_mut()
                    .zip(from)
                    .for_each(|(sum, x)| *sum += x);
            }
        }
    }
}
