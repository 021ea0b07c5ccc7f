//! Takes one run through `lievae train` and `lievae evaluate`.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Seek};
use std::num::NonZero;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use clap::ValueEnum;
use serde_json::Value;

use super::job::Place;
use super::{FORMAT, Scores, Status, table};
use crate::metrics::{Metric, Options};
use crate::{Error, Run};

/// How often a child and the request to stop are looked at.
const POLL: Duration = Duration::from_millis(10);

/// A signal to a whole job reaches its processes one by one, so a child may end before we have ours.
const SIGNAL_LAG: Duration = Duration::from_millis(200);

/// How a sweep starts its runs. Begin with [`new`](Self::new), and change the fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Launcher {
    /// The `lievae` program.
    pub program: PathBuf,
    /// The value of `--device`.
    pub device: String,
    /// The value of `--precision` for training. Evaluation is in f32.
    pub precision: String,
    /// The most runs at once. If not given: one for each GPU, or else one for each core up to 8;
    /// on Slurm, as many as it will start.
    pub jobs: Option<NonZero<usize>>,
    /// The threads that the runs on one machine share; all cores if not given.
    pub threads: Option<NonZero<usize>>,
}

/// The share of a machine that one run gets.
pub(super) struct Slot {
    pub threads: usize,
    pub gpu: Option<String>,
}

enum Setback {
    Stopped,
    Failed(String),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Failed(error.to_string())
    }
}

/// A claimed run, with all that its commands share.
struct Attempt<'a> {
    launcher: &'a Launcher,
    place: &'a Place<'a>,
    slot: &'a Slot,
    stop: &'a AtomicBool,
    log: File,
}

impl Launcher {
    /// With every choice left automatic.
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
            device: "auto".into(),
            precision: "auto".into(),
            jobs: None,
            threads: None,
        }
    }

    /// Does what the run still needs. It is an error only if the outcome cannot be recorded.
    pub(super) fn complete(
        &self,
        place: &Place,
        options: &Options,
        slot: &Slot,
        stop: &AtomicBool,
    ) -> Result<Status, Error> {
        let Some(log) = place.claim()? else {
            return Ok(Status::Running);
        };
        if let Some(scores) = place.scores(options) {
            return Ok(Status::Finished(scores));
        }
        let attempt = Attempt {
            launcher: self,
            place,
            slot,
            stop,
            log,
        };
        match attempt.train_and_evaluate(options) {
            Ok(scores) => place
                .finish(&scores)
                .map(|()| Status::Finished(scores.into())),
            Err(Setback::Failed(reason)) => place.fail(&reason).map(|()| Status::Failed(reason)),
            Err(Setback::Stopped) => Ok(Status::Unfinished),
        }
    }
}

impl Attempt<'_> {
    fn train_and_evaluate(&self, options: &Options) -> Result<Scores, Setback> {
        let (asked, folder) = (self.place.begin()?, &self.place.folder);
        let mut train = self.command("train");
        train.args(["--precision", &self.launcher.precision]);
        match Run::open(folder) {
            Ok(_) => train.arg("--resume"),
            Err(_) => train.arg("--config").arg(asked).arg("--out"),
        };
        let summary = self.call(train.arg(folder))?;
        let evaluation = self.call(self.command("evaluate").arg(folder).args(flags(options)))?;

        let scored = table::score_names().map(|name| (evaluation[&name].as_f64(), name));
        let summed_up = table::OF_SUMMARY.map(|name| (summary[name].as_f64(), name.into()));
        let values = scored.chain(summed_up);
        let model = Run::open(folder)?.model()?;
        Ok(Scores {
            format: FORMAT,
            values: values
                .filter_map(|(value, name)| Some((name, value?)))
                .collect(),
            images: evaluation["data"].as_str().unwrap_or(&model.data).into(),
            steps: model.step,
            precision: model.settings.precision,
            notes: serde_json::from_value(evaluation["notes"].clone()).unwrap_or_default(),
            options: options.clone(),
        })
    }

    fn command(&self, name: &str) -> Command {
        let mut command = Command::new(&self.launcher.program);
        command.args([name, "--json", "--device", &self.launcher.device]);
        command.args(["--threads", &self.slot.threads.to_string()]);
        command.envs(
            self.slot
                .gpu
                .iter()
                .map(|gpu| ("CUDA_VISIBLE_DEVICES", gpu)),
        );
        command
    }

    /// The JSON that a command prints. Its messages go to the log.
    fn call(&self, command: &mut Command) -> Result<Value, Setback> {
        if self.is_stopping() {
            return Err(Setback::Stopped);
        }
        let (folder, log) = (&self.place.folder, self.place.log());
        let logged_before = self.log.metadata().map_err(Error::at(&log))?.len();
        let mut output = tempfile::tempfile_in(folder).map_err(Error::at(folder))?;
        let status = self.supervise(command, &output);
        let status = status.map_err(Error::at(&self.launcher.program))?;
        if status.success() {
            output.rewind().map_err(Error::at(folder))?;
            let json = serde_json::from_reader(io::BufReader::new(output));
            return Ok(json.map_err(Error::at(&self.launcher.program))?);
        }
        sleep(SIGNAL_LAG);
        if self.is_stopping() {
            return Err(Setback::Stopped);
        }
        let all = fs::read(&log).map_err(Error::at(&log))?;
        let said = String::from_utf8_lossy(all.get(logged_before as usize..).unwrap_or_default());
        let error = said
            .lines()
            .rev()
            .find_map(|line| line.strip_prefix("error: "));
        let name = command.get_args().next().unwrap_or_default().display();
        Err(Setback::Failed(error.map_or_else(
            || format!("`lievae {name}` ended with {status}"),
            Into::into,
        )))
    }

    fn supervise(&self, command: &mut Command, output: &File) -> io::Result<ExitStatus> {
        command.stdin(Stdio::null()).stdout(output.try_clone()?);
        let mut child = command.stderr(self.log.try_clone()?).spawn()?;
        while !self.is_stopping() {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            sleep(POLL);
        }
        ask_to_stop(&mut child)?;
        child.wait()
    }

    fn is_stopping(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}

/// By SIGUSR1, since the child may have had the terminal's SIGINT or Slurm's SIGTERM already.
#[cfg(unix)]
fn ask_to_stop(child: &mut Child) -> io::Result<()> {
    // SAFETY: `kill` takes no pointer. The child has not been reaped, so the number is still its own.
    match unsafe { libc::kill(child.id().cast_signed(), libc::SIGUSR1) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Without signals, a run goes back to its last checkpoint.
#[cfg(not(unix))]
fn ask_to_stop(child: &mut Child) -> io::Result<()> {
    child.kill()
}

/// The options as `lievae evaluate` takes them.
fn flags(options: &Options) -> Vec<OsString> {
    fn word(value: &impl ValueEnum) -> String {
        let value = value.to_possible_value().expect("no value is hidden");
        value.get_name().into()
    }
    let mut flags = vec![
        format!("--seed={}", options.seed),
        format!("--points={}", options.points),
        format!("--fvm-protocol={}", options.fvm_protocol),
    ];
    flags.extend((options.metrics.iter()).map(|metric| format!("--metrics={}", word(metric))));
    let mut flags: Vec<OsString> = flags.into_iter().map(Into::into).collect();
    if options.metrics.contains(&Metric::Fid) {
        flags.push(format!("--fid-of={}", word(&options.fid_of)).into());
        flags.push(format!("--fid-images={}", options.fid_images).into());
        if let Some(weights) = &options.fid_weights {
            flags.extend(["--weights".into(), weights.into()]);
        }
    }
    flags
}
