//! The expression graph. It is a Luminal graph, and only `luminal_cuda` also sees Luminal's types.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};

use luminal::op::{InputTensor, Operator};
use luminal::prelude::petgraph::Direction;
use luminal::prelude::petgraph::visit::EdgeRef;
use luminal::prelude::symbolic::Expression;
use luminal::prelude::{self as lum, Compiler, NodeIndex, ShapeTracker, ToIdsMut};

use crate::array::volume;
use crate::op::Op;
use crate::{Array, DType, Device, Error, Pass, Plan, Session, Tensor, passes};

/// Luminal's shapes have at most this many axes.
const MAX_RANK: usize = 6;

/// A computation from the values of variables to their next values.
///
/// Every read sees the value from before the run, whatever the order of reads and writes.
#[derive(Default)]
pub struct Graph {
    inner: RefCell<lum::Graph>,
}

/// A node's identity within its graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Id(NodeIndex);

/// An operator with the type of its result: the one kind of Luminal operator in a graph.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Node {
    pub op: Op,
    pub shape: Vec<usize>,
    pub dtype: DType,
}

impl Graph {
    /// An empty graph.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs every pass, and lays out what is left as a plan.
    pub fn compile(self) -> Plan {
        self.compile_with(&Pass::ALL)
    }

    /// As [`compile`](Self::compile) with a choice of passes, none of which changes what is computed.
    pub fn compile_with(self, chosen: &[Pass]) -> Plan {
        for pass in chosen {
            pass.compile(&mut self.inner.borrow_mut(), ());
        }
        passes::lay_out(&self)
    }

    /// Evaluates the graph with Luminal's own executor, one operator at a time, and returns the
    /// written variables. No pass, view or shared buffer is involved, so this is what a plan must match.
    ///
    /// # Errors
    /// [`Error::Unset`] or [`Error::Mismatch`] unless `variables` has each f32 variable that is read.
    pub fn interpret(
        self,
        variables: &BTreeMap<String, Array>,
    ) -> Result<BTreeMap<String, Array>, Error> {
        let nodes: Vec<_> = self.in_order().iter().map(|t| (t.id, t.node())).collect();
        let mut inner = self.inner.into_inner();
        for (id, node) in &nodes {
            if let Op::Read(name) = &node.op {
                let value = variables
                    .get(name)
                    .ok_or_else(|| Error::Unset(name.clone()))?;
                crate::session::expect_type(
                    name,
                    (DType::F32, &value.shape),
                    (node.dtype, &node.shape),
                )?;
                inner.set_tensor(id.0, 0, lum::Tensor::new(value.data.clone()));
            }
        }
        inner.execute_no_delete();
        let written = nodes.into_iter().filter_map(|(id, node)| match node.op {
            Op::Write(name) => Some((
                name,
                Array::new(&node.shape, floats(&inner.tensors[&(id.0, 0)]).to_vec()),
            )),
            _ => None,
        });
        Ok(written.collect())
    }

    pub(crate) fn add_node(&self, node: Node, operands: &[Tensor]) -> Tensor<'_> {
        let shape = &node.shape;
        assert!(
            shape.len() <= MAX_RANK,
            "{shape:?} has more than {MAX_RANK} axes"
        );
        assert!(volume(shape) > 0, "{shape:?} is empty");
        assert!(
            operands.iter().all(|t| std::ptr::eq(t.graph, self)),
            "tensors of two graphs were mixed"
        );
        let tracker = |t: &Tensor| {
            let sizes: Vec<_> = t.shape().into_iter().map(Expression::from).collect();
            ShapeTracker::new(&sizes)
        };
        let edges: Vec<_> = operands.iter().map(|t| (t.id.0, tracker(t))).collect();
        let mut inner = self.inner.borrow_mut();
        let added = edges
            .into_iter()
            .fold(inner.add_op(node), |op, (id, shape)| op.input(id, 0, shape));
        self.tensor(added.finish())
    }

    pub(crate) fn with_node<R>(&self, id: Id, look: impl FnOnce(&Node) -> R) -> R {
        let inner = self.inner.borrow();
        look(
            inner.graph[id.0]
                .as_any()
                .downcast_ref()
                .expect("every operator is a Node"),
        )
    }

    pub(crate) fn operands(&self, id: Id) -> Vec<Tensor<'_>> {
        let inner = self.inner.borrow();
        let edges = inner.graph.edges_directed(id.0, Direction::Incoming);
        let mut slots: Vec<_> = edges
            .filter_map(|e| Some((e.weight().as_data()?.0, e.source())))
            .collect();
        slots.sort_unstable();
        slots
            .into_iter()
            .map(|(_, source)| self.tensor(source))
            .collect()
    }

    /// The nodes that use a node, once for each use.
    pub(crate) fn users(&self, id: Id) -> Vec<Tensor<'_>> {
        self.inner
            .borrow()
            .graph
            .neighbors(id.0)
            .map(|user| self.tensor(user))
            .collect()
    }

    /// Every node, each after its operands, and otherwise as nearly as can be in order of creation.
    pub(crate) fn in_order(&self) -> Vec<Tensor<'_>> {
        let all: Vec<_> = self
            .inner
            .borrow()
            .graph
            .node_indices()
            .map(|i| self.tensor(i))
            .collect();
        self.ancestors(&all)
    }

    /// The roots and all that they are computed from, each after its operands.
    pub(crate) fn ancestors<'g>(&'g self, roots: &[Tensor<'g>]) -> Vec<Tensor<'g>> {
        let (mut order, mut seen) = (Vec::new(), HashSet::new());
        let mut stack: Vec<_> = roots.iter().rev().map(|&root| (root, false)).collect();
        while let Some((tensor, expanded)) = stack.pop() {
            if expanded {
                order.push(tensor);
            } else if seen.insert(tensor.id) {
                stack.push((tensor, true));
                stack.extend(
                    tensor
                        .operands()
                        .into_iter()
                        .rev()
                        .map(|operand| (operand, false)),
                );
            }
        }
        order
    }

    /// Makes every user of `old` use `new`, and removes `old`.
    pub(crate) fn replace(&self, old: Tensor, new: Tensor) {
        lum::move_outgoing_edge(old.id.0, new.id.0, &mut self.inner.borrow_mut().graph);
        self.remove(old);
    }

    pub(crate) fn remove(&self, tensor: Tensor) {
        self.inner.borrow_mut().graph.remove_node(tensor.id.0);
    }

    /// Of the nodes that compute the same expression, keeps the one with the least identity. Equal
    /// sources (a name, a constant, a stream) have equal values, so they are merged too.
    ///
    /// Luminal's `CSE` gives the same graph, but searches all of it anew after every merge.
    pub(crate) fn merge_equal_nodes(&self) {
        // For each node, the first that was seen to compute its expression.
        let mut firsts = BTreeMap::<Id, Id>::new();
        let mut by_operands_and_shape = HashMap::<_, Vec<Id>>::new();
        for tensor in self.in_order() {
            let node = tensor.node();
            let operands = Vec::from_iter(tensor.operands().iter().map(|t| firsts[&t.id]));
            let alike = by_operands_and_shape.entry((operands, node.shape.clone()));
            let alike = alike.or_default();
            let is_equal = |&other: &Id| self.with_node(other, |other| *other == node);
            let first = alike.iter().copied().find(is_equal).unwrap_or_else(|| {
                alike.push(tensor.id);
                tensor.id
            });
            firsts.insert(tensor.id, first);
        }
        let mut survivors = HashMap::new();
        for (id, first) in firsts {
            let survivor = *survivors.entry(first).or_insert(id);
            if survivor != id {
                self.replace(self.tensor(id.0), self.tensor(survivor.0));
            }
        }
    }

    fn tensor(&self, index: NodeIndex) -> Tensor<'_> {
        Tensor {
            graph: self,
            id: Id(index),
        }
    }
}

