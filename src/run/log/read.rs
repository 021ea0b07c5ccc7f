//! Reading the log a block at a time, past whatever a kill or a crash has left in it.

use std::fs::File;
use std::io::{BufRead, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use rayon::prelude::*;

use super::{FORMAT, Line};
use crate::Error;
use crate::run::files::{if_present, write_atomically};

/// The bytes that are parsed at once.
const BLOCK: usize = 1 << 20;

/// Hands `visit` each line from byte `start` on that is whole and in order, with its text and the
/// place of its end. A missing log is an empty one.
pub(in crate::run) fn each_line(
    path: &Path,
    mut start: u64,
    mut visit: impl FnMut(Line, &[u8], u64) -> Result<(), Error>,
) -> Result<(), Error> {
    let Some(mut file) = if_present(File::open(path)).map_err(Error::at(path))? else {
        return Ok(());
    };
    file.seek(SeekFrom::Start(start)).map_err(Error::at(path))?;
    let (mut block, mut last) = (Vec::new(), 0);
    loop {
        let mut more = (&file).take(BLOCK.max(block.len()) as u64);
        let ended = more.read_to_end(&mut block).map_err(Error::at(path))? == 0;
        let lines = parse(&block).map_err(|format| {
            Error::at(path)(format!(
                "a line has format {format}, and this version reads up to {FORMAT}"
            ))
        })?;
        let (mut lines, mut done) = (lines.into_iter().peekable(), 0);
        while let Some((place, line)) = lines.next() {
            let next = lines.peek().map(|(_, next)| next.step);
            if next.is_none() && !ended {
                done = place.start;
                break;
            }
            // A step may skip ahead, over lost lines, only if the next line bears it out.
            let borne_out = next.is_none_or(|next| next > line.step);
            if line.step > last && (line.step == last + 1 || borne_out) {
                last = line.step;
                visit(line, &block[place.clone()], start + place.end as u64)?;
            }
        }
        if ended {
            return Ok(());
        }
        drop(lines);
        block.drain(..done);
        start += done as u64;
    }
}

/// The whole lines, with their places. The error is a format that is too new.
fn parse(block: &[u8]) -> Result<Vec<(Range<usize>, Line<'_>)>, u32> {
    let (mut rest, mut places, mut end) = (block, Vec::new(), 0);
    while let Ok(length @ 1..) = rest.skip_until(b'\n') {
        places.push(end..end + length);
        end += length;
    }
    let each = places.par_iter();
    let lines = each.map(|place| Line::parse(&block[place.clone()]));
    let lines = places.iter().cloned().zip(lines.collect::<Vec<_>>());
    let whole = lines.filter_map(|(place, line)| Some(line.transpose()?.map(|line| (place, line))));
    whole.collect()
}

/// Makes `to` a log of the good lines of `from`, up to a step.
pub(in crate::run) fn copy_until(from: &Path, step: u64, to: &Path) -> Result<(), Error> {
    write_atomically(to, |file| {
        let mut file = BufWriter::new(file);
        each_line(from, 0, |line, text, _| match line.step <= step {
            true => file.write_all(text).map_err(Error::at(to)),
            false => Ok(()),
        })?;
        file.flush().map_err(Error::at(to))
    })
}

/// Which steps a log has, and where.
pub(in crate::run) struct Index {
    /// Each good line's step, and the place of its end.
    lines: Vec<(u64, u64)>,
    /// How many of them come before any damage.
    unbroken: usize,
}

impl Index {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let (mut lines, mut unbroken, mut length) = (Vec::new(), 0, 0);
        each_line(path, 0, |line, text, end| {
            length += text.len() as u64;
            unbroken += usize::from(length == end);
            lines.push((line.step, end));
            Ok(())
        })?;
        Ok(Self { lines, unbroken })
    }

    /// Whether it has the line of this step, as the log of a checkpoint at that step should.
    pub fn reaches(&self, step: u64) -> bool {
        step == 0
            || self
                .lines
                .binary_search_by_key(&step, |line| line.0)
                .is_ok()
    }

    /// The number of good lines up to a step.
    pub(super) fn count_until(&self, step: u64) -> usize {
        self.lines.partition_point(|line| line.0 <= step)
    }

    /// The length of the log up to a step, unless there is damage among those lines.
    pub(super) fn length_until(&self, step: u64) -> Option<u64> {
        let before = self.lines[..self.unbroken].get(..self.count_until(step))?;
        Some(before.last().map_or(0, |line| line.1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The steps that are read from a log, whose texts must end at the places given.
    fn steps(log: &str, start: u64) -> Vec<u64> {
        let (file, mut steps) = (tempfile::NamedTempFile::new().unwrap(), Vec::new());
        std::fs::write(&file, log).unwrap();
        let visit = |line: Line, text: &[u8], end: u64| {
            assert!(log.as_bytes()[..end as usize].ends_with(text));
            steps.push(line.step);
            Ok(())
        };
        each_line(file.path(), start, visit).unwrap();
        steps
    }

    fn line(step: u64) -> String {
        format!("{{\"step\":{step},\"phase\":1,\"g_hat\":false,\"loss\":1}}\n")
    }

    #[test]
    fn a_line_is_judged_by_the_next_wherever_a_block_ends() {
        let lines = [1, 2, 9, 3, 7, 8].map(line).concat();
        for padding in (BLOCK - lines.len()..=BLOCK).step_by(11) {
            let log = format!("{}\n{lines}{{\"step\":9", " ".repeat(padding));
            assert_eq!(steps(&log, 0), [1, 2, 3, 7, 8], "{padding}");
        }
    }

    #[test]
    fn lines_are_found_after_damage_of_any_length_and_from_any_start() {
        let log = [line(1), "\0".repeat(5 * BLOCK), line(2), line(3), line(4)].concat();
        assert_eq!(steps(&log, 0), [1, 3, 4]);
        assert_eq!(steps(&log, 5), [3, 4]);
    }
}
