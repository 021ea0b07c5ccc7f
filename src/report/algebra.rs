//! The structure constants and the Killing form.

use super::draw::{Canvas, Cell, HeatMap, Scale};
use super::html::escape;
use super::page::{Figure, Page};
use crate::diagnostics::{Algebra, Diagnosis, THRESHOLD};
use crate::export::Table;

/// The brackets that are drawn, and the latents whose constants are all listed.
const BRACKETS: usize = 45;
const LISTED: usize = 32;

/// A matrix with a row for each active latent. No scale ends below the threshold of what is zero.
fn matrix(
    algebra: &Algebra,
    panel: (&str, f64),
    axes: [&str; 2],
    columns: Vec<(String, &Vec<f64>)>,
) -> Canvas {
    let values = columns.iter().flat_map(|column| column.1);
    let scale = Scale::around(0.0, values.map(|x| x.abs()).fold(THRESHOLD, f64::max));
    let cells = columns
        .iter()
        .enumerate()
        .flat_map(|(column, (_, values))| {
            values.iter().enumerate().map(move |(row, &value)| Cell {
                row,
                column,
                colour: scale.colour(value),
                mark: "",
                pair: None,
            })
        });
    let map = HeatMap {
        title: panel.0,
        axes,
        rows: algebra.latents.iter().map(ToString::to_string).collect(),
        cells: cells.collect(),
        columns: columns.into_iter().map(|column| column.0).collect(),
        scale: Some(scale),
        width: panel.1,
    };
    map.draw()
}

pub fn section(page: &mut Page, found: &Diagnosis) -> String {
    let Some(algebra) = &found.algebra else {
        return "<p>Fewer than two latents are active, so there is no bracket to examine.</p>"
            .into();
    };
    let (latents, constants) = (&algebra.latents, &algebra.structure_constants);
    let places = 0..latents.len();
    let mut brackets: Vec<_> = places
        .clone()
        .flat_map(|i| (i + 1..latents.len()).map(move |j| (i, j)))
        .collect();
    let all = brackets.clone();
    let size = |&(i, j): &(usize, usize)| constants[i][j].iter().map(|c| c * c).sum::<f64>();
    brackets.sort_by(|a, b| size(b).total_cmp(&size(a)));
    brackets.truncate(BRACKETS);
    brackets.sort_unstable();
    let named =
        |&(i, j): &(usize, usize)| (format!("{}, {}", latents[i], latents[j]), &constants[i][j]);
    let killing = latents
        .iter()
        .map(ToString::to_string)
        .zip(&algebra.killing_form);
    let panels = [
        matrix(
            algebra,
            ("(a) Structure constants", 540.0),
            ["bracket of latents i, j", "generator k"],
            brackets.iter().map(named).collect(),
        ),
        matrix(
            algebra,
            ("(b) Killing form", 150.0),
            ["latent i", "latent j"],
            killing.collect(),
        ),
    ];

    let mut numbers = Vec::new();
    for &(i, j) in if latents.len() > LISTED {
        &brackets
    } else {
        &all
    } {
        let each = latents.iter().zip(&constants[i][j]);
        numbers.extend(
            each.map(|(&k, &c)| ("structure_constant", latents[i], latents[j], Some(k), c)),
        );
    }
    for (&i, row) in latents.iter().zip(&algebra.killing_form) {
        numbers.extend(
            latents
                .iter()
                .zip(row)
                .map(|(&j, &value)| ("killing_form", i, j, None, value)),
        );
    }
    let [positive, negative, zero] = algebra.killing_signature;
    let mut caption = format!(
        "Of the active latents' generators, each scaled to norm 1. Column i, j of (a) is the bracket [Aᵢ, Aⱼ], and \
         its rows are how much of each generator that holds. The Killing form has {positive} positive, \
         {negative} negative and {zero} zero eigenvalues: in a Lie algebra, a negative direction is like a \
         rotation, a positive one like a stretch, and a zero one like a shift."
    );
    if !algebra.closed {
        caption += " This span is not closed, so both panels describe only the part of the brackets that lies in it.";
    }
    if all.len() > BRACKETS {
        caption += &format!(
            " The {BRACKETS} largest of {} brackets are drawn.",
            all.len()
        );
    }
    let figure = page.figure(Figure {
        name: "algebra",
        title: "The learned algebra",
        caption: &caption,
        canvas: Canvas::grid(panels, 2),
        numbers: Table::new("quantity i j k value", numbers),
    });
    format!("<p>{}</p>\n{figure}", escape(&algebra.words))
}
