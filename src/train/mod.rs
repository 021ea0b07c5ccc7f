//! Both phases of training, with no file or terminal involved. [`Run`](crate::Run) adds those.

mod batches;
mod calibration;
mod clusters;
mod curves;
mod feed;
mod hinge;
mod journal;
mod optimizer;
mod record;
mod schedule;
mod state;
mod step;
pub(crate) mod summary;
mod trainer;

use lievae_backend::Plan;

use crate::Settings;
use crate::data::ImageShape;
use crate::model::Model;
use crate::model::ranged::INITIAL_DOUBLINGS;

pub(crate) use batches::Batches;
pub use calibration::Calibration;
pub use curves::Curves;
pub(crate) use hinge::MEANS;
pub use record::{Diagnostic, Record};
pub use schedule::{Phase, Schedule};
pub use state::State;
pub use trainer::Trainer;

/// The plan of one step of a phase, as a new run compiles it.
pub fn plan(model: &dyn Model, settings: &Settings, image: ImageShape, phase: Phase) -> Plan {
    let stage = schedule::Stage {
        phase,
        clustering: false,
    };
    step::compile(model, settings, image, stage, INITIAL_DOUBLINGS).plan
}
