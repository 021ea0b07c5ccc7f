//! The commutator-induced uncertainty of single images.

use lievae_backend::Array;
use serde::Serialize;

use super::plans::Seen;
use super::statistics::{spearman, spearman_advantage};
use super::{Diagnosis, Estimate, Latent};
use crate::data::Dataset;
use crate::export::Table;
use crate::words::count;
use crate::{Error, Inference};

/// One image, at the mean of its posterior and its likeliest categories. No noise is involved.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ImageScore {
    /// Its index in the data.
    pub index: usize,
    /// Its commutator-induced uncertainty: the root mean square of Δ over the decoded pairs.
    pub uncertainty: f64,
    /// The mean of σ² over the active latents, or over all if none is.
    pub posterior_variance: f64,
    /// The squared error of its reconstruction, summed over pixels.
    pub reconstruction_error: f64,
}

impl ImageScore {
    /// The columns of a table of images.
    pub(crate) const COLUMNS: &str = "index uncertainty posterior_variance reconstruction_error";

    /// A row for each, which ends with its `file` if the images are picture files.
    pub(crate) fn table(scores: &[Self], data: &dyn Dataset) -> Table {
        let mut table = Table::new(Self::COLUMNS, scores);
        let files = || scores.iter().map(|score| data.file_name(score.index));
        if files().any(|file| file.is_some()) {
            table.columns.push("file".into());
            let rows = table.rows.iter_mut().zip(files());
            rows.for_each(|(row, file)| row.push(file.into()));
        }
        table
    }

    /// The uncertainty, the posterior variance and the reconstruction error of each.
    pub(crate) fn columns(scores: &[Self]) -> [Vec<f64>; 3] {
        let own = |s: &Self| [s.uncertainty, s.posterior_variance, s.reconstruction_error];
        [0, 1, 2].map(|k| scores.iter().map(|score| own(score)[k]).collect())
    }
}

/// Where in each of some images the order of the latents matters.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Uncertainty {
    /// The numbers of each image.
    pub scores: Vec<ImageScore>,
    /// N×H×W: the root mean square, over the decoded pairs, of the distance between the two orders
    /// at each pixel. The norm of a map is its image's `uncertainty`.
    pub maps: Array,
}

/// Spearman's correlation of two scores with the reconstruction error. It is `None` for a score
/// that is the same on every image.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Ranking {
    /// The number of images.
    pub images: usize,
    /// That of the commutator-induced uncertainty.
    pub uncertainty: Option<Estimate>,
    /// That of the posterior variance.
    pub posterior_variance: Option<Estimate>,
    /// The first less the second. Its error allows for their sharing the images.
    pub advantage: Option<Estimate>,
}

impl Ranking {
    pub(super) fn of(scores: &[ImageScore]) -> Self {
        let [uncertainty, variance, error] = ImageScore::columns(scores);
        Self {
            images: scores.len(),
            uncertainty: spearman(&uncertainty, &error),
            posterior_variance: spearman(&variance, &error),
            advantage: spearman_advantage([&uncertainty, &variance], &error),
        }
    }

    pub(crate) fn words(&self) -> Option<String> {
        let (ours, variance) = (self.uncertainty?, self.posterior_variance?);
        let advantage = self.advantage.filter(|advantage| advantage.se.is_some())?;
        let verdict = if advantage.clearly_positive() {
            "better than"
        } else if advantage.clearly_negative() {
            "worse than"
        } else {
            "neither clearly better nor worse than"
        };
        Some(format!(
            "An image's commutator-induced uncertainty ranks its reconstruction error {verdict} \
             the posterior variance does: Spearman's ρ is {ours} against {variance}, on {}.",
            count(self.images as u64, "image")
        ))
    }
}

/// Gathers the scores of images. Their variances wait until it is known which latents are active.
#[derive(Default)]
pub(super) struct Scorer {
    scores: Vec<ImageScore>,
    logvar: Vec<f32>,
}

impl Scorer {
    /// Turns the images' squared distances, summed over some pairs, into their maps.
    pub fn add(
        &mut self,
        indices: &[usize],
        seen: &Seen,
        mut squares: Vec<f32>,
        pairs: usize,
    ) -> Result<Vec<f32>, Error> {
        let pixels = squares.len() / indices.len();
        for (row, map) in squares.chunks_mut(pixels).enumerate() {
            let sum: f64 = map.iter().map(|&x| f64::from(x)).sum();
            if !(sum + f64::from(seen.error.data[row])).is_finite() {
                return Err(Error::Input(format!(
                    "Δ or the reconstruction of image {} is NaN or past the range of f32",
                    indices[row]
                )));
            }
            map.iter_mut().for_each(|x| *x = (*x / pairs as f32).sqrt());
            self.logvar.extend(seen.logvar.row(row));
            self.scores.push(ImageScore {
                index: indices[row],
                uncertainty: (sum / pairs as f64).sqrt(),
                posterior_variance: 0.0,
                reconstruction_error: seen.error.data[row].into(),
            });
        }
        Ok(squares)
    }

    pub fn finish(&self, latents: &[Latent]) -> Vec<ImageScore> {
        let none = latents.iter().all(|latent| latent.collapsed);
        let active: Vec<_> = latents.iter().filter(|l| none || !l.collapsed).collect();
        let finished = |(score, logvar): (&ImageScore, &[f32])| {
            let variances = active.iter().map(|l| f64::from(logvar[l.index]).exp());
            ImageScore {
                posterior_variance: crate::pairs::mean(variances),
                ..*score
            }
        };
        let rows = self.logvar.chunks(latents.len());
        self.scores.iter().zip(rows).map(finished).collect()
    }
}

impl Inference {
    /// The uncertainty of the images at `indices`, in that order. The `diagnosis`, which may be of
    /// other images, says which pairs are decoded and which latents are active.
    ///
    /// # Errors
    /// Those of [`encode`](Self::encode); [`Error::Input`] if the model has no generators, the
    /// diagnosis has another number of latents, or a result is past f32's range.
    pub fn uncertainty(
        &mut self,
        data: &dyn Dataset,
        indices: &[usize],
        diagnosis: &Diagnosis,
    ) -> Result<Uncertainty, Error> {
        let mut maps = Vec::new();
        let scores = self.score(data, indices, diagnosis, |some| maps.extend(some))?;
        Ok(Uncertainty {
            scores,
            maps: Array::new(&data.shape().batch(indices.len())[..3], maps),
        })
    }

    /// As [`uncertainty`](Self::uncertainty), but hands over the maps a few at a time.
    pub(super) fn score(
        &mut self,
        data: &dyn Dataset,
        indices: &[usize],
        diagnosis: &Diagnosis,
        mut take_maps: impl FnMut(Vec<f32>),
    ) -> Result<Vec<ImageScore>, Error> {
        self.expect_images(data, indices)?;
        if self.generators()?.len() != diagnosis.latents.len() {
            return Err(Error::Input("the diagnosis is of another model".into()));
        }
        let decoded = diagnosis.pairs.iter().filter(|pair| !pair.screened_out);
        let pairs: Vec<_> = decoded.map(|pair| (pair.i, pair.j)).collect();
        let mut scorer = Scorer::default();
        for some in indices.chunks(self.images_at_once()) {
            let seen = self.see(data, some, None)?;
            let squares = self.deviations(&seen, &pairs, true)?.squares;
            take_maps(scorer.add(some, &seen, squares, pairs.len())?);
        }
        Ok(scorer.finish(&diagnosis.latents))
    }
}
