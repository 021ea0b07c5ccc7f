//! The files in a folder, a zip or a tar, sorted by path and readable from any thread.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use walkdir::WalkDir;
use zip::ZipArchive;

use super::is_picture;
use crate::data::Cause;

/// The largest file that is read into memory.
const MAX_BYTES: u64 = 1 << 30;

/// What macOS, Windows and file servers leave, besides names that start with a dot.
const LITTER: [&str; 8] = [
    "__MACOSX",
    "Icon\r",
    "Thumbs.db",
    "ehthumbs.db",
    "desktop.ini",
    "$RECYCLE.BIN",
    "System Volume Information",
    "@eaDir",
];

pub type Zip = ZipArchive<Shared>;

pub struct Collection {
    /// Relative paths, with `/` between their parts.
    pub names: Vec<Box<str>>,
    /// How many hidden and system files, or folders of them, were passed over.
    pub litter: usize,
    store: Store,
}

enum Store {
    /// The folder, and the paths that are not Unicode, by member.
    Folder(PathBuf, Vec<(usize, PathBuf)>),
    /// The archive's index of each member.
    Zip(Zip, Vec<usize>),
    /// The offset and the length of each member.
    Tar(Shared, Vec<[u64; 2]>),
}

fn is_litter(name: &str) -> bool {
    (name.starts_with('.') && name != "." && name != "..")
        || LITTER
            .iter()
            .any(|litter| litter.eq_ignore_ascii_case(name))
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Calls `visit` with each file below `folder`, through links, and returns how much litter there is.
pub fn walk(folder: &Path, mut visit: impl FnMut(PathBuf)) -> Result<usize, Cause> {
    let mut litter = 0;
    let mut entries = WalkDir::new(folder)
        .min_depth(1)
        .follow_links(true)
        .into_iter();
    let hidden = |path: &Path| is_litter(&path.file_name().unwrap_or_default().to_string_lossy());
    while let Some(entry) = entries.next() {
        match entry {
            Ok(entry) if hidden(entry.path()) => {
                litter += 1;
                if entry.file_type().is_dir() {
                    entries.skip_current_dir();
                }
            }
            Ok(entry) if entry.file_type().is_file() => visit(entry.into_path()),
            Ok(_) => {}
            // What a link to an ancestor leads to is visited anyway.
            Err(error) if error.loop_ancestor().is_some() => {}
            Err(error) => match error.path() {
                Some(path) if error.depth() > 0 && hidden(path) => litter += 1,
                // A broken link fails by its name when it is read, if it is a picture's.
                Some(path) if path.is_symlink() && !path.exists() => visit(path.into()),
                _ => return Err(Cause::Io(error.into())),
            },
        }
    }
    Ok(litter)
}

/// The file that a folder stands for, if it is the folder of a download: MNIST's images, or the
/// only data file in a folder that has no pictures and no folders. Otherwise `path` itself.
pub fn resolve(path: &Path) -> PathBuf {
    let (mut files, mut digits) = (Vec::new(), Vec::new());
    for entry in fs::read_dir(path).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        let ends = [
            ".h5", ".hdf5", ".npz", ".npy", ".zip", ".tar", ".tar.gz", ".tgz",
        ];
        match entry.path() {
            _ if is_litter(&name) => {}
            other if is_picture(&name) || other.is_dir() => return path.into(),
            file if name.contains("idx3-ubyte") && !name.ends_with(".partial") => {
                digits.push((!name.starts_with("train"), file))
            }
            file if ends.iter().any(|end| name.ends_with(end)) => files.push(file),
            _ => {}
        }
    }
    let only = files.pop().filter(|_| files.is_empty());
    digits
        .into_iter()
        .min()
        .map(|(_, file)| file)
        .or(only)
        .unwrap_or_else(|| path.into())
}

pub fn open_zip(file: File) -> Result<Zip, Cause> {
    ZipArchive::new(Shared::new(file)).map_err(Cause::damaged)
}

impl Collection {
    pub fn folder(folder: &Path) -> Result<Self, Cause> {
        let mut members = Vec::new();
        let litter = walk(folder, |path| {
            let relative = path.strip_prefix(folder).unwrap_or(&path);
            let name = relative
                .to_string_lossy()
                .replace(std::path::MAIN_SEPARATOR, "/");
            members.push((
                name.into(),
                relative.to_str().is_none().then(|| Box::new(path.clone())),
            ));
        })?;
        let mut collection = Self::of(members, |paths| {
            let odd = paths
                .into_iter()
                .enumerate()
                .filter_map(|(member, path)| Some((member, *path?)));
            Store::Folder(folder.into(), odd.collect())
        });
        collection.litter += litter;
        Ok(collection)
    }

    pub fn single(path: &Path) -> Self {
        Self {
            names: vec![
                path.file_name()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into(),
            ],
            litter: 0,
            store: Store::Folder(PathBuf::new(), vec![(0, path.into())]),
        }
    }

