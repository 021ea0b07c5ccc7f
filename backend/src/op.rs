//! The operators that graphs and plans are made of. Each has one result.

use std::ops::Range;
use std::sync::Arc;

use crate::noise::Distribution;

/// An operator. The shape of its result is stored beside it.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// The value that a variable has before the plan runs.
    Read(String),
    /// Gives a variable its operand's value, which reads see from the next run on.
    Write(String),
    /// An array known when the graph is built.
    Constant(Arc<[f32]>),
    /// Noise determined by its operand, a key of four words.
    Noise {
        /// What is drawn.
        distribution: Distribution,
        /// Tells apart the draws that share a key.
        stream: u32,
    },

    /// The same elements in another shape.
    Reshape,
    /// Axis k of the result is axis `order[k]` of the operand.
    Permute(Vec<usize>),
    /// Repeats the operand along new leading axes and along its axes of size one.
    Broadcast,

    /// One number everywhere.
    Fill(f32),
    /// A function of each element.
    Unary(Unary),
    /// A function of each pair of elements of two operands of one shape.
    Binary(Binary),
    /// The second operand where the first is positive, and the third elsewhere.
    Select,
    /// Several element-wise operators in one pass over memory.
    Fused(Formula),

    /// Reduces a run of axes, each to size one.
    Reduce(Reduction, Range<usize>),
    /// Position k along the axis is the operand's position `indices[k]`.
    Take(Indices),
    /// The adjoint of `Take`: adds the operand's position k into position `indices[k]` of zeros.
    Spread(Indices),

    /// A product of two matrices, or of two batches of matrices.
    Matmul(Accuracy),
    /// `(large, weights) → small`: a 4×4 convolution with stride 2 and padding 1.
    ///
    /// `large` is N×2H×2W×L, `small` is N×H×W×S and `weights` is S×L×4×4. The three convolution
    /// operators are the partial derivatives of one trilinear form, so they differentiate each other.
    Conv,
    /// `(small, weights) → large`: the transpose of `Conv`.
    ConvTranspose,
    /// `(large, small) → weights`: the gradient of either convolution by its weights.
    ConvWeights,
}

/// Whether a product may give up digits for speed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accuracy {
    /// f32 at every precision, as the Lie algebra and the losses need.
    Full,
    /// Its operands are rounded to the device's [`Precision`](crate::Precision), as a convolution's are.
    Layer,
}

/// A function of one number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unary {
    /// x, as a dense f32 tensor.
    Copy,
    /// x, with a derivative of zero.
    Detach,
    /// −x.
    Neg,
    /// eˣ.
    Exp,
    /// eˣ − 1.
    Expm1,
    /// ln x.
    Log,
    /// √x, with a derivative of zero at zero.
    Sqrt,
    /// 1 / (1 + e⁻ˣ).
    Sigmoid,
    /// ln(1 + eˣ).
    Softplus,
    /// max(x, 0), with a derivative of zero at zero.
    Relu,
}

/// A function of two numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    /// x + y.
    Add,
    /// x − y.
    Sub,
    /// x · y.
    Mul,
    /// x / y.
    Div,
}

impl Binary {
    #[inline(always)]
    pub(crate) fn apply(self, x: f32, y: f32) -> f32 {
        match self {
            Self::Add => x + y,
            Self::Sub => x - y,
            Self::Mul => x * y,
            Self::Div => x / y,
        }
    }
}

/// A way to combine many numbers into one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    /// Their sum.
    Sum,
    /// The largest, or NaN if any is.
    Max,
}

/// Positions along an axis.
#[derive(Clone, Debug, PartialEq)]
pub struct Indices {
    /// The axis.
    pub axis: usize,
    /// The positions, which may repeat.
    pub indices: Arc<[usize]>,
}

/// A straight-line program on one element of each operand. Its last instruction is its result.
pub type Formula = Vec<Instruction>;

/// The most operators in a formula, loads and constants aside. It bounds the working set, and keeps
/// the operands within the 255 that Luminal can number.
pub const MAX_FORMULA_OPERATORS: usize = 32;

/// One line of a [`Formula`]. Arguments are the numbers of earlier lines.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Instruction {
    /// The element of the operand with this number, as f32.
    Load(usize),
    /// A number.
    Constant(f32),
    /// As [`Op::Unary`].
    Unary(Unary, usize),
    /// As [`Op::Binary`].
    Binary(Binary, usize, usize),
    /// As [`Op::Select`].
    Select(usize, usize, usize),
}

impl Op {
    /// Whether the result is its operand's memory, seen with other strides.
    pub(crate) fn is_view(&self) -> bool {
        matches!(self, Self::Reshape | Self::Permute(_) | Self::Broadcast)
    }

    /// Whether the operator can be one line of a formula.
    pub(crate) fn is_elementwise(&self) -> bool {
        matches!(
            self,
            Self::Fill(_) | Self::Unary(_) | Self::Binary(_) | Self::Select
        )
    }

    /// An element-wise operator as the line of a formula that applies it to the given lines.
    pub(crate) fn instruction(&self, lines: &[usize]) -> Instruction {
        match *self {
            Self::Fill(value) => Instruction::Constant(value),
            Self::Unary(op) => Instruction::Unary(op, lines[0]),
            Self::Binary(op) => Instruction::Binary(op, lines[0], lines[1]),
            Self::Select => Instruction::Select(lines[0], lines[1], lines[2]),
            _ => unreachable!("{self:?} is not element-wise"),
        }
    }
}
