//! Models and training states as safetensors files.
//!
//! All that is not a tensor is JSON under the metadata key `lievae`. A checkpoint is a model file
//! with more tensors, whose names start with `state.`, and a `training` entry.

use std::collections::HashMap;
use std::path::Path;

use lievae_backend::Array;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};

use super::write_bytes;
use crate::data::ImageShape;
use crate::model::Weights;
use crate::train::{Calibration, State};
use crate::{Error, Settings, Trained};

const FORMAT: u32 = 1;
const KEY: &str = "lievae";
const STATE_PREFIX: &str = "state.";

type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Deserialize)]
struct Stamp {
    format: u32,
}

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    /// As in `config.toml`.
    settings: String,
    image: ImageShape,
    data: String,
    images: usize,
    step: u64,
    training: Option<Training>,
}

#[derive(Serialize, Deserialize)]
struct Training {
    calibration: Option<Calibration>,
    doublings: u32,
}

impl Trained {
    /// Writes a file that PyTorch can load as a state dict, and that holds the settings too.
    ///
    /// # Errors
    /// [`Error::File`] if it cannot be written, in which case any earlier file is unchanged.
    pub fn save(&self, path: &Path) -> Result<(), Error> {
        save(path, self, None, &Weights::new())
    }

    /// Reads a model, or the model of a checkpoint.
    ///
    /// # Errors
    /// [`Error::File`] if the file cannot be read, is damaged or has a newer format.
    pub fn load(path: &Path) -> Result<Self, Error> {
        Ok(load(path).map_err(Error::at(path))?.0)
    }
}

impl State {
    /// Writes a checkpoint.
    ///
    /// # Errors
    /// [`Error::File`] if it cannot be written, in which case any earlier file is unchanged.
    pub fn save(&self, path: &Path) -> Result<(), Error> {
        let training = Training {
            calibration: self.calibration,
            doublings: self.doublings,
        };
        save(path, &self.model, Some(training), &self.variables)
    }

    /// Reads a checkpoint.
    ///
    /// # Errors
    /// [`Error::File`] if the file cannot be read, is damaged, has a newer format or is only a model.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let (model, training, variables) = load(path).map_err(Error::at(path))?;
        let Training {
            calibration,
            doublings,
        } = training
            .ok_or("this is a model, not a checkpoint")
            .map_err(Error::at(path))?;
        Ok(Self {
            model,
            variables,
            calibration,
            doublings,
        })
    }
}

fn save(
    path: &Path,
    model: &Trained,
    training: Option<Training>,
    variables: &Weights,
) -> Result<(), Error> {
    let serialize = || -> Result<Vec<u8>, Cause> {
        let Trained {
            image,
            images,
            step,
            ..
        } = *model;
        let header = Header {
            format: FORMAT,
            settings: model.settings.to_toml()?,
            image,
            data: model.data.clone(),
            images,
            step,
            training,
        };
        let mut tensors = Vec::new();
        for (prefix, arrays) in [("", &model.weights), (STATE_PREFIX, variables)] {
            for (name, Array { shape, data }) in arrays {
                tensors.push((
                    format!("{prefix}{name}"),
                    TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice(data))?,
                ));
            }
        }
        Ok(safetensors::serialize(
            tensors,
            Some(HashMap::from([(
                KEY.into(),
                serde_json::to_string(&header)?,
            )])),
        )?)
    };
    write_bytes(path, &serialize().map_err(Error::at(path))?)
}

fn load(path: &Path) -> Result<(Trained, Option<Training>, Weights), Cause> {
    let bytes = std::fs::read(path)?;
    let damaged = |cause| format!("this is not a whole safetensors file ({cause})");
    let (_, metadata) = SafeTensors::read_metadata(&bytes).map_err(damaged)?;
    let header = metadata
        .metadata()
        .as_ref()
        .and_then(|all| all.get(KEY))
        .ok_or("this file was not written by lievae")?;
    let Stamp { format } = serde_json::from_str(header)?;
    if format != FORMAT {
        return Err(
            format!("this file has format {format}, and this version reads {FORMAT}").into(),
        );
    }
    let Header {
        settings,
        image,
        data,
        images,
        step,
        training,
        ..
    } = serde_json::from_str(header)?;
    let settings = Settings::from_toml(&settings, None)?;
    settings.validate()?;

    let (mut weights, mut variables) = (Weights::new(), Weights::new());
    for (name, tensor) in SafeTensors::deserialize(&bytes)?.iter() {
        if tensor.dtype() != Dtype::F32 {
            return Err(format!("`{name}` is {}, not F32", tensor.dtype()).into());
        }
        let array = Array::new(tensor.shape(), bytemuck::pod_collect_to_vec(tensor.data()));
        match name.strip_prefix(STATE_PREFIX) {
            Some(name) => variables.insert(name.into(), array),
            None => weights.insert(name.into(), array),
        };
    }
    Ok((
        Trained {
            settings,
            image,
            data,
            images,
            step,
            weights,
        },
        training,
        variables,
    ))
}
