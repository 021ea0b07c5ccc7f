//! The three panels of the first figure of Dehdarirad et al.

use super::History;
use super::chart::{Chart, Line, Pen};
use crate::train::Diagnostic;

pub fn panels(history: &History) -> String {
    if history.records.is_empty() {
        return "<p>There are no steps to plot.</p>".into();
    }
    let (steps, boundary) = (history.steps(), history.schedule.phase1_steps);
    let panel = |title, level, lines: &[Line]| {
        Chart {
            title,
            lines,
            level,
            steps,
            boundary,
        }
        .figure()
    };
    let [swap, ratio, recon] = lines(history);
    let panels = [
        panel("Order swap and BCH deviation", None, &swap),
        panel("R̄, the mean of Δ / (C·D)", Some(1.0), &ratio),
        panel("Reconstruction loss", None, &recon),
    ];
    let about_c = if history.calibrated_c().is_some() {
        "Phase 1 is drawn at the C that was calibrated at its end. Lowering C raises R̄ for nothing, \
         so judge by the calibrated C."
    } else {
        "C is not calibrated yet, so each point uses the C that calibration would have given then."
    };
    format!(
        "<p>For a pair of latents, the BCH deviation D says how far their generators are from commuting, \
         and the order swap Δ how much the image changes when the two act in the other order. \
         Phase 2 trains the decoder toward Δ ≥ C·D. Means are over all pairs.</p>\n\
         <div class=\"panels\">\n{}</div>\n\
         <p>{about_c} The loss leaves out the steps on which Ĝ stood in for G. \
         Long curves are averaged over neighbouring steps.</p>",
        panels.concat()
    )
}

fn lines(history: &History) -> [Vec<Line>; 3] {
    let (calibrated, epsilon) = (history.calibrated_c(), history.model.settings.epsilon);
    let c = |at: &Diagnostic| calibrated.unwrap_or(at.c_calibrated);
    let line = |label, pen, from: u64, value: &dyn Fn(&Diagnostic) -> f64| {
        let shown = history.diagnostics().filter(|&(step, _)| step >= from);
        Line::new(label, pen, shown.map(|(step, at)| (step, value(at))))
    };
    let [bound, ratio] = match calibrated {
        Some(_) => ["calibrated C × mean D", "at the calibrated C"],
        None => ["provisional C × mean D", "at the provisional C"],
    };
    let phase2 = history.schedule.phase1_steps + 1;
    let own_steps = history.records.iter().filter(|record| !record.g_hat);
    let recon =
        own_steps.filter_map(|record| Some((record.step, (*record.terms.get("recon")?).into())));
    [
        vec![
            line("mean Δ", Pen::BLUE, 0, &|at| at.pairs.overall().1),
            line(bound, Pen::ORANGE, 0, &|at| c(at) * at.pairs.overall().0),
            line("adapted C × mean D", Pen::BLACK, phase2, &|at| {
                at.c * at.pairs.overall().0
            }),
        ],
        vec![
            line(ratio, Pen::BLUE, 0, &|at| at.pairs.r_bar(c(at), epsilon)),
            line("at the adapted C", Pen::BLACK, phase2, &|at| at.r_bar),
        ],
        vec![Line::new(
            "per image, with sampled latents",
            Pen::BLUE,
            recon,
        )],
    ]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::ImageShape;
    use crate::diagnostics::{Audit, PairMeans};
    use crate::train::{Record, Schedule};
    use crate::{Settings, Trained};

    /// The lines after `done` steps of a run of three, whose second step uses Ĝ and ends Phase 1.
    /// Its one pair has D = 1 and Δ = 8 throughout, and C is 1, then 2 as calibrated, then 4.
    fn lines_after(done: usize) -> [Vec<Line>; 3] {
        let model = Trained {
            settings: Settings {
                steps: Some(3),
                phase1_epochs: 2,
                phase2_epochs: 1,
                epsilon: 0.0,
                ..Settings::preset("dsprites").unwrap()
            },
            image: ImageShape {
                height: 1,
                width: 1,
                channels: 1,
            },
            data: String::new(),
            images: 1,
            step: 0,
            weights: Default::default(),
        };
        let schedule = Schedule::new(&model.settings, 1);
        let records =
            [(1, 1.0, 1.0), (2, 2.0, 2.0), (3, 4.0, 2.0)].map(|(step, c, c_calibrated)| Record {
                step,
                phase: schedule.phase_after(step - 1),
                g_hat: step == 2,
                terms: [("recon".into(), 10.0 * step as f32)].into(),
                diagnostic: Some(Diagnostic {
                    c,
                    c_calibrated,
                    r_bar: 8.0 / c,
                    r_bar_calibrated: 8.0 / c_calibrated,
                    f_active: 0.0,
                    audit: Audit {
                        g: 0.0,
                        d: 0.0,
                        delta: 0.0,
                    },
                    pairs: PairMeans {
                        d: vec![1.0],
                        delta: vec![8.0],
                    },
                }),
            });
        lines(&History {
            model: &model,
            records: &records[..done],
            schedule,
        })
    }

    fn values(line: &Line) -> Vec<f64> {
        line.points.iter().map(|point| point.1).collect()
    }

    #[test]
    fn phase_1_is_redrawn_at_the_calibrated_c() {
        assert_eq!(values(&lines_after(1)[1][0]), [8.0]);
        let [swap, ratio, _] = lines_after(3);
        assert_eq!(values(&swap[1]), [2.0; 3]);
        assert_eq!(values(&ratio[0]), [4.0; 3]);
        assert_eq!(ratio[1].points, [(3.0, 2.0)]);
    }

    #[test]
    fn the_loss_leaves_out_the_steps_with_g_hat() {
        assert_eq!(lines_after(3)[2][0].points, [(1.0, 10.0), (3.0, 30.0)]);
    }
}
