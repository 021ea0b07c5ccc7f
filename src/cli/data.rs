//! `lievae data`.

use std::num::NonZero;
use std::path::{Path, PathBuf};

use clap::builder::PossibleValuesParser;
use lievae::data::{self, Cache, Download};
use lievae::settings::{PRESETS, Renderer};
use lievae::{Error, Settings};
use serde_json::json;

use super::options::{key_and_value, positive};
use super::{Outcome, note};

/// Inspect, download or render a data set
#[derive(clap::Args)]
pub struct Data {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Inspect(Inspect),
    Fetch(Fetch),
    Render(Render),
}

/// Say what is in a file or a folder of images, as a model would see it
#[derive(clap::Args)]
struct Inspect {
    /// The file or folder
    path: PathBuf,
    /// Read it as this preset does [default: that of an official file's name, or else images]
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(PRESETS))]
    preset: Option<String>,
    /// Change one setting, as in --set image_size=128
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    set: Vec<(String, String)>,
    /// Save a contact sheet of up to 64 of the images
    #[arg(long, value_name = "FILE.png")]
    sheet: Option<PathBuf>,
    /// Add each image's file and factors, in the order of training and encode
    #[arg(long)]
    list: bool,
}

/// Download an official data set, or go on with its download, and verify it
#[derive(clap::Args)]
struct Fetch {
    /// The data set
    #[arg(value_parser = PossibleValuesParser::new(Download::NAMES))]
    name: String,
    /// The folder for its files
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    out: PathBuf,
    /// The address of a folder that has the same files, in place of the official one
    #[arg(long, value_name = "URL")]
    mirror: Option<String>,
}

/// Write a built-in set of look-alikes in the layout of the official file
#[derive(clap::Args)]
struct Render {
    /// The set
    #[arg(value_parser = ["3dshapes", "dsprites"])]
    name: String,
    /// The file to write: .h5, .hdf5 or .npz
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Write only this many images, from all over the grid of factors
    #[arg(long, value_name = "N", value_parser = positive::<NonZero<usize>>)]
    count: Option<NonZero<usize>>,
}

impl Data {
    pub fn run(self) -> Result<Outcome, Error> {
        let (text, json) = match self.command {
            Command::Inspect(command) => command.run(),
            Command::Fetch(command) => command.run(),
            Command::Render(command) => command.run(),
        }?;
        Ok(Outcome {
            text,
            json,
            success: true,
        })
    }
}

type Printed = Result<(String, serde_json::Value), Error>;

/// The preset for a download that has kept its name, or for its folder.
fn preset_for(path: &Path) -> &'static str {
    let name = data::source(path)
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let has = |part: &str| name.contains(part) || path.join(part).exists();
    let cars = || {
        path.read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .take(20)
            .any(|file| file.file_name().to_string_lossy().ends_with("_mesh.mat"))
    };
    if has("idx3-ubyte") {
        "mnist"
    } else if has("img_align_celeba") {
        "celeba"
    } else if has("rendered_chairs") {
        "chairs"
    } else if [
        "nips2015-analogy-data",
        "_mesh.mat",
        "cars/list.txt",
        "data/cars/list.txt",
    ]
    .into_iter()
    .any(has)
        || cars()
    {
        "cars3d"
    } else {
        "images"
    }
}

