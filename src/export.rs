//! Results as files that other tools read: NumPy's npz, and CSV.

use std::io::{self, Seek, Write};
use std::path::Path;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;

use serde_json::Value;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::data::{Dataset, Number, start_array, write_strings};
use crate::files::{write_atomically, write_bytes};
use crate::{Error, Inference};

/// The reconstructions that are decoded at once.
const CHUNK: usize = 256;

impl Inference {
    /// Writes `mu`, `logvar` and `logits` of every image, in order, to an npz file. With
    /// `reconstruct` it adds `reconstruction`: N×H×W×C in [0, 1], from μ and the likeliest categories.
    /// The `logits` of a model with no discrete code are N×0. For picture files, `files` has each path.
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
            let disk = file.try_clone().map_err(Error::at(path))?;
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
            write_file_names(&mut zip, data).map_err(Error::at(path))?;
            if reconstruct {
                let chunks = (0..count).step_by(CHUNK).map(|start| {
                    let rows = start..count.min(start + CHUNK);
                    let images =
                        self.decode(&codes.mu.rows(rows.clone()), &codes.logits.rows(rows));
                    images.map(|images| images.data)
                });
                let shape = data.shape().batch(count);
                // Each chunk goes to the disk while the next is decoded.
                alongside(chunks, |chunks| {
                    let sync = || disk.sync_data().map_err(Error::at(path));
                    let chunks = chunks.into_iter().map(|chunk| sync().and(chunk));
                    write_array(&mut zip, "reconstruction", &shape, chunks, path)
                })?;
            }
            zip.finish().map(drop).map_err(Error::at(path))
        })
    }
}

/// Makes `items` here, while another thread takes them, until that returns.
fn alongside<T: Send, R: Send>(
    mut items: impl Iterator<Item = T>,
    take: impl FnOnce(Receiver<T>) -> R + Send,
) -> R {
    thread::scope(|scope| {
        let (sender, receiver) = sync_channel(0);
        let taker = scope.spawn(move || take(receiver));
        items.all(|item| sender.send(item).is_ok());
        drop(sender);
        taker.join().expect("writing does not panic")
    })
}

/// Adds `files`, if the images are picture files.
fn write_file_names(zip: &mut ZipWriter<impl Write + Seek>, data: &dyn Dataset) -> io::Result<()> {
    let names: Option<Vec<_>> = (0..data.len()).map(|index| data.file_name(index)).collect();
    let names = names.filter(|names| !names.is_empty());
    names.map_or(Ok(()), |names| write_strings(zip, "files", &names))
}

/// Adds an array to an npz file, from its elements in pieces.
pub(crate) fn write_array<T: Number>(
    zip: &mut ZipWriter<impl Write + Seek>,
    name: &str,
    shape: &[usize],
    chunks: impl IntoIterator<Item = Result<Vec<T>, Error>>,
    path: &Path,
) -> Result<(), Error> {
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    start_array::<T>(zip, name, shape, options).map_err(Error::at(path))?;
    chunks.into_iter().try_for_each(|chunk| {
        let written = zip.write_all(bytemuck::cast_slice(&chunk?));
        written.map_err(Error::at(path))
    })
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
