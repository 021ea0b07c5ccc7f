//! `lievae diagnose`, `lievae report` and the events of a run, as a user meets them.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use lievae::data::read_batch;
use lievae::train::State;
use lievae::{Device, Run};
use npyz::WriterBuilder;
use serde_json::Value;

use crate::planted::*;

const EVENTS: &str = "run/events.out.tfevents.lievae";

/// A folder with 20 images in `images.npy`, and 24 steps on them in `run`.
fn trained() -> (tempfile::TempDir, Run) {
    let (folder, data) = (tempfile::tempdir().unwrap(), images(20));
    let mut settings = random(3).settings;
    (settings.steps, settings.data) = (Some(24), Some(folder.path().join("images.npy")));
    let mut bytes = vec![0; 20 * IMAGE.bytes()];
    read_batch(&data, &Vec::from_iter(0..20), &mut bytes);
    let file = File::create(folder.path().join("images.npy")).unwrap();
    let shape = IMAGE.batch(20).map(|size| size as u64);
    let options = npyz::WriteOptions::<u8>::new()
        .default_dtype()
        .shape(&shape);
    let mut writer = options
        .writer(std::io::BufWriter::new(file))
        .begin_nd()
        .unwrap();
    writer.extend(bytes).and_then(|()| writer.finish()).unwrap();
    let run = Run::create(folder.path().join("run"), &settings, &data).unwrap();
    run.train(&data, Device::default()).unwrap();
    (folder, run)
}

/// What a call printed, on both streams. It must end with `status`.
#[track_caller]
fn call(folder: &Path, arguments: &str, status: i32) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lievae"));
    command.args(arguments.split(' ')).current_dir(folder);
    let output = command
        .env("LIEVAE_CACHE", folder.join("cache"))
        .output()
        .unwrap();
    let [result, messages] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(
        output.status.code(),
        Some(status),
        "{arguments}: {messages}"
    );
    if status == 0 { result } else { messages }
}

#[test]
fn diagnose_prints_and_exports_what_the_library_finds() {
    let (folder, run) = trained();
    let arguments =
        "diagnose run --at-mean --out found --path 0:1,1:1 --corrupted --unfamiliar images.npy";
    let json: Value =
        serde_json::from_str(&call(folder.path(), &format!("{arguments} --json"), 0)).unwrap();
    let c = State::load(&run.folder().join("checkpoint.safetensors"))
        .unwrap()
        .calibration
        .unwrap();
    assert_eq!(
        (&json["c"], &json["c_calibrated"]),
        (&c.adapted.into(), &c.calibrated.into())
    );
    let mut model = run.model().unwrap().on(Device::auto().unwrap()).unwrap();
    let found = model.diagnose(&images(20), &AT_MEAN).unwrap();
    let pair = found.pairs[2];
    for (key, value) in [
        ("i", 1.0),
        ("j", 2.0),
        ("d", pair.d),
        ("delta", pair.delta),
        ("u", pair.u),
    ] {
        assert_eq!(json["pairs"][2][key], value, "{key}");
    }
    assert_eq!(json["pairs"][2]["class"], "strongly non-commutative");
    assert_eq!(json["paths"][0]["areas"][0][2], 0.5);
    assert_eq!(json["detections"].as_array().unwrap().len(), 5);
    assert!(call(folder.path(), arguments, 0).contains("R̄ at the adapted C"));

    let mut npz =
        zip::ZipArchive::new(File::open(folder.path().join("found/uncertainty.npz")).unwrap())
            .unwrap();
    let maps = npyz::NpyFile::new(npz.by_name("map.npy").unwrap()).unwrap();
    assert_eq!(maps.shape(), [20, 8, 7]);
    let maps: Vec<f32> = maps.into_vec().unwrap();
    let mut csv = csv::Reader::from_path(folder.path().join("found/uncertainty.csv")).unwrap();
    let rows: Vec<(usize, f64, f64, f64)> = csv.deserialize().map(Result::unwrap).collect();
    assert!(
        rows.iter()
            .map(|row| (row.0, row.1))
            .eq(found.scores.iter().map(|s| (s.index, s.uncertainty)))
    );
    for (map, row) in maps.chunks(56).zip(rows) {
        assert_agrees(
            map.iter().map(|x| x * x).sum::<f32>().sqrt().into(),
            row.1,
            row.1,
        );
    }

    let drawn = |options| {
        call(
            folder.path(),
            &format!("diagnose run --json --images 9 {options}"),
            0,
        )
    };
    assert_eq!(drawn("--threads 1"), drawn("--threads 3"));
    assert_ne!(drawn("--seed 1"), drawn("--seed 2"));
}

