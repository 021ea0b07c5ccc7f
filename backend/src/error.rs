//! What can go wrong when a plan is loaded or run.

/// A failure of a [`Session`](crate::Session).
///
/// A malformed expression is a fault in the program that builds it, and panics there instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A variable was read before anything had set it.
    #[error("the variable `{0}` has no value yet")]
    Unset(String),
    /// A variable was used with another shape or number type than it has.
    #[error("the variable `{name}` is {held}, not {asked}")]
    Mismatch {
        /// The variable.
        name: String,
        /// Its type and shape.
        held: String,
        /// The type and shape of the use.
        asked: String,
    },
    /// The device refused an allocation.
    #[error("cannot allocate {} MiB ({cause}); use a smaller batch or model, or free some memory", bytes >> 20)]
    Memory {
        /// The size asked for.
        bytes: usize,
        /// The system's reason.
        cause: String,
    },
    /// The device cannot be used. The message says what to do.
    #[error("{0}")]
    Unavailable(String),
    /// The device, its driver or its compiler failed.
    #[error("{0}")]
    Device(String),
}