    pub fn zip(archive: Zip) -> Self {
        let names = archive
            .file_names()
            .map(|name| name.map_or(String::new(), |name| name.replace('\\', "/")));
        let files = names.zip(0..).filter(|(name, _)| !name.ends_with('/'));
        let members = files.map(|(name, index)| (name.into(), index)).collect();
        Self::of(members, |indices| Store::Zip(archive, indices))
    }

    pub fn tar(file: File) -> Result<Self, Cause> {
        let length = file.metadata().map_err(Cause::Io)?.len();
        let (mut members, mut end) = (Vec::new(), 0);
        let mut archive = tar::Archive::new(&file);
        for entry in archive.entries_with_seek().map_err(Cause::damaged)? {
            let entry = entry.map_err(Cause::damaged)?;
            let name = String::from_utf8_lossy(&entry.path_bytes())
                .trim_start_matches("./")
                .to_owned();
            let (kind, place) = (
                entry.header().entry_type(),
                [entry.raw_file_position(), entry.size()],
            );
            end = place[0].saturating_add(place[1]);
            if kind.is_file() {
                members.push((name.into(), place));
            } else if is_picture(&name) && !kind.is_dir() {
                return Err(Cause::NoPictures(format!(
                    "{name} in it is a link; unpack the archive"
                )));
            }
        }
        // A whole archive ends with blocks of zeros.
        if length < end.saturating_add(512) {
            return Err(Cause::damaged("the archive has no end"));
        }
        Ok(Self::of(members, |places| {
            Store::Tar(Shared::new(file), places)
        }))
    }

    fn of<T>(mut members: Vec<(Box<str>, T)>, store: impl FnOnce(Vec<T>) -> Store) -> Self {
        let all = members.len();
        members.retain(|(name, _)| !name.split('/').any(is_litter));
        // Part by part, which is byte by byte if a slash comes before all else.
        let key = |byte| if byte == b'/' { 0 } else { byte };
        members.sort_by(|(a, _), (b, _)| a.bytes().map(key).cmp(b.bytes().map(key)));
        let litter = all - members.len();
        let (names, places) = members.into_iter().unzip();
        Self {
            names,
            litter,
            store: store(places),
        }
    }

    pub fn read(&self, member: usize) -> Result<Vec<u8>, Cause> {
        let slurp = |stream: &mut dyn Read, length: u64| {
            if length > MAX_BYTES {
                return Err(Cause::Pixels("it is larger than 1 GiB".into()));
            }
            let mut bytes = Vec::with_capacity(length as usize + 1);
            stream
                .take(length + 1)
                .read_to_end(&mut bytes)
                .map_err(|error| match error.raw_os_error() {
                    Some(_) => Cause::Io(error),
                    None => Cause::damaged(error),
                })?;
            Ok(bytes)
        };
        match &self.store {
            Store::Folder(folder, odd) => {
                let path = match odd.binary_search_by_key(&member, |(member, _)| *member) {
                    Ok(index) => odd[index].1.clone(),
                    Err(_) => folder.join(&*self.names[member]),
                };
                let mut file = File::open(path).map_err(Cause::Io)?;
                let length = file.metadata().map_err(Cause::Io)?.len();
                slurp(&mut file, length)
            }
            Store::Zip(archive, indices) => {
                let mut archive = archive.clone();
                let mut file = archive.by_index(indices[member]).map_err(Cause::damaged)?;
                let length = file.size();
                slurp(&mut file, length)
            }
            Store::Tar(file, places) => {
                let [position, length] = places[member];
                slurp(
                    &mut Shared {
                        position,
                        ..file.clone()
                    }
                    .take(length),
                    length,
                )
            }
        }
    }

    /// Names the member that `cause` is about.
    pub fn blame(&self, member: usize, cause: Cause) -> Cause {
        Cause::Member(self.names[member].to_string(), cause.into())
    }
}

/// A file of which each clone has its own position.
#[derive(Clone)]
pub struct Shared {
    /// The file, and its own position.
    file: Arc<Mutex<(BufReader<File>, Option<u64>)>>,
    position: u64,
}

impl Shared {
    fn new(file: File) -> Self {
        Self {
            file: Arc::new(Mutex::new((BufReader::new(file), None))),
            position: 0,
        }
    }
}

impl Read for Shared {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let (file, at) = &mut *self.file.lock().map_err(|_| io::ErrorKind::Other)?;
        if at.take() != Some(self.position) {
            file.seek(SeekFrom::Start(self.position))?;
        }
        let length = file.read(bytes)?;
        self.position += length as u64;
        *at = Some(self.position);
        Ok(length)
    }
}

impl Seek for Shared {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let (from, by) = match to {
            SeekFrom::Start(position) => (position, 0),
            SeekFrom::Current(by) => (self.position, by),
            SeekFrom::End(by) => {
                let file = self.file.lock().map_err(|_| io::ErrorKind::Other)?;
                (file.0.get_ref().metadata()?.len(), by)
            }
        };
        self.position = from
            .checked_add_signed(by)
            .ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
