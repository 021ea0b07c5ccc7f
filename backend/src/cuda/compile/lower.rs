//! Rewrites a plan into what a GPU does well: products with their element-wise epilogues, and tasks
//! in which each element of the result is computed on its own.

use std::collections::HashMap;

use super::Product;
use crate::array::{is_dense, volume};
use crate::op::{Accuracy, Instruction, Reduction};
use crate::plan::{Buffer, Kernel, Task, View};
use crate::{Plan, Precision};

/// An f32 product over at most this many terms is a step of a chain, and needs no kernel of its own.
const SHORT_SUM: usize = 64;
/// Up to this many terms, a reduction over the first axis is done in one step.
const ONE_STEP: usize = 1024;

pub(in crate::cuda) struct Lowered {
    pub(super) plan: Plan,
    /// The tasks that are products, by index. Such a task's first two inputs are the factors, and its
    /// kernel is the formula of its epilogue, in which operand 0 is the sum.
    pub products: HashMap<usize, Product>,
}

pub(super) fn lower(plan: &Plan, precision: Precision) -> Lowered {
    let mut uses: HashMap<Buffer, Vec<(&Task, &View)>> = HashMap::new();
    for task in &plan.tasks {
        task.inputs
            .iter()
            .for_each(|view| uses.entry(view.buffer).or_default().push((task, view)));
    }
    let feeds_one_formula = |result: &View| match uses.get(&result.buffer).map(Vec::as_slice) {
        Some(
            [
                (
                    Task {
                        kernel: Kernel::Map(_),
                        output:
                            View {
                                buffer: Buffer::Result(_),
                                ..
                            },
                        ..
                    },
                    view,
                ),
            ],
        ) => is_dense(&view.shape, &view.strides) && view.volume() == result.volume(),
        _ => false,
    };

    let mut out = Lowered {
        plan: Plan::default(),
        products: HashMap::new(),
    };
    let mut renamed: HashMap<Buffer, Buffer> = HashMap::new();
    // Products that wait for their epilogue.
    let mut waiting: HashMap<Buffer, (Product, [View; 2])> = HashMap::new();
    for task in &plan.tasks {
        let mut epilogue_of = None;
        for (slot, view) in task.inputs.iter().enumerate() {
            if let Some((product, factors)) = waiting.remove(&view.buffer) {
                // A formula is the epilogue of one product at most.
                if epilogue_of.is_none() {
                    epilogue_of = Some((slot, product, factors));
                } else {
                    renamed.insert(view.buffer, out.bare(product, factors, &view.shape).buffer);
                }
            }
        }
        let rename = |view: &View| View {
            buffer: renamed.get(&view.buffer).copied().unwrap_or(view.buffer),
            ..view.clone()
        };
        let mut inputs: Vec<_> = task.inputs.iter().map(rename).collect();
        let shape = &task.output.shape;

        let result = if let (Some((sum, product, factors)), Kernel::Map(formula)) =
            (epilogue_of, &task.kernel)
        {
            inputs.remove(sum);
            let renumber = |&instruction: &Instruction| match instruction {
                Instruction::Load(slot) if slot == sum => Instruction::Load(0),
                Instruction::Load(slot) => Instruction::Load(slot + if slot < sum { 2 } else { 1 }),
                other => other,
            };
            out.product(
                product,
                Kernel::Map(formula.iter().map(renumber).collect()),
                [&factors[..], &inputs].concat(),
                shape,
            )
        } else if let Some((product, factors)) = out.as_product(&task.kernel, &inputs, precision) {
            if product.parts() == 1
                && task.kernel != Kernel::ConvWeights
                && feeds_one_formula(&task.output)
            {
                waiting.insert(task.output.buffer, (product, factors));
                continue;
            }
            out.finish(&task.kernel, product, factors, shape)
        } else if let Kernel::Reduce(reduction, axes) = &task.kernel
            && axes.start == 0
        {
            out.reduce_leading(*reduction, &inputs[0], axes.end)
        } else if let Buffer::Variable(_) = task.output.buffer {
            out.plan.tasks.push(Task {
                inputs,
                ..task.clone()
            });
            continue;
        } else {
            out.plan.task(task.kernel.clone(), inputs, shape)
        };
        renamed.insert(task.output.buffer, result.buffer);
    }
    out
}

