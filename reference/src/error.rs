//! The ways in which a function of this crate can fail.

/// Why a function has no answer. No function returns NaN or an infinity in place of one.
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
