//! How a run stands, in a few numbers.

use std::fmt;

use serde::Serialize;

use super::Curves;
use super::Phase;
use crate::Trained;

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
    /// Whether these curves, of the end of a log, have the summary of all of it.
    pub(crate) fn has_enough(end: &Curves) -> bool {
        end.recon.len() >= 10 * LAST_STEPS && !end.measured.is_empty()
    }

    pub(crate) fn new(model: &Trained, curves: &Curves) -> Self {
        let own = curves.recon.iter().rev();
        let last: Vec<_> = own
            .take(LAST_STEPS.min(curves.count.div_ceil(10)))
            .map(|&(_, recon)| f64::from(recon))
            .collect();
        let diagnostic = curves.diagnostics().next_back().map(|(_, last)| last);
        Self {
            data: model.data.clone(),
            steps: curves.steps().max(model.step),
            phase: curves.last.map(|(_, phase)| phase),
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
            let repeats = kind == "adapted" && c == self.c_calibrated;
            if let (Some(r_bar), Some(c), false) = (r_bar, c, repeats) {
                let c = crate::words::number(c);
                write!(f, "\nR̄ at the {kind} C of {c}: {r_bar:.2}")?;
            }
        }
        Ok(())
    }
}
