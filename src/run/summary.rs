//! How a run stands, in a few numbers.

use std::fmt;

use serde::Serialize;

use crate::Trained;
use crate::train::{Phase, Record};

/// The steps at the end of a run whose losses are averaged: at most this many, and a tenth of it.
const LAST_STEPS: usize = 100;

/// The end of a run's log.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    /// Where the images came from.
    pub data: String,
    /// The number of steps done.
    pub steps: u64,
    /// The phase of the last of them.
    pub phase: Option<Phase>,
    /// The mean of `recon`, with sampled latents, over the last steps on which Ĝ did not stand in.
    pub recon: Option<f64>,
    /// C as calibrated.
    pub c_calibrated: Option<f64>,
    /// R̄ at that C, in the last diagnostic.
    pub r_bar_calibrated: Option<f64>,
    /// C as adapted.
    pub c: Option<f64>,
    /// R̄ at that C, in the last diagnostic.
    pub r_bar: Option<f64>,
}

impl Summary {
    pub(crate) fn new(model: &Trained, records: &[Record]) -> Self {
        let own = records
            .iter()
            .rev()
            .filter(|record| !record.g_hat)
            .filter_map(|record| record.terms.get("recon"));
        let last: Vec<_> = own
            .take(LAST_STEPS.min(records.len().div_ceil(10)))
            .map(|&recon| f64::from(recon))
            .collect();
        let diagnostic = records
            .iter()
            .rev()
            .find_map(|record| record.diagnostic.as_ref());
        Self {
            data: model.data.clone(),
            steps: records
                .last()
                .map_or(0, |record| record.step)
                .max(model.step),
            phase: records.last().map(|record| record.phase),
            recon: (!last.is_empty()).then(|| last.iter().sum::<f64>() / last.len() as f64),
            c_calibrated: diagnostic.map(|d| d.c_calibrated),
            r_bar_calibrated: diagnostic.map(|d| d.r_bar_calibrated),
            c: diagnostic.map(|d| d.c),
            r_bar: diagnostic.map(|d| d.r_bar),
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} steps on {}", self.steps, self.data)?;
        if let Some(recon) = self.recon {
            write!(f, "\nReconstruction loss: {recon:.1}")?;
        }
        for (kind, r_bar, c) in [
            ("calibrated", self.r_bar_calibrated, self.c_calibrated),
            ("adapted", self.r_bar, self.c),
        ] {
            if let (Some(r_bar), Some(c)) = (r_bar, c) {
                write!(f, "\nR̄ at the {kind} C of {c:.3e}: {r_bar:.2}")?;
            }
        }
        Ok(())
    }
}
