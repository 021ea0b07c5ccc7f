//! Where the generators fail to commute, and how much of that the decoder shows.
//!
//! The measurements are methods of [`Inference`](crate::Inference), and take any
//! [`Model`](crate::model::Model) that has an [`Orbit`](crate::model::Orbit).
//!
//! ```no_run
//! use lievae::diagnostics::{Options, Path};
//! use lievae::{Device, Run, data::DSprites};
//!
//! let (run, data) = (Run::open("runs/dsprites")?, DSprites::new());
//! let mut model = run.model()?.on(Device::default())?;
//! let options = Options { calibration: run.calibration()?, ..Options::default() };
//! let diagnosis = model.diagnose(&data, &options)?;
//! for pair in &diagnosis.pairs {
//!     println!("{} and {}: Δ = {:.3}, {}", pair.i, pair.j, pair.delta, pair.class);
//! }
//! let each = model.uncertainty(&data, &[0, 1, 2], &diagnosis)?; // numbers and maps
//! let effect = model.path_effect(&data, &[0, 1, 2], &Path::square(0, 1, 0.5))?;
//! # Ok::<(), lievae::Error>(())
//! ```

mod algebra;
mod diagnosis;
mod files;
mod novelty;
mod paths;
mod plans;
mod screening;
mod statistics;
mod survey;
mod tally;
mod uncertainty;

pub use crate::pairs::{Audit, PairMeans};
pub use algebra::Algebra;
pub use diagnosis::{COLLAPSED_BELOW, Class, Diagnosis, Latent, Pair, THRESHOLD};
pub use novelty::{Corrupted, Corruption, Detection};
pub use paths::{Path, PathEffect};
pub use screening::Screening;
pub use statistics::Estimate;
pub use survey::Options;
pub(crate) use survey::draw;
pub use uncertainty::{ImageScore, Ranking, Uncertainty};
