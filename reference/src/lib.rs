//! Exact matrix Lie numerics and pull-back geometry on nalgebra.
//!
//! Each Lie function has one implementation for `f32` and `f64`, for fixed and dynamic sizes, and
//! for views. Differences of nearly equal things are computed in forms that do not cancel. Bad
//! input and overflow are an [`Error`], never a NaN, a panic or a hang.
//!
//! ```
//! use lievae_reference::nalgebra::Vector3;
//! use lievae_reference::{bch_deviation, commutator};
//!
//! // Two turns so small that exp(X + Y) − exp(X) exp(Y), as written, would be rounding noise.
//! let x = Vector3::new(1e-9_f64, 0.0, 0.0).cross_matrix();
//! let y = Vector3::new(0.0, 1e-9, 0.0).cross_matrix();
//! let leading_term = commutator(&x, &y)?.norm() / 2.0;
//! assert!((bch_deviation(&x, &y)? / leading_term - 1.0).abs() < 1e-15);
//! # Ok::<(), lievae_reference::Error>(())
//! ```
//!
//! "Dehdarirad et al." is Dehdarirad, Felsberg, Eilertsen and Xiong, *Commutator-Induced
//! Uncertainty in VAEs* (arXiv 2605.23449). The feature `vae` adds that paper's whole model, as the
//! module `vae`.

mod adjoint;
mod algebra;
mod arguments;
mod balance;
mod basis;
mod batch;
mod bch;
mod bracket;
mod condition;
mod decompose;
mod defect;
mod dexp;
mod error;
mod exponential;
mod generators;
mod geometry;
mod kernel;
mod logarithm;
mod lyndon;
mod path;
mod real;
mod remainder;
mod schur;
mod signature;
mod square;
mod taylor;
mod triangular;
mod tridiagonal;
#[cfg(feature = "vae")]
pub mod vae;

pub use adjoint::{ad, conjugate, group_ad};
pub use algebra::{LieAlgebra, Signature};
pub use batch::batch;
pub use bch::{MAX_BCH_ORDER, bch};
pub use bracket::commutator;
pub use condition::expm_condition;
pub use defect::{bch_deviation, order_swap};
pub use dexp::{dexp, dexp_inverse};
pub use error::Error;
pub use exponential::{expm, expm_adjoint, expm_frechet, expm1};
pub use geometry::{
    Decoder, decoded_order_swap, group_element, jacobian_metric, latent_metric, pair_uncertainty,
    pullback_metric, state_jacobian_by_t,
};
pub use logarithm::{logm, logm_adjoint, logm_frechet};
pub use lyndon::{LyndonSeries, LyndonTerm, MAX_LYNDON_DEGREE};
pub use nalgebra;
pub use num_rational::Ratio;
pub use path::{path_defect, path_product};
pub use real::Real;
pub use remainder::bch_remainder_bound;
pub use signature::LogSignature;
