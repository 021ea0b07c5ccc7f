//! All that a report or a summary needs of a log.

use std::fs;
use std::path::Path;

use super::log::each_line;
use crate::Error;
use crate::train::{Diagnostic, Phase, Record};

/// The bytes at the end of a log that are tried first, and the factor by which that grows.
const END: [u64; 2] = [1 << 20, 8];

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
    /// Those of a log from byte `start` on, and up to a step.
    pub(super) fn read(path: &Path, start: u64, until: u64) -> Result<Self, Error> {
        let mut curves = Self::default();
        each_line(path, start, |line, _, _| {
            if line.step <= until {
                curves.add(line.step, line.phase, line.g_hat, line.term("recon"));
                if line.diagnostic.is_some() {
                    curves.measured.push(line.into());
                }
            }
            Ok(())
        })?;
        Ok(curves)
    }

    /// Those of as much of a log's end as is `enough`, or else of all of it.
    pub(super) fn read_end(path: &Path, enough: impl Fn(&Self) -> bool) -> Result<Self, Error> {
        let (length, mut bytes) = (fs::metadata(path).map_or(0, |log| log.len()), END[0]);
        loop {
            let curves = Self::read(path, length.saturating_sub(bytes), u64::MAX)?;
            if bytes >= length || enough(&curves) {
                return Ok(curves);
            }
            bytes *= END[1];
        }
    }

    fn add(&mut self, step: u64, phase: Phase, g_hat: bool, recon: Option<f32>) {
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
