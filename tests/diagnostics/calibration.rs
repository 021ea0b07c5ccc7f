//! Which C a report judges a model by.

use lievae::Device;
use lievae::diagnostics::{Audit, PairMeans};
use lievae::report::{self, Subject};
use lievae::train::{Diagnostic, Phase, Record};

use crate::planted::*;

/// A diagnostic at which C was calibrated as the step's number, and adapted to half of that.
fn record(step: u64) -> Record {
    let (d, delta) = (vec![1.0; 3], vec![1.0; 3]);
    let diagnostic = Diagnostic {
        c: step as f64 / 2.0,
        c_calibrated: step as f64,
        r_bar: 1.0,
        r_bar_calibrated: 1.0,
        f_active: 0.5,
        missed: None,
        audit: Audit {
            g: 0.0,
            d: 0.0,
            delta: 0.0,
            u: None,
        },
        pairs: PairMeans { d, delta },
    };
    Record {
        step,
        phase: if step <= 200 { Phase::One } else { Phase::Two },
        g_hat: false,
        terms: [("loss".into(), 1.0)].into(),
        diagnostic: Some(diagnostic),
    }
}

/// The report on a model at this step of a run of 400, whose Phase 1 ends at 200.
fn page(step: u64) -> String {
    let (mut model, folder) = (random(3), tempfile::tempdir().unwrap());
    (model.settings.steps, model.settings.phase1_steps) = (Some(400), Some(200));
    model.step = step;
    let subject = Subject {
        name: "run".into(),
        model: model.on(Device::default()).unwrap(),
        curves: [100, 200, 300, 400].map(record).into_iter().collect(),
        data: &images(20),
    };
    let path = report::write(vec![subject], folder.path(), &report::Options::default());
    std::fs::read_to_string(path.unwrap()).unwrap()
}

#[test]
fn a_report_takes_the_last_c_that_the_model_reached_once_phase_1_had_ended() {
    assert!(page(199).contains("C is not calibrated yet"));
    assert!(page(200).contains("calibrated C</strong> of 200."));
    let later = page(399);
    assert!(later.contains("calibrated C</strong> of 300.") && later.contains("adapted C of 150 "));
}
