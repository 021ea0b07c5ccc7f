//! The `lievae` binary, used as a script would use it, on tiny models.

mod sandbox;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use npyz::{NpyFile, WriteOptions, WriterBuilder};
use serde_json::Value;

use sandbox::Sandbox;

const TINY: &str = "--set conv_widths=[4,4] --set hidden=8 --set n=3 --set d=3 --set batch=8";

impl Sandbox {
    /// It starts with `images.npy`: five RGB images of 10×14.
    fn new() -> Self {
        let sandbox = Self::empty();
        sandbox.write_images("images.npy", &[0, 1, 2, 3, 4], [10, 14, 3]);
        sandbox
    }

    /// An image of noise for each seed.
    fn write_images(&self, name: &str, seeds: &[u64], shape: [u64; 3]) {
        let dims = [&[seeds.len() as u64], &shape[..]].concat();
        let options = WriteOptions::<u8>::new().default_dtype().shape(&dims);
        let file = File::create(self.path(name)).unwrap();
        let mut writer = options
            .writer(std::io::BufWriter::new(file))
            .begin_nd()
            .unwrap();
        let bytes: u64 = shape.iter().product();
        let places = seeds
            .iter()
            .flat_map(|seed| seed * bytes..(seed + 1) * bytes);
        writer
            .extend(places.map(|place| (place.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8))
            .unwrap();
        writer.finish().unwrap();
    }

    /// The checksum of each file of a run, without the hidden draft that a kill may leave.
    fn files(&self, run: &str) -> BTreeMap<String, u32> {
        let entries = fs::read_dir(self.path(run)).unwrap().map(Result::unwrap);
        entries
            .map(|entry| {
                let name = entry.file_name().into_string().unwrap();
                let contents = if entry.path().is_dir() {
                    format!("{:?}", self.files(&format!("{run}/{name}"))).into()
                } else if name == "report.html" {
                    // Up to its heading, the page names its folder.
                    let page = fs::read_to_string(entry.path()).unwrap();
                    page.split("</h1>").last().unwrap().into()
                } else if name.contains("tfevents") {
                    // Its clock times differ, and are of one width.
                    entry.metadata().unwrap().len().to_le_bytes().into()
                } else {
                    fs::read(entry.path()).unwrap()
                };
                (name, crc32fast::hash(&contents))
            })
            .filter(|(name, _)| !name.starts_with('.'))
            .collect()
    }

    /// The shape and the values of each array.
    fn npz(&self, name: &str) -> BTreeMap<String, (Vec<u64>, Vec<f32>)> {
        let mut zip = zip::ZipArchive::new(File::open(self.path(name)).unwrap()).unwrap();
        let names: Vec<String> = zip.file_names().map(|name| name.unwrap().into()).collect();
        let array = |name: String| {
            let npy = NpyFile::new(zip.by_name(&name).unwrap()).unwrap();
            let shape = npy.shape().to_vec();
            let values = match npy.try_data::<i64>() {
                Ok(whole) => whole.map(|number| number.unwrap() as f32).collect(),
                Err(npy) => npy.into_vec().unwrap(),
            };
            (name.replace(".npy", ""), (shape, values))
        };
        names.into_iter().map(array).collect()
    }

    /// Asserts that a run's report has each phrase and no broken number, and loads nothing.
    #[track_caller]
    fn report(&self, run: &str, phrases: &[&str]) -> String {
        let page = self.read(&format!("{run}/report.html"));
        let mut parts = page.split("\"data:image/");
        let mut text = parts.next().unwrap().to_owned();
        text.extend(parts.map(|part| part.split_once('"').unwrap().1));
        for phrase in phrases {
            assert!(text.contains(phrase), "no {phrase:?} in {text}");
        }
        for banned in ["NaN", "inf ", "inf\"", "://", "url("] {
            assert!(!text.contains(banned), "{banned:?} in {text}");
        }
        text
    }
}

/// A call that trains on the built-in 3DShapes, unless `more` names data.
fn train(steps: u64, more: &str) -> String {
    format!("train --preset 3dshapes {TINY} --steps {steps} {more}")
}

#[test]
fn train_leaves_a_whole_run_and_prints_only_its_result() {
    let sandbox = Sandbox::new();
    let [stdout, stderr] = sandbox.call(&train(20, "--out run --json"), 0);
    let result: Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!(
        (&result["steps"], &result["run"]),
        (&20.into(), &"run".into())
    );
    assert!(result["data"].as_str().unwrap().contains("look-alikes"));
    assert!(sandbox.path(result["report"].as_str().unwrap()).is_file());
    assert!(stderr.contains("Phase 2, step 20/20"), "{stderr}");
    assert_eq!(
        Vec::from_iter(sandbox.files("run").into_keys()).join(" "),
        "checkpoint-phase1.safetensors checkpoint-previous.safetensors checkpoint.safetensors config.toml events.out.tfevents.lievae figures metrics.jsonl model.safetensors report.html"
    );

    let log = sandbox.read("run/metrics.jsonl");
    assert_eq!(log.lines().count(), 20);
    for (step, line) in (1..).zip(log.lines()) {
        let line: Value = serde_json::from_str(line).unwrap();
        let phase = if step <= 6 { 1 } else { 2 };
        assert_eq!(
            (&line["step"], &line["phase"]),
            (&step.into(), &phase.into())
        );
        for term in "loss recon consistency kl mi usage rec_shape shape_sep".split(' ') {
            assert!(line[term].is_f64(), "no {term} in {line}");
        }
        assert_eq!(line["hinge"].is_f64(), phase == 2);
    }

    let text = sandbox.report(
        "run",
        &[
            "look-alikes",
            "6 in Phase 1 and 14 in Phase 2",
            "20 audits",
            "aria-label=\"collapsed\"",
        ],
    );
    assert_eq!(text.matches("<figure id=").count(), 12);
}

#[test]
fn a_run_follows_from_its_config_at_any_thread_count() {
    let sandbox = Sandbox::new();
    sandbox.json(&train(20, "--out one --seed 5 --threads 1"));
    sandbox.json(&train(20, "--out three --seed 5 --threads 3"));
    sandbox.json("train --config one/config.toml --out again");
    sandbox.json("train --config one/config.toml --out other --seed 6");
    let one = sandbox.files("one");
    assert_eq!(sandbox.files("three"), one);
    assert_eq!(sandbox.files("again"), one);
    assert_ne!(
        sandbox.files("other")["metrics.jsonl"],
        one["metrics.jsonl"]
    );
}

#[test]
fn a_killed_run_resumes_to_the_same_files() {
    let sandbox = Sandbox::new();
    let call = |run| train(600, &format!("--set checkpoint_every=25 --out {run}"));
    let mut child = sandbox
        .command(&call("killed"))
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let logged = || {
        fs::read_to_string(sandbox.path("killed/metrics.jsonl"))
            .map_or(0, |log| log.lines().count())
    };
    while logged() < 55 && child.try_wait().unwrap().is_none() {
        thread::sleep(Duration::from_millis(1));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    assert!((55..600).contains(&logged()), "killed at step {}", logged());
    sandbox.json("report killed");
    sandbox.report("killed", &["not finished"]);

    sandbox.json("train --resume killed");
    sandbox.json(&call("whole"));
    assert_eq!(sandbox.files("killed"), sandbox.files("whole"));
}

#[test]
fn a_finished_run_is_left_alone_but_for_a_missing_report() {
    let sandbox = Sandbox::new();
    sandbox.json(&train(20, "--data images.npy --out run"));
    let (files, report) = (sandbox.files("run"), sandbox.path("run/report.html"));
    sandbox.fails(&train(9, "--out run"), 1, "--resume");
    assert_eq!(sandbox.files("run"), files);

    fs::write(&report, "mine").unwrap();
    sandbox.json("train --resume run");
    assert_eq!(sandbox.read("run/report.html"), "mine");
    fs::remove_file(&report).unwrap();
    sandbox.json("train --resume run");
    assert_eq!(sandbox.files("run"), files);

    fs::remove_file(&report).unwrap();
    fs::remove_file(sandbox.path("images.npy")).unwrap();
    let [_, stderr] = sandbox.call("train --resume run", 0);
    assert!(stderr.contains("no report was written"), "{stderr}");
}

#[test]
fn encode_keeps_the_order_of_its_input() {
    let sandbox = Sandbox::new();
    sandbox.json(&train(20, "--data images.npy --out run"));
    sandbox.write_images("reversed.npy", &[4, 3, 2, 1, 0], [10, 14, 3]);
    assert_eq!(sandbox.json("encode run --out codes.npz")["count"], 5);
    assert!(
        sandbox
            .npz("codes.npz")
            .keys()
            .eq(["category_sizes", "logits", "logvar", "mu"])
    );
    assert_eq!(sandbox.npz("codes.npz")["category_sizes"].1, [4.0]);

    sandbox.json("encode run --out forth.npz --reconstruct");
    sandbox.json("encode run --data reversed.npy --out back.npz --reconstruct");
    let (forth, back) = (sandbox.npz("forth.npz"), sandbox.npz("back.npz"));
    for (name, shape) in [
        ("mu", &[5, 3][..]),
        ("logvar", &[5, 3]),
        ("logits", &[5, 4]),
        ("reconstruction", &[5, 10, 14, 3]),
    ] {
        assert_eq!(forth[name].0, shape);
        let [forth, back] = [&forth[name].1, &back[name].1];
        let width = forth.len() / 5;
        assert!(forth.chunks(width).eq(back.rchunks(width)), "{name}");
        assert_ne!(forth, back, "{name}");
    }
    assert!(
        forth["reconstruction"]
            .1
            .iter()
            .all(|value| (0.0..=1.0).contains(value))
    );
}

#[test]
fn bench_times_either_phase() {
    for phase in [1, 2] {
        let result = Sandbox::new().json(&format!(
            "bench --preset dsprites {TINY} --phase {phase} --steps 3"
        ));
        assert!(result["ms_per_step"].as_f64().unwrap() > 0.0);
        assert_eq!(result["phase"], phase);
    }
}

#[test]
fn a_wrong_call_has_status_2_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("key.toml"), "preset = 'dsprites'\nbach = 8").unwrap();
    fs::write(sandbox.path("syntax.toml"), "batch 8").unwrap();
    fs::write(sandbox.path("latin1.toml"), b"# caf\xe9").unwrap();
    for (arguments, message) in [
        ("", "--preset or --config"),
        ("--preset shapes", "3dshapes"),
        ("--preset celeba", "--data"),
        ("--preset dsprites --set bach=8", "unknown setting `bach`"),
        ("--preset dsprites --set batch=0", "batch must be from 1"),
        ("--preset dsprites --set batch=x", "0 or more, for `batch`"),
        ("--preset dsprites --set categories=3", "a list such as"),
        ("--preset dsprites --set preset=celeba", "--preset"),
        ("--preset dsprites --model vae", "`commutator`"),
        ("--preset dsprites --steps 0", "above 0"),
        ("--config key.toml", "key.toml: unknown setting `bach`"),
        ("--config syntax.toml", "line 1"),
        ("--config latin1.toml", "saved as UTF-8"),
        ("--resume other", "cannot be used with"),
    ] {
        sandbox.fails(&format!("train --out run --json {arguments}"), 2, message);
        assert!(!sandbox.path("run").exists(), "{arguments}");
    }
}

