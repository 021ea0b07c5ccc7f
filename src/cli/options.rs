//! The options that choose settings.

use std::path::PathBuf;
use std::str::FromStr;

use clap::builder::PossibleValuesParser;
use lievae::data::Dataset;
use lievae::settings::PRESETS;
use lievae::{Error, Settings};

/// The preset comes first, then the model's settings, the file's and each `--set`.
#[derive(clap::Args)]
#[group(id = "settings")]
pub struct SettingsOptions {
    /// The settings to start from: a data set's name for the paper's, which take hours or days; a
    /// -quick one, which takes minutes; or images, for your own [default: images, with --data]
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(PRESETS))]
    preset: Option<String>,
    /// A TOML file of settings, such as a run's config.toml
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Change one setting, as in --set batch=64
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    set: Vec<(String, String)>,
    /// commutator, phase1, control, lg-vae, clg-vae, beta-vae or cfasl, with its published settings [default: commutator]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// A file or a folder of images [default: the preset's built-in renderer]
    #[arg(long, value_name = "PATH")]
    data: Option<PathBuf>,
    /// The seed of the weights, the order of the data and the noise
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

pub fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text
        .split_once('=')
        .ok_or("it must have the form KEY=VALUE")?;
    Ok((key.trim().into(), value.trim().into()))
}

/// Parses a `NonZero`, whose own message speaks of Rust's types.
pub fn positive<T: FromStr>(text: &str) -> Result<T, &'static str> {
    text.parse()
        .map_err(|_| "it must be a whole number above 0, and not too large")
}

/// Tells the user what was left out, scaled or assumed as the images were read. A run's own images
/// need it only when the run begins.
pub fn noted(data: Box<dyn Dataset>) -> Box<dyn Dataset> {
    data.notes().iter().for_each(|line| super::note(line));
    data
}

/// Opens the images to train on, fits the settings to them, and says what that picked.
pub fn open_and_fit(settings: &mut Settings) -> Result<Box<dyn Dataset>, Error> {
    let data = noted(settings.open_data()?);
    settings.fit(&*data).inspect(|picked| super::note(picked));
    Ok(data)
}

impl SettingsOptions {
    pub fn settings(&self) -> Result<Settings, Error> {
        let settings = match (&self.config, &self.preset) {
            (Some(path), preset) => Settings::read(path, preset.as_deref())?,
            (None, Some(preset)) => Settings::preset(preset)?,
            (None, None) if self.data.is_some() => Settings::preset("images")?,
            (None, None) => {
                return Err(Error::Settings(
                    "name your images with --data, or choose the settings with --preset or --config".into(),
                ));
            }
        };
        self.over(settings)
    }

    /// `settings` under all the options but `--preset` and `--config`.
    pub fn over(&self, mut settings: Settings) -> Result<Settings, Error> {
        for (key, value) in &self.set {
            settings.set(key, value)?;
        }
        if let Some(name) = &self.model {
            settings.set("model", name)?;
        }
        settings.data = self.data.clone().or(settings.data);
        settings.seed = self.seed.unwrap_or(settings.seed);
        settings.validate()?;
        Ok(settings)
    }
}
