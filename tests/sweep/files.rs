//! What a sweep file means, and how a bad one is refused.

use std::path::Path;

use lievae::Error;
use lievae::sweep::Sweep;

use crate::{Sandbox, assert_has};

const FULL: &str = r#"
data = ["dsprites", { name = "Mine", preset = "images", data = "photos" }]
models = ["commutator", { name = "β 2", beta = 2 }]
variants = [{}, { percentile = 70 }]
seeds = [3, 1]
columns = ["recon", "dci"]
[settings]
beta = 1.5
[grid]
batch = [8, 16]
categories = [[2], [3, 4]]
[slurm]
time = 60
"#;

#[test]
fn a_file_is_the_product_of_its_lists() {
    let sweep = Sandbox::new(FULL).sweep().unwrap();
    assert_eq!(sweep.jobs().len(), 64);
    assert_eq!(
        sweep.jobs()[0].folder,
        "dsprites_commutator_batch=8-categories=2_seed3"
    );
    for (number, job) in sweep.jobs().iter().enumerate() {
        let (settings, bit) = (job.settings().unwrap(), |place: usize| number >> place & 1);
        assert_eq!((job.seed, settings.seed), [(3, 3), (1, 1)][bit(0)]);
        assert_eq!(settings.categories, [&[2][..], &[3, 4]][bit(1)]);
        assert_eq!(settings.batch, [8, 16][bit(2)]);
        assert_eq!(settings.percentile, [90.0, 70.0][bit(3)]);
        assert_eq!(
            (&*job.model, settings.beta),
            [("commutator", 1.5), ("β 2", 2.0)][bit(4)]
        );
        assert_eq!(job.data, ["dsprites", "Mine"][bit(5)]);
        assert_eq!(
            settings.data.is_some_and(|path| path.is_absolute()),
            bit(5) == 1
        );
    }
    assert_eq!(
        sweep.jobs()[63].variant,
        "percentile=70, batch=16, categories=[3, 4]"
    );
}

#[test]
fn a_file_saved_on_windows_means_the_same() {
    let windows = Sandbox::new(&format!("\u{feff}{}", FULL.replace('\n', "\r\n")));
    let expected = Sandbox::new(FULL).sweep().unwrap();
    assert_eq!(windows.sweep().unwrap().jobs(), expected.jobs());
    let utf16 = FULL.encode_utf16().flat_map(u16::to_le_bytes);
    windows.write(
        "sweep.toml",
        Vec::from_iter([0xff, 0xfe].into_iter().chain(utf16)),
    );
    assert_eq!(windows.sweep().unwrap().jobs(), expected.jobs());
    windows.write("sweep.toml", b"# caf\xe9");
    assert_has(&windows.sweep().unwrap_err().to_string(), "saved as UTF-8");
}

#[test]
fn mistakes_are_refused_before_anything_is_written() {
    let eleven = "[1,2,3,4,5,6,7,8,9,10,11]";
    let huge = format!("[grid]\nn = {eleven}\nbatch = {eleven}\nbeta = {eleven}\ntau = {eleven}");
    for (text, message) in [
        ("seed = [0]", "unknown key `seed`"),
        ("seeds = 5", "a list"),
        ("seeds = []", "empty"),
        ("seeds = [1, 1]", "list each seed once"),
        ("models = []", "empty"),
        ("models = [3]", "a name or a table"),
        ("models = ['gan']", "gan"),
        (
            "models = [{ name = 'A b' }, { name = 'a/B' }]",
            "share the folder",
        ),
        ("models = [{ name = \"a\\nb\" }]", "one line"),
        (
            "variants = [{ batch = 4 }, { batch = 0 }]",
            "for dsprites, batch=0: batch must be",
        ),
        ("variants = [{ bacth = 4 }]", "bacth"),
        (
            "variants = [{ beta = 4 }]\n[grid]\nbeta = [1]",
            "both `variants` and `grid`",
        ),
        ("variants = [{ renderer = 'none' }]", "no built-in images"),
        ("variants = [{ data = 'absent.npz' }]", "is missing"),
        ("columns = ['fmv']", "no column `fmv`"),
        ("columns = ['fid']", "needs `fid` among"),
        ("[settings]\nseed = 1", "`seeds = ["),
        ("[grid]\nbeta = 1", "must be a list"),
        ("[evaluate]\npoints = 0", "above 0"),
        ("[slurm]\narray = '1-2'", "cannot set `array`"),
        ("[slurm]\ncluster = 'far'", "cannot set `cluster`"),
        ("[slurm]\nout = 'runs/mine'", "cannot set `out`"),
        ("[slurm]\nsetup = 'module load cuda'", "a list of lines"),
        (&huge, "at most 10000 runs"),
    ] {
        let sandbox = Sandbox::new(&format!("data = ['dsprites']\n{text}"));
        assert_has(&sandbox.call("sweep sweep.toml", 2)[1], message);
        assert!(!sandbox.path("runs").exists(), "{text}");
    }
    assert_has(
        &Sandbox::new("").call("sweep sweep.toml", 2)[1],
        "needs a preset",
    );
}

