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
    /// f32
    Auto,
    F32,
    /// On a GPU's tensor cores
    Tf32,
    /// On a GPU's tensor cores
    Bf16,
}

impl DeviceOptions {
    pub fn device(&self) -> Result<Device, Error> {
        let precision = match self.precision {
            PrecisionChoice::Auto | PrecisionChoice::F32 => Precision::F32,
            PrecisionChoice::Tf32 => Precision::Tf32,
            PrecisionChoice::Bf16 => Precision::Bf16,
        };
        let device = match self.device {
            DeviceChoice::Auto => Device::auto()?,
            DeviceChoice::Cpu => Device::default(),
            DeviceChoice::Cuda => Device::cuda(precision)?,
            DeviceChoice::LuminalCuda => Device::luminal_cuda()?,
        };
        match device {
            Device::Cuda(_) => Ok(Device::Cuda(precision)),
            _ if precision == Precision::F32 => Ok(device),
            _ => Err(Error::Settings(format!(
                "--precision {precision} needs a GPU and --device cuda; {device} computes in f32"
            ))),
        }
    }
}
