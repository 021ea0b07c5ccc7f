//! Runs that earlier versions stored. They must never be made anew: a new format adds a folder.
//!
//! Each is `TINY` in 12 steps, killed once step 9 was saved. Its log is that of the same run left to
//! finish, so it says what the last three steps must be. `format-1` is from version 0.1.0, and
//! `format-3` has a curriculum.

use std::path::Path;

use lievae::{Run, Settings};

use crate::sandbox::*;

/// Another instruction set rounds differently, by a few hundred roundings of f32 at most in three
/// steps. Without the optimiser's moments the loss moves by more than 1e-3.
const TOLERANCE: f32 = 3e-5;

#[test]
fn each_stored_run_opens_resumes_and_goes_on_as_it_would_have() {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/runs");
    for name in ["format-1", "format-2", "format-3"] {
        let sandbox = Sandbox::new();
        sandbox.copy(stored.join(name), "run");
        let run = Run::open(sandbox.path("run")).unwrap();
        assert_eq!(
            (run.model().unwrap().step, run.is_finished().unwrap()),
            (9, false)
        );
        let expected = run.records().unwrap();
        sandbox.call("encode run --data images.npy --out codes.npz", 0, "");

        let stderr = sandbox.call("train --resume run --data images.npy", 0, "step 12/12");
        assert!(!stderr.contains("warning"), "{stderr}");
        let found = run.records().unwrap();
        assert_eq!((found.len(), &found[..9]), (12, &expected[..9]));
        for (found, expected) in found.iter().zip(&expected).skip(9) {
            let c = |record: &lievae::train::Record| record.diagnostic.as_ref().unwrap().c as f32;
            let terms = ["loss", "recon"].map(|term| (found.terms[term], expected.terms[term]));
            for (found, expected) in terms.into_iter().chain([(c(found), c(expected))]) {
                assert!(
                    (found - expected).abs() <= TOLERANCE * expected,
                    "{name}: {found}, not {expected}"
                );
            }
        }
    }
}

#[test]
fn a_stored_run_still_knows_its_images_and_its_phase_1() {
    let sandbox = Sandbox::new();
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/runs/format-2");
    sandbox.copy(stored, "run");
    sandbox.write_images("other.npy", vec![0; pixels(7).len()]);
    sandbox.call("train --resume run --data other.npy", 1, "has other pixels");
    sandbox.call(
        "train --branch run --data images.npy --out branch",
        0,
        "step 12/12",
    );
}

#[test]
fn stored_settings_take_nothing_that_their_preset_has_gained_since() {
    let paper = Settings::preset("3dshapes").unwrap();
    let gained = |s: &Settings| {
        let curriculum = (
            s.latent_starts.clone(),
            s.beta_schedule.clone(),
            s.cluster_window,
        );
        (
            curriculum,
            s.relative_hinge,
            s.encoder_rate,
            s.encoder_biases,
        )
    };
    let [stored, new] =
        ["format = 2", ""].map(|stamp| Settings::from_toml(stamp, Some("images")).unwrap());
    assert_eq!(gained(&stored), gained(&paper));
    assert_eq!(
        (stored.lambda_unc, stored.learning_rate, stored.hidden),
        (200.0, 1e-3, 128)
    );
    assert_ne!(gained(&new), gained(&paper));
}
