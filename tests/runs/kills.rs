//! Stops at any moment, gentle or not.

use std::fs;
use std::time::Duration;

use lievae::Run;

use crate::sandbox::*;

const TRAIN: &str = "train --config tiny.toml --out";

fn has_draft(sandbox: &Sandbox, run: &str) -> bool {
    let mut entries = fs::read_dir(sandbox.path(run))
        .into_iter()
        .flatten()
        .flatten();
    entries.any(|entry| entry.file_name().to_string_lossy().contains("draft"))
}

#[test]
fn fifty_kills_each_end_in_the_files_of_a_run_never_stopped() {
    let (sandbox, mut random) = (Sandbox::new(), Random(9));
    sandbox.call(&format!("{TRAIN} whole"), 0, "");
    let whole = sandbox.files("whole");
    let (mut kills, mut phases, mut saves) = (0, [0; 2], 0);
    for attempt in 0.. {
        // On a busy machine a run can outpace its killer, and that kill does not count.
        if kills >= 50 && phases.iter().all(|&count| count >= 10) && saves >= 10 {
            break;
        }
        assert!(
            attempt < 400,
            "{kills} kills, {phases:?} by phase, {saves} in saves"
        );
        let run = format!("run{attempt}");
        let step = (random.below(STEPS as usize + 4) as u64).saturating_sub(4);
        let mut child = sandbox.spawn(&format!("{TRAIN} {run}"));
        wait_for(&mut child, || {
            sandbox.path(&run).exists() && sandbox.logged(&run) >= step
        });
        std::thread::sleep(Duration::from_micros(random.below(1500) as u64));
        if random.below(2) == 0 {
            wait_for(&mut child, || has_draft(&sandbox, &run));
        }
        child.kill().unwrap();
        child.wait().unwrap();

        let logged = sandbox.logged(&run);
        if logged < STEPS {
            kills += 1;
            phases[usize::from(logged >= PHASE1_STEPS)] += 1;
            saves += u32::from(has_draft(&sandbox, &run));
        }
        if Run::open(sandbox.path(&run)).is_err() {
            sandbox.call(&format!("{TRAIN} {run}"), 0, "");
        } else if attempt % 20 == 0 || !sandbox.path(&run).join(CHECKPOINT).exists() {
            sandbox.call(&format!("train --resume {run}"), 0, "");
        } else {
            sandbox.finish(&run).unwrap();
        }
        assert_eq!(sandbox.files(&run), whole, "killed after step {logged}");
    }
    println!("{kills} kills: {phases:?} by phase, {saves} of them in a save");
}

#[test]
fn a_kill_before_the_first_step_leaves_a_run_that_starts_either_way() {
    let sandbox = Sandbox::new();
    sandbox.call(&format!("{TRAIN} whole"), 0, "");
    let settings = Run::open(sandbox.path("whole"))
        .unwrap()
        .settings()
        .unwrap();
    let data = lievae::data::Cache::new(sandbox.path("cache")).open(&sandbox.path("images.npy"));
    Run::create(sandbox.path("begun"), &settings, &*data.unwrap()).unwrap();
    // The files go in the reverse of the order in which they came.
    for absent in [&[][..], &[CHECKPOINT], &[CHECKPOINT, MODEL, LOG]] {
        for command in [TRAIN, "train --resume"] {
            sandbox.copy("begun", "run");
            absent
                .iter()
                .for_each(|name| sandbox.remove(&format!("run/{name}")));
            sandbox.write("run/.lievae-draft-abc123", "half");
            assert!(
                !Run::open(sandbox.path("run"))
                    .unwrap()
                    .is_finished()
                    .unwrap()
            );
            sandbox.call(&format!("{TRAIN} run --seed 1"), 1, "already has");
            sandbox.call(&format!("{command} run"), 0, "");
            assert_eq!(sandbox.files("run"), sandbox.files("whole"), "{absent:?}");
        }
    }
}

#[test]
fn a_kill_between_the_two_renames_of_a_save_loses_nothing() {
    let sandbox = Sandbox::with_runs();
    let [newest, previous] = [CHECKPOINT, PREVIOUS].map(|name| sandbox.path("run").join(name));
    fs::rename(newest, previous).unwrap();
    assert!(
        !sandbox
            .call("train --resume run", 0, "")
            .contains("warning")
    );
    assert_eq!(sandbox.files("run"), sandbox.files("whole"));
}

#[test]
fn a_signal_saves_every_step_taken_and_says_how_to_go_on() {
    let sandbox = Sandbox::new();
    let endless = "--steps 1000000000 --set checkpoint_every=1000000000";
    let mut command = format!("{TRAIN} run {endless}");
    let mut reached = 0;
    for name in ["INT", "TERM", "USR1"] {
        let mut child = sandbox.spawn(&command);
        wait_for(&mut child, || sandbox.logged("run") > reached + 5);
        signal(&child, name);
        let stderr = expect(
            child.wait_with_output().unwrap(),
            1,
            "`lievae train --resume run`",
        );
        reached = sandbox.saved_step("run");
        assert_eq!(sandbox.logged("run"), reached);
        assert!(
            stderr.contains(&format!("saved at step {reached};")),
            "{stderr}"
        );
        command = "train --resume run".into();
    }

    let mut child = sandbox.spawn(&format!("{TRAIN} whole {endless}"));
    wait_for(&mut child, || sandbox.logged("whole") >= reached);
    child.kill().and_then(|()| child.wait()).unwrap();
    let [stopped, whole] = ["run", "whole"].map(|run| sandbox.read(&format!("{run}/{LOG}")));
    assert!(whole.starts_with(&stopped));
}

#[test]
fn the_report_of_an_earlier_step_never_passes_for_the_last() {
    let sandbox = Sandbox::with_runs();
    sandbox.write("run/report.html", "step 28");
    sandbox.finish("run").unwrap();
    assert!(!sandbox.path("run/report.html").exists());
}
