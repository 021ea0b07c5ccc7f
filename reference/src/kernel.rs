//! Products of square matrices, and loops compiled for the vector instructions of this machine.
//!
//! Small operands stay in cache as they lie, so a product needs none of a general one's packing.

use std::array::from_fn;
use std::ops::{Add, Mul, Sub};

use pulp::bytemuck::Pod;
use pulp::{Arch, Simd, WithSimd};

/// Up to this size a matrix is too small for vector instructions to repay the call.
pub(crate) const LARGEST_INLINE: usize = 3;

/// Above this size, faer's blocking for the caches pays.
const LARGEST_UNPACKED: usize = 128;

/// The columns of a tile. With up to 4 vectors of rows, its sums fill 20 of 32 registers.
const TILE_COLUMNS: usize = 5;

/// Runs `work` on n×n matrices, compiled for the widest vectors if it is `#[inline(always)]`.
#[inline(always)]
pub(crate) fn vectorised<R>(n: usize, work: impl FnOnce() -> R) -> R {
    if n <= LARGEST_INLINE {
        work()
    } else {
        Arch::new().dispatch(work)
    }
}

/// Joins the terms of some numbers, from 0, in as many partial results as a vector has lanes.
#[inline(always)]
pub(crate) fn reduced<T: Lane>(
    xs: &[T],
    term: impl Fn(f64) -> f64,
    join: impl Fn(f64, f64) -> f64,
) -> f64 {
    let (chunks, rest) = xs.as_chunks::<8>();
    let mut parts = [0.0; 8];
    for chunk in chunks {
        for (part, &x) in parts.iter_mut().zip(chunk) {
            *part = join(*part, term(x.into()));
        }
    }
    let rest = rest.iter().map(|&x| term(x.into())).fold(0.0, &join);
    if chunks.is_empty() {
        rest
    } else {
        join(parts.into_iter().fold(0.0, &join), rest)
    }
}

/// What a product does to the matrix that receives it.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Replace,
    Add,
    Subtract,
}

/// A number that fills the lanes of a vector.
pub trait Lane:
    Pod + From<i8> + Into<f64> + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
{
    /// A vector of these numbers.
    type Vector<S: Simd>: Pod;

    /// The vector with this number in every lane.
    fn splat<S: Simd>(self, simd: S) -> Self::Vector<S>;

    /// a·b + c.
    fn fused<S: Simd>(simd: S, operands: [Self::Vector<S>; 3]) -> Self::Vector<S>;
}

macro_rules! lane {
    ($float:ty, $vector:ident, $splat:ident, $mul_add:ident) => {
        impl Lane for $float {
            type Vector<S: Simd> = S::$vector;

            #[inline(always)]
            fn splat<S: Simd>(self, simd: S) -> S::$vector {
                simd.$splat(self)
            }

            #[inline(always)]
            fn fused<S: Simd>(simd: S, [a, b, c]: [S::$vector; 3]) -> S::$vector {
                simd.$mul_add(a, b, c)
            }
        }
    };
}

lane!(f32, f32s, splat_f32s, mul_add_e_f32s);
lane!(f64, f64s, splat_f64s, mul_add_e_f64s);

/// The product a·b of column-major n×n matrices, and where it goes.
pub(crate) struct Product<'a, T> {
    pub n: usize,
    pub out: &'a mut [T],
    pub mode: Mode,
    pub a: &'a [T],
    pub b: &'a [T],
}

