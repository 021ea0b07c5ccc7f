//! The commutator-aware VAE and its baselines, with every loss term, written the slow, obvious way.
//!
//! This is the oracle that fast implementations are held to. It is generic over [`Scalar`]: with
//! `f64` it gives values, and with [`Dual`] it gives exact derivatives along one direction.
//! Parameters have PyTorch's names and layouts, and images are NCHW.
//!
//! Equation numbers are those of Dehdarirad, Felsberg, Eilertsen and Xiong, *Commutator-Induced
//! Uncertainty in VAEs* (arXiv 2605.23449).
//!
//! Unlike the rest of the crate, this module lets NaN and infinities through, as the code that it
//! checks does, and panics on a tensor of the wrong shape once [`Vae::new`] has succeeded.
//!
//! ```
//! use lievae_reference::vae::{Dual, Tensor, expm};
//!
//! // d/dt exp(tA) = A at t = 0.
//! let a = Tensor::new(&[2, 2], vec![0.0, -1.0, 1.0, 0.0]);
//! let g = expm(&a.map(|entry| Dual::new(0.0, entry)));
//! assert_eq!(g.map(|entry| entry.derivative), a);
//! ```

mod baseline;
mod codebook;
mod layers;
mod losses;
mod model;
mod operators;
mod scalar;
mod step;
mod tensor;

pub use baseline::{Baseline, BaselineNoise, BaselineSettings};
pub use model::{Encoding, Settings, Vae};
pub use operators::{conv_transpose2d, conv2d, expm, matmul};
pub use scalar::{Dual, Scalar, relu, sigmoid, softplus};
pub use step::{Hinge, Noise, Step};
pub use tensor::{Tensor, permute, reshape};
