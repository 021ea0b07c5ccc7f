//! Matrix products with operands of any strides.

use rayon::prelude::*;

use super::{Call, Inputs, Routine};
use crate::cpu::arithmetic::Arithmetic;
use crate::cpu::gemm::{Gemm, Output, RowRange, Rows, UNBROKEN};
use crate::cpu::memory::{aligned, with_scratch};
use crate::cpu::turn::turn;
use crate::cpu::walk::Walk;
use crate::stages::Step;

/// The columns of B that one task copies and multiplies by.
const PANEL: usize = 32;
/// A large product is cut into at least this many tasks, by rows where it has too few panels.
const MIN_TASKS: usize = 8;
/// The multiply-adds that a task must have to be worth another thread's time.
const MIN_TASK_WORK: usize = 1 << 19;
/// The same, in words that are only copied.
const MIN_TASK_COPY: usize = 1 << 14;

/// The most words in a sum whose product is stored in whole rows.
const SHORT: usize = 16;

/// A matrix, by the index that is summed over and the one that is not.
#[derive(Clone, Copy)]
struct Factor {
    outer: usize,
    k: usize,
    outer_stride: usize,
    k_stride: usize,
}

impl Factor {
    fn both(step: &Step) -> [Self; 2] {
        let rank = step.output.shape.len();
        [(0, rank - 2, rank - 1), (1, rank - 1, rank - 2)].map(|(slot, outer, k)| {
            let (shape, strides) = (&step.inputs[slot].shape, &step.inputs[slot].strides);
            Self {
                outer: shape[outer],
                k: shape[k],
                outer_stride: strides[outer],
                k_stride: strides[k],
            }
        })
    }

    /// The dense factor, in the same orientation, whose elements are pairs along k.
    fn paired(self) -> Self {
        let k = self.k.div_ceil(2);
        let (outer_stride, k_stride) = if self.k_stride == 1 {
            (k, 1)
        } else {
            (1, self.outer)
        };
        Self {
            k,
            outer_stride,
            k_stride,
            ..self
        }
    }

    /// Writes the [`paired`](Self::paired) factor. One of the strides must be 1.
    fn pair_up(self, arithmetic: Arithmetic, numbers: &[f32], words: &mut [f32]) {
        let line = if self.k_stride == 1 {
            self.paired().k
        } else {
            self.outer
        };
        words
            .par_chunks_mut(line)
            .with_min_len(MIN_TASK_COPY.div_ceil(line))
            .enumerate()
            .for_each(|(index, words)| {
                if self.k_stride == 1 {
                    words[line - 1] = 0.0;
                    arithmetic.along(&numbers[index * self.outer_stride..][..self.k], words, 0);
                } else {
                    let apart = if 2 * index + 1 < self.k {
                        self.k_stride
                    } else {
                        numbers.len()
                    };
                    arithmetic.across(&numbers[2 * index * self.k_stride..], apart, line, words);
                }
            });
    }
}

/// An m×k by k×n product.
struct Product {
    arithmetic: Arithmetic,
    rows: Rows,
    k: usize,
    n: usize,
    a_stride: usize,
    a_step: usize,
    /// B's strides along k and along n.
    b_strides: [usize; 2],
}

impl Product {
    fn new([a, b]: [Factor; 2], arithmetic: Arithmetic) -> Self {
        Self {
            arithmetic,
            rows: Rows::strided(a.outer, a.outer_stride, b.outer),
            k: a.k,
            n: b.outer,
            a_stride: a.outer_stride,
            a_step: a.k_stride,
            b_strides: [b.k_stride, b.outer_stride],
        }
    }

    fn gemm<'t>(&self, rows: RowRange<'t>, columns: usize, b_step: usize) -> Gemm<'t> {
        Gemm {
            rows,
            segments: UNBROKEN,
            run: self.k,
            a_step: self.a_step,
            b_step,
            columns,
        }
    }

    /// Copies the first columns of `b` to a dense k×`columns` matrix.
    fn pack(&self, b: &[f32], columns: usize, packed: &mut [f32]) {
        match self.b_strides {
            [along_k, 1] => {
                for (k, row) in packed.chunks_exact_mut(columns).enumerate() {
                    row.copy_from_slice(&b[k * along_k..][..columns]);
                }
            }
            [1, along_n] => turn([columns, self.k], (b, along_n), (packed, columns)),
            strides => Walk::new(&[self.k, columns], &strides).copy(b, packed),
        }
    }
}

/// One small product for each row of the stage.
pub(super) struct Batched {
    product: Product,
    batch_strides: [usize; 2],
}

impl Batched {
    pub fn new(step: &Step, arithmetic: Arithmetic) -> Self {
        Self {
            product: Product::new(Factor::both(step), arithmetic.reduced_if(false)),
            batch_strides: [0, 1].map(|slot| step.inputs[slot].strides[0]),
        }
    }
}

