//! Takes images through every pair, and makes a [`Diagnosis`] of the sums.

use indicatif::{ProgressBar, ProgressFinish};
use lievae_reference::nalgebra::DMatrix;

use super::THRESHOLD;
use super::plans::Seen;
use super::statistics::Moments;
use super::tally::{Tally, r_bar};
use super::uncertainty::Scorer;
use super::{Algebra, Audit, Class, Diagnosis, Latent, Pair, PairMeans, Ranking, Screening};
use crate::data::Dataset;
use crate::model::stream;
use crate::pairs::audit::{SAMPLES, Sample};
use crate::pairs::top;
use crate::train::{Batches, Calibration};
use crate::{Error, Inference, Trained};

/// Unless the options say otherwise, only this many pairs are decoded: all those of 20 latents.
const MOST_PAIRS: usize = 190;
/// The usual number of images takes the work of decoding this many pixels, within these bounds.
const USUAL_PIXELS: usize = 1 << 29;
const USUAL_IMAGES: [usize; 2] = [16, 1024];
/// Screening ranks the pairs on this many images, and decodes those that it leaves out on this many.
const RANKING_IMAGES: usize = 64;
const SPOT_IMAGES: usize = 16;
/// The decoder's gain is measured on this many batches, spread over the images.
const GAIN_BATCHES: usize = 8;

/// What [`Inference::diagnose`] measures.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Options {
    /// Take t = μ and the likeliest categories, and not a draw from the posterior. Then every image
    /// and every pair is measured, unless `images` or `screen` says otherwise.
    pub at_mean: bool,
    /// Measure a random draw of at most this many images. The default is 1,024, or fewer where
    /// there are many pairs or large images.
    pub images: Option<usize>,
    /// Decode only this many pairs on every image. The default is 190.
    pub screen: Option<usize>,
    /// The seed of the draw and of the noise.
    pub seed: u64,
    /// C, as from [`Run::calibration`](crate::Run::calibration). Without it, C is calibrated from
    /// the measurement itself.
    pub calibration: Option<Calibration>,
}

impl Options {
    /// How many of its pairs a model has decoded on every image.
    fn decoded_pairs(&self, model: &Trained) -> usize {
        let usual = if self.at_mean { usize::MAX } else { MOST_PAIRS };
        self.screen
            .unwrap_or(usual)
            .min(model.settings.pairs().len())
    }

    /// How many images are measured, where the data has enough.
    pub(crate) fn image_count(&self, model: &Trained) -> usize {
        // The exponentials of a pair cost about a quarter of one decoded image.
        let decodes = 2 * (self.decoded_pairs(model) + model.settings.d);
        let work =
            (decodes + model.settings.pairs().len() / 4) * (model.image.height * model.image.width);
        let usual = (USUAL_PIXELS / work).clamp(USUAL_IMAGES[0], USUAL_IMAGES[1]);
        self.images
            .unwrap_or(if self.at_mean { usize::MAX } else { usual })
    }
}

/// At most `count` of the numbers below `all`, drawn at random, in the order of their drawing.
pub(crate) fn draw(all: usize, count: usize, seed: u64) -> Vec<usize> {
    Batches::new(all, count.min(all), seed).at(0)
}

/// The sums of a diagnosis in the making.
pub(super) struct Survey<'a> {
    model: &'a mut Inference,
    data: &'a dyn Dataset,
    options: Options,
    /// The images, by rising index.
    pub indices: Vec<usize>,
    generators: Vec<DMatrix<f64>>,
    pairs: Vec<(usize, usize)>,
    /// Whether each pair is decoded on every image.
    kept: Vec<bool>,
    tallies: Vec<Tally>,
    /// The decoder's gain, and the norm of its image.
    gain: Moments<2>,
    posteriors: [Vec<f32>; 2],
    audited: Vec<Sample>,
    scorer: Scorer,
    progress: ProgressBar,
}

impl Inference {
    /// Measures every pair of latents on some of the images, and audits the result. It shows a
    /// progress bar if standard error is a terminal.
    ///
    /// # Errors
    /// [`Error::ImageShape`] unless the images have the model's shape; [`Error::Input`] if the model
    /// has no generators, there is no image or pair to measure, or a result is past f32's range;
    /// [`Error::Drifted`] if the audit fails; [`Error::Backend`] if the device does.
    pub fn diagnose(&mut self, data: &dyn Dataset, options: &Options) -> Result<Diagnosis, Error> {
        let mut survey = Survey::new(self, data, options)?;
        let indices = survey.indices.clone();
        // A draw from the posterior needs a second pass for the scores, so half of them will do.
        let stride = if options.at_mean || indices.len() < 128 {
            1
        } else {
            2
        };
        let scored: Vec<_> = indices.into_iter().step_by(stride).collect();
        survey.maps(&scored).try_for_each(|maps| maps.map(drop))?;
        survey.finish()
    }
}

