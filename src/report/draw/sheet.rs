//! Pictures in named rows and columns.

use super::{Anchor, Canvas, GREY, Map, Pen, Scale, Tile};

/// The width that a row's pictures may take together, and the most that one may measure.
const WIDTH: f64 = 730.0;
const LARGEST: f64 = 92.0;
const GAP: f64 = 2.0;
const LINE: f64 = 15.0;

/// A centre and an axis through it, in shares of a picture's width and height.
#[derive(Clone, Copy)]
pub struct Mark {
    pub centre: (f64, f64),
    /// From the centre to one end.
    pub reach: (f64, f64),
    pub pen: Pen,
}

#[derive(Default)]
pub struct Row {
    /// Lines after the first are grey.
    pub name: String,
    pub tiles: Vec<Tile>,
    /// What is written under each picture.
    pub notes: Vec<String>,
    /// What is drawn over the picture in a column.
    pub marks: Vec<(usize, Mark)>,
    /// The key to its colours.
    pub scale: Option<Scale>,
}

impl Row {
    pub fn new(name: &str, tiles: Vec<Tile>) -> Self {
        Self {
            name: name.into(),
            tiles,
            ..Self::default()
        }
    }

    /// Some maps, in the colours of a scale.
    pub fn of_maps<'m>(name: &str, maps: impl IntoIterator<Item = &'m Map>, scale: Scale) -> Self {
        Self {
            scale: Some(scale),
            ..Self::new(name, maps.into_iter().map(|map| map.paint(scale)).collect())
        }
    }

    pub fn noted(self, notes: impl IntoIterator<Item = String>) -> Self {
        let notes = notes.into_iter().collect();
        Self { notes, ..self }
    }
}

#[derive(Default)]
pub struct Sheet {
    /// What the heads are, written before them.
    pub corner: &'static str,
    pub heads: Vec<String>,
    /// At least one, with at least one picture.
    pub rows: Vec<Row>,
    /// The column that has a wider gap before it.
    pub apart: Option<usize>,
}

impl Sheet {
    pub fn draw(&self) -> Canvas {
        let columns = self
            .rows
            .iter()
            .map(|row| row.tiles.len())
            .max()
            .unwrap_or(1);
        let (across, down) = self.rows[0].tiles[0].size();
        let side = (WIDTH / columns as f64 - GAP).min(LARGEST);
        let [width, height] =
            [across, down].map(|size| side * size as f64 / across.max(down) as f64);
        let names = self
            .rows
            .iter()
            .flat_map(|row| row.name.lines())
            .chain([self.corner]);
        let left = names.map(Canvas::measure).fold(0.0, f64::max) + 12.0;
        let x = |column: usize| {
            let apart = self.apart.is_some_and(|first| column >= first);
            left + (side + GAP) * column as f64 + 10.0 * f64::from(apart)
        };
        let keyed = self.rows.iter().any(|row| row.scale.is_some());
        let mut canvas = Canvas::new(x(columns) + if keyed { 62.0 } else { 4.0 }, 4.0);
        if !self.heads.is_empty() {
            canvas.text((left - 8.0, 12.0), Anchor::End, self.corner);
            for (column, head) in self.heads.iter().enumerate() {
                canvas.text((x(column) + side / 2.0, 12.0), Anchor::Middle, head);
            }
            canvas.height = 24.0;
        }
        for row in &self.rows {
            let lines = row.name.lines().count() as f64;
            let room = height
                .max(LINE * lines)
                .max(if row.scale.is_some() { 26.0 } else { 0.0 });
            let (middle, y) = (
                canvas.height + room / 2.0,
                canvas.height + (room - height) / 2.0,
            );
            for (line, words) in row.name.lines().enumerate() {
                let at = (
                    left - 8.0,
                    middle + LINE * (line as f64 - (lines - 1.0) / 2.0),
                );
                canvas.coloured(at, Anchor::End, words, if line > 0 { GREY } else { "#000" });
            }
            let start = |column| x(column) + (side - width) / 2.0;
            for (column, tile) in row.tiles.iter().enumerate() {
                canvas.picture([start(column), y, width, height], tile);
            }
            for &(column, Mark { centre, reach, pen }) in &row.marks {
                let at = |along: f64| {
                    let share = |centre: f64, reach: f64| (centre + along * reach).clamp(0.0, 1.0);
                    (
                        start(column) + width * share(centre.0, reach.0),
                        y + height * share(centre.1, reach.1),
                    )
                };
                canvas.line(pen, &[at(-1.0), at(1.0)]);
                canvas.dot(pen, at(0.0), if pen.dashes == "none" { 2.2 } else { 3.6 });
            }
            if let Some(scale) = row.scale {
                let top = canvas.height;
                scale.bar(&mut canvas, (x(columns) + 4.0, top), room);
            }
            canvas.height += room + GAP;
            for (column, note) in row.notes.iter().enumerate() {
                let at = (x(column) + side / 2.0, canvas.height + 7.0);
                canvas.coloured(at, Anchor::Middle, note, GREY);
            }
            canvas.height += if row.notes.is_empty() {
                0.0
            } else {
                LINE + 4.0
            };
        }
        canvas.height += 2.0;
        canvas
    }
}
