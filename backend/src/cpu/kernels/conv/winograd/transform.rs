//! The additions on either side of the products: between a block of pixels and its nine planes.

use pulp::{Simd, WithSimd};

use crate::cpu::Isa;

/// The place of a pixel that lies off the image. It reads as zero, and is not written.
pub(super) const OUTSIDE: usize = usize::MAX / 2;

/// The rounding of a band's products, as a share of their sizes: half an ε for each of its blocks.
const CANCELLED: f32 = super::BAND as f32 * f32::EPSILON / 2.0;

/// A linear map from a square of `N` values to one of nine, applied along both axes.
pub(super) trait Transform<const N: usize> {
    /// Whether neighbouring squares share pixels.
    const OVERLAPS: bool;

    fn apply<S: Simd>(simd: S, square: [S::f32s; N]) -> [S::f32s; 9];
    fn adjoint<S: Simd>(simd: S, planes: [S::f32s; 9]) -> [S::f32s; N];
}

/// The places of one square of pixels, row by row.
pub(super) type Square<const N: usize> = [usize; N];

/// (x, y) to (x, x + y, y).
impl Transform<4> for Square<4> {
    const OVERLAPS: bool = false;

    #[inline(always)]
    fn apply<S: Simd>(simd: S, [a, b, c, d]: [S::f32s; 4]) -> [S::f32s; 9] {
        let (top, bottom) = (simd.add_f32s(a, b), simd.add_f32s(c, d));
        let (left, right) = (simd.add_f32s(a, c), simd.add_f32s(b, d));
        let all = simd.add_f32s(top, bottom);
        [a, top, b, left, all, right, c, bottom, d]
    }

    #[inline(always)]
    fn adjoint<S: Simd>(simd: S, m: [S::f32s; 9]) -> [S::f32s; 4] {
        let mut rows = [m[0]; 6];
        for k in 0..6 {
            rows[k] = simd.add_f32s(m[k], m[k + 3]);
        }
        let mut square = [m[0]; 4];
        for (sum, k) in square.iter_mut().zip([0, 1, 3, 4]) {
            *sum = simd.add_f32s(rows[k], rows[k + 1]);
        }
        square
    }
}

/// The rows and then the columns of a 3×3 square.
const LINES: [[usize; 3]; 6] = [
    [0, 1, 2],
    [3, 4, 5],
    [6, 7, 8],
    [0, 3, 6],
    [1, 4, 7],
    [2, 5, 8],
];

/// (x, y, z) to (x − y, y, z − y).
impl Transform<9> for Square<9> {
    const OVERLAPS: bool = true;

    #[inline(always)]
    fn apply<S: Simd>(simd: S, mut m: [S::f32s; 9]) -> [S::f32s; 9] {
        for [x, y, z] in LINES {
            (m[x], m[z]) = (simd.sub_f32s(m[x], m[y]), simd.sub_f32s(m[z], m[y]));
        }
        m
    }

    #[inline(always)]
    fn adjoint<S: Simd>(simd: S, mut m: [S::f32s; 9]) -> [S::f32s; 9] {
        for [x, y, z] in LINES {
            m[y] = simd.sub_f32s(m[y], simd.add_f32s(m[x], m[z]));
        }
        m
    }
}

/// Nine matrices with a row for each square, and a column for each channel.
#[derive(Clone, Copy)]
pub(super) struct Planes {
    pub isa: Isa,
    /// A whole number of vectors of any instruction set.
    pub columns: usize,
    /// From one matrix to the next.
    pub stride: usize,
}

impl Planes {
    pub fn new(isa: Isa, rows: usize, columns: usize) -> Self {
        Self {
            isa,
            columns,
            // One more cache line, so that the nine do not compete for one set of the cache.
            stride: rows * columns + super::CHANNEL_UNIT,
        }
    }

    pub fn len(self) -> usize {
        9 * self.stride
    }

    /// The columns and the stride, in vectors.
    #[inline(always)]
    fn in_vectors<S: Simd>(self) -> (usize, usize) {
        (self.columns / S::F32_LANES, self.stride / S::F32_LANES)
    }