impl<'a> Survey<'a> {
    /// Chooses the images and the pairs. Unless it is at the mean, it measures the pairs too.
    pub fn new(
        model: &'a mut Inference,
        data: &'a dyn Dataset,
        options: &Options,
    ) -> Result<Self, Error> {
        model.expect_images(data, &[])?;
        let generators = model.generators()?;
        let drawn = draw(data.len(), options.image_count(&model.about), options.seed);
        let decoded = options.decoded_pairs(&model.about);
        if drawn.is_empty() || decoded == 0 {
            return Err(Error::Input(format!(
                "there is no image or no pair to diagnose in {}",
                data.description()
            )));
        }
        let mut indices = drawn.clone();
        indices.sort_unstable();
        let pairs = model.about.settings.pairs();
        let mut survey = Self {
            kept: vec![true; pairs.len()],
            tallies: vec![Tally::default(); pairs.len()],
            gain: Moments::default(),
            posteriors: Default::default(),
            audited: Vec::new(),
            scorer: Scorer::default(),
            progress: ProgressBar::new(drawn.len() as u64).with_finish(ProgressFinish::AndClear),
            options: *options,
            model,
            data,
            indices,
            generators,
            pairs,
        };
        if decoded < survey.pairs.len() {
            survey.screen(&drawn, decoded)?;
        }
        if !options.at_mean {
            for some in survey.indices.clone().chunks(survey.model.images_at_once()) {
                survey.measure(some)?;
            }
        }
        Ok(survey)
    }

    /// Scores the images at `indices`, and gives their maps a few at a time. At the mean that is
    /// also when the pairs are measured, so these must then be all of the survey's images.
    pub fn maps(&mut self, indices: &[usize]) -> impl Iterator<Item = Result<Vec<f32>, Error>> {
        let decoded = self.chosen(true).1;
        let chunks = indices.chunks(self.model.images_at_once());
        chunks.map(move |some| {
            let (seen, squares) = if self.options.at_mean {
                self.measure(some)?
            } else {
                let seen = self.model.see(self.data, some, None)?;
                let squares = self.model.deviations(&seen, &decoded, true)?.squares;
                (seen, squares)
            };
            self.scorer.add(some, &seen, squares, decoded.len())
        })
    }

    fn see(&mut self, indices: &[usize]) -> Result<Seen, Error> {
        let seed = (!self.options.at_mean).then_some(self.options.seed);
        self.model.see(self.data, indices, seed)
    }

    /// The places and the latents of the pairs that are kept, or of the others.
    fn chosen(&self, kept: bool) -> (Vec<usize>, Vec<(usize, usize)>) {
        let all = self.pairs.iter().copied().enumerate();
        all.filter(|&(place, _)| self.kept[place] == kept).unzip()
    }

    /// Keeps the pairs with the largest D, and decodes the others on a few images.
    fn screen(&mut self, drawn: &[usize], count: usize) -> Result<(), Error> {
        let at_once = self.model.images_at_once();
        let mut sums = vec![0.0; self.pairs.len()];
        for some in drawn[..drawn.len().min(RANKING_IMAGES)].chunks(at_once) {
            let seen = self.see(some)?;
            for d in self.model.deviations(&seen, &self.pairs, false)?.d {
                sums.iter_mut().zip(d).for_each(|(sum, d)| *sum += d);
            }
        }
        self.kept = top(&sums, count);
        let (places, others) = self.chosen(false);
        for some in drawn[..drawn.len().min(SPOT_IMAGES)].chunks(at_once) {
            let seen = self.see(some)?;
            let found = self.model.deviations(&seen, &others, true)?;
            for (d, delta) in found.d.iter().zip(&found.delta) {
                for (k, &place) in places.iter().enumerate() {
                    self.tallies[place].add_decoded(d[k], delta[k]);
                }
            }
        }
        Ok(())
    }

    /// Takes the next few images into the sums, and returns what was seen of them and their squares.
    fn measure(&mut self, indices: &[usize]) -> Result<(Seen, Vec<f32>), Error> {
        let seen = self.see(indices)?;
        let [(places, kept), (other_places, others)] = [true, false].map(|kept| self.chosen(kept));
        let decoded = self.model.deviations(&seen, &kept, true)?;
        let undecoded = self.model.deviations(&seen, &others, false)?;
        let metrics = self.model.metrics(&seen)?;
        let (done, at_once) = (self.tallies[0].all.count, self.model.images_at_once());
        let stride = self.indices.len().div_ceil(at_once * GAIN_BATCHES);
        if (done / at_once).is_multiple_of(stride) {
            let gains = self.model.gains(&seen, done as u64)?;
            (0..seen.count)
                .for_each(|row| self.gain.add(gains.each_ref().map(|x| x.data[row].into())));
        }

        for (row, metric) in metrics.iter().enumerate().take(seen.count) {
            let (d, delta) = (&decoded.d[row], &decoded.delta[row]);
            let values = d.iter().chain(delta).chain(&undecoded.d[row]);
            if !(values.map(|&x| f64::from(x)).sum::<f64>() + metric.sum()).is_finite() {
                return Err(Error::Input(format!(
                    "D, Δ or U of image {} is NaN or past the range of f32",
                    indices[row]
                )));
            }
            let u = |(i, j)| lievae_reference::pair_uncertainty(metric, i, j);
            let all = places
                .iter()
                .zip(d)
                .chain(other_places.iter().zip(&undecoded.d[row]));
            for (&place, &d) in all {
                self.tallies[place]
                    .all
                    .add([d.into(), u(self.pairs[place])?]);
            }
            for (k, &place) in places.iter().enumerate() {
                self.tallies[place].add_decoded(d[k], delta[k]);
            }
            for sample in 0..SAMPLES {
                if (2 * sample + 1) * self.indices.len() / (2 * SAMPLES) == done + row {
                    let choices = stream("audit", self.options.seed, 0).bits(sample as u32);
                    let k = choices[0] as usize % kept.len();
                    self.audited.push(Sample {
                        pair: kept[k],
                        t: seen.t.row(row).into(),
                        state: seen.state.row(row).into(),
                        group: seen.group.row(row).into(),
                        d: d[k],
                        delta: delta[k],
                        u: Some((seen.origin.row(row).into(), u(kept[k])? as f32)),
                    });
                }
            }
        }
        for (all, new) in self.posteriors.iter_mut().zip([&seen.mu, &seen.logvar]) {
            all.extend(new.rows(0..seen.count).data);
        }
        self.progress.inc(seen.count as u64);
        Ok((seen, decoded.squares))
    }

