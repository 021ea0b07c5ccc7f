//! The one product kernel, behind every matrix product and convolution, written once over the
//! vector type.
//!
//! It finds the rows of A and C, and runs of the summed index, through tables of offsets. That is
//! how a convolution multiplies its patches where they lie, with no matrix of patches.

use std::marker::PhantomData;
use std::slice::SliceIndex;

use pulp::{MemMask, Simd, WithSimd};

use super::arithmetic::{Arithmetic, Fused, MultiplyAdd};
use super::prefetch::{self, BYTES_A_TERM};

/// C[row.c + j] = Σ over segments, Σ over k < run of A[row.a + segment.a + k·a_step] · B[segment.b + k·b_step + j],
/// for each row, and each j < columns. In bf16, A and B are words of two numbers, and · is their dot product.
#[derive(Clone, Copy)]
pub(super) struct Gemm<'t> {
    pub rows: RowRange<'t>,
    pub segments: &'t [Segment],
    pub run: usize,
    pub a_step: usize,
    pub b_step: usize,
    pub columns: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Row {
    pub a: usize,
    pub c: usize,
}

/// Rows whose offsets never fall, so that the last of any range of them bounds it.
pub(super) struct Rows(Vec<Row>);

#[derive(Clone, Copy)]
pub(super) struct RowRange<'t>(&'t [Row]);

impl FromIterator<Row> for Rows {
    fn from_iter<I: IntoIterator<Item = Row>>(rows: I) -> Self {
        let rows = Vec::from_iter(rows);
        assert!(rows.is_sorted_by(|row, next| row.a <= next.a && row.c <= next.c));
        Self(rows)
    }
}

impl Rows {
    /// The rows of matrices with these strides.
    pub fn strided(count: usize, a_stride: usize, c_stride: usize) -> Self {
        let row = |i| Row {
            a: i * a_stride,
            c: i * c_stride,
        };
        (0..count).map(row).collect()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn range(&self, range: impl SliceIndex<[Row], Output = [Row]>) -> RowRange<'_> {
        RowRange(&self.0[range])
    }
}

#[derive(Clone, Copy)]
pub(super) struct Segment {
    pub a: usize,
    pub b: usize,
}

/// The segments of a plain product.
pub(super) const UNBROKEN: &[Segment] = &[Segment { a: 0, b: 0 }];

/// The memory of C.
pub(super) struct Output<'c> {
    start: *mut f32,
    len: usize,
    borrow: PhantomData<&'c mut [f32]>,
}

// SAFETY: a shared `Output` can only be written through `part`, whose caller keeps the writes apart.
unsafe impl Sync for Output<'_> {}

impl<'c> From<&'c mut [f32]> for Output<'c> {
    fn from(floats: &'c mut [f32]) -> Self {
        Self {
            start: floats.as_mut_ptr(),
            len: floats.len(),
            borrow: PhantomData,
        }
    }
}

impl Output<'_> {
    /// The memory from `offset` on, for one of several threads.
    ///
    /// # Safety
    /// No two parts may be used to write the same element.
    pub unsafe fn part(&self, offset: usize) -> Output<'_> {
        assert!(offset <= self.len);
        Output {
            start: self.start.wrapping_add(offset),
            len: self.len - offset,
            borrow: PhantomData,
        }
    }
}

impl Gemm<'_> {
    /// Stores the product in C or, with `accumulate`, adds it.
    pub fn multiply<'c>(
        self,
        arithmetic: Arithmetic,
        a: &[f32],
        b: &[f32],
        c: impl Into<Output<'c>>,
        accumulate: bool,
    ) {
        let c = c.into();
        let Some(&Row { a: row_a, c: row_c }) = self.rows.0.last() else {
            return;
        };
        let (segment_a, segment_b) = self
            .segments
            .iter()
            .fold((0, 0), |(a, b), s| (s.a.max(a), s.b.max(b)));
        assert!(row_a + segment_a + (self.run - 1) * self.a_step < a.len());
        assert!(segment_b + (self.run - 1) * self.b_step + self.columns <= b.len());
        assert!(row_c + self.columns <= c.len);
        let (a, b, c) = (a.as_ptr(), b.as_ptr(), c.start);
        match arithmetic.bf16 {
            Some(step) => step.dispatch(Checked {
                gemm: self,
                a,
                b,
                c,
                accumulate,
                step,
            }),
            None => arithmetic.isa.dispatch(Checked {
                gemm: self,
                a,
                b,
                c,
                accumulate,
                step: Fused,
            }),
        }
    }
}

/// A product all of whose accesses are known to be in bounds.
#[derive(Clone, Copy)]
struct Checked<'t, M> {
    gemm: Gemm<'t>,
    a: *const f32,
    b: *const f32,
    c: *mut f32,
    accumulate: bool,
    step: M,
}

impl<M: MultiplyAdd> WithSimd for Checked<'_, M> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let mut column = 0;
        while column < self.gemm.columns {
            let vectors = (self.gemm.columns - column).div_ceil(S::F32_LANES);
            // The tallest tiles whose sums and vectors of B fit the registers.
            column += match (vectors, S::REGISTER_COUNT) {
                (1, _) => self.panel::<S, 8, 1>(simd, column),
                (_, ..32) => self.panel::<S, 6, 2>(simd, column),
                (3, _) => self.panel::<S, 8, 3>(simd, column),
                _ => self.panel::<S, 8, 2>(simd, column),
            };
        }
    }
}

