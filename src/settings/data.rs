//! The settings' data: opening it, holding a share out, and picking what suits it.

use std::path::Path;

use super::{Likelihood, Renderer, Settings, invalid};
use crate::data::{self, Cache, DSprites, Dataset, FactorSource, Shapes3d};
use crate::{Error, Trained};

impl Settings {
    /// The images to train on: those of [`open_all`](Self::open_all) that are not held out.
    ///
    /// # Errors
    /// Those of [`open_all`](Self::open_all) and [`data::split`].
    pub fn open_data(&self) -> Result<Box<dyn Dataset>, Error> {
        if self.held_out == 0.0 {
            return self.open_all();
        }
        let [training, _] = data::split(self.open_all()?, self.held_out)?;
        Ok(training)
    }

    /// Opens `data`, or else the built-in renderer, with the held-out images in their places.
    ///
    /// # Errors
    /// [`Error::Data`] if the file cannot be read; [`Error::Settings`] if there is neither.
    pub fn open_all(&self) -> Result<Box<dyn Dataset>, Error> {
        let built_in: Box<dyn Dataset> = match (&self.data, self.renderer) {
            (Some(path), _) => return Ok(Cache::user()?.open_with(path, &self.images)?),
            (None, Some(Renderer::Shapes3d)) => Box::new(Shapes3d::new()),
            (None, Some(Renderer::DSprites)) => Box::new(DSprites::new()),
            (None, None) => {
                return Err(invalid(format!(
                    "`{}` has no built-in images: name a file or a folder with --data",
                    self.preset
                )));
            }
        };
        let (shape, images) = (built_in.shape(), &self.images);
        let resized = matches!(images.image_size, data::Size::Exactly(sides) if sides != [shape.height, shape.width]);
        if resized
            || matches!(images.crop, data::Crop::Square(_))
            || images
                .channels
                .is_some_and(|channels| channels != shape.channels)
        {
            return Err(invalid(format!(
                "the built-in images are {shape}; for another shape, write them with `lievae data render` and name that file with --data"
            )));
        }
        Ok(built_in)
    }

    /// Replaces each `auto` of the loss, the size and the channels with what suits `data`, and makes
    /// the paths absolute, so that a run records them. Returns a sentence on what the loss's choice was.
    pub fn fit(&mut self, data: &dyn Dataset) -> Option<String> {
        let shape = data.shape();
        if self.data.is_some() && self.images.image_size == data::Size::Auto {
            self.images = self.images.with_shape(shape);
        }
        if let FactorSource::Table(path) = &mut self.images.factors
            && let Ok(absolute) = std::path::absolute(&*path)
        {
            *path = absolute;
        }
        if !std::mem::take(&mut self.pick_likelihood) {
            return None;
        }
        let (likelihood, why) = match data.is_binary() {
            true => (
                Likelihood::CrossEntropy,
                "cross-entropy, since the images are binary",
            ),
            false => (
                Likelihood::SquaredError,
                "squared-error, since the images are not binary",
            ),
        };
        self.likelihood = likelihood;
        let channels = if shape.channels == 1 {
            "1 channel (grey)"
        } else {
            "3 channels (RGB)"
        };
        Some(format!(
            "Picked {}×{} pixels, {channels} and the loss {why}",
            shape.height, shape.width
        ))
    }
}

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
    /// Those of [`Settings::open_all`] and [`held_out_of`](Self::held_out_of).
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
