//! `lievae train`.

mod signals;

use std::num::NonZero;
use std::path::PathBuf;

use lievae::{Error, Precision, Run};
use serde_json::json;

use super::device::DeviceOptions;
use super::options::{SettingsOptions, noted, open_and_fit, positive};
use super::{Outcome, note};

/// Train a model through both phases, and write its report
#[derive(clap::Args)]
pub struct Train {
    #[command(flatten)]
    options: SettingsOptions,
    /// Fit the whole schedule into this many steps, keeping its proportions
    #[arg(long, value_name = "N", value_parser = positive::<NonZero<u64>>)]
    steps: Option<NonZero<u64>>,
    /// The folder for the run
    #[arg(long, value_name = "RUN", required_unless_present = "resume")]
    out: Option<PathBuf>,
    /// Go on with a run from its checkpoint
    #[arg(long, value_name = "RUN", conflicts_with_all = ["settings", "steps", "out"])]
    resume: Option<PathBuf>,
}

impl Train {
    pub fn run(self, choice: &DeviceOptions) -> Result<Outcome, Error> {
        signals::listen()?;
        let (run, data, device) = if let Some(folder) = self.resume {
            let run = Run::open(folder)?;
            if run.is_finished()? {
                note("The run is finished already");
                if !run.report_path().exists() {
                    let data = run.model()?.settings.open_data();
                    warn_if_unwritten(
                        data.and_then(|data| run.write_report(&*data, choice.device()?)),
                    );
                }
                return outcome(&run);
            }
            let settings = run.model()?.settings;
            let (device, data) = (choice.at(settings.precision)?, noted(settings.open_data()?));
            run.set_precision(device.precision())?;
            (run, data, device)
        } else {
            let mut settings = self.options.settings()?;
            settings.steps = self.steps.map(NonZero::get).or(settings.steps);
            let (device, data) = (choice.at(settings.precision)?, open_and_fit(&mut settings)?);
            settings.precision = Some(device.precision());
            (
                Run::create(
                    self.out.expect("clap requires it without --resume"),
                    &settings,
                    &*data,
                )?,
                data,
                device,
            )
        };
        note(&format!(
            "Training on {}, with {device}",
            data.description()
        ));
        signals::advise(format!(
            "go on with `lievae train --resume {}`",
            run.folder().display()
        ));
        let trained = signals::deferred(|stop| run.train_until(&*data, device, stop));
        let device = device.at(Precision::F32).unwrap_or(device);
        if let Err(Error::Stopped { .. }) = trained {
            warn_if_unwritten(run.write_report(&*data, device));
        }
        trained?;
        run.write_report(&*data, device)?;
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
        text += &format!("\nIts report is {}", path.display());
    }
    json["report"] = report.map(|path| path.display().to_string()).into();
    Ok(Outcome {
        text,
        json,
        success: true,
    })
}
