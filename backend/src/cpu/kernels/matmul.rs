//! Matrix products with operands of any strides.

use rayon::prelude::*;

use super::{Call, Inputs, Routine};
use crate::cpu::arithmetic::Arithmetic;
use crate::cpu::gemm::{Gemm, Output, Row, UNBROKEN};
use crate::cpu::memory::with_scratch;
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
    rows: Vec<Row>,
    k: usize,
    n: usize,
    a_step: usize,
    /// B's strides along k and along n.
    b_strides: [usize; 2],
}

impl Product {
    fn new([a, b]: [Factor; 2], arithmetic: Arithmetic) -> Self {
        let rows = (0..a.outer)
            .map(|i| Row {
                a: i * a.outer_stride,
                c: i * b.outer,
            })
            .collect();
        Self {
            arithmetic,
            rows,
            k: a.k,
            n: b.outer,
            a_step: a.k_stride,
            b_strides: [b.k_stride, b.outer_stride],
        }
    }

    fn gemm<'t>(&self, rows: &'t [Row], columns: usize, b_step: usize) -> Gemm<'t> {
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
        let [along_k, along_n] = self.b_strides;
        if along_n == 1 {
            for (k, row) in packed.chunks_exact_mut(columns).enumerate() {
                row.copy_from_slice(&b[k * along_k..][..columns]);
            }
            return;
        }
        // A cache line of each column at a time, so that what is written stays in the cache too.
        for (block, rows) in packed.chunks_mut(32 * columns).enumerate() {
            for j in 0..columns {
                let column = &b[32 * block * along_k + j * along_n..];
                for (k, row) in rows.chunks_exact_mut(columns).enumerate() {
                    row[j] = column[k * along_k];
                }
            }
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
            p.gemm(&p.rows, p.n, b_step)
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
}

impl Single {
    pub fn new(step: &Step, arithmetic: Arithmetic) -> Self {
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
        }
    }
}

impl Routine for Single {
    fn packed_floats(&self) -> usize {
        self.rounded.map_or(0, |_| {
            (self.product.rows.len() + self.product.n) * self.product.k
        })
    }

    fn pack(&self, inputs: Inputs, packed: &mut [f32]) {
        let (p, [a, b]) = (
            &self.product,
            self.rounded.expect("only rounded factors are packed"),
        );
        let (a_words, b_words) = packed.split_at_mut(p.rows.len() * p.k);
        a.pair_up(p.arithmetic, inputs.get(0), a_words);
        b.pair_up(p.arithmetic, inputs.get(1), b_words);
    }

    fn run(&self, call: Call) {
        let (p, c) = (&self.product, Output::from(call.output));
        let (a, b) = match self.rounded {
            Some(_) => call.packed.split_at(p.rows.len() * p.k),
            None => (call.inputs.get(0), call.inputs.get(1)),
        };
        let (panels, blocks) = (p.n.div_ceil(PANEL), p.rows.len().div_ceil(self.task_rows));
        let together = MIN_TASK_WORK.div_ceil(self.task_rows.min(p.rows.len()) * p.k * PANEL);
        (0..panels * blocks)
            .into_par_iter()
            .with_min_len(together)
            .for_each(|task| {
                let (column, first_row) = (task % panels * PANEL, task / panels * self.task_rows);
                let columns = PANEL.min(p.n - column);
                let rows = &p.rows[first_row..p.rows.len().min(first_row + self.task_rows)];
                with_scratch(p.k * columns, |panel| {
                    p.pack(&b[column * p.b_strides[1]..], columns, panel);
                    // SAFETY: no two tasks have the same rows and columns.
                    p.gemm(rows, columns, columns).multiply(
                        p.arithmetic,
                        a,
                        panel,
                        unsafe { c.part(column) },
                        false,
                    );
                });
            });
    }
}
