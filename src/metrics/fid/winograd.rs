//! Convolutions of stride 1 by minimal filtering (Winograd; Lavin and Gray, 2016).
//!
//! Along an axis, m outputs of a kernel of r taps come from n = m + r − 1 products in place of m·r: the
//! inputs and the kernel are mixed into values at n points, those are multiplied, and the products are
//! mixed into outputs. Summed over channels, each point's products are one matrix product.

use pulp::{Arch, Simd, WithSimd};

use super::convolution::{Geometry, Scratch, append, product, room};
use super::maps::Maps;

/// The last point is infinity, and the others are the first of these. Pairs p, −1/p keep the rounding small.
const POINTS: [f64; 11] = [
    0.0,
    1.0,
    -1.0,
    0.5,
    -2.0,
    -0.5,
    2.0,
    -0.25,
    4.0,
    0.75,
    -4.0 / 3.0,
];
const MOST_POINTS: usize = POINTS.len() + 1;

/// About how many tiles go into one product: enough to pay for reading the weights.
const TILES: usize = 64;

/// The three mixtures along one axis, as row-major matrices.
struct Axis {
    /// The outputs of a tile, and its points.
    m: usize,
    n: usize,
    /// n × n.
    input: Vec<f32>,
    /// n × r.
    kernel: Vec<f32>,
    /// m × n.
    output: Vec<f32>,
}

impl Axis {
    fn new(taps: usize) -> Self {
        let m = match taps {
            1 => 1,
            7 => 6,
            _ => 4,
        };
        let n = m + taps - 1;
        let finite = &POINTS[..n - 1];
        // The polynomial 1, x, x², … of a given length at point k; at infinity, its leading term.
        let power = |k: usize, exponent: usize, length: usize| match finite.get(k) {
            Some(point) => point.powi(exponent as i32),
            None => f64::from(exponent == length - 1),
        };
        let (mut input, mut kernel) = (Vec::new(), Vec::new());
        for k in 0..n {
            // The polynomial whose roots are the other points, and its value at this one.
            let (mut coefficients, mut value) = (vec![0.0; n], 1.0);
            coefficients[0] = 1.0;
            for root in (0..n - 1)
                .filter(|&other| other != k)
                .map(|other| finite[other])
            {
                let mut lower = 0.0;
                for coefficient in &mut coefficients {
                    (*coefficient, lower) = (lower - root * *coefficient, *coefficient);
                }
                value *= finite.get(k).map_or(1.0, |point| point - root);
            }
            input.extend(coefficients.iter().map(|&c| c as f32));
            kernel.extend((0..taps).map(|tap| (power(k, tap, taps) / value) as f32));
        }
        let output = (0..m * n)
            .map(|at| power(at % n, at / n, m) as f32)
            .collect();
        Self {
            m,
            n,
            input,
            kernel,
            output,
        }
    }
}

/// A convolution whose channels are multiples of 16, with kernels of 1, 3, 5 or 7 along each axis.
pub struct Winograd {
    geometry: Geometry,
    axes: [Axis; 2],
    /// For each pair of points, inputs × outputs.
    weights: Vec<f32>,
}

impl Winograd {
    /// From weights of kernel height × kernel width × inputs × outputs.
    pub fn new(geometry: Geometry, weights: &[f32]) -> Self {
        assert!(geometry.inputs.is_multiple_of(16) && geometry.outputs.is_multiple_of(16));
        let ([down, across], [height, width]) = (geometry.kernel.map(Axis::new), geometry.kernel);
        let (points, taps) = (down.n * across.n, height * width);
        let entry = |point: usize, tap: usize| {
            down.kernel[point / across.n * height + tap / width]
                * across.kernel[point % across.n * width + tap % width]
        };
        let mixture: Vec<_> = (0..points * taps)
            .map(|k| entry(k / taps, k % taps))
            .collect();
        let size = geometry.inputs * geometry.outputs;
        let mut mixed = vec![0.0; points * size];
        product(&mut mixed, &mixture, weights, size);
        Self {
            geometry,
            axes: [down, across],
            weights: mixed,
        }
    }

