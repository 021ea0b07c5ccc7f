//! Files converted once to plain pixels, which every later run maps into memory.
//!
//! An entry is a single file: the pixels, a [`Manifest`] in JSON, and the manifest's offset as a
//! little-endian `u64`. It is written under a temporary name and renamed once it is safely on disk,
//! so whatever has an entry's name is whole, and it never changes afterwards.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use memmap2::Mmap;
use serde::{Deserialize, Serialize};

use super::{
    Cause, Dataset, Error, Factors, ImageShape,
    formats::{self, Contents, Sink},
};

/// Raise this when an entry's layout changes, or a reader makes something else of the same file.
const FORMAT_VERSION: u32 = 1;

/// A folder of converted files.
#[derive(Clone, Debug)]
pub struct Cache {
    folder: PathBuf,
    quiet: bool,
}

impl Cache {
    /// The cache in `folder`, which is created when it is first needed.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
            quiet: false,
        }
    }

    /// The folder named by `LIEVAE_CACHE`, or else `lievae` in the user's cache folder.
    ///
    /// # Errors
    /// [`Error::NoCacheFolder`] if there is neither.
    pub fn user() -> Result<Self, Error> {
        lievae_backend::cache_folder()
            .map(Self::new)
            .ok_or(Error::NoCacheFolder)
    }

    /// Hides the progress bar that a conversion draws when standard error is a terminal.
    #[must_use]
    pub fn quiet(self) -> Self {
        Self {
            quiet: true,
            ..self
        }
    }

    /// Where the converted files are.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Opens an HDF5, npz or npy file of images, and first converts it if it is new or has changed.
    ///
    /// The images are `uint8`, shaped N×H×W or N×H×W×C with 1 or 3 channels, and named `images` or
    /// `imgs`. If no pixel in the whole file is above 1, then 1 is read as 255.
    ///
    /// # Errors
    /// [`Error::File`], with a [`Cause`], if the file holds anything else or cannot be cached.
    pub fn open(&self, path: &Path) -> Result<Box<dyn Dataset>, Error> {
        match self.find_or_convert(path) {
            Ok(entry) => Ok(Box::new(entry)),
            Err(cause) => Err(Error::File {
                path: path.into(),
                cause,
            }),
        }
    }

    fn find_or_convert(&self, path: &Path) -> Result<Entry, Cause> {
        let stamp = Stamp::of(path).map_err(Cause::Io)?;
        let key = format!("{:08x}", crc32fast::hash(stamp.path.as_bytes()));
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let place = self.folder.join(format!("{key}.images"));
        let find = || Entry::map(&File::open(&place)?, &stamp, &name);
        if let Ok(entry) = find() {
            return Ok(entry);
        }

        let failed = |error| self.failure(error);
        let progress = self.progress_bar(&name);
        let _turn = self.take_turn(&key).map_err(failed)?;
        if let Ok(entry) = find() {
            return Ok(entry);
        }

        let mut draft = tempfile::Builder::new()
            .prefix(&key)
            .suffix(".partial")
            .tempfile_in(&self.folder)
            .map_err(failed)?;
        let mut writer = Writer {
            cache: self,
            file: draft.as_file_mut(),
            brightest: 0,
            progress,
        };
        let contents = formats::read(path, &mut writer)?;
        writer.finish(stamp.clone(), contents).map_err(failed)?;
        let file = draft
            .persist(&place)
            .map_err(|refusal| failed(refusal.error))?;
        Entry::map(&file, &stamp, &name).map_err(failed)
    }

    /// Waits for any other run that is converting this source, and clears away what killed runs
    /// left of it. On a file system without locks, runs convert side by side, which is only slower.
    fn take_turn(&self, key: &str) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        let turn = File::create(self.folder.join(format!("{key}.lock")))?;
        if turn.lock().is_ok() {
            for file in fs::read_dir(&self.folder)?.flatten() {
                let name = file.file_name();
                if name
                    .to_str()
                    .is_some_and(|name| name.starts_with(key) && name.ends_with(".partial"))
                {
                    fs::remove_file(file.path())?;
                }
            }
        }
        Ok(turn)
    }

    fn progress_bar(&self, name: &str) -> ProgressBar {
        if self.quiet {
            return ProgressBar::hidden();
        }
        let style = ProgressStyle::with_template(
            "Converting {msg} {wide_bar} {bytes}/{total_bytes}, {eta} left",
        );
        let bar = ProgressBar::no_length()
            .with_style(style.expect("the template is valid"))
            .with_message(name.to_owned())
            .with_finish(ProgressFinish::AndClear);
        bar.tick();
        bar
    }

    fn failure(&self, error: io::Error) -> Cause {
        Cause::Cache {
            folder: self.folder.clone(),
            error,
        }
    }
}