#[test]
fn any_other_failure_has_status_1_and_changes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.json(&train(2, "--data images.npy --out run"));
    fs::write(sandbox.path("notes.txt"), "no images").unwrap();
    let files = sandbox.files("run");
    for (arguments, message) in [
        (&*train(2, "--data absent.h5 --out new"), "absent.h5"),
        (&train(2, "--data notes.txt --out new"), "not an HDF5"),
        (&train(2, "--out notes.txt"), "needs a folder"),
        ("train --config absent.toml --out new", "absent.toml"),
        ("train --resume new", "not a run"),
        ("report new", "not a run"),
        ("report run --data notes.txt", "not an HDF5"),
        ("encode run --data notes.txt --out new.npz", "not an HDF5"),
    ] {
        sandbox.fails(arguments, 1, message);
    }
    assert_eq!(sandbox.files("run"), files);
    assert!(!sandbox.path("new").exists() && !sandbox.path("new.npz").exists());
}

#[test]
fn a_diverged_run_says_so_and_reports_its_kept_state() {
    let sandbox = Sandbox::new();
    sandbox.fails(
        &train(20, "--set learning_rate=1e9 --out run"),
        1,
        "diverged at step 1",
    );
    sandbox.report("run", &["it has taken 0 of 20 steps"]);
}

