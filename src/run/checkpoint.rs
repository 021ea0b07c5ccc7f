//! Models and training states as safetensors files.
//!
//! All that is not a tensor is JSON under the metadata key `lievae`. A checkpoint is a model file
//! with more tensors, whose names start with `state.`, a `training` entry and a checksum. A model
//! has no checksum, so that other programs can edit its weights.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use lievae_backend::{Array, lie};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};

use crate::data::ImageShape;
use crate::files::write_bytes;
use crate::model::Weights;
use crate::model::ranged::doublings_for;
use crate::train::{Calibration, State};
use crate::{Error, Settings, Trained};

/// The format of models, and of checkpoints that have no checksum.
const PLAIN: u32 = 1;
const CHECKSUMMED: u32 = 2;
const KEY: &str = "lievae";
const STATE_PREFIX: &str = "state.";
/// What stands before the checksum's digits in the file, where the JSON is itself a JSON string.
const BEFORE_CHECKSUM: &[u8] = br#"\"crc32\":\""#;
/// The checksum is that of the whole file with these in the place of its own digits.
const BLANK_CHECKSUM: &str = "00000000";

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// A state, and what its run knows besides.
#[derive(Clone, PartialEq)]
pub(super) struct Checkpoint {
    pub state: State,
    /// The fingerprint of the images that it was trained on.
    pub pixels: Option<u32>,
    /// A sentence for each change to the run since it began.
    pub history: Vec<String>,
}

/// Why a file's bytes are of no use.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unusable {
    /// The file may be perfectly good, so nothing may replace it.
    #[error("this file has format {0}, and this version reads up to {CHECKSUMMED}; upgrade lievae")]
    Newer(u32),
    #[error("{0}")]
    Damaged(Cause),
}

#[derive(Deserialize)]
struct Stamp {
    format: u32,
}

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    crc32: Option<String>,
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
    #[serde(default)]
    pixels: Option<u32>,
    #[serde(default)]
    history: Vec<String>,
}

impl Trained {
    /// Writes a file that PyTorch can load as a state dict, and that holds the settings too.
    ///
    /// # Errors
    /// [`Error::File`] if it cannot be written, in which case any earlier file is unchanged.
    pub fn save(&self, path: &Path) -> Result<(), Error> {
        let bytes = serialize(self, None, &Weights::new());
        write_bytes(path, &bytes.map_err(Error::at(path))?)
    }

    /// Reads a model, or the model of a checkpoint.
    ///
    /// # Errors
    /// [`Error::File`] if the file cannot be read, is damaged or has a newer format.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let bytes = std::fs::read(path).map_err(Error::at(path))?;
        Self::from_bytes(&bytes).map_err(Error::at(path))
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Result<Self, Unusable> {
        Ok(deserialize(bytes, true)?.0)
    }

    /// As [`from_bytes`](Self::from_bytes), with the same checks, but without the weights.
    pub(super) fn outline(bytes: &[u8]) -> Result<Self, Unusable> {
        Ok(deserialize(bytes, false)?.0)
    }
}

impl State {
    /// Writes a checkpoint.
    ///
    /// # Errors
    /// [`Error::File`] if it cannot be written, in which case any earlier file is unchanged.
    pub fn save(&self, path: &Path) -> Result<(), Error> {
        let bytes = Checkpoint::from(self.clone()).to_bytes();
        write_bytes(path, &bytes.map_err(Error::at(path))?)
    }

    /// Reads a checkpoint.
    ///
    /// # Errors
    /// [`Error::File`] if the file cannot be read, is damaged, has a newer format or is only a model.
    pub fn load(path: &Path) -> Result<Self, Error> {
        Ok(Checkpoint::load(path)?.state)
    }
}

impl From<State> for Checkpoint {
    fn from(state: State) -> Self {
        Self {
            state,
            pixels: None,
            history: Vec::new(),
        }
    }
}

impl Checkpoint {
    pub fn step(&self) -> u64 {
        self.state.model.step
    }

    pub fn settings(&self) -> &Settings {
        &self.state.model.settings
    }