impl Inspect {
    fn run(self) -> Printed {
        let mut settings = Settings::preset(
            self.preset
                .as_deref()
                .unwrap_or_else(|| preset_for(&self.path)),
        )?;
        for (key, value) in &self.set {
            settings.set(key, value)?;
        }
        settings.validate()?;
        if let Some(sheet) = &self.sheet {
            let within = |sheet: PathBuf| {
                self.path
                    .canonicalize()
                    .is_ok_and(|images| sheet.starts_with(images))
            };
            let folder = std::path::absolute(sheet)
                .ok()
                .and_then(|sheet| sheet.parent()?.canonicalize().ok());
            if sheet
                .extension()
                .is_none_or(|end| !end.eq_ignore_ascii_case("png"))
            {
                return Err(Error::Settings("--sheet must end in .png".into()));
            } else if sheet.canonicalize().ok().or(folder).is_some_and(within) {
                return Err(Error::Settings(
                    "--sheet would be among the images; put it elsewhere".into(),
                ));
            }
        }
        settings.data = Some(self.path);
        let data = settings.open_all()?;
        let picked = settings.fit(&*data);
        let (count, shape, mean, cache) = (data.len(), data.shape(), data.mean(), Cache::user()?);
        let factors = data.factors();
        let sizes = factors
            .iter()
            .flat_map(|factors| factors.names().iter().zip(factors.sizes()));
        let listed =
            Vec::from_iter(sizes.clone().map(|(name, size)| format!("{name} {size}"))).join(", ");
        let grid = factors.is_some_and(|factors| factors.is_grid());
        let mut lines = vec![
            data.description(),
            format!(
                "{count} {} of {shape} under the preset {}, with a mean of {mean:.4}",
                if count == 1 { "image" } else { "images" },
                settings.preset
            ),
            match factors {
                Some(_) => format!(
                    "Factors{}: {listed}",
                    if grid { ", in a full grid" } else { "" }
                ),
                None => "No factors".into(),
            },
        ];
        lines.extend(data.notes().iter().cloned().chain(picked));
        lines.push(format!("The cache is in {}", cache.folder().display()));
        let mut json = json!({
            "count": count, "height": shape.height, "width": shape.width, "channels": shape.channels, "mean": mean,
            "factors": Vec::from_iter(sizes.map(|(name, size)| json!({ "name": name, "size": size }))),
            "grid": grid, "preset": settings.preset, "likelihood": settings.likelihood,
            "data": data.description(), "notes": data.notes(), "cache": cache.folder().display().to_string(),
        });
        if let Some(sheet) = &self.sheet {
            data::contact_sheet(&*data, sheet)?;
            lines.push(format!("The contact sheet is {}", sheet.display()));
            json["sheet"] = sheet.display().to_string().into();
        }
        if self.list {
            let rows = (0..count).map(|index| {
                (
                    index,
                    data.file_name(index),
                    factors.map_or(Vec::new(), |all| all.of(index)),
                )
            });
            lines.extend(
                rows.clone().map(|(index, file, of)| {
                    format!("{index}\t{}\t{of:?}", file.unwrap_or_default())
                }),
            );
            json["images"] = rows
                .map(|(_, file, of)| json!({ "file": file, "factors": of }))
                .collect();
        }
        Ok((lines.join("\n"), json))
    }
}

impl Fetch {
    fn run(self) -> Printed {
        let (mut files, mut verified) = (Vec::new(), true);
        for download in Download::official(&self.name, self.mirror.as_deref())? {
            let file = download.fetch(&self.out)?.display().to_string();
            verified &= download.checksum.is_some();
            note(&match download.checksum {
                Some(_) => format!("{file} has the published checksum"),
                None => format!("{file} is not verified, since no checksum of it is published"),
            });
            files.push(file);
        }
        let preset = self.name.trim_end_matches("-hdf5");
        let text = format!(
            "Train on it with: lievae train --preset {preset} --data {} --out RUN",
            files[0]
        );
        Ok((
            text,
            json!({ "files": files, "verified": verified, "preset": preset }),
        ))
    }
}

impl Render {
    fn run(self) -> Printed {
        let set = if self.name == "3dshapes" {
            Renderer::Shapes3d
        } else {
            Renderer::DSprites
        };
        let count = data::render(set, &self.out, self.count.map(NonZero::get))?;
        let out = self.out.display().to_string();
        Ok((
            format!("Wrote {count} look-alikes of {} to {out}", self.name),
            json!({ "count": count, "out": out }),
        ))
    }
}
