//! Reverse and forward differentiation. Both add ordinary expressions to the graph, so their
//! results can be differentiated again.

use std::collections::{HashMap, HashSet};

use crate::Tensor;
use crate::graph::Id;
use crate::op::{Binary, Op, Reduction, Unary};

/// The gradient of the sum of `output`'s elements by each of `by`.
pub(crate) fn reverse<'g>(output: Tensor<'g>, by: &[Tensor<'g>]) -> Vec<Tensor<'g>> {
    let order = output.graph.ancestors(&[output]);
    let mut varying: HashSet<Id> = by.iter().map(|tensor| tensor.id).collect();
    for &tensor in &order {
        if differentiable_operands(tensor).any(|(_, operand)| varying.contains(&operand.id)) {
            varying.insert(tensor.id);
        }
    }
    let mut gradients = HashMap::from([(output.id, output.filled(1.0))]);
    for &tensor in order.iter().rev() {
        let Some(&gradient) = gradients.get(&tensor.id) else {
            continue;
        };
        for (slot, operand) in
            differentiable_operands(tensor).filter(|(_, t)| varying.contains(&t.id))
        {
            accumulate(&mut gradients, operand, pull_back(tensor, slot, gradient));
        }
    }
    by.iter()
        .map(|&tensor| or_zero(&gradients, tensor))
        .collect()
}

/// The derivative of `output` as each tensor of `along` moves in its direction.
pub(crate) fn forward<'g>(output: Tensor<'g>, along: &[(Tensor<'g>, Tensor<'g>)]) -> Tensor<'g> {
    let mut tangents = HashMap::new();
    for &(tensor, direction) in along {
        accumulate(&mut tangents, tensor, direction.broadcast(&tensor.shape()));
    }
    for tensor in output.graph.ancestors(&[output]) {
        for (slot, operand) in differentiable_operands(tensor) {
            if let Some(&tangent) = tangents.get(&operand.id) {
                accumulate(&mut tangents, tensor, push_forward(tensor, slot, tangent));
            }
        }
    }
    or_zero(&tangents, output)
}

fn accumulate<'g>(sums: &mut HashMap<Id, Tensor<'g>>, of: Tensor, term: Tensor<'g>) {
    sums.entry(of.id)
        .and_modify(|sum| *sum = *sum + term)
        .or_insert(term);
}

fn or_zero<'g>(sums: &HashMap<Id, Tensor<'g>>, of: Tensor<'g>) -> Tensor<'g> {
    sums.get(&of.id).copied().unwrap_or_else(|| of.filled(0.0))
}

fn differentiable_operands(tensor: Tensor) -> impl Iterator<Item = (usize, Tensor)> {
    let constant_slots = match tensor.op() {
        Op::Unary(Unary::Detach) | Op::Noise { .. } | Op::Select => 1,
        _ => 0,
    };
    tensor
        .operands()
        .into_iter()
        .enumerate()
        .skip(constant_slots)
}

/// (∂y/∂operand)ᵀ · gradient.
fn pull_back<'g>(y: Tensor<'g>, slot: usize, gradient: Tensor<'g>) -> Tensor<'g> {
    let x = y.operands();
    let shape = x[slot].shape();
    match (y.op(), slot) {
        (Op::Reshape, _) => gradient.reshape(&shape),
        (Op::Permute(order), _) => {
            let mut inverse: Vec<_> = (0..order.len()).collect();
            inverse.sort_by_key(|&axis| order[axis]);
            gradient.permute(&inverse)
        }
        (Op::Broadcast, _) => sum_to(gradient, &shape),
        (Op::Reduce(Reduction::Sum, _), _) => gradient.broadcast(&shape),
        (Op::Reduce(Reduction::Max, axes), _) => gradient * shares_of_max(x[0], y, axes),
        (Op::Take(at), _) => gradient.spread(at.axis, at.indices.iter().copied(), shape[at.axis]),
        (Op::Spread(at), _) => gradient.take(at.axis, at.indices.iter().copied()),
        (Op::Matmul(accuracy), 0) => gradient.product(x[1].transpose(), accuracy),
        (Op::Matmul(accuracy), _) => x[0].transpose().product(gradient, accuracy),
        (Op::Conv, 0) => gradient.conv_transpose(x[1]),
        (Op::Conv, _) => x[0].conv_weights(gradient),
        (Op::ConvTranspose, 0) => gradient.conv(x[1]),
        (Op::ConvTranspose, _) => gradient.conv_weights(x[0]),
        (Op::ConvWeights, 0) => x[1].conv_transpose(gradient),
        (Op::ConvWeights, _) => x[0].conv(gradient),
        _ => chain(y, slot, gradient),
    }
}

