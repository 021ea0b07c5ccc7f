//! What stands for `bf16.rs` on processors other than x86-64: a proof that can never be had.

use pulp::{Simd, WithSimd};

#[derive(Clone, Copy, Debug)]
pub(super) enum Bf16 {}

impl Bf16 {
    pub fn detect() -> Option<Self> {
        None
    }

    pub fn dispatch<W: WithSimd>(self, _: W) -> W::Output {
        match self {}
    }

    pub fn dot<S: Simd>(self, _: S::f32s, _: S::f32s, _: S::f32s) -> S::f32s {
        match self {}
    }

    pub fn narrow(self, _: &[f32], _: &mut [f32], _: usize) {
        match self {}
    }

    pub fn interleave(self, _: &[f32], _: &[f32], _: &mut [f32]) {
        match self {}
    }
}
