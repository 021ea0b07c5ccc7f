//! Holds a few live samples of G, D and Δ to the reference.

use lievae_backend::Precision;
use lievae_backend::noise::Stream;
use lievae_reference::nalgebra::DMatrix;
use lievae_reference::{self as reference, Decoder};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::probe::Measurement;
use crate::Error;

const SAMPLES: u32 = 5;
/// Nearly commuting X and Y leave D and Δ as small differences of products of size ‖X‖‖Y‖, and no
/// f32 arithmetic knows them better than those. So an error is taken relative to the value plus
/// this share of that size: at the default tolerance, about 60 roundings of it.
const CANCELLATION: f64 = 0.01;

/// How far the back end was from the reference, as relative errors.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Audit {
    /// The worst sample of G.
    pub g: f64,
    /// The worst sample of D.
    pub d: f64,
    /// The median sample of Δ. The worst would not do: now and then a ReLU's input is zero within
    /// rounding, and f32 and f64 then rightly differ on whether a tiny difference passes it.
    pub delta: f64,
}

/// What the back end was given, and what it made of that.
pub(crate) struct Sample<'a> {
    pub pair: (usize, usize),
    pub t: &'a [f32],
    pub state: &'a [f32],
    pub group: &'a [f32],
    pub d: f32,
    pub delta: f32,
}

impl Audit {
    pub(crate) fn of(
        measurement: &Measurement,
        decoder: &(dyn Decoder + Sync),
        choices: Stream,
    ) -> Result<Self, Error> {
        let generators = &measurement.generators;
        let generators: Vec<_> = (0..generators.shape[0])
            .map(|j| matrix(generators.shape[1], generators.row(j)))
            .collect();
        let check = |index| {
            let [pair, row, ..] = choices.bits(index);
            measurement.sample(pair, row).errors(&generators, decoder)
        };
        let errors = (0..SAMPLES)
            .into_par_iter()
            .map(check)
            .collect::<Result<Vec<_>, _>>()?;
        let ranked = |term: fn(&Self) -> f64, rank: u32| {
            // `abs` clears the sign of a NaN, which then ranks above every number.
            let mut errors: Vec<_> = errors.iter().map(|errors| term(errors).abs()).collect();
            errors.sort_by(f64::total_cmp);
            errors[rank as usize]
        };
        Ok(Self {
            g: ranked(|e| e.g, SAMPLES - 1),
            d: ranked(|e| e.d, SAMPLES - 1),
            delta: ranked(|e| e.delta, SAMPLES / 2),
        })
    }

    /// Fails if any error is above the tolerance, or NaN. Δ alone goes through the decoder's layers,
    /// so its tolerance grows as the root of their rounding error: it keeps the same share of digits.
    pub(crate) fn check(
        &self,
        tolerance: f64,
        precision: Precision,
        step: u64,
    ) -> Result<(), Error> {
        let decoded = tolerance * (precision.epsilon() / Precision::F32.epsilon()).sqrt();
        for (term, disagreement, tolerance) in [
            ("G", self.g, tolerance),
            ("D", self.d, tolerance),
            ("Δ", self.delta, decoded),
        ] {
            if disagreement > tolerance || disagreement.is_nan() {
                return Err(Error::Drifted {
                    step,
                    term,
                    disagreement,
                    tolerance,
                });
            }
        }
        Ok(())
    }
}

impl Sample<'_> {
    fn errors(
        &self,
        generators: &[DMatrix<f64>],
        decoder: &dyn Decoder,
    ) -> Result<Audit, reference::Error> {
        let n = generators[0].nrows();
        let t: Vec<f64> = self.t.iter().map(|&t| t.into()).collect();
        let [x, y] = [self.pair.0, self.pair.1].map(|k| &generators[k] * t[k]);
        let size =
            |a: &DMatrix<f64>| Ok::<_, reference::Error>(a.norm().max(reference::expm1(a)?.norm()));
        let floor = CANCELLATION * size(&x)? * size(&y)?;

        let group = reference::group_element(generators, &t)?;
        let d = reference::bch_deviation(&x, &y)?;
        let state = matrix(n, self.state);
        let delta = reference::decoded_order_swap(decoder, &x, &y, &state)?;
        // Δ follows the swap, so its floor is the swap's, times the decoder's gain.
        let swap = reference::order_swap(&x, &y)?.norm();
        let delta_floor = if swap > 0.0 {
            delta * floor / swap
        } else {
            f64::INFINITY
        };
        Ok(Audit {
            g: (matrix(n, self.group) - &group).norm() / group.norm().max(1.0),
            d: relative(self.d, d, floor),
            delta: relative(self.delta, delta, delta_floor),
        })
    }
}

fn relative(found: f32, exact: f64, floor: f64) -> f64 {
    // A norm is the root of a sum of squares, and below this their digits underflow in f32.
    let smallest = f64::from(f32::MIN_POSITIVE / f32::EPSILON).sqrt();
    (f64::from(found) - exact).abs() / (exact + floor + smallest)
}

fn matrix(rows: usize, row_major: &[f32]) -> DMatrix<f64> {
    DMatrix::from_row_slice(rows, row_major.len() / rows, row_major).cast()
}
