//! Keeps a second process from writing to a run.

use std::fs::{File, TryLockError};
use std::path::Path;

use super::progress::warn;
use crate::Error;
use crate::files::remove_drafts;

/// An empty file that is never replaced. The system frees its lock when the holder dies.
pub(super) const LOCK: &str = ".lock";

pub(super) struct Lock(File);

impl Lock {
    /// Also removes the drafts that an earlier holder left.
    pub fn take(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(LOCK);
        let file = File::options().append(true).create(true).open(&path);
        let file = file.map_err(Error::at(&path))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                return Err(Error::at(folder)("another process is training this run"));
            }
            // Some cluster file systems have no locks. There the log notices a second writer.
            Err(TryLockError::Error(cause)) => warn(format_args!(
                "{} cannot be locked ({cause}), so do not start this run twice",
                folder.display()
            )),
        }
        remove_drafts(folder);
        Ok(Self(file))
    }
}

impl Drop for Lock {
    /// Closing is not enough while another thread is starting a child, which shares the file.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}
