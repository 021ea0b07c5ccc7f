//! Training's progress, on standard error.

use std::io::Write;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};

use crate::train::{Record, Trainer};

/// The time between plain lines, where standard error is not a terminal.
const LINE_INTERVAL: Duration = Duration::from_secs(15);

/// Tells the user of something that training got round. A closed pipe is no reason to stop.
pub(super) fn warn(message: std::fmt::Arguments) {
    let _ = writeln!(std::io::stderr(), "warning: {message}");
}

pub(super) struct Progress {
    bar: ProgressBar,
    batch: usize,
    steps: u64,
    first_step: u64,
    last_line: Instant,
    losses: String,
    r_bar: String,
}

impl Progress {
    pub fn new(trainer: &Trainer) -> Self {
        let (steps, first_step) = (trainer.schedule().steps, trainer.step());
        let style = ProgressStyle::with_template("{prefix} {wide_bar} {pos}/{len}\n{msg}")
            .expect("the template is valid");
        let bar = ProgressBar::new(steps)
            .with_position(first_step)
            .with_style(style)
            .with_finish(ProgressFinish::Abandon);
        Self {
            bar,
            batch: trainer.settings().batch,
            steps,
            first_step,
            last_line: Instant::now(),
            losses: String::new(),
            r_bar: String::new(),
        }
    }

    pub fn show(&mut self, records: &[Record]) {
        let Some(last) = records.last() else { return };
        let own: Vec<_> = records.iter().filter(|record| !record.g_hat).collect();
        if !own.is_empty() {
            let mean = |term: &str| {
                Some(
                    own.iter()
                        .map(|record| record.terms.get(term))
                        .sum::<Option<f32>>()?
                        / own.len() as f32,
                )
            };
            let shown = ["loss", "recon", "kl"]
                .into_iter()
                .filter_map(|term| Some(format!("{term} {:.1}, ", mean(term)?)));
            self.losses = shown.collect();
        }
        if let Some(diagnostic) = &last.diagnostic {
            self.r_bar = format!("R̄ {:.2}, ", diagnostic.r_bar_calibrated);
        }
        let rate = (last.step - self.first_step) as f64 / self.bar.elapsed().as_secs_f64();
        let left =
            Duration::try_from_secs_f64((self.steps - last.step) as f64 / rate).unwrap_or_default();
        let phase = format!("Phase {}", u8::from(last.phase));
        let status = format!(
            "{}{}{:.0} images/s, {} left",
            self.losses,
            self.r_bar,
            rate * self.batch as f64,
            HumanDuration(left)
        );

        if self.bar.is_hidden()
            && (self.last_line.elapsed() >= LINE_INTERVAL || last.step == self.steps)
        {
            self.last_line = Instant::now();
            // A closed pipe is no reason to stop training.
            let _ = writeln!(
                std::io::stderr(),
                "{phase}, step {}/{}: {status}",
                last.step,
                self.steps
            );
        }
        self.bar.set_prefix(phase);
        self.bar.set_message(status);
        self.bar.set_position(last.step);
    }
}
