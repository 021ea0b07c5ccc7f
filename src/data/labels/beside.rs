//! Finds the file of labels that lies beside the images.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{expect_rows, of_numbers, table};
use crate::data::formats::{Found, idx_labels};
use crate::data::{Cause, FactorSource, Factors};

/// The names of tables that may serve any images near them.
const COMMON: [&str; 5] = [
    "factors.csv",
    "labels.csv",
    "metadata.csv",
    "list_attr_celeba.txt",
    "list_attr_celeba.csv",
];

/// A file of labels.
pub struct Beside {
    pub path: PathBuf,
    /// Whether it is plainly meant for these images, so that a fault in it is an error.
    pub meant: bool,
    idx: bool,
}

/// What a file of labels gave.
#[derive(Serialize, Deserialize)]
pub struct Side {
    pub factors: Option<Factors>,
    pub notes: Vec<String>,
}

impl Beside {
    /// The file for the images at `source`, which has its `own` labels or not.
    pub fn find(source: &Path, choice: &FactorSource, own: bool) -> Option<Self> {
        let table = |path, meant| Self {
            path,
            meant,
            idx: false,
        };
        match choice {
            FactorSource::Auto => {}
            FactorSource::Table(path) => return Some(table(path.clone(), true)),
            FactorSource::Own | FactorSource::None => return None,
        }
        let source = std::path::absolute(source).ok()?;
        let (parent, name) = (source.parent()?, source.file_name()?.to_string_lossy());
        let beside = |name: &str| Some(parent.join(name)).filter(|path| path.is_file());
        if name.contains("idx3") {
            let path = beside(&name.replace("images", "labels").replace("idx3", "idx1"))?;
            return Some(Self {
                path,
                meant: true,
                idx: true,
            });
        }
        let whole = name.trim_end_matches(".gz");
        let stem = whole
            .rsplit_once('.')
            .filter(|_| source.is_file())
            .map_or(whole, |(stem, _)| stem);
        let ends = [".csv", ".CSV", ".tsv", "_factors.csv", "_labels.csv"];
        let named = ends.iter().find_map(|end| beside(&format!("{stem}{end}")));
        let inside = || {
            let files = fs::read_dir(&source)
                .ok()?
                .flatten()
                .map(|entry| entry.file_name());
            let names = files.filter_map(|name| name.into_string().ok());
            let is_table = |name: &str| {
                name.ends_with(".csv") && !name.starts_with('.') || COMMON.contains(&name)
            };
            let tables = Vec::from_iter(names.filter(|name| is_table(&name.to_lowercase())));
            let common = COMMON
                .iter()
                .find_map(|common| tables.iter().find(|name| name.eq_ignore_ascii_case(common)));
            let name = common.or(tables.first().filter(|_| tables.len() == 1))?;
            Some(table(source.join(name), common.is_some()))
        };
        let near = || COMMON.into_iter().find_map(beside).filter(|_| !own);
        named
            .map(|path| table(path, true))
            .or_else(inside)
            .or_else(|| Some(table(near()?, false)))
    }

    /// The factors of the source's `slots` images.
    pub fn read(&self, slots: usize, found: &Found) -> Result<Side, Cause> {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let mut notes = vec![format!("The factors are from {name}")];
        let factors = if self.idx {
            idx_labels(&self.path).and_then(|(dims, values)| {
                expect_rows(&dims, slots)?;
                of_numbers("", &values, slots)
            })
        } else {
            let bytes = fs::read(&self.path).map_err(Cause::Io);
            bytes.and_then(|bytes| {
                table::read(&bytes, slots, &found.names, &mut notes).map_err(Cause::Table)
            })
        };
        match factors {
            Ok(factors) => Ok(Side {
                factors: Some(factors),
                notes,
            }),
            Err(cause) if self.meant => Err(Cause::Factors(self.path.clone(), cause.into())),
            Err(cause) => Ok(Side {
                factors: None,
                notes: vec![format!("{name} is not used for factors: {cause}")],
            }),
        }
    }
}
