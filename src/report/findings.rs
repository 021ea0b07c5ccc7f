//! What a run found, in sentences.

use indicatif::HumanCount;

use super::History;
use super::html::{count, escape, number};
use super::sample::Sample;
use crate::Summary;
use crate::settings::Likelihood;

pub fn summary(history: &History, sample: &Sample) -> String {
    let summary = Summary::new(history.model, history.records);
    let found = [
        ratio(history, &summary),
        loss(history, &summary),
        Some(usage(sample)),
    ];
    let found: Vec<_> = found.into_iter().flatten().collect();
    format!(
        "<p>{}</p>\n<p>{} {}</p>",
        found.join(" "),
        data(history, sample),
        progress(history)
    )
}

fn ratio(history: &History, summary: &Summary) -> Option<String> {
    let (r_bar, c) = (summary.r_bar_calibrated?, number(summary.c_calibrated?));
    let shown = number(r_bar);
    if history.calibrated_c().is_none() {
        return Some(format!(
            "C is not calibrated yet; at its provisional value of {c}, R̄ is {shown}."
        ));
    }
    let verdict = if r_bar >= 1.0 {
        "That meets the target of 1: on average, the images show as much effect of order as the algebra calls for."
    } else {
        "That is short of the target of 1: on average, the images show less effect of order than the algebra calls for."
    };
    let mut text = format!("<strong>R̄ is {shown} at the calibrated C</strong> of {c}. {verdict}");
    let boundary = history.schedule.phase1_steps;
    if history.diagnostics().any(|(step, _)| step > boundary) {
        let (_, before) = history.diagnostics().find(|&(step, _)| step >= boundary)?;
        text += &format!(
            " It was {} at the end of Phase 1, and is {} at the adapted C of {}.",
            number(before.r_bar_calibrated),
            number(summary.r_bar?),
            number(summary.c?)
        );
    }
    Some(text)
}

fn loss(history: &History, summary: &Summary) -> Option<String> {
    let kind = match history.model.settings.likelihood {
        Likelihood::CrossEntropy => "cross-entropy",
        Likelihood::SquaredError => "squared error",
    };
    Some(format!(
        "<strong>The reconstruction loss is {}</strong> over the last steps ({kind}, summed over an image).",
        number(summary.recon?)
    ))
}

fn usage(sample: &Sample) -> String {
    let latents = sample.latents();
    let active = latents
        .iter()
        .filter(|latent| !latent.is_collapsed())
        .count();
    let categories = sample.variables().concat();
    let used = categories.iter().filter(|category| category.images > 0);
    let caveat = if active < latents.len() {
        " R̄ is a mean over all pairs, those with a collapsed latent too."
    } else {
        ""
    };
    format!(
        "The model uses {} of its {} latents and {} of its {} categories.{caveat}",
        active,
        latents.len(),
        used.count(),
        categories.len()
    )
}

fn data(history: &History, sample: &Sample) -> String {
    let model = history.model;
    let mut text = format!(
        "Training data: <strong>{}</strong>, {} of {}.",
        escape(&model.data),
        count(model.images as u64, "image"),
        model.image
    );
    let shown = sample.data.description();
    if shown != model.data {
        text += &format!(
            " The pictures, and the use of latents and categories, are from <strong>{}</strong>.",
            escape(&shown)
        );
    }
    text
}

fn progress(history: &History) -> String {
    let (done, saved, schedule) = (history.steps(), history.model.step, history.schedule);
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
            " The pictures, and the use of latents and categories, are those of the model saved at step {}.",
            HumanCount(saved)
        );
    }
    text
}

/// The worst disagreement with the reference.
pub fn audit(history: &History) -> String {
    let errors = history.diagnostics().flat_map(|(step, at)| {
        [("G", at.audit.g), ("D", at.audit.d), ("Δ", at.audit.delta)]
            .map(|(term, error)| (error, term, step))
    });
    let Some((error, term, step)) = errors.max_by(|a, b| a.0.total_cmp(&b.0)) else {
        return "<p>The log holds no audit yet.</p>".into();
    };
    format!(
        "<p>At each diagnostic, the f64 reference recomputes a few live samples of G, D and Δ. \
         Over {} in the log, the worst relative disagreement was <strong>{}</strong>, in {term} at step {}. \
         One above {} stops training, and is not logged.</p>",
        count(history.diagnostics().count() as u64, "audit"),
        number(error),
        HumanCount(step),
        number(history.model.settings.audit_tolerance)
    )
}
