//! A strategy for graphs. A graph is grown from a list of choices, so a failing one shrinks.

use lievae::backend::{Graph, Tensor};
use lievae::selfcheck::Operator::{self, *};
use lievae::selfcheck::{Expression, Input, uniform};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

const MAX_ELEMENTS: usize = 12_000;

/// The recipe of a random graph.
#[derive(Clone, Debug)]
pub struct Recipe {
    shape: [usize; 3],
    choices: Vec<[usize; 3]>,
    seed: u64,
}

/// Graphs of views, element-wise operators, reductions and products, with shared and repeated
/// subexpressions and several writes. Over a third are large enough to form stages.
pub fn graph() -> impl Strategy<Value = Recipe> {
    let shapes = vec![
        [1, 2, 3],
        [3, 4, 4],
        [6, 6, 6],
        [5, 1, 7],
        [37, 11, 11],
        [17, 17, 17],
        [70, 3, 20],
    ];
    let choices = vec(prop::array::uniform3(0..5040_usize), 1..20);
    (select(shapes), choices, 0..1000_u64).prop_map(|(shape, choices, seed)| Recipe {
        shape,
        choices,
        seed,
    })
}

impl Recipe {
    /// The graph. It may also overwrite or swap the variables that it reads.
    pub fn expression(&self) -> Expression {
        let (graph, seed) = (Graph::new(), self.seed);
        let [a, b, c] = ["a", "b", "c"].map(|name| uniform(name, seed, &self.shape));
        let mut grower = Grower {
            values: vec![(graph.fill(&self.shape, 0.0), 1.0); 3],
            expression: Expression {
                inputs: vec![Input::Variable(a), Input::Variable(b), Input::Constant(c)],
                seed,
                ..Expression::default()
            },
        };
        let ends: Vec<_> = self
            .choices
            .iter()
            .map(|&choice| grower.grow(choice))
            .collect();
        let written = ends.iter().rev().step_by(5);
        let mut outputs: Vec<_> = written
            .enumerate()
            .map(|(k, &end)| (format!("y{k}"), end))
            .collect();
        let fits = |&k: &usize| grower.shape(k) == self.shape;
        let latest = (0..grower.values.len())
            .rfind(fits)
            .expect("the inputs fit");
        match seed % 4 {
            0 => outputs.extend([("x0".into(), 1), ("x1".into(), 0)]),
            1 => outputs.extend([("x0".into(), latest), ("x1".into(), 0)]),
            2 => outputs.push(("x1".into(), latest)),
            _ => {}
        }
        Expression {
            outputs,
            ..grower.expression
        }
    }
}

struct Grower<'g> {
    expression: Expression,
    /// Each value, for its shape, with a bound on its elements; infinite if it is not for reuse.
    values: Vec<(Tensor<'g>, f32)>,
}

