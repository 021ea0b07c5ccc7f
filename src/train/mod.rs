//! Both phases of training, with no file or terminal involved. [`Run`](crate::Run) adds those.

mod batches;
mod calibration;
mod optimizer;
mod record;
mod schedule;
mod state;
mod step;
mod trainer;

pub use batches::Batches;
pub use calibration::Calibration;
pub use record::{Diagnostic, Record};
pub use schedule::{Phase, Schedule};
pub use state::State;
pub(crate) use step::{IMAGES, MEANS};
pub use trainer::Trainer;
