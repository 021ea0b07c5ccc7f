//! Several runs, side by side. Figures call them A, B, C and so on.

use std::collections::BTreeSet;

use super::draw::{Canvas, Line, Pen, Row, Scale, Sheet};
use super::html::{escape, table};
use super::page::{Figure, Page, excused};
use super::pairs::heat_map;
use super::phases;
use super::pictures::{image_heads, reconstruction_rows};
use super::sample::{Reconstructions, Sample};
use super::study::Study;
use crate::data::Dataset;
use crate::diagnostics::{Class, Diagnosis};
use crate::export::Table;
use crate::words::{number, with_error};
use crate::{Error, Summary};

/// A legend shows this many of the last letters of a name.
const LETTERS: usize = 22;

/// A, B, … Z, AA, AB, …
fn letter(place: usize) -> String {
    let lead = if place < 26 {
        String::new()
    } else {
        letter(place / 26 - 1)
    };
    format!("{lead}{}", char::from(b'A' + (place % 26) as u8))
}

fn label(place: usize, study: &Study) -> String {
    let cut = study.name.chars().count().saturating_sub(LETTERS);
    let end: String = study.name.chars().skip(cut).collect();
    format!("{}: {}{end}", letter(place), if cut > 0 { "…" } else { "" })
}

fn recon(study: &Study) -> Option<f64> {
    Summary::new(&study.history.model, &study.history.curves).recon
}

/// `images` has each run's reconstructions of the first run's images `shown`.
pub fn section(
    page: &mut Page,
    studies: &[Study],
    shown: &[usize],
    images: Vec<Option<Reconstructions>>,
) -> Result<String, Error> {
    let mut html = format!("<p>{}</p>\n", verdict(studies));
    html += &measures(page, studies)?;
    html += &curves(page, studies);
    html += &swaps(page, studies);
    Ok(html + &reconstructions(page, studies, shown, images))
}

fn verdict(studies: &[Study]) -> String {
    let extremes = |what: &str, value: &dyn Fn(&Study) -> Option<f64>| {
        let each = studies.iter().enumerate();
        let mut values: Vec<_> = each
            .filter_map(|(k, study)| Some((value(study)?, k)))
            .collect();
        values.sort_by(|a, b| a.0.total_cmp(&b.0));
        let [low, .., high] = values[..] else {
            return None;
        };
        let [low, high] = [low, high].map(|(value, k)| {
            format!(
                "{} in <strong>{}</strong> ({})",
                number(value),
                escape(&studies[k].name),
                letter(k)
            )
        });
        Some(format!("{what} goes from {low} to {high}. "))
    };
    let first = &studies[0].history.model;
    let alike = studies
        .iter()
        .map(|study| &study.history.model)
        .all(|model| {
            (&model.data, model.image, model.settings.likelihood)
                == (&first.data, first.image, first.settings.likelihood)
        });
    let r_bar = |study: &Study| Some(study.found()?.r_bar_calibrated);
    let sentences = [
        extremes("R̄ at each run's own calibrated C", &r_bar),
        extremes("The reconstruction loss", &recon).filter(|_| alike),
        (!alike).then(|| "The runs differ in their data or their likelihood, so their losses cannot be compared. ".into()),
    ];
    sentences.into_iter().flatten().collect::<String>()
        + "The errors below are over images, and say nothing of how far another seed would land."
}

/// A row for each measure, and for each setting in which the runs differ.
fn measures(page: &mut Page, studies: &[Study]) -> Result<String, Error> {
    let row = |name: &str, cell: &dyn Fn(&Study) -> Option<String>| {
        let cells = studies
            .iter()
            .map(|study| cell(study).unwrap_or_else(|| "–".into()));
        [name.into()]
            .into_iter()
            .chain(cells)
            .collect::<Vec<String>>()
    };
    let found = |name: &str, cell: &dyn Fn(&Diagnosis) -> String| {
        row(name, &|study| study.found().map(cell))
    };
    let mut rows = vec![
        [String::new()]
            .into_iter()
            .chain((0..studies.len()).map(letter))
            .collect(),
        row("run", &|study| Some(study.name.clone())),
        row("training data", &|study| {
            Some(study.history.model.data.clone())
        }),
        row("steps done", &|study| {
            Some(format!(
                "{} of {}",
                study.history.model.step, study.history.schedule.steps
            ))
        }),
        row("reconstruction loss", &|study| recon(study).map(number)),
        row("active latents", &|study| {
            let latents = &study.latents;
            Some(format!(
                "{} of {}",
                latents.iter().filter(|l| !l.collapsed).count(),
                latents.len()
            ))
        }),
        found("images diagnosed", &|found| {
            format!("{}: {}", found.images, found.data)
        }),
        found("calibrated C", &|found| {
            number(found.c_calibrated)
                + if found.c_provisional {
                    " (provisional)"
                } else {
                    ""
                }
        }),
        found("R̄ at the calibrated C", &|found| {
            with_error(found.r_bar_calibrated, found.r_bar_calibrated_se)
        }),
        found("adapted C", &|found| number(found.c)),
        found("R̄ at the adapted C", &|found| {
            with_error(found.r_bar, found.r_bar_se)
        }),
    ];
    rows.extend(Class::ALL.map(|class| {
        let active = |found: &Diagnosis| {
            let pairs = found.pairs.iter().filter(|pair| !pair.collapsed);
            pairs.filter(|pair| pair.class == class).count().to_string()
        };
        found(&format!("active pairs, {class}"), &active)
    }));
    let settings = studies
        .iter()
        .map(|study| study.history.model.settings.to_toml());
    let settings = settings.collect::<Result<Vec<_>, _>>()?;
    let parsed = |text: &String| {
        text.parse::<toml::Table>()
            .expect("settings are written as TOML")
    };
    let settings: Vec<_> = settings.iter().map(parsed).collect();
    for key in BTreeSet::from_iter(settings.iter().flat_map(toml::Table::keys)) {
        let values = settings
            .iter()
            .map(|own| own.get(key).map_or("–".into(), ToString::to_string));
        let cells: Vec<_> = [key.clone()].into_iter().chain(values).collect();
        rows.extend(
            cells[2..]
                .iter()
                .any(|cell| *cell != cells[1])
                .then_some(cells),
        );
    }
    page.table(
        "comparison",
        Table::new(&format!("measure{}", rows[0].join(" ")), &rows[1..]),
    );
    Ok(table(rows))
}

