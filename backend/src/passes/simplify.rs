//! Local rewrites that change no value.

use crate::op::{Binary, Op, Unary};
use crate::{DType, Graph, Tensor};

pub(super) fn simplify(graph: &Graph) {
    for tensor in graph.in_order() {
        if let Some(simpler) = rewrite(tensor) {
            graph.replace(tensor, simpler);
        }
    }
    super::prune(graph);
}

fn rewrite(y: Tensor) -> Option<Tensor> {
    let x = y.operands();
    let constant = |slot: usize| match x.get(slot)?.op() {
        Op::Fill(value) => Some(value),
        _ => None,
    };
    let unchanged = |slot: usize| Some(x[slot]).filter(|operand| operand.dtype() == DType::F32);
    match (y.op(), constant(0), constant(1)) {
        (op, Some(value), _) if op.is_view() => Some(y.filled(value)),
        (Op::Unary(Unary::Neg), Some(value), _) => Some(y.filled(-value)),
        (Op::Binary(op), Some(a), Some(b)) => Some(y.filled(op.apply(a, b))),
        (Op::Unary(Unary::Detach), ..) | (Op::Binary(Binary::Mul | Binary::Div), _, Some(1.0)) => {
            unchanged(0)
        }
        (Op::Binary(Binary::Mul), Some(1.0), _) => unchanged(1),
        // The gradient of weights that are used transposed: compute it in the layout they are kept in.
        (Op::Permute(order), ..) if order == [1, 0] && x[0].users().len() == 1 => {
            let Op::Matmul(accuracy) = x[0].op() else {
                return None;
            };
            let [left, right] = [0, 1].map(|slot| x[0].operands()[slot].transpose());
            Some(right.product(left, accuracy))
        }
        _ => None,
    }
}
