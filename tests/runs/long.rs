//! A log that is too long to be read at once, of which some commands read only the end.

use lievae::Run;
use serde_json::{Value, json};

use crate::sandbox::*;

/// About 7 MB.
const LINES: u64 = 120_000;

#[test]
fn the_end_of_a_log_is_read_back_as_far_as_is_needed() {
    let sandbox = Sandbox::with_runs();
    let (path, run) = (
        format!("run/{LOG}"),
        Run::open(sandbox.path("run")).unwrap(),
    );
    let (calibration, before) = (run.calibration().unwrap(), run.summary().unwrap());
    assert!(calibration.is_some() && before.c.is_some());

    // The log goes on far past the model and the last diagnostic, and Ĝ stands in on odd steps.
    let mut log = sandbox.text(&path);
    for step in before.steps + 1..=LINES {
        let line = json!({ "step": step, "phase": 2, "g_hat": step % 2 == 1, "recon": step });
        log += &format!("{line}\n");
    }
    sandbox.write(&path, &log);
    let summary = run.summary().unwrap();
    assert_eq!((summary.steps, summary.c), (LINES, before.c));
    assert_eq!(summary.recon, Some((LINES - 99) as f64));

    // A later diagnostic is the summary's, but not the saved model's.
    let line = log.lines().rfind(|line| line.contains("diagnostic"));
    let mut line: Value = serde_json::from_str(line.unwrap()).unwrap();
    (line["step"], line["diagnostic"]["c"]) = ((LINES + 1).into(), 77.0.into());
    sandbox.write(&path, format!("{log}{line}\n"));
    assert_eq!(run.summary().unwrap().c, Some(77.0));
    assert_eq!(run.calibration().unwrap(), calibration);
    let records = run.records().unwrap();
    assert!(records.iter().map(|record| record.step).eq(1..=LINES + 1));
}
