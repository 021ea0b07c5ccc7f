//! Exact matrix Lie numerics and pull-back geometry on nalgebra.

mod error;
#[cfg(feature = "vae")]
pub mod vae;

pub use error::Error;
pub use nalgebra;
