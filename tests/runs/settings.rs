//! The schema of the settings, as a file and `--set` meet it.

use std::fs;

use lievae::Settings;
use lievae::settings::PRESETS;

use crate::sandbox::*;

#[test]
fn every_setting_has_a_row_in_the_docs() {
    let pages = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs")).unwrap();
    let docs: Vec<_> = pages
        .map(|page| fs::read_to_string(page.unwrap().path()).unwrap_or_default())
        .collect();
    let blocks = docs.iter().flat_map(|page| page.split("\n\n"));
    let tables = blocks.filter(|block| block.starts_with("| setting"));
    let first_cells = tables
        .flat_map(str::lines)
        .filter_map(|row| row.split('|').nth(1));
    let documented: Vec<_> = first_cells
        .flat_map(|cell| cell.split('`').skip(1).step_by(2))
        .collect();
    let missing: Vec<_> = Settings::keys()
        .filter(|key| !documented.contains(key))
        .collect();
    assert!(
        Settings::keys().count() > 50 && missing.is_empty(),
        "{missing:?}"
    );
}

#[test]
fn a_misspelt_key_suggests_the_right_one() {
    let refusal = |key| {
        Settings::preset("dsprites")
            .unwrap()
            .set(key, "1")
            .unwrap_err()
            .to_string()
    };
    for (wrong, right) in [
        ("bach", "batch"),
        ("batch_size", "batch"),
        ("lr", "learning_rate"),
        ("Learning-Rate", "learning_rate"),
        ("lamda_unc", "lambda_unc"),
        ("step", "steps"),
        ("epochs", "phase1_epochs"),
        ("image_sise", "image_size"),
        ("colums", "columns"),
        ("optimiser", "optimizer"),
        ("N", "n"),
    ] {
        let expected = format!("unknown setting `{wrong}`; did you mean `{right}`?");
        assert_eq!(refusal(wrong), expected);
    }
    assert!(refusal("xyzzy").contains("there are preset, model,"));
}

#[test]
fn a_file_from_windows_gives_the_same_settings() {
    let (sandbox, clean) = (Sandbox::new(), Settings::from_toml(TINY, None).unwrap());
    let text = format!("\u{feff}# café\n{TINY}").replace('\n', "\r\n");
    let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    for bytes in [
        text.clone().into_bytes(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ] {
        sandbox.write("mine.toml", bytes);
        assert_eq!(
            Settings::read(&sandbox.path("mine.toml"), None).unwrap(),
            clean
        );
    }
}

#[test]
fn a_mistake_in_a_file_is_named() {
    let sandbox = Sandbox::new();
    for (contents, message) in [
        (&br#"data = "C:\Users\me\faces""#[..], "single quotes"),
        (br#"data = "D:\train""#, "single quotes"),
        (b"# caf\xe9", "saved as UTF-8"),
        (b"[training]\nbatch = 8", "in no [section]"),
        (b"batch = 'auto'", "auto is no value for `batch`"),
        (b"batch = 1.5", "a whole number"),
        (b"batch = 1\nbatch = 2", "line 2"),
        (&vec![b' '; 2 << 20], "at most 1 MiB"),
    ] {
        sandbox.write("mine.toml", contents);
        let error = Settings::read(&sandbox.path("mine.toml"), Some("dsprites")).unwrap_err();
        assert!(error.to_string().contains(message), "{message}: {error}");
    }
}

#[test]
fn settings_survive_their_own_file() {
    for preset in PRESETS {
        let mut settings = Settings::preset(preset).unwrap();
        for (key, value) in [
            ("data", "2024"),
            ("steps", "9"),
            ("steps", "auto"),
            ("conv_widths", "auto"),
        ] {
            settings.set(key, value).unwrap();
        }
        assert_eq!(
            (settings.steps, settings.data.clone()),
            (None, Some("2024".into()))
        );
        assert_eq!(
            Settings::from_toml(&settings.to_toml().unwrap(), None).unwrap(),
            settings
        );
    }
}

#[test]
fn a_size_that_cannot_fit_is_refused_before_any_work() {
    let sandbox = Sandbox::new();
    for (prelude, sizes) in [
        // Terabytes: of weights, and then of the samples of the hinge.
        (
            "",
            "--data images.npy --set image_size=1024 --set conv_widths=[1024] --set hidden=8192 --set batch=1",
        ),
        (
            "",
            "--set n=64 --set d=128 --set batch=16384 --set pair_samples=16384",
        ),
        ("ulimit -v 2000000", "--set n=64"),
        // The weights fit, and the values of a step do not.
        ("ulimit -v 2000000", "--set n=32 --set batch=16384"),
    ] {
        let mut train = sandbox.command(
            prelude,
            &format!("train --preset dsprites {sizes} --out run"),
        );
        expect(train.output().unwrap(), 2, "memory");
        assert!(!sandbox.path("run").exists());
    }
}
