//! The trained model in `models/dsprites`, against what docs/results.md says of it.

use std::path::Path;

use lievae::metrics::{self, Metric};

use super::*;

#[test]
fn the_stored_dsprites_model_has_its_published_scores() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let run = Run::open(root.join("models/dsprites")).unwrap();
    assert!(run.is_finished().unwrap() && run.calibration().unwrap().is_some());
    let model = run.model().unwrap();
    let data = model.settings.open_data().unwrap();
    let mut options = metrics::Options::default();
    options.metrics = vec![Metric::Recon, Metric::Fvm, Metric::Categories];
    let mut inference = model.on(Device::default()).unwrap();
    let found = metrics::evaluate(&mut inference, &model.settings, &*data, &options).unwrap();

    let page = std::fs::read_to_string(root.join("docs/results.md")).unwrap();
    let row = page
        .lines()
        .find_map(|line| line.strip_prefix("| seed 1, in `models/dsprites` |"));
    let mut cells = row.unwrap().split('|').map(str::trim);
    for name in [
        "recon",
        "recon_sampled",
        "fvm",
        "fvm_continuous",
        "category_accuracy",
    ] {
        let (cell, found) = (cells.next().unwrap(), found.get(name).unwrap());
        // One unit of the last published digit: half for its rounding, half for another processor's.
        let unit = 0.1f64.powi(cell.split_once('.').unwrap().1.len() as i32);
        let error = (found - cell.parse::<f64>().unwrap()).abs();
        assert!(error <= unit, "{name} is {found}, not {cell}");
    }
}
