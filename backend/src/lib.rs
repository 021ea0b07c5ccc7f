//! Differentiable tensor expressions on a Luminal graph, compiled to static plans.
//!
//! A [`Graph`] reads named variables, computes [`Tensor`]s from them and writes variables. It
//! compiles to a [`Plan`], which a [`Session`] runs on a [`Device`]. Parameters, inputs and results
//! are all variables, so one plan can be a whole training step, and several plans can share a model.
//!
//! ```
//! use lievae_backend::{Device, Graph, Session};
//!
//! // One step of gradient descent on ‖w − 3‖².
//! let graph = Graph::new();
//! let w = graph.read("w", &[2]);
//! let loss = (w - 3.0).square().sum_all();
//! graph.write("w", w - 0.25 * loss.gradients(&[w])[0]);
//!
//! let mut session = Session::new(Device::default())?;
//! let step = session.load(&graph.compile())?;
//! session.set("w", &[2], &[1.0f32, 5.0])?;
//! session.run(step)?;
//! assert_eq!(session.get("w")?.data, [2.0, 4.0]);
//! # Ok::<(), lievae_backend::Error>(())
//! ```

mod array;
mod cpu;
pub mod cuda;
mod device;
mod error;
mod graph;
pub mod lie;
#[cfg(feature = "luminal-cuda")]
mod luminal_cuda;
pub mod noise;
pub mod op;
mod passes;
pub mod plan;
mod profile;
mod session;
pub mod stages;
mod tensor;

pub use array::{Array, DType, Element};
pub use cpu::Isa;
pub use device::{Device, Precision};
pub use error::Error;
pub use graph::Graph;
pub use passes::Pass;
pub use plan::Plan;
pub use profile::KernelTime;
pub use session::{Program, Session, Table};
pub use tensor::Tensor;

/// The folder for all that can be made again: `LIEVAE_CACHE`, or else `lievae` in the user's cache folder.
pub fn cache_folder() -> Option<std::path::PathBuf> {
    let chosen = std::env::var_os("LIEVAE_CACHE").filter(|folder| !folder.is_empty());
    chosen
        .map(Into::into)
        .or_else(|| Some(dirs::cache_dir()?.join("lievae")))
}
