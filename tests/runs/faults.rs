//! Each fault gets a clear message, and loses nothing that was saved.

use std::fs::{self, File};

use crate::sandbox::*;

const RESUME: &str = "train --resume run";

fn flip(sandbox: &Sandbox, name: &str) -> Vec<u8> {
    let mut bytes = sandbox.read(name);
    *bytes.last_mut().unwrap() ^= 1;
    sandbox.write(name, &bytes);
    bytes
}

#[test]
fn a_full_disk_keeps_the_last_checkpoint_and_the_run_goes_on() {
    let sandbox = Sandbox::with_runs();
    let before = sandbox.files("run");
    sandbox.call("data inspect images.npy", 0, "");
    // A block of `ulimit -f` has 512 bytes. The log has the longest file but for the checkpoints.
    let log = sandbox.read(&format!("run/{LOG}")).len();
    let limited = |bytes: usize, arguments| {
        let mut command = sandbox.command(&format!("ulimit -f {}", bytes / 512), arguments);
        expect(command.output().unwrap(), 1, "File too large")
    };
    let stderr = limited(log + 512, RESUME);
    assert!(
        stderr.contains("of step 28") && stderr.contains("--resume run"),
        "{stderr}"
    );
    let after = sandbox.files("run");
    assert!(after.keys().eq(before.keys()), "{after:?}");
    assert_eq!(
        [after[CHECKPOINT], after[PREVIOUS]],
        [before[CHECKPOINT], before[PREVIOUS]]
    );
    sandbox.call(RESUME, 0, "");
    assert_eq!(sandbox.files("run"), sandbox.files("whole"));

    // The limit lets the model through, and stops the first checkpoint that has the optimiser's state.
    let size = sandbox.read(&format!("run/{MODEL}")).len();
    let start = "train --config tiny.toml --out new";
    assert!(limited(size + 1024, start).contains(CHECKPOINT));
    assert_eq!(sandbox.saved_step("new"), 0);
    sandbox.call("train --resume new", 0, "");
    assert_eq!(sandbox.files("new")[LOG], sandbox.files("whole")[LOG]);
}

#[test]
fn a_damaged_newest_checkpoint_is_set_aside_for_the_one_before() {
    let sandbox = Sandbox::with_runs();
    let damaged = flip(&sandbox, &format!("run/{CHECKPOINT}"));
    let stderr = sandbox.call(RESUME, 0, "does not match its checksum");
    assert!(stderr.contains("of step 27"), "{stderr}");
    assert_eq!(sandbox.files("run"), sandbox.files("whole"));
    assert_eq!(
        sandbox.read(&format!("run/{CHECKPOINT}.damaged-1")),
        damaged
    );

    sandbox.write(&format!("run/{CHECKPOINT}"), "");
    sandbox.write(&format!("run/{MODEL}"), &damaged[..100]);
    sandbox.call("encode run --out codes.npz", 1, "--resume` writes it anew");
    sandbox.call(RESUME, 0, "finished already");
    assert_eq!(sandbox.files("run"), sandbox.files("whole"));
}

#[test]
fn a_run_with_no_whole_checkpoint_is_never_started_over() {
    let sandbox = Sandbox::with_runs();
    for name in [CHECKPOINT, PREVIOUS] {
        flip(&sandbox, &format!("run/{name}"));
    }
    let before = sandbox.files("run");
    sandbox.call(RESUME, 1, &format!("--branch run/{PHASE1}"));
    sandbox.call("train --config tiny.toml --out run", 1, "already has");
    assert_eq!(sandbox.files("run"), before);
    sandbox.call(&format!("train --branch run/{PHASE1} --out again"), 0, "");
    assert_eq!(sandbox.files("again")[MODEL], sandbox.files("whole")[MODEL]);

    for name in [CHECKPOINT, PREVIOUS, PHASE1] {
        sandbox.remove(&format!("run/{name}"));
        sandbox.remove(&format!("whole/{name}"));
    }
    sandbox.call(RESUME, 1, "no checkpoint");
    sandbox.call("train --resume whole", 0, "finished already");
}

