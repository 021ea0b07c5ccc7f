//! The exponential and the pair's two differences, held to their own size however small it is.
//!
//! Random rounding of the formulas as written would excuse the very cancellation that the back end
//! must avoid, so these tolerances are bounds. With μ the logarithmic norm, ‖exp(X)‖₂ ≤ e^μ(X), and
//! a relative change u in X moves exp(X) by at most u‖X‖e^μ(X), and either difference by a few
//! u‖X‖‖Y‖e^(μ(X) + μ(Y)).

use lievae_backend::{Array, Device};
use lievae_reference::nalgebra::DMatrix;
use lievae_reference::{bch_deviation, expm1, order_swap};

use super::comparison::{Comparison, Expected, ROUNDOFF, norm, widen};
use super::expression::Quantity;
use super::{Case, Expression, Input, Operator, Route, uniform};
use crate::Error;

/// exp(X) − I, the defect and the swap of two batches of random matrices.
#[derive(Clone, Copy, Debug)]
pub struct Exponentials {
    /// The matrices in a batch.
    pub batch: usize,
    /// Their size.
    pub n: usize,
    /// The Frobenius norm of each X, and of each Y. Their sum must be within the doublings' range.
    pub norms: [f64; 2],
    /// Whether they are skew, so that their exponentials stay bounded. It needs n ≥ 2.
    pub skew: bool,
    /// The back end's doublings.
    pub doublings: u32,
    /// Determines the matrices.
    pub seed: u64,
}

impl Exponentials {
    fn draw(&self, side: usize) -> Array {
        let mut x = uniform(["X", "Y"][side], self.seed, &[self.batch, self.n, self.n]);
        let scaled = |a: DMatrix<f64>| {
            let a = if self.skew { &a - a.transpose() } else { a };
            row_major(&(&a * (self.norms[side] / a.norm())))
        };
        x.data = matrices(&x)
            .into_iter()
            .flat_map(scaled)
            .map(|x| x as f32)
            .collect();
        x
    }

    /// The tolerance of a function of `x`, or of its derivative as one argument moves.
    fn tolerance(&self, x: &[Vec<DMatrix<f64>>], moving: Option<(usize, &Array)>) -> f64 {
        // One for each product and doubling, and √n for the sums within a product; twice over.
        let roundings = 2.0 * (3.0 + f64::from(self.doublings) + (self.n as f64).sqrt());
        let bound = |row: usize| {
            let factor = |side: usize| match moving {
                Some((input, v)) if input == side => {
                    norm(&widen(v.row(row))) * (1.0 + self.norms[side])
                }
                _ => self.norms[side],
            };
            let size: f64 = (0..x.len()).map(factor).product();
            // The reference takes derivatives and the defect's matrix as written, in f64.
            let as_written = f64::EPSILON * self.n as f64;
            let growth: f64 = x.iter().map(|x| growth(&x[row])).product();
            roundings * (ROUNDOFF * size + as_written) * growth
        };
        norm(&(0..self.batch).map(bound).collect::<Vec<_>>())
    }

    fn check_one(&self, operator: Operator, routes: &[Route]) -> Result<Vec<Comparison>, Error> {
        let arguments = if matches!(operator, Operator::Expm1(_)) {
            1
        } else {
            2
        };
        let inputs: Vec<_> = (0..arguments).map(|side| self.draw(side)).collect();
        let (shape, x): (_, Vec<_>) = (
            inputs[0].shape.clone(),
            inputs.iter().map(matrices).collect(),
        );
        let inputs = inputs.into_iter().map(Input::Variable).collect();
        let expression = Expression::chain(
            inputs,
            &[(operator.clone(), &[0, 1][..arguments])],
            self.seed,
        );

        let mut exact = expression.define();
        for (row, value) in exact[0].chunks_mut(self.n * self.n).enumerate() {
            let (a, b) = (&x[0][row], &x[arguments - 1][row]);
            match operator {
                Operator::Expm1(_) => value.copy_from_slice(&row_major(&expm1(a)?)),
                Operator::Swap(_) => value.copy_from_slice(&row_major(&order_swap(a, b)?)),
                _ => {
                    let factor = bch_deviation(a, b)? / norm(value).max(f64::MIN_POSITIVE);
                    value.iter_mut().for_each(|entry| *entry *= factor);
                }
            }
        }
        let along = |input| self.tolerance(&x, Some((input, &expression.direction(input, &shape))));
        let expected = |(quantity, exact)| Expected {
            exact,
            tolerance: match quantity {
                Quantity::Value { .. } => self.tolerance(&x, None),
                Quantity::Derivative { input, .. } => along(input),
                Quantity::Gradient { input } => {
                    along(input) * norm(&widen(&expression.weights(0, &shape).data))
                }
            },
        };
        let expected: Vec<_> = expression
            .quantities()
            .into_iter()
            .zip(exact)
            .map(expected)
            .collect();
        let mut comparisons = expression.compare(&expected, routes)?;
        for comparison in &mut comparisons {
            comparison.quantity = format!("{operator:?}: {}", comparison.quantity);
        }
        Ok(comparisons)
    }
}

impl Case for Exponentials {
    fn check(&self, devices: &[Device]) -> Result<Vec<Comparison>, Error> {
        let mut comparisons = Vec::new();
        for operator in [Operator::Expm1, Operator::Defect, Operator::Swap] {
            comparisons
                .extend(self.check_one(operator(self.doublings), &Route::compiled(devices))?);
        }
        Ok(comparisons)
    }
}

/// max(1, e^μ(A)), which bounds ‖exp(sA)‖₂ for s from 0 to 1.
fn growth(a: &DMatrix<f64>) -> f64 {
    let mu = ((a + a.transpose()) / 2.0).symmetric_eigenvalues().max();
    mu.exp().max(1.0)
}

fn matrices(x: &Array) -> Vec<DMatrix<f64>> {
    let matrix = |row| DMatrix::from_row_slice(x.shape[1], x.shape[2], &widen(x.row(row)));
    (0..x.shape[0]).map(matrix).collect()
}

fn row_major(a: &DMatrix<f64>) -> Vec<f64> {
    a.transpose().as_slice().to_vec()
}