    /// With a bias, the result is also rectified.
    pub fn apply(&self, input: &Maps, bias: Option<&[f32]>, scratch: &mut Scratch) -> Maps {
        let Geometry {
            inputs, outputs, ..
        } = self.geometry;
        let ([down, across], [top, left]) = (&self.axes, self.geometry.padding());
        let mut out = self.geometry.output(input);
        // A band is one row of tiles.
        let (bands, tiles) = (out.height.div_ceil(down.m), out.width.div_ceil(across.m));
        let in_row = (tiles * across.m + across.n - across.m) * inputs;
        let out_row = tiles * across.m * outputs;
        let zeros = vec![0.0; input.width * inputs];

        let all: Vec<_> = (0..out.images * bands)
            .map(|k| (k / bands, k % bands * down.m))
            .collect();
        let groups = (all.len() * tiles / TILES).max(1);
        for group in all.chunks(all.len().div_ceil(groups)) {
            let ([mixed, products, half, rows], count) = (&mut *scratch, group.len() * tiles);
            let mixed = room(mixed, down.n * across.n * count * inputs);
            let products = room(products, down.n * across.n * count * outputs);

            let padded = room(half, down.n * in_row);
            padded.fill(0.0);
            for (band, &(image, y)) in group.iter().enumerate() {
                let row = |k: usize| match (y + k).checked_sub(top) {
                    Some(y) if y < input.height => input.row(image, y),
                    _ => &zeros[..],
                };
                let to = &mut padded[left * inputs..];
                Mix::once(&down.input, down.n, row, to, in_row, zeros.len()).run();
                for (row, to) in padded
                    .chunks(in_row)
                    .zip(mixed.chunks_mut(across.n * count * inputs))
                {
                    let (from, to) = (
                        |k: usize| &row[k * inputs..],
                        &mut to[band * tiles * inputs..],
                    );
                    Mix::once(&across.input, across.n, from, to, count * inputs, inputs)
                        .repeated(tiles, [across.m * inputs, inputs])
                        .run();
                }
            }

            let points = mixed
                .chunks(count * inputs)
                .zip(self.weights.chunks(inputs * outputs));
            for (to, (values, weights)) in products.chunks_mut(count * outputs).zip(points) {
                product(to, values, weights, outputs);
            }

            let (half, rows) = (room(half, down.n * out_row), room(rows, down.m * out_row));
            for (band, &(_, y)) in group.iter().enumerate() {
                for (points, to) in products
                    .chunks(across.n * count * outputs)
                    .zip(half.chunks_mut(out_row))
                {
                    let from = |k: usize| &points[(k * count + band * tiles) * outputs..];
                    Mix::once(&across.output, across.n, from, to, outputs, outputs)
                        .repeated(tiles, [outputs, across.m * outputs])
                        .run();
                }
                let from = |k: usize| &half[k * out_row..];
                Mix::once(&down.output, down.n, from, rows, out_row, out_row).run();
                for row in rows.chunks(out_row).take(out.height - y) {
                    let len = out.width * outputs;
                    append(&mut out, &row[..len], bias);
                }
            }
        }
        out
    }
}

/// to[i·stride + x] = Σₖ matrix[i, k] · from[k][x] for x < len, `count` times, moving on by `steps`.
struct Mix<'a> {
    matrix: &'a [f32],
    inputs: usize,
    from: [&'a [f32]; MOST_POINTS],
    to: &'a mut [f32],
    stride: usize,
    len: usize,
    count: usize,
    /// In `from` and in `to`.
    steps: [usize; 2],
}

impl<'a> Mix<'a> {
    fn once(
        matrix: &'a [f32],
        inputs: usize,
        from: impl Fn(usize) -> &'a [f32],
        to: &'a mut [f32],
        stride: usize,
        len: usize,
    ) -> Self {
        Self {
            matrix,
            inputs,
            from: std::array::from_fn(|k| if k < inputs { from(k) } else { &[] }),
            to,
            stride,
            len,
            count: 1,
            steps: [0; 2],
        }
    }

    fn repeated(self, count: usize, steps: [usize; 2]) -> Self {
        Self {
            count,
            steps,
            ..self
        }
    }

    fn run(self) {
        Arch::new().dispatch(self);
    }

    #[inline(always)]
    fn sized<S: Simd, const IN: usize, const OUT: usize>(self, simd: S) {
        let matrix: &[[f32; IN]; OUT] =
            (self.matrix.as_chunks().0.try_into()).expect("it is OUT × IN");
        let [stride, len, from_step, to_step] =
            [self.stride, self.len, self.steps[0], self.steps[1]].map(|n| n / S::F32_LANES);
        let to = S::as_mut_simd_f32s(self.to).0;
        for repeat in 0..self.count {
            let mut from: [&[S::f32s]; IN] = [&[]; IN];
            for (from, all) in from.iter_mut().zip(self.from) {
                *from = &S::as_simd_f32s(all).0[repeat * from_step..][..len];
            }
            let to = &mut to[repeat * to_step..];
            for x in 0..len {
                let mut sums = [simd.splat_f32s(0.0); OUT];
                for (k, from) in from.iter().enumerate() {
                    for (sum, row) in sums.iter_mut().zip(matrix) {
                        *sum = simd.mul_add_e_f32s(simd.splat_f32s(row[k]), from[x], *sum);
                    }
                }
                for (i, sum) in sums.into_iter().enumerate() {
                    to[i * stride + x] = sum;
                }
            }
        }
    }
}

impl WithSimd for Mix<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        match (self.inputs, self.matrix.len() / self.inputs) {
            (1, 1) => self.sized::<S, 1, 1>(simd),
            (6, 6) => self.sized::<S, 6, 6>(simd),
            (6, 4) => self.sized::<S, 6, 4>(simd),
            (8, 8) => self.sized::<S, 8, 8>(simd),
            (8, 4) => self.sized::<S, 8, 4>(simd),
            (12, 12) => self.sized::<S, 12, 12>(simd),
            (12, 6) => self.sized::<S, 12, 6>(simd),
            other => unreachable!("no axis has the mixture {other:?}"),
        }
    }
}