    pub fn finish(self) -> Result<Diagnosis, Error> {
        let (about, settings) = (&self.model.about, &self.model.about.settings);
        let decoder = self.model.model.reference_decoder(&self.model.weights()?)?;
        let gain = self.gain.mean(0).value;
        let audit = Audit::of(&self.audited, &self.generators, &*decoder, gain)?;
        audit.check(settings.audit_tolerance, self.model.precision, about.step)?;

        let latents = Latent::all(settings.d, &self.posteriors[0], &self.posteriors[1]);
        let [d, delta] = [0, 1].map(|k| {
            let each = self.tallies.iter();
            each.map(|pair| pair.decoded.mean(k).value as f32).collect()
        });
        let means = PairMeans { d, delta };
        let given = self.options.calibration;
        let c = given.unwrap_or_else(|| Calibration::new(&means, settings));
        let pairs: Vec<_> = (0..self.pairs.len())
            .map(|place| self.pair(place, &latents, c))
            .collect::<Result<_, _>>()?;
        let r_bar = |c, with_collapsed: bool| {
            let all = self.tallies.iter().zip(&pairs);
            let chosen = all.filter(|(_, pair)| with_collapsed || !pair.collapsed);
            let tallies: Vec<_> = chosen.map(|(tally, _)| tally).collect();
            r_bar(&tallies, c, settings.epsilon)
        };
        let [adapted, calibrated] =
            [c.adapted, c.calibrated].map(|c| r_bar(c, true).expect("there is a pair"));
        let scores = self.scorer.finish(&latents);
        Ok(Diagnosis {
            data: self.data.description(),
            images: self.indices.len(),
            at_mean: self.options.at_mean,
            step: about.step,
            c: c.adapted,
            c_calibrated: c.calibrated,
            c_provisional: given.is_none(),
            r_bar: adapted.value,
            r_bar_se: adapted.se,
            r_bar_calibrated: calibrated.value,
            r_bar_calibrated_se: calibrated.se,
            r_bar_active: r_bar(c.calibrated, false),
            threshold: THRESHOLD,
            screening: Screening::of(&pairs, c.calibrated),
            algebra: Algebra::of(&self.generators, &latents)?,
            ranking: Ranking::of(&scores),
            scores,
            latents,
            pairs,
            audit,
        })
    }

    fn pair(&self, place: usize, latents: &[Latent], c: Calibration) -> Result<Pair, Error> {
        let ((i, j), tally) = (self.pairs[place], &self.tallies[place]);
        let (d, u, delta) = (tally.all.mean(0), tally.all.mean(1), tally.delta());
        let epsilon = self.model.about.settings.epsilon;
        let [r, r_calibrated] = [c.adapted, c.calibrated].map(|c| tally.decoded.ratio(c, epsilon));
        let share = |part: f64, whole: f64| if whole > 0.0 { part / whole } else { 0.0 };
        let commutator =
            lievae_reference::commutator(&self.generators[i], &self.generators[j])?.norm();
        let sizes = self.generators[i].norm() * self.generators[j].norm();
        let relative_commutator = share(commutator, sizes);
        // The decoder saturates, so no change is expected to be larger than the image itself.
        let [gain, image] = [0, 1].map(|k| self.gain.mean(k).value);
        let expected = (2.0 * d.value * gain).min(image);
        let visibility = share(delta.value, expected);
        Ok(Pair {
            i,
            j,
            d: d.value,
            d_se: d.se,
            delta: delta.value,
            delta_se: delta.se,
            u: u.value,
            u_se: u.se,
            r: r.value,
            r_se: r.se,
            r_calibrated: r_calibrated.value,
            r_calibrated_se: r_calibrated.se,
            commutator,
            relative_commutator,
            visibility,
            class: Class::of(relative_commutator, visibility),
            collapsed: latents[i].collapsed || latents[j].collapsed,
            screened_out: !self.kept[place],
            decoded_images: tally.decoded.count,
        })
    }
}
