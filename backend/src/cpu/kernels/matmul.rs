//! Matrix products with operands of any strides.

use rayon::prelude::*;

use super::{Call, Routine};
use crate::cpu::Isa;
use crate::cpu::gemm::{Gemm, Output, Row, UNBROKEN};
use crate::cpu::memory::with_scratch;
use crate::stages::Step;

/// The columns of B that one task copies and multiplies by.
const PANEL: usize = 32;
/// A large product is cut into at least this many tasks, by rows where it has too few panels.
const MIN_TASKS: usize = 8;
/// The multiply-adds that a task must have to be worth another thread's time.
const MIN_TASK_WORK: usize = 1 << 19;

/// An m×k by k×n product.
struct Product {
    isa: Isa,
    rows: Vec<Row>,
    k: usize,
    n: usize,
    a_step: usize,
    /// B's strides along k and along n.
    b_strides: [usize; 2],
}

impl Product {
    fn new(step: &Step, isa: Isa) -> Self {
        let last_two =
            |sizes: &[usize]| *sizes.last_chunk::<2>().expect("the operands are matrices");
        let ([m, k], [_, n]) = (
            last_two(&step.inputs[0].shape),
            last_two(&step.output.shape),
        );
        let [a_row, a_step] = last_two(&step.inputs[0].strides);
        let rows = (0..m)
            .map(|i| Row {
                a: i * a_row,
                c: i * n,
            })
            .collect();
        Self {
            isa,
            rows,
            k,
            n,
            a_step,
            b_strides: last_two(&step.inputs[1].strides),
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
    pub fn new(step: &Step, isa: Isa) -> Self {
        Self {
            product: Product::new(step, isa),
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
            p.gemm(&p.rows, p.n, b_step).multiply(p.isa, a, b, c, false);
        }
    }
}

/// One product that is a stage to itself, and divides its own work among the threads.
pub(super) struct Single {
    product: Product,
    task_rows: usize,
}

impl Single {
    pub fn new(step: &Step, isa: Isa) -> Self {
        let product = Product::new(step, isa);
        let row_blocks = MIN_TASKS.div_ceil(product.n.div_ceil(PANEL));
        Self {
            task_rows: product.rows.len().div_ceil(row_blocks).next_multiple_of(64),
            product,
        }
    }
}

impl Routine for Single {
    fn run(&self, call: Call) {
        let p = &self.product;
        let (a, b, c) = (
            call.inputs.get::<f32>(0),
            call.inputs.get::<f32>(1),
            Output::from(call.output),
        );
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
                        p.isa,
                        a,
                        panel,
                        unsafe { c.part(column) },
                        false,
                    );
                });
            });
    }
}
