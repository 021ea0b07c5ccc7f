//! `lievae sweep`, the examples in `--help` and the completions. `.ci/slurm` has the test on a real Slurm.

mod files;
mod help;
mod runs;
#[cfg(unix)]
mod scheduling;
mod tables;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use lievae::sweep::Sweep;
use serde_json::Value;
use tempfile::TempDir;

/// The end of a sweep file whose runs take a fraction of a second.
const TINY: &str = r#"
[settings]
preset = "images"
data = "sprites.npz"
image_size = 8
conv_widths = [2]
hidden = 4
n = 2
d = 2
batch = 4
steps = 12
precision = "f32"
"#;

/// A working folder with a cache of its own, and `sweep.toml`.
struct Sandbox(TempDir);

impl Sandbox {
    fn new(sweep: &str) -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        sandbox.write("sweep.toml", sweep);
        sandbox
    }

    /// With `start` and [`TINY`] as its sweep, and their images.
    fn tiny(start: &str) -> Self {
        let sandbox = Self::new(&format!("{start}\n{TINY}"));
        sandbox.call("data render dsprites --count 100 --out sprites.npz", 0);
        sandbox
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    #[track_caller]
    fn edit(&self, from: &str, to: &str) {
        let sweep = self.read("sweep.toml");
        assert!(sweep.contains(from));
        self.write("sweep.toml", sweep.replace(from, to));
    }

    fn sweep(&self) -> Result<Sweep, lievae::Error> {
        Sweep::read(&self.path("sweep.toml"), Some(&self.path("out")), &[])
    }

    /// Arguments are split at spaces. No GPU is visible.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lievae"));
        command
            .args(arguments.split_whitespace())
            .current_dir(&self.0)
            .env("CUDA_VISIBLE_DEVICES", "")
            .env("LIEVAE_CACHE", self.path("cache"));
        command
    }

    #[track_caller]
    fn call(&self, arguments: &str, status: i32) -> [String; 2] {
        finish(&mut self.command(arguments), status)
    }

    #[track_caller]
    fn json(&self, arguments: &str, status: i32) -> Value {
        serde_json::from_str(&self.call(&format!("{arguments} --json"), status)[0]).unwrap()
    }
}

/// Standard output and standard error of a call that must end with `status`.
#[track_caller]
fn finish(command: &mut Command, status: i32) -> [String; 2] {
    let output = command.output().unwrap();
    let streams = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(
        output.status.code(),
        Some(status),
        "{command:?}: {streams:?}"
    );
    streams
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
