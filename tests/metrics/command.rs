//! `lievae evaluate`, on files as users save them.

use std::fs::{self, File};
use std::io::Write;

use lievae::data::ImageShape;
use lievae::metrics::{Inception, Moments};
use lievae::{Device, Run};
use npyz::half::f16;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::sandbox::Sandbox;
use crate::{fid, matrix, uniform};

const POINTS: usize = 120;

impl Sandbox {
    /// It starts with `factors.npy`, of 3 × 4 values, and `codes.npy`, which blurs them.
    fn new() -> Self {
        let sandbox = Self::empty();
        sandbox.write(
            "factors.npy",
            npy("<i8", &[POINTS, 2], &matrix(POINTS, 2, factor)),
        );
        sandbox.write(
            "codes.npy",
            npy("<f4", &[POINTS, 3], &matrix(POINTS, 3, code)),
        );
        sandbox
    }

    /// With `images.npy`, and a tiny model of them in `run`.
    fn with_run(settings: &str) -> Self {
        let sandbox = Self::new();
        let pixel = |i, k| (40.0 * factor(i, k / 32) + 100.0 * uniform(2, i * 64 + k)).floor();
        sandbox.write(
            "images.npy",
            npy("|u1", &[POINTS, 8, 8], &matrix(POINTS, 64, pixel)),
        );
        let tiny = "--set conv_widths=[4] --set hidden=8 --set n=3 --set d=3 --set batch=8 --set categories=[2,3]";
        sandbox.json(&format!(
            "train --preset 3dshapes --data images.npy --steps 20 --out run {tiny} {settings}"
        ));
        sandbox
    }

    fn write_npz(&self, name: &str, members: &[(&str, Vec<u8>)]) {
        let mut zip = ZipWriter::new(File::create(self.path(name)).unwrap());
        for (key, bytes) in members {
            zip.start_file(format!("{key}.npy"), SimpleFileOptions::default())
                .unwrap();
            zip.write_all(bytes).unwrap();
        }
        zip.finish().unwrap();
    }

    #[track_caller]
    fn refuses(&self, arguments: &str, status: i32, words: &str) {
        self.fails(&format!("evaluate {arguments}"), status, words);
    }
}

fn factor(point: usize, k: usize) -> f64 {
    [point % 3, point / 3 % 4][k] as f64
}

/// Small whole numbers, which every type holds.
fn code(point: usize, j: usize) -> f64 {
    3.0 * factor(point, j % 2) + (8.0 * uniform(1, point * 3 + j)).floor()
}

/// An npy file. A `kind` that ends in `F` is in Fortran's order, as the values must be.
fn npy(kind: &str, shape: &[usize], values: &[f64]) -> Vec<u8> {
    let order = if kind.ends_with('F') { "True" } else { "False" };
    let kind = kind.trim_end_matches('F');
    let shape: String = shape.iter().map(|size| format!("{size},")).collect();
    let header = format!("{{'descr': '{kind}', 'fortran_order': {order}, 'shape': ({shape}), }}");
    let mut bytes = format!("?NUMPY\x01\x00\x76\x00{header:117}\n").into_bytes();
    bytes[0] = 0x93;
    for &x in values {
        let mut number = match &kind[1..] {
            "f2" => f16::from_f64(x).to_le_bytes().to_vec(),
            "f4" => (x as f32).to_le_bytes().to_vec(),
            "f8" => x.to_le_bytes().to_vec(),
            _ => (x as i64).to_le_bytes()[..kind[2..].parse().unwrap()].to_vec(),
        };
        if kind.starts_with('>') {
            number.reverse();
        }
        bytes.extend(number);
    }
    bytes
}

