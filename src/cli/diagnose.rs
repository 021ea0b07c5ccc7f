//! `lievae diagnose`.

use std::num::NonZero;
use std::path::PathBuf;

use lievae::data::Dataset;
use lievae::diagnostics::{Corrupted, Corruption, Diagnosis, Options, Path};
use lievae::{Device, Error, Run};
use serde_json::json;

use super::Outcome;
use super::options::{noted, positive};
use super::report::Source;

/// The images that a path is tried on, and the unfamiliar images of each kind.
const TRIED: usize = 256;
/// The images that the text names.
const NAMED: usize = 3;

/// Measure where the order of two latents matters, for each pair and for each image
#[derive(clap::Args)]
pub struct Diagnose {
    /// The folder of a run
    run: PathBuf,
    #[command(flatten)]
    source: Source,
    /// Use the posterior's mean and the likeliest category, on every image, so there is no noise
    #[arg(long)]
    at_mean: bool,
    /// Measure a random draw of N images [default: up to 1,024; all with --at-mean, or with --data and --out]
    #[arg(long, value_name = "N", value_parser = positive::<NonZero<usize>>)]
    images: Option<NonZero<usize>>,
    /// Decode only the K pairs with the largest D [default: 190; all with --at-mean]
    #[arg(long, value_name = "K", value_parser = positive::<NonZero<usize>>)]
    screen: Option<NonZero<usize>>,
    /// The seed of the draw of images, and of their latents
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Write pairs.csv, and each image's uncertainty as uncertainty.csv and, with maps, uncertainty.npz
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Try a path of moves, such as the loop 0:1,1:1,0:-1,1:-1; may be repeated
    #[arg(long, value_name = "LATENT:AMOUNT,…")]
    path: Vec<Path>,
    /// Measure how well the uncertainty tells these images from the others; may be repeated
    #[arg(long, value_name = "PATH")]
    unfamiliar: Vec<PathBuf>,
    /// The same, for noisy, occluded, inverted and wrapped copies of the images
    #[arg(long)]
    corrupted: bool,
}

impl Diagnose {
    pub fn run(self, device: Device) -> Result<Outcome, Error> {
        let run = Run::open(&self.run)?;
        let trained = run.model()?;
        self.refuse_to_replace_images(&trained.settings.data)?;
        let data = self.source.open(&trained)?;
        let unfamiliar = self.unfamiliar.iter();
        let unfamiliar = unfamiliar.map(|path| trained.open_images(path).map(noted));
        let unfamiliar = unfamiliar.collect::<Result<Vec<_>, _>>()?;
        let mut model = trained.on(device)?;
        // Mistakes in the paths and the unfamiliar images are found before the long part.
        for images in &unfamiliar {
            model.encode(&**images, &[])?;
        }
        for path in &self.path {
            model.path_effect(&*data, &[0], path)?;
        }

        let brought = (self.source.data.is_some() && self.out.is_some()).then_some(usize::MAX);
        let options = Options {
            at_mean: self.at_mean,
            images: self.images.map(NonZero::get).or(brought),
            screen: self.screen.map(NonZero::get),
            seed: self.seed,
            calibration: run.calibration()?,
        };
        let diagnosis = match &self.out {
            Some(folder) => model.diagnose_into(&*data, &options, folder)?,
            None => model.diagnose(&*data, &options)?,
        };
        let scores = diagnosis.scores.iter();
        let spread = scores.step_by(diagnosis.scores.len().div_ceil(TRIED));
        let tried: Vec<_> = spread.map(|score| score.index).collect();
        let (mut paths, mut detections) = (Vec::new(), Vec::new());
        for path in &self.path {
            paths.push(model.path_effect(&*data, &tried, path)?);
        }
        for images in &unfamiliar {
            detections.push(model.detection(
                &diagnosis,
                &**images,
                diagnosis.scores.len().max(TRIED),
            )?);
        }
        for corruption in Corruption::ALL.into_iter().filter(|_| self.corrupted) {
            detections.push(model.detection(&diagnosis, &Corrupted(&*data, corruption), TRIED)?);
        }

        let out = self.out.map(|folder| folder.display().to_string());
        let mut lines = vec![diagnosis.to_string(), most_uncertain(&diagnosis, &*data)];
        lines.extend(paths.iter().map(ToString::to_string));
        lines.extend(detections.iter().map(ToString::to_string));
        let files = Diagnosis::FILES.join(", ");
        lines.extend(out.iter().map(|out| format!("Wrote {files} in {out}")));
        let mut json = json!(diagnosis);
        (json["paths"], json["detections"]) = (json!(paths), json!(detections));
        json["out"] = out.into();
        Ok(Outcome {
            text: lines.join("\n"),
            json,
            success: true,
        })
    }

    fn refuse_to_replace_images(&self, trained_on: &Option<PathBuf>) -> Result<(), Error> {
        let images = self
            .source
            .data
            .iter()
            .chain(trained_on)
            .chain(&self.unfamiliar);
        let images: Vec<_> = images.flat_map(|path| path.canonicalize()).collect();
        let files = self
            .out
            .iter()
            .flat_map(|out| Diagnosis::FILES.map(|name| out.join(name)));
        match files
            .flat_map(|file| file.canonicalize())
            .find(|file| images.contains(file))
        {
            Some(file) => Err(Error::Settings(format!(
                "{} holds images, and --out would replace them",
                file.display()
            ))),
            None => Ok(()),
        }
    }
}

fn most_uncertain(diagnosis: &Diagnosis, data: &dyn Dataset) -> String {
    let mut scores = diagnosis.scores.clone();
    scores.sort_by(|a, b| b.uncertainty.total_cmp(&a.uncertainty));
    let named = scores.iter().take(NAMED).map(|score| {
        let number = format!("no. {}", score.index);
        let name = data.file_name(score.index).unwrap_or(&number);
        let three_digits = format!("{:.2e}", score.uncertainty).parse();
        format!("{name} ({})", three_digits.unwrap_or(score.uncertainty))
    });
    format!(
        "The most uncertain images: {}",
        named.collect::<Vec<_>>().join(", ")
    )
}
