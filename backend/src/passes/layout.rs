//! Turns a graph into kernels on views of buffers. Reshapes, permutations and broadcasts become
//! strides, and a copy is made only where a kernel cannot take those.

use std::collections::HashMap;

use crate::array::is_dense;
use crate::graph::{Id, Node};
use crate::op::{Instruction, Op};
use crate::plan::{Buffer, Kernel, Task, Variable, View};
use crate::{DType, Graph, Plan};

pub(crate) fn lay_out(graph: &Graph) -> Plan {
    let mut out = Plan::default();
    let mut views: HashMap<Id, View> = HashMap::new();
    let mut writes = Vec::new();
    for tensor in graph.in_order() {
        let node = tensor.node();
        let mut inputs: Vec<_> = tensor
            .operands()
            .iter()
            .map(|operand| views[&operand.id].clone())
            .collect();
        if let Op::Write(name) = &node.op {
            let mut value = inputs.remove(0);
            // Going through a result keeps two variables that are swapped from waiting for each other.
            if matches!(value.buffer, Buffer::Variable(_)) {
                value = out.copy(value);
            }
            let target = out.variable(name, &node, false);
            assert!(
                writes.iter().all(|(_, other)| *other != target),
                "`{name}` is written twice"
            );
            writes.push((value, target));
        } else {
            views.insert(tensor.id, out.evaluate(node, inputs));
        }
    }
    // Writes come last, after every task that needs the variable's old value.
    for (value, output) in writes {
        out.tasks.push(Task {
            kernel: Kernel::copy(),
            inputs: vec![value],
            output,
        });
    }
    out
}

impl Plan {
    fn evaluate(&mut self, node: Node, mut inputs: Vec<View>) -> View {
        let shape = &node.shape;
        // Each kernel, with how many of its leading inputs must be dense.
        let (kernel, dense_inputs) = match node.op {
            Op::Read(ref name) => return self.variable(name, &node, true),
            Op::Constant(data) => {
                self.constants.push(data);
                return View::dense(
                    Buffer::Constant(self.constants.len() - 1),
                    node.dtype,
                    shape,
                );
            }
            Op::Reshape => {
                let source = self.densify(inputs.remove(0));
                return View::dense(source.buffer, source.dtype, shape);
            }
            Op::Permute(order) => return inputs[0].permuted(&order),
            Op::Broadcast => {
                let source = inputs.remove(0);
                let mut strides = vec![0; shape.len() - source.shape.len()];
                let own = source.shape.iter().zip(&source.strides);
                strides.extend(own.map(|(&size, &stride)| if size == 1 { 0 } else { stride }));
                return View {
                    shape: shape.clone(),
                    strides,
                    ..source
                };
            }
            Op::Write(_) => unreachable!("a write has no value"),
            op @ (Op::Fill(_) | Op::Unary(_) | Op::Binary(_) | Op::Select) => {
                let lines: Vec<_> = (0..inputs.len()).collect();
                let loads = lines.iter().copied().map(Instruction::Load);
                return self.task(
                    Kernel::Map(loads.chain([op.instruction(&lines)]).collect()),
                    inputs,
                    shape,
                );
            }
            Op::Fused(formula) => return self.task(Kernel::Map(formula), inputs, shape),
            Op::Noise {
                distribution,
                stream,
            } => return self.task(Kernel::Noise(distribution, stream), inputs, shape),
            Op::Reduce(reduction, axes) => (Kernel::Reduce(reduction, axes), 1),
            Op::Take(at) => (Kernel::Take(at), 1),
            Op::Spread(at) => (Kernel::Spread(at), 1),
            Op::Matmul(accuracy) => (Kernel::Matmul(accuracy), 0),
            Op::Conv => (Kernel::Conv, 1),
            Op::ConvTranspose => (Kernel::ConvTranspose, 1),
            Op::ConvWeights => (Kernel::ConvWeights, 2),
        };
        for (slot, input) in inputs.iter_mut().enumerate() {
            if input.dtype != DType::F32 {
                *input = self.copy(input.clone());
            } else if slot < dense_inputs {
                *input = self.densify(input.clone());
            }
        }
        self.task(kernel, inputs, shape)
    }

    /// Appends a task with a new result, and returns that result.
    pub(crate) fn task(&mut self, kernel: Kernel, inputs: Vec<View>, shape: &[usize]) -> View {
        let output = View::dense(Buffer::Result(self.tasks.len()), DType::F32, shape);
        self.tasks.push(Task {
            kernel,
            inputs,
            output: output.clone(),
        });
        output
    }

    fn densify(&mut self, view: View) -> View {
        if is_dense(&view.shape, &view.strides) {
            View::dense(view.buffer, view.dtype, &view.shape)
        } else {
            self.copy(view)
        }
    }

    /// A dense f32 copy of a view, made once however many kernels need it.
    pub(crate) fn copy(&mut self, view: View) -> View {
        let is_copy = |task: &&Task| matches!(&task.kernel, Kernel::Map(f) if f[..] == [Instruction::Load(0)]);
        if let Some(task) = self
            .tasks
            .iter()
            .filter(is_copy)
            .find(|task| task.inputs[0] == view)
        {
            return task.output.clone();
        }
        let shape = view.shape.clone();
        self.task(Kernel::copy(), vec![view], &shape)
    }

    fn variable(&mut self, name: &str, node: &Node, read: bool) -> View {
        let index = self
            .variables
            .iter()
            .position(|v| v.name == name)
            .unwrap_or_else(|| {
                self.variables.push(Variable {
                    name: name.into(),
                    shape: node.shape.clone(),
                    dtype: node.dtype,
                    read,
                });
                self.variables.len() - 1
            });
        let variable = &mut self.variables[index];
        assert_eq!(
            (variable.dtype, &variable.shape),
            (node.dtype, &node.shape),
            "two types for `{name}`"
        );
        variable.read |= read;
        View::dense(Buffer::Variable(index), node.dtype, &node.shape)
    }
}
