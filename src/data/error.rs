//! What can go wrong with data.

use std::{io, path::PathBuf};

/// Why a data set could not be made. The message is complete: it includes its cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be opened as a data set.
    #[error("cannot read {}: {cause}", path.display())]
    File {
        /// The file, as the caller named it.
        path: PathBuf,
        /// What is wrong with it.
        cause: Cause,
    },
    /// The system names no cache folder for this user.
    #[error("this user has no cache folder; name one in LIEVAE_CACHE")]
    NoCacheFolder,
    /// The caller's own images or factors are inconsistent.
    #[error("{0}")]
    Invalid(String),
}

/// Why a file could not be opened as a data set.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// The operating system refused to read it.
    #[error("{0}")]
    Io(io::Error),
    /// It is in no format that is read here.
    #[error("it is not an HDF5, npz or npy file")]
    UnknownFormat,
    /// It is HTML or XML, as servers send in place of a download that they refuse.
    #[error("it is a web page, probably from a failed download")]
    WebPage,
    /// It starts as a known format and then cannot be decoded.
    #[error("it is truncated or damaged ({0})")]
    Damaged(String),
    /// The HDF5 decoder gave up on it. Holds the decoder's message.
    #[error("it is truncated or damaged, or uses a part of HDF5 that is not supported ({0})")]
    Hdf5(String),
    /// It has no array under a known name. Holds the first names that it does have.
    #[error("it has no array named `images` or `imgs`; its names include {0:?}")]
    NoImages(Vec<String>),
    /// The pixels are not unsigned bytes. Holds their type.
    #[error("its pixels are of type {0}; save them as uint8, either 0/1 or 0 to 255")]
    PixelType(String),
    /// The images are stored column-major.
    #[error("its images are in Fortran order; save `numpy.ascontiguousarray(images)` instead")]
    FortranOrder,
    /// The array's dimensions are not those of a stack of images.
    #[error("its images have the shape {dims:?}, {problem}")]
    Shape {
        /// The array's dimensions.
        dims: Vec<u64>,
        /// What is wrong with them.
        problem: &'static str,
    },
    /// The labels do not describe the images.
    #[error("its labels {0}")]
    Labels(String),
    /// The converted copy could not be kept.
    #[error("the cache in {} failed: {error}; LIEVAE_CACHE names another folder", folder.display())]
    Cache {
        /// The cache's folder.
        folder: PathBuf,
        /// The operating system's answer.
        error: io::Error,
    },
}

impl Cause {
    /// A decoder's complaint.
    pub(super) fn damaged(error: impl ToString) -> Self {
        Self::Damaged(error.to_string())
    }

    /// Keeps few enough names to print.
    pub(super) fn no_images(names: impl IntoIterator<Item = String>) -> Self {
        Self::NoImages(names.into_iter().take(10).collect())
    }
}

impl From<rust_hdf5::Hdf5Error> for Cause {
    fn from(error: rust_hdf5::Hdf5Error) -> Self {
        Self::Hdf5(error.to_string())
    }
}
