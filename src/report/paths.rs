//! A closed loop of moves, beside its prediction from the log-signature.

use super::draw::{Canvas, Chart, Line, Map, Pen, Row, Scale, Sheet, Tile};
use super::order::FAINTEST;
use super::page::{Figure, Page};
use super::sample::Sample;
use super::words::count;
use crate::Error;
use crate::diagnostics::{Diagnosis, Path, PathEffect};
use crate::export::Table;

/// The sides of the square loops that are measured. The last four are shown.
const SIDES: [f64; 7] = [0.1, 0.2, 0.35, 0.5, 1.0, 2.0, 3.0];
const SHOWN: usize = 4;
const IMAGES: usize = 16;

pub fn section(page: &mut Page, sample: &mut Sample, found: &Diagnosis) -> Result<String, Error> {
    let pair = found.ranked()[0];
    let images = &sample.indices[..sample.indices.len().min(IMAGES)];
    let (mut effects, mut ends, mut maps) = (Vec::new(), Vec::new(), [const { Vec::new() }; 3]);
    for (k, side) in SIDES.into_iter().enumerate() {
        let path = Path::square(pair.i, pair.j, side);
        effects.push(sample.model.path_effect(sample.data, images, &path)?);
        if k + SHOWN >= SIDES.len() {
            let [moved, _, distances] = sample.model.path_images(sample.data, images[0], &path)?;
            ends.push(Tile::all(&moved).remove(0));
            maps.iter_mut()
                .zip(Map::all(&distances))
                .for_each(|(row, map)| row.push(map));
        }
    }
    let line = |label, pen, value: fn(&PathEffect) -> f64| {
        Line::new(label, pen, SIDES.into_iter().zip(effects.iter().map(value)))
    };
    let sizes = [
        line("decoded", Pen::BLUE, |each| each.decoded.value),
        line("predicted at level 2", Pen::ORANGE, |each| {
            each.predicted[0].value
        }),
        line("predicted at level 3", Pen::BLACK, |each| {
            each.predicted[1].value
        }),
    ];
    let errors = [
        line("at level 2", Pen::ORANGE, |each| {
            each.prediction_error[0].value
        }),
        line("at level 3", Pen::BLACK, |each| {
            each.prediction_error[1].value
        }),
    ];
    let axes = ["side of the loop", "distance"];
    let charts = [
        Chart::new("(a) What the loop leaves behind", axes, &sizes).draw(),
        Chart::new("(b) The prediction's error", axes, &errors).draw(),
    ];
    let scale = Scale::distances(Map::largest(&maps[0]).max(FAINTEST));
    let names = ["change", "predicted\nat level 2", "predicted\nat level 3"];
    let changes = names
        .iter()
        .zip(&maps)
        .map(|(name, maps)| Row::of_maps(name, maps, scale));
    let sheet = Sheet {
        corner: "side",
        heads: SIDES[SIDES.len() - SHOWN..]
            .iter()
            .map(f64::to_string)
            .collect(),
        rows: [Row::new("after the loop", ends)]
            .into_iter()
            .chain(changes)
            .collect(),
        apart: None,
    };
    let numbers = SIDES.iter().zip(&effects).map(|(side, each)| {
        let ([a, b], [c, d]) = (each.predicted, each.prediction_error);
        (
            &each.path,
            side,
            each.defect,
            each.decoded.value,
            each.decoded.se,
            a.value,
            b.value,
            c.value,
            d.value,
        )
    });
    let columns = "path side defect decoded decoded_se predicted_2 predicted_3 error_2 error_3";
    let figure = page.figure(Figure {
        name: "loop",
        title: "A closed loop",
        caption: &format!(
            "Along latent {}, along latent {}, and back along each. Distances are between images, and are \
             means over {}; the pictures are of no. {}.",
            pair.i,
            pair.j,
            count(images.len() as u64, "image"),
            images[0]
        ),
        canvas: Canvas::grid([Canvas::grid(charts, 1), sheet.draw()], 2),
        numbers: Table::new(columns, numbers),
    });
    Ok(format!(
        "<p>If two latents commuted, a closed loop of moves would bring the image back. What it leaves behind is \
         predicted by the path's log-signature: level 2 is the area that it encloses times the commutator, and \
         level 3 adds the next brackets. <code>lievae diagnose --path</code> tries any path.</p>\n{figure}"
    ))
}
