//! Sources converted once to plain pixels, which every later run maps into memory.
//!
//! Each file is written under a temporary name and renamed once it is safely on disk, so whatever
//! has an entry's name is whole, and it never changes afterwards. All files of one source start
//! with the same key.

mod entry;
mod stamp;

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::convert::convert;
use super::labels::{Beside, Side};
use super::progress::Progress;
use super::{Cause, Dataset, Error, FactorSource, Options, formats};
use entry::{Entry, Manifest};
use stamp::{Stamp, hash};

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

    /// Hides the progress that a conversion shows on standard error.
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

    /// [`open_with`](Self::open_with) the default options.
    ///
    /// # Errors
    /// Those of [`open_with`](Self::open_with).
    pub fn open(&self, path: &Path) -> Result<Box<dyn Dataset>, Error> {
        self.open_with(path, &Options::default())
    }

    /// Opens a file or a folder of images, and first converts it if it is new or has changed.
    /// `docs/data.md` lists the formats.
    ///
    /// # Errors
    /// [`Error::File`], with a [`Cause`], if it holds anything else or cannot be cached;
    /// [`Error::Invalid`] if an option is out of range.
    pub fn open_with(&self, path: &Path, options: &Options) -> Result<Box<dyn Dataset>, Error> {
        options
            .check()
            .map_err(|problem| Error::Invalid(problem.into()))?;
        let path = formats::resolve(path);
        match self.entry(&path, options) {
            Ok(entry) => Ok(Box::new(entry)),
            Err(cause) => Err(Error::File { path, cause }),
        }
    }

    fn entry(&self, path: &Path, options: &Options) -> Result<Entry, Cause> {
        let stamp = Stamp::of(path)?;
        let key = format!("{:016x}", hash(&stamp.path));
        let name = path.file_name().or(Path::new(&stamp.path).file_name());
        let name = name.unwrap_or_default().to_string_lossy().into_owned();
        let choice = &options.factors;
        let mut options = options.clone();
        let find = |options: &Options| {
            let mut files = self.files(&key, "images").flat_map(File::open);
            files.find_map(|file| Entry::find(&file, &stamp, options).ok())
        };
        // An entry with the source's own labels serves every choice of factors.
        options.factors = FactorSource::Own;
        let mut found = find(&options);
        // Faulty labels in the source are no obstacle where they would not be used.
        let unused = || *choice == FactorSource::None || Beside::find(path, choice, true).is_some();
        if found.is_none() && unused() {
            found = self
                .convert_once(path, &key, &stamp, &options, &name, &find)
                .map(Some)
                .or_else(|cause| match cause {
                    Cause::Labels(_) => Ok(None),
                    other => Err(other),
                })?;
            options.factors = FactorSource::None;
        }
        let mut entry = match found {
            Some(entry) => entry,
            None => self.convert_once(path, &key, &stamp, &options, &name, &find)?,
        };
        let found = &entry.contents.found;
        let beside = Beside::find(
            path,
            choice,
            found.factors.is_some() && found.names.is_empty(),
        );
        let side = beside
            .map(|beside| self.side(&beside, &key, &stamp, &entry))
            .transpose()?;
        entry.label(side, choice);
        entry.name = name;
        Ok(entry)
    }

    fn convert_once(
        &self,
        path: &Path,
        key: &str,
        stamp: &Stamp,
        options: &Options,
        name: &str,
        find: &dyn Fn(&Options) -> Option<Entry>,
    ) -> Result<Entry, Cause> {
        let failed = Cause::cache(&self.folder);
        let progress = Progress::new(format!("Converting {name}"), self.quiet);
        let _turn = self.take_turn(key, stamp).map_err(&failed)?;
        if let Some(entry) = find(options) {
            return Ok(entry);
        }
        let mut draft = self.draft(key).map_err(&failed)?;
        let contents = convert(path, options, &self.folder, draft.as_file_mut(), &progress)?;
        let manifest = Manifest {
            stamp: stamp.clone(),
            options: options.clone(),
            shape: contents.shape,
        };
        manifest
            .append(&contents, draft.as_file_mut())
            .map_err(&failed)?;
        let place = self.folder.join(format!(
            "{key}-{:016x}.images",
            hash(format!("{options:?}"))
        ));
        let file = draft
            .persist(place)
            .map_err(|refusal| failed(refusal.error))?;
        Entry::new(&file, contents).map_err(failed)
    }

    /// The labels in `beside`. They are kept apart, so that a change in them converts no image.
    fn side(
        &self,
        beside: &Beside,
        key: &str,
        source: &Stamp,
        entry: &Entry,
    ) -> Result<Side, Cause> {
        let blame = |cause: Cause| Cause::Factors(beside.path.clone(), cause.into());
        let stamps = (
            source.clone(),
            Stamp::of(&beside.path).map_err(blame)?,
            entry.contents.slots,
            beside.meant,
        );
        let place = self.folder.join(format!("{key}.factors"));
        let kept = fs::read(&place)
            .ok()
            .and_then(|json| serde_json::from_slice(&json).ok());
        if let Some((_, side)) =
            kept.filter(|(kept, _): &((Stamp, Stamp, usize, bool), Side)| *kept == stamps)
        {
            return Ok(side);
        }
        let side = beside.read(entry.contents.slots, &entry.contents.found)?;
        let keep = || -> io::Result<File> {
            let draft = self.draft(key)?;
            let mut writer = BufWriter::new(draft.as_file());
            serde_json::to_writer(&mut writer, &(&stamps, &side))?;
            writer.flush()?;
            drop(writer);
            Ok(draft.persist(&place)?)
        };
        // A cache that cannot be written still serves; the table is then read each time.
        let _ = keep();
        Ok(side)
    }

    /// Waits for any other run that is converting this source, and clears away its outdated entries
    /// and what killed runs left. Without file locks, runs convert side by side, which is only slower.
    fn take_turn(&self, key: &str, stamp: &Stamp) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        let turn = File::create(self.folder.join(format!("{key}.lock")))?;
        if turn.lock().is_ok() {
            let outdated = |path: &PathBuf| {
                File::open(path).is_ok_and(|file| {
                    !Manifest::read(&file).is_ok_and(|(manifest, ..)| manifest.stamp == *stamp)
                })
            };
            // The first format had one entry a source, under this name.
            let first = self.folder.join(format!(
                "{:08x}.images",
                crc32fast::hash(stamp.path.as_bytes())
            ));
            for path in self
                .files(key, "partial")
                .chain(self.files(key, "images").chain([first]).filter(outdated))
            {
                // Windows keeps a file that another run has mapped.
                let _ = fs::remove_file(path);
            }
        }
        Ok(turn)
    }

    fn draft(&self, key: &str) -> io::Result<NamedTempFile> {
        tempfile::Builder::new()
            .prefix(key)
            .suffix(".partial")
            .tempfile_in(&self.folder)
    }

    fn files(&self, key: &str, extension: &str) -> impl Iterator<Item = PathBuf> {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let files = files.filter(move |file| file.file_name().to_string_lossy().starts_with(key));
        files
            .map(|file| file.path())
            .filter(move |path| path.extension().is_some_and(|end| end == extension))
    }
}
