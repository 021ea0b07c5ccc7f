//! What algebra the active generators span.

use lievae_reference::nalgebra::DMatrix;
use lievae_reference::{LieAlgebra, Signature, commutator};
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
        for (i, ad) in ads.iter().enumerate() {
            for j in i + 1..units.len() {
                let square = commutator(&units[i], &units[j])?.norm_squared();
                let projected = (&gram * ad.column(j)).dot(&ad.column(j)).min(square);
                abelian &= square <= THRESHOLD.powi(2);
                closed &= square - projected <= THRESHOLD.powi(2);
                (whole, inside) = (whole + square, inside + projected);
            }
        }
        let columns = |matrix: &DMatrix<f64>| {
            let each = matrix.column_iter();
            each.map(|column| column.iter().copied().collect())
                .collect()
        };
        let Signature {
            positive,
            negative,
            zero,
        } = span.killing_signature()?;
        let mut algebra = Self {
            dimension: span.dimension(),
            abelian,
            closed,
            closure: if abelian { 1.0 } else { inside / whole },
            closure_by_chance: span.dimension() as f64 / units[0].len() as f64,
            structure_constants: ads.iter().map(columns).collect(),
            killing_form: columns(&span.killing_form()?),
            killing_signature: [positive, negative, zero],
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
            _ if solvable => "solvable, as the motions of the plane are: repeated brackets die out",
            _ => {
                "neither semisimple nor solvable: it joins a part like the rotations of space, or like stretches, to one like shifts"
            }
        })
    }
}
