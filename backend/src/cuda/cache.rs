//! Keeps cubins and the choices of tilings, in the process and on disk. The disk is only a shortcut:
//! what cannot be read from it or written to it is worked out again.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex, PoisonError};

use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::compile::Source;
use super::detect::Gpu;
use super::driver::Function;
use super::nvrtc::OPTIONS;
use crate::Error;

/// The version of the files' format, and the name of their folder.
const FOLDER: &str = "cuda-1";

type Hash = [u8; 32];

/// A file that is named by all that its contents depend on, and starts with their checksum.
pub(super) struct Entry(Hash);

impl Entry {
    pub fn new(gpu: &Gpu, about: &[&str]) -> Self {
        let compiler = format!("{} sm_{} {OPTIONS:?}", gpu.nvrtc, gpu.capability);
        Self(Sha256::digest([&[compiler.as_str()], about].concat().join("\0")).into())
    }

    fn path(&self) -> Option<PathBuf> {
        let name: String = self.0.iter().map(|byte| format!("{byte:02x}")).collect();
        Some(crate::cache_folder()?.join(FOLDER).join(name))
    }

    pub fn read(&self) -> Option<Vec<u8>> {
        let file = std::fs::read(self.path()?).ok()?;
        let (checksum, contents) = file.split_first_chunk::<32>()?;
        (*checksum == Hash::from(Sha256::digest(contents))).then(|| contents.to_vec())
    }

    pub fn write(&self, contents: &[u8]) {
        let attempt = || {
            let path = self.path()?;
            std::fs::create_dir_all(path.parent()?).ok()?;
            let mut draft = tempfile::NamedTempFile::new_in(path.parent()?).ok()?;
            draft
                .write_all(&[&Sha256::digest(contents), contents].concat())
                .ok()?;
            draft.persist(path).ok()
        };
        attempt();
    }
}

/// The kernels, loaded. Those that are new are compiled on all cores.
pub(super) fn functions(
    gpu: &'static Gpu,
    sources: &[&Source],
) -> Result<Vec<&'static Function>, Error> {
    static LOADED: LazyLock<Mutex<HashMap<Hash, &'static Function>>> =
        LazyLock::new(Mutex::default);
    let loaded = || LOADED.lock().unwrap_or_else(PoisonError::into_inner);

    let entries: Vec<_> = sources
        .iter()
        .map(|source| Entry::new(gpu, &[&source.text]))
        .collect();
    let mut seen: HashSet<_> = loaded().keys().copied().collect();
    let new: Vec<_> = entries
        .iter()
        .zip(sources)
        .filter(|(entry, _)| seen.insert(entry.0))
        .collect();
    new.into_par_iter()
        .with_max_len(1)
        .try_for_each(|(entry, source)| {
            let cubin = match entry.read() {
                Some(cubin) => cubin,
                None => {
                    let (cubin, _) = gpu.nvrtc.compile(source, gpu.capability)?;
                    entry.write(&cubin);
                    cubin
                }
            };
            let function = Box::leak(Box::new(gpu.context.load(&cubin, &source.name)?));
            loaded().insert(entry.0, function);
            Ok::<_, Error>(())
        })?;
    let loaded = loaded();
    Ok(entries.iter().map(|entry| loaded[&entry.0]).collect())
}
