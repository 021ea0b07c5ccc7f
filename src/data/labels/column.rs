//! One column of a table, as numbers or as categories.

use std::collections::HashMap;

use super::{folded, ranks};

/// What spreadsheets and data frames write for a value that is missing.
const MISSING: [&str; 7] = ["", "na", "n/a", "nan", "null", "-", "?"];

/// Each cell's place among the column's distinct values; or the row of a bad cell, and its fault.
///
/// `commas` says that the table's cells are divided by semicolons, as where decimals take a comma.
pub fn levels<'a>(
    cells: impl Iterator<Item = &'a str>,
    commas: bool,
) -> Result<Vec<u32>, (usize, String)> {
    let (mut known, mut distinct) = (HashMap::new(), Vec::new());
    let ids = Vec::from_iter(cells.enumerate().map(|(row, cell)| {
        *known.entry(cell).or_insert_with(|| {
            distinct.push((row, cell));
            distinct.len() - 1
        })
    }));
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
    let levels = match (read('.').map(|x| ranks(&x)), read(',').map(|x| ranks(&x))) {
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
    };
    Ok(ids.into_iter().map(|id| levels[id]).collect())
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
