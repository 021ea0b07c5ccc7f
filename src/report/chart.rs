//! Line charts over a run's steps, as SVG that needs no style sheet.

use std::ops::Range;

use indicatif::HumanCount;

/// The plot's place in the picture. The legend goes below it.
const ACROSS: Range<f64> = 56.0..332.0;
const UP: Range<f64> = 220.0..22.0;
/// A longer line is averaged down to at most this many points.
const MAX_POINTS: usize = 250;
/// A line with no more points than this has a dot at each.
const FEW_POINTS: usize = 3;

/// A colour from Okabe and Ito's palette, with dashes that tell it apart in grey too.
#[derive(Clone, Copy)]
pub struct Pen {
    colour: &'static str,
    dashes: &'static str,
}

impl Pen {
    pub const BLUE: Self = Self {
        colour: "#0072b2",
        dashes: "none",
    };
    pub const ORANGE: Self = Self {
        colour: "#d55e00",
        dashes: "6 3",
    };
    pub const BLACK: Self = Self {
        colour: "#000",
        dashes: "2 2",
    };

    fn draw(self, path: &str) -> String {
        let Self { colour, dashes } = self;
        format!(
            r#"<path d="{path}" fill="none" stroke="{colour}" stroke-width="1.6" stroke-linejoin="round" stroke-dasharray="{dashes}"/>"#
        )
    }
}

/// Values at steps.
pub struct Line {
    label: &'static str,
    pen: Pen,
    pub points: Vec<(f64, f64)>,
}

impl Line {
    /// Keeps the finite values, and averages neighbours if there are more than can be seen.
    pub fn new(label: &'static str, pen: Pen, values: impl Iterator<Item = (u64, f64)>) -> Self {
        let values: Vec<_> = values.filter(|(_, value)| value.is_finite()).collect();
        let mean = |bin: &[(u64, f64)]| {
            let (x, y) = bin.iter().fold((0.0, 0.0), |(x, y), &(step, value)| {
                (x + step as f64, y + value)
            });
            (x / bin.len() as f64, y / bin.len() as f64)
        };
        let bins = values.chunks(values.len().div_ceil(MAX_POINTS).max(1));
        Self {
            label,
            pen,
            points: bins.map(mean).collect(),
        }
    }
}

/// One panel.
pub struct Chart<'a> {
    pub title: &'static str,
    pub lines: &'a [Line],
    /// A value to mark with a level line.
    pub level: Option<f64>,
    /// The last step.
    pub steps: u64,
    /// The last step of Phase 1.
    pub boundary: u64,
}

impl Chart<'_> {
    pub fn figure(&self) -> String {
        let lines = || self.lines.iter().filter(|line| !line.points.is_empty());
        let values = lines().flat_map(|line| &line.points).map(|point| point.1);
        let (x, y) = (
            Axis::steps(self.steps),
            Axis::around(values.chain(self.level)),
        );
        let mut svg = frame(&x, &y) + &self.phases(&x);
        if let Some(level) = self.level {
            svg += &rule(
                &format!("M{} {:.1}H{}", ACROSS.start, y.place(level), ACROSS.end),
                "#555",
            );
        }
        for (row, line) in lines().enumerate() {
            let places: Vec<_> = line
                .points
                .iter()
                .map(|point| (x.place(point.0), y.place(point.1)))
                .collect();
            let corners: Vec<_> = places
                .iter()
                .map(|(x, y)| format!("{x:.1} {y:.1}"))
                .collect();
            svg += &line.pen.draw(&format!("M{}", corners.join("L")));
            if places.len() <= FEW_POINTS {
                let colour = line.pen.colour;
                svg.extend(places.iter().map(|(x, y)| {
                    format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="3" fill="{colour}"/>"#)
                }));
            }
            let height = UP.start + 52.0 + 16.0 * row as f64;
            svg += &line.pen.draw(&format!("M{} {height}h24", ACROSS.start));
            svg += &text(ACROSS.start + 30.0, height + 4.0, "start", line.label);
        }
        let title = self.title;
        format!(
            r#"<figure><figcaption>{title}</figcaption><svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 356 314" font-size="12" role="img" aria-label="{title}">{svg}</svg></figure>
"#
        )
    }

    /// The names of the phases, and the line between them once the run has passed it.
    fn phases(&self, x: &Axis) -> String {
        let top = UP.end - 7.0;
        if self.steps <= self.boundary {
            return text(ACROSS.start, top, "start", "Phase 1");
        }
        let at = x.place(self.boundary as f64);
        // The names keep inside the picture, wherever the line is.
        let names = at.min(ACROSS.end - 32.0);
        rule(&format!("M{at:.1} {}V{}", UP.start, UP.end - 4.0), "#555")
            + &text(names - 5.0, top, "end", "Phase 1")
            + &text(names + 5.0, top, "start", "Phase 2")
    }
}

