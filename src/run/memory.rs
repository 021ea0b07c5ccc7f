//! Refuses, before any work, a size that cannot fit in memory. Each need is a lower bound.

use indicatif::HumanBytes;
use lievae_backend::{Device, Session};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use super::Build;
use crate::data::{Dataset, ImageShape};
use crate::model;
use crate::model::parameters::{self, Shapes};
use crate::train::{self, Phase, Schedule};
use crate::{Error, Settings};

/// At a save the host has the last audited state, the current one and the bytes of its file.
const HOST_COPIES: u64 = 3;
/// Every optimiser keeps at least one number for each weight.
const STATE_PER_WEIGHT: u64 = 2;
/// The graph's sizes are 32-bit integers.
const MOST_ELEMENTS: u64 = i32::MAX as u64;
/// A plan lists the samples of the hinge, so past this even to make it takes gigabytes.
const MOST_SAMPLES: usize = 1 << 21;
/// Bytes for each weight, pixel and matrix entry of a step: several times what the presets take.
const PLENTY_PER_ELEMENT: u64 = 1024;

impl Settings {
    /// Checks that training on `data` can fit in the memory of the device and of the host, where
    /// the limits of a batch job count too. It allocates none of that memory.
    ///
    /// # Errors
    /// [`Error::Settings`] if it cannot, or a setting is out of range; [`Error::Backend`] if the device fails.
    pub fn check_memory(&self, data: &dyn Dataset, device: Device) -> Result<(), Error> {
        let image = data.shape();
        let weights = check_weights(self, image, &model::named)?;
        if image.bytes() == 0 {
            return Ok(());
        }
        let schedule = Schedule::new(self, data.len());
        let phase = schedule.phase_after(schedule.steps - 1);
        let pairs = self
            .pairs()
            .len()
            .min(self.hinge_pairs.unwrap_or(usize::MAX));
        let samples = pairs * self.pair_samples.unwrap_or(1);
        if phase == Phase::Two && samples > MOST_SAMPLES {
            return Err(Error::Settings(format!(
                "a step would decode {samples} samples of pairs, and memory limits that to {MOST_SAMPLES}; lower `pair_samples` or `hinge_pairs`"
            )));
        }
        // A plan takes a third of a second to make, which a size that plainly fits is spared.
        let inputs = elements(&[self.batch + samples, image.bytes() + self.n * self.n]);
        let plenty = (weights + inputs).saturating_mul(PLENTY_PER_ELEMENT);
        if matches!(device, Device::Cpu(..)) && fits_host(plenty).is_ok() {
            return Ok(());
        }
        let plan = train::plan(&*model::named(self, image), self, image, phase);
        let variables = plan.variables.iter();
        let state: u64 = variables
            .map(|variable| elements(&variable.shape) * variable.dtype.bytes() as u64)
            .sum();
        let staged = plan.staged();
        let tile = staged.stages.iter().map(|stage| stage.tile_bytes).max();
        let step = state + staged.arena_bytes as u64 + tile.unwrap_or(0) as u64;
        if let Device::Cpu(..) = device {
            return fits_host(HOST_COPIES * state + step);
        }
        match Session::new(device)?.free_bytes()? as u64 {
            free @ 1.. if free < step => Err(too_large(step, &format!("{device} has"), free)),
            _ => fits_host(HOST_COPIES * state),
        }
    }
}

/// The part of [`Settings::check_memory`] that needs no plan and no device. Counts the weights.
pub(super) fn check_weights(
    settings: &Settings,
    image: ImageShape,
    build: Build,
) -> Result<u64, Error> {
    settings.validate()?;
    if image.bytes() == 0 {
        return Ok(0);
    }
    let batch = elements(&image.batch(settings.batch));
    if batch > MOST_ELEMENTS {
        return Err(Error::Settings(format!(
            "{} images of {image} are too large a batch to fit in memory",
            settings.batch
        )));
    }
    let shapes = parameter_shapes(settings, image, build);
    let weights: u64 = shapes.values().map(|shape| elements(shape)).sum();
    fits_host(weights * size_of::<f32>() as u64 * STATE_PER_WEIGHT * HOST_COPIES).map(|()| weights)
}

pub(super) fn parameter_shapes(settings: &Settings, image: ImageShape, build: Build) -> Shapes {
    parameters::all(&*build(settings, image), settings, image)
}

fn elements(shape: &[usize]) -> u64 {
    let sizes = shape.iter();
    sizes.fold(1, |all, &size| all.saturating_mul(size as u64))
}

/// The most memory that this process can have, on the systems that tell.
fn host_memory() -> Option<u64> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    // Slurm and containers limit memory through the control group of the process.
    let own = sysinfo::get_current_pid().ok().and_then(|pid| {
        let nothing = ProcessRefreshKind::nothing().without_tasks();
        let which = ProcessesToUpdate::Some(&[pid]);
        system.refresh_processes_specifics(which, false, nothing);
        Some(system.process(pid)?.cgroup_limits()?.total_memory)
    });
    let limit = own.filter(|&limit| limit < system.total_memory());
    Some(limit.unwrap_or(system.total_memory() + system.total_swap()))
}

fn fits_host(bytes: u64) -> Result<(), Error> {
    match host_memory() {
        Some(most) if most < bytes => Err(too_large(bytes, "this process can have", most)),
        // Asking for untouched memory costs nothing, and meets `ulimit -v`.
        _ if memmap2::MmapMut::map_anon(bytes as usize).is_err() => Err(Error::Settings(format!(
            "training needs at least {} of memory, which the system refuses; {ADVICE}",
            HumanBytes(bytes)
        ))),
        _ => Ok(()),
    }
}

const ADVICE: &str = "lower `batch`, `n`, `hidden`, `conv_widths`, `pair_samples` or `image_size`";

fn too_large(needed: u64, holder: &str, most: u64) -> Error {
    let [needed, most] = [needed, most].map(HumanBytes);
    Error::Settings(format!(
        "training needs at least {needed} of memory, and {holder} {most}; {ADVICE}"
    ))
}
