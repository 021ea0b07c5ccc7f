//! A plan as the CPU runs it: its tasks grouped into stages, and every value given its place.

use crate::plan::Kernel;
use crate::{DType, Plan, passes};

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

/// One kernel on its operands. The output never overlaps an input.
#[derive(Clone, Debug)]
pub struct Step {
    /// What is computed.
    pub kernel: Kernel,
    /// What it is computed from.
    pub inputs: Vec<Operand>,
    /// Where it goes, densely. An output that is not divided by rows is the sum of all tiles' results.
    pub output: Operand,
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
