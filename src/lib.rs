//! A variational autoencoder whose latents act through a learned matrix Lie group. It measures where
//! the group's generators fail to commute, and trains the decoder to show that as uncertainty.
//!
//! ```no_run
//! use lievae::{Device, Run, Settings, data::DSprites};
//!
//! let (settings, data) = (Settings::preset("dsprites")?, DSprites::new());
//! let run = Run::create("runs/dsprites", &settings, &data)?;
//! run.train(&data, Device::default())?;
//! let codes = run.model()?.on(Device::default())?.encode(&data, &[0, 1, 2])?;
//! println!("{:?}", codes.mu.row(0));
//! # Ok::<(), lievae::Error>(())
//! ```

pub mod bench;
pub mod data;
pub mod diagnostics;
mod error;
mod export;
mod files;
pub mod metrics;
pub mod model;
mod pairs;
pub mod report;
mod run;
pub mod selfcheck;
pub mod settings;
pub mod sweep;
pub mod train;
mod trained;
mod words;

pub use error::Error;
pub use lievae_backend::{self as backend, Array, Device, Precision};
pub use lievae_reference as reference;
pub use run::{BranchImages, Run};
pub use settings::Settings;
pub use train::summary::Summary;
pub use trained::{Codes, Inference, Trained};
