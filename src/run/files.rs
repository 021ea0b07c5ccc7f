//! Writing a file so that it is whole or not there.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use crate::Error;

/// Writes beside `path` and renames when done, so a failure or a kill leaves any earlier file whole.
pub(crate) fn write_atomically<T>(
    path: &Path,
    write: impl FnOnce(&mut File) -> Result<T, Error>,
) -> Result<T, Error> {
    let folder = path
        .parent()
        .filter(|_| !path.is_dir())
        .ok_or("this is a folder")
        .map_err(Error::at(path))?;
    // `File::create_new` gives the user's usual permissions, which a temporary file lacks.
    let draft = tempfile::Builder::new().make_in(folder, |draft| File::create_new(draft));
    let mut draft = draft.map_err(Error::at(path))?;
    let written = write(draft.as_file_mut())?;
    draft.as_file().sync_all().map_err(Error::at(path))?;
    draft
        .persist(path)
        .map(|_| written)
        .map_err(|failure| Error::at(path)(failure.error))
}

/// As [`write_atomically`], for contents that are in memory.
pub(crate) fn write_bytes(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    write_atomically(path, |file| file.write_all(bytes).map_err(Error::at(path)))
}
