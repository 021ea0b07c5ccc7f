//! `report.html`, which is one file that needs no network, and each of its figures as a file.
//!
//! [`Run::write_report`](crate::Run::write_report) is the short way for one run. [`write()`] takes
//! several, or a model of the caller's:
//!
//! ```no_run
//! use lievae::{Device, Run, data::DSprites, report};
//!
//! let (data, mut subjects) = (DSprites::new(), Vec::new());
//! for folder in ["runs/hinged", "runs/control"] {
//!     subjects.push(Run::open(folder)?.subject(&data, Device::default())?);
//! }
//! report::write(subjects, "paper".as_ref(), &report::Options::default())?;
//! # Ok::<(), lievae::Error>(())
//! ```

mod algebra;
mod comparison;
mod draw;
mod explorer;
mod findings;
mod html;
mod order;
mod page;
mod pairs;
mod paths;
mod phases;
mod pictures;
mod sample;
mod study;
mod uncertainty;

use std::path::{Path, PathBuf};

use crate::data::Dataset;
pub use crate::train::Curves;
use crate::{Error, Inference};
use page::Page;
use study::Study;

/// The name of the page.
pub const PAGE: &str = "report.html";
/// The name of the folder beside it that holds the figures.
pub const FIGURES: &str = "figures";

/// A model to report on.
pub struct Subject<'d> {
    /// What the page calls it.
    pub name: String,
    /// The model.
    pub model: Inference,
    /// The log of its training. It may be empty, or ahead of the model.
    pub curves: Curves,
    /// The images to measure and to show.
    pub data: &'d dyn Dataset,
}

/// What a report measures.
#[derive(Clone, Copy, Default)]
pub struct Options<'d> {
    /// How many images. The default is half of what a diagnosis takes, and at most one for every
    /// hundred that training has seen, but at least 16: a trial of a few steps gets a quick report.
    pub images: Option<usize>,
    /// Images that the uncertainty is asked to spot, besides corrupted copies of the first subject's.
    pub unfamiliar: Option<&'d dyn Dataset>,
}

/// Writes [`PAGE`] and [`FIGURES`] into a folder, and returns the page's path. The page compares the
/// subjects, if there are several, and then goes into the first. It holds no date, so equal
/// subjects give equal files. The figures of an earlier page there are removed, and no other file.
///
/// # Errors
/// [`Error::ImageShape`] unless the images have their model's shape; [`Error::Input`] if there is no
/// subject or no image; [`Error::Backend`] if the device fails; [`Error::File`] if a file cannot be
/// written. Any earlier page is then unchanged.
pub fn write(subjects: Vec<Subject>, folder: &Path, options: &Options) -> Result<PathBuf, Error> {
    let several = subjects.len() > 1;
    let mut subjects = subjects.into_iter();
    let first = subjects.next();
    let first = first.ok_or_else(|| Error::Input("there is no run to report on".into()))?;
    if let Some(images) = options.unfamiliar {
        first.model.expect_images(images, &[])?;
    }
    let (first, mut sample) = Study::new(first, options)?;
    let (mut studies, sample, mut page) = (vec![first], &mut sample, Page::default());
    let (title, heading) = if several {
        let (data, shown) = (
            sample.data,
            Vec::from_iter(
                sample
                    .indices
                    .iter()
                    .copied()
                    .take(pictures::RECONSTRUCTIONS),
            ),
        );
        let mut images = vec![comparison::reconstruct(sample, data, &shown)?];
        // Each other model, with all of its plans, is dropped before the next is measured.
        for subject in subjects {
            let (study, mut own) = Study::new(subject, options)?;
            images.push(comparison::reconstruct(&mut own, data, &shown)?);
            studies.push(study);
        }
        page.section("Comparison", |page| {
            comparison::section(page, &studies, &shown, images)
        })?;
        let title = format!("{} runs compared", studies.len());
        (title, "Run A in detail")
    } else {
        (studies[0].name.clone(), "What was found")
    };
    let study = &mut studies[0];
    study.detect(sample, options)?;
    page.section(heading, |_| Ok(findings::summary(study, sample)))?;

    let Study {
        history,
        diagnosis,
        detections,
        ..
    } = &*study;
    if let Some(Ok(found)) = diagnosis {
        page.section("Where order matters", |page| {
            Ok(explorer::section(page, sample, found)? + &pairs::section(page, found))
        })?;
        page.section("The two orders", |page| order::section(page, sample, found))?;
        page.section("Uncertainty of each image", |page| {
            uncertainty::section(page, sample, found, detections)
        })?;
        page.section("The learned algebra", |page| {
            Ok(algebra::section(page, found))
        })?;
        page.section("Loops", |page| paths::section(page, sample, found))?;
    }
    page.section("Training", |page| Ok(phases::section(page, history)))?;
    page.section("Reconstructions", |page| {
        pictures::reconstructions(page, sample)
    })?;
    page.section("Traversals", |page| pictures::traversals(page, sample))?;
    page.section("Samples", |page| pictures::prior(page, sample))?;
    page.section("Categories", |page| pictures::categories(page, sample))?;
    page.section("Audit", |_| Ok(findings::audit(study)))?;
    page.section("Settings", |_| findings::settings(study))?;
    page.write(&title, folder)
}
