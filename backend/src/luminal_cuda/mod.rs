//! Plans decomposed into Luminal's primitives, and run through the stock `luminal_cuda` compiler.
//!
//! It shares no kernel with the other executors, so it is a second opinion and a baseline, and is
//! not meant to be fast. `docs/luminal-cuda.md` describes it.

mod convolution;
mod decompose;
mod executor;
mod functions;
mod primitives;
mod symbols;
mod worker;

use std::sync::LazyLock;

pub(crate) use executor::LuminalCuda;

use crate::{Error, cuda};

/// The GPU's name, if it can be used and cuBLAS is there too.
pub(crate) fn name() -> Result<&'static str, Error> {
    // SAFETY: this loads NVIDIA's library, whose initialisers are sound.
    static CUBLAS: LazyLock<bool> =
        LazyLock::new(|| unsafe { cudarc::cublas::sys::is_culib_present() });
    let name = cuda::name()?;
    if !*CUBLAS {
        return Err(Error::Unavailable(
            "luminal-cuda needs NVIDIA's library cuBLAS, which was not found; run `pip install nvidia-cublas` \
             (nvidia-cublas-cu12 for a driver older than 580) and add the folder of its libcublas to \
             LD_LIBRARY_PATH, or use --device cuda"
                .into(),
        ));
    }
    Ok(name)
}