/// ∂y/∂operand · tangent.
fn push_forward<'g>(y: Tensor<'g>, slot: usize, tangent: Tensor<'g>) -> Tensor<'g> {
    let mut x = y.operands();
    match y.op() {
        op if op.is_elementwise() => chain(y, slot, tangent),
        Op::Reduce(Reduction::Max, axes) => {
            (tangent * shares_of_max(x[0], y, axes.clone())).sum(axes)
        }
        // Every other operator is linear in each operand.
        _ => {
            x[slot] = tangent;
            y.reapply(&x)
        }
    }
}

/// The chain rule of an element-wise operator. Its Jacobian is diagonal, so one rule serves both modes.
fn chain<'g>(y: Tensor<'g>, slot: usize, seed: Tensor<'g>) -> Tensor<'g> {
    let x = y.operands();
    let zero = || y.filled(0.0);
    match (y.op(), slot) {
        (Op::Unary(Unary::Copy) | Op::Binary(Binary::Add), _) | (Op::Binary(Binary::Sub), 0) => {
            seed
        }
        (Op::Unary(Unary::Neg) | Op::Binary(Binary::Sub), _) => -seed,
        (Op::Unary(Unary::Exp), _) => seed * y,
        (Op::Unary(Unary::Expm1), _) => seed * x[0].exp(),
        (Op::Unary(Unary::Log), _) => seed / x[0],
        (Op::Unary(Unary::Sqrt), _) => y.if_positive(seed / (2.0 * y), zero()),
        (Op::Unary(Unary::Sigmoid), _) => seed * (y * (1.0 - y)),
        (Op::Unary(Unary::Softplus), _) => seed * x[0].sigmoid(),
        // Asking the result, not the operand, lets the operand go unstored.
        (Op::Unary(Unary::Relu), _) => y.if_positive(seed, zero()),
        (Op::Binary(Binary::Mul), _) => seed * x[1 - slot],
        (Op::Binary(Binary::Div), 0) => seed / x[1],
        (Op::Binary(Binary::Div), _) => -(seed * y / x[1]),
        (Op::Select, 1) => x[0].if_positive(seed, zero()),
        (Op::Select, _) => x[0].if_positive(zero(), seed),
        (op, _) => unreachable!("{op:?} has no operand to differentiate by"),
    }
}

/// 1/k at each of the k elements that attain the maximum, and zero elsewhere.
fn shares_of_max<'g>(x: Tensor<'g>, max: Tensor<'g>, axes: std::ops::Range<usize>) -> Tensor<'g> {
    let attains = (max - x).if_positive(x.filled(0.0), x.filled(1.0));
    attains / attains.sum(axes)
}

/// The adjoint of broadcasting from `shape`.
fn sum_to<'g>(tensor: Tensor<'g>, shape: &[usize]) -> Tensor<'g> {
    let mut aligned = vec![1; tensor.shape().len() - shape.len()];
    aligned.extend(shape);
    let (mut sum, mut start) = (tensor, 0);
    for run in aligned.chunk_by(|a, b| (*a == 1) == (*b == 1)) {
        if run[0] == 1 {
            sum = sum.sum(start..start + run.len());
        }
        start += run.len();
    }
    sum.reshape(shape)
}