impl Routine for Batched {
    fn scratch_floats(&self) -> usize {
        self.product.k * self.product.n
    }

    fn run(&self, call: Call) {
        let p = &self.product;
        let (a, b) = (call.inputs.get::<f32>(0), call.inputs.get::<f32>(1));
        for (index, c) in call.output.chunks_mut(p.rows.len() * p.n).enumerate() {
            let (a, mut b) = (
                &a[index * self.batch_strides[0]..],
                &b[index * self.batch_strides[1]..],
            );
            let [mut b_step, along_n] = p.b_strides;
            if along_n != 1 {
                p.pack(b, p.n, &mut call.scratch[..p.k * p.n]);
                (b, b_step) = (&*call.scratch, p.n);
            }
            p.gemm(p.rows.range(..), p.n, b_step)
                .multiply(p.arithmetic, a, b, c, false);
        }
    }
}

/// One product that is a stage to itself, and divides its own work among the threads.
pub(super) struct Single {
    product: Product,
    method: Method,
    /// The factors as they are given, if they are first rounded to pairs of bf16.
    rounded: Option<[Factor; 2]>,
}

/// All methods sum in the same order, so the choice changes no bit.
#[derive(Clone, Copy, PartialEq)]
enum Method {
    /// Each task copies a panel of B into its own cache.
    Panels,
    /// B's panels are packed beforehand.
    Steady,
    /// B is short and dense and A is tall, so the time goes to storing C, which is best done in whole rows.
    WholeRows,
    /// The product is Cᵀ = BᵀAᵀ, since A and C together are far less to transpose than B.
    Transposed,
}

impl Single {
    pub fn new(step: &Step, arithmetic: Arithmetic, steady: bool) -> Self {
        let factors = Factor::both(step);
        let arithmetic = arithmetic.reduced_if(
            factors
                .iter()
                .all(|factor| factor.k_stride == 1 || factor.outer_stride == 1),
        );
        let rounded = arithmetic.bf16.map(|_| factors);
        let [a, b] = rounded.map_or(factors, |_| factors.map(Factor::paired));
        let (method, factors) = if steady {
            (Method::Steady, [a, b])
        } else if b.outer_stride == 1 && b.k <= SHORT && a.outer >= 2 * SHORT {
            (Method::WholeRows, [a, b])
        } else if b.outer_stride != 1 && 4 * a.outer * (b.k + b.outer) < b.k * b.outer {
            (Method::Transposed, [b, a])
        } else {
            (Method::Panels, [a, b])
        };
        Self {
            product: Product::new(factors, arithmetic),
            method,
            rounded,
        }
    }

    /// Lends `work` one of the factors as words.
    fn with_factor(&self, slot: usize, inputs: Inputs, work: impl FnOnce(&[f32])) {
        let Some(factor) = self.rounded.map(|factors| factors[slot]) else {
            return work(inputs.get(slot));
        };
        with_scratch(factor.outer * self.product.k, |words| {
            factor.pair_up(self.product.arithmetic, inputs.get(slot), words);
            work(words);
        });
    }

    fn pack_panels(&self, b: &[f32], packed: &mut [f32]) {
        let p = &self.product;
        let panels = packed.par_chunks_mut(p.k * PANEL).enumerate();
        panels.for_each(|(index, panel)| {
            p.pack(
                &b[index * PANEL * p.b_strides[1]..],
                panel.len() / p.k,
                panel,
            )
        });
    }

    /// `b` is the packed panels if they are steady, and otherwise the factor.
    fn by_panels(&self, a: &[f32], b: &[f32], c: Output) {
        let p = &self.product;
        let (m, panels) = (p.rows.len(), p.n.div_ceil(PANEL));
        let task_rows = m.div_ceil(MIN_TASKS.div_ceil(panels)).next_multiple_of(64);
        // A few rows cost as much as eight, since B must be read for them.
        let together = MIN_TASK_WORK.div_ceil(task_rows.min(m.max(8)) * p.k * PANEL);
        (0..panels * m.div_ceil(task_rows))
            .into_par_iter()
            .with_min_len(together)
            .for_each(|task| {
                let (column, first_row) = (task % panels * PANEL, task / panels * task_rows);
                let columns = PANEL.min(p.n - column);
                let rows = p.rows.range(first_row..m.min(first_row + task_rows));
                let gemm = p.gemm(rows, columns, columns);
                // SAFETY: no two tasks have the same rows and columns.
                let own = unsafe { c.part(column) };
                let multiply = |panel: &[f32]| gemm.multiply(p.arithmetic, a, panel, own, false);
                if self.method == Method::Steady {
                    return multiply(&b[column * p.k..]);
                }
                with_scratch(p.k * columns, |panel| {
                    p.pack(&b[column * p.b_strides[1]..], columns, panel);
                    multiply(panel);
                });
            });
    }

