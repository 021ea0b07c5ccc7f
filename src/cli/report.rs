//! `lievae report`.

use std::num::NonZero;
use std::path::PathBuf;

use lievae::data::Dataset;
use lievae::{Device, Error, Run, Trained, report};
use serde_json::json;

use super::Outcome;
use super::options::{noted, positive};

/// Write a run's report.html and its figures, or compare several runs; they may still be training
#[derive(clap::Args)]
pub struct Report {
    /// The folders of runs. The page compares them, and then shows the first in detail
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    #[command(flatten)]
    source: Source,
    /// Images unlike those, which the uncertainty is asked to spot
    #[arg(long, value_name = "PATH")]
    unfamiliar: Option<PathBuf>,
    /// Measure N images [default: up to 512, and fewer for a run that has hardly trained]
    #[arg(long, value_name = "N", value_parser = positive::<NonZero<usize>>)]
    images: Option<NonZero<usize>>,
    /// The folder for report.html and figures/ [default: the first run's]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
}

/// Which images a run is measured on.
#[derive(clap::Args)]
pub struct Source {
    /// A file or a folder of images [default: the run's held-out share, or else its own]
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
    /// Take the images that the run set aside with the setting held_out, and fail if it has none
    #[arg(long, conflicts_with = "data")]
    held_out: bool,
    /// Take the images that the run was trained on
    #[arg(long, conflicts_with_all = ["data", "held_out"])]
    training: bool,
}

impl Source {
    pub fn open(&self, model: &Trained) -> Result<Box<dyn Dataset>, Error> {
        let none = || Error::Settings("the run held out no images: its held_out is 0".into());
        match &self.data {
            Some(path) => model.open_images(path).map(noted),
            None if self.held_out => model.open_held_out()?.ok_or_else(none),
            None if self.training => model.settings.open_data(),
            None => usual_images(model),
        }
    }
}

/// The held-out share if there is one, since a model may tell its training images from any others.
pub fn usual_images(model: &Trained) -> Result<Box<dyn Dataset>, Error> {
    let held_out = model.open_held_out()?;
    held_out.map_or_else(|| model.settings.open_data(), Ok)
}

impl Report {
    pub fn run(self, device: Device) -> Result<Outcome, Error> {
        let mut runs = Vec::new();
        for folder in &self.runs {
            let run = Run::open(folder)?;
            runs.push((self.source.open(&run.model()?)?, run));
        }
        let (data, first) = &runs[0];
        let unfamiliar = self.unfamiliar.as_deref();
        let unfamiliar = unfamiliar.map(|path| first.model()?.open_images(path).map(noted));
        let unfamiliar = unfamiliar.transpose()?;
        let options = report::Options {
            images: self.images.map(NonZero::get),
            unfamiliar: unfamiliar.as_deref(),
        };
        let subjects = runs.iter().map(|(data, run)| run.subject(&**data, device));
        let folder = self.out.as_deref().unwrap_or(first.folder());
        let page = report::write(subjects.collect::<Result<_, _>>()?, folder, &options)?;
        let [page, figures] = [page, folder.join(report::FIGURES)].map(|p| p.display().to_string());
        let data = data.description();
        Ok(Outcome {
            text: format!("Wrote {page}, and its figures in {figures}. The images: {data}"),
            json: json!({ "report": page, "figures": figures, "data": data }),
            success: true,
        })
    }
}
