//! Charts of lines and points.

use indicatif::HumanCount;

use super::{Anchor, Canvas, GREY, Pen};

/// The plot's edges in its panel: left and right, then bottom and top. The legend goes below it.
const ACROSS: [f64; 2] = [68.0, 278.0];
const UP: [f64; 2] = [208.0, 42.0];
/// A longer line is averaged down to at most this many points.
const MAX_POINTS: usize = 250;
/// A line with no more points than this has a dot at each.
const FEW_POINTS: usize = 3;

/// Some values, joined or not.
pub struct Line {
    /// Without one, it is not in the legend.
    pub label: String,
    pen: Pen,
    pub points: Vec<(f64, f64)>,
    joined: bool,
}

impl Line {
    /// Keeps the finite values, and averages neighbours if there are more than can be seen.
    pub fn new(label: &str, pen: Pen, values: impl Iterator<Item = (f64, f64)>) -> Self {
        let all = Self::dots(label, pen, values);
        let mean = |bin: &[(f64, f64)]| {
            let (x, y) = bin
                .iter()
                .fold((0.0, 0.0), |sum, p| (sum.0 + p.0, sum.1 + p.1));
            (x / bin.len() as f64, y / bin.len() as f64)
        };
        let bins = all
            .points
            .chunks(all.points.len().div_ceil(MAX_POINTS).max(1));
        Self {
            points: bins.map(mean).collect(),
            joined: true,
            ..all
        }
    }

    /// The finite values, each as a dot.
    pub fn dots(label: &str, pen: Pen, values: impl Iterator<Item = (f64, f64)>) -> Self {
        Self {
            label: label.into(),
            pen,
            points: values.filter(|(x, y)| (x + y).is_finite()).collect(),
            joined: false,
        }
    }
}

/// One panel.
pub struct Chart<'a> {
    pub title: &'a str,
    pub lines: &'a [Line],
    pub x: Axis,
    pub y: Axis,
    /// A straight line to compare with, by its ends.
    pub guide: Option<[(f64, f64); 2]>,
    /// The last step of Phase 1, if x counts steps.
    pub boundary: Option<u64>,
}

impl<'a> Chart<'a> {
    /// A chart whose axes, with these names, fit its lines.
    pub fn new(title: &'a str, [x, y]: [&'static str; 2], lines: &'a [Line]) -> Self {
        let points = || lines.iter().flat_map(|line| &line.points);
        Self {
            title,
            lines,
            x: Axis::around(x, points().map(|point| point.0)),
            y: Axis::around(y, points().map(|point| point.1)),
            guide: None,
            boundary: None,
        }
    }

    pub fn draw(&self) -> Canvas {
        let mut canvas = Canvas::new(ACROSS[1] + 24.0, UP[0] + 46.0);
        canvas.title((8.0, 13.0), self.title);
        self.frame(&mut canvas);
        let place = |&(x, y): &(f64, f64)| (self.x.place(x, ACROSS), self.y.place(y, UP));
        if let Some(ends) = self.guide {
            canvas.line(Pen::rule(GREY), &ends.each_ref().map(place));
        }
        for line in self.lines.iter().filter(|line| !line.points.is_empty()) {
            let places: Vec<_> = line.points.iter().map(place).collect();
            if line.joined {
                canvas.line(line.pen, &places);
            }
            if !line.joined || places.len() <= FEW_POINTS {
                let radius = if places.len() > 100 { 1.5 } else { 2.8 };
                places
                    .iter()
                    .for_each(|&at| canvas.dot(line.pen, at, radius));
            }
            if !line.label.is_empty() {
                let (x, y) = (ACROSS[0], canvas.height + 5.0);
                if line.joined {
                    canvas.line(line.pen, &[(x, y), (x + 24.0, y)]);
                } else {
                    canvas.dot(line.pen, (x + 12.0, y), 2.8);
                }
                canvas.text((x + 30.0, y), Anchor::Start, &line.label);
                canvas.height += 17.0;
            }
        }
        canvas
    }

    /// Both axes, with their ticks and grid, and the phases.
    fn frame(&self, canvas: &mut Canvas) {
        let ([left, right], [bottom, top]) = (ACROSS, UP);
        for (tick, label) in self.y.labels() {
            let at = self.y.place(tick, UP);
            canvas.line(Pen::rule("#e4e4e4"), &[(left, at), (right, at)]);
            canvas.text((left - 5.0, at), Anchor::End, &label);
        }
        let mut free_from = 0.0;
        for (tick, label) in self.x.labels() {
            let (at, half) = (self.x.place(tick, ACROSS), Canvas::measure(&label) / 2.0);
            canvas.line(Pen::rule("#000"), &[(at, bottom), (at, bottom + 4.0)]);
            if at - half >= free_from {
                canvas.text((at, bottom + 13.0), Anchor::Middle, &label);
                free_from = at + half + 6.0;
            }
        }
        canvas.line(
            Pen::rule("#000"),
            &[(left, top), (left, bottom), (right, bottom)],
        );
        canvas.text(
            (left.midpoint(right), bottom + 30.0),
            Anchor::Middle,
            &self.x.caption(),
        );
        canvas.upright(
            (11.0, bottom.midpoint(top)),
            Anchor::Middle,
            &self.y.caption(),
        );
        match self.boundary.map(|step| step as f64) {
            Some(step) if step < self.x.ends[1] => {
                let at = self.x.place(step, ACROSS);
                canvas.line(Pen::rule(GREY), &[(at, bottom), (at, top - 2.0)]);
                // The names keep inside the picture, wherever the line is.
                let names = at.min(right - 32.0);
                canvas.coloured((names - 5.0, top - 10.0), Anchor::End, "Phase 1", GREY);
                canvas.coloured((names + 5.0, top - 10.0), Anchor::Start, "Phase 2", GREY);
            }
            Some(_) => canvas.coloured((left, top - 10.0), Anchor::Start, "Phase 1", GREY),
            None => {}
        }
    }
}

