//! Codes and factors from NumPy's files, of any type of number and in either order.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use npyz::half::f16;
use npyz::{DType, NpyFile, NpyHeader, Order, TypeChar};
use num_traits::AsPrimitive;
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
    /// or only one array, and perhaps `logvar` and `logits`, as `lievae encode` writes them.
    ///
    /// `categories` has the sizes of the variables in `logits`. If it is empty, they are one variable.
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
                (Some(logits), []) => codes.with_logits(&logits.values, &[logits.width])?,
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
    let read = || -> Result<Option<Factors>, Cause> {
        let Some(mut file) = Arrays::open(path)? else {
            return Ok(None);
        };
        let table = file.main(FACTOR_KEYS)?;
        Ok(Some(factors_from_values(table.width, &table.values)?))
    };
    let in_data = || {
        let factors = data::open(path)?.factors().cloned();
        factors.ok_or("it has no labels").map_err(Error::at(path))
    };
    read().map_err(Error::at(path))?.map_or_else(in_data, Ok)
}

/// Factors from a row of `width` indices or values for each point. They are named `factor_0`, …, and
/// indexed by rank. Fractions that differ by less than a millionth of their factor's range are one value.
///
/// # Errors
/// [`Error::Input`] for NaN or infinity; [`Error::Data`] unless the rows are whole.
pub fn factors_from_values(width: usize, values: &[f64]) -> Result<Factors, Error> {
    within("factors", values, width.max(1), f64::MIN..f64::MAX)?;
    let levels_of = |column| {
        let mut levels: Vec<f64> = values.iter().skip(column).step_by(width).copied().collect();
        levels.sort_unstable_by(f64::total_cmp);
        let rounding = match levels[..] {
            [first, .., last] if levels.iter().any(|x| x.fract() != 0.0) => 1e-6 * (last - first),
            _ => 0.0,
        };
        levels.dedup_by(|next, kept| *next - *kept <= rounding);
        levels
    };
    let levels: Vec<_> = (0..width).map(levels_of).collect();
    let named: Vec<_> = (0..width)
        .map(|k| (format!("factor_{k}"), levels[k].len()))
        .collect();
    let ranks = values
        .iter()
        .zip(levels.iter().cycle())
        .map(|(value, levels)| levels.partition_point(|level| level <= value) - 1);
    Ok(Factors::table(&named, ranks.collect())?)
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
        let header = NpyHeader::from_reader(&mut stream)?;
        let shape = header.shape().to_vec();
        // Axes of size 1, as a convolutional encoder leaves them, change nothing.
        let wide: Vec<_> = shape.iter().skip(1).filter(|&&size| size != 1).collect();
        let (rows, width) = match (shape.first(), &wide[..]) {
            (Some(&rows), []) => (rows as usize, 1),
            (Some(&rows), &[&width]) => (rows as usize, width as usize),
            _ => Err(format!(
                "the array has the shape {shape:?}, which is not a row of numbers for each point"
            ))?,
        };
        let decode = decoder(&header.dtype()).ok_or_else(|| {
            let kind = header.dtype().descr();
            format!("the array holds {kind}, and not real numbers")
        })?;
        // Reading to the end verifies an archive's checksum, and trusts no size in the header.
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes)?;
        let order = header.order();
        let mut values = decode(NpyFile::with_header(header, &bytes))
            .map_err(|error| format!("it is truncated or damaged ({error})"))?;
        if order == Order::Fortran {
            values = (0..values.len())
                .map(|i| values[i % width * rows + i / width])
                .collect();
        }
        Ok(Self { width, values })
    }

    fn filled(self) -> Result<Self, Cause> {
        if self.values.is_empty() {
            Err("the array is empty")?
        }
        Ok(self)
    }
}

type Decoder = fn(NpyFile<&[u8]>) -> Result<Vec<f64>, Cause>;

fn decoder(dtype: &DType) -> Option<Decoder> {
    fn each<T: npyz::Deserialize>(
        array: NpyFile<&[u8]>,
        number: fn(T) -> f64,
    ) -> Result<Vec<f64>, Cause> {
        array.data()?.map(|item| Ok(number(item?))).collect()
    }
    let DType::Plain(kind) = dtype else {
        return None;
    };
    Some(match (kind.type_char(), kind.size_field()) {
        (TypeChar::Bool, 1) => |array| each::<bool>(array, f64::from),
        (TypeChar::Float, 2) => |array| each(array, f16::to_f64),
        (TypeChar::Float, 4) => |array| each(array, f32::as_),
        (TypeChar::Float, 8) => |array| each(array, f64::as_),
        (TypeChar::Int, 1) => |array| each(array, i8::as_),
        (TypeChar::Int, 2) => |array| each(array, i16::as_),
        (TypeChar::Int, 4) => |array| each(array, i32::as_),
        (TypeChar::Int, 8) => |array| each(array, i64::as_),
        (TypeChar::Uint, 1) => |array| each(array, u8::as_),
        (TypeChar::Uint, 2) => |array| each(array, u16::as_),
        (TypeChar::Uint, 4) => |array| each(array, u32::as_),
        (TypeChar::Uint, 8) => |array| each(array, u64::as_),
        _ => return None,
    })
}
