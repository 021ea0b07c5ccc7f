//! A table of factors, as a spreadsheet, a data frame or CelebA's authors saved it.

use std::collections::HashMap;

use csv::{ReaderBuilder, StringRecord};

use super::column::{Column, is_number};
use super::{folded, of_columns};
use crate::data::Factors;
use crate::data::formats::is_picture;

/// The headings of columns that tell rows apart, and so are no factors.
const ROW_LABELS: [&str; 6] = ["", "unnamed: 0", "index", "idx", "id", "row"];

/// The factors of `count` images. Pictures, which have `names`, find their rows by them.
pub fn read(
    bytes: &[u8],
    count: usize,
    names: &[Box<str>],
    notes: &mut Vec<String>,
) -> Result<Factors, String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed || text.contains('\0') {
        return Err("it is not text in UTF-8; save it as \"CSV UTF-8\"".into());
    }
    let table = Table::parse(&text, count)?;
    let (key, rows) = match names {
        [] => table.by_position(count)?,
        _ => table.by_name(names, notes)?,
    };
    let mut columns = Vec::new();
    for k in (0..table.columns.len()).filter(|&k| Some(k) != key) {
        let (heading, cells) = (table.heading(k), rows.iter().map(|&row| table.cell(row, k)));
        if cells.clone().all(is_picture) || (heading.is_empty() && cells.clone().all(str::is_empty))
        {
            continue;
        }
        let name = if heading.is_empty() {
            format!("label_{}", columns.len())
        } else {
            heading.into()
        };
        let ranks = table.columns[k].levels(&rows, table.delimiter == b';');
        let ranks = ranks
            .map_err(|(row, fault)| format!("in line {}, `{name}` {fault}", table.lines[row]))?;
        if !(table.labels_rows(k) && ranks.iter().max() == Some(&(count as u32 - 1))) {
            columns.push((name, ranks));
        }
    }
    if columns.is_empty() {
        return Err("it has no column of factors".into());
    }
    Ok(of_columns(columns))
}

struct Table {
    header: Option<StringRecord>,
    columns: Vec<Column>,
    /// The line of each row in the file.
    lines: Vec<u64>,
    delimiter: u8,
}

fn records(text: &str, delimiter: u8) -> impl Iterator<Item = StringRecord> {
    let mut builder = ReaderBuilder::new();
    builder
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter);
    // Text in memory, with rows of any length, gives the reader nothing to fail on.
    let all = builder
        .from_reader(text.as_bytes())
        .into_records()
        .flatten();
    let trimmed = all.map(|mut record| {
        // Trimming copies the row, and most rows have no need of it.
        if !record
            .as_slice()
            .bytes()
            .all(|byte| byte.is_ascii_graphic())
        {
            record.trim();
        }
        record
    });
    let aligned = trimmed.map(move |record| match delimiter {
        b' ' => {
            let mut cells: StringRecord = record.iter().filter(|cell| !cell.is_empty()).collect();
            cells.set_position(record.position().cloned());
            cells
        }
        _ => record,
    });
    aligned.filter(|record| {
        filled(record) > 0 && !record[0].starts_with("sep=") && !record[0].starts_with("# ")
    })
}

/// The cells up to the last that is not empty.
fn filled(record: &StringRecord) -> usize {
    record.len()
        - record
            .iter()
            .rev()
            .take_while(|cell| cell.is_empty())
            .count()
}

/// The commonest width among the first rows, and how many have it.
fn usual_width(text: &str, delimiter: u8) -> (usize, usize) {
    let widths = Vec::from_iter(
        records(text, delimiter)
            .take(50)
            .map(|record| filled(&record)),
    );
    let times = |&width: &usize| {
        (
            widths.iter().filter(|&&other| other == width).count(),
            width,
        )
    };
    widths
        .iter()
        .map(times)
        .max()
        .map_or((0, 0), |(times, width)| (width, times))
}

impl Table {
    fn parse(text: &str, count: usize) -> Result<Self, String> {
        // Of delimiters that divide as many rows evenly, the later wins: commas may be decimal.
        let evenness = |delimiter: &u8| {
            Some(usual_width(text, *delimiter))
                .filter(|(width, _)| *width > 1)
                .map(|(_, times)| times)
        };
        let marked = b",|;\t"
            .iter()
            .copied()
            .filter(|delimiter| evenness(delimiter).is_some())
            .max_by_key(evenness);
        let aligned = records(text, b' ')
            .nth(2)
            .is_some_and(|row| row.len() > 1 && row.iter().skip(1).all(is_number));
        let delimiter = marked.unwrap_or(if aligned { b' ' } else { b',' });
        let usual = usual_width(text, delimiter).0;
        // CelebA's header, like R's, has no heading over the first column.
        let short =
            |row: &StringRecord| delimiter == b' ' && row.len() + 1 == usual && row.len() > 1;
        // Titles above the table are narrower than it is.
        let mut rows =
            records(text, delimiter).skip_while(|row| filled(row) < usual && !short(row));
        let mut first = rows.next().ok_or("it is empty")?;
        if short(&first) {
            first = [""].into_iter().chain(&first).collect();
        }
        let mut columns = vec![Column::default(); filled(&first).max(usual)];
        let (mut lines, mut widths) = (Vec::new(), Vec::new());
        for row in [first.clone()].into_iter().chain(rows) {
            let cells = row.iter().chain(std::iter::repeat(""));
            (columns.iter_mut().zip(cells)).for_each(|(column, cell)| column.push(cell));
            lines.push(row.position().map_or(0, csv::Position::line));
            widths.push(filled(&row));
        }
        let numbered = lines.len() == count + 1
            && first
                .iter()
                .filter(|cell| !cell.is_empty())
                .zip(0..)
                .all(|(cell, k): (_, usize)| cell == k.to_string());
        let is_value = |(k, cell): (usize, &str)| {
            !cell.is_empty() && (is_number(cell) || is_picture(cell) || columns[k].repeats_first())
        };
        let has_header = numbered || !first.iter().enumerate().any(is_value);
        let width = if has_header { columns.len() } else { usual };
        if let Some(row) = widths.iter().position(|&filled| filled > width) {
            let line = lines[row];
            return Err(format!(
                "line {line} has more than the table's {width} columns"
            ));
        }
        if has_header {
            columns.iter_mut().for_each(Column::drop_first);
            lines.remove(0);
        }
        Ok(Self {
            header: has_header.then_some(first),
            columns,
            lines,
            delimiter,
        })
    }

