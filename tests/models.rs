//! The models by name: their settings, every command on each, and a model from outside the crate.

use std::path::Path;
use std::process::{Command, Output};

use lievae::data::{Dataset, ImageShape, InMemory};
use lievae::model::{self, Init, Model, Term};
use lievae::selfcheck::{ROUNDOFF, Step, tiny_model};
use lievae::settings::{ModelKind, PRESETS};
use lievae::train::{Phase, Schedule, Trainer};
use lievae::{Device, Run, Settings, bench};
use serde_json::Value;

const MODELS: [&str; 7] = [
    "commutator",
    "phase1",
    "control",
    "lg-vae",
    "clg-vae",
    "beta-vae",
    "cfasl",
];
const IMAGE: ImageShape = ImageShape {
    height: 8,
    width: 7,
    channels: 1,
};

fn images() -> InMemory {
    bench::random_images(IMAGE, 20, 0).unwrap()
}

fn with(preset: &str, changes: &[(&str, &str)]) -> Settings {
    let mut settings = Settings::preset(preset).unwrap();
    for (key, value) in changes {
        settings.set(key, value).unwrap();
    }
    settings
}

fn short(model: ModelKind) -> Settings {
    let mut settings = tiny_model(model);
    (settings.steps, settings.learning_rate) = (Some(20), 3e-3);
    settings
}

fn finish<'d>(settings: &Settings, data: &'d dyn Dataset) -> Trainer<'d> {
    let mut trainer = Trainer::new(settings, data, Device::default()).unwrap();
    while !trainer.is_finished() {
        trainer.advance(u64::MAX).unwrap();
    }
    trainer
}

#[test]
fn each_model_brings_its_published_settings() {
    let of = |preset, model| with(preset, &[("model", model)]);
    let steps = |s: &Settings, images| Schedule::new(s, images).steps;
    let s = of("dsprites", "clg-vae");
    assert_eq!(
        (
            s.lambda_hessian,
            s.lambda_commute,
            s.learning_rate,
            s.init_scale
        ),
        (40.0, 0.0, 1e-4, 1e-3)
    );
    assert_eq!(
        (s.n, s.batch, s.phase1_epochs, s.phase2_epochs),
        (10, 256, 70, 0)
    );
    assert_eq!(of("3dshapes", "clg-vae").lambda_hessian, 20.0);
    assert_eq!(of("3dshapes", "lg-vae").lambda_hessian, 0.0);
    let s = of("3dshapes", "beta-vae");
    assert_eq!((s.beta, s.batch, steps(&s, 480_000)), (4.0, 64, 300_000));
    let s = of("3dshapes", "cfasl");
    assert_eq!((s.d, s.clip_norm, steps(&s, 480_000)), (6, 1.0, 502_500));
    let lengths = MODELS.map(|model| steps(&of("dsprites", model), 737_280) / 2880);
    assert_eq!(lengths[..3], [100, 41, 100]);
    // A preset that is not a paper's keeps its own optimiser and length.
    let s = of("images", "beta-vae");
    assert_eq!(
        (s.beta, s.batch, s.learning_rate, s.phase1_epochs),
        (4.0, 32, 2e-3, 40)
    );
}

#[test]
fn every_model_of_every_preset_is_valid_and_survives_a_file_and_a_change_of_model() {
    for (preset, model) in PRESETS.into_iter().flat_map(|p| MODELS.map(|m| (p, m))) {
        let settings = with(preset, &[("model", model)]);
        settings.validate().unwrap();
        let read = Settings::from_toml(&settings.to_toml().unwrap(), None).unwrap();
        assert_eq!(read, settings);
        for other in MODELS {
            let mut changed = read.clone();
            changed.set("model", other).unwrap();
            assert_eq!(changed, with(preset, &[("model", other)]), "from {model}");
        }
    }
}

