//! Matrix products with operands of any strides.

use rayon::prelude::*;

use super::{Call, Inputs, Routine};
use crate::cpu::arithmetic::Arithmetic;
use crate::cpu::gemm::{Gemm, Output, RowRange, Rows, UNBROKEN};
use crate::cpu::memory::with_scratch;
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
    task_rows: usize,
    /// The factors as they are given, if they are first rounded to pairs of bf16.
    rounded: Option<[Factor; 2]>,
    /// Whether B's panels are packed beforehand. Otherwise each task packs its own, in its own cache.
    steady: bool,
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
        let product = Product::new(
            rounded.map_or(factors, |_| factors.map(Factor::paired)),
            arithmetic,
        );
        let row_blocks = MIN_TASKS.div_ceil(product.n.div_ceil(PANEL));
        Self {
            task_rows: product.rows.len().div_ceil(row_blocks).next_multiple_of(64),
            product,
            rounded,
            steady,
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

    /// `b` is the packed panels if they are steady, and otherwise the factor.
    fn multiply(&self, a: &[f32], b: &[f32], c: Output) {
        let p = &self.product;
        let (panels, blocks) = (p.n.div_ceil(PANEL), p.rows.len().div_ceil(self.task_rows));
        // A few rows cost as much as eight, since B must be read for them.
        let together =
            MIN_TASK_WORK.div_ceil(self.task_rows.min(p.rows.len().max(8)) * p.k * PANEL);
        (0..panels * blocks)
            .into_par_iter()
            .with_min_len(together)
            .for_each(|task| {
                let (column, first_row) = (task % panels * PANEL, task / panels * self.task_rows);
                let columns = PANEL.min(p.n - column);
                let gemm = p.gemm(
                    p.rows
                        .range(first_row..p.rows.len().min(first_row + self.task_rows)),
                    columns,
                    columns,
                );
                // SAFETY: no two tasks have the same rows and columns.
                let own = unsafe { c.part(column) };
                let multiply = |panel: &[f32]| gemm.multiply(p.arithmetic, a, panel, own, false);
                if self.steady {
                    return multiply(&b[column * p.k..]);
                }
                with_scratch(p.k * columns, |panel| {
                    p.pack(&b[column * p.b_strides[1]..], columns, panel);
                    multiply(panel);
                });
            });
    }
}

impl Routine for Single {
    fn packed_floats(&self) -> usize {
        usize::from(self.steady) * self.product.k * self.product.n
    }

    fn pack(&self, inputs: Inputs, packed: &mut [f32]) {
        let p = &self.product;
        self.with_factor(1, inputs, |b| {
            let panels = packed.par_chunks_mut(p.k * PANEL).enumerate();
            panels.for_each(|(index, panel)| {
                p.pack(
                    &b[index * PANEL * p.b_strides[1]..],
                    panel.len() / p.k,
                    panel,
                )
            });
        });
    }

    fn run(
        &self,
        Call {
            inputs,
            output,
            packed,
            ..
        }: Call,
    ) {
        self.with_factor(0, inputs, |a| match self.steady {
            true => self.multiply(a, packed, output.into()),
            false => self.with_factor(1, inputs, |b| self.multiply(a, b, output.into())),
        });
    }
}
