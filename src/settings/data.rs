//! The settings' data: opening it, and holding a share out.

use super::{Settings, invalid};
use crate::Error;
use crate::data::{self, Cache, Dataset};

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
        let built_in = match (&self.data, self.renderer) {
            (Some(path), _) => return Ok(Cache::user()?.open_with(path, &self.images)?),
            (None, Some(renderer)) => renderer.open(),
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
}
