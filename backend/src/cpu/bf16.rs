//! Rounds f32 to bf16, two numbers to a word, as the bf16 dot product takes them. A word is held in
//! an f32, so that the product kernel moves it as it would any other.

use std::arch::x86_64::{
    __m512, __m512bh, __m512i, _mm512_cvtne2ps_pbh, _mm512_dpbf16_ps, _mm512_mask_storeu_epi16,
    _mm512_maskz_loadu_ps, _mm512_permutexvar_epi16,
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
        // SAFETY: `self` proves that the processor has the instructions.
        unsafe {
            narrow(
                numbers,
                &mut bytemuck::cast_slice_mut(words)[start..][..numbers.len()],
            )
        }
    }

    /// Word k gets `low[k]` and `high[k]`, or zero where `high` has ended.
    pub fn interleave(self, low: &[f32], high: &[f32], words: &mut [f32]) {
        // SAFETY: `self` proves that the processor has the instructions.
        unsafe { interleave(low, high, bytemuck::cast_slice_mut(&mut words[..low.len()])) }
    }
}

#[target_feature(enable = "avx512bw,avx512bf16")]
fn narrow(numbers: &[f32], halves: &mut [i16]) {
    let vector = |from: &[f32], to: &mut [i16]| {
        let (low, high) = from.split_at(from.len().min(16));
        store(round(low, high), to);
    };
    // The whole vectors go apart from the rest, so that their masks are constants.
    let ((from, from_rest), (to, to_rest)) =
        (numbers.as_chunks::<32>(), halves.as_chunks_mut::<32>());
    for (from, to) in from.iter().zip(to) {
        vector(from, to);
    }
    if !from_rest.is_empty() {
        vector(from_rest, to_rest);
    }
}

#[target_feature(enable = "avx512bw,avx512bf16")]
fn interleave(low: &[f32], high: &[f32], halves: &mut [i16]) {
    let order: [i16; 32] = std::array::from_fn(|k| (k / 2 + k % 2 * 16) as i16);
    let vector = |low: &[f32], high: &[f32], to: &mut [i16]| {
        store(
            _mm512_permutexvar_epi16(bytemuck::cast(order), round(low, high)),
            to,
        );
    };
    let whole = low.len().min(high.len()) / 16 * 16;
    let both = low.as_chunks::<16>().0.iter().zip(high.as_chunks::<16>().0);
    for ((low, high), to) in both.zip(halves.as_chunks_mut::<32>().0) {
        vector(low, high, to);
    }
    let mut highs = high[whole..].chunks(16);
    for (low, to) in low[whole..]
        .chunks(16)
        .zip(halves[2 * whole..].chunks_mut(32))
    {
        // A masked load from an unmapped page, as of a default slice, takes hundreds of cycles.
        vector(low, highs.next().unwrap_or(&low[..0]), to);
    }
}

/// Up to 16 numbers for each half of a vector, to nearest even.
#[inline]
#[target_feature(enable = "avx512bw,avx512bf16")]
fn round(low: &[f32], high: &[f32]) -> __m512i {
    // SAFETY: the masks cover the slices only, and any bits are a valid vector of integers.
    unsafe {
        let low = _mm512_maskz_loadu_ps(first_lanes(low.len()) as u16, low.as_ptr());
        let high = _mm512_maskz_loadu_ps(first_lanes(high.len()) as u16, high.as_ptr());
        transmute::<__m512bh, __m512i>(_mm512_cvtne2ps_pbh(high, low))
    }
}

#[inline]
#[target_feature(enable = "avx512bw,avx512bf16")]
fn store(vector: __m512i, to: &mut [i16]) {
    // SAFETY: the mask covers the slice only.
    unsafe { _mm512_mask_storeu_epi16(to.as_mut_ptr(), first_lanes(to.len()), vector) }
}

#[inline(always)]
fn first_lanes(count: usize) -> u32 {
    ((1u64 << count.min(32)) - 1) as u32
}
