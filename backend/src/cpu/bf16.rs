//! Rounds f32 to bf16, two numbers to a word, as the bf16 dot product takes them. A word is held in
//! an f32, so that the product kernel moves it as it would any other.

use std::arch::x86_64::{
    __m512, __m512bh, __m512i, _mm512_cvtne2ps_pbh, _mm512_dpbf16_ps, _mm512_loadu_epi16,
    _mm512_mask_storeu_epi16, _mm512_maskz_loadu_ps, _mm512_permutexvar_epi16,
};
use std::mem::transmute;

use pulp::x86::V4;
use pulp::{Simd, WithSimd};

/// Proof that the processor has AVX-512 with its bf16 instructions.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bf16(V4);

impl Bf16 {
    pub fn detect() -> Option<Self> {
        V4::try_new()
            .filter(|_| is_x86_feature_detected!("avx512bf16"))
            .map(Self)
    }

    /// Runs `work` compiled for those instructions. Only within it may [`Self::dot`] be called.
    #[inline(always)]
    pub fn dispatch<W: WithSimd>(self, work: W) -> W::Output {
        #[target_feature(enable = "avx512f,avx512bw,avx512cd,avx512dq,avx512vl,avx512bf16")]
        fn compiled<W: WithSimd>(simd: V4, work: W) -> W::Output {
            work.with_simd(simd)
        }
        // SAFETY: `self` proves that the processor has them.
        unsafe { compiled(self.0, work) }
    }

    /// sum + the dot product of each word of `a` with that of `b`.
    #[inline(always)]
    pub fn dot<S: Simd>(self, a: S::f32s, b: S::f32s, sum: S::f32s) -> S::f32s {
        let [a, b, sum]: [__m512; 3] = [bytemuck::cast(a), bytemuck::cast(b), bytemuck::cast(sum)];
        // SAFETY: `self` proves that the processor has the instruction, and any bits are valid bf16.
        bytemuck::cast(unsafe {
            _mm512_dpbf16_ps(
                sum,
                transmute::<__m512, __m512bh>(a),
                transmute::<__m512, __m512bh>(b),
            )
        })
    }

    /// Rounds `numbers` into `words`, from their half-word number `start` on.
    pub fn narrow(self, numbers: &[f32], words: &mut [f32], start: usize) {
        let halves = &mut bytemuck::cast_slice_mut::<f32, i16>(words)[start..][..numbers.len()];
        self.dispatch(
            #[inline(always)]
            || {
                for (from, to) in numbers.chunks(32).zip(halves.chunks_mut(32)) {
                    let (low, high) = from.split_at(from.len().min(16));
                    self.store(self.round(low, high), to);
                }
            },
        );
    }

    /// Word k gets `low[k]` and `high[k]`, or zero where `high` has ended.
    pub fn interleave(self, low: &[f32], high: &[f32], words: &mut [f32]) {
        const ORDER: [i16; 32] = [
            0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23, 8, 24, 9, 25, 10, 26, 11, 27,
            12, 28, 13, 29, 14, 30, 15, 31,
        ];
        let halves = bytemuck::cast_slice_mut::<f32, i16>(&mut words[..low.len()]);
        self.dispatch(
            #[inline(always)]
            || {
                let mut highs = high.chunks(16);
                for (low, to) in low.chunks(16).zip(halves.chunks_mut(32)) {
                    let rounded = self.round(low, highs.next().unwrap_or_default());
                    // SAFETY: `self` proves that the processor has the instructions, and `ORDER` is a whole vector.
                    self.store(
                        unsafe {
                            _mm512_permutexvar_epi16(_mm512_loadu_epi16(ORDER.as_ptr()), rounded)
                        },
                        to,
                    );
                }
            },
        );
    }

    /// Up to 16 numbers for each half of a vector, to nearest even.
    #[inline(always)]
    fn round(self, low: &[f32], high: &[f32]) -> __m512i {
        // SAFETY: `self` proves that the processor has the instructions, and the masks cover the slices only.
        unsafe {
            let low = _mm512_maskz_loadu_ps(first_lanes(low.len()) as u16, low.as_ptr());
            let high = _mm512_maskz_loadu_ps(first_lanes(high.len()) as u16, high.as_ptr());
            transmute::<__m512bh, __m512i>(_mm512_cvtne2ps_pbh(high, low))
        }
    }

    #[inline(always)]
    fn store(self, vector: __m512i, to: &mut [i16]) {
        // SAFETY: `self` proves that the processor has the instruction, and the mask covers the slice only.
        unsafe { _mm512_mask_storeu_epi16(to.as_mut_ptr(), first_lanes(to.len()), vector) }
    }
}

#[inline(always)]
fn first_lanes(count: usize) -> u32 {
    ((1u64 << count.min(32)) - 1) as u32
}
