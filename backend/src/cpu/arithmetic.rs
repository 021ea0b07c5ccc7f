//! The two forms that a product's factors take. Kernels count in words, each of which is an f32 or
//! two bf16 that are neighbours in the sum, and are otherwise the same for both.

use pulp::{Simd, WithSimd};

use super::Isa;
use super::bf16::Bf16;
use super::memory::with_scratch;
use super::walk::Walk;

#[derive(Clone, Copy)]
pub(super) struct Arithmetic {
    pub isa: Isa,
    pub bf16: Option<Bf16>,
}

impl Arithmetic {
    /// The numbers in a word.
    pub fn depth(self) -> usize {
        if self.bf16.is_some() { 2 } else { 1 }
    }

    /// f32 unless `pairs` holds. More digits are never wrong.
    pub fn reduced_if(self, pairs: bool) -> Self {
        Self {
            bf16: self.bf16.filter(|_| pairs),
            ..self
        }
    }

    /// Stores numbers that follow each other in the sum, from number `start` of `words` on.
    pub fn along(self, numbers: &[f32], words: &mut [f32], start: usize) {
        match self.bf16 {
            Some(bf16) => bf16.narrow(numbers, words, start),
            None => words[start..][..numbers.len()].copy_from_slice(numbers),
        }
    }

    /// Stores `len` words from the start of `numbers`, in which the sum's next term lies `apart`
    /// further on, or is zero if that is past the end.
    pub fn across(self, numbers: &[f32], apart: usize, len: usize, words: &mut [f32]) {
        match self.bf16 {
            Some(bf16) => bf16.interleave(
                &numbers[..len],
                numbers.get(apart..apart + len).unwrap_or_default(),
                words,
            ),
            None => words[..len].copy_from_slice(&numbers[..len]),
        }
    }

    /// The operations a second that this thread does on operands that never leave its registers.
    pub fn peak(self) -> f64 {
        let spin = |_| {
            self.bf16.map_or_else(
                || self.isa.dispatch(Spin(Fused)),
                |bf16| bf16.dispatch(Spin(bf16)),
            )
        };
        (0..50).map(spin).fold(0.0, f64::max) * self.depth() as f64
    }

    /// Stores a view, walked as a matrix with a row for each term of the sum, as a second factor.
    pub fn pack(self, view: &Walk, source: &[f32], columns: usize, words: &mut [f32]) {
        if self.bf16.is_none() {
            return view.copy(source, words);
        }
        with_scratch(self.depth() * words.len(), |matrix| {
            view.copy(source, matrix);
            for (rows, words) in matrix
                .chunks(self.depth() * columns)
                .zip(words.chunks_mut(columns))
            {
                self.across(rows, columns, columns, words);
            }
        });
    }
}

/// One step of a sum, on a vector of words.
pub(super) trait MultiplyAdd: Copy {
    fn apply<S: Simd>(self, simd: S, a: S::f32s, b: S::f32s, sum: S::f32s) -> S::f32s;
}

#[derive(Clone, Copy)]
pub(super) struct Fused;

impl MultiplyAdd for Fused {
    #[inline(always)]
    fn apply<S: Simd>(self, simd: S, a: S::f32s, b: S::f32s, sum: S::f32s) -> S::f32s {
        simd.mul_add_e_f32s(a, b, sum)
    }
}

impl MultiplyAdd for Bf16 {
    #[inline(always)]
    fn apply<S: Simd>(self, _: S, a: S::f32s, b: S::f32s, sum: S::f32s) -> S::f32s {
        self.dot::<S>(a, b, sum)
    }
}

/// Times independent sums, enough of them to hide the instruction's latency.
struct Spin<M>(M);

impl<M: MultiplyAdd> WithSimd for Spin<M> {
    type Output = f64;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f64 {
        const TURNS: usize = 1 << 15;
        let (x, mut sums) =
            std::hint::black_box((simd.splat_f32s(0.5), [simd.splat_f32s(0.0); 14]));
        let start = std::time::Instant::now();
        for _ in 0..TURNS {
            for sum in &mut sums {
                *sum = self.0.apply(simd, x, x, *sum);
            }
        }
        (2 * TURNS * std::hint::black_box(sums).len() * S::F32_LANES) as f64
            / start.elapsed().as_secs_f64()
    }
}
