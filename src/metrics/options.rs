//! What to measure, and how.

use std::path::PathBuf;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::Protocol;

/// A metric, which gives one or more scores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Metric {
    /// The reconstruction loss, at the posterior's mean and at a draw from it
    #[value(alias = "recon_sampled")]
    Recon,
    /// The FactorVAE metric, with the discrete code and without
    #[value(alias = "fvm_continuous")]
    Fvm,
    /// The β-VAE score
    #[value(alias = "beta-vae")]
    BetaVae,
    /// The mutual information gap
    Mig,
    /// Separated attribute predictability, by classifiers and by correlation
    #[value(alias = "sap_continuous")]
    Sap,
    /// Disentanglement, completeness and informativeness
    #[value(aliases = ["dci_disentanglement", "dci_completeness", "dci_informativeness"])]
    Dci,
    /// How well the categories match each factor
    #[value(aliases = ["category_nmi", "category_accuracy"])]
    Categories,
    /// The Fréchet Inception distance
    Fid,
}

/// The images of a model that FID holds against the data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Generated {
    /// Those of the data's images, from the mean and the likeliest categories
    #[default]
    Reconstructions,
    /// Draws from the prior
    Samples,
}

/// What to measure, and how. Start from the default, and change its fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Options {
    /// With none named, all that the data allows, FID aside.
    pub metrics: Vec<Metric>,
    /// Determines every draw.
    pub seed: u64,
    /// The most points that are drawn for the factor metrics, and so the most images encoded.
    pub points: usize,
    /// The protocol of FVM.
    pub fvm_protocol: Protocol,
    /// What FID holds against the data.
    pub fid_of: Generated,
    /// The most images on each side of FID.
    pub fid_images: usize,
    /// Inception's weights; if not given, those of [`Inception::standard`](super::Inception::standard).
    pub fid_weights: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            metrics: Vec::new(),
            seed: 0,
            points: 60_000,
            fvm_protocol: Protocol::default(),
            fid_of: Generated::default(),
            fid_images: 10_000,
            fid_weights: None,
        }
    }
}

impl Metric {
    /// Those that hold codes against the true factors.
    pub(super) const OF_FACTORS: [Self; 6] = [
        Self::Fvm,
        Self::BetaVae,
        Self::Mig,
        Self::Sap,
        Self::Dci,
        Self::Categories,
    ];
}

impl Options {
    pub(super) fn names(&self, metric: Metric) -> bool {
        self.metrics.contains(&metric)
    }

    pub(super) fn wants(&self, metric: Metric) -> bool {
        self.names(metric) || (self.metrics.is_empty() && metric != Metric::Fid)
    }

    pub(super) fn wants_factors(&self) -> bool {
        Metric::OF_FACTORS.iter().any(|&metric| self.wants(metric))
    }
}
