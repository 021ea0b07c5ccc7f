//! `lievae sweep`.

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use lievae::Error;
use lievae::sweep::{Launcher, Status, Sweep as Plan};
use serde_json::json;

use super::device::DeviceOptions;
use super::options::{key_and_value, positive};
use super::{Outcome, note};

/// `--wait` asks Slurm ever less often, down to once in this time.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Train and evaluate models × data × settings × seeds, and tabulate them; run again, it does what is missing
#[derive(clap::Args)]
pub struct Sweep {
    /// The sweep
    #[arg(value_name = "FILE.toml")]
    file: PathBuf,
    /// The folder for the runs and tables [default: the file's `out`, or else runs/FILE]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Give every run a setting, as in --set steps=200
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    set: Vec<(String, String)>,
    /// The most runs at once [default: one for each GPU, or else for each core up to 8; no limit on Slurm]
    #[arg(long, value_name = "N", value_parser = positive::<NonZero<usize>>)]
    jobs: Option<NonZero<usize>>,
    /// Submit the runs as a Slurm job array, whose tasks save and requeue when they are pre-empted
    #[arg(long)]
    slurm: bool,
    /// Wait for the array to end, and print the table
    #[arg(long, requires = "slurm", conflicts_with = "dry_run")]
    wait: bool,
    /// Write nothing: list how each run stands, or with --slurm print the job script
    #[arg(long)]
    dry_run: bool,
    /// Train nothing: write and print the table of the runs as they stand
    #[arg(long, conflicts_with_all = ["slurm", "dry_run", "jobs"])]
    table: bool,
    /// For job scripts: do the run with this folder. The sweep is then named by its own folder
    #[arg(long, hide = true, conflicts_with_all = ["out", "set", "slurm", "dry_run", "table"])]
    task: Option<String>,
}

impl Sweep {
    pub fn run(
        self,
        device: &DeviceOptions,
        threads: Option<NonZero<u16>>,
    ) -> Result<Outcome, Error> {
        let mut launcher = Launcher::new(std::env::current_exe().map_err(of_process)?);
        [launcher.device, launcher.precision] = device.words();
        (launcher.jobs, launcher.threads) = (self.jobs, threads.map(Into::into));
        if let Some(run) = &self.task {
            return self.task(run, &launcher);
        }
        let plan = Plan::read(&self.file, self.out.as_deref(), &self.set)?;
        match (self.slurm, self.dry_run) {
            (false, true) => return list(&plan),
            (true, true) => return scripts(&plan, &launcher),
            (true, false) => {
                let submitted = submit(&plan, &launcher)?;
                if !self.wait && plan.write_tables()?.counts()[1..] != [0, 0] {
                    return Ok(submitted);
                }
                note(&submitted.text);
                if self.wait {
                    wait(&plan);
                }
            }
            (false, false) if self.table => {}
            (false, false) => plan.run(&launcher, &*stop_on_signals()?, &note)?,
        }
        let table = plan.write_tables()?;
        let ([finished, failed, unfinished], folder) = (table.counts(), plan.folder().display());
        note(&format!(
            "Wrote table.md, table.csv, table.tex and runs.csv in {folder}"
        ));
        if failed + unfinished > 0 {
            note(&format!(
                "{finished} finished, {failed} failed and {unfinished} unfinished; run the sweep again to do what is missing"
            ));
        }
        let mut json = json!(table);
        json["folder"] = folder.to_string().into();
        (json["finished"], json["failed"]) = (finished.into(), failed.into());
        json["unfinished"] = unfinished.into();
        Ok(Outcome {
            text: table.markdown().trim_end().into(),
            json,
            success: self.table || failed + unfinished == 0,
        })
    }

    fn task(&self, run: &str, launcher: &Launcher) -> Result<Outcome, Error> {
        let stop = stop_on_signals()?;
        let status = Plan::open(&self.file)?.run_one(run, launcher, &stop, &note)?;
        if status != Status::Unfinished {
            // The sweep may have grown while this run trained.
            Plan::open(&self.file)?.write_tables()?;
        }
        Ok(Outcome {
            text: status.name().into(),
            json: json!({ "folder": run, "status": status.name() }),
            success: matches!(status, Status::Finished(_)),
        })
    }
}

fn of_process(error: std::io::Error) -> Error {
    Error::File {
        path: "lievae".into(),
        cause: error.into(),
    }
}

fn stop_on_signals() -> Result<Arc<AtomicBool>, Error> {
    let stop = Arc::new(AtomicBool::new(false));
    #[cfg(unix)]
    {
        use signal_hook::consts::{SIGINT, SIGTERM, SIGUSR1};
        for signal in [SIGINT, SIGTERM, SIGUSR1] {
            signal_hook::flag::register(signal, stop.clone()).map_err(of_process)?;
        }
    }
    Ok(stop)
}

fn list(plan: &Plan) -> Result<Outcome, Error> {
    let [finished, ..] = plan.table()?.counts();
    let (mut text, mut runs) = (String::new(), Vec::new());
    for job in plan.jobs() {
        let status = plan.status(job).name();
        text += &format!("{status:12}{}\n", job.folder);
        runs.push(json!({
            "data": job.data, "model": job.model, "variant": job.variant, "seed": job.seed,
            "folder": job.folder, "status": status,
        }));
    }
    let (count, folder) = (runs.len(), plan.folder().display().to_string());
    Ok(Outcome {
        text: format!(
            "{text}{} of {count} runs to do, in {folder}",
            count - finished
        ),
        json: json!({ "folder": folder, "runs": runs }),
        success: true,
    })
}

fn scripts(plan: &Plan, launcher: &Launcher) -> Result<Outcome, Error> {
    let submissions = plan.submissions(launcher)?;
    let scripts: Vec<_> = submissions.iter().map(ToString::to_string).collect();
    Ok(Outcome {
        text: match scripts.is_empty() {
            true => "# Every run is finished, running or queued".into(),
            false => scripts.join("\n").trim_end().into(),
        },
        json: json!({ "scripts": scripts }),
        success: true,
    })
}

fn submit(plan: &Plan, launcher: &Launcher) -> Result<Outcome, Error> {
    let arrays = plan.submit(launcher)?;
    let ids: Vec<_> = arrays.iter().filter_map(|array| array.id).collect();
    let count: usize = arrays.iter().map(|array| array.runs.len()).sum();
    let folder = plan.folder().display().to_string();
    let listed: Vec<_> = ids.iter().map(u64::to_string).collect();
    Ok(Outcome {
        text: match count {
            0 => "Nothing to submit: every run is finished, running or queued".into(),
            _ => format!(
                "Submitted {count} of {} runs as job {}. As each ends, it updates the tables in {folder}",
                plan.jobs().len(),
                listed.join(", ")
            ),
        },
        json: json!({ "folder": folder, "submitted": count, "jobs": ids }),
        success: true,
    })
}

/// A busy controller fails a query now and then, which is no reason to give up.
fn wait(plan: &Plan) {
    let (mut pause, mut last) = (Duration::from_secs(1), None);
    loop {
        match plan.queued().map(|queued| queued.len()) {
            Ok(0) => return,
            Ok(count) if last.replace(count) != Some(count) => {
                note(&format!("Runs in Slurm's queue: {count}"));
            }
            Ok(_) => {}
            Err(error) => note(&format!("warning: {error}")),
        }
        std::thread::sleep(pause);
        pause = pause.mul_f64(1.1).min(LONGEST_PAUSE);
    }
}