    pub fn load(path: &Path) -> Result<Self, Error> {
        let bytes = std::fs::read(path).map_err(Error::at(path))?;
        Self::from_bytes(&bytes).map_err(Error::at(path))
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>, Cause> {
        let training = Training {
            calibration: self.state.calibration,
            doublings: self.state.doublings,
            pixels: self.pixels,
            history: self.history.clone(),
        };
        let mut bytes = serialize(&self.state.model, Some(training), &self.state.variables)?;
        let (place, digits) = checksum(&bytes).expect("a checkpoint has a place for its checksum");
        bytes[place].copy_from_slice(digits.as_bytes());
        Ok(bytes)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Unusable> {
        Self::of(deserialize(bytes, true)?)
    }

    /// As [`from_bytes`](Self::from_bytes), with the same checks, but without any tensor.
    pub fn outline(bytes: &[u8]) -> Result<Self, Unusable> {
        Self::of(deserialize(bytes, false)?)
    }

    fn of((model, training, variables): Contents) -> Result<Self, Unusable> {
        let damaged = |cause: &str| Unusable::Damaged(cause.into());
        let training = training.ok_or_else(|| damaged("this is a model, not a checkpoint"))?;
        if doublings_for(lie::range(training.doublings)).is_none() {
            return Err(damaged("its `doublings` are out of range"));
        }
        Ok(Self {
            state: State {
                model,
                variables,
                calibration: training.calibration,
                doublings: training.doublings,
            },
            pixels: training.pixels,
            history: training.history,
        })
    }
}

/// Where a file's checksum stands, and what it should be.
fn checksum(bytes: &[u8]) -> Option<(Range<usize>, String)> {
    let mut windows = bytes.windows(BEFORE_CHECKSUM.len());
    let start = windows.position(|window| window == BEFORE_CHECKSUM)? + BEFORE_CHECKSUM.len();
    let end = start + BLANK_CHECKSUM.len();
    let mut sum = crc32fast::Hasher::new();
    for part in [
        &bytes[..start],
        BLANK_CHECKSUM.as_bytes(),
        bytes.get(end..)?,
    ] {
        sum.update(part);
    }
    Some((start..end, format!("{:08x}", sum.finalize())))
}

fn serialize(
    model: &Trained,
    training: Option<Training>,
    variables: &Weights,
) -> Result<Vec<u8>, Cause> {
    let header = Header {
        format: training.as_ref().map_or(PLAIN, |_| CHECKSUMMED),
        crc32: training.as_ref().map(|_| BLANK_CHECKSUM.into()),
        settings: model.settings.to_toml()?,
        image: model.image,
        data: model.data.clone(),
        images: model.images,
        step: model.step,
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
    let metadata = HashMap::from([(KEY.into(), serde_json::to_string(&header)?)]);
    Ok(safetensors::serialize(tensors, Some(metadata))?)
}

type Contents = (Trained, Option<Training>, Weights);

fn deserialize(bytes: &[u8], with_tensors: bool) -> Result<Contents, Unusable> {
    let (format, json) = stamped(bytes).map_err(Unusable::Damaged)?;
    if format > CHECKSUMMED {
        return Err(Unusable::Newer(format));
    }
    contents(bytes, &json, with_tensors).map_err(Unusable::Damaged)
}

/// A file's format, and the JSON that gives it.
fn stamped(bytes: &[u8]) -> Result<(u32, String), Cause> {
    let (_, metadata) = SafeTensors::read_metadata(bytes)
        .map_err(|cause| format!("this is not a whole safetensors file ({cause})"))?;
    let json = metadata.metadata().as_ref().and_then(|all| all.get(KEY));
    let json = json.ok_or("this file was not written by lievae")?;
    let Stamp { format } = serde_json::from_str(json)?;
    Ok((format, json.clone()))
}

fn contents(bytes: &[u8], json: &str, with_tensors: bool) -> Result<Contents, Cause> {
    let header: Header = serde_json::from_str(json)?;
    if (header.format != PLAIN || header.crc32.is_some())
        && checksum(bytes).is_none_or(|(place, digits)| bytes[place] != *digits.as_bytes())
    {
        return Err("it does not match its checksum".into());
    }
    let settings = Settings::from_toml(&header.settings, None)?;
    settings.validate()?;
    let Header {
        image,
        images,
        step,
        ..
    } = header;
    let sides = [image.height, image.width, image.channels].map(|side| u32::try_from(side).ok());
    let image_bytes = sides
        .into_iter()
        .try_fold(1u32, |all, side| all.checked_mul(side?));
    if image_bytes.unwrap_or(0) == 0
        || !(1..=Settings::LONGEST).contains(&(images as u64))
        || step > Settings::LONGEST
    {
        return Err("its `image`, `images` or `step` is out of range".into());
    }

    let (mut weights, mut variables) = (Weights::new(), Weights::new());
    for (name, tensor) in SafeTensors::deserialize(bytes)?.iter() {
        if tensor.dtype() != Dtype::F32 {
            return Err(format!("`{name}` is {}, not F32", tensor.dtype()).into());
        }
        if tensor.data().is_empty() {
            return Err(format!("`{name}` is empty").into());
        }
        if !with_tensors {
            continue;
        }
        let array = Array::new(tensor.shape(), bytemuck::pod_collect_to_vec(tensor.data()));
        match name.strip_prefix(STATE_PREFIX) {
            Some(name) => variables.insert(name.into(), array),
            None => weights.insert(name.into(), array),
        };
    }
    let model = Trained {
        settings,
        image,
        data: header.data,
        images,
        step,
        weights,
    };
    Ok((model, header.training, variables))
}
