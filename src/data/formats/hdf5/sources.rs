//! The sources of a virtual array. HDF5 reads a missing one as zeros, and says nothing.

use std::collections::HashSet;
use std::env;
use std::path::{Path, PathBuf};

use rust_hdf5::format::messages::virtual_mapping::parse_source_name;
use rust_hdf5::{H5Dataset, LinkClass};

use super::open;

/// Fails if a source of `array`, which the file at `path` calls `name`, cannot be read. The error goes on
/// from "its images".
pub fn expect_all(array: &H5Dataset, path: &Path, name: &str) -> Result<(), String> {
    visit(array, &owner(path, name), &mut HashSet::new())
}

fn visit(
    array: &H5Dataset,
    path: &Path,
    seen: &mut HashSet<(PathBuf, String)>,
) -> Result<(), String> {
    let unreadable = |error| format!("are virtual, and their sources cannot be listed ({error})");
    for mapping in array.virtual_mappings().map_err(unreadable)? {
        let names = [mapping.source_file_name, mapping.source_dset_name];
        // A name with %b stands for the numbered sources, of which there is at least the first.
        let [file, name] =
            names.map(|name| parse_source_name(&name).map_or(name, |parsed| parsed.build(0)));
        let missing = |why: &str| format!("are virtual, and come from `{name}` in {file}, {why}");
        let source = find(&file, path).ok_or_else(|| missing("a file that is missing"))?;
        if seen.insert((source.clone(), name.clone())) {
            let found = open(&source).and_then(|file| Ok(file.dataset(&name)?));
            let found = found.map_err(|_| missing("which is missing or cannot be read"))?;
            visit(&found, &owner(&source, &name), seen)?;
        }
    }
    Ok(())
}

/// The file that holds an array, and that its sources are relative to: another, if it is a link.
fn owner(path: &Path, name: &str) -> PathBuf {
    let link = open(path).and_then(|file| Ok(file.root_group().link_class(name)?));
    match link {
        Ok(LinkClass::External { file, .. }) => find(&file, path).unwrap_or(path.into()),
        _ => path.into(),
    }
}

/// Where HDF5 finds the file that the one at `path` calls `name`.
fn find(name: &str, path: &Path) -> Option<PathBuf> {
    let real = path.canonicalize().ok()?;
    if name == "." {
        return Some(real);
    }
    let (name, folder) = (Path::new(name), real.parent()?);
    let (absolute, relative) = match name.is_absolute() {
        true => (Some(name.into()), name.file_name()?.as_ref()),
        false => (None, name),
    };
    let prefixes = env::var("HDF5_VDS_PREFIX").unwrap_or_default();
    let prefixes = prefixes.replace("${ORIGIN}", &folder.to_string_lossy());
    let prefixes = env::split_paths(&prefixes).filter(|prefix| !prefix.as_os_str().is_empty());
    let folders = prefixes.chain([path.parent()?, "".as_ref(), folder].map(Into::into));
    let mut places = (absolute.into_iter()).chain(folders.map(|folder| folder.join(relative)));
    places.find(|place| place.is_file())?.canonicalize().ok()
}
