//! What a trainer does between steps: it measures and audits the pairs, keeps their running means,
//! chooses those of a screened hinge, and sets C.

use lievae_backend::Array;

use super::Trainer;
use crate::Error;
use crate::model::{Weights, stream};
use crate::pairs::{self, Audit, PairMeans, SCREENED};
use crate::train::{Calibration, Diagnostic, MEANS, Phase, State};

impl Trainer<'_> {
    /// Measures every pair, calibrates C if Phase 1 has ended, and keeps the state as good.
    pub(super) fn diagnose(&mut self, phase: Phase) -> Result<Diagnostic, Error> {
        let (mut state, settings) = (self.state()?, self.settings().clone());
        let (pairs, audit) = self.measure(&state.model.weights)?;

        let mut means = self.running_means()?.unwrap_or_else(|| pairs.clone());
        means.take_in(&pairs, settings.phase1_decay, &watched(&state, phase));
        for (name, values) in MEANS.into_iter().zip([&means.d, &means.delta]) {
            let values = Array::new(&[values.len()], values.clone());
            self.store_in(&mut state, name, values)?;
        }
        let count = pairs::hinge_pairs(&settings);
        let screened = count.map(|count| pairs::top(&means.d, count));
        if let Some(kept) = &screened {
            let all = settings.pairs().into_iter().zip(kept);
            let kept = Vec::from_iter(all.filter_map(|(pair, kept)| kept.then_some(pair)));
            self.store_in(&mut state, SCREENED, pairs::listed(&kept, kept.len()))?;
        }

        let c = self
            .calibration
            .unwrap_or_else(|| Calibration::new(&means, &settings));
        if self.step >= self.schedule.phase1_steps {
            self.calibration = Some(c);
        }
        self.good = State {
            calibration: self.calibration,
            doublings: self.doublings,
            ..state
        };
        Ok(Diagnostic {
            c: c.adapted,
            c_calibrated: c.calibrated,
            r_bar: pairs.r_bar(c.adapted, settings.epsilon),
            r_bar_calibrated: pairs.r_bar(c.calibrated, settings.epsilon),
            f_active: means.f_active(c.adapted),
            missed: screened.map(|kept| pairs::missed(means.violations(c.adapted), &kept)),
            audit,
            pairs,
        })
    }

    pub(super) fn adapt(&mut self) -> Result<(), Error> {
        if let (Some(means), Some(c)) = (self.running_means()?, &mut self.calibration) {
            c.adapt(&means, &self.good.model.settings);
        }
        Ok(())
    }

    /// A state that was made by hand has had no diagnostic to choose its pairs, and gets the first few.
    pub(super) fn screen_if_unscreened(&mut self) -> Result<(), Error> {
        match pairs::hinge_pairs(self.settings()) {
            Some(count) if !self.has(SCREENED) => {
                let first = pairs::listed(&self.settings().pairs(), count);
                self.store(SCREENED, &first)
            }
            _ => Ok(()),
        }
    }

    /// The means on the next step's batch, which the weights have not just been fitted to, once they
    /// have passed their audit.
    fn measure(&mut self, weights: &Weights) -> Result<(PairMeans, Audit), Error> {
        let (step, settings) = (self.step, &self.good.model.settings);
        self.feed.give(&mut self.session, step)?;
        let subject = (&*self.model, settings, self.good.model.image);
        let measurement =
            self.probe
                .measure(&mut self.session, subject, &mut self.doublings, step)?;
        let pairs = measurement.means();
        for (term, values) in [("d", &pairs.d), ("delta", &pairs.delta)] {
            if let Some(&value) = values.iter().find(|value| !value.is_finite()) {
                return Err(Error::diverged(step, term, value));
            }
        }
        let decoder = self.model.reference_decoder(weights)?;
        let audit = measurement.audit(&*decoder, stream("audit", settings.seed, step))?;
        audit.check(settings.audit_tolerance, self.precision, step)?;
        Ok((pairs, audit))
    }

    /// D̄ and Δ̄; `None` before the first diagnostic.
    fn running_means(&self) -> Result<Option<PairMeans>, Error> {
        if !self.has(MEANS[0]) {
            return Ok(None);
        }
        Ok(Some(PairMeans {
            d: self.session.get(MEANS[0])?.data,
            delta: self.session.get(MEANS[1])?.data,
        }))
    }

    /// Sets a state variable, both in the session and in a state that was taken from it.
    fn store_in(&mut self, state: &mut State, name: &str, value: Array) -> Result<(), Error> {
        self.store(name, &value)?;
        state.variables.insert(name.into(), value);
        Ok(())
    }
}

/// Whether each pair's running means are left to the diagnostics. In Phase 2 each step has kept up
/// those of the pairs that it decodes, and of no others.
fn watched(state: &State, phase: Phase) -> Vec<bool> {
    let hinged = state.variables.get(SCREENED);
    let watched = |(i, j): (usize, usize)| {
        let row = [i as f32, j as f32];
        phase == Phase::One || hinged.is_some_and(|all| !all.data.chunks(2).any(|r| r == row))
    };
    let pairs = state.model.settings.pairs();
    pairs.into_iter().map(watched).collect()
}
