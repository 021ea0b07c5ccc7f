//! Graphs of operators: their values, forward derivatives and reverse gradients.

use std::fmt;

use lievae_backend::noise::{self, Distribution, Stream};
use lievae_backend::{Array, DType, Device, Graph, Pass, Plan, Session, Tensor};
use lievae_reference::vae;

use super::comparison::{Comparison, Expected, dot, widen};
use super::rounding::{Shaken, expect};
use super::{Case, Operator, uniform};
use crate::Error;
use crate::model::Weights;

const KEY: &str = "key";

/// Where a value comes from.
#[derive(Clone, Debug)]
pub enum Input {
    /// The f32 variable `xK`, for input number K. Derivatives are taken by each of these.
    Variable(Array),
    /// A constant of the graph.
    Constant(Array),
    /// A u8 variable, with these whole numbers.
    Bytes(Array),
    /// Noise of this shape, drawn on the device.
    Noise(Distribution, Vec<usize>),
}

/// A way for the back end to evaluate a graph.
#[derive(Clone, Debug)]
pub enum Route {
    /// As a plan, after these passes.
    Compiled(Device, Vec<Pass>),
    /// One operator at a time. Only variables and constants can be its inputs.
    Interpreted,
}

/// A graph. Its values are numbered: first the inputs, then the results of the nodes.
#[derive(Clone, Debug, Default)]
pub struct Expression {
    /// The first values.
    pub inputs: Vec<Input>,
    /// Each operator, with the numbers of its operands.
    pub nodes: Vec<(Operator, Vec<usize>)>,
    /// The variables that it writes, which may be its inputs, with the numbers of their values.
    pub outputs: Vec<(String, usize)>,
    /// Determines the noise, the directions of the derivatives and the outputs' weights.
    pub seed: u64,
}

/// What is compared. Inputs and outputs go by their numbers.
#[derive(Clone, Copy)]
pub(super) enum Quantity {
    Value {
        output: usize,
    },
    /// Along the input's direction v.
    Derivative {
        output: usize,
        input: usize,
    },
    /// ⟨v, the gradient of a weighted sum of all outputs⟩.
    Gradient {
        input: usize,
    },
}

impl Expression {
    /// One operator on variables of these shapes, with elements in (−1, 1).
    pub fn of(operator: Operator, shapes: &[&[usize]], seed: u64) -> Self {
        let draw = |(k, shape): (usize, &&[usize])| Input::Variable(uniform(&name(k), seed, shape));
        let inputs = shapes.iter().enumerate().map(draw).collect();
        Self::chain(
            inputs,
            &[(operator, &Vec::from_iter(0..shapes.len()))],
            seed,
        )
    }

    /// A graph whose one output is the result of its last node.
    pub fn chain(inputs: Vec<Input>, nodes: &[(Operator, &[usize])], seed: u64) -> Self {
        Self {
            outputs: vec![("y".into(), inputs.len() + nodes.len() - 1)],
            nodes: nodes
                .iter()
                .map(|(op, x)| (op.clone(), x.to_vec()))
                .collect(),
            inputs,
            seed,
        }
    }

    /// As [`Case::check`], by any routes.
    ///
    /// # Errors
    /// [`Error::Backend`] if a device fails.
    ///
    /// # Panics
    /// If the shapes do not fit the operators.
    pub fn check_by(&self, routes: &[Route]) -> Result<Vec<Comparison>, Error> {
        use Operator::{Conv, ConvTranspose, ConvWeights, Linear};
        let has_layers = self
            .nodes
            .iter()
            .any(|(op, _)| matches!(op, Conv | ConvTranspose | ConvWeights | Linear));
        let devices = routes.iter().filter_map(|route| match route {
            Route::Compiled(device, _) if has_layers => Some(device),
            _ => None,
        });
        self.compare(&expect(devices, || self.define()), routes)
    }