#[test]
fn the_report_suits_any_images_and_categories() {
    let sandbox = Sandbox::new();
    sandbox.write_images("one.npy", &[0], [9, 150, 1]);
    sandbox.json(&train(
        1,
        "--data one.npy --set categories=[2,30] --out run",
    ));
    sandbox.report(
        "run",
        &[
            "1 image of 9×150×1",
            "its 1 step:",
            "Variable 1 shows the 24 most used of 30",
        ],
    );

    sandbox.write_images("two.npy", &[1, 2], [9, 150, 1]);
    sandbox.json("report run --data two.npy");
    sandbox.report("run", &["<strong>one.npy", "from <strong>two.npy"]);
}

#[test]
#[cfg(unix)]
fn a_file_name_stays_text_in_the_report() {
    let (sandbox, name) = (Sandbox::new(), r#"<b>"x"&amp;.npy"#);
    fs::rename(sandbox.path("images.npy"), sandbox.path(name)).unwrap();
    sandbox.json(&train(2, &format!("--data {name} --out run")));
    let text = sandbox.report("run", &["&lt;b&gt;&quot;x&quot;&amp;amp;.npy"]);
    assert!(!text.contains("<b>"));
}

#[test]
fn a_settings_file_from_windows_is_read() {
    let sandbox = Sandbox::new();
    let settings = "\u{feff}preset = \"dsprites\"\r\n# mine\r\nseed = 7\r\n";
    fs::write(sandbox.path("mine.toml"), settings).unwrap();
    sandbox.json(&format!(
        "train --config mine.toml {TINY} --steps 2 --out run"
    ));
    assert!(sandbox.read("run/config.toml").contains("\nseed = 7\n"));
}
