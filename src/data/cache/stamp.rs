//! What tells one state of a source from another.

use std::fs::{File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::data::{Cause, formats};

/// Raise this when an entry's layout changes, or a reader makes something else of the same file.
const FORMAT_VERSION: u32 = 5;

/// What an entry was made from, and by which version. It is trusted only while all of this holds.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    version: u32,
    pub path: String,
    state: u64,
}

impl Stamp {
    pub fn of(path: &Path) -> Result<Self, Cause> {
        let state = match path.is_dir() {
            true => folder_state(path)?,
            false => file_state(path).map_err(Cause::Io)?,
        };
        let path = path
            .canonicalize()
            .map_err(Cause::Io)?
            .to_string_lossy()
            .into();
        Ok(Self {
            version: FORMAT_VERSION,
            path,
            state,
        })
    }
}

/// Another compiler's hasher may differ, which costs a conversion and no more.
pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The size and the times. Unix's time of the last change is one that no copying tool puts back.
fn outline(metadata: &Metadata) -> impl Hash + use<> {
    #[cfg(unix)]
    let changed = {
        use std::os::unix::fs::MetadataExt;
        (metadata.ctime(), metadata.ctime_nsec())
    };
    #[cfg(not(unix))]
    let changed = metadata.created().ok();
    (metadata.len(), metadata.modified().ok(), changed)
}

/// The outline and the two ends, for changes within one tick of the file system's clock.
fn file_state(path: &Path) -> io::Result<u64> {
    const END: u64 = 1 << 20;
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is neither a file nor a folder"));
    }
    let mut file = File::open(path)?;
    let metadata = file.metadata()?;
    let mut ends = Vec::new();
    for start in [0, metadata.len().saturating_sub(END)] {
        file.seek(SeekFrom::Start(start))?;
        (&file).take(END).read_to_end(&mut ends)?;
    }
    Ok(hash((outline(&metadata), crc32fast::hash(&ends))))
}

/// The name and the outline of each file that images may come from. Others, such as a table of
/// factors or the log of a run, may come and go.
fn folder_state(folder: &Path) -> Result<u64, Cause> {
    let of_file = |path: PathBuf| {
        let outline = path.metadata().ok().map(|metadata| outline(&metadata));
        hash((path.strip_prefix(folder).ok(), outline))
    };
    let (mut state, mut batch) = (0, Vec::new());
    let mut absorb = |batch: &mut Vec<PathBuf>| {
        state ^= batch.par_drain(..).map(of_file).reduce(|| 0, |a, b| a ^ b)
    };
    formats::walk(folder, |path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if formats::is_picture(&name) || name.ends_with(".mat") || name == "list.txt" {
            batch.push(path);
        }
        if batch.len() == 4096 {
            absorb(&mut batch);
        }
    })?;
    absorb(&mut batch);
    Ok(state)
}
