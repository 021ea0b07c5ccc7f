//! The result of an evaluation.

use serde::{Serialize, Serializer};

use super::{CategoryMatch, Generated, Protocol, Provenance};
use crate::Error;

/// Scores, and how they came about. It serialises as one object, with each score under its name.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// Finite numbers by name, in a fixed order. What cannot be measured is left out, with a note.
    #[serde(flatten, serialize_with = "as_map")]
    pub scores: Vec<(&'static str, f64)>,
    /// The protocol of `fvm`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fvm_protocol: Option<Protocol>,
    /// The continuous codes that passed that protocol's threshold, from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub active_codes: Option<Vec<usize>>,
    /// The number of points behind the factor metrics.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub points: Option<usize>,
    /// The factors that they scored.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub factors: Vec<String>,
    /// For each of `factors`, each code's share in predicting it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dci_importance: Vec<Vec<f64>>,
    /// Each categorical variable against each of `factors`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub categories: Vec<CategoryMatch>,
    /// Which of a model's images `fid` is of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fid_of: Option<Generated>,
    /// The number of images on each side of `fid`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fid_images: Option<[usize; 2]>,
    /// The weights behind `fid`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fid_weights: Option<Provenance>,
    /// Why a score is missing, is low, or cannot be compared with a published one.
    pub notes: Vec<String>,
}

impl Evaluation {
    /// The score with this name, if it was measured.
    pub fn get(&self, name: &str) -> Option<f64> {
        let found = self.scores.iter().find(|score| score.0 == name);
        found.map(|score| score.1)
    }

    pub(super) fn record(&mut self, name: &'static str, score: f64) {
        if score.is_finite() {
            self.scores.push((name, score));
        } else {
            self.note(format!("`{name}` is left out, since it overflowed."));
        }
    }

    pub(super) fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    /// With no score at all, the notes are an error.
    pub(super) fn finish(self) -> Result<Self, Error> {
        if self.scores.is_empty() {
            let reasons = self.notes.join(" ");
            return Err(Error::Input(format!("nothing can be measured. {reasons}")));
        }
        Ok(self)
    }
}

fn as_map<S: Serializer>(scores: &[(&'static str, f64)], to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(scores.iter().copied())
}
