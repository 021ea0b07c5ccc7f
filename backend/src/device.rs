//! Where plans run.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::session::Executor;
use crate::{Error, Isa, cpu, cuda};

/// Where plans run. On each, the same inputs give the same bits every time.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Device {
    /// The threads of rayon's current pool. Their number changes no result.
    Cpu(Isa, Precision),
    /// The first NVIDIA GPU that `CUDA_VISIBLE_DEVICES` leaves visible.
    Cuda(Precision),
    /// That GPU in f32, through Luminal's primitives and the stock `luminal_cuda` compiler: a second
    /// opinion and a baseline for small batches. It is used only when it is asked for by name.
    #[cfg(feature = "luminal-cuda")]
    LuminalCuda,
}

/// What the operands of convolutions and dense layers are rounded to. Their sums, and all else, are f32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// 24 significant bits.
    F32,
    /// 11 significant bits, on tensor cores.
    Tf32,
    /// 8 significant bits, on tensor cores or with AVX-512's bf16 instructions.
    Bf16,
}

impl Default for Device {
    /// The CPU, which is always there, with its widest vectors, in f32.
    fn default() -> Self {
        Self::Cpu(Isa::best(), Precision::F32)
    }
}

impl Device {
    /// The GPU if this machine has one, and otherwise the CPU, in f32.
    ///
    /// # Errors
    /// [`Error::Unavailable`] if there is a GPU that cannot be used, so that a job meant for it does
    /// not spend its hours on the CPU unnoticed.
    pub fn auto() -> Result<Self, Error> {
        Ok(if cuda::is_present()? {
            Self::Cuda(Precision::F32)
        } else {
            Self::default()
        })
    }

    /// The GPU, once it is known to be usable.
    ///
    /// # Errors
    /// [`Error::Unavailable`], which says what is missing and what to do.
    pub fn cuda(precision: Precision) -> Result<Self, Error> {
        cuda::name().map(|_| Self::Cuda(precision))
    }

    /// The GPU through `luminal_cuda`, once it is known to be usable.
    ///
    /// # Errors
    /// [`Error::Unavailable`], which says what is missing, be it the feature `luminal-cuda`, and what to do.
    pub fn luminal_cuda() -> Result<Self, Error> {
        #[cfg(feature = "luminal-cuda")]
        return crate::luminal_cuda::name().map(|_| Self::LuminalCuda);
        #[cfg(not(feature = "luminal-cuda"))]
        Err(Error::Unavailable(
            "this build has no luminal-cuda; make one with `cargo build --release --features luminal-cuda`, or use --device cuda".into(),
        ))
    }

    /// Every device that can be used here in f32, the fastest first.
    pub fn available() -> Vec<Self> {
        let gpu = cuda::is_present()
            .unwrap_or(false)
            .then_some(Self::Cuda(Precision::F32));
        gpu.into_iter()
            .chain(
                Isa::available()
                    .into_iter()
                    .map(|isa| Self::Cpu(isa, Precision::F32)),
            )
            .collect()
    }

    /// The precision of its convolutions and dense layers.
    pub fn precision(self) -> Precision {
        match self {
            Self::Cpu(_, precision) | Self::Cuda(precision) => precision,
            #[cfg(feature = "luminal-cuda")]
            Self::LuminalCuda => Precision::F32,
        }
    }

    /// The same device at another precision, if it has that.
    pub fn at(self, precision: Precision) -> Option<Self> {
        match self {
            Self::Cpu(isa, _) => isa.has(precision).then_some(Self::Cpu(isa, precision)),
            Self::Cuda(_) => Some(Self::Cuda(precision)),
            #[cfg(feature = "luminal-cuda")]
            Self::LuminalCuda => (precision == Precision::F32).then_some(self),
        }
    }

    /// The same device at the fastest precision that it has.
    pub fn fastest(self) -> Self {
        match self {
            Self::Cpu(isa, _) => Self::Cpu(isa, isa.fastest()),
            _ => self.at(Precision::Bf16).unwrap_or(self),
        }
    }

    pub(crate) fn executor(self) -> Result<Box<dyn Executor>, Error> {
        Ok(match self {
            Self::Cpu(isa, precision) => Box::new(cpu::Cpu::new(isa, precision)?),
            Self::Cuda(precision) => Box::new(cuda::Cuda::new(precision)?),
            #[cfg(feature = "luminal-cuda")]
            Self::LuminalCuda => Box::new(crate::luminal_cuda::LuminalCuda::new()?),
        })
    }
}

impl Precision {
    /// The distance from 1 to the next number.
    pub fn epsilon(self) -> f64 {
        match self {
            Self::F32 => f32::EPSILON.into(),
            Self::Tf32 => 1.0 / 1024.0,
            Self::Bf16 => 1.0 / 128.0,
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cpu(isa, precision) => write!(f, "cpu ({isa}, {precision})"),
            Self::Cuda(precision) => write!(
                f,
                "cuda ({}, {precision})",
                cuda::name().unwrap_or("unavailable")
            ),
            #[cfg(feature = "luminal-cuda")]
            Self::LuminalCuda => write!(
                f,
                "luminal-cuda ({})",
                cuda::name().unwrap_or("unavailable")
            ),
        }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::F32 => "f32",
            Self::Tf32 => "tf32",
            Self::Bf16 => "bf16",
        })
    }
}
