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
        section(
            "Reconstructions",
            &drawn(pictures::reconstructions(&mut sample))?,
        ),
        section("Traversals", &drawn(pictures::traversals(&mut sample))?),
        section("Categories", &drawn(pictures::categories(&mut sample))?),
        section("Audit", &findings::audit(&history)),
        section("Settings", &settings(model)?),
    ];
    Ok(html::document(
        &format!("lievae report: {}", model.settings.preset),
        &sections.concat(),
    ))
}

/// A model close to divergence may refuse its own latents, and its curves are then needed most.
fn drawn(pictures: Result<String, Error>) -> Result<String, Error> {
    match pictures {
        Err(Error::Input(cause)) => {
            Ok(format!("<p>These cannot be drawn: {}.</p>", escape(&cause)))
        }
        other => other,
    }
}

fn settings(model: &Trained) -> Result<String, Error> {
    Ok(format!(
        "<p>Saved as a file, these lines repeat the run: <code>lievae train --config FILE --out RUN</code></p>\n<pre>{}</pre>",
        escape(&model.settings.to_toml()?)
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::DSprites;
    use crate::train::State;
    use crate::{Settings, model};

    #[test]
    fn latents_that_cannot_be_decoded_cost_only_their_pictures() {
        let settings = Settings {
            init_scale: 1e9,
            conv_widths: Some(vec![4, 4]),
            hidden: 8,
            ..Settings::preset("dsprites").unwrap()
        };
        let data = DSprites::new();
        let state = State::new(&settings, &*model::named(&settings, data.shape()), &data).unwrap();
        let page = page(&state.model, &[], &data, Device::default()).unwrap();
        assert_eq!(page.matches("cannot be drawn").count(), 3);
        assert!(page.contains("<h2>Settings</h2>"));
    }
}
