//! The progress of a long job, on standard error.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// The time between plain lines, where standard error is not a terminal.
const LINE_SECONDS: u64 = 5;

pub(super) struct Progress {
    bar: ProgressBar,
    quiet: bool,
    lines: AtomicU64,
}

impl Progress {
    pub fn new(job: String, quiet: bool) -> Self {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left");
        let bar = match quiet {
            true => ProgressBar::hidden(),
            false => ProgressBar::no_length(),
        };
        let bar = bar
            .with_style(style.expect("the template is valid"))
            .with_message(job)
            .with_finish(ProgressFinish::AndClear);
        bar.tick();
        let lines = AtomicU64::new(0);
        Self { bar, quiet, lines }
    }

    pub fn start(&self, done: u64, total: u64) {
        self.bar.set_length(total);
        self.bar.set_position(done);
        self.bar.reset_eta();
    }

    pub fn advance(&self, by: usize) {
        self.bar.inc(by as u64);
        let due = self.bar.elapsed().as_secs() / LINE_SECONDS;
        if !self.quiet && self.bar.is_hidden() && self.lines.fetch_max(due, Ordering::Relaxed) < due
        {
            let percent = (100 * self.bar.position()).checked_div(self.bar.length().unwrap_or(0));
            let percent = percent.map_or(String::new(), |percent| format!(": {percent}%"));
            // A closed pipe is no reason to stop.
            let _ = writeln!(io::stderr(), "{}{percent}", self.bar.message());
        }
    }
}
