//! Convolutions and large matrix products, as instances of `kernels/product.cu`.

use super::source::{Operands, Source, offset, statements};
use crate::Precision;
use crate::plan::{Buffer, Kernel, Task, View};

const TEMPLATES: &str = concat!(
    include_str!("../kernels/instructions.cu"),
    include_str!("../kernels/layouts.cu"),
    include_str!("../kernels/product.cu")
);
/// `SLAB` in the kernel.
const SLAB: usize = 16;
/// A sum is cut into parts until there are about this many blocks, a few for each multiprocessor of
/// a large GPU. The parts decide the order of summation, so they depend on the shape alone.
const BLOCKS: usize = 512;
const MIN_PART: usize = 256;

/// An m×k by k×n product.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::cuda) struct Product {
    kind: &'static str,
    sizes: [usize; 3],
    /// The length of the parts that k is cut into.
    part: usize,
    /// The types in `kernels/layouts.cu` of the factors and the result.
    layouts: [String; 3],
    /// The floats in the buffers of the factors and of one part's result.
    floats: [usize; 3],
    precision: Precision,
}

/// How a product is divided among threads. All but `Plain` give the same bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::cuda) enum Tiling {
    /// A block's rows and columns, and its warps down and across.
    Tiled([usize; 4]),
    Plain,
}

impl Tiling {
    /// From the largest to the smallest.
    const ALL: [[usize; 4]; 6] = [
        [128, 64, 4, 2],
        [64, 64, 2, 2],
        [128, 32, 4, 1],
        [64, 32, 4, 1],
        [128, 16, 4, 1],
        [32, 32, 2, 2],
    ];
}

fn strided(outer: usize, k: usize, outer_stride: usize, k_stride: usize) -> String {
    format!("Strided<{outer}, {k}, {outer_stride}, {k_stride}>")
}

/// A dense k×n second factor.
fn dense(k: usize, n: usize) -> String {
    strided(n, k, 1, n)
}

/// The samples, height, width and channels.
fn image(shape: &[usize]) -> [usize; 4] {
    shape.try_into().expect("an image has four axes")
}

impl Product {
    fn new(
        kind: &'static str,
        sizes: [usize; 3],
        factors: [(String, usize); 2],
        precision: Precision,
    ) -> Self {
        let ([m, n, k], [(a, a_floats), (b, b_floats)]) = (sizes, factors);
        let parts = (BLOCKS / (m.div_ceil(64) * n.div_ceil(32)))
            .min(k / MIN_PART)
            .max(1);
        let part = k.div_ceil(parts).next_multiple_of(SLAB);
        Self {
            kind,
            sizes,
            part,
            layouts: [a, b, format!("RowMajor<{n}>")],
            floats: [a_floats, b_floats, m * n],
            precision,
        }
    }

    pub(super) fn matmul(a: &View, b: &View, precision: Precision) -> Self {
        let factor = |view: &View| {
            let [outer, k, outer_stride, k_stride] = [
                view.shape[0],
                view.shape[1],
                view.strides[0],
                view.strides[1],
            ];
            (
                strided(outer, k, outer_stride, k_stride),
                (outer - 1) * outer_stride + (k - 1) * k_stride + 1,
            )
        };
        Self::new(
            "matmul",
            [a.shape[0], b.shape[1], a.shape[1]],
            [factor(a), factor(&b.permuted(&[1, 0]))],
            precision,
        )
    }

    /// patches(large) · weights.
    pub(super) fn conv(large: &[usize], small_channels: usize, precision: Precision) -> Self {
        let [samples, h, w, c] = image(large);
        let [m, n, k] = [samples * h * w / 4, small_channels, 16 * c];
        Self::new(
            "conv",
            [m, n, k],
            [
                (format!("Patches<{h}, {w}, {c}>"), samples * h * w * c),
                (dense(k, n), k * n),
            ],
            precision,
        )
    }

    /// The 2×2 pixels of the result around each corner of a pixel of `small` all come from the same
    /// four pixels, so those are read once for all four, and even three channels give twelve columns.
    pub(super) fn conv_transpose(
        small: &[usize],
        large_channels: usize,
        precision: Precision,
    ) -> Self {
        let [samples, h, w, c] = image(small);
        let [m, n, k] = [samples * (h + 1) * (w + 1), 4 * large_channels, 4 * c];
        let factors = [
            (format!("Corners<{h}, {w}, {c}>"), samples * h * w * c),
            (dense(k, n), k * n),
        ];
        let mut product = Self::new("conv_transpose", [m, n, k], factors, precision);
        product.part = k.next_multiple_of(SLAB);
        (product.layouts[2], product.floats[2]) = (
            format!("Quads<{}, {}, {large_channels}>", 2 * h, 2 * w),
            samples * h * w * n,
        );
        product
    }

