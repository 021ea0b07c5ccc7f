//! NVIDIA's run-time compiler.

use std::ffi::CString;
use std::fmt;

use cudarc::nvrtc::result::{self, NvrtcError};
use cudarc::nvrtc::sys;

use super::compile::Source;
use crate::Error;

/// Contraction is off so that a formula rounds as it does on the CPU, and x − x is zero even where x
/// is a product. Sums of products ask for their fused operations by name.
pub(super) const OPTIONS: [&str; 3] = ["--std=c++17", "--fmad=false", "--ptxas-options=-v"];

/// Proof that the library is there.
#[derive(Debug)]
pub(super) struct Nvrtc {
    pub major: i32,
    minor: i32,
}

impl Nvrtc {
    /// `None` unless there is a library of version 12 or later.
    pub fn load() -> Option<Self> {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: this loads NVIDIA's library, whose initialisers are sound; the pointers are to live locals.
        let found = unsafe {
            sys::is_culib_present() && sys::nvrtcVersion(&mut major, &mut minor).result().is_ok()
        };
        (found && major >= 12).then_some(Self { major, minor })
    }

    pub fn supports(&self, capability: u32) -> bool {
        let mut count = 0;
        // SAFETY: the pointer is to a live local.
        let counted = unsafe { sys::nvrtcGetNumSupportedArchs(&mut count) }.result();
        let mut supported = vec![0; count.unsigned_abs() as usize];
        // SAFETY: the vector has the length that NVRTC has just given.
        let listed = counted
            .and_then(|()| unsafe { sys::nvrtcGetSupportedArchs(supported.as_mut_ptr()) }.result());
        listed.is_ok() && supported.contains(&capability.cast_signed())
    }

    /// A cubin, which unlike PTX loads on a driver older than the compiler, and the compiler's log.
    pub fn compile(&self, source: &Source, capability: u32) -> Result<(Vec<u8>, String), Error> {
        let failed = |error: NvrtcError, log: &str| {
            Error::Device(format!(
                "{self} failed to compile {} ({:?})\n{log}",
                source.name, error.0
            ))
        };
        let text = CString::new(source.text.as_str()).expect("a kernel's text has no NUL");
        let program = result::create_program(&text, None).map_err(|error| failed(error, ""))?;
        let architecture = format!("--gpu-architecture=sm_{capability}");
        let options = [&OPTIONS[..], &[&architecture]].concat();
        // SAFETY: the program is live until it is destroyed here, and the cubin's buffer has its size.
        let (cubin, log) = unsafe {
            let cubin = result::compile_program(program, &options).and_then(|()| {
                let mut size = 0;
                sys::nvrtcGetCUBINSize(program, &mut size).result()?;
                let mut cubin = vec![0u8; size];
                sys::nvrtcGetCUBIN(program, cubin.as_mut_ptr().cast())
                    .result()
                    .map(|()| cubin)
            });
            let log = result::get_program_log(program).unwrap_or_default();
            let _ = result::destroy_program(program);
            (cubin, log)
        };
        let log = String::from_utf8_lossy(bytemuck::cast_slice(&log))
            .trim_end_matches('\0')
            .to_owned();
        Ok((cubin.map_err(|error| failed(error, &log))?, log))
    }
}

impl fmt::Display for Nvrtc {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "NVRTC {}.{}", self.major, self.minor)
    }
}
