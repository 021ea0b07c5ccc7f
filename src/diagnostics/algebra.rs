//! What algebra the active generators span.

use lievae_reference::nalgebra::DMatrix;
use lievae_reference::{LieAlgebra, commutator};
use serde::Serialize;

use super::{Latent, THRESHOLD};
use crate::Error;

/// The span of the generators of the active latents. Each is scaled to norm 1 first, so nothing
/// here depends on their scales, and ranks and zeros are decided at the [`THRESHOLD`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Algebra {
    /// The active latents. The indices of the arrays below are places in this list.
    pub latents: Vec<usize>,
    /// The norms that their generators had.
    pub norms: Vec<f64>,
    /// The dimension of the span.
    pub dimension: usize,
    /// Whether every pair commutes.
    pub abelian: bool,
    /// Whether every bracket lies in the span, so that it is a Lie algebra.
    pub closed: bool,
    /// The share of the brackets' squared norms that lies in the span; 1 if it is abelian.
    pub closure: f64,
    /// The share that a random span of that dimension would hold.
    pub closure_by_chance: f64,
    /// Entry `[i][j][k]` is the coefficient of A_k in \[A_i, A_j\], or in its projection on the span.
    pub structure_constants: Vec<Vec<Vec<f64>>>,
    /// The Killing form tr(ad A_i ad A_j) of those constants.
    pub killing_form: Vec<Vec<f64>>,
    /// The numbers of its positive, negative and zero eigenvalues.
    pub killing_signature: [usize; 3],
    /// All that, in a few sentences.
    pub words: String,
}

impl Algebra {
    /// `None` with fewer than two active latents.
    pub(super) fn of(generators: &[DMatrix<f64>], all: &[Latent]) -> Result<Option<Self>, Error> {
        let active = all.iter().filter(|latent| !latent.collapsed);
        let latents: Vec<_> = active.map(|latent| latent.index).collect();
        if latents.len() < 2 {
            return Ok(None);
        }
        let norms: Vec<_> = latents.iter().map(|&k| generators[k].norm()).collect();
        let unit = |(&k, norm): (&usize, &f64)| &generators[k] / norm.max(f64::MIN_POSITIVE);
        let units: Vec<_> = latents.iter().zip(&norms).map(unit).collect();
        let span = LieAlgebra::new(&units, THRESHOLD)?;
        let ads = span.structure_constants()?;

        let gram = DMatrix::from_fn(units.len(), units.len(), |a, b| units[a].dot(&units[b]));
        let (mut whole, mut inside, mut abelian, mut closed) = (0.0, 0.0, true, true);
        let mut largest: f64 = 0.0;
        for (i, ad) in ads.iter().enumerate() {
            for j in i + 1..units.len() {
                let square = commutator(&units[i], &units[j])?.norm_squared();
                let projected = (&gram * ad.column(j)).dot(&ad.column(j)).min(square);
                abelian &= square <= THRESHOLD.powi(2);
                closed &= square - projected <= THRESHOLD.powi(2);
                (whole, inside) = (whole + square, inside + projected);
                largest = largest.max(projected);
            }
        }
        let columns = |matrix: &DMatrix<f64>| {
            let each = matrix.column_iter();
            each.map(|column| column.iter().copied().collect())
                .collect()
        };
        let (killing, dimension) = (span.killing_form()?, span.dimension());
        // The form goes as the brackets' squares, which shrink as the matrices grow.
        let zero = if abelian {
            f64::INFINITY
        } else {
            THRESHOLD * largest
        };
        let closure = if abelian { 1.0 } else { inside / whole };
        let mut algebra = Self {
            dimension,
            abelian,
            closed: closed && closure >= 1.0 - THRESHOLD,
            closure,
            closure_by_chance: dimension as f64 / units[0].len() as f64,
            structure_constants: ads.iter().map(columns).collect(),
            killing_form: columns(&killing),
            killing_signature: signature(&killing, gram, dimension, zero),
            words: String::new(),
            latents,
            norms,
        };
        algebra.words = algebra.describe(&span)?;
        Ok(Some(algebra))
    }