#[test]
fn any_name_gives_one_plain_folder() {
    let long = "é".repeat(300);
    let names = [
        "../../up",
        "-rf",
        "$(x) `y`",
        "…",
        "!",
        &long,
        &format!("{long}e"),
    ];
    let entries = names.map(|name| format!("{{ preset = 'dsprites', name = '{name}' }}"));
    let sandbox = Sandbox::new(&format!("data = [{}]", entries.join(",")));
    let sweep = sandbox.sweep().unwrap();
    for (job, name) in sweep.jobs().iter().zip(names) {
        assert_eq!(job.data, name);
        assert!(
            job.folder.starts_with(char::is_alphanumeric),
            "{}",
            job.folder
        );
        assert!(
            job.folder
                .chars()
                .all(|c| c.is_alphanumeric() || "-_".contains(c))
        );
        std::fs::create_dir(sandbox.path(&job.folder)).unwrap();
    }
}

#[test]
fn a_mutated_file_is_read_or_refused() {
    let (sandbox, mut state, mut refused) = (Sandbox::new(""), 1u64, 0);
    let mut below = |limit: usize| {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        (state >> 33) as usize % limit
    };
    for _ in 0..300 {
        let mut bytes = FULL.as_bytes().to_vec();
        let (place, from) = (below(bytes.len()), below(bytes.len()));
        match below(3) {
            0 => bytes[place] = bytes[from],
            1 => drop(bytes.drain(place.min(from)..place.max(from))),
            _ => drop(bytes.splice(place..place, *b"9999999999")),
        }
        sandbox.write("sweep.toml", bytes);
        match sandbox.sweep() {
            Ok(sweep) => assert!(!sweep.table().unwrap().rows.is_empty()),
            Err(Error::Settings(_)) => refused += 1,
            Err(other) => panic!("{other}"),
        }
    }
    assert!((1..300).contains(&refused));
}

fn shipped(name: &str) -> Sweep {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(name);
    Sweep::read(&path, None, &[]).unwrap()
}

#[test]
fn table_1_has_seven_models_on_three_sets() {
    let sweep = shipped("sweeps/table1.toml");
    assert_eq!(sweep.jobs().len(), 3 * 7 * 5);
    let settings = |row: usize| sweep.jobs()[5 * row].settings().unwrap();
    let epochs = |row| settings(row).phase1_epochs + settings(row).phase2_epochs;
    assert_eq!((settings(0).beta, settings(5).lambda_unc), (4.0, 0.0));
    assert_eq!([4, 5, 6, 13, 20].map(epochs), [41, 100, 100, 130, 320]);
}

#[test]
fn table_3_changes_one_setting_at_a_time() {
    let sweep = shipped("sweeps/table3.toml");
    assert_eq!(sweep.jobs().len(), 10 * 5);
    let rows = sweep.jobs().iter().step_by(5);
    let rows: Vec<_> = rows
        .map(|job| job.settings().unwrap().to_toml().unwrap())
        .collect();
    for row in &rows[1..] {
        let changes = row.lines().zip(rows[0].lines()).filter(|(a, b)| a != b);
        assert_eq!(changes.count(), 1);
    }
}

#[test]
fn the_example_in_the_manual_is_a_sweep() {
    let manual = include_str!("../../docs/sweeps.md")
        .split("```toml")
        .skip(1);
    let text: String = manual
        .map(|block| block.split("```").next().unwrap())
        .collect();
    assert_eq!(Sandbox::new(&text).sweep().unwrap().jobs().len(), 48);
}
