//! `lievae train`.

mod signals;

use std::num::NonZero;
use std::path::{Path, PathBuf};

use lievae::data::Dataset;
use lievae::{BranchImages, Device, Error, Precision, Run, Settings, Trained};
use serde_json::json;

use super::device::DeviceOptions;
use super::options::{SettingsOptions, noted, open_and_fit, positive};
use super::report::usual_images;
use super::{Outcome, note};

/// Train a model through both phases, and write its report
#[derive(clap::Args)]
pub struct Train {
    #[command(flatten)]
    options: SettingsOptions,
    /// Fit the whole schedule into this many steps, keeping its proportions; with --resume or --branch, end at this step
    #[arg(long, value_name = "N", value_parser = positive::<NonZero<u64>>)]
    steps: Option<NonZero<u64>>,
    /// The folder for the run
    #[arg(long, value_name = "RUN", required_unless_present = "resume")]
    out: Option<PathBuf>,
    /// Go on with a run from its checkpoint; --steps extends it, and --data finds its images in a new place
    #[arg(long, value_name = "RUN", conflicts_with_all = ["preset", "config", "set", "model", "seed", "out", "branch"])]
    resume: Option<PathBuf>,
    /// Start from the end of another run's Phase 1, or from a checkpoint file, with its settings and any --set
    #[arg(long, value_name = "RUN", conflicts_with_all = ["preset", "config"])]
    branch: Option<PathBuf>,
    /// Let the branch go on with other images, of the same size and number
    #[arg(long, requires = "branch", conflicts_with_all = ["preset", "config", "resume"])]
    other_images: bool,
}

/// A run that is ready to train.
struct Job {
    run: Run,
    data: Box<dyn Dataset>,
    device: Device,
}

impl Train {
    pub fn run(self, choice: &DeviceOptions) -> Result<Outcome, Error> {
        signals::listen()?;
        let job = match (&self.resume, &self.out, &self.branch) {
            (Some(folder), ..) => {
                let run = Run::open(folder)?;
                if run.is_finished()? && !self.changes(&run)? {
                    return self.finished(&run, choice);
                }
                self.resumed(run, choice)?
            }
            (None, Some(out), Some(source)) => self.branched(source, out, choice)?,
            (None, Some(out), None) => self.created(out, choice)?,
            (None, None, _) => unreachable!("clap requires --out without --resume"),
        };
        job.train()
    }

    fn created(&self, out: &Path, choice: &DeviceOptions) -> Result<Job, Error> {
        let mut settings = self.options.settings()?;
        self.set_steps(&mut settings)?;
        let (device, data) = (choice.at(settings.precision)?, open_and_fit(&mut settings)?);
        settings.precision = Some(device.precision());
        settings.check_memory(&*data, device)?;
        let run = Run::create(out, &settings, &*data)?;
        Ok(Job { run, data, device })
    }

    fn resumed(&self, run: Run, choice: &DeviceOptions) -> Result<Job, Error> {
        let stored = run.settings()?;
        let (settings, data, device) = self.continuing(stored.clone(), choice)?;
        if settings != stored {
            run.change(&settings, &*data)?;
        }
        Ok(Job { run, data, device })
    }

    fn branched(&self, source: &Path, out: &Path, choice: &DeviceOptions) -> Result<Job, Error> {
        let checkpoint = match source.is_file() {
            true => source.into(),
            false => Run::open(source)?.phase1_checkpoint()?,
        };
        let (settings, data, device) =
            self.continuing(Trained::load(&checkpoint)?.settings, choice)?;
        let images = match self.other_images {
            true => BranchImages::Other,
            false => BranchImages::Same,
        };
        let run = Run::branch(&checkpoint, out, &settings, &*data, images)?;
        Ok(Job { run, data, device })
    }

