//! Extending, branching and moving a run.

use lievae::train::{Phase, Record, State};
use lievae::{Precision, Run};

use crate::sandbox::*;

fn records(sandbox: &Sandbox, run: &str) -> Vec<Record> {
    Run::open(sandbox.path(run)).unwrap().records().unwrap()
}

fn phase1_steps(records: &[Record]) -> u64 {
    records
        .iter()
        .filter(|record| record.phase == Phase::One)
        .count() as u64
}

#[test]
fn a_branch_at_the_end_of_phase_1_equals_a_run_with_its_settings_from_the_start() {
    let sandbox = Sandbox::with_runs();
    let source = sandbox.files("run");
    sandbox.call("train --branch run --set lambda_unc=0 --out control", 0, "");
    sandbox.call("train --config control/config.toml --out afresh", 0, "");
    let [control, afresh, whole] = ["control", "afresh", "whole"].map(|run| {
        let model = Run::open(sandbox.path(run)).unwrap().model().unwrap();
        (model.weights, records(&sandbox, run))
    });
    assert!(control == afresh && control.0 != whole.0);
    assert_eq!(
        control.1[..PHASE1_STEPS as usize],
        whole.1[..PHASE1_STEPS as usize]
    );
    assert_eq!(sandbox.files("run"), source);
    assert!(sandbox.text("control/config.toml").starts_with(&format!(
        "# Branched at step 20 from run/{PHASE1}\n# Changed after step 20: lambda_unc from 100.0 to 0.0\n"
    )));
}

#[test]
fn a_branch_that_was_cut_short_is_made_by_the_same_command() {
    let sandbox = Sandbox::with_runs();
    let branch = "train --branch run --out new";
    sandbox.call(branch, 0, "");
    let made = sandbox.files("new");
    for name in [CHECKPOINT, PREVIOUS, PHASE1, MODEL, LOG] {
        sandbox.remove(&format!("new/{name}"));
    }
    sandbox.call("train --resume new", 1, "run its command again");
    sandbox.call(branch, 0, "");
    assert_eq!(sandbox.files("new"), made);
}

#[test]
fn a_branch_calibrates_c_by_its_own_percentile() {
    let sandbox = Sandbox::with_runs();
    sandbox.call("train --branch run --set percentile=10 --out branch", 0, "");
    sandbox.call("train --config branch/config.toml --out afresh", 0, "");
    let [branch, afresh, whole] = ["branch", "afresh", "whole"]
        .map(|run| records(&sandbox, run).split_off(PHASE1_STEPS as usize));
    assert!(branch == afresh && branch != whole);
}

#[test]
fn a_change_that_the_state_cannot_bear_is_refused() {
    let sandbox = Sandbox::with_runs();
    let before = sandbox.files("run");
    for change in [
        "batch=8",
        "hidden=5",
        "optimizer=muon",
        "phase1_epochs=6",
        "hinge_pairs=1",
    ] {
        sandbox.call(
            &format!("train --branch run --set {change} --out new"),
            2,
            "cannot change",
        );
    }
    sandbox.call("train --resume run --steps 27", 2, "has taken 28 steps");
    sandbox.call("train --resume run --set beta=2", 2, "cannot be used with");
    assert_eq!(sandbox.files("run"), before);
    assert!(!sandbox.path("new").exists());
}

#[test]
fn an_extended_run_keeps_its_steps_and_its_phase_1() {
    let sandbox = Sandbox::with_runs();
    let before = records(&sandbox, "whole");
    sandbox.call("train --resume whole --steps 57", 0, "step 57/57");
    let after = records(&sandbox, "whole");
    assert_eq!((after.len(), phase1_steps(&after)), (57, PHASE1_STEPS));
    assert_eq!(after[..before.len()], before);
    assert!(
        sandbox
            .text("whole/config.toml")
            .contains("steps from 48 to 57")
    );

    // A job script that is run again repeats its command.
    let extended = sandbox.files("whole");
    sandbox.call("train --resume whole --steps 57", 0, "finished already");
    assert_eq!(sandbox.files("whole"), extended);

    sandbox.call(
        "train --branch run --set phase2_epochs=9 --out longer",
        0,
        "step 56/56",
    );
    assert_eq!(phase1_steps(&records(&sandbox, "longer")), PHASE1_STEPS);
}

