//! `lievae sweep`, the examples in `--help` and the completions. `.ci/slurm` has the test on a real Slurm.

mod files;
mod help;
mod runs;
#[path = "../sandbox/mod.rs"]
mod sandbox;
#[cfg(unix)]
mod scheduling;
mod tables;

use lievae::sweep::Sweep;

use sandbox::{Sandbox, finish};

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

impl Sandbox {
    /// It starts with `sweep.toml`.
    fn new(sweep: &str) -> Self {
        let sandbox = Self::empty();
        sandbox.write("sweep.toml", sweep);
        sandbox
    }

    /// With `start` and [`TINY`] as its sweep, and their images.
    fn tiny(start: &str) -> Self {
        let sandbox = Self::new(&format!("{start}\n{TINY}"));
        sandbox.call("data render dsprites --count 100 --out sprites.npz", 0);
        sandbox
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
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