    /// A stored run's settings with this call's changes, and what they train on.
    fn continuing(
        &self,
        stored: Settings,
        choice: &DeviceOptions,
    ) -> Result<(Settings, Box<dyn Dataset>, Device), Error> {
        let mut settings = self.options.over(stored)?;
        self.set_steps(&mut settings)?;
        let device = choice.continuing(settings.precision)?;
        settings.precision = Some(device.precision());
        let mut data = settings.open_data()?;
        if self.other_images {
            data = noted(data);
        }
        settings.check_memory(&*data, device)?;
        Ok((settings, data, device))
    }

    fn set_steps(&self, settings: &mut Settings) -> Result<(), Error> {
        if let Some(steps) = self.steps {
            settings.set("steps", &steps.to_string())?;
        }
        settings.validate()
    }

    /// Whether the call asks a finished run for another length, or another path of its images.
    fn changes(&self, run: &Run) -> Result<bool, Error> {
        run.repair()?;
        let model = run.model()?;
        let data = self.options.over(model.settings.clone())?.data;
        let moved = data.and_then(|path| std::path::absolute(path).ok()) != model.settings.data;
        Ok(moved || self.steps.is_some_and(|steps| steps.get() != model.step))
    }

    fn finished(&self, run: &Run, choice: &DeviceOptions) -> Result<Outcome, Error> {
        note("The run is finished already");
        if !run.report_path().exists() {
            let mut model = run.model()?;
            model.settings = self.options.over(model.settings)?;
            let data = usual_images(&model);
            warn_if_unwritten(data.and_then(|data| run.write_report(&*data, choice.device()?)));
        }
        outcome(run)
    }
}

impl Job {
    fn train(self) -> Result<Outcome, Error> {
        let Self { run, data, device } = self;
        note(&format!(
            "Training on {}, with {device}",
            data.description()
        ));
        let folder = run.folder().display();
        let resume = format!("go on with `lievae train --resume {folder}`");
        signals::advise(resume.clone());
        let trained = signals::deferred(|stop| run.train_until(&*data, device, stop));
        let report = || {
            note("Writing the report");
            let held_out = run.model()?.open_held_out()?;
            let shown = held_out.as_deref().unwrap_or(&*data);
            run.write_report(shown, device.at(Precision::F32).unwrap_or(device))
        };
        let advised = |error: &Error, advice: &str| Err(Error::Input(format!("{error}; {advice}")));
        match &trained {
            Err(error @ Error::Stopped { cause, .. }) => match **cause {
                Error::Diverged { .. } | Error::Drifted { .. } => {
                    warn_if_unwritten(report());
                    let branch = format!("--branch {folder}/checkpoint.safetensors --out NEW");
                    let advice = format!(
                        "to go on from there with other settings, use `lievae train {branch} --set KEY=VALUE`"
                    );
                    advised(error, &advice)
                }
                _ => advised(error, &format!("once that is put right, {resume}")),
            },
            _ => trained,
        }?;
        if let Err(error) = report() {
            let advice = format!(
                "the run is finished and saved, and `lievae report {folder}` writes its report"
            );
            advised(&error, &advice)?;
        }
        outcome(&run)
    }
}

/// For a report whose failure must not change the command's result.
fn warn_if_unwritten(report: Result<PathBuf, Error>) {
    if let Err(error) = report {
        note(&format!("warning: no report was written: {error}"));
    }
}

fn outcome(run: &Run) -> Result<Outcome, Error> {
    let (summary, folder) = (run.summary()?, run.folder().display().to_string());
    let mut json = json!(summary);
    json["run"] = folder.as_str().into();
    let mut text = format!("{summary}\nThe run is in {folder}");
    let report = Some(run.report_path()).filter(|path| path.exists());
    if let Some(path) = &report {
        text += &format!("\nIts report is {}: open it in a browser", path.display());
    }
    text += &format!("\n`lievae encode {folder} --out codes.npz` gives each image's code");
    json["report"] = report.map(|path| path.display().to_string()).into();
    Ok(Outcome {
        text,
        json,
        success: true,
    })
}
