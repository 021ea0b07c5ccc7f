//! Results as files that other tools read: NumPy's npz, and CSV.

use std::io::{self, Seek, Write};
use std::path::Path;

use npyz::WriterBuilder;
use serde_json::Value;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::data::Dataset;
use crate::run::{write_atomically, write_bytes};
use crate::{Error, Inference};

/// The reconstructions in memory at once.
const CHUNK: usize = 256;

impl Inference {
    /// Writes `mu`, `logvar` and `logits` of every image, in order, to an npz file. With
    /// `reconstruct` it adds `reconstruction`: N×H×W×C in [0, 1], from μ and the likeliest categories.
    /// The `logits` of a model with no discrete code are N×0.
    ///
    /// # Errors
    /// Those of [`encode`](Self::encode); [`Error::File`] if the file cannot be written, in which
    /// case any earlier one is unchanged.
    pub fn export(
        &mut self,
        data: &dyn Dataset,
        path: &Path,
        reconstruct: bool,
    ) -> Result<(), Error> {
        write_atomically(path, |file| {
            let count = data.len();
            let codes = self.encode(data, &(0..count).collect::<Vec<_>>())?;
            let mut zip = ZipWriter::new(file);
            for (name, array) in [
                ("mu", &codes.mu),
                ("logvar", &codes.logvar),
                ("logits", &codes.logits),
            ] {
                write_array(&mut zip, name, &array.shape, [Ok(array.data.clone())], path)?;
            }
            let sizes = self.about.settings.categories.iter().map(|&k| k as i64);
            let sizes = Vec::from_iter(sizes.filter(|_| !codes.logits.data.is_empty()));
            write_array(
                &mut zip,
                "category_sizes",
                &[sizes.len()],
                [Ok(sizes)],
                path,
            )?;
            if reconstruct {
                let chunks = (0..count).step_by(CHUNK).map(|start| {
                    let rows = start..count.min(start + CHUNK);
                    Ok(self
                        .decode(&codes.mu.rows(rows.clone()), &codes.logits.rows(rows))?
                        .data)
                });
                write_array(
                    &mut zip,
                    "reconstruction",
                    &data.shape().batch(count),
                    chunks,
                    path,
                )?;
            }
            zip.finish().map(drop).map_err(Error::at(path))
        })
    }
}

/// Adds an array to an npz file, from its elements in pieces.
pub(crate) fn write_array<T: npyz::AutoSerialize>(
    zip: &mut ZipWriter<impl Write + Seek>,
    name: &str,
    shape: &[usize],
    chunks: impl IntoIterator<Item = Result<Vec<T>, Error>>,
    path: &Path,
) -> Result<(), Error> {
    let options = SimpleFileOptions::default()
        .compression_method(CompressionMethod::Stored)
        .large_file(true);
    zip.start_file(format!("{name}.npy"), options)
        .map_err(Error::at(path))?;
    let shape: Vec<_> = shape.iter().map(|&size| size as u64).collect();
    let npy = npyz::WriteOptions::new()
        .default_dtype()
        .shape(&shape)
        .writer(io::BufWriter::new(zip));
    let mut npy = npy.begin_nd().map_err(Error::at(path))?;
    for chunk in chunks {
        npy.extend(chunk?).map_err(Error::at(path))?;
    }
    npy.finish().map_err(Error::at(path))
}

/// Rows of cells under named columns.
pub(crate) struct Table {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Value>>,
}

impl Table {
    /// From the columns' names, with spaces between, and records that are tuples in that order or
    /// structs with those fields.
    pub fn new(columns: &str, records: impl IntoIterator<Item = impl serde::Serialize>) -> Self {
        let columns: Vec<_> = columns.split_whitespace().map(String::from).collect();
        let row = |record| match serde_json::json!(record) {
            Value::Array(cells) => cells,
            mut object => columns.iter().map(|key| object[key].take()).collect(),
        };
        Self {
            rows: records.into_iter().map(row).collect(),
            columns,
        }
    }

    /// Writes CSV. Text that a spreadsheet would take for a formula gets a leading apostrophe.
    pub fn write(&self, path: &Path) -> Result<(), Error> {
        let cell = |value: &Value| match value {
            Value::Null => String::new(),
            Value::String(text) if text.starts_with(['=', '+', '-', '@', '\t', '\r']) => {
                format!("'{text}")
            }
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        let mut csv = csv::Writer::from_writer(Vec::new());
        csv.write_record(&self.columns).map_err(Error::at(path))?;
        for row in &self.rows {
            csv.write_record(row.iter().map(cell))
                .map_err(Error::at(path))?;
        }
        write_bytes(path, &csv.into_inner().map_err(Error::at(path))?)
    }
}