impl<M: MultiplyAdd> Checked<'_, M> {
    /// All rows of up to `V` vectors of columns. Returns how many columns that was.
    #[inline(always)]
    fn panel<S: Simd, const R: usize, const V: usize>(self, simd: S, column: usize) -> usize {
        let width = (self.gemm.columns - column).min(V * S::F32_LANES);
        let last = width - (V - 1) * S::F32_LANES;
        // Rebuilding the mask drops pulp's out-of-line load, which would spill the sums.
        let mask = MemMask::new(simd.mask_between_m32s(0, last as u32).mask());
        for rows in self.gemm.rows.0.chunks(R) {
            match (rows.len() > 4, last < S::F32_LANES) {
                (true, false) => self.tile::<S, R, V, false>(simd, rows, column, mask),
                (true, true) => self.tile::<S, R, V, true>(simd, rows, column, mask),
                (false, false) => self.tile::<S, 4, V, false>(simd, rows, column, mask),
                (false, true) => self.tile::<S, 4, V, true>(simd, rows, column, mask),
            }
        }
        width
    }

    /// Up to `R` rows by `V` vectors, summed in registers. With `MASKED` the last vector is partial.
    #[inline(always)]
    fn tile<S: Simd, const R: usize, const V: usize, const MASKED: bool>(
        self,
        simd: S,
        rows: &[Row],
        column: usize,
        mask: MemMask<S::m32s>,
    ) {
        let Gemm {
            segments,
            run,
            a_step,
            b_step,
            ..
        } = self.gemm;
        let lanes = Lanes::<S, V, MASKED> { simd, mask };
        // Missing rows repeat the last one, and are not stored.
        let mut a = [self.a; R];
        for (i, a) in a.iter_mut().enumerate() {
            *a = a.wrapping_add(rows[i.min(rows.len() - 1)].a);
        }
        let mut sums = [[simd.splat_f32s(0.0); V]; R];
        // With nothing waiting, B serves: it is about to be read anyway.
        let mut ahead =
            prefetch::next(segments.len() * run * BYTES_A_TERM).unwrap_or(self.b.cast());
        for segment in segments {
            let (mut at, mut b) = (segment.a, self.b.wrapping_add(segment.b + column));
            for _ in 0..run {
                prefetch::line(ahead);
                ahead = ahead.wrapping_add(BYTES_A_TERM);
                // SAFETY: `multiply` checked the last row of B, and `column` lies within it.
                let right = unsafe { lanes.load(b) };
                for i in 0..R {
                    // SAFETY: `multiply` checked the largest offset into A.
                    let left = simd.splat_f32s(unsafe { a[i].wrapping_add(at).read() });
                    for v in 0..V {
                        sums[i][v] = self.step.apply(simd, left, right[v], sums[i][v]);
                    }
                }
                (at, b) = (at.wrapping_add(a_step), b.wrapping_add(b_step));
            }
        }
        for (i, mut sum) in sums.into_iter().enumerate() {
            let Some(row) = rows.get(i) else { break };
            let c = self.c.wrapping_add(row.c + column);
            if self.accumulate {
                // SAFETY: `multiply` checked the last row of C.
                let old = unsafe { lanes.load(c) };
                for v in 0..V {
                    sum[v] = simd.add_f32s(old[v], sum[v]);
                }
            }
            // SAFETY: as above, and `Output` is exclusive.
            unsafe { lanes.store(c, sum) };
        }
    }
}

/// Moves one row of a tile between memory and registers.
#[derive(Clone, Copy)]
struct Lanes<S: Simd, const V: usize, const MASKED: bool> {
    simd: S,
    mask: MemMask<S::m32s>,
}

impl<S: Simd, const V: usize, const MASKED: bool> Lanes<S, V, MASKED> {
    /// # Safety
    /// The row's columns must be readable at `from`.
    #[inline(always)]
    unsafe fn load(self, from: *const f32) -> [S::f32s; V] {
        let mut vectors = [self.simd.splat_f32s(0.0); V];
        for (v, vector) in vectors.iter_mut().enumerate() {
            let from = from.wrapping_add(v * S::F32_LANES);
            // SAFETY: only the row's columns are touched.
            *vector = unsafe {
                if MASKED && v == V - 1 {
                    self.simd.mask_load_ptr_f32s(self.mask, from)
                } else {
                    from.cast::<S::f32s>().read_unaligned()
                }
            };
        }
        vectors
    }

    /// # Safety
    /// The row's columns must be writable at `to`.
    #[inline(always)]
    unsafe fn store(self, to: *mut f32, vectors: [S::f32s; V]) {
        for (v, vector) in vectors.into_iter().enumerate() {
            let to = to.wrapping_add(v * S::F32_LANES);
            // SAFETY: only the row's columns are touched.
            unsafe {
                if MASKED && v == V - 1 {
                    self.simd.mask_store_ptr_f32s(self.mask, to, vector)
                } else {
                    to.cast::<S::f32s>().write_unaligned(vector)
                }
            }
        }
    }
}