fn curves(page: &mut Page, studies: &[Study]) -> String {
    let mut panels: [Vec<Line>; 3] = Default::default();
    for (place, study) in studies.iter().enumerate() {
        for (panel, mut lines) in panels.iter_mut().zip(phases::lines(&study.history)) {
            let points = lines.remove(0).points.into_iter();
            panel.push(Line::new(&label(place, study), Pen::nth(place), points));
        }
    }
    let steps = studies
        .iter()
        .map(|study| study.history.curves.steps())
        .max()
        .unwrap_or(0);
    let boundaries = BTreeSet::from_iter(
        studies
            .iter()
            .map(|study| study.history.schedule.phase1_steps),
    );
    let boundary = boundaries
        .first()
        .copied()
        .filter(|_| boundaries.len() == 1);
    let Some((canvas, numbers)) = phases::panels(&panels, steps, boundary) else {
        return String::new();
    };
    page.figure(Figure {
        name: "comparison-training",
        title: "Training",
        caption: "Mean Δ over the pairs, R̄ at each run's own calibrated C, and the reconstruction loss.",
        canvas,
        numbers,
    })
}

fn swaps(page: &mut Page, studies: &[Study]) -> String {
    let each = studies.iter().enumerate();
    let found: Vec<_> = each
        .filter_map(|(k, study)| Some((k, study.found()?)))
        .collect();
    if found.len() < 2 {
        return String::new();
    }
    let pairs = || {
        found
            .iter()
            .flat_map(|&(k, found)| found.pairs.iter().map(move |pair| (k, pair)))
    };
    let scale = Scale::amounts(pairs().map(|(_, pair)| pair.delta).fold(0.0, f64::max));
    let maps = found.iter().map(|&(k, found)| {
        let title = label(k, &studies[k]);
        let mut map = heat_map(found, (&title, 200.0), Some(scale), |pair| pair.delta);
        // Only the first run's pairs can be explored.
        map.cells.iter_mut().for_each(|cell| cell.pair = None);
        map.draw()
    });
    let numbers =
        pairs().map(|(k, pair)| (&studies[k].name, pair.i, pair.j, pair.delta, pair.delta_se));
    page.figure(Figure {
        name: "comparison-pairs",
        title: "The order swap Δ of every pair",
        caption: "On one scale. A latent's number need not mean the same in two runs; × marks a pair with a collapsed latent.",
        canvas: Canvas::grid(maps, 3),
        numbers: Table::new("run i j delta delta_se", numbers),
    })
}

/// Some images as a run gives them back, if they have the shape of its own.
pub fn reconstruct(
    sample: &mut Sample,
    data: &dyn Dataset,
    shown: &[usize],
) -> Result<Option<Reconstructions>, Error> {
    if sample.data.shape() != data.shape() {
        return Ok(None);
    }
    Ok(excused(sample.reconstruct(data, shown))?.ok())
}

fn reconstructions(
    page: &mut Page,
    studies: &[Study],
    shown: &[usize],
    images: Vec<Option<Reconstructions>>,
) -> String {
    let (mut rows, mut numbers) = (Vec::new(), Vec::new());
    for (place, (study, found)) in studies.iter().zip(images).enumerate() {
        let Some(found) = found else { continue };
        if rows.is_empty() {
            rows.push(Row::new("input", found.inputs.clone()));
        }
        numbers.extend(
            shown
                .iter()
                .zip(&found.errors)
                .map(|(&k, &error)| (study.name.clone(), k, error)),
        );
        rows.extend(reconstruction_rows(
            &label(place, study).replacen(": ", "\n", 1),
            found,
        ));
    }
    // The inputs and one run's two rows are no comparison.
    if rows.len() <= 3 {
        return String::new();
    }
    let sheet = Sheet {
        heads: image_heads(shown),
        rows,
        ..Sheet::default()
    };
    page.figure(Figure {
        name: "comparison-reconstructions",
        title: "Reconstructions",
        caption: "Run A's images through each model, with each pixel's worst channel in red and the summed squared error.",
        canvas: sheet.draw(),
        numbers: Table::new("run index squared_error", numbers),
    })
}
