//! `report.html`: one file that needs no network and no script.
//!
//! Each section is a function from the run to HTML, and [`page`] lists them.

mod chart;
mod findings;
mod html;
mod phases;
mod pictures;
mod sample;
mod tile;

use lievae_backend::Device;

use crate::data::Dataset;
use crate::train::{Diagnostic, Record, Schedule};
use crate::{Error, Trained};
use html::{escape, section};
use sample::Sample;

/// A run as far as it has got. Its log may be ahead of its model, which is saved only now and then.
struct History<'a> {
    model: &'a Trained,
    records: &'a [Record],
    schedule: Schedule,
}

impl History<'_> {
    /// The number of steps in the log.
    fn steps(&self) -> u64 {
        self.records.last().map_or(0, |record| record.step)
    }

    /// Each diagnostic, with its step.
    fn diagnostics(&self) -> impl DoubleEndedIterator<Item = (u64, &Diagnostic)> {
        self.records
            .iter()
            .filter_map(|record| Some((record.step, record.diagnostic.as_ref()?)))
    }

    /// C as calibrated, once Phase 1 has ended.
    fn calibrated_c(&self) -> Option<f64> {
        let (step, last) = self.diagnostics().next_back()?;
        (step >= self.schedule.phase1_steps).then_some(last.c_calibrated)
    }
}

/// The page of a run, with pictures of `data`. It holds no date and no folder name, so equal runs
/// give equal pages.
pub(crate) fn page(
    model: &Trained,
    records: &[Record],
    data: &dyn Dataset,
    device: Device,
) -> Result<String, Error> {
    let history = History {
        model,
        records,
        schedule: Schedule::new(&model.settings, model.images),
    };
    let mut sample = Sample::draw(model, data, device)?;
    let sections = [
        section("Summary", &findings::summary(&history, &sample)),
        section("The two phases", &phases::panels(&history)),
        section("Reconstructions", &pictures::reconstructions(&mut sample)?),
        section("Traversals", &pictures::traversals(&mut sample)?),
        section("Categories", &pictures::categories(&mut sample)?),
        section("Audit", &findings::audit(&history)),
        section("Settings", &settings(model)?),
    ];
    Ok(html::document(
        &format!("lievae report: {}", model.settings.preset),
        &sections.concat(),
    ))
}

fn settings(model: &Trained) -> Result<String, Error> {
    Ok(format!(
        "<p>Saved as a file, these lines repeat the run: <code>lievae train --config FILE --out RUN</code></p>\n<pre>{}</pre>",
        escape(&model.settings.to_toml()?)
    ))
}
