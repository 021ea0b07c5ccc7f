//! What can go wrong.

use std::path::{Path, PathBuf};

use crate::data::ImageShape;

/// A failure of the library.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is unknown, has the wrong type or is out of range.
    #[error("{0}")]
    Settings(String),
    /// A data set cannot be read.
    #[error(transparent)]
    Data(#[from] crate::data::Error),
    /// The images are not of the shape that the model was trained on.
    #[error("the images are {found}, but the model was trained on {expected}")]
    ImageShape {
        /// The model's.
        expected: ImageShape,
        /// The data's.
        found: ImageShape,
    },
    /// An array given to a trained model does not fit it.
    #[error("{0}")]
    Input(String),
    /// A file of a run cannot be read or written.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        cause: Box<dyn std::error::Error + Send + Sync>,
    },
    /// A term of a training step is NaN or infinite, or the Lie algebra has grown beyond use.
    #[error("training diverged at step {step}: `{term}` is {value}")]
    Diverged {
        /// The step, from 1.
        step: u64,
        /// The first term that went wrong, by its name in the log.
        term: String,
        /// Its value.
        value: f64,
    },
    /// The back end disagrees with the reference on live samples.
    #[error(
        "the audit at step {step} failed: {term} is off by {disagreement:.1e} of its size, and {tolerance:.1e} is allowed"
    )]
    Drifted {
        /// The step, from 1.
        step: u64,
        /// G, D or Δ.
        term: &'static str,
        /// The relative error.
        disagreement: f64,
        /// The most that is allowed.
        tolerance: f64,
    },
    /// Training failed, and its last good state was saved.
    #[error("{cause}; the last good state, of step {step}, is kept in {}", folder.display())]
    Stopped {
        /// The failure.
        cause: Box<Error>,
        /// The step of the saved state.
        step: u64,
        /// The run's folder.
        folder: PathBuf,
    },
    /// The device failed.
    #[error(transparent)]
    Backend(#[from] lievae_backend::Error),
    /// The reference refused its input.
    #[error(transparent)]
    Reference(#[from] lievae_reference::Error),
}

impl Error {
    /// [`Error::Diverged`], of a value that a plan gave.
    pub(crate) fn diverged(step: u64, term: &str, value: f32) -> Self {
        Self::Diverged {
            step,
            term: term.into(),
            value: value.into(),
        }
    }

    /// For `map_err`: blames a failure on a file.
    pub(crate) fn at<E: Into<Box<dyn std::error::Error + Send + Sync>>>(
        path: &Path,
    ) -> impl Fn(E) -> Self {
        move |cause| Self::File {
            path: path.into(),
            cause: cause.into(),
        }
    }
}
