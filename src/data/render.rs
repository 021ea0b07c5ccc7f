//! Writes the built-in sets in the layouts of the official files.

use std::f64::consts::TAU;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use flate2::{Compression, write::ZlibEncoder};
use rayon::prelude::*;
use rust_hdf5::H5File;
use zip::write::SimpleFileOptions;

use super::formats::steps;
use super::progress::Progress;
use super::{DSprites, Dataset, Error, Shapes3d, read_batch, shapes3d, subset};
use crate::settings::Renderer;

/// What such a file says of itself: in HDF5 under [`ATTRIBUTE`], and in npz as the comment.
pub(super) const MARK: &str = "Look-alikes rendered by lievae, not the official images";
pub(super) const ATTRIBUTE: &str = "origin";

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// A set as its official files hold it.
struct Official {
    data: Box<dyn Dataset>,
    indices: Vec<usize>,
    key: &'static str,
    dims: Vec<u64>,
    /// The images, rows and columns of an HDF5 chunk, which has one channel.
    chunk: [usize; 3],
    /// What each pixel is masked with: dSprites' are 0 or 1.
    mask: u8,
    /// Tables of six columns: the name in HDF5, whether they are integers, and the values.
    tables: Vec<(&'static str, bool, Vec<f64>)>,
    progress: Progress,
}

/// Writes a built-in set with its labels, as HDF5 (`.h5`, `.hdf5`) or `.npz`, and returns the number
/// of images: all of them, or `count` drawn from all over the grid. The file says that they are
/// look-alikes. dSprites' pickled `metadata` is not written.
///
/// # Errors
/// [`Error::Write`] if the name has another ending, or the file exists or cannot be written.
pub fn render(set: Renderer, path: &Path, count: Option<usize>) -> Result<usize, Error> {
    let write = || -> Result<usize, Failure> {
        let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
        let write = match ending.to_str() {
            _ if path.exists() => return Err("it exists already".into()),
            _ if count == Some(0) => return Err("it would have no images".into()),
            Some("h5" | "hdf5") => Official::write_hdf5,
            Some("npz") => Official::write_npz,
            _ => return Err("its name must end in .h5, .hdf5 or .npz".into()),
        };
        let official = Official::new(
            set,
            count,
            Progress::new(format!("Rendering {}", path.display()), false),
        );
        let folder = path.parent().unwrap_or(path);
        std::fs::create_dir_all(folder)?;
        let draft = tempfile::Builder::new()
            .make_in(folder, |draft| File::create_new(draft))?
            .into_temp_path();
        write(&official, &draft)?;
        draft.persist_noclobber(path)?;
        Ok(official.indices.len())
    };
    write().map_err(|cause| Error::Write {
        path: path.into(),
        cause,
    })
}

impl Official {
    fn new(set: Renderer, count: Option<usize>, progress: Progress) -> Self {
        let (data, key, chunk, mask): (Box<dyn Dataset>, _, _, _) = match set {
            Renderer::Shapes3d => (Box::new(Shapes3d::new()), "images", [15_000, 4, 4], 255),
            Renderer::DSprites => (Box::new(DSprites::new()), "imgs", [23_040, 2, 4], 1),
        };
        let indices = subset::draw(data.len(), count.unwrap_or(data.len())).0;
        let factors = data.factors().expect("a built-in set has factors");
        let table = |lead: &[f64], ranges: &[(f64, f64)]| {
            let row = |&image: &usize| {
                let axes = factors
                    .of(image)
                    .into_iter()
                    .zip(factors.sizes())
                    .zip(ranges);
                let values = axes.map(|((index, size), (first, last))| {
                    first + (last - first) * index as f64 / (size - 1) as f64
                });
                lead.iter().copied().chain(values)
            };
            indices.iter().flat_map(row).collect()
        };
        let mut dims = Vec::from(data.shape().batch(indices.len()).map(|size| size as u64));
        let tables = match set {
            Renderer::Shapes3d => vec![("labels", false, table(&[], &shapes3d::RANGES))],
            Renderer::DSprites => {
                dims.pop();
                let classes =
                    Vec::from_iter(factors.sizes().iter().map(|&size| (0.0, (size - 1) as f64)));
                let values = [(1.0, 3.0), (0.5, 1.0), (0.0, TAU), (0.0, 1.0), (0.0, 1.0)];
                vec![
                    ("latents/classes", true, table(&[0.0], &classes)),
                    ("latents/values", false, table(&[1.0], &values)),
                ]
            }
        };
        progress.start(0, indices.len() as u64);
        Self {
            data,
            indices,
            key,
            dims,
            chunk,
            mask,
            tables,
            progress,
        }
    }

