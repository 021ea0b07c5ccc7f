//! `lievae report`.

use std::path::PathBuf;

use lievae::{Device, Error, Run};
use serde_json::json;

use super::Outcome;

/// Write a run's report.html again; the run may still be training
#[derive(clap::Args)]
pub struct Report {
    /// The folder of a run
    run: PathBuf,
    /// A file or a folder of images for the pictures [default: the run's own]
    #[arg(long, value_name = "PATH")]
    data: Option<PathBuf>,
}

impl Report {
    pub fn run(self, device: Device) -> Result<Outcome, Error> {
        let run = Run::open(self.run)?;
        let data = match &self.data {
            Some(path) => run.model()?.open_images(path)?,
            None => run.model()?.settings.open_data()?,
        };
        let report = run.write_report(&*data, device)?.display().to_string();
        Ok(Outcome {
            text: format!("Wrote {report}. The images: {}", data.description()),
            json: json!({ "report": report, "data": data.description() }),
            success: true,
        })
    }
}
