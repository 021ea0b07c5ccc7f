//! A diagnosis as files.

use std::fs;
use std::path::Path;

use zip::ZipWriter;

use super::survey::Survey;
use super::{Diagnosis, ImageScore, Options, Pair};
use crate::data::Dataset;
use crate::export::{Table, write_array};
use crate::files::write_atomically;
use crate::{Error, Inference};

impl Diagnosis {
    /// The files of [`Inference::diagnose_into`].
    pub const FILES: [&str; 3] = ["uncertainty.npz", "uncertainty.csv", "pairs.csv"];
}

impl Inference {
    /// As [`diagnose`](Self::diagnose), and writes into a folder, which is made if need be:
    /// `pairs.csv`; `uncertainty.csv`, with an [`ImageScore`] and any file name for each image measured;
    /// and `uncertainty.npz`, with those scores and the N×H×W array `map`. The maps are never all in memory.
    ///
    /// # Errors
    /// Those of [`diagnose`](Self::diagnose), after which earlier files are unchanged;
    /// [`Error::File`] if a file cannot be written.
    pub fn diagnose_into(
        &mut self,
        data: &dyn Dataset,
        options: &Options,
        folder: &Path,
    ) -> Result<Diagnosis, Error> {
        self.expect_images(data, &[])?;
        fs::create_dir_all(folder).map_err(Error::at(folder))?;
        let [npz, images, pairs] = Diagnosis::FILES.map(|name| folder.join(name));
        let diagnosis = write_atomically(&npz, |file| {
            let mut survey = Survey::new(self, data, options)?;
            let (indices, mut zip) = (survey.indices.clone(), ZipWriter::new(file));
            let shape = data.shape().batch(indices.len());
            write_array(&mut zip, "map", &shape[..3], survey.maps(&indices), &npz)?;
            let diagnosis = survey.finish()?;
            let indices = indices.iter().map(|&index| index as i64).collect();
            write_array(&mut zip, "index", &shape[..1], [Ok(indices)], &npz)?;
            let names = ImageScore::COLUMNS.split(' ').skip(1);
            for (name, values) in names.zip(ImageScore::columns(&diagnosis.scores)) {
                write_array(&mut zip, name, &shape[..1], [Ok(values)], &npz)?;
            }
            zip.finish().map_err(Error::at(&npz))?;
            Ok(diagnosis)
        })?;
        ImageScore::table(&diagnosis.scores, data).write(&images)?;
        Table::new(Pair::COLUMNS, &diagnosis.pairs).write(&pairs)?;
        Ok(diagnosis)
    }
}
