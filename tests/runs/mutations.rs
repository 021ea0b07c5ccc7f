//! Seeded damage to all that a run stores causes no panic, hang or runaway allocation.

use std::path::Path;

use lievae::train::{State, Trainer};
use lievae::{Device, Run, Settings, Trained, model};

use crate::sandbox::*;

const NUMBERS: [&str; 10] = [
    "0",
    "1",
    "-1",
    "64",
    "4096",
    "4294967295",
    "18446744073709551615",
    "1e300",
    "null",
    "[]",
];

/// Flips a bit, cuts, repeats or blanks a part, or puts an awkward number in another's place.
fn mutated(bytes: &[u8], random: &mut Random) -> Vec<u8> {
    let (mut bytes, start) = (bytes.to_vec(), random.below(bytes.len()));
    let end = bytes.len().min(start + 1 + random.below(200));
    match random.below(9) {
        0 | 1 => bytes[start] ^= 1 << random.below(8),
        2 => bytes.truncate(start),
        3 => drop(bytes.splice(start..start, bytes[start..end].to_vec())),
        4 => bytes[start..end].fill(0),
        _ => {
            let rest = &bytes[start..];
            let start = start
                + rest
                    .iter()
                    .take_while(|byte| !byte.is_ascii_digit())
                    .count();
            let digits = bytes[start..]
                .iter()
                .take_while(|byte| b"0123456789.e-".contains(byte));
            let (end, number) = (start + digits.count(), NUMBERS[random.below(NUMBERS.len())]);
            bytes.splice(start..end, number.bytes());
        }
    }
    bytes
}

/// Mutates the first part of a safetensors header, which has our JSON, and keeps the file well framed.
fn with_mutated_header(file: &[u8], random: &mut Random) -> Vec<u8> {
    let (length, rest) = file.split_first_chunk().unwrap();
    let (header, tensors) = rest.split_at(u64::from_le_bytes(*length) as usize);
    let ours = header.windows(3).position(|end| end == b"}\"}").unwrap();
    let (ours, theirs) = header.split_at(ours + 400);
    let header = [&mutated(ours, random), theirs].concat();
    [&(header.len() as u64).to_le_bytes(), &header[..], tensors].concat()
}

#[test]
fn any_damage_to_a_checkpoint_is_noticed() {
    let (sandbox, mut random) = (Sandbox::with_runs(), Random(1));
    let whole = sandbox.read(&format!("run/{CHECKPOINT}"));
    for round in 0..3000 {
        let bytes = [mutated, with_mutated_header][round % 2](&whole, &mut random);
        sandbox.write("mutant", &bytes);
        assert_eq!(
            State::load(&sandbox.path("mutant")).is_ok(),
            bytes == whole,
            "round {round}"
        );
    }
}

#[test]
fn a_damaged_file_with_no_checksum_is_refused_or_runs() {
    let (sandbox, mut random, data) = (Sandbox::new(), Random(2), images());
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/runs/format-1");
    let [checkpoint, model] =
        [CHECKPOINT, MODEL].map(|name| std::fs::read(stored.join(name)).unwrap());
    let (mutant, mut ran) = (sandbox.path("mutant"), [0; 2]);
    for _ in 0..500 {
        sandbox.write("mutant", with_mutated_header(&checkpoint, &mut random));
        let step = State::load(&mutant).and_then(|state| {
            state
                .model
                .settings
                .check_memory(&data, Device::default())?;
            let model = model::named(&state.model.settings, state.model.image);
            Trainer::resume(state, model, &data, Device::default())?.advance(1)
        });
        sandbox.write("mutant", with_mutated_header(&model, &mut random));
        let codes = Trained::load(&mutant)
            .and_then(|model| model.on(Device::default())?.encode(&data, &[0]));
        ran = [
            ran[0] + u32::from(step.is_ok()),
            ran[1] + u32::from(codes.is_ok()),
        ];
    }
    assert!(ran.iter().all(|count| (10..490).contains(count)), "{ran:?}");
}

#[test]
fn damaged_settings_are_refused_or_written_back_the_same() {
    let (sandbox, mut random) = (Sandbox::new(), Random(3));
    let whole = Settings::from_toml(TINY, None).unwrap().to_toml().unwrap();
    let mut accepted = 0;
    for _ in 0..3000 {
        sandbox.write("mutant", mutated(whole.as_bytes(), &mut random));
        let read = Settings::read(&sandbox.path("mutant"), None);
        if let Ok(settings) = read.and_then(|read| read.validate().map(|()| read)) {
            assert_eq!(
                Settings::from_toml(&settings.to_toml().unwrap(), None).unwrap(),
                settings
            );
            accepted += 1;
        }
    }
    assert!((100..2900).contains(&accepted), "{accepted}");
    for deep in ["[", "{a=", "a."].map(|opening| opening.repeat(100_000)) {
        assert!(Settings::from_toml(&format!("n = {deep}"), Some("dsprites")).is_err());
        assert!(Settings::from_toml(&format!("{deep}n = 1"), Some("dsprites")).is_err());
        assert!(
            Settings::preset("dsprites")
                .unwrap()
                .set("n", &deep)
                .is_err()
        );
    }
}

#[test]
fn a_damaged_log_is_read_in_order_and_never_changes_the_model() {
    let (sandbox, mut random) = (Sandbox::with_runs(), Random(4));
    let (log, whole) = (sandbox.read(&format!("run/{LOG}")), sandbox.files("whole"));
    sandbox.copy("run", "kept");
    let run = Run::open(sandbox.path("run")).unwrap();
    for round in 0..600 {
        sandbox.write(&format!("run/{LOG}"), mutated(&log, &mut random));
        match run.records() {
            Ok(records) => assert!(records.is_sorted_by(|a, b| a.step < b.step)),
            Err(error) => {
                assert!(error.to_string().contains("has format"), "{error}");
                continue;
            }
        }
        run.summary().and(run.calibration()).unwrap();
        if round % 200 == 0 {
            run.write_report(&images(), Device::default()).unwrap();
        }
        if round % 100 == 0 {
            sandbox.finish("run").unwrap();
            assert_eq!(sandbox.files("run")[CHECKPOINT], whole[CHECKPOINT]);
            sandbox.copy("kept", "run");
        }
    }
}
