//! All that a report or a summary needs of a log.

use super::{Diagnostic, Phase, Record};

/// A log as a report draws it: the reconstruction loss and the diagnostics. It takes a small part of
/// the memory of its [`Record`]s, and can be collected from them.
#[derive(Clone, Debug, Default)]
pub struct Curves {
    /// The number of steps that it has, and the last of them with its phase.
    pub(crate) count: usize,
    pub(crate) last: Option<(u64, Phase)>,
    /// `recon` at each step on which Ĝ did not stand in for G.
    pub(crate) recon: Vec<(u64, f32)>,
    /// The steps that have a diagnostic.
    pub(crate) measured: Vec<Record>,
}

impl Curves {
    pub(crate) fn add(&mut self, step: u64, phase: Phase, g_hat: bool, recon: Option<f32>) {
        (self.count, self.last) = (self.count + 1, Some((step, phase)));
        (self.recon).extend(recon.filter(|_| !g_hat).map(|recon| (step, recon)));
    }

    /// The last step, or 0.
    pub(crate) fn steps(&self) -> u64 {
        self.last.map_or(0, |(step, _)| step)
    }

    /// Each diagnostic, with its step.
    pub(crate) fn diagnostics(&self) -> impl DoubleEndedIterator<Item = (u64, &Diagnostic)> {
        let each = self.measured.iter();
        each.filter_map(|record| Some((record.step, record.diagnostic.as_ref()?)))
    }
}

impl FromIterator<Record> for Curves {
    fn from_iter<I: IntoIterator<Item = Record>>(records: I) -> Self {
        let mut curves = Self::default();
        for record in records {
            let recon = record.terms.get("recon").copied();
            curves.add(record.step, record.phase, record.g_hat, recon);
            if record.diagnostic.is_some() {
                curves.measured.push(record);
            }
        }
        curves
    }
}