impl Grower<'_> {
    /// Adds a few nodes, and returns the last.
    fn grow(&mut self, [kind, first, detail]: [usize; 3]) -> usize {
        let bounded = |&k: &usize| self.values[k].1.is_finite();
        let mut usable: Vec<_> = (0..self.values.len()).rev().filter(bounded).collect();
        let x = usable[first % if first % 7 < 5 { 2 } else { usable.len() }];
        let (shape, bound) = (self.shape(x), self.values[x].1);
        let (axis, volume) = (detail % 3, shape.iter().product::<usize>());
        let size = shape[axis];
        let broadcasts = |other: Vec<usize>| (0..3).all(|k| other[k] == shape[k] || other[k] == 1);
        usable.retain(|&k| broadcasts(self.shape(k)));
        let [y, z] = [detail, first].map(|choice| usable[choice / 7 % usable.len()]);
        let both = bound + self.values[y].1;
        let orders = [[0, 2, 1], [1, 0, 2], [2, 1, 0], [1, 2, 0], [2, 0, 1]];
        match kind % 20 {
            0 => self.add(
                [Neg, Relu, Detach, Scale(1.0)][detail % 4].clone(),
                &[x],
                bound,
            ),
            1 => self.add(
                [Exp, ExpM1, Sigmoid, Softplus][detail % 4].clone(),
                &[x],
                bound.exp(),
            ),
            2 => {
                let positive = self.node(Exp, &[x]);
                match detail % 3 {
                    0 => self.add(Ln, &[positive], bound),
                    1 => self.add(Sqrt, &[positive], bound.exp().sqrt()),
                    _ => self.add(Div, &[y, positive], 3.0 * bound.exp()),
                }
            }
            3 | 4 => self.add(Add, &[x, y], both),
            5 => self.add(Sub, &[y, x], both),
            6 | 7 => self.add(Mul, &[x, y], bound * self.values[y].1),
            8 => self.add(IfPositive, &[z, x, y], both),
            9 | 10 => self.add(Permute(orders[detail % 5].into()), &[x], bound),
            11 => self.add(
                Reshape(orders[detail % 5].map(|k| shape[k]).into()),
                &[x],
                bound,
            ),
            12 => {
                let axes = axis..axis + 1 + detail / 3 % (3 - axis);
                let terms: usize = shape[axes.clone()].iter().product();
                let reduced = match detail / 9 % 2 {
                    0 => self.add(Sum(axes), &[x], bound * terms as f32),
                    _ => self.add(Max(axes), &[x], bound),
                };
                match first % 3 {
                    0 => reduced,
                    _ => self.add(Broadcast(shape), &[reduced], 3.0),
                }
            }
            13 => {
                let at = (0..size)
                    .map(|k| (k * (detail / 3 % 4) + first) % size)
                    .collect();
                match detail / 12 % 2 {
                    0 => self.add(Take(axis, at), &[x], bound),
                    _ => self.add(Spread(axis, at, size), &[x], bound * size as f32),
                }
            }
            14 if 2 * volume <= MAX_ELEMENTS => self.add(Concat(axis), &[x, x], bound),
            15 | 16 if shape[0] * shape[1] * shape[1] <= MAX_ELEMENTS => {
                let other = self.add(Broadcast(shape.clone()), &[y], self.values[y].1);
                let other = self.add(Permute(vec![0, 2, 1]), &[other], self.values[other].1);
                self.add(
                    Matmul,
                    &[x, other],
                    bound * self.values[other].1 * shape[2] as f32,
                )
            }
            17 if shape[2] <= 40 => {
                // x·(xᵀx) as plain matrices, with a transposed product on the way.
                let flat = vec![shape[0] * shape[1], shape[2]];
                let matrix = self.node(Reshape(flat), &[x]);
                let transpose = self.node(Permute(vec![1, 0]), &[matrix]);
                let gram = self.node(Matmul, &[transpose, matrix]);
                let product = self.node(Matmul, &[gram, transpose]);
                let product = self.node(Permute(vec![1, 0]), &[product]);
                self.add(Reshape(shape), &[product], bound.powi(3) * volume as f32)
            }
            18 => self.add(LogSoftmax(axis), &[x], 2.0 * bound + (size as f32).ln()),
            _ => {
                let [a, b] = [0; 2].map(|_| self.add(Sigmoid, &[x], 1.0));
                self.add(Mul, &[a, b], 1.0)
            }
        }
    }

    /// Adds a node with three axes, scaled so that no later exponential can overflow or saturate.
    fn add(&mut self, operator: Operator, operands: &[usize], bound: f32) -> usize {
        let mut last = self.node(operator, operands);
        if bound > 3.0 {
            last = self.node(Scale(3.0 / bound), &[last]);
        }
        self.values[last].1 = bound.min(3.0);
        last
    }

    fn node(&mut self, operator: Operator, operands: &[usize]) -> usize {
        let tensors: Vec<_> = operands.iter().map(|&k| self.values[k].0).collect();
        self.values.push((operator.build(&tensors), f32::INFINITY));
        self.expression.nodes.push((operator, operands.into()));
        self.values.len() - 1
    }

    fn shape(&self, value: usize) -> Vec<usize> {
        self.values[value].0.shape()
    }
}