#[test]
fn arrays_give_the_same_scores_however_they_are_saved() {
    let sandbox = Sandbox::new();
    let scores = |codes: &str, factors: &str| {
        let result = sandbox.json(&format!(
            "evaluate --codes {codes} --factors {factors} --metrics mig,sap"
        ));
        ["mig", "sap", "sap_continuous"].map(|key| result[key].as_f64().unwrap())
    };
    let (clean, codes) = (scores("codes.npy", "factors.npy"), matrix(POINTS, 3, code));
    for kind in [
        "<f2", ">f4", "<f8", "|i1", "<i2", ">i4", "<i8", "|u1", "<u2", "<u4", "<u8",
    ] {
        sandbox.write("saved.npy", npy(kind, &[POINTS, 3], &codes));
        assert_eq!(scores("saved.npy", "factors.npy"), clean, "{kind}");
    }
    let transposed = matrix(3, POINTS, |j, i| code(i, j));
    sandbox.write("saved.npy", npy("<f8F", &[POINTS, 3, 1, 1], &transposed));
    assert_eq!(scores("saved.npy", "factors.npy"), clean);

    // Values, some of which have been through f32, and dSprites' constant colour.
    let value = |i, k: usize| match (k, 0.1 * factor(i, k % 2) - 0.7) {
        (2, _) => 1.0,
        (_, x) if i % 2 == 0 => f64::from(x as f32),
        (_, x) => x,
    };
    let values = npy("<f8", &[POINTS, 3], &matrix(POINTS, 3, value));
    sandbox.write_npz("only.npz", &[("arr_0", values.clone())]);
    sandbox.write_npz(
        "both.npz",
        &[
            ("codes", npy("<f4", &[POINTS, 3], &codes)),
            ("factors", values),
        ],
    );
    assert_eq!(scores("codes.npy", "only.npz"), clean);
    assert_eq!(scores("both.npz", "both.npz"), clean);

    let binary = matrix(POINTS, 1, |i, _| f64::from(i % 3 == 0));
    sandbox.write("flat.npy", npy("|b1", &[POINTS], &binary));
    sandbox.write("column.npy", npy("<f4", &[POINTS, 1], &binary));
    assert_eq!(
        scores("codes.npy", "flat.npy"),
        scores("codes.npy", "column.npy")
    );
}

#[test]
fn bad_arrays_and_wrong_calls_are_explained() {
    let sandbox = Sandbox::new();
    let codes = matrix(POINTS, 3, code);
    let with_nan = matrix(
        POINTS,
        3,
        |i, j| if (i, j) == (7, 2) { f64::NAN } else { 0.0 },
    );
    for (bytes, words) in [
        (
            npy("<f4", &[3, POINTS], &codes),
            "3 rows of codes and 120 of factors",
        ),
        (
            npy("<f4", &[POINTS, 3], &with_nan),
            "NaN in row 7, column 2",
        ),
        (npy("<f4", &[POINTS, 3], &codes[1..]), "truncated"),
        (npy("<f4", &[1 << 40, 3], &codes), "truncated"),
        (npy("<f4", &[1 << 40, 1 << 40], &codes), "truncated"),
        (npy("|O8", &[POINTS, 3], &codes), "pickle"),
        (npy("<f4", &[60, 2, 3], &codes), "not a row of numbers"),
        (npy("<f4", &[0, 3], &[]), "empty"),
        (npy("<c8", &[POINTS, 3], &codes), "not real numbers"),
        (b"1,2,3\n".to_vec(), "numpy.save"),
    ] {
        sandbox.write("bad.npy", &bytes);
        sandbox.refuses("--codes bad.npy --factors factors.npy", 1, words);
    }
    sandbox.write("bad.npy", npy("<f4", &[POINTS, 3], &with_nan));
    sandbox.refuses("--codes codes.npy --factors bad.npy", 1, "factors have NaN");
    let member = || npy("<f4", &[POINTS, 3], &codes);
    sandbox.write_npz("two.npz", &[("a", member()), ("b", member())]);
    sandbox.refuses("--codes two.npz --factors factors.npy", 1, "a.npy");

    let arrays = "--codes codes.npy --factors factors.npy";
    sandbox.refuses(&format!("{arrays} --metrics recon"), 1, "only codes");
    sandbox.refuses(&format!("{arrays} --points 10"), 1, "too few");
    sandbox.refuses(&format!("{arrays} --metrics fmv"), 2, "fvm");
    sandbox.refuses(&format!("run {arrays}"), 2, "cannot be used with");
    sandbox.refuses("--codes codes.npy", 2, "--factors");
    sandbox.refuses("run --fid-of samples", 2, "among the --metrics");
    sandbox.refuses("", 2, "required");
}