/// Both axes, with their ticks and grid.
fn frame(x: &Axis, y: &Axis) -> String {
    let (left, right, bottom) = (ACROSS.start, ACROSS.end, UP.start);
    let mut svg = String::new();
    for &tick in &y.ticks {
        let at = y.place(tick);
        svg += &rule(&format!("M{left} {at:.1}H{right}"), "#e4e4e4");
        svg += &text(left - 6.0, at + 4.0, "end", &tick_label(tick));
    }
    if y.log {
        let label = text(-bottom.midpoint(UP.end), 10.0, "middle", "log scale");
        svg += &format!(r#"<g transform="rotate(-90)">{label}</g>"#);
    }
    for &tick in &x.ticks {
        let at = x.place(tick);
        svg += &rule(&format!("M{at:.1} {bottom}v4"), "#000");
        svg += &text(
            at,
            bottom + 17.0,
            "middle",
            &HumanCount(tick as u64).to_string(),
        );
    }
    svg + &rule(&format!("M{left} {}V{bottom}H{right}", UP.end), "#000")
        + &text(left.midpoint(right), bottom + 33.0, "middle", "step")
}

fn rule(path: &str, colour: &str) -> String {
    format!(r#"<path d="{path}" fill="none" stroke="{colour}"/>"#)
}

fn text(x: f64, y: f64, anchor: &str, words: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{words}</text>"#)
}

/// Going through f32 drops the rounding error of a multiple of 0.1.
fn tick_label(tick: f64) -> String {
    if tick == 0.0 || (1e-3..1e5).contains(&tick) {
        format!("{}", tick as f32)
    } else {
        format!("{:e}", tick as f32)
    }
}

struct Axis {
    values: Range<f64>,
    places: Range<f64>,
    log: bool,
    ticks: Vec<f64>,
}

impl Axis {
    fn steps(last: u64) -> Self {
        let last = last.max(1) as f64;
        let stride = round_stride(last).max(1.0);
        Self::linear(last, stride, (last / stride).floor(), ACROSS)
    }

    /// Holds values that are not negative: logarithmic if they span a factor of 8, or else from 0.
    fn around(values: impl Iterator<Item = f64>) -> Self {
        let (low, high) = values
            .filter(|&value| value > 0.0)
            .fold((f64::INFINITY, 0f64), |(low, high), value| {
                (low.min(value), high.max(value))
            });
        if high < 8.0 * low {
            let high = if high > 0.0 { high } else { 1.0 };
            let stride = round_stride(high);
            let strides = (high / stride).ceil();
            return Self::linear(strides * stride, stride, strides, UP);
        }
        let values = low / 1.2..high * 1.2;
        let decades = (high / low).log10();
        let leads: &[f64] = if decades < 2.5 {
            &[1.0, 2.0, 5.0]
        } else {
            &[1.0]
        };
        let ticks = (low.log10().floor() as i32..=high.log10().ceil() as i32)
            .step_by((decades / 7.0).ceil() as usize)
            .flat_map(|power| leads.iter().map(move |lead| lead * 10f64.powi(power)))
            .filter(|tick| values.contains(tick))
            .collect();
        Self {
            values,
            places: UP,
            log: true,
            ticks,
        }
    }

    fn linear(end: f64, stride: f64, strides: f64, places: Range<f64>) -> Self {
        let ticks = (0..=strides as u32)
            .map(|k| f64::from(k) * stride)
            .collect();
        Self {
            values: 0.0..end,
            places,
            log: false,
            ticks,
        }
    }

    /// Where a value is drawn. Zero lies at the foot of a logarithmic axis.
    fn place(&self, value: f64) -> f64 {
        let [value, start, end] = [
            value.max(self.values.start),
            self.values.start,
            self.values.end,
        ]
        .map(|value| if self.log { value.ln() } else { value });
        self.places.start + (value - start) / (end - start) * (self.places.end - self.places.start)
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

    fn labels(values: &[f64]) -> Vec<String> {
        let axis = Axis::around(values.iter().copied());
        axis.ticks.into_iter().map(tick_label).collect()
    }

    #[test]
    fn ticks_are_round_and_cover_the_values() {
        assert_eq!(
            labels(&[0.3, 0.47]),
            ["0", "0.1", "0.2", "0.3", "0.4", "0.5"]
        );
        assert_eq!(
            labels(&[90.0, 1900.0]),
            ["100", "200", "500", "1000", "2000"]
        );
        assert_eq!(
            labels(&[0.0, 1e-5, 0.02]),
            ["1e-5", "1e-4", "0.001", "0.01"]
        );
        assert_eq!(labels(&[]), labels(&[1.0]));
        assert_eq!(Axis::steps(1).ticks, [0.0, 1.0]);
    }

    #[test]
    fn a_long_line_is_averaged_down() {
        let values = (1..=250_000).map(|step| (step, (step % 2) as f64));
        let points = Line::new("", Pen::BLUE, values).points;
        assert_eq!((points.len(), points[0]), (MAX_POINTS, (500.5, 0.5)));
    }
}
