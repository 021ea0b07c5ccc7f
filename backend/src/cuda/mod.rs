//! The CUDA executor, and ways to examine its kernels.
//!
//! The driver and NVRTC are loaded at run time, so the crate builds without a toolkit and starts
//! without a driver. `docs/cuda.md` describes the design.

mod cache;
mod compile;
mod detect;
mod driver;
mod executor;
mod nvrtc;
mod tune;

use std::collections::HashSet;

use rayon::prelude::*;

pub(crate) use detect::is_present;
pub(crate) use executor::Cuda;

use crate::{Error, Plan, Precision};
use compile::Lowered;
use tune::Contest;

/// The GPU's name, if there is one that can be used.
pub(crate) fn name() -> Result<&'static str, Error> {
    Ok(&detect::gpu()?.name)
}

/// A kernel, as NVRTC compiled it.
#[derive(Clone, Debug)]
pub struct KernelReport {
    /// Its name.
    pub name: String,
    /// The assembler's account of its registers, spills and shared memory.
    pub log: String,
}

/// The number of kernels in a plan's CUDA graph. It needs no GPU.
///
/// # Errors
/// [`Error::Unavailable`] if a tensor is too large for a GPU.
pub fn launches(plan: &Plan, precision: Precision) -> Result<usize, Error> {
    Ok(Lowered::new(plan, precision)?
        .compile(|product| product.tilings()[0])
        .launches
        .len())
}

/// Compiles every kernel that these plans could launch, with every tiling, for a compute capability
/// such as 90. It needs NVRTC, and no GPU.
///
/// # Errors
/// [`Error::Unavailable`] without NVRTC; [`Error::Device`] if a kernel does not compile.
pub fn compile_all(
    plans: &[(&Plan, Precision)],
    capability: u32,
) -> Result<Vec<KernelReport>, Error> {
    let nvrtc =
        nvrtc::Nvrtc::load().ok_or_else(|| Error::Unavailable("NVRTC was not found".into()))?;
    let mut sources = HashSet::from([compile::gather(1, 1), compile::gather(1, 16)]);
    for &(plan, precision) in plans {
        let lowered = Lowered::new(plan, precision)?;
        let choices = lowered
            .products
            .values()
            .map(|product| product.tilings().len())
            .fold(1, usize::max);
        for choice in 0..choices {
            let compiled =
                lowered.compile(|product| product.tilings()[choice % product.tilings().len()]);
            sources.extend(compiled.launches.into_iter().map(|launch| launch.source));
        }
        sources.extend(
            lowered
                .products
                .values()
                .flat_map(|product| Contest::new(product).into_sources()),
        );
    }
    let report = |source: compile::Source| {
        Ok(KernelReport {
            log: nvrtc.compile(&source, capability)?.1,
            name: source.name,
        })
    };
    Vec::from_iter(sources)
        .into_par_iter()
        .with_max_len(1)
        .map(report)
        .collect()
}

/// Holds every tiling of every product of a plan to the plain kernel, on the GPU, and returns how many
/// there were. Loading a plan does this only for the tilings that it chooses for large products.
///
/// # Errors
/// [`Error::Unavailable`] without a GPU; [`Error::Device`] for the first that disagrees.
pub fn check_tilings(plan: &Plan, precision: Precision) -> Result<usize, Error> {
    let gpu = detect::gpu()?;
    let (mut stream, mut checked) = (driver::Stream::new(&gpu.context)?, 0);
    for product in Lowered::new(plan, precision)?
        .products
        .values()
        .collect::<HashSet<_>>()
    {
        let contest = Contest::new(product);
        let arena = contest.prepare(gpu, &mut stream)?;
        for tiling in 0..product.tilings().len() {
            contest.check(&arena, &mut stream, tiling)?;
            checked += 1;
        }
    }
    Ok(checked)
}
