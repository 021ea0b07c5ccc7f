//! Holds a few live samples of G, D, Δ and U to the reference.

use lievae_backend::Precision;
use lievae_reference::nalgebra::DMatrix;
use lievae_reference::{self as reference, Decoder};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::matrix;
use crate::Error;

pub(crate) const SAMPLES: usize = 5;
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
    /// The median sample of U, where it is measured. Training does not measure it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub u: Option<f64>,
}

/// What the back end was given, and what it made of that.
pub(crate) struct Sample {
    pub pair: (usize, usize),
    pub t: Vec<f32>,
    pub state: Vec<f32>,
    pub group: Vec<f32>,
    pub d: f32,
    pub delta: f32,
    /// e_s, and U at G·e_s.
    pub u: Option<(Vec<f32>, f32)>,
}

impl Audit {
    /// `gain` is the decoder's usual response to a matrix of norm 1, or zero if that is not known.
    /// Where the decoder is blind to a move, its response is rounding of that size.
    pub(crate) fn of(
        samples: &[Sample],
        generators: &[DMatrix<f64>],
        decoder: &(dyn Decoder + Sync),
        gain: f64,
    ) -> Result<Self, Error> {
        let errors = samples
            .par_iter()
            .map(|sample| sample.errors(generators, decoder, gain))
            .collect::<Result<Vec<_>, _>>()?;
        let ranked = |term: fn(&Self) -> f64, rank: usize| {
            // `abs` clears the sign of a NaN, which then ranks above every number.
            let mut errors: Vec<_> = errors.iter().map(|errors| term(errors).abs()).collect();
            errors.sort_by(f64::total_cmp);
            errors[rank]
        };
        let (worst, median) = (samples.len() - 1, samples.len() / 2);
        Ok(Self {
            g: ranked(|e| e.g, worst),
            d: ranked(|e| e.d, worst),
            delta: ranked(|e| e.delta, median),
            u: errors[0].u.map(|_| ranked(|e| e.u.unwrap_or(0.0), median)),
        })
    }

    /// Each term that was audited, by its symbol.
    pub(crate) fn terms(&self) -> impl Iterator<Item = (&'static str, f64)> + use<> {
        [("G", self.g), ("D", self.d), ("Δ", self.delta)]
            .into_iter()
            .chain(self.u.map(|u| ("U", u)))
    }

    /// The tolerance of Δ and U. They go through the decoder's layers, so it grows as the root of
    /// its rounding error: it keeps the same share of digits.
    pub(crate) fn decoded_tolerance(tolerance: f64, precision: Precision) -> f64 {
        tolerance * (precision.epsilon() / Precision::F32.epsilon()).sqrt()
    }

    /// Fails if any error is above its tolerance, or NaN.
    pub(crate) fn check(
        &self,
        tolerance: f64,
        precision: Precision,
        step: u64,
    ) -> Result<(), Error> {
        let decoded = Self::decoded_tolerance(tolerance, precision);
        let tolerances = [tolerance, tolerance, decoded, decoded];
        for ((term, disagreement), tolerance) in self.terms().zip(tolerances) {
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

impl Sample {
    fn errors(
        &self,
        generators: &[DMatrix<f64>],
        decoder: &dyn Decoder,
        gain: f64,
    ) -> Result<Audit, reference::Error> {
        let n = generators[0].nrows();
        let t: Vec<f64> = self.t.iter().map(|&t| t.into()).collect();
        let [x, y] = [self.pair.0, self.pair.1].map(|k| &generators[k] * t[k]);
        let size =
            |a: &DMatrix<f64>| Ok::<_, reference::Error>(a.norm().max(reference::expm1(a)?.norm()));
        let floor = CANCELLATION * size(&x)? * size(&y)?;

        let group = reference::group_element(generators, &t)?;
        let d = reference::bch_deviation(&x, &y)?;
        let state = matrix(n, &self.state);
        let delta = reference::decoded_order_swap(decoder, &x, &y, &state)?;
        // Δ follows the swap, so its floor is the swap's, times the decoder's gain.
        let swap = reference::order_swap(&x, &y)?.norm();
        let delta_floor = if swap > 0.0 {
            delta * floor / swap + CANCELLATION * gain * (swap + floor)
        } else {
            f64::INFINITY
        };
        let u = self.u.as_ref().map(|(origin, found)| {
            let (origin, sides) = (matrix(n, origin), [self.pair.0, self.pair.1]);
            let exact = uncertainty(decoder, generators, &t, &origin, sides)?;
            let speed = sides.map(|k| generators[k].norm()).into_iter().sum::<f64>();
            Ok::<_, reference::Error>(relative(*found, exact, CANCELLATION * gain * speed))
        });
        Ok(Audit {
            g: (matrix(n, &self.group) - &group).norm() / group.norm().max(1.0),
            d: relative(self.d, d, floor),
            delta: relative(self.delta, delta, delta_floor),
            u: u.transpose()?,
        })
    }
}

/// U of one pair. It takes two derivatives of the decoder, where the whole metric would take d.
fn uncertainty(
    decoder: &dyn Decoder,
    generators: &[DMatrix<f64>],
    t: &[f64],
    origin: &DMatrix<f64>,
    sides: [usize; 2],
) -> Result<f64, reference::Error> {
    let state = reference::group_element(generators, t)? * origin;
    let velocities = reference::state_jacobian_by_t(generators, t, origin)?;
    let [first, second] = sides.map(|k| {
        let (rows, columns) = state.shape();
        let velocity = DMatrix::from_row_slice(rows, columns, velocities.column(k).as_slice());
        decoder.jvp(&state, &velocity)
    });
    let metric = reference::jacobian_metric(&DMatrix::from_columns(&[first?, second?]))?;
    reference::pair_uncertainty(&metric, 0, 1)
}

fn relative(found: f32, exact: f64, floor: f64) -> f64 {
    // A norm is the root of a sum of squares, and below this their digits underflow in f32.
    let smallest = f64::from(f32::MIN_POSITIVE / f32::EPSILON).sqrt();
    (f64::from(found) - exact).abs() / (exact + floor + smallest)
}
