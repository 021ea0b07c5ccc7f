//! The ways in which a function of this crate can fail.

/// Why a function has no answer. No function returns NaN or an infinity in place of one.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// assert_eq!(expm(&dmatrix![710.0]), Err(Error::Overflow));
/// assert_eq!(logm(&dmatrix![-1.0]), Err(Error::NoLogarithm));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument is not square, or its size does not fit the other arguments.
    #[error("expected a shape of {expected:?}, found {found:?}")]
    Shape {
        /// The rows and columns that would fit.
        expected: (usize, usize),
        /// The rows and columns that were given.
        found: (usize, usize),
    },
    /// An argument, or a decoder's output, holds a NaN or an infinity.
    #[error("a value is NaN or infinite")]
    NotFinite,
    /// The result, or a product on the way to it, is past the range of the number type.
    #[error("the result overflows")]
    Overflow,
    /// The matrix has an eigenvalue in (−∞, 0], or is so near to one that rounding cannot tell.
    #[error("there is no real principal logarithm: an eigenvalue is zero or negative")]
    NoLogarithm,
    /// A matrix or a linear map that must be inverted has no inverse, or is within rounding of that.
    #[error("the matrix or map is singular")]
    Singular,
    /// An iteration reached its limit of steps.
    #[error("a decomposition did not converge")]
    NoConvergence,
    /// The arguments are outside the region in which a series is known to converge.
    #[error("the norms are too large for the series to be known to converge")]
    Radius,
    /// A tolerance is not a number from 0 up to 1.
    #[error("the tolerance must be at least 0 and below 1")]
    Tolerance,
    /// The result would be too large to be meant.
    #[error("the size must be at most {max}, found {size}")]
    Size {
        /// The size that was given.
        size: usize,
        /// The largest size that is accepted.
        max: usize,
    },
    /// An item of a batch has no answer.
    #[error("item {index} of the batch: {error}")]
    Batch {
        /// The first such item, counted from 0.
        index: usize,
        /// Why it has none.
        error: Box<Error>,
    },
    /// The order of a series is zero, or too large to be meant.
    #[error("the order must be from 1 to {max}, found {order}")]
    Order {
        /// The order that was given.
        order: usize,
        /// The largest order that is accepted.
        max: usize,
    },
    /// An index names a generator that is not there.
    #[error("there is no generator {index} among {count}")]
    Generator {
        /// The index that was given, counted from 0.
        index: usize,
        /// The number of generators.
        count: usize,
    },
    /// A model's parameter or setting is missing, unknown or at odds with the others.
    #[error("`{name}` {problem}")]
    Model {
        /// The name of the parameter or setting.
        name: String,
        /// What is wrong with it.
        problem: String,
    },
}
