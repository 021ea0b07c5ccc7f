//! Runs on this machine, shared out over its GPUs or cores.

use std::num::NonZero;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use super::launcher::Slot;
use super::{Job, Launcher, Status, Sweep};
use crate::Error;

/// Each run has its own copy of the model and its buffers, so more cores than this go to threads.
const MOST_ON_CPU: usize = 8;

impl Sweep {
    /// Trains and evaluates every run that is not finished, failed ones included, and gives `tell`
    /// a line as each begins and ends. A run that fails is recorded, and the others go on. Once
    /// `stop` is set, those at work save and no more begin.
    ///
    /// # Errors
    /// Before any work, [`Error::Settings`] if data is missing or a run was begun with other
    /// settings. [`Error::File`] if the sweep's own files cannot be written.
    pub fn run(
        &self,
        launcher: &Launcher,
        stop: &AtomicBool,
        tell: &(dyn Fn(&str) + Sync),
    ) -> Result<(), Error> {
        let missing = self.missing();
        self.check_unchanged()?;
        Self::check_data(&missing)?;
        self.lock().and_then(|_lock| self.store())?;
        if missing.is_empty() {
            return Ok(());
        }
        let slots = slots(launcher, &gpus(&launcher.device), missing.len());
        tell(&format!(
            "{} of {} runs to do, {} at a time; each has a log.txt in {}",
            missing.len(),
            self.jobs.len(),
            slots.len(),
            self.folder.display()
        ));
        let next = AtomicUsize::new(0);
        let work = |slot: &Slot| {
            while !stop.load(Ordering::Relaxed) {
                let number = next.fetch_add(1, Ordering::Relaxed);
                let Some(job) = missing.get(number) else {
                    break;
                };
                let tell = |line: &str| tell(&format!("[{}/{}] {line}", number + 1, missing.len()));
                self.complete(job, launcher, slot, stop, &tell)?;
            }
            Ok(())
        };
        thread::scope(|scope| {
            let workers = slots.iter().map(|slot| scope.spawn(|| work(slot)));
            let workers: Vec<_> = workers.collect();
            (workers.into_iter()).try_for_each(|worker| worker.join().expect("no worker panics"))
        })
    }

    /// As [`run`](Self::run), for the one run with this folder, as a task of a job array does.
    ///
    /// # Errors
    /// [`Error::Settings`] if the sweep has no such run; [`Error::File`] if its files cannot be written.
    pub fn run_one(
        &self,
        folder: &str,
        launcher: &Launcher,
        stop: &AtomicBool,
        tell: &dyn Fn(&str),
    ) -> Result<Status, Error> {
        let job = self.jobs.iter().find(|job| job.folder == folder);
        let job = job.ok_or_else(|| Error::Settings(format!("the sweep has no run {folder}")))?;
        self.complete(job, launcher, &slots(launcher, &[], 1)[0], stop, tell)
    }

    fn complete(
        &self,
        job: &Job,
        launcher: &Launcher,
        slot: &Slot,
        stop: &AtomicBool,
        tell: &dyn Fn(&str),
    ) -> Result<Status, Error> {
        tell(&format!("{}: starting", job.folder));
        let status = launcher.complete(&self.place(job), &self.evaluate, slot, stop)?;
        let outcome = match &status {
            Status::Unfinished => "stopped".into(),
            Status::Running => "left to the process that is at work on it".into(),
            Status::Failed(reason) => format!("failed: {reason}"),
            Status::Finished(_) => "finished".into(),
        };
        tell(&format!("{}: {outcome}", job.folder));
        Ok(status)
    }
}

/// The visible GPUs, by the names that `CUDA_VISIBLE_DEVICES` takes. To ask the driver from this
/// process would take a share of a GPU that a run needs.
fn gpus(device: &str) -> Vec<String> {
    if device == "cpu" {
        return Vec::new();
    }
    let list = std::env::var("CUDA_VISIBLE_DEVICES").unwrap_or_else(|_| {
        let mut query = Command::new("nvidia-smi");
        let output = query
            .args(["--query-gpu=uuid", "--format=csv,noheader"])
            .output();
        let listed = output.ok().filter(|output| output.status.success());
        listed.map_or(String::new(), |output| {
            String::from_utf8_lossy(&output.stdout).into()
        })
    });
    // CUDA ignores all that follows a name that is not valid, such as -1.
    let is_valid = |name: &&str| {
        name.parse::<u32>().is_ok() || name.starts_with("GPU-") || name.starts_with("MIG-")
    };
    let names = list.split([',', '\n']).map(str::trim);
    names.take_while(is_valid).map(Into::into).collect()
}

fn slots(launcher: &Launcher, gpus: &[String], runs: usize) -> Vec<Slot> {
    let cores = launcher.threads.or(thread::available_parallelism().ok());
    let cores = cores.map_or(1, NonZero::get);
    let usual = match (&*launcher.device, gpus.len()) {
        ("auto" | "cpu", 0) => cores.min(MOST_ON_CPU),
        (_, gpus) => gpus.max(1),
    };
    let count = launcher.jobs.map_or(usual, NonZero::get).min(runs);
    let slot = |number: usize| Slot {
        threads: ((cores + number) / count).max(1),
        gpu: (!gpus.is_empty()).then(|| gpus[number % gpus.len()].clone()),
    };
    (0..count).map(slot).collect()
}
