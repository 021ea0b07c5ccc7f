//! One column of a table, as numbers or as categories.

use std::collections::HashMap;

use super::{folded, ranks};

/// What spreadsheets and data frames write for a value that is missing.
const MISSING: [&str; 7] = ["", "na", "n/a", "nan", "null", "-", "?"];

/// A column with fewer different cells than this is searched, which is quicker than to hash.
const FEW: usize = 8;

/// Cells, with each text kept once.
#[derive(Clone, Default)]
pub struct Column {
    /// Each row's place in `texts`.
    rows: Vec<u32>,
    texts: Vec<Box<str>>,
    places: HashMap<Box<str>, u32>,
}

impl Column {
    pub fn push(&mut self, cell: &str) {
        let known = if self.texts.len() < FEW {
            let same = |text: &str| text.bytes().eq(cell.bytes());
            (self.texts.iter().position(|text| same(text))).map(|place| place as u32)
        } else {
            self.places.get(cell).copied()
        };
        self.rows.push(known.unwrap_or(self.texts.len() as u32));
        if known.is_none() {
            self.places.insert(cell.into(), self.texts.len() as u32);
            self.texts.push(cell.into());
        }
    }

    pub fn cell(&self, row: usize) -> &str {
        &self.texts[self.rows[row] as usize]
    }

    /// Whether a later cell has the text of the first.
    pub fn repeats_first(&self) -> bool {
        self.rows[1..].contains(&self.rows[0])
    }

    pub fn drop_first(&mut self) {
        self.rows.remove(0);
    }

    /// For each of some rows, the place of its value among theirs; or a bad cell's row, and its fault.
    ///
    /// `commas` says that the table's cells are divided by semicolons, as where decimals take a comma.
    pub fn levels(&self, rows: &[usize], commas: bool) -> Result<Vec<u32>, (usize, String)> {
        let (mut known, mut distinct) = (vec![None; self.texts.len()], Vec::new());
        let ids = Vec::from_iter(rows.iter().map(|&row| {
            *known[self.rows[row] as usize].get_or_insert_with(|| {
                distinct.push((row, self.cell(row)));
                distinct.len() as u32 - 1
            })
        }));
        let levels = levels(&distinct, commas)?;
        Ok(ids.into_iter().map(|id| levels[id as usize]).collect())
    }
}

/// [`Column::levels`], of cells that all differ, each with its row.
fn levels(distinct: &[(usize, &str)], commas: bool) -> Result<Vec<u32>, (usize, String)> {
    let is_missing = |cell: &str| {
        MISSING.iter().any(|word| word.eq_ignore_ascii_case(cell))
            || (cell.starts_with('#')
                && cell.ends_with(['!', '?', 'A'])
                && cell.contains(['!', '?', '/']))
    };
    if let Some((row, cell)) = distinct.iter().find(|(_, cell)| is_missing(cell)) {
        return Err((*row, format!("has no value ({cell:?})")));
    }
    let read = |mark| {
        distinct
            .iter()
            .map(|(_, cell)| number(cell, mark))
            .collect::<Option<Vec<_>>>()
    };
    let has_comma = distinct.iter().any(|(_, cell)| cell.contains(','));
    Ok(
        match (read('.').map(|x| ranks(&x)), read(',').map(|x| ranks(&x))) {
            (Some(point), Some(comma)) if point != comma && (commas || has_comma) => {
                let (row, cell) = distinct
                    .iter()
                    .find(|(_, cell)| number(cell, '.') != number(cell, ','))
                    .expect("the readings differ");
                return Err((
                    *row,
                    format!(
                        "has {cell:?}, which may be a decimal or have a thousands separator; save it without such separators"
                    ),
                ));
            }
            (Some(levels), _) | (None, Some(levels)) => levels,
            (None, None) => {
                let (numbers, words): (Vec<&(usize, &str)>, Vec<_>) =
                    distinct.iter().partition(|(_, cell)| is_number(cell));
                if numbers.len() > words.len() {
                    let stray = words.first().copied().or(distinct
                        .iter()
                        .find(|(_, cell)| number(cell, '.').is_none()));
                    let (row, cell) = stray.expect("some cell is no number");
                    return Err((
                        *row,
                        format!("has {cell:?}, which is not a number like the others"),
                    ));
                }
                ranks(&Vec::from_iter(
                    distinct.iter().map(|(_, cell)| folded(cell)),
                ))
            }
        },
    )
}

pub fn is_number(cell: &str) -> bool {
    number(cell, '.').or(number(cell, ',')).is_some()
}

/// A number as a spreadsheet shows it, with this decimal `mark`.
fn number(cell: &str, mark: char) -> Option<f64> {
    let plain = cell
        .replace('−', "-")
        .replace(['%', '°', '$', '€', '£'], "");
    let plain = plain.trim().trim_start_matches('\'');
    let negative = plain
        .strip_prefix('(')
        .and_then(|rest| rest.strip_suffix(')'))
        .or(plain.strip_suffix('-'));
    let plain = negative.unwrap_or(plain).trim();
    let (whole, fraction) = plain.split_once(mark).unwrap_or((plain, ""));
    let groups = Vec::from_iter(whole.split([',', '.', ' ', '\'', '’', '\u{a0}', '\u{202f}']));
    let lead = groups[0].trim_start_matches(['-', '+']);
    let grouped = (1..=3).contains(&lead.len())
        && !lead.starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3);
    let point = if fraction.is_empty() { "" } else { "." };
    let value: f64 = format!("{}{point}{fraction}", groups.concat())
        .parse()
        .ok()?;
    let scale =
        if cell.contains('%') { 100.0 } else { 1.0 } * if negative.is_some() { -1.0 } else { 1.0 };
    ((groups.len() == 1 || grouped) && value.is_finite()).then_some(value / scale)
}
