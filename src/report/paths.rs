//! A closed loop of moves, beside its prediction from the log-signature.

use super::draw::{Canvas, Chart, Line, Map, Pen, Row, Scale, Sheet, Tile};
use super::html::heads;
use super::order::FAINTEST;
use super::page::{Figure, Page};
use super::pictures::image_name;
use super::sample::Sample;
use crate::Error;
use crate::diagnostics::{Diagnosis, Pair, Path, PathEffect};
use crate::export::Table;
use crate::words::count;

/// The sides of the square loops that are measured, and of those that are shown.
const SIDES: [f64; 7] = [0.1, 0.2, 0.35, 0.5, 1.0, 2.0, 3.0];
const SHOWN: [f64; 2] = [1.0, 2.0];
const IMAGES: usize = 16;

/// A row for each loop: the image before and after it, the change, and both predictions of that.
fn pictures(sample: &mut Sample, pair: &Pair) -> Result<Canvas, Error> {
    let (start, mut rows) = (
        sample.model.start(sample.data, sample.indices[0])?,
        Vec::new(),
    );
    for side in SHOWN {
        let path = Path::square(pair.i, pair.j, side);
        let [after, before, distances] = sample.model.path_images(&start, &path)?;
        let maps = Map::all(&distances);
        let scale = Scale::distances(Map::largest(&maps).max(FAINTEST));
        let mut row = Row::of_maps(&format!("side {side}"), &maps, scale);
        row.tiles.splice(
            ..0,
            [before, after].map(|images| Tile::all(&images).remove(0)),
        );
        rows.push(row);
    }
    let sheet = Sheet {
        corner: "",
        heads: heads("before|after|change|by level 2|by level 3"),
        rows,
        apart: Some(2),
    };
    let mut title = Canvas::new(0.0, 30.0);
    title.title((8.0, 20.0), "(c) One image, and its change as predicted");
    Ok(Canvas::grid([title, sheet.draw()], 1))
}

pub fn section(page: &mut Page, sample: &mut Sample, found: &Diagnosis) -> Result<String, Error> {
    let pair = found.ranked()[0];
    let pictures = pictures(sample, pair)?;
    let images = &sample.indices[..IMAGES
        .min(found.images.div_ceil(4))
        .min(sample.indices.len())];
    let effect = |side| {
        sample
            .model
            .path_effect(sample.data, images, &Path::square(pair.i, pair.j, side))
    };
    let effects = SIDES
        .map(effect)
        .into_iter()
        .collect::<Result<Vec<_>, _>>()?;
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
            "Along latent {}, along latent {}, and back along each, with the moves multiplied from left to right. Distances are between images, and are \
             means over {}; the pictures are of {}.",
            pair.i,
            pair.j,
            count(images.len() as u64, "image"),
            image_name(sample.data, images[0])
        ),
        canvas: Canvas::grid([Canvas::grid(charts, 2), pictures], 1),
        numbers: Table::new(columns, numbers),
    });
    Ok(format!(
        "<p>If two latents commuted, a closed loop of moves would bring the image back. What it leaves behind is \
         predicted by the path's log-signature: level 2 is the area that it encloses times the commutator, and \
         level 3 adds the next brackets. <code>lievae diagnose --path</code> tries any path.</p>\n{figure}"
    ))
}