#[test]
fn a_setting_overrides_the_models_in_any_order() {
    // 1 and 256 are also what the preset has.
    let (beta, batch, model) = (("beta", "1"), ("batch", "256"), ("model", "beta-vae"));
    let expected = with("dsprites", &[model, beta, batch]);
    assert_eq!(
        (expected.beta, expected.batch, expected.learning_rate),
        (1.0, 256, 1e-4)
    );
    assert_eq!(with("dsprites", &[beta, model, batch]), expected);
    let file = |text| Settings::from_toml(text, Some("dsprites")).unwrap();
    assert_eq!(file("beta = 1\nbatch = 256\nmodel = 'beta-vae'"), expected);
    let later = file("beta = 1\nbatch = 256").with_model(ModelKind::BetaVae);
    assert_eq!(later.unwrap(), expected);

    // A run's file gives another model what it changed, less what that model lacks.
    let tuned = with("dsprites", &[("batch", "8"), ("lambda_unc", "200")]);
    let tuned = Settings::from_toml(&tuned.to_toml().unwrap(), None).unwrap();
    let control = tuned.with_model(ModelKind::Control).unwrap();
    assert_eq!((control.batch, control.lambda_unc), (8, 0.0));
}

#[test]
fn a_setting_that_the_model_would_ignore_or_cannot_take_is_refused() {
    for (model, key, value) in [
        ("commutator", "lambda_hessian", "1"),
        ("commutator", "categories", "[]"),
        ("control", "lambda_unc", "1"),
        ("lg-vae", "lambda_commute", "1"),
        ("clg-vae", "categories", "[3]"),
        ("clg-vae", "lambda_hessian", "-1"),
        ("beta-vae", "phase2_epochs", "1"),
        ("beta-vae", "split_exponential", "true"),
        ("cfasl", "batch", "1"),
        ("cfasl", "batch", "4096"),
        ("cfasl", "codebook_scale", "0"),
    ] {
        for changes in [
            [("model", model), (key, value)],
            [(key, value), ("model", model)],
        ] {
            let error = with("dsprites", &changes).validate().unwrap_err();
            assert!(error.to_string().contains(key), "{model}: {error}");
        }
    }
}

#[test]
fn the_control_is_phase_1_for_the_whole_run() {
    let data = images();
    let weights = |model| {
        let mut settings = short(model);
        settings.steps = Some(60);
        finish(&settings, &data).state().unwrap().model.weights
    };
    assert!(weights(ModelKind::Control) == weights(ModelKind::Phase1));
}

#[test]
fn clipping_scales_only_a_longer_gradient_down_to_the_limit() {
    let lengths = |limit| {
        let mut settings = tiny_model(ModelKind::Cfasl);
        settings.clip_norm = limit;
        let step = Step::new(&settings, IMAGE, Phase::One).unwrap();
        let (record, state) = step.take(Device::default()).unwrap();
        let moments = state
            .variables
            .iter()
            .filter(|(name, _)| name.starts_with("adam.m."));
        let entries = moments.flat_map(|(_, moment)| &moment.data);
        let squares: f64 = entries.map(|&m| (f64::from(m) / 0.1).powi(2)).sum();
        (f64::from(record.terms["gradient_norm"]), squares.sqrt())
    };
    let (whole, _) = lengths(0.0);
    for (limit, expected) in [(whole / 3.0, whole / 3.0), (whole * 3.0, whole)] {
        let (logged, used) = lengths(limit);
        assert_eq!(logged, whole);
        // The device sums the squares in f32.
        assert!(
            (used / expected - 1.0).abs() < 64.0 * ROUNDOFF,
            "{used}, not {expected}"
        );
    }
}

#[test]
fn a_model_with_no_generators_still_keeps_a_good_state() {
    let data = images();
    let trainer = finish(&short(ModelKind::BetaVae), &data);
    assert!(*trainer.last_good() == trainer.state().unwrap());
}

fn lievae(folder: &Path, line: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lievae"));
    command
        .current_dir(folder)
        .env("LIEVAE_CACHE", folder.join("cache"));
    command
        .args(line.split(' '))
        .args(["--json", "--device", "cpu"])
        .output()
        .unwrap()
}