    fn describe(&self, span: &LieAlgebra) -> Result<String, Error> {
        let (count, dimension) = (self.latents.len(), self.dimension);
        let subject = format!("The generators of the {count} active latents");
        let text = if self.abelian {
            format!(
                "{subject} commute: they span an abelian algebra of dimension {dimension}, in which order never matters."
            )
        } else if self.closed {
            let kind = self.kind(span)?;
            format!(
                "{subject} close into a Lie algebra of dimension {dimension}: whatever a change of order does, the latents can undo. It is {kind}."
            )
        } else {
            format!(
                "{subject} do not close into a Lie algebra: {:.0}% of their brackets lies in their span, where chance would put {:.0}%. \
                 The rest of what a change of order does is in directions that no latent controls.",
                100.0 * self.closure,
                100.0 * self.closure_by_chance
            )
        };
        Ok(text)
    }

    /// What a closed algebra that is not abelian is, by Cartan's criteria.
    fn kind(&self, span: &LieAlgebra) -> Result<&'static str, Error> {
        let solvable = span.derived_series()?.last().is_some_and(Vec::is_empty);
        Ok(match self.killing_signature {
            [0, 3, 0] => "so(3), that of the rotations of space",
            [2, 1, 0] => "sl(2), that of the maps of the plane that keep areas",
            [1, 0, 1] => "that of the scalings and shifts of a line",
            [0, _, 0] => {
                "semisimple and compact: its Killing form is negative, so every move is like a rotation"
            }
            [_, _, 0] => {
                "semisimple and not compact: its Killing form has both signs, so some moves are like rotations and some like stretches"
            }
            _ if solvable => {
                "solvable, as the motions of the plane are: brackets of brackets die out"
            }
            _ => {
                "neither semisimple nor solvable: it joins a part like the rotations of space, or like stretches, to one like shifts"
            }
        })
    }
}

/// The numbers of a form's eigenvalues above `zero`, below its negative, and between. They are those
/// in an orthonormal basis of the span, which has this Gram matrix and dimension.
fn signature(form: &DMatrix<f64>, gram: DMatrix<f64>, dimension: usize, zero: f64) -> [usize; 3] {
    if dimension == 0 {
        return [0; 3];
    }
    let axes = gram.symmetric_eigen();
    let mut order = Vec::from_iter(0..form.nrows());
    order.sort_by(|&a, &b| axes.eigenvalues[b].total_cmp(&axes.eigenvalues[a]));
    let basis = DMatrix::from_fn(form.nrows(), dimension, |row, k| {
        axes.eigenvectors[(row, order[k])] / axes.eigenvalues[order[k]].sqrt()
    });
    let values = (basis.tr_mul(form) * basis).symmetric_eigenvalues();
    let [positive, negative] =
        [1.0, -1.0].map(|sign| values.iter().filter(|&&x| sign * x > zero).count());
    [positive, negative, dimension - positive - negative]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn algebra(generators: &[DMatrix<f64>]) -> Algebra {
        let d = generators.len();
        let active = Latent::all(d, &vec![1.0; d], &vec![0.0; d]);
        Algebra::of(generators, &active).unwrap().unwrap()
    }

    #[test]
    fn an_algebra_has_one_name_on_matrices_of_any_size() {
        for n in [2, 10, 20] {
            // sl(2) on the polynomials of degree n − 1, with one generator given twice.
            let raise = DMatrix::from_fn(n, n, |a, b| {
                f64::from(a + 1 == b) * ((b * (n - b)) as f64).sqrt()
            });
            let (lower, twice) = (raise.transpose(), &raise * 2.0);
            let found = algebra(&[commutator(&raise, &lower).unwrap(), raise, lower, twice]);
            assert_eq!(found.killing_signature, [2, 1, 0], "n = {n}");
            assert!(found.words.contains("sl(2)"), "{}", found.words);
        }
    }

    #[test]
    fn a_faint_bracket_that_is_half_outside_the_span_does_not_close() {
        let diagonal = DMatrix::from_partial_diagonal(4, 4, &[0.02, 0.0, 0.0, 1.0]);
        let shear = DMatrix::from_fn(4, 4, |a, b| f64::from(b == a + 1 && a < 2));
        let found = algebra(&[diagonal, shear]);
        assert!(!found.abelian && !found.closed, "{found:?}");
    }
}