    /// patches(large)ᵀ · small.
    pub(super) fn conv_weights(
        large: &[usize],
        small_channels: usize,
        precision: Precision,
    ) -> Self {
        let [samples, h, w, c] = image(large);
        let [m, n, k] = [16 * c, small_channels, samples * h * w / 4];
        let factors = [
            (
                format!("Transposed<Patches<{h}, {w}, {c}>>"),
                samples * h * w * c,
            ),
            (dense(k, n), k * n),
        ];
        Self::new("conv_weights", [m, n, k], factors, precision)
    }

    pub(super) fn parts(&self) -> usize {
        self.sizes[2].div_ceil(self.part)
    }

    pub fn multiplications(&self) -> usize {
        self.sizes.iter().product()
    }

    /// The floats in the buffers of the factors and of the result.
    pub fn floats(&self) -> [usize; 3] {
        [
            self.floats[0],
            self.floats[1],
            self.floats[2] * self.parts(),
        ]
    }

    /// The tilings that waste less than half of a tile, or else the smallest. The last is the best guess.
    pub fn tilings(&self) -> Vec<Tiling> {
        let [m, n, _] = self.sizes;
        let fits = |&[rows, columns, ..]: &[usize; 4]| {
            rows < 2 * m.max(17) && columns < 2 * n.max(17) && (columns > 16 || n <= 16)
        };
        Tiling::ALL
            .into_iter()
            .filter(fits)
            .map(Tiling::Tiled)
            .collect()
    }

    /// The product alone, on three operands: the factors and the result.
    pub fn bare_kernel(&self, tiling: Tiling) -> Source {
        let pointers = [0, 1, 2].map(|slot| format!("(float*)operands.at[{slot}]"));
        self.source(tiling, pointers, "return sum;", 3)
    }

    pub(super) fn kernel(&self, task: &Task, tiling: Tiling) -> (Source, Vec<(Buffer, bool)>) {
        let Kernel::Map(formula) = &task.kernel else {
            unreachable!("a product's kernel is its epilogue")
        };
        let mut operands = Operands::default();
        let pointers = [
            (&task.inputs[0], false),
            (&task.inputs[1], false),
            (&task.output, true),
        ]
        .map(|(view, written)| operands.pointer(view, written));
        let epilogue = statements(formula, |slot| match (slot, &task.inputs[slot]) {
            (0, _) => "sum".into(),
            (_, view) => format!(
                "{}[{}]",
                operands.pointer(view, false),
                offset(&view.shape, &view.strides)
            ),
        });
        (
            self.source(tiling, pointers, &epilogue, operands.0.len()),
            operands.0,
        )
    }

    fn source(
        &self,
        tiling: Tiling,
        [a, b, c]: [String; 3],
        epilogue: &str,
        operands: usize,
    ) -> Source {
        let Self {
            kind,
            sizes: [m, n, k],
            part,
            layouts: [layout_a, layout_b, layout_c],
            precision,
            ..
        } = self;
        let (instance, blocks, threads) = match tiling {
            Tiling::Tiled([rows, columns, down, across]) => {
                let precision = precision.to_string().to_uppercase();
                (
                    format!("Tiled<Shape, {precision}, {rows}, {columns}, {down}, {across}>"),
                    m.div_ceil(rows) * n.div_ceil(columns),
                    32 * down * across,
                )
            }
            Tiling::Plain => ("Plain<Shape>".into(), (m * n).div_ceil(128), 128),
        };
        let declarations = format!(
            "{TEMPLATES}
struct Shape {{
    static constexpr int M = {m}, N = {n}, K = {k}, PART = {part};
    using A = {layout_a};
    using B = {layout_b};
    using C = {layout_c};
}};
using Instance = {instance};
static_assert(Instance::THREADS == {threads} && SLAB == {SLAB}, \"the host and the kernel disagree\");"
        );
        let body = format!(
            "__shared__ __align__(16) float shared[Instance::SHARED];
Instance::run(shared, {a}, {b}, {c}, [&](unsigned i, float sum) {{ {epilogue} }});\n"
        );
        Source::new(
            format!("{kind}_{m}x{n}x{k}_{precision}"),
            &declarations,
            &body,
            operands,
            [blocks * self.parts(), threads],
        )
    }
}
