//! What can go wrong with data.

use std::io;
use std::path::{Path, PathBuf};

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
    /// A download failed.
    #[error("cannot fetch {url} to {}: {cause}", path.display())]
    Fetch {
        /// Where from.
        url: String,
        /// Where to.
        path: PathBuf,
        /// What went wrong.
        cause: io::Error,
    },
    /// A rendered set or a contact sheet could not be written.
    #[error("cannot write {}: {cause}", path.display())]
    Write {
        /// The file.
        path: PathBuf,
        /// What went wrong.
        cause: Box<dyn std::error::Error + Send + Sync>,
    },
    /// The system names no cache folder for this user.
    #[error("this user has no cache folder; name one in LIEVAE_CACHE")]
    NoCacheFolder,
    /// The caller's own images, factors or options are inconsistent.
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
    #[error(
        "it is not an HDF5, npz, npy, MAT or IDX file, nor a picture or a zip or tar of pictures"
    )]
    UnknownFormat,
    /// It is HTML or XML, as servers send in place of a download that they refuse.
    #[error("it is a web page (HTML), probably from a failed download")]
    WebPage,
    /// It starts as a known format and then cannot be decoded.
    #[error("it is truncated or damaged ({0})")]
    Damaged(String),
    /// The HDF5 decoder gave up on it. Holds the decoder's message.
    #[error("it is truncated or damaged, or uses a part of HDF5 that is not supported ({0})")]
    Hdf5(String),
    /// The MAT decoder gave up on it, as it does on any file with an array of `int32`.
    #[error(
        "it is damaged, or has an array of int32, which is not read; save that as double or uint8"
    )]
    Matlab,
    /// It is a MATLAB file of version 7.3.
    #[error(
        "it is a MAT v7.3 file, which is not read; save it again in MATLAB with save(…, '-v7')"
    )]
    Matlab73,
    /// It is a Python pickle, or an array of objects, which is stored as one.
    #[error(
        "it is a Python pickle, which could run code and is never loaded; save an array of numbers with numpy.save"
    )]
    Pickle,
    /// It is gzipped, and what it holds must be a file of its own to be read.
    #[error("what it holds cannot be read through gzip; unpack it first")]
    Unpack,
    /// No array, or more than one, can be the images.
    #[error("{0}")]
    NoImages(String),
    /// A folder or an archive has no pictures that can be read.
    #[error("{0}")]
    NoPictures(String),
    /// The fault is in this file of a folder or an archive.
    #[error("{0}: {1}")]
    Member(String, Box<Cause>),
    /// A picture cannot be decoded.
    #[error("{0}; --set skip_damaged=true leaves such pictures out")]
    Picture(Box<Cause>),
    /// The pixels are not real numbers. Holds their type.
    #[error("its pixels are of type {0}; save them as bytes, booleans, integers or floats")]
    PixelType(String),
    /// The pixels are not finite, have no known range, or are too many.
    #[error("{0}")]
    Pixels(String),
    /// The array's dimensions are not those of a stack of images.
    #[error("its images have the shape {dims:?}, {problem}")]
    Shape {
        /// The array's dimensions.
        dims: Vec<u64>,
        /// What is wrong with them.
        problem: &'static str,
    },
    /// The labels do not describe the images.
    #[error("its labels {0}; --set factors=none does without them")]
    Labels(String),
    /// A table of factors is malformed, or does not describe the images.
    #[error("{0}")]
    Table(String),
    /// The fault is in this file of factors.
    #[error("its factors in {path}: {cause}; --set factors=own does without that file", path = .0.display(), cause = .1)]
    Factors(PathBuf, Box<Cause>),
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

    /// For a file that starts with these bytes, and is in no known format.
    pub(super) fn unknown(head: &[u8]) -> Self {
        let text = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head);
        if text.trim_ascii_start().starts_with(b"<") {
            Self::WebPage
        } else if text.starts_with(b"version https://git-lfs") {
            Self::damaged("it is a Git LFS pointer, and not the file itself")
        } else {
            Self::UnknownFormat
        }
    }

    /// For `map_err`: blames a failure on the cache.
    pub(super) fn cache(folder: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::Cache {
            folder: folder.into(),
            error,
        }
    }
}

impl From<rust_hdf5::Hdf5Error> for Cause {
    fn from(error: rust_hdf5::Hdf5Error) -> Self {
        Self::Hdf5(error.to_string())
    }
}
