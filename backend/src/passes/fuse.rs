//! Joins element-wise operators into formulas.

use std::collections::HashMap;

use crate::graph::Id;
use crate::op::{Formula, Instruction, MAX_FORMULA_OPERATORS, Op};
use crate::{Graph, Tensor};

/// An operator joins the formula that holds all its users, so nothing is computed twice.
pub(super) fn fuse(graph: &Graph) {
    let mut root_of: HashMap<Id, Id> = HashMap::new();
    let mut sizes: HashMap<Id, usize> = HashMap::new();
    let mut roots = Vec::new();
    for tensor in graph.in_order().into_iter().rev() {
        let op = tensor.op();
        if !op.is_elementwise() || matches!(op, Op::Fill(_)) {
            continue;
        }
        let mut homes: Vec<_> = tensor
            .users()
            .iter()
            .map(|user| root_of.get(&user.id).copied())
            .collect();
        homes.dedup();
        let root = match homes[..] {
            [Some(root)] if sizes[&root] < MAX_FORMULA_OPERATORS => root,
            _ => {
                roots.push(tensor);
                tensor.id
            }
        };
        root_of.insert(tensor.id, root);
        *sizes.entry(root).or_default() += 1;
    }
    // Users come first, so each root's operators are still in place when its turn comes.
    for root in roots {
        let mut builder = Builder {
            root: root.id,
            root_of: &root_of,
            lines: HashMap::new(),
            formula: Vec::new(),
            operands: Vec::new(),
        };
        builder.line_of(root);
        graph.replace(
            root,
            graph.add(Op::Fused(builder.formula), &root.shape(), &builder.operands),
        );
    }
    super::prune(graph);
}

struct Builder<'a, 'g> {
    root: Id,
    root_of: &'a HashMap<Id, Id>,
    lines: HashMap<Id, usize>,
    formula: Formula,
    operands: Vec<Tensor<'g>>,
}

impl<'g> Builder<'_, 'g> {
    fn line_of(&mut self, tensor: Tensor<'g>) -> usize {
        if let Some(&line) = self.lines.get(&tensor.id) {
            return line;
        }
        let op = tensor.op();
        let instruction =
            if matches!(op, Op::Fill(_)) || self.root_of.get(&tensor.id) == Some(&self.root) {
                let lines: Vec<_> = tensor
                    .operands()
                    .into_iter()
                    .map(|operand| self.line_of(operand))
                    .collect();
                op.instruction(&lines)
            } else {
                self.operands.push(tensor);
                Instruction::Load(self.operands.len() - 1)
            };
        self.formula.push(instruction);
        self.lines.insert(tensor.id, self.formula.len() - 1);
        self.formula.len() - 1
    }
}
