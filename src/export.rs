//! Codes and reconstructions as a NumPy npz file.

use std::io::{self, Seek, Write};
use std::path::Path;

use lievae_backend::Array;
use npyz::WriterBuilder;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::data::Dataset;
use crate::run::write_atomically;
use crate::{Error, Inference};

/// The reconstructions in memory at once.
const CHUNK: usize = 256;

impl Inference {
    /// Writes `mu`, `logvar` and `logits` of every image, in order, to an npz file. With
    /// `reconstruct` it adds `reconstruction`: N×H×W×C in [0, 1], from μ and the likeliest categories.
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
                write_array(
                    &mut zip,
                    name,
                    &array.shape,
                    [Ok(array.clone())].into_iter(),
                    path,
                )?;
            }
            if reconstruct {
                let chunks = (0..count).step_by(CHUNK).map(|start| {
                    let rows = start..count.min(start + CHUNK);
                    self.decode(&codes.mu.rows(rows.clone()), &codes.logits.rows(rows))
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

fn write_array(
    zip: &mut ZipWriter<impl Write + Seek>,
    name: &str,
    shape: &[usize],
    chunks: impl Iterator<Item = Result<Array, Error>>,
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
        npy.extend(chunk?.data).map_err(Error::at(path))?;
    }
    npy.finish().map_err(Error::at(path))
}