    /// Every variable that the back end writes: the outputs, derivatives and gradients.
    ///
    /// # Errors
    /// [`Error::Backend`] if the device fails.
    pub fn evaluate(&self, route: &Route) -> Result<Weights, Error> {
        let graph = Graph::new();
        self.build(&graph);
        let variables = self
            .variables()
            .map(|(k, x)| (name(k), x.clone()))
            .collect();
        let Route::Compiled(device, passes) = route else {
            return Ok(graph.interpret(&variables)?);
        };
        let mut session = session(*device, &variables)?;
        session.set(KEY, &[4], &noise::key(self.seed, 0))?;
        for (k, input) in self.inputs.iter().enumerate() {
            if let Input::Bytes(x) = input {
                let bytes: Vec<_> = x.data.iter().map(|&x| x as u8).collect();
                session.set(&name(k), &x.shape, &bytes)?;
            }
        }
        let program = session.load(&graph.compile_with(passes))?;
        session.run(program)?;
        let written = self.quantities().into_iter().map(|q| self.variable(q));
        written
            .map(|name| Ok((name.clone(), session.get(&name)?)))
            .collect()
    }

    pub(super) fn quantities(&self) -> Vec<Quantity> {
        let outputs = || 0..self.outputs.len();
        let mut all: Vec<_> = outputs().map(|output| Quantity::Value { output }).collect();
        for (input, _) in self.variables() {
            all.extend(outputs().map(|output| Quantity::Derivative { output, input }));
            all.push(Quantity::Gradient { input });
        }
        all
    }

    pub(super) fn compare(
        &self,
        expected: &[Expected],
        routes: &[Route],
    ) -> Result<Vec<Comparison>, Error> {
        let mut comparisons = Vec::new();
        for route in routes {
            let written = self.evaluate(route)?;
            for (quantity, expected) in self.quantities().into_iter().zip(expected) {
                let variable = self.variable(quantity);
                let Array { shape, data } = &written[&variable];
                let found = match quantity {
                    Quantity::Gradient { input } => {
                        vec![dot(data, &self.direction(input, shape).data)]
                    }
                    _ => widen(data),
                };
                comparisons.push(expected.compare(variable, route, &found));
            }
        }
        Ok(comparisons)
    }

    /// The reference's value of each of the [`quantities`](Self::quantities).
    pub(super) fn define(&self) -> Vec<Vec<f64>> {
        let parts = |y: &vae::Tensor<Shaken>, part: fn(Shaken) -> f64| y.map(part).data;
        let values = self.define_outputs(None);
        let mut all: Vec<_> = values.iter().map(|y| parts(y, |y| y.0.value)).collect();
        for (input, _) in self.variables() {
            let mut sum = Shaken::from(0.0);
            for (output, y) in self.define_outputs(Some(input)).iter().enumerate() {
                all.push(parts(y, |y| y.0.derivative));
                for (&y, weight) in y.data.iter().zip(self.weights(output, &y.shape).data) {
                    sum += y * f64::from(weight).into();
                }
            }
            all.push(vec![sum.0.derivative]);
        }
        all
    }

    pub(super) fn direction(&self, input: usize, shape: &[usize]) -> Array {
        uniform(&format!("direction {input}"), self.seed, shape)
    }

    pub(super) fn weights(&self, output: usize, shape: &[usize]) -> Array {
        uniform(&format!("weights {output}"), self.seed, shape)
    }

    fn define_outputs(&self, moving: Option<usize>) -> Vec<vae::Tensor<Shaken>> {
        let input = |(k, input): (usize, &Input)| {
            let x = match input {
                Input::Variable(x) | Input::Constant(x) | Input::Bytes(x) => x.clone(),
                Input::Noise(distribution, shape) => {
                    let (key, mut x) = (noise::key(self.seed, 0), Array::zeros(shape));
                    Stream {
                        key,
                        stream: k as u32,
                    }
                    .fill(*distribution, &mut x.data);
                    x
                }
            };
            let v = match moving == Some(k) {
                true => self.direction(k, &x.shape),
                false => Array::zeros(&x.shape),
            };
            let duals = x.data.into_iter().zip(v.data);
            vae::Tensor::new(
                &x.shape,
                duals
                    .map(|(x, v)| Shaken::new(x.into(), v.into()))
                    .collect(),
            )
        };
        let mut values: Vec<_> = self.inputs.iter().enumerate().map(input).collect();
        for (operator, operands) in &self.nodes {
            let operands: Vec<_> = operands.iter().map(|&k| &values[k]).collect();
            values.push(operator.define(&operands));
        }
        self.outputs
            .iter()
            .map(|(_, k)| values[*k].clone())
            .collect()
    }

