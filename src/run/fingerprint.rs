//! Notices that a run's images have changed.

use std::sync::atomic::{AtomicBool, Ordering};

use rayon::prelude::*;

use super::checkpoint::Checkpoint;
use crate::Error;
use crate::data::Dataset;

/// Of a data set with more bytes than this, only evenly spread images of about as many are read.
const MOST_BYTES: usize = 1 << 33;
const IMAGES_PER_TASK: usize = 256;

impl Checkpoint {
    /// Holds `data` to the images that the run has trained on, or records it if none are known yet.
    /// Does neither if `stop` is set meanwhile.
    pub(super) fn expect_images(
        &mut self,
        data: &dyn Dataset,
        stop: &AtomicBool,
    ) -> Result<(), Error> {
        let model = &self.state.model;
        model.expect_shape(data.shape())?;
        let changed = |how: String, remedy: &str| {
            Err(Error::Input(format!(
                "the data has changed: {how}; put the images back, or name a copy of them with --data{remedy}"
            )))
        };
        if data.len() != model.images {
            let (then, now) = (model.images, data.len());
            return changed(
                format!("the run began on {then} images, and it now has {now}"),
                "",
            );
        }
        // A renderer is part of the program, and drawing all its images would take seconds.
        let name = data.description();
        let is_rendered = |name: &str| name.contains("from the built-in renderer");
        if model.settings.data.is_none() && is_rendered(&name) {
            return Ok(());
        }
        let branch = ", or go on in a new folder with --branch and --other-images";
        // The official files have the renderers' counts and shapes.
        if self.pixels.is_none() && is_rendered(&model.data) && !is_rendered(&name) {
            return changed(
                format!("the run began on {}, not on {name}", model.data),
                branch,
            );
        }
        match (self.pixels, fingerprint(data, stop)) {
            (Some(then), Some(now)) if then != now => changed(
                format!("{name} has other pixels, or another order, than the run was trained on"),
                branch,
            ),
            (then, now) => {
                self.pixels = then.or(now);
                Ok(())
            }
        }
    }
}

/// The CRC-32 of the images' bytes, in order. Stored runs depend on it.
fn fingerprint(data: &dyn Dataset, stop: &AtomicBool) -> Option<u32> {
    let bytes = data.shape().bytes();
    let stride = data.len().saturating_mul(bytes).div_ceil(MOST_BYTES).max(1);
    let starts = (0..data.len()).into_par_iter();
    let parts = starts.step_by(stride * IMAGES_PER_TASK).map(|start| {
        let (mut part, mut pixels) = (crc32fast::Hasher::new(), vec![0; bytes]);
        for index in (start..data.len()).step_by(stride).take(IMAGES_PER_TASK) {
            data.read(index, &mut pixels);
            part.update(&pixels);
        }
        (!stop.load(Ordering::Relaxed)).then_some(part)
    });
    let mut whole = crc32fast::Hasher::new();
    for part in parts.collect::<Option<Vec<_>>>()? {
        whole.combine(&part);
    }
    Some(whole.finalize())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{ImageShape, InMemory};

    #[test]
    fn it_is_the_checksum_of_all_bytes() {
        let shape = ImageShape {
            height: 1,
            width: 3,
            channels: 1,
        };
        let bytes: Vec<_> = (0..3 * 1000).map(|k| (k % 251) as u8).collect();
        let data = InMemory::new(shape, bytes.clone()).unwrap();
        let [going, stopped] = [false, true].map(|stop| fingerprint(&data, &stop.into()));
        assert_eq!((going, stopped), (Some(crc32fast::hash(&bytes)), None));
    }
}
