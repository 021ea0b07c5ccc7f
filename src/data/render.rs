//! Writes the built-in sets in the layouts of the official files.

use std::f64::consts::TAU;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use flate2::{Compression, write::ZlibEncoder};
use rayon::prelude::*;
use rust_hdf5::H5File;
use serde::{Deserialize, Serialize};
use zip::write::SimpleFileOptions;

use super::formats::{start_array, steps};
use super::progress::Progress;
use super::{DSprites, Dataset, Error, Shapes3d, read_batch, shapes3d, subset};

/// What such a file says of itself: in HDF5 under [`ATTRIBUTE`], and in npz as the comment.
pub(super) const MARK: &str = "Look-alikes rendered by lievae, not the official images";
pub(super) const ATTRIBUTE: &str = "origin";

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// The built-in data sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Renderer {
    /// [`Shapes3d`].
    #[serde(rename = "3dshapes")]
    Shapes3d,
    /// [`DSprites`].
    #[serde(rename = "dsprites")]
    DSprites,
}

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
    /// Each with its name in HDF5.
    tables: Vec<(&'static str, Table)>,
    progress: Progress,
}

/// Labels, in six columns.
enum Table {
    Whole(Vec<i64>),
    Real(Vec<f64>),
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
            Vec::from_iter(indices.iter().flat_map(row))
        };
        let mut dims = Vec::from(data.shape().batch(indices.len()).map(|size| size as u64));
        let tables = match set {
            Renderer::Shapes3d => vec![("labels", Table::Real(table(&[], &shapes3d::RANGES)))],
            Renderer::DSprites => {
                dims.pop();
                let classes =
                    Vec::from_iter(factors.sizes().iter().map(|&size| (0.0, (size - 1) as f64)));
                let values = [(1.0, 3.0), (0.5, 1.0), (0.0, TAU), (0.0, 1.0), (0.0, 1.0)];
                let classes = table(&[0.0], &classes).into_iter();
                let classes = classes.map(|index| index.round() as i64).collect();
                vec![
                    ("latents/classes", Table::Whole(classes)),
                    ("latents/values", Table::Real(table(&[1.0], &values))),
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
        // The chunks of a band of rows are filled together, so that each image is read in long runs.
        let (band, area) = (rows * shape.width * shape.channels, rows * columns);
        let across = 0..shape.width / columns;
        let places = Vec::from_iter(across.flat_map(|x| (0..shape.channels).map(move |c| [x, c])));
        let offsets = places.iter().flat_map(|&[x, c]| {
            let pixel = move |i: usize| i / columns * shape.width + x * columns + i % columns;
            (0..area).map(move |i| pixel(i) * shape.channels + c)
        });
        let offsets = Vec::from_iter(offsets);
        self.slabs(depth, |first, pixels| {
            let compress = |y: usize| {
                let mut patches = vec![vec![0; depth * area]; places.len()];
                for (k, image) in pixels.chunks_exact(shape.bytes()).enumerate() {
                    let band = &image[y * band..][..band];
                    for (patch, offsets) in patches.iter_mut().zip(offsets.chunks_exact(area)) {
                        let values = patch[k * area..].iter_mut().zip(offsets);
                        values.for_each(|(value, &offset)| *value = band[offset]);
                    }
                }
                let chunks = patches.into_par_iter().map(|patch| {
                    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::new(4));
                    encoder.write_all(&patch).and_then(|()| encoder.finish())
                });
                chunks.collect::<Result<Vec<_>, _>>()
            };
            let bands = (0..shape.height / rows).into_par_iter().map(compress);
            for (y, chunks) in bands.collect::<Vec<_>>().into_iter().enumerate() {
                for (&[x, c], bytes) in places.iter().zip(chunks?) {
                    let place = [first / depth, y, x, c].map(|k| k as u64);
                    images.write_chunk_raw_at(&place[..rank], &bytes, 0)?;
                }
            }
            Ok(())
        })?;
        if self.tables.len() > 1 {
            file.create_group("latents")?;
        }
        for (name, table) in &self.tables {
            let dims = [self.dims[0], 6];
            match table {
                Table::Whole(values) => {
                    (file.new_dataset::<i64>().shape(dims).create(name)?).write_raw(values)
                }
                Table::Real(values) => {
                    (file.new_dataset::<f64>().shape(dims).create(name)?).write_raw(values)
                }
            }?;
        }
        Ok(file.close()?)
    }

    fn write_npz(&self, path: &Path) -> Result<(), Failure> {
        let mut zip = zip::ZipWriter::new(BufWriter::new(File::create(path)?));
        zip.set_comment(MARK)?;
        let options = SimpleFileOptions::default().compression_level(Some(4));
        let dims = Vec::from_iter(self.dims.iter().map(|&size| size as usize));
        start_array::<u8>(&mut zip, self.key, &dims, options)?;
        self.slabs(1024, |_, pixels| Ok(zip.write_all(pixels)?))?;
        for (name, table) in &self.tables {
            let (name, dims) = (name.replace('/', "_"), [dims[0], 6]);
            let bytes = match table {
                Table::Whole(values) => start_array::<i64>(&mut zip, &name, &dims, options)
                    .map(|()| bytemuck::cast_slice(values)),
                Table::Real(values) => start_array::<f64>(&mut zip, &name, &dims, options)
                    .map(|()| bytemuck::cast_slice(values)),
            };
            zip.write_all(bytes?)?;
        }
        Ok(zip.finish()?.into_inner()?.sync_all()?)
    }
}
