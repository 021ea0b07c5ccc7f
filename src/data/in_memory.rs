//! The caller's own images.

use super::{Dataset, Error, ImageShape};

/// Images held in a vector.
pub struct InMemory {
    shape: ImageShape,
    bytes: Vec<u8>,
}

impl InMemory {
    /// Takes images that lie one after another in `bytes`. They are used as they are: 255 means 1.
    ///
    /// # Errors
    /// [`Error::Invalid`] unless `bytes` holds a whole number of images, and at least one.
    pub fn new(shape: ImageShape, bytes: Vec<u8>) -> Result<Self, Error> {
        if bytes.is_empty() || !bytes.len().is_multiple_of(shape.bytes()) {
            return Err(Error::Invalid(format!(
                "{} bytes are not one or more whole images of {shape}",
                bytes.len()
            )));
        }
        Ok(Self { shape, bytes })
    }
}

impl Dataset for InMemory {
    fn len(&self) -> usize {
        self.bytes.len() / self.shape.bytes()
    }

    fn shape(&self) -> ImageShape {
        self.shape
    }

    fn read(&self, index: usize, pixels: &mut [u8]) {
        let image = self.bytes.chunks_exact(self.shape.bytes()).nth(index);
        pixels.copy_from_slice(image.expect("the index must be in range"));
    }

    fn description(&self) -> String {
        "images in memory".into()
    }
}
