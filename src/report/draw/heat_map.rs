//! A grid of coloured cells, with named rows and columns.

use super::{Anchor, Canvas, Scale};

/// The most that a cell may measure, and the least at which it has room for a mark.
const LARGEST: f64 = 46.0;
const MARKED_FROM: f64 = 11.0;
/// The room for the name of an axis.
const AXIS: f64 = 16.0;

pub struct Cell {
    pub row: usize,
    pub column: usize,
    pub colour: [u8; 3],
    /// A letter or a sign to write on it.
    pub mark: &'static str,
    /// The number by which the page's script knows it.
    pub pair: Option<usize>,
}

pub struct HeatMap<'a> {
    pub title: &'a str,
    /// What the columns are, and the rows.
    pub axes: [&'a str; 2],
    pub rows: Vec<String>,
    pub columns: Vec<String>,
    pub cells: Vec<Cell>,
    pub scale: Option<Scale>,
    /// The width that the cells may take together.
    pub width: f64,
}

impl HeatMap<'_> {
    pub fn draw(&self) -> Canvas {
        let side = (self.width / self.columns.len() as f64).min(LARGEST);
        let [width, height] = [&self.columns, &self.rows].map(|names| side * names.len() as f64);
        let longest = |names: &[String]| {
            names
                .iter()
                .map(|name| Canvas::measure(name))
                .fold(0.0, f64::max)
        };
        let upright = longest(&self.columns) > (side - 4.0).max(16.0);
        let below = if upright {
            longest(&self.columns) + 18.0
        } else {
            30.0
        };
        let (left, top) = (longest(&self.rows) + 14.0 + AXIS, 32.0);
        let whole = (left + width + 68.0).max(left + 1.15 * Canvas::measure(self.title) + 12.0);
        let mut canvas = Canvas::new(whole, top + height + below + AXIS);
        let foot = (left + width / 2.0, top + height + below);
        canvas.text(foot, Anchor::Middle, self.axes[0]);
        canvas.upright((11.0, top + height / 2.0), Anchor::Middle, self.axes[1]);
        canvas.title((left, 14.0), self.title);
        // Small cells overlap, or the seams between them would show as a pattern.
        let gap = if side >= MARKED_FROM { 1.0 } else { -0.5 };
        for cell in &self.cells {
            let (x, y) = (
                left + side * cell.column as f64,
                top + side * cell.row as f64,
            );
            let [r, g, b] = cell.colour;
            let pair = cell
                .pair
                .map_or(String::new(), |pair| format!(r#" data-pair="{pair}""#));
            let fill = format!("#{r:02x}{g:02x}{b:02x}");
            canvas.rectangle([x, y, side - gap, side - gap], &fill, &pair);
            if side >= MARKED_FROM && !cell.mark.is_empty() {
                let light = 3 * u32::from(r) + 6 * u32::from(g) + u32::from(b) > 1300;
                let middle = (x + (side - gap) / 2.0, y + (side - gap) / 2.0);
                canvas.coloured(
                    middle,
                    Anchor::Middle,
                    cell.mark,
                    if light { "#000" } else { "#fff" },
                );
            }
        }
        // Names that have to be thinned get more air.
        let every = |room: f64| {
            if room <= side {
                1
            } else {
                (1.6 * room / side).ceil() as usize
            }
        };
        let middle = |k: usize| side * (k as f64 + 0.5);
        for (k, name) in self.rows.iter().enumerate().step_by(every(12.0)) {
            canvas.text((left - 5.0, top + middle(k)), Anchor::End, name);
        }
        let room = if upright {
            12.0
        } else {
            longest(&self.columns) + 4.0
        };
        for (k, name) in self.columns.iter().enumerate().step_by(every(room)) {
            if upright {
                canvas.upright((left + middle(k), top + height + 5.0), Anchor::End, name);
            } else {
                canvas.text(
                    (left + middle(k), top + height + 11.0),
                    Anchor::Middle,
                    name,
                );
            }
        }
        if let Some(scale) = self.scale {
            scale.bar(&mut canvas, (left + width + 8.0, top), height - gap);
        }
        canvas
    }
}
