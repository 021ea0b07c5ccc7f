//! `lievae evaluate`.

use std::fmt::Write;
use std::num::NonZero;
use std::path::PathBuf;

use clap::ArgGroup;
use lievae::data::{self, Dataset, Factors, ImageShape};
use lievae::metrics::{self, Evaluation, Generated, Metric, Options, Protocol, Representation};
use lievae::{Error, Run, Settings, Trained};
use serde_json::json;

use super::Outcome;
use super::device::DeviceOptions;
use super::options::{key_and_value, noted, positive};

/// Score a run, or anyone's codes, or give the FID of two sets of images
#[derive(clap::Args)]
#[command(group = ArgGroup::new("subject").required(true).args(["run", "codes", "fid"]))]
pub struct Evaluate {
    /// The folder of a run
    run: Option<PathBuf>,
    /// The images to score the run on [default: its held-out share, or else its own]
    #[arg(long, value_name = "PATH", conflicts_with_all = ["codes", "fid"])]
    data: Option<PathBuf>,
    /// Change how the images are read, as in --set data_key=x_test
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value, conflicts_with = "codes")]
    set: Vec<(String, String)>,
    /// In place of a run: an npy file with a row of codes for each point, or the npz file of `lievae encode`
    #[arg(long, value_name = "FILE", requires = "factors")]
    codes: Option<PathBuf>,
    /// An npy or npz file with a row of true factors for each point, as indices or values, or a data set with labels
    #[arg(long, value_name = "FILE", conflicts_with = "fid")]
    factors: Option<PathBuf>,
    /// The sizes of the categorical variables in the logits of --codes [default: the file's own, or else one variable]
    #[arg(long, value_name = "K,...", value_delimiter = ',', conflicts_with_all = ["run", "fid"])]
    categories: Vec<usize>,
    /// In place of a run: two folders or files of images, for their FID
    #[arg(long, num_args = 2, value_names = ["A", "B"], action = clap::ArgAction::Set)]
    fid: Vec<PathBuf>,
    /// What to measure [default: all that the data allows, FID aside]
    #[arg(
        long,
        value_name = "NAME,...",
        value_delimiter = ',',
        ignore_case = true,
        conflicts_with = "fid"
    )]
    metrics: Vec<Metric>,
    /// The protocol of FVM
    #[arg(
        long,
        value_name = "NAME",
        value_enum,
        default_value_t,
        ignore_case = true
    )]
    fvm_protocol: Protocol,
    /// The most points to draw for the factor metrics
    #[arg(long, value_name = "N", default_value_t = Options::default().points, value_parser = count)]
    points: usize,
    /// The seed of every draw
    #[arg(long, value_name = "N", default_value_t = Options::default().seed)]
    seed: u64,
    /// Which of the run's images FID holds against the data [default: reconstructions]
    #[arg(long, value_name = "WHAT", conflicts_with_all = ["codes", "fid"])]
    fid_of: Option<Generated>,
    /// The most images on each side of FID [default: 10000 for a run, and all for --fid]
    #[arg(long, value_name = "N", value_parser = count, conflicts_with = "codes")]
    fid_images: Option<usize>,
    /// Inception's weights for FID, as safetensors [default: timm/inception_v3.tv_in1k]
    #[arg(long, value_name = "FILE", conflicts_with = "codes")]
    weights: Option<PathBuf>,
}

fn count(text: &str) -> Result<usize, &'static str> {
    positive(text).map(NonZero::<usize>::get)
}

