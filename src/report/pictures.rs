//! Reconstructions, traversals, samples and categories. They need no generators.

use std::cmp::Reverse;

use lievae_backend::noise::Distribution;
use serde_json::json;

use super::FIGURES;
use super::draw::{Canvas, Row, Scale, Sheet, Tile, data_url};
use super::page::{Figure, Page};
use super::sample::{Code, Reconstructions, Sample};
use crate::Error;
use crate::data::Dataset;
use crate::diagnostics::COLLAPSED_BELOW;
use crate::export::Table;
use crate::model::stream;
use crate::words::{count, number, short};

pub const RECONSTRUCTIONS: usize = 8;
/// From this many epochs on, the page says that it shows training images.
const BY_HEART: u64 = 20;
/// A traversal has this many frames, from −2 to 2. The figure shows every other one.
const FRAMES: usize = 17;
/// The latents that are traversed, from the largest KL down.
const TRAVERSED: usize = 20;
/// The rows and the columns of samples.
const SAMPLES: [usize; 2] = [3, 10];
/// Of a variable with more categories than this, only the most used are shown.
const CATEGORIES: usize = 24;
const CATEGORIES_ACROSS: usize = 12;

/// A row of reconstructions, and one of their errors.
pub fn reconstruction_rows(name: &str, found: Reconstructions) -> [Row; 2] {
    let errors = Row::of_maps("absolute error", &found.maps, Scale::errors());
    [
        Row::new(name, found.outputs),
        errors.noted(found.errors.into_iter().map(number)),
    ]
}

pub fn image_heads(indices: &[usize]) -> Vec<String> {
    indices.iter().map(|index| format!("no. {index}")).collect()
}

/// An image in running text: by its file, if it has one.
pub fn image_name(data: &dyn Dataset, index: usize) -> String {
    data.file_name(index)
        .map_or_else(|| format!("image no. {index}"), String::from)
}

/// A sentence for a caption that gives the file behind each of the [`image_heads`], if there are files.
pub fn file_names(data: &dyn Dataset, indices: &[usize]) -> String {
    let names = indices.iter().map(|&index| data.file_name(index));
    let names: Option<Vec<_>> = names.collect();
    names.map_or_else(String::new, |names| {
        format!(" From the left, the files are {}.", names.join(", "))
    })
}

/// A sentence on images that the model may know by heart, if these are such.
fn familiarity(sample: &Sample) -> String {
    let model = &sample.model.about;
    let epochs =
        model.step.saturating_mul(model.settings.batch as u64) / model.images.max(1) as u64;
    let trained_on =
        (sample.data.description(), sample.data.len()) == (model.data.clone(), model.images);
    match trained_on && epochs >= BY_HEART {
        true => format!(
            " Training has shown each of them about {}, so new images may fare far worse: \
             lievae report --data PATH shows any.",
            count(epochs, "time")
        ),
        false => String::new(),
    }
}

pub fn reconstructions(page: &mut Page, sample: &mut Sample) -> Result<String, Error> {
    let shown = Vec::from_iter(sample.indices.iter().copied().take(RECONSTRUCTIONS));
    let found = sample.reconstruct(sample.data, &shown)?;
    let numbers = Table::new("index squared_error", shown.iter().zip(&found.errors));
    let mut rows = vec![Row::new("input", found.inputs.clone())];
    rows.extend(reconstruction_rows("reconstruction", found));
    let sheet = Sheet {
        heads: image_heads(&shown),
        rows,
        ..Sheet::default()
    };
    Ok(page.figure(Figure {
        name: "reconstructions",
        title: "Reconstructions",
        caption: &format!(
            "Images drawn at random, decoded from the mean of the posterior and the likeliest \
             category. The maps show each pixel's worst channel; under them is the summed squared error.{}{}",
            familiarity(sample),
            file_names(sample.data, &shown)
        ),
        canvas: sheet.draw(),
        numbers,
    }))
}