    fn build(&self, graph: &Graph) {
        let input = |(k, input): (usize, &Input)| match input {
            Input::Variable(x) => graph.read(&name(k), &x.shape),
            Input::Constant(x) => graph.constant(x),
            Input::Bytes(x) => graph.read_as(&name(k), &x.shape, DType::U8),
            Input::Noise(distribution, shape) => {
                graph
                    .read_as(KEY, &[4], DType::U32)
                    .noise(*distribution, k as u32, shape)
            }
        };
        let mut values: Vec<_> = self.inputs.iter().enumerate().map(input).collect();
        for (operator, operands) in &self.nodes {
            let operands: Vec<_> = operands.iter().map(|&k| values[k]).collect();
            values.push(operator.build(&operands));
        }
        let outputs: Vec<Tensor> = self.outputs.iter().map(|(_, k)| values[*k]).collect();
        let weighted = outputs
            .iter()
            .enumerate()
            .fold(graph.fill(&[], 0.0), |sum, (k, &y)| {
                sum + (y * graph.constant(&self.weights(k, &y.shape()))).sum_all()
            });
        for quantity in self.quantities() {
            let value = match quantity {
                Quantity::Value { output } => outputs[output],
                Quantity::Derivative { output, input } => {
                    let direction = self.direction(input, &values[input].shape());
                    outputs[output].derivative(&[(values[input], graph.constant(&direction))])
                }
                Quantity::Gradient { input } => weighted.gradients(&[values[input]])[0],
            };
            graph.write(&self.variable(quantity), value);
        }
    }

    fn variables(&self) -> impl Iterator<Item = (usize, &Array)> {
        self.inputs
            .iter()
            .enumerate()
            .filter_map(|(k, input)| match input {
                Input::Variable(x) => Some((k, x)),
                _ => None,
            })
    }

    /// The variable that the back end leaves a quantity in.
    fn variable(&self, quantity: Quantity) -> String {
        match quantity {
            Quantity::Value { output } => self.outputs[output].0.clone(),
            Quantity::Derivative { output, input } => {
                format!(
                    "the derivative of {} by {}",
                    self.outputs[output].0,
                    name(input)
                )
            }
            Quantity::Gradient { input } => format!("the gradient by {}", name(input)),
        }
    }
}

impl Case for Expression {
    fn check(&self, devices: &[Device]) -> Result<Vec<Comparison>, Error> {
        self.check_by(&Route::compiled(devices))
    }
}

impl Route {
    /// The usual route, through every pass, on each device.
    pub fn compiled(devices: &[Device]) -> Vec<Self> {
        let route = |&device| Self::Compiled(device, Pass::ALL.into());
        devices.iter().map(route).collect()
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Compiled(device, passes) if *passes == Pass::ALL => write!(f, "{device}"),
            Self::Compiled(device, passes) => write!(f, "{device} after {passes:?}"),
            Self::Interpreted => f.write_str("the interpreter"),
        }
    }
}

/// Runs a plan `times` times from these variables, and returns the session that holds its results.
///
/// # Errors
/// [`Error::Backend`] if the device fails, or the plan reads a variable that is not given.
pub fn execute(
    plan: &Plan,
    device: Device,
    variables: &Weights,
    times: usize,
) -> Result<Session, Error> {
    let mut session = session(device, variables)?;
    let program = session.load(plan)?;
    (0..times).try_for_each(|_| session.run(program))?;
    Ok(session)
}

fn session(device: Device, variables: &Weights) -> Result<Session, Error> {
    let mut session = Session::new(device)?;
    for (name, x) in variables {
        session.set(name, &x.shape, &x.data)?;
    }
    Ok(session)
}

fn name(input: usize) -> String {
    format!("x{input}")
}
