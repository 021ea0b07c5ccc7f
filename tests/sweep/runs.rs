//! Real runs of tiny models, on this machine.

use std::fs;

use crate::{Sandbox, assert_has};

const SWEEP: &str = "sweep sweep.toml --out out";

#[test]
fn a_sweep_equals_its_runs_done_by_hand_and_does_only_what_is_missing() {
    let sandbox = Sandbox::tiny(
        "models = ['commutator', { name = 'other', model = 'beta-vae' }]\nseeds = [0, 1]\n[evaluate]\nmetrics = ['recon']",
    );
    sandbox.call(&format!("{SWEEP} --dry-run"), 0);
    assert!(!sandbox.path("out").exists());
    let table = sandbox.json(SWEEP);

    let by_hand = [0, 1].map(|seed| {
        let tiny = "--set image_size=8 --set conv_widths=[2] --set hidden=4 --set n=2 --set d=2 --set batch=4";
        let train = format!("train --preset images --data sprites.npz --steps 12 --precision f32 {tiny}");
        let summary = sandbox.json(&format!("{train} --seed {seed} --out hand{seed}"));
        let scores = sandbox.json(&format!("evaluate hand{seed} --metrics recon"));
        [&scores["recon"], &summary["r_bar_calibrated"]].map(|value| value.as_f64().unwrap())
    });
    for (place, name) in ["recon", "r_bar_calibrated"].into_iter().enumerate() {
        let ([a, b], cell) = (
            by_hand.map(|run| run[place]),
            &table["rows"][0]["scores"][name],
        );
        assert_ne!(a, b);
        assert_eq!(cell["mean"], (a + b) / 2.0);
        let error = cell["std"].as_f64().unwrap() - (a - b).abs() / 2f64.sqrt();
        assert!(error.abs() <= 4.0 * f64::EPSILON * a.max(b));
    }
    assert_ne!(table["rows"][0]["scores"], table["rows"][1]["scores"]);

    let log = |run: &str| sandbox.read(&format!("out/images_{run}/log.txt"));
    let (untouched, markdown) = (log("commutator_seed0"), sandbox.read("out/table.md"));
    fs::remove_dir_all(sandbox.path("out/images_other_seed1")).unwrap();
    sandbox.write("out/images_other_seed0/scores.json", "{ damaged");
    let [stdout, stderr] = sandbox.call(&format!("{SWEEP} --jobs 1"), 0);
    assert_has(&stderr, "2 of 4 runs to do");
    assert_eq!((stdout, log("commutator_seed0")), (markdown, untouched));
    assert_eq!(log("other_seed0").matches("Training on").count(), 1);

    // Another evaluation needs no more training, and another seed none of the others.
    sandbox.edit("['recon']", "['recon', 'mig']\nseed = 5\npoints = 80");
    sandbox.edit("[0, 1]", "[0, 2]");
    let table = sandbox.json(SWEEP);
    assert_eq!(log("commutator_seed0").matches("Training on").count(), 1);
    let mig = |run| {
        sandbox.json(&format!(
            "evaluate out/images_commutator_{run} --metrics mig --seed 5 --points 80"
        ))["mig"]
            .as_f64()
            .unwrap()
    };
    assert_eq!(
        table["rows"][0]["scores"]["mig"]["mean"],
        (mig("seed0") + mig("seed2")) / 2.0
    );
}

#[test]
fn a_run_begun_with_other_settings_never_enters_a_table() {
    let sandbox = Sandbox::tiny("[evaluate]\nmetrics = ['recon']");
    sandbox.call(SWEEP, 0);
    let table = sandbox.read("out/table.md");
    sandbox.call(&format!("{SWEEP} --set checkpoint_every=7"), 0);
    sandbox.edit("batch = 4", "batch = 8");
    for option in ["", "--table", "--dry-run", "--slurm --dry-run"] {
        let [_, stderr] = sandbox.call(&format!("{SWEEP} {option}"), 2);
        assert_has(&stderr, "begun with `batch` 4, and the sweep now has it 8");
    }
    fs::remove_file(sandbox.path("out/images_commutator_seed0/asked.toml")).unwrap();
    assert_has(&sandbox.call(SWEEP, 2)[1], "a run that no sweep made");
    assert_eq!(sandbox.read("out/table.md"), table);
}

