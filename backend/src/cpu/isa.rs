//! The vector instruction sets.

use pulp::{Arch, WithSimd};

/// A vector instruction set that this machine has: AVX-512, AVX2, NEON, or none.
#[derive(Clone, Copy, Debug)]
pub struct Isa(Arch);

impl Isa {
    /// The widest that this machine has.
    pub fn best() -> Self {
        Self(Arch::new())
    }

    /// All that this machine has, the widest first.
    pub fn available() -> Vec<Self> {
        let mut all = vec![Self::best()];
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        all.extend(pulp::x86::V3::try_new().map(|avx2| Self(Arch::V3(avx2))));
        all.push(Self(Arch::Scalar));
        all.dedup_by_key(|isa| isa.name());
        all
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
