//! What a step reports: one line of `metrics.jsonl`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Phase;
use crate::pairs::{Audit, PairMeans};

/// One step of training.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The step, from 1.
    pub step: u64,
    /// Its phase.
    pub phase: Phase,
    /// Whether Ĝ stood in for G, in which case `recon` is not the model's own.
    pub g_hat: bool,
    /// `loss`, each of its terms before weighting, `gradient_norm` and `algebra_norm`.
    #[serde(flatten)]
    pub terms: BTreeMap<String, f32>,
    /// What was measured after the step, if anything was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnostic: Option<Diagnostic>,
}

/// A measurement of every pair on a whole batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diagnostic {
    /// The C in force. In Phase 1 it is what calibration would give if the phase ended here.
    pub c: f64,
    /// C as calibrated, before any adaptation.
    pub c_calibrated: f64,
    /// R̄ at `c`.
    pub r_bar: f64,
    /// R̄ at `c_calibrated`. Lowering C raises R̄ for nothing, so this is the one to judge by.
    pub r_bar_calibrated: f64,
    /// The share of pairs with C·D̄ > Δ̄, at the running means.
    pub f_active: f64,
    /// With `hinge_pairs`: the share of the hinge, at the running means, that lies in the pairs
    /// that it leaves out from here on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missed: Option<f64>,
    /// The disagreement with the reference.
    pub audit: Audit,
    /// The batch's means.
    #[serde(flatten)]
    pub pairs: PairMeans,
}
