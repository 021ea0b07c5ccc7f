//! A plan as the CPU runs it: its tasks grouped into stages, and every value given its place.

use crate::op::MAX_FORMULA_OPERATORS;
use crate::plan::Kernel;
use crate::{DType, Plan, passes};

/// The most lines in a step's formula: those of the longest that is fused, all of selections.
pub(crate) const MAX_LINES: usize = 3 * MAX_FORMULA_OPERATORS + 1;
/// The most results that a step stores besides its output.
pub(crate) const MAX_KEPT: usize = 11;

/// A fixed sequence of kernels over fixed memory.
#[derive(Clone, Debug)]
pub struct Staged {
    /// What to run. Each stage ends before the next begins.
    pub stages: Vec<Stage>,
    /// The size of the arena, which holds every value that passes from one stage to another.
    pub arena_bytes: usize,
}

impl Plan {
    /// Groups the tasks into stages, and plans their memory.
    pub fn staged(&self) -> Staged {
        passes::stage(&self.tasks)
    }
}

/// Steps that take a few rows (usually samples) through all of them before they go on to other rows.
///
/// Tiles are independent, so they can run at once, and a value that only its own stage uses need
/// never leave the cache.
#[derive(Clone, Debug)]
pub struct Stage {
    /// How many rows there are. It is one for a step that is not divided by rows.
    pub rows: usize,
    /// How many rows a tile has; the last may have fewer.
    pub tile: usize,
    /// The memory that one tile needs for the values that stay within the stage.
    pub tile_bytes: usize,
    /// What each tile goes through, in order.
    pub steps: Vec<Step>,
}

/// One kernel on its operands. A result never overlaps an input, except that a formula may update a
/// variable in place, at a line after all that use its old value.
#[derive(Clone, Debug)]
pub struct Step {
    /// What is computed.
    pub kernel: Kernel,
    /// What it is computed from.
    pub inputs: Vec<Operand>,
    /// Where it goes, densely. An output that is not divided by rows is the sum of all tiles' results.
    pub output: Operand,
    /// Earlier lines of a formula that are stored too, with where each goes.
    pub kept: Vec<(usize, Operand)>,
}

impl Step {
    /// Where its results go: those that are kept, and then its output.
    pub(crate) fn results(&self) -> impl Iterator<Item = &Operand> {
        let kept = self.kept.iter().map(|(_, operand)| operand);
        kept.chain([&self.output])
    }
}

/// A view of a buffer.
#[derive(Clone, Debug)]
pub struct Operand {
    /// Where the buffer starts.
    pub place: Place,
    /// The number type of its elements.
    pub dtype: DType,
    /// The view's shape.
    pub shape: Vec<usize>,
    /// The view's strides, in elements.
    pub strides: Vec<usize>,
    /// Whether a tile uses only its own rows of the first axis, and not the whole view.
    pub by_rows: bool,
}

/// The start of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// An index into [`Plan::variables`].
    Variable(usize),
    /// An index into [`Plan::constants`].
    Constant(usize),
    /// An offset into the arena, in bytes.
    Arena(usize),
    /// An offset into the tile's own memory, in bytes. The buffer holds the tile's rows only.
    Tile(usize),
}
