//! What a run found, in sentences.

use indicatif::HumanCount;

use super::html::escape;
use super::sample::Sample;
use super::study::{History, Study};
use super::uncertainty::detection_words;
use crate::diagnostics::{Audit, Class, Diagnosis, Pair};
use crate::settings::Likelihood;
use crate::words::{count, number, with_error};
use crate::{Error, Precision, Summary};

pub fn summary(study: &Study, sample: &Sample) -> String {
    let (history, found) = (&study.history, study.found());
    let failure = study
        .diagnosis
        .as_ref()
        .and_then(|found| found.as_ref().err());
    let plain = |text: Option<String>| text.map(|text| escape(&text));
    let points = [
        vec![plain(failure.map(|cause| {
            format!("The pairs cannot be measured: {cause}.")
        }))],
        vec![found.map(order), plain(found.and_then(Diagnosis::screened))],
        vec![found.map(|found| ratio(history, found))],
        vec![plain(found.and_then(|found| {
            Some(found.algebra.as_ref()?.words.clone())
        }))],
        vec![
            plain(found.and_then(|found| found.ranking.words())),
            plain(detection_words(&study.detections)),
        ],
        vec![loss(history), Some(usage(sample))],
    ];
    let point = |sentences: Vec<Option<String>>| {
        let text = Vec::from_iter(sentences.into_iter().flatten()).join(" ");
        (!text.is_empty()).then(|| format!("<li>{text}</li>\n"))
    };
    format!(
        "<ul>\n{}</ul>\n<p>{} {}</p>",
        points.into_iter().filter_map(point).collect::<String>(),
        data(study, sample),
        progress(history)
    )
}

fn order(found: &Diagnosis) -> String {
    let mut visible = found.ranked();
    visible.retain(|pair| !pair.collapsed && pair.class == Class::StronglyNonCommutative);
    let Some((first, others)) = visible.split_first() else {
        let lead = if found.pairs.iter().all(|pair| pair.collapsed) {
            "Fewer than two latents are active."
        } else {
            "Order does not show in any pair of active latents."
        };
        return format!("<strong>{lead}</strong> {}", found.census());
    };
    let is_close = |pair: &Pair| {
        let errors = first.delta_se.zip(pair.delta_se);
        errors.is_some_and(|(a, b)| first.delta - pair.delta < 2.0 * a.hypot(b))
    };
    let rivals = match others.iter().filter(|pair| is_close(pair)).count() {
        0 => String::new(),
        close => format!(
            ", with {} within two standard errors of that",
            count(close as u64, "other pair")
        ),
    };
    format!(
        "<strong>Order matters most for latents {} and {}:</strong> swapping them changes the image by Δ = {}{rivals}. {}",
        first.i,
        first.j,
        with_error(first.delta, first.delta_se),
        found.census()
    )
}

fn ratio(history: &History, found: &Diagnosis) -> String {
    let (r_bar, c) = (found.r_bar_calibrated, number(found.c_calibrated));
    let shown = with_error(r_bar, found.r_bar_calibrated_se);
    if found.c_provisional {
        return format!("C is not calibrated yet; at its provisional value of {c}, R̄ is {shown}.");
    }
    // Beside a C·D of ten times its size, ε takes a tenth off R.
    let is_faint =
        |pair: &&Pair| found.c_calibrated * pair.d < 10.0 * history.model.settings.epsilon;
    let verdict = if 2 * found.pairs.iter().filter(is_faint).count() > found.pairs.len() {
        "That says little: for most pairs C·D is so small that the ε in R = Δ/(C·D + ε) holds R down."
    } else if found
        .r_bar_calibrated_se
        .is_none_or(|se| (r_bar - 1.0).abs() < 2.0 * se)
    {
        "That cannot be told from the target of 1."
    } else if r_bar >= 1.0 {
        "That meets the target of 1: on average, the images show as much effect of order as the algebra calls for."
    } else {
        "That is short of the target of 1: on average, the images show less effect of order than the algebra calls for."
    };
    let mut text = format!("<strong>R̄ is {shown} at the calibrated C</strong> of {c}. {verdict}");
    let boundary = history.schedule.phase1_steps;
    let before = history
        .curves
        .diagnostics()
        .find(|&(step, _)| step >= boundary);
    if let Some((_, before)) = before.filter(|_| found.step > boundary) {
        text += &format!(
            " It was {} on the last batch of Phase 1. At the adapted C of {} it is {}.",
            number(before.r_bar_calibrated),
            number(found.c),
            with_error(found.r_bar, found.r_bar_se)
        );
    }
    if let Some(active) = found
        .r_bar_active
        .filter(|_| found.pairs.iter().any(|pair| pair.collapsed))
    {
        let shown = with_error(active.value, active.se);
        text += &format!(" Without the collapsed latents it is {shown} at the calibrated C.");
    }
    text
}