    /// Hands `write` the first index and the pixels of each `depth` images.
    fn slabs(
        &self,
        depth: usize,
        mut write: impl FnMut(usize, &[u8]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let mut pixels = Vec::new();
        steps(self.indices.len(), depth).try_for_each(|slab| {
            pixels.resize(slab.len() * self.data.shape().bytes(), 0);
            read_batch(&*self.data, &self.indices[slab.clone()], &mut pixels);
            pixels.iter_mut().for_each(|pixel| *pixel &= self.mask);
            self.progress.advance(slab.len());
            write(slab.start, &pixels)
        })
    }

    fn write_hdf5(&self, path: &Path) -> Result<(), Failure> {
        let file = H5File::options().best_effort_locking().create(path)?;
        file.set_attr_string(ATTRIBUTE, MARK)?;
        let (shape, rank, [depth, rows, columns]) =
            (self.data.shape(), self.dims.len(), self.chunk);
        let depth = depth.min(self.indices.len());
        let chunk = [depth, rows, columns, 1].map(|extent| extent as u64);
        let images = file
            .new_dataset::<u8>()
            .shape(&self.dims)
            .chunk(&chunk[..rank])
            .deflate(4)
            .create(self.key)?;
        let places = (0..shape.height / rows).flat_map(|y| {
            (0..shape.width / columns)
                .flat_map(move |x| (0..shape.channels).map(move |c| [y, x, c]))
        });
        let places = Vec::from_iter(places);
        self.slabs(depth, |first, pixels| {
            let compress = |&[y, x, c]: &[usize; 3]| {
                let offset = |i: usize| {
                    ((y * rows + i / columns) * shape.width + x * columns + i % columns)
                        * shape.channels
                        + c
                };
                let offsets = Vec::from_iter((0..rows * columns).map(offset));
                let mut patch = vec![0; depth * offsets.len()];
                for (part, image) in patch
                    .chunks_exact_mut(offsets.len())
                    .zip(pixels.chunks_exact(shape.bytes()))
                {
                    part.iter_mut()
                        .zip(&offsets)
                        .for_each(|(value, &offset)| *value = image[offset]);
                }
                let mut encoder = ZlibEncoder::new(Vec::new(), Compression::new(4));
                encoder.write_all(&patch)?;
                encoder.finish()
            };
            let chunks: Vec<_> = places.par_iter().map(compress).collect::<Result<_, _>>()?;
            for (&[y, x, c], bytes) in places.iter().zip(chunks) {
                images.write_chunk_raw_at(
                    &[first / depth, y, x, c].map(|k| k as u64)[..rank],
                    &bytes,
                    0,
                )?;
            }
            Ok(())
        })?;
        if self.tables.len() > 1 {
            file.create_group("latents")?;
        }
        for (name, whole, values) in &self.tables {
            let dims = [self.dims[0], 6];
            if *whole {
                let values = Vec::from_iter(values.iter().map(|value| value.round() as i64));
                file.new_dataset::<i64>()
                    .shape(dims)
                    .create(name)?
                    .write_raw(&values)?;
            } else {
                file.new_dataset::<f64>()
                    .shape(dims)
                    .create(name)?
                    .write_raw(values)?;
            }
        }
        Ok(file.close()?)
    }

    fn write_npz(&self, path: &Path) -> Result<(), Failure> {
        let mut zip = zip::ZipWriter::new(BufWriter::new(File::create(path)?));
        zip.set_comment(MARK)?;
        let start = |zip: &mut zip::ZipWriter<_>,
                     name: &str,
                     descr: &str,
                     dims: &[u64]|
         -> Result<(), Failure> {
            let options = SimpleFileOptions::default()
                .large_file(true)
                .compression_level(Some(4));
            zip.start_file(format!("{}.npy", name.replace('/', "_")), options)?;
            let shape = Vec::from_iter(dims.iter().map(u64::to_string)).join(", ");
            let header =
                format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({shape}), }}");
            zip.write_all(b"\x93NUMPY\x01\0\x76\0")?;
            Ok(writeln!(zip, "{header:117}")?)
        };
        start(&mut zip, self.key, "|u1", &self.dims)?;
        self.slabs(1024, |_, pixels| Ok(zip.write_all(pixels)?))?;
        for (name, whole, values) in &self.tables {
            start(
                &mut zip,
                name,
                if *whole { "<i8" } else { "<f8" },
                &[self.dims[0], 6],
            )?;
            let bytes = |value: &f64| {
                if *whole {
                    (value.round() as i64).to_le_bytes()
                } else {
                    value.to_le_bytes()
                }
            };
            zip.write_all(&Vec::from_iter(values.iter().flat_map(bytes)))?;
        }
        Ok(zip.finish()?.into_inner()?.sync_all()?)
    }
}
