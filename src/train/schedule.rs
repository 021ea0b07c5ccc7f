//! When things happen. Time is the number of steps done.

use serde::{Deserialize, Serialize};

use crate::Settings;

/// A phase of training. It is stored as its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "u8", try_from = "u8")]
pub enum Phase {
    /// The VAE learns, and the pairs are only watched.
    One = 1,
    /// The hinge trains the decoder to show where the generators fail to commute.
    Two = 2,
}

impl From<Phase> for u8 {
    fn from(phase: Phase) -> Self {
        phase as Self
    }
}

impl TryFrom<u8> for Phase {
    type Error = String;

    fn try_from(number: u8) -> Result<Self, String> {
        [Self::One, Self::Two]
            .into_iter()
            .find(|&phase| phase as u8 == number)
            .ok_or(format!("there is no phase {number}"))
    }
}

/// What a step consists of. Each stage has its own plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stage {
    pub phase: Phase,
    /// Whether the discrete code is being taught its clusters.
    pub clustering: bool,
}

/// The settings' epochs as steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    /// The length of the run.
    pub steps: u64,
    /// The length of Phase 1.
    pub phase1_steps: u64,
    diagnose_every: u64,
    epochs: u64,
    /// The last epoch of the run in which C is frozen.
    frozen_until: u64,
    /// The steps done when the clustering starts, and when it ends.
    clustering: [u64; 2],
    /// How long Phase 1 is to the settings that name steps of it. If it is shorter, they shrink.
    staged_steps: u64,
}

impl Schedule {
    /// The schedule for a data set with this many images.
    pub fn new(settings: &Settings, images: usize) -> Self {
        let epochs = settings.phase1_epochs + settings.phase2_epochs;
        let natural = || {
            scale(epochs, images as u64, settings.batch as u64)
                .max(settings.min_steps)
                .max(1)
        };
        let steps = settings.steps.unwrap_or_else(natural);
        let share = scale(steps, settings.phase1_epochs, epochs).max(1);
        let phase1_steps = settings.phase1_steps.unwrap_or(share).min(steps);
        let window = settings.cluster_window.unwrap_or_default();
        let turns = settings.beta_schedule.iter().map(|(step, _)| step);
        let named = turns.chain(&settings.latent_starts).chain(&window);
        let staged_steps = named.copied().fold(phase1_steps, u64::max);
        Self {
            steps,
            phase1_steps,
            clustering: window.map(|step| scale(step, phase1_steps, staged_steps)),
            staged_steps,
            diagnose_every: settings.diagnose_every.min(steps / 20).max(1),
            epochs,
            frozen_until: settings.phase1_epochs + settings.c_freeze_epochs,
        }
    }

    /// The phase of the step that follows `done` steps.
    pub(crate) fn phase_after(&self, done: u64) -> Phase {
        if done < self.phase1_steps {
            Phase::One
        } else {
            Phase::Two
        }
    }

    /// The step that `done` steps come to, for the settings that name steps of Phase 1.
    pub(crate) fn staged(&self, done: u64) -> f64 {
        done as f64 * (self.staged_steps as f64 / self.phase1_steps as f64)
    }

    /// The stage of the step that follows `done` steps.
    pub(super) fn stage_after(&self, done: u64) -> Stage {
        Stage {
            phase: self.phase_after(done),
            clustering: (self.clustering[0]..self.clustering[1]).contains(&done),
        }
    }

    /// Whether the pairs are measured once `done` steps are done.
    pub(crate) fn diagnoses_at(&self, done: u64) -> bool {
        done.is_multiple_of(self.diagnose_every) || done == self.phase1_steps || done == self.steps
    }

    /// How many times C adapts once `done` steps are done: once for each epoch after the freeze
    /// that the last step ended. Only in a very short run is that ever more than one.
    pub(crate) fn adaptations_at(&self, done: u64) -> u64 {
        let ended = |done| scale(done, self.epochs, self.steps).saturating_sub(self.frozen_until);
        ended(done) - ended(done.saturating_sub(1))
    }
}

/// ⌊value · numerator / denominator⌋.
fn scale(value: u64, numerator: u64, denominator: u64) -> u64 {
    (u128::from(value) * u128::from(numerator) / u128::from(denominator)) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shapes(steps: Option<u64>, images: usize) -> Schedule {
        let mut settings = Settings::preset("3dshapes").unwrap();
        settings.steps = steps;
        Schedule::new(&settings, images)
    }

    #[test]
    fn the_papers_schedule_counts_epochs_of_the_data() {
        let schedule = shapes(None, 480_000);
        assert_eq!(
            (schedule.steps, schedule.phase1_steps),
            (130 * 1875, 41 * 1875)
        );
        assert_eq!(
            [76_874, 76_875].map(|done| schedule.phase_after(done)),
            [Phase::One, Phase::Two]
        );
        assert_eq!(
            [199, 200, 76_875, 243_750].map(|done| schedule.diagnoses_at(done)),
            [false, true, true, true]
        );
        let first = (1..).find(|&done| schedule.adaptations_at(done) > 0);
        assert_eq!(first, Some(52 * 1875));
    }

    #[test]
    fn a_shrunk_schedule_keeps_its_proportions() {
        let schedule = shapes(Some(1300), 480_000);
        assert_eq!((schedule.phase1_steps, schedule.diagnose_every), (410, 65));
        for steps in [1, 7, 1300] {
            let schedule = shapes(Some(steps), 480_000);
            assert_eq!(
                (1..=steps)
                    .map(|done| schedule.adaptations_at(done))
                    .sum::<u64>(),
                89 - 10
            );
        }
    }

    #[test]
    fn a_small_data_set_still_gets_enough_steps() {
        assert_eq!(
            shapes(None, 258).steps,
            Settings::preset("3dshapes").unwrap().min_steps
        );
    }
}
