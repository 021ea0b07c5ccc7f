//! A working folder in which the binary trains a tiny model.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use lievae::data::{Dataset, ImageShape, InMemory};
use lievae::{Device, Error, Run};
use npyz::WriterBuilder;

pub const CHECKPOINT: &str = "checkpoint.safetensors";
pub const PREVIOUS: &str = "checkpoint-previous.safetensors";
pub const PHASE1: &str = "checkpoint-phase1.safetensors";
pub const MODEL: &str = "model.safetensors";
pub const LOG: &str = "metrics.jsonl";

/// The run of `tiny.toml`. C adapts every 4 steps from step 28 on.
pub const STEPS: u64 = 48;
pub const PHASE1_STEPS: u64 = 20;
pub const TINY: &str = "preset = '3dshapes'
data = 'images.npy'
precision = 'f32'
n = 2
d = 3
hidden = 4
embedding = 2
conv_widths = [2]
batch = 4
init_scale = 0.1
learning_rate = 0.01
lambda_unc = 100
steps = 48
phase1_epochs = 5
phase2_epochs = 7
c_freeze_epochs = 1
checkpoint_every = 3
";

const IMAGE: ImageShape = ImageShape {
    height: 4,
    width: 4,
    channels: 1,
};

/// The bytes of some images. The stored runs were trained on the first seven.
pub fn pixels(count: usize) -> Vec<u8> {
    let bytes = 0..count * IMAGE.bytes();
    bytes.map(|k| (k * k * 31 % 251) as u8).collect()
}

pub fn images() -> InMemory {
    InMemory::new(IMAGE, pixels(7)).unwrap()
}

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((z ^ z >> 31) % bound as u64) as usize
    }
}

pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    /// It starts with `images.npy` and `tiny.toml`.
    pub fn new() -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        sandbox.write_images("images.npy", pixels(7));
        sandbox.write("tiny.toml", TINY);
        sandbox
    }

    /// Also has `whole`, which was never stopped, and `run`, which has saved steps 27 and 28.
    pub fn with_runs() -> Self {
        let sandbox = Self::new();
        let mut settings = lievae::Settings::from_toml(TINY, None).unwrap();
        settings.data = Some(sandbox.path("images.npy").canonicalize().unwrap());
        Run::create(sandbox.path("whole"), &settings, &images()).unwrap();
        sandbox.finish("whole").unwrap();
        let run = Run::create(sandbox.path("run"), &settings, &images()).unwrap();
        let data = Stopping {
            images: images(),
            log: sandbox.path("run").join(LOG),
            stop: false.into(),
        };
        assert_eq!(
            run.train_until(&data, Device::default(), &data.stop)
                .unwrap(),
            28
        );
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    pub fn write_images(&self, name: &str, pixels: Vec<u8>) {
        let shape = IMAGE
            .batch(pixels.len() / IMAGE.bytes())
            .map(|size| size as u64);
        let options = npyz::WriteOptions::new().default_dtype().shape(&shape);
        let file = std::io::BufWriter::new(File::create(self.path(name)).unwrap());
        let mut writer = options.writer(file).begin_nd().unwrap();
        writer
            .extend(pixels)
            .and_then(|()| writer.finish())
            .unwrap();
    }

    /// Makes `to` a copy of the files in a folder.
    pub fn copy(&self, from: impl AsRef<Path>, to: &str) {
        let _ = fs::remove_dir_all(self.path(to));
        fs::create_dir(self.path(to)).unwrap();
        for entry in fs::read_dir(self.0.path().join(from)).unwrap().flatten() {
            fs::copy(entry.path(), self.path(to).join(entry.file_name())).unwrap();
        }
    }

    /// The binary, with arguments that are split at spaces, after a line for the shell.
    pub fn command(&self, prelude: &str, arguments: &str) -> Command {
        let mut command = Command::new("sh");
        command
            .args(["-c", &format!("{prelude}\nexec \"$0\" \"$@\"")])
            .arg(env!("CARGO_BIN_EXE_lievae"))
            .args(arguments.split_whitespace())
            .args(["--device", "cpu", "--threads", "1"])
            .current_dir(&self.0)
            .env("LIEVAE_CACHE", self.path("cache"))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn spawn(&self, arguments: &str) -> Child {
        self.command("", arguments).spawn().unwrap()
    }

    /// Makes a call that must end with `status` and say `message`.
    #[track_caller]
    pub fn call(&self, arguments: &str, status: i32, message: &str) -> String {
        expect(
            self.command("", arguments).output().unwrap(),
            status,
            message,
        )
    }

    /// Trains a run to its end in this process, which spares the time of a report.
    pub fn finish(&self, run: &str) -> Result<(), Error> {
        Run::open(self.path(run))?.train(&images(), Device::default())
    }

    pub fn logged(&self, run: &str) -> u64 {
        lines(&self.path(run).join(LOG))
    }

    pub fn saved_step(&self, run: &str) -> u64 {
        let checkpoint = lievae::Trained::load(&self.path(run).join(CHECKPOINT));
        checkpoint.unwrap().step
    }

    /// The checksum of each file of a run, hidden ones too, but for its report and what it set aside.
    pub fn files(&self, run: &str) -> BTreeMap<String, u32> {
        let names = fs::read_dir(self.path(run)).unwrap().flatten();
        names
            .map(|entry| entry.file_name().into_string().unwrap())
            .filter(|name| {
                !["figures", "report.html"].contains(&&**name) && !name.contains("damaged")
            })
            .map(|name| {
                let bytes = self.read(&format!("{run}/{name}"));
                // The events' clock times differ, and are of one width.
                match name.contains("tfevents") {
                    true => (name, bytes.len() as u32),
                    false => (name, crc32fast::hash(&bytes)),
                }
            })
            .collect()
    }
}

/// The usual images, which ask for a stop once step 27 is saved. The next step is diagnosed,
/// so training looks up there.
struct Stopping {
    images: InMemory,
    log: PathBuf,
    stop: AtomicBool,
}

impl Dataset for Stopping {
    fn len(&self) -> usize {
        self.images.len()
    }

    fn shape(&self) -> ImageShape {
        IMAGE
    }

    fn read(&self, index: usize, pixels: &mut [u8]) {
        self.images.read(index, pixels);
        self.stop.store(lines(&self.log) >= 27, Ordering::SeqCst);
    }

    fn description(&self) -> String {
        self.images.description()
    }
}

fn lines(path: &Path) -> u64 {
    let log = fs::read(path).unwrap_or_default();
    log.split(|&byte| byte == b'\n').count() as u64 - 1
}

/// Returns standard error.
#[track_caller]
pub fn expect(output: Output, status: i32, message: &str) -> String {
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(status), "{stderr}");
    assert!(stderr.contains(message), "no {message:?} in {stderr}");
    stderr
}

/// Returns when the condition holds, or the child has ended.
#[track_caller]
pub fn wait_for(child: &mut Child, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() && child.try_wait().unwrap().is_none() {
        assert!(began.elapsed() < Duration::from_secs(600), "it hangs");
        std::thread::sleep(Duration::from_micros(50));
    }
}

pub fn signal(child: &Child, name: &str) {
    let line = format!("kill -{name} {}", child.id());
    assert!(
        Command::new("sh")
            .args(["-c", &line])
            .status()
            .unwrap()
            .success()
    );
}
