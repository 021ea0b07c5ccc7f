//! Runs as the tasks of a Slurm job array.

use std::collections::HashSet;
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use toml::Value;

use super::file::bare;
use super::{Job, Launcher, Status, Sweep};
use crate::Error;
use crate::files::write_bytes;

/// Slurm's default `MaxArraySize` allows no more tasks in an array.
const LONGEST_ARRAY: usize = 1000;

/// The file of a run that names its task, as in 1234_5.
const TASK: &str = "slurm-task.txt";

/// The options of `sbatch` that the sweep itself depends on.
const OURS: [&str; 6] = ["array", "output", "wrap", "wait", "test-only", "clusters"];

/// A sweep file's `[slurm]`.
#[derive(Clone, Debug, Default)]
pub(super) struct Options {
    flags: Vec<String>,
    setup: Vec<String>,
    requeues: u32,
}

impl Options {
    pub fn new(mut table: toml::Table) -> Result<Self, String> {
        let setup = table
            .remove("setup")
            .map_or(Ok(Vec::new()), Value::try_into);
        let requeues = table.remove("requeues").map_or(Ok(100), Value::try_into);
        let mut flags = Vec::new();
        for (key, value) in table {
            let name = key.replace('_', "-");
            let is_word = name.chars().all(|c| c.is_ascii_lowercase() || c == '-');
            // `sbatch` takes the start of an option for the whole, as in --cluster or --out.
            if !is_word || OURS.iter().any(|ours| ours.starts_with(&name)) {
                return Err(format!("[slurm] cannot set `{key}`"));
            }
            match value {
                Value::Boolean(true) => flags.push(format!("--{name}")),
                Value::Boolean(false) => {}
                Value::Array(_) | Value::Table(_) => {
                    return Err(format!(
                        "in [slurm], `{key}` must be text, a number or true"
                    ));
                }
                value => flags.push(format!("--{name}={}", bare(&value))),
            }
        }
        Ok(Self {
            flags,
            setup: setup.map_err(|_| "in [slurm], `setup` must be a list of lines of bash")?,
            requeues: requeues.map_err(|_| "in [slurm], `requeues` must be a whole number")?,
        })
    }
}

/// One job array. It displays as its script, with the call of `sbatch` in a last comment.
#[derive(Clone, Debug)]
pub struct Submission {
    /// The folders of its runs, in the order of its tasks.
    pub runs: Vec<String>,
    /// Slurm's number for it, once it is submitted.
    pub id: Option<u64>,
    script: String,
    flags: Vec<String>,
}

impl fmt::Display for Submission {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let flags: Vec<_> = self.flags.iter().map(|flag| quoted(flag)).collect();
        let call = flags.join(" ").replace('\n', "\n# ");
        writeln!(f, "{}\n# Submit with: sbatch {call}", self.script)
    }
}

impl Sweep {
    /// The job arrays that [`submit`](Self::submit) would submit. Nothing is written.
    ///
    /// # Errors
    /// [`Error::Settings`] if data is missing, a run was begun with other settings, or Slurm cannot
    /// take the folder's name; those of [`queued`](Self::queued).
    pub fn submissions(&self, launcher: &Launcher) -> Result<Vec<Submission>, Error> {
        self.check_unchanged()?;
        let queued: HashSet<_> = self.queued()?.into_iter().map(|job| &job.folder).collect();
        let mut jobs = self.missing();
        jobs.retain(|job| !queued.contains(&job.folder) && self.status(job) != Status::Running);
        // The lines of `setup` may be what copies the data to a node.
        if self.slurm.setup.is_empty() {
            Self::check_data(&jobs)?;
        }
        let arrays = jobs.chunks(LONGEST_ARRAY);
        arrays.map(|jobs| self.submission(jobs, launcher)).collect()
    }

    /// Submits each run that is not finished, running or queued, and returns at once. Each task
    /// writes the tables as it ends.
    ///
    /// # Errors
    /// Those of [`submissions`](Self::submissions); [`Error::File`] if `sbatch` is missing or
    /// refuses, or a file cannot be written.
    pub fn submit(&self, launcher: &Launcher) -> Result<Vec<Submission>, Error> {
        let _lock = self.lock()?;
        let mut submissions = self.submissions(launcher)?;
        self.store()?;
        let folder = self.slurm_folder();
        fs::create_dir_all(&folder).map_err(Error::at(&folder))?;
        for submission in &mut submissions {
            let draft = folder.join("unsubmitted.sh");
            write_bytes(&draft, submission.to_string().as_bytes())?;
            let mut sbatch = Command::new("sbatch");
            // With it `sbatch` would wait for the tasks, and they for the lock that is held here.
            sbatch.env_remove("SBATCH_WAIT");
            let reply = call(sbatch.args(&submission.flags).arg(&draft))?;
            // The last line is the number, and on some sites a semicolon and the cluster's name.
            let id = reply.lines().last().and_then(|line| line.split(';').next());
            let id = id.and_then(|id| id.trim().parse().ok());
            let id: u64 = id.ok_or_else(|| {
                Error::at("sbatch".as_ref())(format!("it gave no job's number: {reply}"))
            })?;
            submission.id = Some(id);
            for (task, run) in submission.runs.iter().enumerate() {
                let run = self.folder.join(run);
                fs::create_dir_all(&run).map_err(Error::at(&run))?;
                write_bytes(&run.join(TASK), format!("{id}_{task}\n").as_bytes())?;
            }
            fs::rename(&draft, folder.join(format!("{id}.sh"))).map_err(Error::at(&draft))?;
        }
        Ok(submissions)
    }