#[test]
fn pictures_keep_their_names_and_a_held_out_share_can_be_measured() {
    let (folder, _) = trained();
    let at = folder.path();
    fs::create_dir(at.join("mine")).unwrap();
    for (name, grey) in [("b.png", 200), ("a.png", 30)] {
        let mut encoder =
            png::Encoder::new(File::create(at.join("mine").join(name)).unwrap(), 30, 20);
        encoder.set_color(png::ColorType::Grayscale);
        let mut writer = encoder.write_header().unwrap();
        writer.write_image_data(&[grey; 600]).unwrap();
    }
    let printed = call(at, "diagnose run --data mine --out found", 0);
    assert!(
        printed.contains("b.png (") && !printed.contains("Spearman"),
        "{printed}"
    );
    let table = fs::read_to_string(at.join("found/uncertainty.csv")).unwrap();
    let last = table.lines().map(|line| line.rsplit(',').next().unwrap());
    assert!(last.eq(["file", "a.png", "b.png"]), "{table}");

    call(
        at,
        "train --config run/config.toml --set held_out=0.25 --out split",
        0,
    );
    assert!(call(at, "diagnose split --held-out", 0).contains("on 5 images"));
    assert!(call(at, "diagnose split", 0).contains("on 5 images"));
    assert!(call(at, "diagnose split --training", 0).contains("on 15 images"));
    let page = || fs::read(at.join("split/report.html")).unwrap();
    let after_training = page();
    assert!(call(at, "report split", 0).contains("held-out"));
    assert!(page() == after_training);
}

#[test]
fn wrong_calls_say_why_and_lose_nothing() {
    let (folder, _) = trained();
    fs::copy(
        folder.path().join("images.npy"),
        folder.path().join("uncertainty.npz"),
    )
    .unwrap();
    for (arguments, status, message) in [
        (
            "diagnose run --path 0:1,7:1 --out new",
            2,
            "the latents are 0 to 2",
        ),
        ("diagnose run --path 0=1", 2, "not a move"),
        ("diagnose run --screen 0", 2, "above 0"),
        (
            "diagnose run --data uncertainty.npz --out .",
            2,
            "would replace them",
        ),
        ("diagnose run --held-out --out new", 2, "held out no images"),
        ("diagnose absent --out new", 1, "not a run"),
        ("report run absent --out new", 1, "not a run"),
    ] {
        let printed = call(folder.path(), arguments, status);
        assert!(printed.contains(message), "{arguments}: {printed}");
    }
    assert!(!folder.path().join("new").exists());
    call(folder.path(), "report run run --out both", 0);
    let page = fs::read_to_string(folder.path().join("both/report.html")).unwrap();
    assert!(page.contains("2 runs compared") && page.contains("comparison-training"));
}

/// The time of each event of a file, and all else in it.
fn events(path: &Path) -> (Vec<f64>, Vec<Vec<u8>>) {
    let (bytes, mut found) = (fs::read(path).unwrap(), Vec::new());
    let mut rest = &bytes[..];
    while let Some((length, frame)) = rest.split_first_chunk() {
        // The length's checksum comes before the event, whose first field is the time.
        let (event, after) = frame[4..].split_at(u64::from_le_bytes(*length) as usize);
        let (time, fields) = event[1..].split_first_chunk().unwrap();
        found.push((f64::from_le_bytes(*time), fields.to_vec()));
        rest = &after[4..];
    }
    found.into_iter().unzip()
}

#[test]
fn events_have_their_times_and_after_a_resume_each_step_once() {
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let (began, (folder, run)) = (now(), trained());
    let path = folder.path().join(EVENTS);
    let (times, whole) = events(&path);
    assert!(times.iter().all(|time| (began..now()).contains(time)));
    // After its key comes the step, which is below 128.
    assert!(whole.iter().map(|event| event[1]).eq(0..=24));

    // A kill leaves the events ahead of the checkpoint. Those up to it keep their times.
    let (checkpoint, phase1) = (
        run.folder().join("checkpoint.safetensors"),
        run.phase1_checkpoint().unwrap(),
    );
    let kept = State::load(&phase1).unwrap().model.step as usize + 1;
    fs::copy(phase1, checkpoint).unwrap();
    let resumed = || {
        run.train(&images(20), Device::default()).unwrap();
        let (times, again) = events(&path);
        assert!(again == whole);
        times
    };
    let later = resumed();
    assert!(later[..kept] == times[..kept] && later[kept] > times[24]);

    // Those that are damaged, cut or missing are made from the log.
    let mut bytes = fs::read(&path).unwrap();
    bytes[200] ^= 1;
    for damaged in [&bytes[..], &bytes[..190], &[]] {
        fs::write(&path, damaged).unwrap();
        resumed();
    }
}
