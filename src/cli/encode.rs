//! `lievae encode`.

use std::path::PathBuf;

use lievae::{Device, Error, Run};
use serde_json::json;

use super::Outcome;
use super::options::{key_and_value, noted};

/// Write the codes of images to an npz file: mu, logvar and logits, in the order of the input, and each picture's name as files
#[derive(clap::Args)]
pub struct Encode {
    /// The folder of a run
    run: PathBuf,
    /// A file or a folder of images, which get the model's size and channels [default: all of the run's own]
    #[arg(long, value_name = "PATH")]
    data: Option<PathBuf>,
    /// Change how the images are read, as in --set data_key=x_test
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    set: Vec<(String, String)>,
    /// The file to write
    #[arg(long, value_name = "FILE.npz")]
    out: PathBuf,
    /// Add each image's reconstruction, from its mean and its likeliest category
    #[arg(long)]
    reconstruct: bool,
}

impl Encode {
    pub fn run(self, device: Device) -> Result<Outcome, Error> {
        let model = Run::open(self.run)?.model()?;
        let mut reader = model.clone();
        // Codes need no factors, so a faulty table of them must not stand in the way.
        reader.settings.images.factors = lievae::data::FactorSource::None;
        for (key, value) in &self.set {
            reader.settings.set(key, value)?;
        }
        let out = self.out.display().to_string();
        if self
            .out
            .extension()
            .is_none_or(|extension| !extension.eq_ignore_ascii_case("npz"))
        {
            return Err(Error::Settings(format!(
                "--out must end in .npz, which {out} does not"
            )));
        }
        let mut images = [&self.data, &model.settings.data]
            .into_iter()
            .flatten()
            .map(|path| lievae::data::source(path))
            .flat_map(|path| path.canonicalize());
        if self
            .out
            .canonicalize()
            .is_ok_and(|out| images.any(|images| images == out))
        {
            return Err(Error::Settings(format!(
                "{out} holds the images, and --out would replace them"
            )));
        }
        let data = noted(match &self.data {
            Some(path) => reader.open_images(path)?,
            None => reader.settings.open_all()?,
        });
        model
            .on(device)?
            .export(&*data, &self.out, self.reconstruct)?;
        let named = match data.file_name(0) {
            Some(_) => ", where `files` names the picture of each row",
            None => "",
        };
        Ok(Outcome {
            text: format!(
                "Wrote the codes of {} images to {out}{named}. The images: {}",
                data.len(),
                data.description()
            ),
            json: json!({ "count": data.len(), "data": data.description(), "out": out }),
            success: true,
        })
    }
}
