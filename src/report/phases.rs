//! The three panels of the first figure of Dehdarirad et al.

use super::draw::{Axis, Canvas, Chart, Line, Pen};
use super::page::{Figure, Page};
use super::study::History;
use crate::export::Table;
use crate::train::Diagnostic;

/// Each panel's title, the name of its axis, and the level to mark on it.
const PANELS: [(&str, &str, Option<f64>); 3] = [
    ("Order swap", "mean over pairs", None),
    ("R̄, the mean of Δ / (C·D)", "R̄", Some(1.0)),
    ("Reconstruction loss", "loss", None),
];

/// Those panels that have a point, with their numbers; `None` if none has.
pub fn panels(
    lines: &[Vec<Line>; 3],
    steps: u64,
    boundary: Option<u64>,
) -> Option<(Canvas, Table)> {
    let (mut charts, mut numbers) = (Vec::new(), Vec::new());
    for ((title, axis, level), lines) in PANELS.into_iter().zip(lines) {
        let points = || {
            lines
                .iter()
                .flat_map(|line| line.points.iter().map(move |p| (line, p)))
        };
        if points().next().is_none() {
            continue;
        }
        numbers.extend(points().map(|(line, (step, value))| (title, &line.label, step, value)));
        let x = Axis::counting("step", steps);
        let chart = Chart {
            title: &format!("({}) {title}", ["a", "b", "c"][charts.len()]),
            lines,
            guide: level.map(|level| x.ends.map(|end| (end, level))),
            y: Axis::around(axis, points().map(|(_, point)| point.1).chain(level)),
            x,
            boundary,
        };
        charts.push(chart.draw());
    }
    let numbers = Table::new("panel line step value", numbers);
    (!charts.is_empty()).then(|| (Canvas::grid(charts, 3), numbers))
}

pub fn section(page: &mut Page, history: &History) -> String {
    let boundary = history
        .curves
        .diagnostics()
        .next()
        .map(|_| history.schedule.phase1_steps);
    let Some((canvas, numbers)) = panels(&lines(history), history.curves.steps(), boundary) else {
        return "<p>There are no steps to plot.</p>".into();
    };
    let about_c = match (boundary, history.calibrated_c()) {
        (None, _) => "",
        (_, None) => {
            "C is not calibrated yet, so each point uses the C that calibration would have given then. "
        }
        _ => {
            "Phase 2 trains the model toward Δ ≥ C·D, and Phase 1 is drawn at the C that was calibrated \
            at its end. Lowering C raises R̄ for nothing, so judge by the calibrated C. "
        }
    };
    let last = history
        .curves
        .diagnostics()
        .next_back()
        .and_then(|(_, at)| at.missed);
    let missed = last.zip(history.model.settings.hinge_pairs).map(|(share, pairs)| {
        format!(" The hinge decodes the top {pairs} pairs, and at the last diagnostic missed {:.0}% of the violation.", 100.0 * share)
    });
    page.figure(Figure {
        name: "training",
        title: "Training",
        caption: &format!(
            "{about_c}The loss leaves out any step on which Ĝ stood in for G. Long curves are averaged over \
             neighbouring steps.{}",
            missed.unwrap_or_default()
        ),
        canvas,
        numbers,
    })
}

/// The lines of each panel. The first of each is the one that runs are compared by.
pub fn lines(history: &History) -> [Vec<Line>; 3] {
    let (calibrated, epsilon) = (history.calibrated_c(), history.model.settings.epsilon);
    let c = |at: &Diagnostic| calibrated.unwrap_or(at.c_calibrated);
    let line = |label, pen, from: u64, value: &dyn Fn(&Diagnostic) -> f64| {
        let shown = history
            .curves
            .diagnostics()
            .filter(|&(step, _)| step >= from);
        Line::new(label, pen, shown.map(|(step, at)| (step as f64, value(at))))
    };
    let [bound, ratio] = match calibrated {
        Some(_) => ["calibrated C × mean D", "at the calibrated C"],
        None => ["provisional C × mean D", "at the provisional C"],
    };
    let phase2 = history.schedule.phase1_steps + 1;
    let recon = history.curves.recon.iter();
    let recon = recon.map(|&(step, loss)| (step as f64, loss.into()));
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
        vec![Line::new("with sampled latents", Pen::BLUE, recon)],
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
                    missed: None,
                    audit: Audit {
                        g: 0.0,
                        d: 0.0,
                        delta: 0.0,
                        u: None,
                    },
                    pairs: PairMeans {
                        d: vec![1.0],
                        delta: vec![8.0],
                    },
                }),
            });
        lines(&History::new(
            model,
            records.into_iter().take(done).collect(),
        ))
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