#[test]
fn failed_runs_are_counted_and_tried_again() {
    let sandbox = Sandbox::tiny(
        "variants = [{ name = 'wild', learning_rate = 1e20 }, { name = 'late', data = 'late.npz' }, { name = 'good' }]",
    );
    sandbox.write("late.npz", "not yet copied");
    let table = sandbox.json_with_status(SWEEP, 1);
    assert_eq!(
        (&table["finished"], &table["failed"]),
        (&1.into(), &2.into())
    );
    let markdown = sandbox.read("out/table.md");
    assert_has(
        &markdown,
        "images_commutator_wild_seed0 failed: training diverged",
    );
    assert_has(&markdown, "images_commutator_late_seed0 failed: ");
    assert_has(
        &sandbox.read("out/table.csv"),
        "images,commutator,wild,0,1,0,,",
    );

    fs::copy(sandbox.path("sprites.npz"), sandbox.path("late.npz")).unwrap();
    let table = sandbox.json_with_status(SWEEP, 1);
    assert_eq!(
        (&table["finished"], &table["failed"]),
        (&2.into(), &1.into())
    );
    assert_eq!(table["rows"][1]["scores"], table["rows"][2]["scores"]);
}

#[cfg(unix)]
#[test]
fn a_stopped_or_killed_sweep_ends_as_one_that_was_not() {
    use std::process::{Command, Stdio};
    use std::time::{Duration, Instant};

    let sandbox = Sandbox::tiny("seeds = [0, 1]\n[evaluate]\nmetrics = ['recon']");
    sandbox.edit("steps = 12", "steps = 6000\ncheckpoint_every = 100000");
    let wait_until = |holds: &dyn Fn() -> bool| {
        let start = Instant::now();
        while !holds() {
            assert!(start.elapsed() < Duration::from_secs(300));
            std::thread::sleep(Duration::from_millis(2));
        }
    };
    let run = sandbox.path("out/images_commutator_seed0");
    let logged = || fs::metadata(run.join("metrics.jsonl")).map_or(0, |file| file.len());
    let interrupted = |signal: &str| {
        let (before, mut command) = (logged(), sandbox.command(&format!("{SWEEP} --jobs 1")));
        let mut sweep = command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        wait_until(&|| logged() > before);
        crate::finish(
            Command::new("sh")
                .arg("-c")
                .arg(format!("kill -{signal} {}", sweep.id())),
            0,
        );
        sweep.wait().unwrap().code()
    };
    let status = || sandbox.json(&format!("{SWEEP} --dry-run"))["runs"][0]["status"].clone();

    assert_eq!(interrupted("TERM"), Some(1));
    assert_has(&sandbox.read("out/table.csv"), "images,commutator,,0,0,2");
    let saved = lievae::Run::open(&run).unwrap().model().unwrap().step;
    assert!((1..6000).contains(&saved), "{saved}");
    assert!(!sandbox.path("out/images_commutator_seed1").exists());

    // The child of a killed sweep trains on, and keeps other sweeps off its run.
    assert_eq!(interrupted("KILL"), None);
    assert_eq!(status(), "running");
    wait_until(&|| status() == "unfinished");

    assert_eq!(
        sandbox.call(SWEEP, 0)[0],
        sandbox.call("sweep sweep.toml", 0)[0]
    );
    assert_eq!(
        sandbox.read("out/runs.csv"),
        sandbox.read("runs/sweep/runs.csv")
    );
}

#[test]
fn stating_what_a_quick_preset_gave_up_on_other_images_is_a_change() {
    let sandbox = Sandbox::tiny("[evaluate]\nmetrics = ['recon']");
    sandbox.edit("\"images\"", "\"3dshapes-quick\"\nlatent_starts = []");
    sandbox.call(SWEEP, 0);
    let alpha = lievae::Settings::preset("3dshapes-quick").unwrap().alpha;
    sandbox.edit("batch = 4", &format!("batch = 4\nalpha = {alpha:?}"));
    sandbox.fails(SWEEP, 2, "begun with `alpha`");
}
