//! All that is measured of one subject before its sections are written.

use super::page::excused;
use super::sample::Sample;
use super::{Curves, Options, Subject};
use crate::diagnostics::{self, Corrupted, Corruption, Detection, Diagnosis, Latent};
use crate::train::{Calibration, Schedule};
use crate::{Error, Trained};

/// Diagnosing an image costs about ten times as much as training on it. So this many trained on,
/// for each one diagnosed, keep a report to a small part of its run.
const TRAINED_PER_DIAGNOSED: u64 = 100;
const FEWEST_IMAGES: usize = 16;

pub struct Study {
    pub name: String,
    pub history: History,
    pub latents: Vec<Latent>,
    /// `None` for a model with no generators, and the cause if it could not be measured.
    pub diagnosis: Option<Result<Diagnosis, String>>,
    pub detections: Vec<Detection>,
}

impl Study {
    /// With the model and its images, which the sections draw from.
    pub fn new<'d>(subject: Subject<'d>, options: &Options) -> Result<(Self, Sample<'d>), Error> {
        let (data, about) = (subject.data, &subject.model.about);
        let history = History::new(about.clone(), subject.curves);
        let mut wanted = diagnostics::Options {
            calibration: Calibration::logged(about, &history.curves.measured),
            ..Default::default()
        };
        let earned = about.step.saturating_mul(about.settings.batch as u64) / TRAINED_PER_DIAGNOSED;
        let usual = (wanted.image_count(about) / 2).min(earned as usize);
        wanted.images = options.images.or(Some(usual.max(FEWEST_IMAGES)));

        let mut sample = Sample::draw(subject.model, data)?;
        let model = &mut sample.model;
        let diagnosis = model
            .has_generators()
            .then(|| model.diagnose(data, &wanted));
        let diagnosis = diagnosis.map(excused).transpose()?;
        if let Some(Ok(found)) = &diagnosis {
            // One page must not call a latent both active and collapsed.
            sample.latents.clone_from(&found.latents);
        }
        let study = Self {
            name: subject.name,
            history,
            latents: sample.latents.clone(),
            diagnosis,
            detections: Vec::new(),
        };
        Ok((study, sample))
    }

    pub fn found(&self) -> Option<&Diagnosis> {
        self.diagnosis.as_ref()?.as_ref().ok()
    }

    /// Asks the uncertainty to spot the user's unfamiliar images, and corrupted ones.
    pub fn detect(&mut self, sample: &mut Sample, options: &Options) -> Result<(), Error> {
        let Some(Ok(found)) = &self.diagnosis else {
            return Ok(());
        };
        let (model, count) = (&mut sample.model, found.scores.len());
        if let Some(images) = options.unfamiliar {
            self.detections.push(model.detection(found, images, count)?);
        }
        for kind in Corruption::ALL {
            let images = Corrupted(sample.data, kind);
            // These may give latents past f32's range. The page lists the kinds that did not.
            let detection = model.detection(found, &images, count.div_ceil(2));
            self.detections.extend(excused(detection)?);
        }
        Ok(())
    }
}

/// A run as far as it has got. Its log may be ahead of its model, which is saved only now and then.
pub struct History {
    /// Without its weights.
    pub model: Trained,
    pub curves: Curves,
    pub schedule: Schedule,
}

impl History {
    pub fn new(model: Trained, curves: Curves) -> Self {
        Self {
            schedule: Schedule::new(&model.settings, model.images),
            model,
            curves,
        }
    }

    /// C as calibrated, once Phase 1 has ended.
    pub fn calibrated_c(&self) -> Option<f64> {
        let (step, last) = self.curves.diagnostics().next_back()?;
        (step >= self.schedule.phase1_steps).then_some(last.c_calibrated)
    }
}