#[test]
fn a_run_scores_as_its_encoded_arrays_do() {
    let sandbox = Sandbox::with_run("");
    let of_run = sandbox.json("evaluate run --factors factors.npy --seed 5");
    sandbox.json("encode run --out encoded.npz");
    let of_arrays = sandbox.json("evaluate --codes encoded.npz --factors factors.npy --seed 5");
    for key in "fvm fvm_continuous beta_vae mig sap dci_disentanglement dci_completeness dci_informativeness category_nmi".split(' ') {
        assert!(of_run[key].is_f64() && of_run[key] == of_arrays[key], "{key}");
    }
    assert_eq!(of_run["fvm_protocol"], "disentanglement_lib");
    assert_eq!(of_run["categories"].as_array().unwrap().len(), 4);

    let [text, notes] = sandbox.call(
        "evaluate --codes encoded.npz --factors factors.npy --fvm-protocol cfasl",
        0,
    );
    assert!(text.contains("protocol cfasl") && !notes.contains("give --categories"));
    let member = || npy("<f4", &[POINTS, 3], &matrix(POINTS, 3, code));
    sandbox.write_npz("theirs.npz", &[("mu", member()), ("logits", member())]);
    let theirs = "evaluate --codes theirs.npz --factors factors.npy --metrics categories";
    assert!(sandbox.call(theirs, 0)[1].contains("give --categories"));
    assert_eq!(
        sandbox.json(&format!("{theirs} --categories 1,2"))["categories"][2]["variable"],
        1
    );
    sandbox.refuses(
        "--codes encoded.npz --factors factors.npy --categories 2,2",
        1,
        "5 columns",
    );
    sandbox.refuses("run --metrics fvm", 1, "no factors");
}

#[test]
fn factors_from_a_file_follow_the_held_out_share() {
    let sandbox = Sandbox::with_run("--set held_out=0.5");
    let given = sandbox.json("evaluate run --factors factors.npy --metrics mig,sap");
    assert_eq!(given["points"], POINTS / 2);
    assert!(given["data"].to_string().contains("held-out"));

    // A table beside the images takes another way to the same rows.
    let row = |i| format!("{},{}\n", factor(i, 0), factor(i, 1));
    sandbox.write(
        "images.csv",
        String::from_iter((0..POINTS).map(row)).as_bytes(),
    );
    let beside = sandbox.json("evaluate run --metrics mig,sap");
    for key in ["mig", "sap", "sap_continuous"] {
        assert!(given[key].is_f64() && given[key] == beside[key], "{key}");
    }

    let all = sandbox.json("evaluate run --data images.npy --factors factors.npy --metrics mig");
    assert_eq!(all["points"], POINTS);
    sandbox.write("half.npy", npy("<i8", &[60, 2], &matrix(60, 2, factor)));
    sandbox.refuses("run --factors half.npy", 1, "each of the 120 images");
    sandbox.refuses("run --factors images.csv", 1, "read with its images");
}

