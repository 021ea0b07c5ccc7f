//! `lievae encode`.

use std::path::PathBuf;

use lievae::{Device, Error, Run, data};
use serde_json::json;

use super::Outcome;

/// Write the codes of images to an npz file: mu, logvar and logits, in the order of the input
#[derive(clap::Args)]
pub struct Encode {
    /// The folder of a run
    run: PathBuf,
    /// An HDF5, npz or npy file of images [default: the run's own]
    #[arg(long, value_name = "PATH")]
    data: Option<PathBuf>,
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
        let data = self
            .data
            .as_ref()
            .map_or_else(|| model.settings.open_data(), |path| Ok(data::open(path)?))?;
        model
            .on(device)?
            .export(&*data, &self.out, self.reconstruct)?;
        Ok(Outcome {
            text: format!(
                "Wrote the codes of {} images to {out}. The images: {}",
                data.len(),
                data.description()
            ),
            json: json!({ "count": data.len(), "data": data.description(), "out": out }),
            success: true,
        })
    }
}