/// What an entry was made from, and by which version. It is trusted only while all of this holds.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Stamp {
    version: u32,
    path: String,
    bytes: u64,
    modified: Option<Duration>,
    /// A checksum of the source's two ends, for changes that keep its size and time.
    ends: u32,
}

impl Stamp {
    fn of(path: &Path) -> io::Result<Self> {
        const END: u64 = 1 << 20;
        let mut file = File::open(path)?;
        let metadata = file.metadata()?;
        let mut ends = Vec::new();
        for start in [0, metadata.len().saturating_sub(END)] {
            file.seek(SeekFrom::Start(start))?;
            (&file).take(END).read_to_end(&mut ends)?;
        }
        Ok(Self {
            version: FORMAT_VERSION,
            path: path.canonicalize()?.to_string_lossy().into(),
            bytes: metadata.len(),
            modified: metadata
                .modified()?
                .duration_since(SystemTime::UNIX_EPOCH)
                .ok(),
            ends: crc32fast::hash(&ends),
        })
    }
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    stamp: Stamp,
    contents: Contents,
    /// Whether the pixels are all 0 or 1. That is known only after the last, so they are stored as
    /// they came and scaled as they are read.
    binary: bool,
}

/// An entry being written.
struct Writer<'a> {
    cache: &'a Cache,
    file: &'a mut File,
    brightest: u8,
    progress: ProgressBar,
}

impl Sink for Writer<'_> {
    fn announce(&mut self, bytes: usize) {
        self.progress.set_length(bytes as u64);
    }

    fn write(&mut self, pixels: &[u8]) -> Result<(), Cause> {
        if self.brightest <= 1 {
            self.brightest = pixels.iter().copied().fold(self.brightest, u8::max);
        }
        self.progress.inc(pixels.len() as u64);
        self.file
            .write_all(pixels)
            .map_err(|error| self.cache.failure(error))
    }
}

impl Writer<'_> {
    fn finish(self, stamp: Stamp, contents: Contents) -> io::Result<()> {
        let mut tail = serde_json::to_vec(&Manifest {
            stamp,
            contents,
            binary: self.brightest <= 1,
        })?;
        tail.extend(self.file.stream_position()?.to_le_bytes());
        self.file.write_all(&tail)?;
        self.file.sync_all()
    }
}

/// A finished entry, mapped.
struct Entry {
    name: String,
    map: Mmap,
    manifest: Manifest,
}

impl Entry {
    /// Fails unless `file` is a whole entry with this stamp.
    fn map(file: &File, stamp: &Stamp, name: &str) -> io::Result<Self> {
        // SAFETY: the mapped file must not change. Nothing here writes to a finished entry, and
        // renaming another over it or deleting it leaves the mapped bytes as they are.
        let map = unsafe { Mmap::map(file)? };
        let manifest = map.split_last_chunk().and_then(|(body, &offset)| {
            let (pixels, json) =
                body.split_at_checked(u64::from_le_bytes(offset).try_into().ok()?)?;
            let manifest: Manifest = serde_json::from_slice(json).ok()?;
            (manifest.stamp == *stamp && manifest.contents.bytes() == pixels.len())
                .then_some(manifest)
        });
        Ok(Self {
            manifest: manifest.ok_or(io::ErrorKind::InvalidData)?,
            name: name.into(),
            map,
        })
    }
}

impl Dataset for Entry {
    fn len(&self) -> usize {
        self.manifest.contents.count
    }

    fn shape(&self) -> ImageShape {
        self.manifest.contents.shape
    }

    fn read(&self, index: usize, pixels: &mut [u8]) {
        assert!(index < self.len(), "no image {index} among {}", self.len());
        let bytes = self.shape().bytes();
        pixels.copy_from_slice(&self.map[index * bytes..][..bytes]);
        if self.manifest.binary {
            pixels
                .iter_mut()
                .for_each(|pixel| *pixel = pixel.wrapping_mul(255));
        }
    }

    fn description(&self) -> String {
        self.name.clone()
    }

    fn factors(&self) -> Option<&Factors> {
        self.manifest.contents.factors.as_ref()
    }
}
