//! Inception's weights: where they are found, and what a result says of them.

use std::env::{home_dir, var_os};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use lievae_backend::Array;
use rayon::prelude::*;
use safetensors::SafeTensors;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::convolution::Scratch;
use super::network::{FEATURES, Network, Variant};
use crate::Error;
use crate::data::{Checksum, Download, ImageShape};

const REPOSITORY: &str = "timm/inception_v3.tv_in1k";
const ADDRESS: &str =
    "https://huggingface.co/timm/inception_v3.tv_in1k/resolve/main/model.safetensors";
const SHA256: &str = "9c452c63a67fd03a38a78c401ba12d4be0e926df63c93403de3a29f6df20fefb";
/// Their folder within lievae's cache.
const FOLDER: &str = "inception_v3.tv_in1k";

/// The images that one thread takes through the network together.
pub const BATCH: usize = 4;

/// Inception v3, on the CPU and in f32.
pub struct Inception {
    network: Network,
    provenance: Provenance,
    /// Those that no thread is working in. New ones would have to be paged in.
    scratches: Mutex<Vec<Scratch>>,
}

/// Which weights a distance was measured with. Only distances with the same weights can be compared.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Provenance {
    /// `timm/inception_v3.tv_in1k` if they are those, and otherwise their file.
    pub name: String,
    /// The file's SHA-256, in hexadecimal.
    pub sha256: String,
    /// The form of the network.
    pub variant: Variant,
}

impl Inception {
    /// The weights `timm/inception_v3.tv_in1k`, from Hugging Face's cache, or else downloaded once into lievae's.
    ///
    /// # Errors
    /// [`Error::Data`] if the download fails; [`Error::File`] if the file in the cache is not those weights.
    pub fn standard() -> Result<Self, Error> {
        let own = lievae_backend::cache_folder().ok_or(crate::data::Error::NoCacheFolder)?;
        let download = Download {
            url: ADDRESS.into(),
            checksum: Some(Checksum::Sha256(SHA256.into())),
        };
        let path = in_hugging_face_cache().map_or_else(|| download.fetch(&own.join(FOLDER)), Ok)?;
        let inception = Self::open(&path)?;
        if inception.provenance.sha256 != SHA256 {
            let problem = format!(
                "it is not {REPOSITORY}, by its checksum; delete it, or name it with --weights"
            );
            return Err(Error::at(&path)(problem));
        }
        Ok(inception)
    }

    /// The weights in a safetensors file: the state dict of either [`Variant`], in f32.
    ///
    /// # Errors
    /// [`Error::File`] if it cannot be read, or a tensor is missing, misshapen or not finite.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let bytes = fs::read(path).map_err(Error::at(path))?;
        let tensors = SafeTensors::deserialize(&bytes)
            .map_err(|error| format!("it is not a whole safetensors file ({error}); docs/metrics.md says how to convert a .pth file"))
            .map_err(Error::at(path))?;
        let (network, digest) = rayon::join(|| Network::new(&tensors), || Sha256::digest(&bytes));
        let network = network
            .map_err(|problem| format!("it is not the weights of Inception v3: {problem}"))
            .map_err(Error::at(path))?;
        let sha256: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
        let name = match &*sha256 {
            SHA256 => REPOSITORY.into(),
            _ => path.display().to_string(),
        };
        let variant = network.variant;
        Ok(Self {
            network,
            scratches: Mutex::default(),
            provenance: Provenance {
                name,
                sha256,
                variant,
            },
        })
    }

    /// Which weights these are.
    pub fn provenance(&self) -> &Provenance {
        &self.provenance
    }

    /// The pooled features, N×2048, of images of any one size that lie one after another in `pixels`.
    ///
    /// # Errors
    /// [`Error::Input`] unless they are whole images, grey or RGB.
    pub fn features(&self, pixels: &[u8], shape: ImageShape) -> Result<Array, Error> {
        let bytes = shape.bytes();
        if bytes == 0 || !matches!(shape.channels, 1 | 3) || !pixels.len().is_multiple_of(bytes) {
            return Err(Error::Input(format!(
                "{} bytes are not whole grey or RGB images of {shape}",
                pixels.len()
            )));
        }
        let images = Vec::from_iter(pixels.chunks(bytes));
        self.features_of(&images, |&image| Ok((image, shape)))
    }

    /// The features of images of any sizes, which `read` gives as they are needed.
    pub(super) fn features_of<T: Sync, P: AsRef<[u8]>>(
        &self,
        images: &[T],
        read: impl Fn(&T) -> Result<(P, ImageShape), Error> + Sync,
    ) -> Result<Array, Error> {
        let batches: Vec<_> = images
            .par_chunks(BATCH)
            .map(|batch| {
                let batch: Vec<_> = batch.iter().map(&read).collect::<Result<_, _>>()?;
                let spare = || self.scratches.lock().expect("no holder panics");
                let mut scratch = spare().pop().unwrap_or_default();
                let features = self.network.features(&batch, &mut scratch);
                spare().push(scratch);
                Ok(features)
            })
            .collect::<Result<_, Error>>()?;
        Ok(Array::new(&[images.len(), FEATURES], batches.concat()))
    }
}

/// Where `huggingface_hub` has put the standard weights, if it has.
fn in_hugging_face_cache() -> Option<PathBuf> {
    let under = |variable, rest| Some(PathBuf::from(var_os(variable)?).join(rest));
    let hub = under("HF_HUB_CACHE", "")
        .or_else(|| under("HF_HOME", "hub"))
        .or_else(|| under("XDG_CACHE_HOME", "huggingface/hub"))
        .or_else(|| Some(home_dir()?.join(".cache/huggingface/hub")))?;
    let snapshots = format!("models--{}/snapshots", REPOSITORY.replace('/', "--"));
    let snapshots = fs::read_dir(hub.join(snapshots)).ok()?.flatten();
    let mut files = snapshots.map(|snapshot| snapshot.path().join("model.safetensors"));
    files.find(|file| file.exists())
}