impl Lowered {
    /// A heavy task as a product of two factors. Weights are first copied to the order of its sum.
    fn as_product(
        &mut self,
        kernel: &Kernel,
        inputs: &[View],
        precision: Precision,
    ) -> Option<(Product, [View; 2])> {
        let [x, y] = inputs else { return None };
        let (product, second) = match *kernel {
            Kernel::Matmul(_) if x.shape.len() == 3 => return None,
            Kernel::Matmul(Accuracy::Full) if x.shape[1] <= SHORT_SUM => return None,
            Kernel::Matmul(Accuracy::Full) => (Product::matmul(x, y, Precision::F32), y.clone()),
            Kernel::Matmul(Accuracy::Layer) => (Product::matmul(x, y, precision), y.clone()),
            Kernel::Conv => (
                Product::conv(&x.shape, y.shape[0], precision),
                self.plan.copy(y.permuted(&[2, 3, 1, 0])),
            ),
            Kernel::ConvTranspose => {
                // Tap 2a + p of an axis joins pixel Y − a of the small image to 2Y − 1 + p of the large.
                let (&[small, large, ..], &[s, l, ky, kx]) = (&y.shape[..], &y.strides[..]) else {
                    return None;
                };
                let halves = View {
                    shape: vec![2, 2, small, 2, 2, large],
                    strides: vec![2 * ky, 2 * kx, s, ky, kx, l],
                    ..*y
                };
                (
                    Product::conv_transpose(&x.shape, large, precision),
                    self.plan.copy(halves),
                )
            }
            Kernel::ConvWeights => (
                Product::conv_weights(&x.shape, y.shape[3], precision),
                y.clone(),
            ),
            _ => return None,
        };
        Some((product, [x.clone(), second]))
    }

    /// A product with no epilogue, the sum of its parts, and the result in the order that `kernel` has.
    fn finish(
        &mut self,
        kernel: &Kernel,
        product: Product,
        factors: [View; 2],
        shape: &[usize],
    ) -> View {
        let weights = *kernel == Kernel::ConvWeights;
        let order = if weights {
            vec![4, 4, shape[1], shape[0]]
        } else {
            shape.to_vec()
        };
        let sum = match product.parts() {
            1 => self.bare(product, factors, &order),
            parts => {
                let each = self.bare(product, factors, &[parts, volume(shape)]);
                let rows = if weights {
                    vec![volume(shape)]
                } else {
                    order.clone()
                };
                self.plan
                    .task(Kernel::Reduce(Reduction::Sum, 0..1), vec![each], &rows)
            }
        };
        if weights {
            self.plan
                .copy(View::dense(sum.buffer, sum.dtype, &order).permuted(&[3, 2, 0, 1]))
        } else {
            sum
        }
    }

    fn bare(&mut self, product: Product, factors: [View; 2], shape: &[usize]) -> View {
        self.product(product, Kernel::copy(), factors.into(), shape)
    }

    fn product(
        &mut self,
        product: Product,
        epilogue: Kernel,
        inputs: Vec<View>,
        shape: &[usize],
    ) -> View {
        self.products.insert(self.plan.tasks.len(), product);
        self.plan.task(epilogue, inputs, shape)
    }

    /// Reduces the first `axes` axes. Many terms are first reduced row by row, which many blocks can do.
    fn reduce_leading(&mut self, reduction: Reduction, input: &View, axes: usize) -> View {
        let (rows, kept) = (input.shape[0], &input.shape[axes..]);
        if axes == 1 || volume(&input.shape[..axes]) <= ONE_STEP {
            return self.plan.task(
                Kernel::Reduce(reduction, 0..axes),
                vec![input.clone()],
                kept,
            );
        }
        let each = self.plan.task(
            Kernel::Reduce(reduction, 1..axes),
            vec![input.clone()],
            &[&[rows], kept].concat(),
        );
        self.plan
            .task(Kernel::Reduce(reduction, 0..1), vec![each], kept)
    }
}
