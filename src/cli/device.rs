//! The options that choose a device.

use clap::ValueEnum;
use lievae::{Device, Error, Precision};

#[derive(clap::Args)]
pub struct DeviceOptions {
    /// Where to compute
    #[arg(long, global = true, default_value = "auto")]
    device: DeviceChoice,
    /// The precision of convolutions and dense layers; the Lie algebra and the losses are always f32
    #[arg(long, global = true, default_value = "auto")]
    precision: PrecisionChoice,
}

#[derive(Clone, Copy, ValueEnum)]
enum DeviceChoice {
    /// The GPU if there is one, and otherwise the CPU
    Auto,
    Cpu,
    /// An NVIDIA GPU of compute capability 8.0 or later
    Cuda,
    /// That GPU through the stock luminal_cuda compiler, as a second opinion at small batches
    LuminalCuda,
}

#[derive(Clone, Copy, ValueEnum)]
enum PrecisionChoice {
    /// To train or to time, the run's own or else the fastest; for all else, f32
    Auto,
    F32,
    /// On a GPU's tensor cores
    Tf32,
    /// On a GPU's tensor cores, or with AVX-512's bf16 instructions
    Bf16,
}

impl DeviceOptions {
    /// The values of --device and --precision, to pass on to another process.
    pub fn words(&self) -> [String; 2] {
        [
            self.device.to_possible_value(),
            self.precision.to_possible_value(),
        ]
        .map(|value| value.expect("no choice is hidden").get_name().into())
    }

    /// The device, in f32 unless the user has named a precision.
    pub fn device(&self) -> Result<Device, Error> {
        self.at(Some(Precision::F32))
    }

    /// As [`at`](Self::at) for a run that has a precision. One that moves to a device without it
    /// goes on in f32, which every device has and which loses nothing.
    pub fn continuing(&self, own: Option<Precision>) -> Result<Device, Error> {
        let plain = self.device()?;
        match (own, self.precision) {
            (Some(own), PrecisionChoice::Auto) if plain.at(own).is_none() => {
                super::note(&format!(
                    "The run was in {own}, which this device does not have, so it goes on in f32"
                ));
                Ok(plain)
            }
            _ => self.at(own),
        }
    }

    /// The device at the precision that the user has named, or else at `usual`, or else at its fastest.
    pub fn at(&self, usual: Option<Precision>) -> Result<Device, Error> {
        let device = match self.device {
            DeviceChoice::Auto => Device::auto()?,
            DeviceChoice::Cpu => Device::default(),
            DeviceChoice::Cuda => Device::cuda(Precision::F32)?,
            DeviceChoice::LuminalCuda => Device::luminal_cuda()?,
        };
        let precision = match self.precision {
            PrecisionChoice::Auto => usual.unwrap_or(device.fastest().precision()),
            PrecisionChoice::F32 => Precision::F32,
            PrecisionChoice::Tf32 => Precision::Tf32,
            PrecisionChoice::Bf16 => Precision::Bf16,
        };
        device.at(precision).ok_or_else(|| {
            Error::Settings(format!(
                "{device} cannot compute in {precision}; use --precision f32"
            ))
        })
    }
}