pub fn traversals(page: &mut Page, sample: &mut Sample) -> Result<String, Error> {
    let (index, start) = (sample.indices[0], sample.means[0].clone());
    let lead = sample.reconstruct(sample.data, &[index])?;
    let values: [f32; FRAMES] = std::array::from_fn(|k| 4.0 * k as f32 / (FRAMES - 1) as f32 - 2.0);
    let mut latents = sample.latents.clone();
    latents.sort_by(|a, b| b.kl.total_cmp(&a.kl));
    let (mut rows, mut numbers, mut films) = (Vec::new(), Vec::new(), String::new());
    for latent in latents.iter().take(TRAVERSED) {
        let k = latent.index;
        let frames = sample.decode(&values.map(|value| {
            let mut code = start.clone();
            code.t[k] = value;
            code
        }))?;
        let film = Tile::gif(&frames);
        films += &format!(
            "<figure><img alt=\"traversal of latent {k}\" src=\"{}\"><figcaption>latent {k}</figcaption></figure>",
            data_url("gif", &film)
        );
        page.file(format!("traversal-{k}.gif"), film);
        let mark = if latent.collapsed { "\ncollapsed" } else { "" };
        let tiles = [&lead.inputs[0], &lead.outputs[0]]
            .into_iter()
            .chain(frames.iter().step_by(2));
        let name = format!("latent {k}\nKL {}{mark}", short(latent.kl));
        rows.push(Row::new(&name, tiles.cloned().collect()));
        numbers.push((k, latent.kl, latent.collapsed, index, start.t[k]));
    }
    let steps = values
        .iter()
        .step_by(2)
        .map(|value| value.to_string().replace('-', "−"));
    let sheet = Sheet {
        heads: ["input", "recon."]
            .map(String::from)
            .into_iter()
            .chain(steps)
            .collect(),
        rows,
        apart: Some(2),
        ..Sheet::default()
    };
    let cut = if latents.len() > TRAVERSED {
        format!(" These are the first {TRAVERSED} of {}.", latents.len())
    } else {
        String::new()
    };
    let figure = page.figure(Figure {
        name: "traversals",
        title: "Traversals",
        caption: &format!(
            "Each row sets one latent to the value above it, and holds the others at their means. \
             The rows are ordered by mean KL from the prior, in nats. A latent below \
             {COLLAPSED_BELOW} has collapsed: the encoder hardly uses it.{cut}"
        ),
        canvas: sheet.draw(),
        numbers: Table::new("latent kl collapsed image mean", numbers),
    });
    Ok(format!(
        "{figure}<div class=\"films\">{films}</div>\n\
         <p class=\"films\"><small>The same as films: {FIGURES}/traversal-N.gif</small></p>"
    ))
}

pub fn prior(page: &mut Page, sample: &mut Sample) -> Result<String, Error> {
    let variables = sample.variables();
    let mut numbers = Table::new("row column", [(); 0]);
    numbers
        .columns
        .extend((0..variables.len()).map(|k| format!("category_{k}")));
    numbers
        .columns
        .extend((0..sample.latents.len()).map(|k| format!("t_{k}")));
    let mut codes = Vec::new();
    for draw in 0..SAMPLES[0] * SAMPLES[1] {
        let mut code = sample.means[0].clone();
        stream("prior", 0, draw as u64).fill(Distribution::Normal, &mut code.t);
        let mut cells = vec![json!(draw / SAMPLES[1]), json!(draw % SAMPLES[1])];
        for (k, categories) in (0..).zip(&variables) {
            let [word, ..] = stream("prior.category", 0, draw as u64).bits(k);
            let category = &categories[word as usize % categories.len()];
            code = category.put_in(code);
            cells.push(category.index.into());
        }
        cells.extend(code.t.iter().map(|&t| json!(t)));
        numbers.rows.push(cells);
        codes.push(code);
    }
    let tiles = sample.decode(&codes)?;
    let sheet = Sheet {
        rows: tiles
            .chunks(SAMPLES[1])
            .map(|row| Row::new("", row.into()))
            .collect(),
        ..Sheet::default()
    };
    Ok(page.figure(Figure {
        name: "prior",
        title: "Samples from the prior",
        caption: "The latents are drawn from N(0, I), and any category with equal chances. None is picked or left out.",
        canvas: sheet.draw(),
        numbers,
    }))
}

pub fn categories(page: &mut Page, sample: &mut Sample) -> Result<String, Error> {
    let (own, drawn, variables) = (
        sample.means[0].clone(),
        sample.means.len(),
        sample.variables(),
    );
    let origin = Code {
        t: vec![0.0; own.t.len()],
        ..own.clone()
    };
    let mut caption = format!(
        "A category's canonical image is decoded with every latent at zero. Below it is one image's \
         latents in that category, and the share of {} for which it is the likeliest.",
        count(drawn as u64, "image")
    );
    let (several, mut sheets, mut numbers) = (variables.len() > 1, Vec::new(), Vec::new());
    for (variable, mut categories) in variables.into_iter().enumerate() {
        let share = |images: usize| images as f64 / drawn as f64;
        numbers.extend(
            categories
                .iter()
                .map(|each| (variable, each.index, share(each.images))),
        );
        if categories.len() > CATEGORIES {
            caption += &format!(
                " Variable {variable} shows the {CATEGORIES} most used of {}.",
                categories.len()
            );
            categories.sort_by_key(|category| Reverse(category.images));
            categories.truncate(CATEGORIES);
        }
        let label = if several {
            format!("\nvariable {variable}")
        } else {
            String::new()
        };
        for some in categories.chunks(CATEGORIES_ACROSS) {
            let mut row = |name: &str, code: &Code| {
                let codes: Vec<_> = some.iter().map(|each| each.put_in(code.clone())).collect();
                Ok::<_, Error>(Row::new(name, sample.decode(&codes)?))
            };
            let shares = some
                .iter()
                .map(|each| format!("{:.1}%", 100.0 * share(each.images)));
            let sheet = Sheet {
                corner: "category",
                heads: some.iter().map(|each| each.index.to_string()).collect(),
                rows: vec![
                    row(&format!("canonical{label}"), &origin)?,
                    row("one image", &own)?.noted(shares),
                ],
                apart: None,
            };
            sheets.push(sheet.draw());
        }
    }
    if sheets.is_empty() {
        return Ok(String::new());
    }
    Ok(page.figure(Figure {
        name: "categories",
        title: "Categories",
        caption: &caption,
        canvas: Canvas::grid(sheets, 1),
        numbers: Table::new("variable category share", numbers),
    }))
}