#[test]
fn a_run_of_phase_1_alone_is_extended_in_phase_1_or_branched_into_phase_2() {
    let sandbox = Sandbox::new();
    sandbox.call(
        "train --config tiny.toml --set phase2_epochs=0 --steps 10 --out run",
        0,
        "",
    );
    sandbox.call(
        "train --branch run --set phase2_epochs=2 --out both",
        0,
        "Phase 2, step 14/14",
    );
    sandbox.call("train --resume run --steps 15", 0, "Phase 1, step 15/15");
    sandbox.call("train --config run/config.toml --out afresh", 0, "");
    assert_eq!(sandbox.files("run")[MODEL], sandbox.files("afresh")[MODEL]);
    assert_eq!(sandbox.files("run")[LOG], sandbox.files("afresh")[LOG]);
}

#[test]
fn a_run_finds_its_images_in_a_new_place() {
    let sandbox = Sandbox::with_runs();
    sandbox.remove("images.npy");
    sandbox.write_images("moved.npy", pixels(7));
    sandbox.write_images("other.npy", vec![0; pixels(7).len()]);
    let before = sandbox.files("run");
    sandbox.call("train --resume run", 1, "images.npy");
    sandbox.call("train --resume run --data other.npy", 1, "has other pixels");
    assert_eq!(sandbox.files("run"), before);
    sandbox.call("train --resume run --data moved.npy", 0, "");
    assert_eq!(sandbox.files("run")[LOG], sandbox.files("whole")[LOG]);
    sandbox.call("encode run --out codes.npz", 0, "");
}

#[test]
fn a_run_in_a_gpus_precision_goes_on_in_f32_on_a_cpu() {
    let sandbox = Sandbox::with_runs();
    let run = Run::open(sandbox.path("run")).unwrap();
    run.set_precision(Precision::Tf32).unwrap();
    sandbox.call("train --resume run", 0, "goes on in f32");
    assert!(
        sandbox
            .text("run/config.toml")
            .contains(r#"precision from "tf32" to "f32""#)
    );
    let [moved, whole] =
        ["run", "whole"].map(|run| State::load(&sandbox.path(run).join(CHECKPOINT)));
    assert!(moved.unwrap() == whole.unwrap());
}

#[test]
fn a_finished_run_learns_where_its_images_are() {
    let sandbox = Sandbox::with_runs();
    sandbox.remove("images.npy");
    sandbox.write_images("moved.npy", pixels(7));
    sandbox.call("train --resume whole --data moved.npy", 0, "");
    sandbox.call("encode whole --out codes.npz", 0, "");
}

#[test]
fn a_branch_to_a_model_with_one_phase_stays_in_it_and_a_branch_of_no_steps_is_refused() {
    let sandbox = Sandbox::with_runs();
    sandbox.call(
        "train --branch whole --model phase1 --steps 48 --out one",
        0,
        "Phase 1, step 48/48",
    );
    sandbox.call(
        "train --branch one --seed 1 --out none",
        2,
        "would take no step",
    );
    assert!(!sandbox.path("none").exists());
}

#[test]
fn a_run_on_a_renderer_refuses_other_images_of_its_count_and_shape() {
    use lievae::data::{DSprites, Dataset, ImageShape};

    struct Blank(DSprites);
    impl Dataset for Blank {
        fn len(&self) -> usize {
            self.0.len()
        }
        fn shape(&self) -> ImageShape {
            self.0.shape()
        }
        fn read(&self, _: usize, pixels: &mut [u8]) {
            pixels.fill(0);
        }
        fn description(&self) -> String {
            "blank images".into()
        }
    }
    let sandbox = Sandbox::new();
    let mut settings = lievae::Settings::preset("dsprites").unwrap();
    (settings.batch, settings.steps) = (2, Some(2));
    let run = Run::create(sandbox.path("run"), &settings, &DSprites::new()).unwrap();
    let refusal = run
        .train(&Blank(DSprites::new()), lievae::Device::default())
        .unwrap_err();
    assert!(
        refusal.to_string().contains("not on blank images"),
        "{refusal}"
    );
}

#[test]
fn no_change_moves_a_run_within_its_curriculum() {
    let sandbox = Sandbox::new();
    let start = "train --config tiny.toml --model lg-vae --set lambda_unc=0 --set phase2_epochs=0 --steps 12";
    sandbox.call(
        &format!("{start} --set latent_starts=[0,100] --out shrunk"),
        0,
        "step 12/12",
    );
    sandbox.call(
        "train --resume shrunk --steps 24",
        2,
        "within its curriculum",
    );
    sandbox.call(
        &format!("{start} --set latent_starts=[0,10] --out whole"),
        0,
        "step 12/12",
    );
    sandbox.call("train --resume whole --steps 24", 0, "step 24/24");
}
