//! Holds a device to the reference, on single operators, on graphs of them and on whole steps.
//!
//! [`run`] checks a fixed list of cases. The property tests drive the same cases at random.
//!
//! ```
//! use lievae::Device;
//! use lievae::selfcheck::{Case, Expression, Operator};
//!
//! let product = Expression::of(Operator::Matmul, &[&[5, 7], &[7, 19]], 0);
//! for comparison in product.check(&Device::available())? {
//!     assert!(comparison.passed(), "{comparison}");
//! }
//! # Ok::<(), lievae::Error>(())
//! ```

mod cases;
mod comparison;
mod expression;
mod lie;
mod operator;
mod rounding;
mod step;

use lievae_backend::noise::Distribution;
use lievae_backend::{Array, Device};

pub use cases::cases;
pub use comparison::{Comparison, ROUNDOFF};
pub use expression::{Expression, Input, Route, execute};
pub use lie::Exponentials;
pub use operator::Operator;
pub use step::{Step, channels_first, step_inputs, tiny_model, tiny_settings};

use crate::Error;

/// Something that both the back end and the reference can compute.
pub trait Case {
    /// Compares each quantity of the case, on each device, with the reference's.
    ///
    /// # Errors
    /// If a device fails or a step diverges. A disagreement is a [`Comparison`], not an error.
    fn check(&self, devices: &[Device]) -> Result<Vec<Comparison>, Error>;
}

/// How one of the fixed [`cases`] went.
#[derive(Debug)]
pub struct Verdict {
    /// The case.
    pub name: String,
    /// Its comparisons, or what kept it from being computed.
    pub outcome: Result<Vec<Comparison>, Error>,
}

impl Verdict {
    /// What went wrong, a line for each thing; none if the case passed.
    pub fn failures(&self) -> Vec<String> {
        match &self.outcome {
            Ok(all) => all
                .iter()
                .filter(|comparison| !comparison.passed())
                .map(Comparison::to_string)
                .collect(),
            Err(error) => vec![error.to_string()],
        }
    }
}

/// Checks every one of the fixed [`cases`] on each of the devices.
pub fn run(devices: &[Device]) -> Vec<Verdict> {
    let check = |(name, case): (String, Box<dyn Case>)| Verdict {
        name,
        outcome: case.check(devices),
    };
    cases().into_iter().map(check).collect()
}

/// Numbers in (−1, 1) that depend only on the name and the seed.
pub fn uniform(name: &str, seed: u64, shape: &[usize]) -> Array {
    let mut array = Array::zeros(shape);
    crate::model::stream(name, seed, 0).fill(Distribution::Uniform, &mut array.data);
    array.data.iter_mut().for_each(|x| *x = 2.0 * *x - 1.0);
    array
}
