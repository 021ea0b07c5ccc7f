//! The Fréchet Inception distance (Heusel et al., 2017).

mod convolution;
mod frechet;
mod inception;
mod maps;
mod network;
mod winograd;

use std::ops::{Deref, Range};
use std::path::Path;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use lievae_backend::Array;

pub use frechet::Moments;
pub use inception::{Inception, Provenance};
pub use network::Variant;

use super::draws::points;
use super::{Evaluation, Options};
use crate::Error;
use crate::data::{self, Cache, Cause, Dataset, Pictures, Size, read_batch};

/// The batches that each thread gets of the images in memory at once.
const BATCHES: usize = 16;

/// The FID between two sets of images, which may differ in size and number. Of the options, it reads
/// `seed`, `fid_images` and `fid_weights`. On a terminal, it shows its progress.
///
/// # Errors
/// Those of [`Inception::open`] or [`Inception::standard`]; [`Error::Input`] if a side has fewer than
/// two images.
pub fn compare(
    first: &dyn Dataset,
    second: &dyn Dataset,
    options: &Options,
) -> Result<Evaluation, Error> {
    let sides = [first, second].map(|data| Images::of(data, drawn(data.len(), options)));
    between(
        sides,
        first.len().max(second.len()),
        options,
        Evaluation::default(),
    )
}

/// [`compare`] for two files or folders, which are read with `reading`. Under [`Size::Stored`], the
/// default, each picture goes from its own size straight to Inception's, as in published FID.
///
/// # Errors
/// Those of [`compare`] and [`Cache::open_with`].
pub fn compare_files(
    paths: [&Path; 2],
    reading: &data::Options,
    options: &Options,
) -> Result<Evaluation, Error> {
    reading
        .check()
        .map_err(|problem| data::Error::Invalid(problem.into()))?;
    let (mut result, mut most) = (Evaluation::default(), 0);
    let mut open = |path: &Path| -> Result<Images, Error> {
        let mut note = |note: &String| result.note(format!("{}: {note}", path.display()));
        let own_sizes = reading.image_size == Size::Stored;
        if own_sizes && let Some(pictures) = Pictures::open(path)? {
            pictures.note.iter().for_each(note);
            most = most.max(pictures.count());
            let indices = drawn(pictures.count(), options);
            return Ok(Images {
                count: indices.len(),
                features: Box::new(move |inception, rows| {
                    inception
                        .features_of(&indices[rows], |&index| Ok(pictures.read(index, reading)?))
                }),
            });
        }
        let data = Cache::user()?.open_with(path, reading)?;
        // The cache holds one size, which for pictures need not be theirs.
        if own_sizes && data.file_name(0).is_some() {
            Err(data::Error::File {
                path: path.into(),
                cause: Cause::Unpack,
            })?;
        }
        data.notes().iter().for_each(&mut note);
        let description = data.description();
        if !path.ends_with(&description) {
            note(&format!("Read as {description}"));
        }
        most = most.max(data.len());
        let indices = drawn(data.len(), options);
        Ok(Images::of(data, indices))
    };
    let sides = [open(paths[0])?, open(paths[1])?];
    between(sides, most, options, result)
}

fn drawn(count: usize, options: &Options) -> Vec<usize> {
    points(count, options.fid_images, options.seed)
}

/// `most` is the number of images in the larger of the sets that `sides` were drawn from.
fn between(
    sides: [Images; 2],
    most: usize,
    options: &Options,
    mut result: Evaluation,
) -> Result<Evaluation, Error> {
    add(&network(options)?, sides, &mut result)?;
    if most > options.fid_images {
        result.note(format!(
            "`fid` is of a random {} images of {most}; --fid-images sets that limit.",
            options.fid_images
        ));
    }
    result.finish()
}

pub(super) fn network(options: &Options) -> Result<Inception, Error> {
    (options.fid_weights.as_deref()).map_or_else(Inception::standard, Inception::open)
}

/// Gives the features of a range of images.
type Features<'a> = Box<dyn FnMut(&Inception, Range<usize>) -> Result<Array, Error> + 'a>;

/// One side of the distance.
pub(super) struct Images<'a> {
    pub count: usize,
    pub features: Features<'a>,
}

impl<'a> Images<'a> {
    pub fn of<'d>(data: impl Deref<Target = dyn Dataset + 'd> + 'a, indices: Vec<usize>) -> Self {
        Self {
            count: indices.len(),
            features: Box::new(move |inception, rows| {
                let mut pixels = vec![0; rows.len() * data.shape().bytes()];
                read_batch(&*data, &indices[rows], &mut pixels);
                inception.features(&pixels, data.shape())
            }),
        }
    }
}

pub(super) fn add(
    inception: &Inception,
    sides: [Images; 2],
    result: &mut Evaluation,
) -> Result<(), Error> {
    let counts = sides.each_ref().map(|side| side.count);
    let fewest = counts[0].min(counts[1]);
    if fewest < 2 {
        result.note("`fid` is left out: a covariance needs two images or more on each side.");
        return Ok(());
    }
    let style = ProgressStyle::with_template("FID {wide_bar} {pos}/{len} images, {eta} left");
    let bar = ProgressBar::new((counts[0] + counts[1]) as u64)
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear);
    let chunk = BATCHES * inception::BATCH * rayon::current_num_threads();
    let mut moments = [Moments::default(), Moments::default()];
    for (mut side, moments) in sides.into_iter().zip(&mut moments) {
        for start in (0..side.count).step_by(chunk) {
            let count = chunk.min(side.count - start);
            moments.add(&(side.features)(inception, start..start + count)?)?;
            bar.inc(count as u64);
        }
    }
    result.record("fid", moments[0].distance(&moments[1])?);

    let weights = inception.provenance();
    result.note(match weights.variant {
        Variant::Torchvision => format!(
            "`fid` is not comparable with published FID: {} is torchvision's variant of Inception, and not pytorch-fid's.",
            weights.name
        ),
        Variant::PytorchFid => format!(
            "`fid` is comparable with published FID only if {} was converted from pt_inception-2015-12-05-6726825d.pth, \
             which is not checked, and the numbers of images agree.",
            weights.name
        ),
    });
    if fewest <= network::FEATURES {
        result.note(format!(
            "`fid` has only {fewest} images on a side, too few for the covariance of {} features. It is biased \
             upward, and not comparable with an FID of another number of images.",
            network::FEATURES
        ));
    }
    (result.fid_images, result.fid_weights) = (Some(counts), Some(weights.clone()));
    Ok(())
}