    /// The runs that have a task in Slurm's queue, waiting or at work.
    ///
    /// # Errors
    /// [`Error::File`] if some run has been submitted, and `squeue` is missing or fails.
    pub fn queued(&self) -> Result<Vec<&Job>, Error> {
        let task = |job: &Job| fs::read_to_string(self.place(job).folder.join(TASK)).ok();
        let tasks = self.jobs.iter().filter_map(|job| Some((job, task(job)?)));
        let tasks: Vec<_> = tasks.collect();
        if tasks.is_empty() {
            return Ok(Vec::new());
        }
        let mut squeue = Command::new("squeue");
        // A user's defaults, such as SQUEUE_STATES, would hide tasks or show ended ones.
        for (name, _) in std::env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"SQUEUE_") {
                squeue.env_remove(name);
            }
        }
        // Both commands follow SLURM_CLUSTERS, but only `sbatch` follows SBATCH_CLUSTERS.
        let clusters = ["SLURM_CLUSTERS", "SBATCH_CLUSTERS"].map(std::env::var_os);
        if let [None, Some(clusters)] = clusters {
            squeue.env("SLURM_CLUSTERS", clusters);
        }
        let queue = call(squeue.args(["--me", "--all", "--array", "--noheader", "--format=%i"]))?;
        let queue: HashSet<_> = queue.split_whitespace().collect();
        let waiting = tasks.iter().filter(|(_, task)| queue.contains(task.trim()));
        Ok(waiting.map(|&(job, _)| job).collect())
    }

    fn slurm_folder(&self) -> PathBuf {
        self.folder.join("slurm")
    }

    fn submission(&self, jobs: &[&Job], launcher: &Launcher) -> Result<Submission, Error> {
        let logs = self.slurm_folder();
        // A backslash switches off Slurm's patterns, so that all tasks would share one log.
        if text(&logs)?.contains('\\') {
            return Err(Error::Settings(
                "Slurm cannot write logs in a folder with a backslash in its path".into(),
            ));
        }
        let name = self.folder.file_name().unwrap_or_default().display();
        let at_once = launcher.jobs.map(|jobs| format!("%{jobs}"));
        let mut flags = vec![
            "--parsable".into(),
            format!(
                "--array=0-{}{}",
                jobs.len() - 1,
                at_once.unwrap_or_default()
            ),
            format!("--job-name={name}"),
            format!("--output={}/%A_%a.log", text(&logs)?.replace('%', "%%")),
            "--open-mode=append".into(),
            "--requeue".into(),
            "--signal=B:USR1@120".into(),
        ];
        flags.extend(self.slurm.flags.iter().cloned());

        let runs: Vec<_> = jobs.iter().map(|job| job.folder.clone()).collect();
        let listed = runs.iter().map(|run| format!("    {}\n", quoted(run)));
        let threads = launcher.threads.map(|threads| threads.to_string());
        let script = format!(
            r#"#!/usr/bin/env bash
# Each task trains and evaluates one run of a lievae sweep, from wherever that run had got to.
set -e
runs=(
{runs})

save() {{ trap '' TERM USR1; kill -USR1 $(jobs -p) 2>/dev/null || true; wait; }}
requeue() {{
    if (( ${{SLURM_RESTART_COUNT:-0}} < {requeues} )); then
        scontrol requeue "${{SLURM_ARRAY_JOB_ID}}_$SLURM_ARRAY_TASK_ID"
    else
        echo "Not requeued, after {requeues} restarts. To go on, run the sweep again." >&2
    fi
}}
# USR1 warns of the time limit or of pre-emption. TERM is scancel, or a requeue that Slurm has in hand.
trap 'save; requeue; exit 1' USR1
trap 'save; exit 1' TERM

{setup}
{program} sweep {folder} --task "${{runs[SLURM_ARRAY_TASK_ID]}}" \
    --device {device} --precision {precision} --threads {threads} &
wait $!
"#,
            runs = listed.collect::<String>(),
            requeues = self.slurm.requeues,
            setup = self.slurm.setup.join("\n"),
            program = quoted(text(&launcher.program)?),
            folder = quoted(text(&self.folder)?),
            device = quoted(&launcher.device),
            precision = quoted(&launcher.precision),
            threads = threads.as_deref().unwrap_or(r#""$SLURM_CPUS_ON_NODE""#),
        );
        Ok(Submission {
            runs,
            id: None,
            script,
            flags,
        })
    }
}

fn text(path: &Path) -> Result<&str, Error> {
    let text = path
        .to_str()
        .ok_or("a path in a job script must be Unicode");
    text.map_err(Error::at(path))
}

/// One word of bash. Nothing is special between single quotes.
fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// What one of Slurm's commands prints.
fn call(command: &mut Command) -> Result<String, Error> {
    let program = PathBuf::from(command.get_program());
    let output = command.output().map_err(|error| {
        Error::at(&program)(format!("{error}; --slurm needs Slurm's commands on PATH"))
    })?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let prefix = format!("{}: ", program.display());
        return Err(Error::at(&program)(said.trim().replace(&prefix, "")));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