fn succeeds(folder: &Path, line: &str) -> Value {
    let output = lievae(folder, line);
    assert!(
        output.status.success(),
        "{line}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn every_command_takes_every_baseline() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/images.npy");
    std::fs::copy(fixture, folder.join("images.npy")).unwrap();
    let tiny = "--preset dsprites --data images.npy --set n=3 --set d=3 --set hidden=8 --set conv_widths=[4] --set batch=5";
    let positive = |value: &Value| assert!(value.as_f64().unwrap() > 0.0);
    for (model, logits) in [
        ("phase1", 3),
        ("lg-vae", 0),
        ("clg-vae", 0),
        ("beta-vae", 0),
        ("cfasl", 0),
    ] {
        let run = |line: &str| succeeds(folder, &line.replace("RUN", model));
        assert_eq!(
            run(&format!("train {tiny} --model RUN --steps 4 --out RUN"))["phase"],
            1
        );
        positive(&run(&format!("bench {tiny} --model RUN --steps 1"))["ms_per_step"]);
        positive(&run("evaluate RUN")["recon"]);
        let count = run("encode RUN --out RUN.npz --reconstruct")["count"]
            .as_u64()
            .unwrap();
        let file = std::fs::File::open(folder.join(format!("{model}.npz"))).unwrap();
        let mut zip = zip::ZipArchive::new(file).unwrap();
        let array = npyz::NpyFile::new(zip.by_name("logits.npy").unwrap()).unwrap();
        assert_eq!(array.shape(), [count, logits]);

        let page = std::fs::read_to_string(folder.join(model).join("report.html")).unwrap();
        assert_eq!(page.contains("Where order matters"), model != "beta-vae");
        if model != "beta-vae" {
            assert_eq!(run("diagnose RUN")["pairs"].as_array().unwrap().len(), 3);
        }
    }
    let refusal = lievae(folder, "diagnose beta-vae");
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("no generators"));
    assert_eq!(refusal.status.code(), Some(1));
    succeeds(folder, "report beta-vae cfasl phase1 --out all");

    succeeds(folder, "train --config cfasl/config.toml --out again");
    let model = |name| Run::open(folder.join(name)).unwrap().model().unwrap();
    assert!(model("again") == model("cfasl"));
}

/// A term with a parameter of its own, which it pulls toward 1.
fn pulled(settings: &Settings, image: ImageShape) -> Box<dyn Model> {
    model::extended(model::named(settings, image), "pulled", |scope, _, _| {
        let own = scope.parameter("own", &[1], Init::Normal(1e-3));
        vec![Term::new("pull", 2.0, (own - 1.0).square().sum_all())]
    })
}

#[test]
fn a_term_from_outside_trains_in_a_run_that_no_other_model_may_continue() {
    for kind in [ModelKind::Commutator, ModelKind::ClgVae, ModelKind::BetaVae] {
        let (folder, data, device) = (tempfile::tempdir().unwrap(), images(), Device::default());
        let run = Run::create_as(folder.path().join("a"), &short(kind), &data, pulled).unwrap();
        let stored = Settings::read(&run.folder().join("config.toml"), None).unwrap();
        let refusals = [
            run.train(&data, device).unwrap_err(),
            Run::create(folder.path().join("b"), &stored, &data).unwrap_err(),
        ];
        assert!(
            refusals
                .iter()
                .all(|error| error.to_string().contains("`pulled`"))
        );

        run.train_as(&data, device, pulled).unwrap();
        let records = run.records().unwrap();
        assert!(records[19].terms["pull"] < 0.95 * records[0].terms["pull"]);
        let page = std::fs::read_to_string(run.write_report(&data, device).unwrap()).unwrap();
        assert!(page.contains("pulled"));
    }
}

#[test]
fn a_changed_runs_settings_give_no_second_phase_to_a_model_without_one() {
    let mut extended = Settings::preset("dsprites").unwrap();
    (extended.phase2_epochs, extended.phase1_steps, extended.tau) = (200, Some(100), 1.0);
    let stored = Settings::from_toml(&extended.to_toml().unwrap(), None).unwrap();
    for model in [ModelKind::Phase1, ModelKind::ClgVae, ModelKind::Cfasl] {
        let settings = stored.with_model(model).unwrap();
        settings.validate().unwrap();
        assert_eq!((settings.phase2_epochs, settings.phase1_steps), (0, None));
        assert_eq!(
            settings.tau,
            if model == ModelKind::Cfasl { 1e-4 } else { 1.0 }
        );
    }
}