#[test]
fn a_data_set_gives_its_factors_without_its_images_being_converted() {
    let sandbox = Sandbox::new();
    let factors = |file: &str| {
        let call = format!("evaluate --codes codes.npy --factors {file} --metrics mig");
        sandbox.json(&call)["factors"].to_string()
    };
    sandbox.json(&format!(
        "data render dsprites --count {POINTS} --out set.h5"
    ));
    assert_eq!(factors("set.h5"), r#"["shape","scale"]"#);
    let images = npy("|u1", &[POINTS, 4, 4], &matrix(POINTS, 16, code));
    let kinds = npy("<i8", &[POINTS], &matrix(POINTS, 1, factor));
    sandbox.write_npz("set.npz", &[("x", images), ("y", kinds)]);
    assert_eq!(factors("set.npz"), r#"["label_0"]"#);
    sandbox.write("set.csv", format!("kind\n{}", "a\nb\n".repeat(POINTS / 2)));
    assert_eq!(factors("set.h5"), r#"["kind"]"#);
    assert!(!sandbox.path("cache").exists());
}

#[test]
fn fid_takes_each_picture_from_its_own_size() {
    let sandbox = Sandbox::new();
    let path = |name: &str| sandbox.path(name);
    fid::save(&fid::weights(1008), &path("w.safetensors"));
    let inception = Inception::open(&path("w.safetensors")).unwrap();
    let folders = [
        ("large", [[150, 200, 3]; 2]),
        ("mixed", [[20, 31, 1], [330, 90, 3]]),
    ];
    let [large, mixed] = folders.map(|(folder, shapes)| {
        fs::create_dir(path(folder)).unwrap();
        let mut moments = Moments::default();
        for (seed, [height, width, channels]) in (0..).zip(shapes) {
            let shape = ImageShape {
                height,
                width,
                channels,
            };
            let pixels =
                Vec::from_iter((0..shape.bytes()).map(|k| (256.0 * uniform(seed, k)) as u8));
            let file = File::create(path(&format!("{folder}/{seed}.png"))).unwrap();
            let mut png = png::Encoder::new(file, width as u32, height as u32);
            png.set_color([png::ColorType::Grayscale, png::ColorType::Rgb][channels / 3]);
            png.write_header()
                .unwrap()
                .write_image_data(&pixels)
                .unwrap();
            moments
                .add(&inception.features(&pixels, shape).unwrap())
                .unwrap();
        }
        moments
    });
    let expected = large.distance(&mixed).unwrap();
    let call = "--fid large mixed --weights w.safetensors";
    let found = sandbox.json(&format!("evaluate {call}"))["fid"]
        .as_f64()
        .unwrap();
    // Other batches may round f32 otherwise.
    assert!((found / expected - 1.0).abs() < 1e-4, "{found} {expected}");
    assert!(!path("cache").exists());

    sandbox.write("mixed/broken.png", b"\x89PNG\r\n\x1a\n");
    sandbox.refuses(call, 1, "broken.png: it is truncated");
}

#[test]
fn recon_is_the_loss_of_the_reconstructions() {
    let squared: fn(f64, f64) -> f64 = |p, x| (p - x).powi(2);
    let crossed: fn(f64, f64) -> f64 = |p, x| -x * p.ln() - (1.0 - x) * (1.0 - p).ln();
    for (likelihood, loss) in [("squared-error", squared), ("cross-entropy", crossed)] {
        let sandbox = Sandbox::with_run(&format!("--set likelihood={likelihood}"));
        let result = sandbox.json("evaluate run");
        assert!(result["notes"][0].as_str().unwrap().contains("no factors"));
        assert_eq!(result.get("mig"), None);

        let model = Run::open(sandbox.path("run")).unwrap().model().unwrap();
        let cache = lievae::data::Cache::new(sandbox.path("cache")).quiet();
        let data = cache.open(&sandbox.path("images.npy")).unwrap();
        let (all, mut pixels): (Vec<_>, _) = ((0..POINTS).collect(), vec![0; POINTS * 64]);
        lievae::data::read_batch(&*data, &all, &mut pixels);
        let mut inference = model.on(Device::default()).unwrap();
        let codes = inference.encode(&*data, &all).unwrap();
        let decoded = inference.decode(&codes.mu, &codes.logits).unwrap();
        let losses = decoded
            .data
            .iter()
            .zip(pixels)
            .map(|(&p, x)| loss(p.into(), f64::from(x) / 255.0));
        let expected = losses.sum::<f64>() / POINTS as f64;

        let [recon, sampled] = ["recon", "recon_sampled"].map(|key| result[key].as_f64().unwrap());
        assert!((recon / expected - 1.0).abs() < 1e-6, "{recon} {expected}");
        assert_ne!(recon, sampled);
        let reseeded = sandbox.json("evaluate run --seed 1");
        assert_ne!(reseeded["recon_sampled"], sampled);
    }
}

#[test]
fn fid_names_its_weights_and_is_zero_against_itself() {
    let sandbox = Sandbox::with_run("");
    fid::save(&fid::weights(1008), &sandbox.path("w.safetensors"));
    let options = "--weights w.safetensors --fid-images 3";
    let itself = sandbox.json(&format!("evaluate --fid images.npy images.npy {options}"));
    assert_eq!(itself["fid"], 0.0);
    assert_eq!(itself["fid_weights"]["name"], "w.safetensors");
    assert_eq!(itself["fid_weights"]["variant"], "pytorch-fid");
    assert!(
        itself["notes"]
            .to_string()
            .contains("published FID only if")
    );

    let [reconstructions, samples] = ["reconstructions", "samples"].map(|of| {
        let result = sandbox.json(&format!(
            "evaluate run --metrics fid --fid-of {of} {options}"
        ));
        assert_eq!(
            (&result["fid_of"], &result["fid_images"][1]),
            (&of.into(), &3.into())
        );
        result["fid"].as_f64().unwrap()
    });
    assert!(reconstructions > 0.0 && samples > 0.0 && reconstructions != samples);

    // A file in either cache is used only if it is the standard weights.
    let snapshot = sandbox.path("hub/models--timm--inception_v3.tv_in1k/snapshots/0");
    fs::create_dir_all(&snapshot).unwrap();
    fs::rename(
        sandbox.path("w.safetensors"),
        snapshot.join("model.safetensors"),
    )
    .unwrap();
    sandbox.refuses("run --metrics fid", 1, "by its checksum");
}