#[derive(Clone)]
pub struct Axis {
    pub name: &'static str,
    pub ends: [f64; 2],
    log: bool,
    ticks: Vec<f64>,
}

impl Axis {
    /// Whole numbers from zero to `last`.
    pub fn counting(name: &'static str, last: u64) -> Self {
        let last = last.max(1) as f64;
        let stride = round_stride(last).max(1.0);
        Self::linear(name, last, stride, (last / stride).floor())
    }

    /// Holds values that are not negative: logarithmic if they span a factor of 8, or else from 0.
    pub fn around(name: &'static str, values: impl Iterator<Item = f64>) -> Self {
        let (low, high) = values
            .filter(|&value| value > 0.0)
            .fold((f64::INFINITY, 0f64), |(low, high), value| {
                (low.min(value), high.max(value))
            });
        if high < 8.0 * low {
            let high = if high > 0.0 { high } else { 1.0 };
            let stride = round_stride(high);
            let strides = (high / stride).ceil();
            return Self::linear(name, strides * stride, stride, strides);
        }
        let ends = [low / 1.2, high * 1.2];
        let decades = (high / low).log10();
        let leads: &[f64] = if decades < 2.5 {
            &[1.0, 2.0, 5.0]
        } else {
            &[1.0]
        };
        let ticks = (low.log10().floor() as i32..=high.log10().ceil() as i32)
            .step_by((decades / 7.0).ceil() as usize)
            .flat_map(|power| leads.iter().map(move |lead| lead * 10f64.powi(power)))
            .filter(|tick| (ends[0]..ends[1]).contains(tick))
            .collect();
        Self {
            name,
            ends,
            log: true,
            ticks,
        }
    }

    fn linear(name: &'static str, end: f64, stride: f64, strides: f64) -> Self {
        let ticks = (0..=strides as u32)
            .map(|k| f64::from(k) * stride)
            .collect();
        Self {
            name,
            ends: [0.0, end],
            log: false,
            ticks,
        }
    }

    fn caption(&self) -> String {
        format!(
            "{}{}",
            self.name,
            if self.log { " (log scale)" } else { "" }
        )
    }

    /// Going through f32 drops the rounding error of a multiple of 0.1.
    fn labels(&self) -> impl Iterator<Item = (f64, String)> {
        let label = |tick: f64| match tick {
            1e3..1e6 if tick.fract() == 0.0 => HumanCount(tick as u64).to_string(),
            0.0 | 1e-3..1e6 => format!("{}", tick as f32),
            _ => format!("{:e}", tick as f32).replace('-', "−"),
        };
        self.ticks.iter().map(move |&tick| (tick, label(tick)))
    }

    /// Where a value is drawn between two places. Zero lies at the foot of a logarithmic axis.
    fn place(&self, value: f64, [first, last]: [f64; 2]) -> f64 {
        let [value, start, end] = [value.max(self.ends[0]), self.ends[0], self.ends[1]]
            .map(|value| if self.log { value.ln() } else { value });
        first + (value - start) / (end - start) * (last - first)
    }
}

/// The least of 1, 2 or 5 times a power of ten that covers `span` in five strides.
fn round_stride(span: f64) -> f64 {
    let power = 10f64.powf((span / 5.0).log10().floor());
    let lead = [1.0, 2.0, 5.0]
        .into_iter()
        .find(|lead| 5.0 * lead * power >= span);
    lead.unwrap_or(10.0) * power
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(values: &[f64]) -> String {
        let axis = Axis::around("", values.iter().copied());
        Vec::from_iter(axis.labels().map(|tick| tick.1)).join(" ")
    }

    #[test]
    fn ticks_are_round_and_cover_the_values() {
        assert_eq!(labels(&[0.3, 0.47]), "0 0.1 0.2 0.3 0.4 0.5");
        assert_eq!(labels(&[90.0, 1900.0]), "100 200 500 1,000 2,000");
        assert_eq!(labels(&[0.0, 1e-5, 0.02]), "1e−5 1e−4 0.001 0.01");
        assert_eq!(labels(&[]), labels(&[1.0]));
        assert_eq!(Axis::counting("", 1).ticks, [0.0, 1.0]);
    }

    #[test]
    fn a_long_line_is_averaged_down() {
        let values = (1..=250_000).map(|step| (f64::from(step), f64::from(step % 2)));
        let points = Line::new("", Pen::BLUE, values).points;
        assert_eq!((points.len(), points[0]), (MAX_POINTS, (500.5, 0.5)));
    }
}
