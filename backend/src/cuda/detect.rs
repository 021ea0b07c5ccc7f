//! Finds the GPU, or says what stands in the way and what to do about it.

use std::path::Path;
use std::sync::OnceLock;

use cudarc::driver::result::{self, DriverError};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};

use super::driver::{Context, Handle, describe};
use super::nvrtc::Nvrtc;
use crate::Error;

/// CUDA 12.0, which came with driver 525.
const MIN_DRIVER: i32 = 12_000;
/// Ampere has the asynchronous copies and the tf32 and bf16 tensor cores that the kernels use.
const MIN_CAPABILITY: u32 = 80;

#[derive(Debug)]
pub(super) struct Gpu {
    pub context: Context,
    pub name: String,
    /// The compute capability, as in sm_90.
    pub capability: u32,
    pub nvrtc: Nvrtc,
}

enum Obstacle {
    Absent(String),
    Unusable(String),
}

fn found() -> &'static Result<Gpu, Obstacle> {
    static FOUND: OnceLock<Result<Gpu, Obstacle>> = OnceLock::new();
    FOUND.get_or_init(find)
}

pub(super) fn gpu() -> Result<&'static Gpu, Error> {
    found()
        .as_ref()
        .map_err(|(Obstacle::Absent(advice) | Obstacle::Unusable(advice))| {
            Error::Unavailable(format!("{advice}, or use --device cpu"))
        })
}

/// Whether this machine has a GPU for us; an error if it has one that cannot be used.
pub(crate) fn is_present() -> Result<bool, Error> {
    if let Err(Obstacle::Absent(_)) = found() {
        Ok(false)
    } else {
        gpu().map(|_| true)
    }
}

fn find() -> Result<Gpu, Obstacle> {
    let no_driver = |advice: &str| {
        if has_nvidia_card() {
            Obstacle::Unusable(format!("this machine has an NVIDIA GPU, but {advice}"))
        } else {
            Obstacle::Absent(advice.into())
        }
    };
    let broken = |error: DriverError| {
        Obstacle::Unusable(format!(
            "NVIDIA's driver reports: {}; see whether nvidia-smi works",
            describe(error)
        ))
    };

    // SAFETY: this loads NVIDIA's library, whose initialisers are sound.
    if !unsafe { sys::is_culib_present() } {
        return Err(no_driver(
            "NVIDIA's driver (libcuda) is not installed, or this container was started without it; install version 525 or later",
        ));
    }
    match result::init() {
        // cudarc tries libcuda.so first, so the stub of that name hides even a driver that works.
        Err(DriverError(CUresult::CUDA_ERROR_STUB_LIBRARY)) => {
            return Err(no_driver(
                "the libcuda.so that was found is a CUDA toolkit's stub, and not NVIDIA's driver; take the toolkit's folder `stubs` off LD_LIBRARY_PATH",
            ));
        }
        // With its module loaded, the driver sees no GPU only if a scheduler or the user hides them.
        Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE))
            if has_nvidia_card() && !Path::new("/proc/driver/nvidia").exists() =>
        {
            return Err(Obstacle::Unusable("this machine has an NVIDIA GPU, but its kernel module is not loaded; see what nvidia-smi says".into()));
        }
        Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => {
            return Err(Obstacle::Absent("NVIDIA's driver sees no GPU; check CUDA_VISIBLE_DEVICES, or ask the scheduler for one".into()));
        }
        other => other.map_err(broken)?,
    }
    let mut version = 0;
    // SAFETY: the pointer is to a live local.
    unsafe { sys::cuDriverGetVersion(&mut version) }
        .result()
        .map_err(broken)?;
    let cuda = format!("CUDA {}.{}", version / 1000, version % 1000 / 10);
    if version < MIN_DRIVER {
        return Err(Obstacle::Unusable(format!(
            "NVIDIA's driver is too old: it supports {cuda}, and 12.0 is needed; install version 525 or later"
        )));
    }

    let device = result::device::get(0).map_err(broken)?;
    let name = result::device::get_name(device).map_err(broken)?;
    // SAFETY: the device is the driver's own.
    let attribute =
        |attribute| unsafe { result::device::get_attribute(device, attribute) }.map_err(broken);
    let (major, minor) = (
        attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
        attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
    );
    let capability = (10 * major + minor).unsigned_abs();
    if capability < MIN_CAPABILITY {
        return Err(Obstacle::Unusable(format!(
            "the {name} is too old: it has compute capability {major}.{minor}, and 8.0 is needed; choose another GPU with CUDA_VISIBLE_DEVICES"
        )));
    }

    // A cubin loads on any driver of its compiler's major version or a later one.
    let wheel = if version < 13_000 {
        "nvidia-cuda-nvrtc-cu12"
    } else {
        "nvidia-cuda-nvrtc"
    };
    let remedy = format!(
        "run `pip install {wheel}` and put the folder of its libnvrtc, with a link to it named libnvrtc.so, on LD_LIBRARY_PATH"
    );
    let nvrtc = Nvrtc::load().ok_or_else(|| {
        Obstacle::Unusable(format!(
            "the {name} needs NVIDIA's compiler library NVRTC, 12.0 or later, which was not found; {remedy}"
        ))
    })?;
    if nvrtc.major > version / 1000 || !nvrtc.supports(capability) {
        return Err(Obstacle::Unusable(format!(
            "{nvrtc} does not suit the {name} (sm_{capability}) with a driver for {cuda}; {remedy}"
        )));
    }
    // SAFETY: the device is the driver's own.
    let context = unsafe { result::primary_ctx::retain(device) }.map_err(broken)?;
    Ok(Gpu {
        context: Context(Handle(context)),
        name,
        capability,
        nvrtc,
    })
}

/// Whether Linux lists a display controller of NVIDIA's that the user has not hidden.
fn has_nvidia_card() -> bool {
    let starts = |path: &Path, prefix| {
        std::fs::read_to_string(path).is_ok_and(|text| text.starts_with(prefix))
    };
    let hidden = std::env::var_os("CUDA_VISIBLE_DEVICES")
        .is_some_and(|list| list.is_empty() || list == "-1");
    let mut devices = std::fs::read_dir("/sys/bus/pci/devices")
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    !hidden
        && devices.any(|device| {
            starts(&device.join("vendor"), "0x10de") && starts(&device.join("class"), "0x03")
        })
}