impl<T: Lane> Product<'_, T> {
    /// The product for n = N, in loops that unroll.
    #[inline(always)]
    pub fn unrolled<const N: usize>(self) {
        let (a, b) = (&self.a[..N * N], &self.b[..N * N]);
        for (j, column) in self.out[..N * N].chunks_exact_mut(N).enumerate() {
            for (i, out) in column.iter_mut().enumerate() {
                let term = |k| a[k * N + i] * b[j * N + k];
                let sum = (1..N).fold(term(0), |sum, k| sum + term(k));
                *out = match self.mode {
                    Mode::Add => *out + sum,
                    Mode::Subtract => *out - sum,
                    Mode::Replace => sum,
                };
            }
        }
    }

    /// The product by tiles held in registers. Returns false, having done nothing, if n is too
    /// large for that or if no vector fits in a column.
    pub fn tiled(&mut self) -> bool {
        if self.n > LARGEST_UNPACKED {
            return false;
        }
        #[cfg(target_arch = "x86_64")]
        if let Arch::V4(wide) = Arch::new() {
            return Simd::vectorize(wide, &mut *self) || Simd::vectorize(*wide, self);
        }
        Arch::new().dispatch(self)
    }

    #[inline(always)]
    fn panel<S: Simd, const ROWS: usize>(&mut self, simd: S, first: usize) {
        let mut j = 0;
        while j + TILE_COLUMNS <= self.n {
            self.tile::<S, ROWS, TILE_COLUMNS>(simd, first, j);
            j += TILE_COLUMNS;
        }
        match self.n - j {
            1 => self.tile::<S, ROWS, 1>(simd, first, j),
            2 => self.tile::<S, ROWS, 2>(simd, first, j),
            3 => self.tile::<S, ROWS, 3>(simd, first, j),
            4 => self.tile::<S, ROWS, 4>(simd, first, j),
            _ => {}
        }
    }

    /// `ROWS` vectors from the vector `first` on, by `COLUMNS` columns from column `left` on.
    ///
    /// A column's last vector moves up to overlap the one before it, so that no load is masked.
    #[inline(always)]
    fn tile<S: Simd, const ROWS: usize, const COLUMNS: usize>(
        &mut self,
        simd: S,
        first: usize,
        left: usize,
    ) {
        let (n, lanes) = (self.n, lanes::<T, S>());
        assert!(lanes <= n && left + COLUMNS <= n && n <= LARGEST_UNPACKED);
        let (a, b, out) = (&self.a[..n * n], &self.b[..n * n], &mut self.out[..n * n]);
        let rows: [usize; ROWS] = from_fn(|r| ((first + r) * lanes).min(n - lanes));
        let load = |matrix: &[T], j: usize| {
            rows.map(|i| {
                // SAFETY: each matrix has n² entries, j < n and i + lanes ≤ n. Vectors are `Pod`.
                let start = unsafe { matrix.as_ptr().add(j * n + i) };
                // SAFETY: as above.
                unsafe { start.cast::<T::Vector<S>>().read_unaligned() }
            })
        };
        let mut sums = [[T::zeroed().splat(simd); ROWS]; COLUMNS];
        for k in 0..n {
            let column = load(a, k);
            for (j, sums) in sums.iter_mut().enumerate() {
                // SAFETY: b has n² entries, left + j < n and k < n.
                let factor = unsafe { b.get_unchecked((left + j) * n + k) }.splat(simd);
                for r in 0..ROWS {
                    sums[r] = T::fused(simd, [column[r], factor, sums[r]]);
                }
            }
        }
        let sign = T::from(if self.mode == Mode::Subtract { -1 } else { 1 }).splat(simd);
        for (j, sums) in sums.iter_mut().enumerate() {
            if self.mode != Mode::Replace {
                let old = load(out, left + j);
                for r in 0..ROWS {
                    sums[r] = T::fused(simd, [sums[r], sign, old[r]]);
                }
            }
            for r in 0..ROWS {
                // SAFETY: these are the places that `load` reads in column left + j < n.
                unsafe {
                    let start = out.as_mut_ptr().add((left + j) * n + rows[r]);
                    start.cast::<T::Vector<S>>().write_unaligned(sums[r]);
                }
            }
        }
    }
}

const fn lanes<T: Lane, S: Simd>() -> usize {
    size_of::<T::Vector<S>>() / size_of::<T>()
}

impl<T: Lane> WithSimd for &mut Product<'_, T> {
    type Output = bool;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> bool {
        if self.n < lanes::<T, S>() {
            return false;
        }
        let vectors = self.n.div_ceil(lanes::<T, S>());
        let tallest = if S::REGISTER_COUNT >= 32 { 4 } else { 2 };
        let mut first = 0;
        // The last panel is the tallest, so it holds both of the vectors that overlap.
        for panels_left in (1..=vectors.div_ceil(tallest)).rev() {
            let rows = (vectors - first) / panels_left;
            match rows {
                4 if tallest == 4 => self.panel::<S, 4>(simd, first),
                3 if tallest == 4 => self.panel::<S, 3>(simd, first),
                2 => self.panel::<S, 2>(simd, first),
                _ => self.panel::<S, 1>(simd, first),
            }
            first += rows;
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use nalgebra::DMatrix;

    use super::*;

    #[test]
    fn every_instruction_set_multiplies_integers_exactly() {
        let mut sets = vec![Arch::new(), Arch::Scalar];
        #[cfg(target_arch = "x86_64")]
        sets.extend(pulp::x86::V3::try_new().map(Arch::V3));
        for (set, n) in sets.iter().flat_map(|set| (8..=45).map(move |n| (set, n))) {
            let [a, b, c] = [7, 11, 13]
                .map(|p| DMatrix::from_fn(n, n, |i, j| ((i * i + 3 * j + i * j) % p) as f64));
            for (mode, expected) in [
                (Mode::Replace, &a * &b),
                (Mode::Add, &c + &a * &b),
                (Mode::Subtract, &c - &a * &b),
            ] {
                let mut found = c.clone();
                let (out, a, b) = (found.as_mut_slice(), a.as_slice(), b.as_slice());
                assert!(set.dispatch(&mut Product { n, out, mode, a, b }));
                assert_eq!(found, expected, "{set:?}");
            }
        }
    }
}
