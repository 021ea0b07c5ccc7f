//! Reads the curves of a log, or of its end, without holding its records.

use std::fs;
use std::path::Path;

use super::log::each_line;
use crate::Error;
use crate::train::Curves;

/// The bytes at the end of a log that are tried first, and the factor by which that grows.
const END: [u64; 2] = [1 << 20, 8];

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
}
