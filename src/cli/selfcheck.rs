//! `lievae selfcheck`.

use lievae::selfcheck::{self, Comparison, Verdict};
use lievae::{Device, Error};
use serde_json::json;

use super::Outcome;

/// Hold the device to the exact reference, on every operator and on whole training steps
#[derive(clap::Args)]
pub struct Selfcheck {}

impl Selfcheck {
    pub fn run(self, device: Device) -> Result<Outcome, Error> {
        let verdicts = selfcheck::run(&[device]);
        let (mut lines, mut cases, mut failed) = (Vec::new(), Vec::new(), 0);
        for verdict in &verdicts {
            let (name, failures, share) = (&verdict.name, verdict.failures(), worst_share(verdict));
            let mark = if failures.is_empty() { "ok" } else { "FAILED" };
            failed += usize::from(!failures.is_empty());
            lines.push(format!("{mark:6} {:4.0}%  {name}", 100.0 * share));
            lines.extend(failures.iter().map(|failure| format!("{:16}{failure}", "")));
            cases.push(json!({
                "name": name, "passed": failures.is_empty(), "share_of_tolerance": share, "failures": failures,
            }));
        }
        let count: usize = verdicts
            .iter()
            .map(|verdict| comparisons(verdict).len())
            .sum();
        lines.push(format!(
            "{} of {} cases agree with the reference on {device}, in {count} comparisons.\n\
             Each percentage is the most of its tolerance that a comparison used.",
            verdicts.len() - failed,
            verdicts.len(),
        ));
        Ok(Outcome {
            text: lines.join("\n"),
            json: json!({
                "passed": failed == 0, "failed": failed, "device": device.to_string(),
                "comparisons": count, "cases": cases,
            }),
            success: failed == 0,
        })
    }
}

fn comparisons(verdict: &Verdict) -> &[Comparison] {
    verdict.outcome.as_deref().unwrap_or_default()
}

fn worst_share(verdict: &Verdict) -> f64 {
    // `abs` clears the sign of a NaN, which then ranks above every number.
    let shares = comparisons(verdict)
        .iter()
        .map(|comparison| comparison.share().abs());
    shares.max_by(f64::total_cmp).unwrap_or(f64::NAN)
}
