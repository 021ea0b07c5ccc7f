//! The constant C that relates the decoder's order swap Δ to the BCH deviation D.

use serde::{Deserialize, Serialize};

use super::{Record, Schedule};
use crate::pairs::PairMeans;
use crate::{Settings, Trained};

/// C, as calibrated at the end of Phase 1 and as adapted since.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    /// Its value at the end of Phase 1.
    pub calibrated: f64,
    /// The value that the hinge uses.
    pub adapted: f64,
}

impl Calibration {
    /// A percentile of Δ̄ / (D̄ + ε) over the pairs, linearly interpolated, and clipped (Eq 6, 7).
    pub fn new(means: &PairMeans, settings: &Settings) -> Self {
        let mut ratios: Vec<_> = means.ratios(1.0, settings.epsilon).collect();
        ratios.sort_by(f64::total_cmp);
        let rank = settings.percentile / 100.0 * (ratios.len() - 1) as f64;
        let (below, above) = (ratios[rank.floor() as usize], ratios[rank.ceil() as usize]);
        let c = (below + (above - below) * rank.fract()).clamp(settings.c_min, settings.c_max);
        Self {
            calibrated: c,
            adapted: c,
        }
    }

    /// C in the last diagnostic that a model had reached, if that had finished Phase 1.
    pub(crate) fn logged(model: &Trained, records: &[Record]) -> Option<Self> {
        let steps = Schedule::new(&model.settings, model.images).phase1_steps..=model.step;
        let reached = records.iter().filter(|record| steps.contains(&record.step));
        let last = reached
            .rev()
            .find_map(|record| record.diagnostic.as_ref())?;
        Some(Self {
            calibrated: last.c_calibrated,
            adapted: last.c,
        })
    }

    /// Moves C so that the share of active hinges nears its target (Eq 8).
    pub fn adapt(&mut self, means: &PairMeans, settings: &Settings) {
        let factor = (settings.c_rate * (settings.f_target - means.f_active(self.adapted))).exp();
        self.adapted = (self.adapted * factor).clamp(settings.c_min, settings.c_max);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Pairs whose ratios Δ̄ / D̄ are 5, 1, 4, 2 and 3.
    fn example() -> (PairMeans, Settings) {
        let means = PairMeans {
            d: vec![2.0; 5],
            delta: vec![10.0, 2.0, 8.0, 4.0, 6.0],
        };
        (
            means,
            Settings {
                epsilon: 0.0,
                ..Settings::preset("3dshapes").unwrap()
            },
        )
    }

    #[test]
    fn c_is_the_interpolated_percentile_within_its_bounds() {
        let (means, settings) = example();
        let c = |settings| Calibration::new(&means, &settings).calibrated;
        assert!((c(settings.clone()) - 4.6).abs() < 1e-14);
        assert_eq!(
            c(Settings {
                percentile: 100.0,
                ..settings.clone()
            }),
            5.0
        );
        assert_eq!(
            c(Settings {
                c_max: 4.0,
                ..settings.clone()
            }),
            4.0
        );
        assert_eq!(
            c(Settings {
                c_min: 7.0,
                ..settings
            }),
            7.0
        );
    }

    #[test]
    fn c_falls_when_too_many_hinges_are_active_and_rises_when_too_few() {
        let (means, settings) = example();
        for (start, active) in [(4.5, 0.8), (1.5, 0.2)] {
            let mut c = Calibration {
                calibrated: 9.0,
                adapted: start,
            };
            c.adapt(&means, &settings);
            assert!((c.adapted / start - f64::exp(0.05 * (0.5 - active))).abs() < 1e-14);
            assert_eq!(c.calibrated, 9.0);
        }
    }
}
