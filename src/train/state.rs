//! The whole of a run at one moment.

use super::Calibration;
use crate::data::Dataset;
use crate::model::ranged::INITIAL_DOUBLINGS;
use crate::model::{Model, Weights, parameters};
use crate::{Error, Settings, Trained};

/// Limits the pixels of a batch, so that no tensor outgrows the 32-bit shapes of the graph.
const MAX_BATCH_PIXELS: usize = 1 << 26;

/// All that the rest of a run depends on. The order of the data and the noise follow from the seed
/// and the step, so a run that goes on from a state is the same, bit for bit, as one never stopped.
#[derive(Clone, Debug, PartialEq)]
pub struct State {
    /// The settings, the weights and the number of steps done.
    pub model: Trained,
    /// The optimiser's moments (`adam.m.NAME`, `adam.v.NAME`) and the running means of the pairs
    /// (`mean.d`, `mean.delta`), and the pairs of a screened hinge (`hinge.pairs`). Any that is absent has not been needed yet.
    pub variables: Weights,
    /// C, from the end of Phase 1 on.
    pub calibration: Option<Calibration>,
    /// The doublings in the plan's exponentials.
    pub doublings: u32,
}

impl State {
    /// The state before the first step.
    ///
    /// # Errors
    /// [`Error::Settings`] if a setting is out of range, `custom` is not the model's label, or the
    /// data has no images or too large ones.
    pub fn new(settings: &Settings, model: &dyn Model, data: &dyn Dataset) -> Result<Self, Error> {
        settings.validate()?;
        let image = data.shape();
        if data.is_empty() || image.bytes() == 0 {
            return Err(Error::Settings(format!(
                "there are no images in {}",
                data.description()
            )));
        }
        if settings.batch.saturating_mul(image.height * image.width) > MAX_BATCH_PIXELS {
            let batch = settings.batch;
            return Err(Error::Settings(format!(
                "{batch} images of {image} are past the {MAX_BATCH_PIXELS} pixels that a batch can have"
            )));
        }
        let weights = parameters::initial(model, settings, image);
        let trained = Trained {
            settings: settings.clone(),
            image,
            data: data.description(),
            images: data.len(),
            step: 0,
            weights,
        };
        let mut state = Self {
            model: trained,
            variables: Weights::new(),
            calibration: None,
            doublings: INITIAL_DOUBLINGS,
        };
        state.claim(model)?;
        Ok(state)
    }

    /// Records the model's label. No other model may then go on from here, with another loss.
    pub(super) fn claim(&mut self, model: &dyn Model) -> Result<(), Error> {
        let custom = &mut self.model.settings.custom;
        if let Some(owner) = custom
            .as_deref()
            .filter(|&owner| Some(owner) != model.label())
        {
            return Err(Error::Settings(format!(
                "these settings are those of the custom model `{owner}`, which only its own program can train"
            )));
        }
        *custom = model.label().map(String::from);
        Ok(())
    }
}