#[test]
fn a_file_of_a_newer_format_is_refused_and_left_alone() {
    let sandbox = Sandbox::with_runs();
    sandbox.copy("run", "kept");
    for (name, stamp) in [(CHECKPOINT, &br#"format\":2"#[..]), (LOG, br#"format":1"#)] {
        sandbox.copy("kept", "run");
        let mut bytes = sandbox.read(&format!("run/{name}"));
        let place = bytes.windows(stamp.len()).position(|found| found == stamp);
        bytes[place.unwrap() + stamp.len() - 1] = b'7';
        sandbox.write(&format!("run/{name}"), bytes);
        let before = sandbox.files("run");
        sandbox.call(RESUME, 1, "has format 7");
        assert_eq!(sandbox.files("run"), before);
    }
}

#[test]
fn a_damaged_log_costs_at_most_its_own_lines() {
    let sandbox = Sandbox::with_runs();
    let (path, whole) = (format!("run/{LOG}"), sandbox.files("whole"));
    let log = sandbox.read(&path);
    sandbox.copy("run", "kept");

    sandbox.write(&path, [&log[..], &[0; 4096]].concat());
    sandbox.finish("run").unwrap();
    assert_eq!(sandbox.files("run"), whole);

    sandbox.copy("kept", "run");
    sandbox.write(&path, &log[..log.len() - 9]);
    sandbox.call(RESUME, 0, "steps 28 to 28 are taken again");
    assert_eq!(sandbox.files("run"), whole);

    sandbox.copy("kept", "run");
    sandbox.write(&path, [b"?", &log[1..]].concat());
    sandbox.call(RESUME, 0, "lacks 1 of the first 28 steps");
    assert!(
        sandbox
            .text(&format!("whole/{LOG}"))
            .lines()
            .skip(1)
            .eq(sandbox.text(&path).lines())
    );
    assert_eq!(sandbox.read(&format!("{path}.damaged-1"))[1..], log[1..]);

    sandbox.copy("kept", "run");
    sandbox.remove(&path);
    sandbox.call(RESUME, 0, "lacks 28 of the first 28 steps");
    assert_eq!(sandbox.files("run")[MODEL], whole[MODEL]);
}

#[test]
fn changed_data_is_refused_until_it_is_put_back() {
    let sandbox = Sandbox::with_runs();
    let before = sandbox.files("run");
    let (mut one_pixel, mut reordered) = (pixels(7), pixels(7));
    one_pixel[70] ^= 1;
    reordered.rotate_left(16);
    for (other, message) in [
        (one_pixel, "has other pixels"),
        (pixels(8), "began on 7 images, and it now has 8"),
        (reordered, "another order"),
    ] {
        sandbox.write_images("images.npy", other);
        sandbox.call(RESUME, 1, message);
        sandbox.call("train --branch run --out branch", 1, message);
        assert_eq!(sandbox.files("run"), before);
        assert!(!sandbox.path("branch").exists());
    }
    sandbox.call("train --branch run --out branch --other-images", 0, "");
    assert!(
        sandbox
            .text("branch/config.toml")
            .contains("onto other images")
    );
    sandbox.write_images("images.npy", pixels(7));
    sandbox.call(RESUME, 0, "");
    assert_eq!(sandbox.files("run"), sandbox.files("whole"));
}

#[test]
fn a_second_process_is_turned_away_and_the_first_goes_on() {
    let sandbox = Sandbox::new();
    let train =
        "train --config tiny.toml --steps 1000000000 --set checkpoint_every=1000000000 --out run";
    let mut first = sandbox.spawn(train);
    wait_for(&mut first, || sandbox.logged("run") > 0);
    for second in [train, RESUME, "train --resume run --steps 2000000000"] {
        sandbox.call(second, 1, "another process is training this run");
    }
    signal(&first, "TERM");
    expect(first.wait_with_output().unwrap(), 1, "saved at step");
    let records = lievae::Run::open(sandbox.path("run"))
        .unwrap()
        .records()
        .unwrap();
    assert!(
        records
            .iter()
            .map(|record| record.step)
            .eq(1..=sandbox.saved_step("run"))
    );
}

#[test]
fn a_second_writer_shows_even_without_locks() {
    let sandbox = Sandbox::new();
    let mut first = sandbox.spawn("train --config tiny.toml --steps 1000000000 --out run");
    wait_for(&mut first, || sandbox.logged("run") > 0);
    let log = File::options()
        .append(true)
        .open(sandbox.path("run").join(LOG));
    std::io::Write::write_all(&mut log.unwrap(), b"{}\n").unwrap();
    expect(
        first.wait_with_output().unwrap(),
        1,
        "another process has written",
    );
}

#[test]
fn an_out_that_holds_a_run_or_someone_elses_files_is_left_as_it_is() {
    let sandbox = Sandbox::with_runs();
    fs::create_dir(sandbox.path("site")).unwrap();
    sandbox.write("site/config.toml", "title = 'mine'");
    for folder in ["run", "whole", "site"] {
        let before = sandbox.files(folder);
        for start in ["--config tiny.toml", "--branch whole"] {
            sandbox.call(&format!("train {start} --out {folder}"), 1, "already has");
        }
        assert_eq!(sandbox.files(folder), before);
    }
    sandbox.call("train --resume site", 1, "not a run");
}

#[test]
fn closed_pipes_do_not_stop_training() {
    let sandbox = Sandbox::with_runs();
    let closed = || std::io::pipe().unwrap().1;
    let output = sandbox.command("", RESUME).stderr(closed()).output();
    expect(output.unwrap(), 0, "");
    assert_eq!(sandbox.files("run"), sandbox.files("whole"));

    let mut start = sandbox.command("", "train --config tiny.toml --out new");
    expect(start.stdout(closed()).output().unwrap(), 1, "Broken pipe");
    assert_eq!(sandbox.saved_step("new"), STEPS);
    assert!(sandbox.path("new/report.html").exists());
}

#[test]
fn divergence_keeps_the_last_good_state_and_a_branch_goes_on_from_it() {
    let sandbox = Sandbox::new();
    let overflowing = "--set c_min=1e30 --set c_max=1e30";
    let start = format!("train --config tiny.toml {overflowing} --out run");
    let stderr = sandbox.call(&start, 1, "diverged at step 21: `hinge`");
    let branch = format!("--branch run/{CHECKPOINT}");
    assert!(
        stderr.contains("of step 20") && stderr.contains(&branch),
        "{stderr}"
    );
    let before = sandbox.files("run");
    sandbox.call(RESUME, 1, "diverged at step 21");
    assert_eq!(sandbox.files("run"), before);
    sandbox.call(
        &format!("train {branch} --set c_min=1e-4 --set c_max=1e4 --out new"),
        0,
        "",
    );
    assert_eq!(sandbox.saved_step("new"), STEPS);
}

#[test]
fn an_edit_of_the_config_is_said_to_have_no_effect() {
    let sandbox = Sandbox::with_runs();
    let edited = sandbox
        .text("run/config.toml")
        .replace("steps = 48", "steps = 96");
    sandbox.write("run/config.toml", &edited);
    sandbox.call(RESUME, 0, "differs from the checkpoint's settings");
    assert_eq!(
        (sandbox.saved_step("run"), sandbox.text("run/config.toml")),
        (STEPS, edited)
    );
}
