//! Codes and factors from NumPy's files, of any type of number and in either order.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use zip::ZipArchive;

use super::Representation;
use super::representation::within;
use crate::Error;
use crate::data::{self, Factors};

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// The names under which an archive is searched, in order.
const CODE_KEYS: &[&str] = &["mu", "codes"];
const FACTOR_KEYS: &[&str] = &["factors", "latents_classes", "labels"];

impl Representation {
    /// Reads an npy file with a row of codes for each point, or an npz file. That holds `mu`, `codes`
    /// or only one array, and perhaps `logvar`, `logits` and `category_sizes`, as `lievae encode` writes them.
    ///
    /// `categories` has the sizes of the variables in `logits`. If it is empty, they are the file's
    /// own `category_sizes`, or else one variable.
    ///
    /// # Errors
    /// [`Error::File`] if the file cannot be read, or is not such codes.
    pub fn read(path: &Path, categories: &[usize]) -> Result<Self, Error> {
        let read = || -> Result<Self, Cause> {
            let mut file = Arrays::open(path)?.ok_or(NOT_NUMPY)?;
            let mu = file.main(CODE_KEYS)?;
            let mut codes = Self::new(mu.width, mu.values)?;
            if let Some(logvar) = file.named("logvar")? {
                codes = codes.with_logvar(logvar.values)?;
            }
            let logits = file.named("logits")?.filter(|logits| logits.width > 0);
            Ok(match (logits, categories) {
                (None, []) => codes,
                (None, _) => Err("it has no `logits` to divide into categorical variables")?,
                (Some(logits), []) => {
                    let stored = file.named("category_sizes")?;
                    codes.sizes_assumed = stored.is_none();
                    let sizes = stored.map_or(vec![logits.width], |sizes| {
                        sizes.values.iter().map(|&size| size as usize).collect()
                    });
                    codes.with_logits(&logits.values, &sizes)?
                }
                (Some(logits), _) => codes.with_logits(&logits.values, categories)?,
            })
        };
        read().map_err(Error::at(path))
    }
}

const NOT_NUMPY: &str = "it is not an npy or npz file; save the array with `numpy.save`";

/// Reads factors, as indices or values: an npy file with a row for each point, an npz file that holds
/// `factors`, `latents_classes`, `labels` or only one array, or any other data set that has labels.
///
/// # Errors
/// [`Error::File`] or [`Error::Data`] if the file cannot be read, or holds no such factors.
pub fn read_factors(path: &Path) -> Result<Factors, Error> {
    let in_data = || {
        let factors = data::factors_of(path)?;
        factors.ok_or("it has no labels").map_err(Error::at(path))
    };
    if path
        .extension()
        .is_some_and(|end| end.eq_ignore_ascii_case("csv"))
    {
        return Err(Error::at(path)(
            "a table is read with its images; put it beside them, and name those in its place",
        ));
    }
    let Some(mut file) = Arrays::open(path).map_err(Error::at(path))? else {
        return in_data();
    };
    match file.main(FACTOR_KEYS) {
        Ok(table) => factors_from_values(table.width, &table.values).map_err(Error::at(path)),
        // Pictures in a zip, or images with labels under another name.
        Err(cause) if matches!(file, Arrays::Npz(_)) => in_data().or(Err(Error::at(path)(cause))),
        Err(cause) => Err(Error::at(path)(cause)),
    }
}

/// Factors from a row of `width` indices or values for each point. They are named `factor_0`, …, and
/// indexed by rank. Fractions that differ by less than a millionth of their factor's range are one value.
///
/// # Errors
/// [`Error::Input`] for NaN or infinity; [`Error::Data`] unless the rows are whole.
pub fn factors_from_values(width: usize, values: &[f64]) -> Result<Factors, Error> {
    if width == 0 || !values.len().is_multiple_of(width) {
        let problem = format!(
            "{} values are not whole rows of {width} factors",
            values.len()
        );
        return Err(data::Error::Invalid(problem).into());
    }
    within("factors", values, width, f64::MIN..f64::MAX)?;
    Ok(data::of_values("factor", width, values))
}

enum Arrays {
    Npy(BufReader<File>),
    Npz(ZipArchive<BufReader<File>>),
}

/// A row of numbers for each point.
struct Table {
    width: usize,
    values: Vec<f64>,
}

impl Arrays {
    /// `None` if it is something else, as told by its first bytes.
    fn open(path: &Path) -> Result<Option<Self>, Cause> {
        if path.is_dir() {
            return Ok(None);
        }
        let mut file = BufReader::new(File::open(path)?);
        Ok(match file.fill_buf()? {
            [0x93, b'N', ..] => Some(Self::Npy(file)),
            [b'P', b'K', ..] => Some(Self::Npz(ZipArchive::new(file)?)),
            _ => None,
        })
    }

    /// The first of `keys`, or the only array.
    fn main(&mut self, keys: &[&str]) -> Result<Table, Cause> {
        for key in keys {
            if let Some(table) = self.named(key)? {
                return table.filled();
            }
        }
        match self {
            Self::Npy(file) => Table::read(file)?.filled(),
            Self::Npz(zip) if zip.len() == 1 => Table::read(zip.by_index(0)?)?.filled(),
            Self::Npz(zip) => {
                let names: Vec<_> = zip.file_names().flatten().take(10).collect();
                if names.iter().any(|name| name.ends_with("data.pkl")) {
                    Err(NOT_NUMPY)?
                }
                Err(format!(
                    "it has no array with a name among {keys:?}; its members include {names:?}"
                ))?
            }
        }
    }

    fn named(&mut self, key: &str) -> Result<Option<Table>, Cause> {
        let Self::Npz(zip) = self else {
            return Ok(None);
        };
        let member = zip.index_for_name(&format!("{key}.npy"));
        member
            .map(|index| Table::read(zip.by_index(index)?))
            .transpose()
    }
}

impl Table {
    fn read(mut stream: impl Read) -> Result<Self, Cause> {
        let (header, _) = data::npy_header(&mut stream).map_err(|cause| match cause {
            data::Cause::PixelType(kind) => format!("the array holds {kind}, and not real numbers"),
            other => other.to_string(),
        })?;
        let shape = &header.dims;
        // Axes of size 1, as a convolutional encoder leaves them, change nothing.
        let wide: Vec<_> = shape.iter().skip(1).filter(|&&size| size != 1).collect();
        let width = match (shape.first(), &wide[..]) {
            (Some(_), []) => 1,
            (Some(_), &[&width]) => width as usize,
            _ => Err(format!(
                "the array has the shape {shape:?}, which is not a row of numbers for each point"
            ))?,
        };
        let values = header.table(stream)?;
        Ok(Self { width, values })
    }

    fn filled(self) -> Result<Self, Cause> {
        if self.values.is_empty() {
            Err("the array is empty")?
        }
        Ok(self)
    }
}