impl Evaluate {
    pub fn run(self, device: &DeviceOptions) -> Result<Outcome, Error> {
        let options = self.options()?;
        let factors = self.factors.as_deref().map(metrics::read_factors);
        let factors = factors.transpose()?;
        let (result, source) = match (&self.run, &self.codes, &self.fid[..], factors) {
            (Some(run), _, _, factors) => {
                let model = Run::open(run)?.model()?;
                let data = self.images(&model, factors)?;
                let mut inference = model.on(device.device()?)?;
                let result = metrics::evaluate(&mut inference, &model.settings, &*data, &options)?;
                (result, data.description())
            }
            (_, Some(path), _, Some(factors)) => {
                let codes = Representation::read(path, &self.categories)?;
                (
                    metrics::score(&codes, &factors, &options)?,
                    path.display().to_string(),
                )
            }
            (_, _, [first, second], _) => {
                let mut settings = Settings::preset("images")?;
                settings.images = data::Options::default();
                let reading = self.reading(settings)?;
                (
                    metrics::compare_files([first, second], &reading, &options)?,
                    format!("{} against {}", first.display(), second.display()),
                )
            }
            _ => unreachable!("clap requires a run, codes with factors, or two sets of images"),
        };
        for note in &result.notes {
            super::note(&format!("note: {note}"));
        }
        let mut json = json!(result);
        (json["data"], json["seed"]) = (json!(source), json!(self.seed));
        Ok(Outcome {
            text: format!("{}The data: {source}", table(&result)),
            json,
            success: true,
        })
    }

    /// The part of `settings` that says how images are read, as --set changes it.
    fn reading(&self, mut settings: Settings) -> Result<data::Options, Error> {
        for (key, value) in &self.set {
            settings.set(key, value)?;
        }
        Ok(settings.images)
    }

    /// The images that a run is scored on. `factors` are of all its images, held out or not.
    fn images(&self, model: &Trained, factors: Option<Factors>) -> Result<Box<dyn Dataset>, Error> {
        let mut reader = model.clone();
        reader.settings.images = self.reading(reader.settings.clone())?;
        if factors.is_some() {
            reader.settings.images.factors = data::FactorSource::None;
        }
        let mut images = noted(match &self.data {
            Some(path) => reader.open_images(path)?,
            None => reader.settings.open_all()?,
        });
        if let Some(factors) = factors {
            if factors.images() != images.len() {
                return Err(Error::Input(format!(
                    "--factors has {} rows; it needs one for each of the {} images, held out or not",
                    factors.images(),
                    images.len()
                )));
            }
            images = Box::new(Labelled { images, factors });
        }
        if self.data.is_none() && model.settings.held_out > 0.0 {
            images = model.held_out_of(images)?;
        }
        Ok(images)
    }

    fn options(&self) -> Result<Options, Error> {
        let of_fid = self.fid_of.is_some() || self.fid_images.is_some() || self.weights.is_some();
        if self.run.is_some() && of_fid && !self.metrics.contains(&Metric::Fid) {
            return Err(Error::Settings(
                "--fid-of, --fid-images and --weights need `fid` among the --metrics".into(),
            ));
        }
        let mut options = Options::default();
        options.metrics.clone_from(&self.metrics);
        options.seed = self.seed;
        options.points = self.points;
        options.fvm_protocol = self.fvm_protocol;
        options.fid_of = self.fid_of.unwrap_or_default();
        let usual = if self.fid.is_empty() {
            options.fid_images
        } else {
            usize::MAX
        };
        options.fid_images = self.fid_images.unwrap_or(usual);
        options.fid_weights.clone_from(&self.weights);
        Ok(options)
    }
}

fn table(result: &Evaluation) -> String {
    let mut text = String::new();
    for &(name, score) in &result.scores {
        let _ = write!(text, "{name:<20}{score:>10.4}");
        let _ = match (name, result.fvm_protocol, &result.fid_weights) {
            ("fvm", Some(protocol), _) => writeln!(text, "  protocol {protocol}"),
            ("fid", _, Some(weights)) => writeln!(text, "  weights {}", weights.name),
            _ => writeln!(text),
        };
    }
    for of in &result.categories {
        let _ = writeln!(
            text,
            "Categorical variable {} and {}: NMI {:.3}, accuracy {:.3} where chance gives {:.3}",
            of.variable, of.factor, of.nmi, of.accuracy, of.chance
        );
    }
    text
}

/// Images, with the factors of --factors in place of their own.
struct Labelled {
    images: Box<dyn Dataset>,
    factors: Factors,
}

impl Dataset for Labelled {
    fn len(&self) -> usize {
        self.images.len()
    }

    fn shape(&self) -> ImageShape {
        self.images.shape()
    }

    fn read(&self, index: usize, pixels: &mut [u8]) {
        self.images.read(index, pixels);
    }

    fn description(&self) -> String {
        self.images.description()
    }

    fn factors(&self) -> Option<&Factors> {
        Some(&self.factors)
    }
}
