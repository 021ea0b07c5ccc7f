//! The settings that are settled only once the images are known.

use super::{Likelihood, Renderer, Settings};
use crate::data::{self, DSprites, Dataset, FactorSource, Shapes3d};

/// What a quick preset has tuned to the factors of its own images. Other images lose most of their
/// latents to these: docs/results.md has the figures.
const TUNED: [&str; 6] = [
    "alpha",
    "g_hat_share",
    "beta_warm_up",
    "beta_schedule",
    "latent_starts",
    "cluster_window",
];

impl Settings {
    /// Replaces each `auto` of the loss, the size and the channels with what suits `data`, and makes
    /// the paths absolute, so that a run records them. A quick preset whose `data` are not its own
    /// images gives up its curriculum, but for what has been set by name. Returns a line on each choice.
    pub fn fit(&mut self, data: &dyn Dataset) -> Option<String> {
        if self.data.is_some() && self.images.image_size == data::Size::Auto {
            self.images = self.images.with_shape(data.shape());
        }
        if let FactorSource::Table(path) = &mut self.images.factors
            && let Ok(absolute) = std::path::absolute(&*path)
        {
            *path = absolute;
        }
        let lines = [self.fit_likelihood(data), self.fit_curriculum(data)];
        lines.into_iter().flatten().reduce(|a, b| a + "\n" + &b)
    }

    /// The keys whose values are a quick preset's only until [`fit`](Self::fit) has seen `data`.
    pub(crate) fn provisional_keys(&self) -> Vec<&'static str> {
        let changed = Self::preset(&self.preset)
            .ok()
            .filter(|preset| self.data.is_some() && !preset.beta_schedule.is_empty())
            .and_then(|preset| self.differences(&preset).ok());
        let Some(changed) = changed else {
            return Vec::new();
        };
        let is_open = |key: &&str| !self.is_stated(key) && changed.iter().all(|row| row.0 != *key);
        TUNED.into_iter().filter(is_open).collect()
    }

    fn fit_curriculum(&mut self, data: &dyn Dataset) -> Option<String> {
        let keys = Some(self.provisional_keys()).filter(|keys| !keys.is_empty())?;
        let source = match self.renderer.is_some_and(|own| own.draws_the_like_of(data)) {
            true => self.table(),
            false => Self::preset("images").and_then(|general| general.table()),
        };
        let source = source.ok()?;
        let value = |key: &str| source.get(key).cloned().unwrap_or("auto".into());
        let changes = keys.iter().map(|&key| (key.into(), value(key)));
        let before = std::mem::replace(self, self.with(changes.collect()).ok()?);
        let changed = self.differences(&before).ok()?;
        let changed = Vec::from_iter(changed.iter().map(|row| row.0)).join(", ");
        (!changed.is_empty()).then(|| {
            format!(
                "`{}` is tuned to other images than these, so these settings are those of the preset `images`: {changed}",
                self.preset
            )
        })
    }

    fn fit_likelihood(&mut self, data: &dyn Dataset) -> Option<String> {
        if !std::mem::take(&mut self.pick_likelihood) {
            return None;
        }
        let (likelihood, why) = match data.is_binary() {
            true => (
                Likelihood::CrossEntropy,
                "cross-entropy, since the images are binary",
            ),
            false => (
                Likelihood::SquaredError,
                "squared-error, since the images are not binary",
            ),
        };
        self.likelihood = likelihood;
        let shape = data.shape();
        let channels = if shape.channels == 1 {
            "1 channel (grey)"
        } else {
            "3 channels (RGB)"
        };
        Some(format!(
            "Picked {}×{} pixels, {channels} and the loss {why}",
            shape.height, shape.width
        ))
    }
}

impl Renderer {
    /// Whether `data` has the shape and the factors of its images, as the official file has.
    fn draws_the_like_of(self, data: &dyn Dataset) -> bool {
        let own = self.open();
        let names = |data: &dyn Dataset| data.factors().map(|factors| factors.names().to_vec());
        own.shape() == data.shape() && names(&*own) == names(data)
    }

    pub(super) fn open(self) -> Box<dyn Dataset> {
        match self {
            Self::Shapes3d => Box::new(Shapes3d::new()),
            Self::DSprites => Box::new(DSprites::new()),
        }
    }
}