fn loss(history: &History) -> Option<String> {
    let kind = match history.model.settings.likelihood {
        Likelihood::CrossEntropy => "cross-entropy",
        Likelihood::SquaredError => "squared error",
    };
    Some(format!(
        "<strong>The reconstruction loss is {}</strong> over the last steps ({kind}, summed over an image).",
        number(Summary::new(&history.model, &history.curves).recon?)
    ))
}

fn usage(sample: &Sample) -> String {
    let active = sample.latents.iter().filter(|latent| !latent.collapsed);
    let mut text = format!(
        "The model uses {} of its {} latents",
        active.count(),
        sample.latents.len()
    );
    let categories = sample.variables().concat();
    if !categories.is_empty() {
        let used = categories.iter().filter(|category| category.images > 0);
        text += &format!(
            " and {} of its {} categories",
            used.count(),
            categories.len()
        );
    }
    text + "."
}

fn data(study: &Study, sample: &Sample) -> String {
    let model = &study.history.model;
    let mut text = format!(
        "Training data: <strong>{}</strong>, {} of {}.",
        escape(&model.data),
        count(model.images as u64, "image"),
        model.image
    );
    let shown = sample.data.description();
    if shown != model.data {
        text += &format!(
            " The pictures and measurements are from <strong>{}</strong>.",
            escape(&shown)
        );
    }
    if let Some(found) = study.found() {
        text += &format!(
            " The pairs were measured on {}; ± is a standard error.",
            found.method()
        );
    }
    text
}

fn progress(history: &History) -> String {
    let (done, saved, schedule) = (history.curves.steps(), history.model.step, history.schedule);
    let (all, phase1) = (count(schedule.steps, "step"), schedule.phase1_steps);
    let mut text = if saved >= schedule.steps {
        format!(
            "The run finished its {all}: {} in Phase 1 and {} in Phase 2.",
            HumanCount(phase1),
            HumanCount(schedule.steps - phase1)
        )
    } else {
        format!(
            "<strong>The run is not finished:</strong> it has taken {} of {all}, and is in Phase {}.",
            HumanCount(done),
            u8::from(schedule.phase_after(done.saturating_sub(1)))
        )
    };
    if saved != done {
        text += &format!(
            " The pictures and measurements are those of the model saved at step {}.",
            HumanCount(saved)
        );
    }
    text
}

/// The worst disagreements with the reference.
pub fn audit(study: &Study) -> String {
    let history = &study.history;
    let (logged, settings) = (history.curves.diagnostics(), &history.model.settings);
    let (tolerance, precision) = (
        settings.audit_tolerance,
        settings.precision.unwrap_or(Precision::F32),
    );
    let errors = logged.flat_map(|(step, at)| {
        at.audit
            .terms()
            .map(move |(term, error)| (error, term, step))
    });
    let training = errors.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(error, term, step)| {
        format!(
            "<p>At each diagnostic of training, the f64 reference recomputes a few live samples of G, D and Δ. \
             Over {} in the log, the worst relative disagreement was <strong>{}</strong>, in {term} at step {}. \
             In {precision}, one above {} in G or D, or above {} in Δ, stops training and is not logged.</p>",
            count(history.curves.diagnostics().count() as u64, "audit"),
            number(error),
            HumanCount(step),
            number(tolerance),
            number(Audit::decoded_tolerance(tolerance, precision))
        )
    });
    let here = study.found().map(|found| {
        let errors = found.audit.terms().map(|(term, error)| format!("{} in {term}", number(error)));
        format!(
            "<p>The reference recomputed five of this page's measurements. The relative disagreements, the worst for G and D and the median for the others, were {}.</p>",
            errors.collect::<Vec<_>>().join(", ")
        )
    });
    here.into_iter().chain(training).collect()
}

pub fn settings(study: &Study) -> Result<String, Error> {
    Ok(format!(
        "<p>Saved as a file, these lines repeat the run: <code>lievae train --config FILE --out RUN</code></p>\n<pre>{}</pre>",
        escape(&study.history.model.settings.to_toml()?)
    ))
}
