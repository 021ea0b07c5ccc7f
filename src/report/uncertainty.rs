//! The uncertainty of single images, and whether it is of use.

use super::draw::{Canvas, Chart, Line, Map, Pen, Row, Scale, Sheet};
use super::html::{escape, heads, table};
use super::page::{Figure, Page};
use super::pictures::{file_names, image_heads, reconstruction_rows};
use super::sample::Sample;
use crate::Error;
use crate::data::Dataset;
use crate::diagnostics::{Detection, Diagnosis, Estimate, ImageScore};
use crate::export::Table;
use crate::words::{count, number, part};

/// The most and the least uncertain images that are shown, of each.
const EXTREMES: usize = 4;

/// How the uncertainty did at spotting unfamiliar images, in a sentence.
pub fn detection_words(detections: &[Detection]) -> Option<String> {
    let cases = |won: fn(&Detection) -> bool| {
        part(
            detections.iter().filter(|each| won(each)).count(),
            detections.len(),
        )
    };
    let mean = |of: fn(&Detection) -> Estimate| {
        detections.iter().map(|each| of(each).value).sum::<f64>() / detections.len() as f64
    };
    let judged = detections.iter().any(|each| each.advantage.se.is_some());
    judged.then(|| {
        format!(
            "At spotting {} of unfamiliar images, it is clearly better than the variance on {} and \
             clearly worse on {}: the mean AUROC is {:.2} against {:.2}, where chance is 0.5.",
            count(detections.len() as u64, "kind"),
            cases(|each| each.advantage.clearly_positive()),
            cases(|each| each.advantage.clearly_negative()),
            mean(|each| each.uncertainty),
            mean(|each| each.posterior_variance)
        )
    })
}

pub fn section(
    page: &mut Page,
    sample: &mut Sample,
    found: &Diagnosis,
    detections: &[Detection],
) -> Result<String, Error> {
    let verdicts = [found.ranking.words(), detection_words(detections)];
    let mut html = format!(
        "<p>The uncertainty of an image is the root mean square of its Δ over the pairs, taken at \
         the mean of its posterior. {}</p>\n",
        escape(&Vec::from_iter(verdicts.into_iter().flatten()).join(" "))
    );
    html += &maps(page, sample, found)?;
    html += &ranking(page, sample.data, found);
    Ok(html + &detection(page, found, detections))
}

fn maps(page: &mut Page, sample: &mut Sample, found: &Diagnosis) -> Result<String, Error> {
    let mut ranked = found.scores.clone();
    ranked.sort_by(|a, b| b.uncertainty.total_cmp(&a.uncertainty));
    let middle = EXTREMES.min(ranked.len())..ranked.len().saturating_sub(EXTREMES);
    let apart = (!middle.is_empty()).then_some(EXTREMES);
    if apart.is_some() {
        ranked.drain(middle);
    }
    let shown: Vec<_> = ranked.iter().map(|score| score.index).collect();
    let maps = Map::all(&sample.model.uncertainty(sample.data, &shown, found)?.maps);
    let images = sample.reconstruct(sample.data, &shown)?;
    let mut rows = vec![Row::new("input", images.inputs.clone())];
    rows.extend(reconstruction_rows("reconstruction", images));
    let uncertainty = Row::of_maps("uncertainty", &maps, Scale::distances(Map::largest(&maps)));
    rows.push(uncertainty.noted(ranked.iter().map(|score| number(score.uncertainty))));
    let sheet = Sheet {
        heads: image_heads(&shown),
        rows,
        apart,
        ..Sheet::default()
    };
    Ok(page.figure(Figure {
        name: "uncertainty",
        title: "Commutator-induced uncertainty",
        caption: &format!(
            "The most uncertain (left) and the least uncertain (right) of {}. A map shows which pixels \
             depend on the order of the latents, and the number under it is its norm. Under the error \
             is its summed square.{}",
            count(found.scores.len() as u64, "image"),
            file_names(sample.data, &shown)
        ),
        canvas: sheet.draw(),
        numbers: ImageScore::table(&ranked, sample.data),
    }))
}

fn ranking(page: &mut Page, data: &dyn Dataset, found: &Diagnosis) -> String {
    let [uncertainty, variance, errors] = ImageScore::columns(&found.scores);
    let panel = |title, name, scores: Vec<f64>, rho: Option<Estimate>| {
        let label = rho.map_or(String::new(), |rho| format!("Spearman's ρ = {rho}"));
        let dots = [Line::dots(
            &label,
            Pen::BLUE,
            scores.into_iter().zip(errors.iter().copied()),
        )];
        Chart::new(title, [name, "squared error"], &dots).draw()
    };
    let rho = found.ranking;
    let panels = [
        panel(
            "(a) Commutator-induced uncertainty",
            "uncertainty",
            uncertainty,
            rho.uncertainty,
        ),
        panel(
            "(b) Posterior variance",
            "mean σ²",
            variance,
            rho.posterior_variance,
        ),
    ];
    page.figure(Figure {
        name: "ranking",
        title: "Two scores against the reconstruction error",
        caption: "Each dot is an image. The posterior variance is the mean of σ² over the active latents.",
        canvas: Canvas::grid(panels, 2),
        numbers: ImageScore::table(&found.scores, data),
    })
}

fn detection(page: &mut Page, found: &Diagnosis, detections: &[Detection]) -> String {
    let aurocs = |each: &Detection| {
        [
            each.uncertainty,
            each.posterior_variance,
            each.reconstruction_error,
            each.advantage,
        ]
    };
    let numbers = detections.iter().map(|each| {
        let [a, b, c, d] = aurocs(each);
        (
            &each.unfamiliar,
            each.images,
            a.value,
            a.se,
            b.value,
            b.se,
            c.value,
            c.se,
            d.value,
            d.se,
        )
    });
    let columns = "unfamiliar images uncertainty uncertainty_se posterior_variance \
        posterior_variance_se reconstruction_error reconstruction_error_se advantage advantage_se";
    page.table("auroc", Table::new(columns, numbers));
    let row = |each: &Detection| {
        let name = format!("{} ({})", each.unfamiliar, each.images);
        [name]
            .into_iter()
            .chain(aurocs(each).map(|x| x.to_string()))
            .collect()
    };
    let head = heads(
        "AUROC|commutator-induced uncertainty|posterior variance|reconstruction error|uncertainty − variance",
    );
    format!(
        "{}<p class=\"caption\">The chance that an unfamiliar image scores above one of {}, with its standard \
         error. Below 0.5, the score takes the unfamiliar for the more certain. \
         <small>{}/auroc.csv</small></p>",
        table([head].into_iter().chain(detections.iter().map(row))),
        count(found.scores.len() as u64, "familiar image"),
        super::FIGURES
    )
}
