//! Writing a file so that it is whole or not there.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::Error;

const DRAFT_PREFIX: &str = ".lievae-draft-";

/// A file that is being written beside its place. It is removed unless it is published, and it is
/// locked, so that one that a kill left can be told from one in use.
pub(crate) struct Draft<'p> {
    path: &'p Path,
    file: NamedTempFile,
}

impl<'p> Draft<'p> {
    /// Returns once all that `write` wrote is on the disk.
    fn new<T>(
        path: &'p Path,
        write: impl FnOnce(&mut File) -> Result<T, Error>,
    ) -> Result<(Self, T), Error> {
        let folder = path
            .parent()
            .filter(|_| !path.is_dir())
            .ok_or("this is a folder")
            .map_err(Error::at(path))?;
        // `File::create_new` gives the user's usual permissions, which a temporary file lacks.
        let mut file = tempfile::Builder::new()
            .prefix(DRAFT_PREFIX)
            .make_in(folder, |draft| File::create_new(draft))
            .map_err(Error::at(path))?;
        // Some cluster file systems have no locks.
        let _ = file.as_file().try_lock();
        let written = write(file.as_file_mut())?;
        file.as_file().sync_all().map_err(Error::at(path))?;
        Ok((Self { path, file }, written))
    }

    pub fn of(path: &'p Path, bytes: &[u8]) -> Result<Self, Error> {
        Ok(Self::new(path, |file| file.write_all(bytes).map_err(Error::at(path)))?.0)
    }

    pub fn publish(self) -> Result<(), Error> {
        let published = self.file.persist(self.path).map(drop);
        published.map_err(|failure| Error::at(self.path)(failure.error))
    }
}

/// Writes beside `path` and renames when done, so a failure or a kill leaves any earlier file whole.
pub(crate) fn write_atomically<T>(
    path: &Path,
    write: impl FnOnce(&mut File) -> Result<T, Error>,
) -> Result<T, Error> {
    let (draft, written) = Draft::new(path, write)?;
    draft.publish().map(|()| written)
}

/// As [`write_atomically`], for contents that are in memory.
pub(crate) fn write_bytes(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    Draft::of(path, bytes)?.publish()
}

/// Removes the drafts that killed processes left in a folder. One that cannot be removed does no harm.
pub(crate) fn remove_drafts(folder: &Path) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let is_draft = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        name.as_encoded_bytes().starts_with(DRAFT_PREFIX.as_bytes())
    };
    for path in entries.filter(is_draft).map(|entry| entry.path()) {
        let draft = File::options().write(true).open(&path);
        if draft.is_ok_and(|draft| !matches!(draft.try_lock(), Err(TryLockError::WouldBlock))) {
            let _ = fs::remove_file(path);
        }
    }
}

/// Makes the renames in a folder outlast a power cut, on the file systems that can.
pub(crate) fn sync_folder(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}

/// The first unused of `PATH.damaged-1`, `PATH.damaged-2`, …: where a damaged file is kept.
pub(crate) fn aside(path: &Path) -> PathBuf {
    let mut names = (1u64..).map(|number| path.with_added_extension(format!("damaged-{number}")));
    let unused = names.find(|name| !name.exists());
    unused.expect("some number is unused")
}

/// `None` in place of the error that there is no such file.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_abandoned_drafts_are_removed() {
        let folder = tempfile::tempdir().unwrap();
        let [abandoned, own, target] =
            [".lievae-draft-abc123", ".tmpabc123", "new"].map(|name| folder.path().join(name));
        fs::write(&abandoned, "").unwrap();
        fs::write(&own, "").unwrap();
        let in_use = Draft::of(&target, b"whole").unwrap();
        remove_drafts(folder.path());
        in_use.publish().unwrap();
        assert!(!abandoned.exists() && own.exists());
        assert_eq!(fs::read(target).unwrap(), b"whole");
    }
}
