//! Opening images as a trained model saw its own.

use std::path::Path;

use super::Trained;
use crate::Error;
use crate::data::{self, Cache, Dataset, FactorSource};

impl Trained {
    /// Opens any file or folder as this model saw its images: with the same size, channels, crop,
    /// filter and background. The description says what that did to them.
    ///
    /// # Errors
    /// [`Error::Data`] if it cannot be read.
    pub fn open_images(&self, path: &Path) -> Result<Box<dyn Dataset>, Error> {
        let mut options = self.settings.images.with_shape(self.image);
        let real = |path: &Path| path.canonicalize().ok();
        // The run's table describes the run's own images.
        if options.factors != FactorSource::None
            && self.settings.data.as_deref().and_then(real) != real(path)
        {
            options.factors = FactorSource::Auto;
        }
        Ok(Cache::user()?.open_with(path, &options)?)
    }

    /// The images that the run set aside and never trained on, or `None` if `held_out` is 0.
    ///
    /// # Errors
    /// Those of [`Settings::open_all`](crate::Settings::open_all) and [`held_out_of`](Self::held_out_of).
    pub fn open_held_out(&self) -> Result<Option<Box<dyn Dataset>>, Error> {
        let open = || self.held_out_of(self.settings.open_all()?);
        (self.settings.held_out > 0.0).then(open).transpose()
    }

    /// The share that the run set aside, out of `all` of its images.
    ///
    /// # Errors
    /// Those of [`data::split`]; [`Error::Input`] if the number of images has changed, since the
    /// share would then include some that the model has seen.
    pub fn held_out_of(&self, all: Box<dyn Dataset>) -> Result<Box<dyn Dataset>, Error> {
        let [training, held_out] = data::split(all, self.settings.held_out)?;
        if training.len() != self.images {
            return Err(Error::Input(format!(
                "the run trained on {} images and its data now gives {}, so its held-out share is no longer known",
                self.images,
                training.len()
            )));
        }
        Ok(held_out)
    }
}
