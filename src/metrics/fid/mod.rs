//! The Fréchet Inception distance (Heusel et al., 2017).

mod convolution;
mod frechet;
mod inception;
mod maps;
mod network;
mod winograd;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub use frechet::Moments;
pub use inception::{Inception, Provenance};
pub use network::Variant;

use super::draws::points;
use super::{Evaluation, Options};
use crate::Error;
use crate::data::{Dataset, ImageShape, read_batch};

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
    let [a, b] = [first, second].map(|data| points(data.len(), options.fid_images, options.seed));
    let sides = [Images::of(first, &a), Images::of(second, &b)];
    let mut result = Evaluation::default();
    add(&network(options)?, sides, &mut result)?;
    let most = first.len().max(second.len());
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

/// Gives the pixels of so many images, from a start.
type Read<'a> = Box<dyn FnMut(usize, usize) -> Result<Vec<u8>, Error> + 'a>;

/// One side of the distance.
pub(super) struct Images<'a> {
    pub count: usize,
    pub shape: ImageShape,
    pub read: Read<'a>,
}

impl<'a> Images<'a> {
    pub fn of(data: &'a dyn Dataset, indices: &'a [usize]) -> Self {
        let read = |start: usize, count: usize| {
            let mut pixels = vec![0; count * data.shape().bytes()];
            read_batch(data, &indices[start..start + count], &mut pixels);
            Ok(pixels)
        };
        Self {
            count: indices.len(),
            shape: data.shape(),
            read: Box::new(read),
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
            moments.add(&inception.features(&(side.read)(start, count)?, side.shape)?)?;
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
