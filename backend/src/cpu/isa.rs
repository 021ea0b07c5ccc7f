//! The vector instruction sets.

use pulp::{Arch, WithSimd};

use super::arithmetic::Arithmetic;
use super::bf16::Bf16;
use crate::{Error, Precision};

/// A vector instruction set that this machine has: AVX-512, AVX2, NEON, or none.
#[derive(Clone, Copy, Debug)]
pub struct Isa(Arch);

impl Isa {
    /// The widest of [`available`](Self::available).
    pub fn best() -> Self {
        Self::available()[0]
    }

    /// All that this machine has, the widest first. If the variable `LIEVAE_ISA` names one of them,
    /// as in `avx2`, those wider than it are left out.
    pub fn available() -> Vec<Self> {
        let mut all = vec![Self(Arch::new())];
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        all.extend(pulp::x86::V3::try_new().map(|avx2| Self(Arch::V3(avx2))));
        all.push(Self(Arch::Scalar));
        all.dedup_by_key(|isa| isa.name());
        let limit = std::env::var("LIEVAE_ISA").unwrap_or_default();
        all.split_off(
            all.iter()
                .position(|isa| isa.name().eq_ignore_ascii_case(&limit))
                .unwrap_or(0),
        )
    }

    /// Whether it has instructions for products at a precision. AVX-512 may have them for bf16.
    pub fn has(self, precision: Precision) -> bool {
        self.arithmetic(precision).is_ok()
    }

    /// bf16 where its instructions are clearly faster than f32's. That is measured, since some
    /// processors have them at twice the rate and others with no gain.
    pub(crate) fn fastest(self) -> Precision {
        let peak = |precision| self.arithmetic(precision).map_or(0.0, Arithmetic::peak);
        if peak(Precision::Bf16) > 1.4 * peak(Precision::F32) {
            Precision::Bf16
        } else {
            Precision::F32
        }
    }

    pub(super) fn arithmetic(self, precision: Precision) -> Result<Arithmetic, Error> {
        let bf16 =
            Bf16::detect().filter(|_| precision == Precision::Bf16 && self.name() == "AVX-512");
        if bf16.is_none() && precision != Precision::F32 {
            return Err(Error::Unavailable(format!(
                "this processor's {self} has no {precision} instructions; use --precision f32"
            )));
        }
        Ok(Arithmetic { isa: self, bf16 })
    }

    fn name(self) -> &'static str {
        match self.0 {
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            Arch::V4(_) => "AVX-512",
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            Arch::V3(_) => "AVX2",
            #[cfg(target_arch = "aarch64")]
            Arch::Neon(_) => "NEON",
            _ => "portable",
        }
    }

    /// Runs `work` compiled for this instruction set. Only what is inlined into it is so compiled.
    #[inline(always)]
    pub(super) fn dispatch<W: WithSimd>(self, work: W) -> W::Output {
        self.0.dispatch(work)
    }
}

impl std::fmt::Display for Isa {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.name())
    }
}