    /// Fills the planes' first rows from squares of an image.
    pub fn spread<const N: usize>(self, squares: &[Square<N>], image: &[f32], planes: &mut [f32])
    where
        Square<N>: Transform<N>,
    {
        self.isa.dispatch(Spread(Move {
            layout: self,
            squares,
            from: image,
            to: planes,
        }));
    }

    /// The adjoint of [`spread`](Self::spread): stores in the squares, or adds to them if they overlap.
    pub fn collect<const N: usize>(self, squares: &[Square<N>], planes: &[f32], image: &mut [f32])
    where
        Square<N>: Transform<N>,
    {
        self.gather::<N, false>(squares, planes, image);
    }

    /// As [`collect`](Self::collect), but adds, and leaves out what is within rounding of zero.
    ///
    /// On sparse images many taps have a gradient of exactly zero. Here that is a sum that cancels,
    /// and Adam would make a real step of the rounding that is left of it.
    pub fn add_to_taps(self, taps: &[Square<4>], planes: &[f32], sums: &mut [f32]) {
        self.gather::<4, true>(taps, planes, sums);
    }

    fn gather<const N: usize, const TAPS: bool>(
        self,
        squares: &[Square<N>],
        from: &[f32],
        to: &mut [f32],
    ) where
        Square<N>: Transform<N>,
    {
        self.isa.dispatch(Collect::<N, TAPS>(Move {
            layout: self,
            squares,
            from,
            to,
        }));
    }
}

struct Move<'a, const N: usize> {
    layout: Planes,
    squares: &'a [Square<N>],
    from: &'a [f32],
    to: &'a mut [f32],
}

struct Spread<'a, const N: usize>(Move<'a, N>);

impl<const N: usize> WithSimd for Spread<'_, N>
where
    Square<N>: Transform<N>,
{
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (vectors, stride) = self.0.layout.in_vectors::<S>();
        let image = S::as_simd_f32s(self.0.from).0;
        let planes = S::as_mut_simd_f32s(self.0.to).0;
        for (row, places) in self.0.squares.iter().enumerate() {
            for v in 0..vectors {
                let mut square = [simd.splat_f32s(0.0); N];
                for (pixel, place) in square.iter_mut().zip(places) {
                    if let Some(&found) = image.get(place / S::F32_LANES + v) {
                        *pixel = found;
                    }
                }
                for (plane, value) in Square::apply(simd, square).into_iter().enumerate() {
                    planes[plane * stride + row * vectors + v] = value;
                }
            }
        }
    }
}

struct Collect<'a, const N: usize, const TAPS: bool>(Move<'a, N>);

impl<const N: usize, const TAPS: bool> WithSimd for Collect<'_, N, TAPS>
where
    Square<N>: Transform<N>,
{
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (vectors, stride) = self.0.layout.in_vectors::<S>();
        let planes = S::as_simd_f32s(self.0.from).0;
        let image = S::as_mut_simd_f32s(self.0.to).0;
        for (row, places) in self.0.squares.iter().enumerate() {
            for v in 0..vectors {
                let mut values = [simd.splat_f32s(0.0); 9];
                for (plane, value) in values.iter_mut().enumerate() {
                    *value = planes[plane * stride + row * vectors + v];
                }
                let mut square = Square::adjoint(simd, values);
                if TAPS {
                    for value in &mut values {
                        *value = simd.abs_f32s(*value);
                    }
                    for (sum, size) in square.iter_mut().zip(Square::adjoint(simd, values)) {
                        let noise = simd.mul_f32s(size, simd.splat_f32s(CANCELLED));
                        let cancelled = simd.less_than_f32s(simd.abs_f32s(*sum), noise);
                        *sum = simd.select_f32s(cancelled, simd.splat_f32s(0.0), *sum);
                    }
                }
                for (value, place) in square.into_iter().zip(places) {
                    if let Some(pixel) = image.get_mut(place / S::F32_LANES + v) {
                        *pixel = if TAPS || Square::<N>::OVERLAPS {
                            simd.add_f32s(*pixel, value)
                        } else {
                            value
                        };
                    }
                }
            }
        }
    }
}