    fn heading(&self, column: usize) -> &str {
        self.header
            .as_ref()
            .and_then(|header| header.get(column))
            .unwrap_or("")
    }

    fn cell(&self, row: usize, column: usize) -> &str {
        self.columns[column].cell(row)
    }

    fn labels_rows(&self, column: usize) -> bool {
        self.header.is_some()
            && ROW_LABELS
                .iter()
                .any(|label| label.eq_ignore_ascii_case(self.heading(column)))
    }

    /// A row for each image of an array: in order, or as a column that numbers them says.
    fn by_position(&self, count: usize) -> Result<(Option<usize>, Vec<usize>), String> {
        if self.lines.len() != count {
            return Err(format!(
                "it has {} rows of values for {count} images",
                self.lines.len()
            ));
        }
        let numbering = |k: usize| {
            let numbers: Vec<usize> = (0..count)
                .map(|row| self.cell(row, k).parse().ok())
                .collect::<Option<_>>()?;
            let mut rows = Vec::from_iter(0..count);
            rows.sort_by_key(|&row| numbers[row]);
            let from = numbers[rows[0]];
            (from <= 1 && rows.iter().map(|&row| numbers[row]).eq(from..from + count))
                .then_some((Some(k), rows))
        };
        // A heading of the user's own comes after a data frame's blank one, and counts for more.
        let numbered = (0..self.columns.len())
            .rev()
            .filter(|&k| self.labels_rows(k))
            .find_map(numbering);
        Ok(numbered.unwrap_or_else(|| (None, (0..count).collect())))
    }

    /// The column that names the pictures, and the row of each.
    fn by_name(
        &self,
        names: &[Box<str>],
        notes: &mut Vec<String>,
    ) -> Result<(Option<usize>, Vec<usize>), String> {
        // Each picture under each ending of its path, unless several share that.
        let mut pictures = HashMap::<String, Option<usize>>::new();
        for (index, name) in names.iter().enumerate() {
            for key in endings(name).chain(endings(
                name.rsplit_once('.').map_or(name, |(stem, _)| stem),
            )) {
                pictures
                    .entry(key)
                    .and_modify(|found| *found = found.filter(|&other| other == index))
                    .or_insert(Some(index));
            }
        }
        let picture = |row, k| {
            endings(self.cell(row, k))
                .find_map(|key| pictures.get(&key))
                .copied()
                .flatten()
        };
        // A column of small numbers may name pictures by chance, and so may a data frame's index.
        let merit = |&k: &usize| {
            let some = (0..self.lines.len()).step_by(self.lines.len() / 4096 + 1);
            let named: std::collections::HashSet<_> =
                some.clone().filter_map(|row| picture(row, k)).collect();
            (
                some.take(1).any(|row| is_picture(self.cell(row, k))),
                named.len(),
                !self.heading(k).is_empty(),
                std::cmp::Reverse(k),
            )
        };
        let key = (0..self.columns.len())
            .max_by_key(merit)
            .expect("the table has a column");
        let mut rows = vec![None; names.len()];
        let mut twice = None;
        for (row, index) in (0..self.lines.len()).filter_map(|row| Some((row, picture(row, key)?)))
        {
            twice = twice.or(rows[index]
                .replace(row)
                .map(|earlier| (index, earlier, row)));
        }
        if let Some(index) = rows.iter().position(Option::is_none) {
            let missing = rows.iter().filter(|row| row.is_none()).count();
            return Err(format!(
                "it has no row for {missing} of the {} pictures, such as {}; one column must hold each one's file name or path",
                names.len(),
                names[index]
            ));
        }
        if let Some((index, earlier, later)) = twice {
            return Err(format!(
                "lines {} and {} both name {}",
                self.lines[earlier], self.lines[later], names[index]
            ));
        }
        let spare = self.lines.len() - names.len();
        notes.extend(
            (spare > 0).then(|| format!("{spare} of its rows name no picture that is here")),
        );
        Ok((Some(key), rows.into_iter().flatten().collect()))
    }
}

/// A path and each shorter ending of it, without the case, slashes and zeros that spreadsheets change.
fn endings(path: &str) -> impl Iterator<Item = String> + use<> {
    let path = folded(path).replace('\\', "/");
    let shorter = |path: &String| Some(path.split_once('/')?.1.to_owned());
    std::iter::successors(Some(path), shorter).map(|path| {
        path.parse::<u64>()
            .map_or(path, |number| number.to_string())
    })
}