impl Compiler for Pass {
    /// No identifier is remapped: what a graph computes is held by its `Write` nodes.
    fn compile<T: ToIdsMut>(&self, inner: &mut lum::Graph, _: T) {
        let graph = Graph {
            inner: RefCell::new(std::mem::take(inner)),
        };
        self.run(&graph);
        *inner = graph.inner.into_inner();
    }
}

impl Operator for Node {
    /// Runs the operator alone, as a plan of its own.
    fn process(&mut self, inputs: Vec<(InputTensor, ShapeTracker)>) -> Vec<lum::Tensor> {
        if let Op::Write(_) = self.op {
            return vec![inputs[0].0.borrowed().clone()];
        }
        let alone = || {
            let (graph, mut session) = (Graph::new(), Session::new(Device::default())?);
            let mut operands = Vec::new();
            for (slot, (value, tracker)) in inputs.iter().enumerate() {
                let shape: Vec<_> = tracker
                    .dims
                    .iter()
                    .filter_map(Expression::to_usize)
                    .collect();
                session.set(&slot.to_string(), &shape, floats(value.borrowed()))?;
                operands.push(graph.read(&slot.to_string(), &shape));
            }
            graph.write("result", graph.add_node(self.clone(), &operands));
            let program = session.load(&graph.compile_with(&[]))?;
            session.run(program)?;
            session.get("result")
        };
        vec![lum::Tensor::new(
            alone()
                .expect("Luminal's operators cannot return errors")
                .data,
        )]
    }
}

fn floats(tensor: &lum::Tensor) -> &[f32] {
    tensor
        .data
        .as_any()
        .downcast_ref::<Vec<f32>>()
        .expect("every interpreted value is f32")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each node, with its operands, once `merge` has seen a graph that repeats itself.
    fn merged(merge: impl Fn(&Graph)) -> BTreeMap<Id, (Node, Vec<Id>)> {
        let graph = Graph::new();
        for k in 0..6 {
            let [x, y] = ["x", "y"].map(|name| graph.read(name, &[2, 2]));
            let difference = if k % 2 == 0 { x - y } else { y - x };
            // Replacing a node by a later one leaves the identities out of order.
            let early = difference.exp();
            let value = (early * (k % 3) as f32).matmul(early.transpose());
            graph.replace(early, difference.sqrt());
            graph.write(&k.to_string(), value.reshape(&[1 + k / 3, 4 / (1 + k / 3)]));
        }
        merge(&graph);
        let operands = |tensor: Tensor| tensor.operands().iter().map(|t| t.id).collect();
        let nodes = graph.in_order().into_iter();
        nodes.map(|t| (t.id, (t.node(), operands(t)))).collect()
    }

    #[test]
    fn merging_gives_the_graph_that_luminal_does() {
        let ours = merged(Graph::merge_equal_nodes);
        let theirs = merged(|graph| lum::CSE.compile(&mut graph.inner.borrow_mut(), ()));
        assert_eq!(ours, theirs);
        assert!(ours.len() < merged(|_| {}).len());
    }
}