    /// Gives `work` the offset in A and the rows of each block of `count` rows, and its place in `c`.
    fn by_blocks(
        &self,
        count: usize,
        c: &mut [f32],
        work: impl Fn(usize, RowRange, &mut [f32]) + Sync,
    ) {
        let p = &self.product;
        c.par_chunks_mut(count * p.n)
            .enumerate()
            .with_min_len(MIN_TASK_WORK.div_ceil(count * p.k.max(8) * p.n.max(16)))
            .for_each(|(block, c)| {
                work(block * count * p.a_stride, p.rows.range(..c.len() / p.n), c)
            });
    }

    fn by_whole_rows(&self, a: &[f32], b: &[f32], c: &mut [f32]) {
        let p = &self.product;
        self.by_blocks(8, c, |start, rows, c| {
            let gemm = p.gemm(rows, p.n, p.b_strides[0]);
            gemm.multiply(p.arithmetic, &a[start..], b, c, false)
        });
    }

    /// `a` and `b` are the transposed product's.
    fn transposed(&self, a: &[f32], b: &[f32], c: &mut [f32]) {
        let (p, m) = (&self.product, self.product.rows.len());
        with_scratch(aligned(p.k * p.n) + c.len(), |scratch| {
            let (packed, product) = scratch.split_at_mut(aligned(p.k * p.n));
            self.pack_panels(b, &mut packed[..p.k * p.n]);
            self.by_blocks(16, product, |start, rows, c| {
                for column in (0..p.n).step_by(PANEL) {
                    let (columns, panel) = (PANEL.min(p.n - column), &packed[column * p.k..]);
                    let gemm = p.gemm(rows, columns, columns);
                    gemm.multiply(p.arithmetic, &a[start..], panel, &mut c[column..], false);
                }
            });
            turn([m, p.n], (product, p.n), (c, m));
        });
    }
}

impl Routine for Single {
    fn packed_floats(&self) -> usize {
        usize::from(self.method == Method::Steady) * self.product.k * self.product.n
    }

    fn pack(&self, inputs: Inputs, packed: &mut [f32]) {
        self.with_factor(1, inputs, |b| self.pack_panels(b, packed));
    }

    fn run(&self, call: Call) {
        let (inputs, c) = (call.inputs, call.output);
        self.with_factor(0, inputs, |a| match self.method {
            Method::Steady => self.by_panels(a, call.packed, c.into()),
            Method::Panels => self.with_factor(1, inputs, |b| self.by_panels(a, b, c.into())),
            Method::WholeRows => self.with_factor(1, inputs, |b| self.by_whole_rows(a, b, c)),
            Method::Transposed => self.with_factor(1, inputs, |b| self.transposed(b, a, c)),
        });
    }
}

#[cfg(test)]
mod tests {
    use crate::{Array, Device, Graph, Precision, Session};

    /// Small whole numbers, whose products and sums are exact in every precision.
    #[test]
    fn every_method_gives_the_exact_product() {
        let element = |seed: usize, i: usize| ((i * i / 7 + i * seed) % 9) as f32 - 4.0;
        // Transposed, with one column and with two panels; whole rows; panels.
        let shapes = [[1, 37, 45], [35, 333, 301], [43, 5, 70], [70, 40, 67]];
        let devices = Device::available().into_iter();
        let devices = devices.flat_map(|device| [Some(device), device.at(Precision::Bf16)]);
        for device in devices.flatten() {
            for ([m, k, n], turned) in shapes.into_iter().flat_map(|s| [(s, false), (s, true)]) {
                let graph = Graph::new();
                let a = graph.constant(&Array::from_fn(&[m, k], |i| element(2, i)));
                let b = graph.constant(&Array::from_fn(&[k * n], |i| element(5, i)));
                // A computed factor is not packed beforehand.
                let weights = match turned {
                    true => (-b).reshape(&[n, k]),
                    false => (-b).reshape(&[k, n]).transpose(),
                };
                graph.write("c", a.linear(weights));
                let mut session = Session::new(device).unwrap();
                let program = session.load(&graph.compile()).unwrap();
                session.run(program).unwrap();
                let at = |p, j| if turned { j * k + p } else { p * n + j };
                let term = |i, p| -element(2, i / n * k + p) * element(5, at(p, i % n));
                let expected = Array::from_fn(&[m, n], |i| (0..k).map(|p| term(i, p)).sum());
                assert_eq!(
                    session.get("c").unwrap(),
                    expected,
                    "{m}×{k}×{n} on {device}"
                );
            }
        }
    }
}
