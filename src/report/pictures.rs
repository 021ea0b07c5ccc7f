//! Reconstructions, traversals and categories.

use std::cmp::Reverse;

use super::html::count;
use super::sample::{COLLAPSED_BELOW, Category, Code, Sample};
use super::tile::Tile;
use crate::Error;

const RECONSTRUCTIONS: usize = 8;
/// The values that a latent goes through, in standard deviations of the prior.
const SWEEP: [f32; 9] = [-2.0, -1.5, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0];
/// Of a variable with more categories than this, only the most used are shown.
const CATEGORIES: usize = 24;

pub fn reconstructions(sample: &mut Sample) -> Result<String, Error> {
    let shown = sample.images.iter().take(RECONSTRUCTIONS);
    let (heads, codes): (String, Vec<_>) = shown
        .map(|image| {
            (
                format!("<th>image {}</th>", image.index),
                image.mean.clone(),
            )
        })
        .unzip();
    let inputs: Vec<_> = (0..codes.len()).map(|place| sample.input(place)).collect();
    let outputs = sample.decode(&codes)?;
    let errors = inputs
        .iter()
        .zip(&outputs)
        .map(|(input, output)| input.error_map(output))
        .collect();
    let rows = [
        ("input", inputs),
        ("reconstruction", outputs),
        ("absolute error", errors),
    ]
    .map(|(name, tiles)| row(name, &cells(&tiles, name)));
    Ok(format!(
        "<p>Images drawn at random, decoded from the mean of the posterior and the likeliest category. \
         The error is that of each pixel's worst channel, from white at 0 to dark red at 1.</p>\n\
         <div class=\"large\">{}</div>",
        table(&heads, &rows.concat())
    ))
}

pub fn traversals(sample: &mut Sample) -> Result<String, Error> {
    let start = sample.images[0].mean.clone();
    let lead = cells(&[sample.input(0)], "input")
        + &cells(
            &sample.decode(std::slice::from_ref(&start))?,
            "reconstruction",
        )
        + "<td class=\"apart\"></td>";
    let mut rows = String::new();
    for latent in sample.latents() {
        let codes = SWEEP.map(|value| {
            let mut code = start.clone();
            code.t[latent.index] = value;
            code
        });
        let name = format!("latent {}", latent.index);
        let mark = if latent.is_collapsed() {
            "<br><em>collapsed</em>"
        } else {
            ""
        };
        rows += &row(
            &format!("{name}<br><small>KL {:.3}</small>{mark}", latent.kl),
            &(lead.clone() + &cells(&sample.decode(&codes)?, &name)),
        );
    }
    let values = SWEEP.map(|value| format!("<th>{value}</th>").replace('-', "−"));
    Ok(format!(
        "<p>Each row sets one latent to the value above it, and holds the others at their means. \
         The rows are ordered by KL from the prior, in nats, averaged over {}. \
         A latent below {COLLAPSED_BELOW} has collapsed: the encoder hardly uses it.</p>\n{}",
        count(sample.images.len() as u64, "image"),
        table(
            &format!("<th>input</th><th>recon.</th><td></td>{}", values.concat()),
            &rows
        )
    ))
}

pub fn categories(sample: &mut Sample) -> Result<String, Error> {
    let (start, drawn) = (sample.images[0].mean.clone(), sample.images.len());
    let mut html = format!(
        "<p>The same image in each category, with the share of the {} for which that is the likeliest.</p>",
        count(drawn as u64, "image")
    );
    let variables = sample.variables();
    let several = variables.len() > 1;
    for (variable, mut categories) in variables.into_iter().enumerate() {
        let all = categories.len();
        if several {
            html += &format!("\n<p>Variable {variable}</p>");
        }
        if all > CATEGORIES {
            categories.sort_by_key(|category| Reverse(category.images));
            categories.truncate(CATEGORIES);
            html += &format!("\n<p><small>The {CATEGORIES} most used of {all}</small></p>");
        }
        let codes: Vec<_> = categories
            .iter()
            .map(|category| in_category(&start, category))
            .collect();
        let figure = |(tile, Category { index, images, .. }): (Tile, Category)| {
            format!(
                "<figure>{}<figcaption>no. {index}<br><small>{:.1}%</small></figcaption></figure>",
                tile.html(&format!("category {index}")),
                100.0 * images as f64 / drawn as f64
            )
        };
        let figures: String = sample
            .decode(&codes)?
            .into_iter()
            .zip(categories)
            .map(figure)
            .collect();
        html += &format!("\n<div class=\"tiles\">{figures}</div>");
    }
    Ok(html)
}

/// The code with one variable set to a category, and all else kept.
fn in_category(code: &Code, category: &Category) -> Code {
    let mut code = code.clone();
    let logits = &mut code.logits[category.logits.clone()];
    logits.fill(0.0);
    logits[category.index] = 1.0;
    code
}

fn table(heads: &str, rows: &str) -> String {
    format!("<div class=\"pictures\"><table>\n<tr><td></td>{heads}</tr>\n{rows}</table></div>")
}

fn row(head: &str, cells: &str) -> String {
    format!("<tr><th scope=\"row\">{head}</th>{cells}</tr>\n")
}

fn cells(tiles: &[Tile], alt: &str) -> String {
    tiles
        .iter()
        .map(|tile| format!("<td>{}</td>", tile.html(alt)))
        .collect()
}
