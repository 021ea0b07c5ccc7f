//! A table as Markdown, LaTeX and CSV. In each, users' names stay text.

use std::path::Path;

use serde_json::{Value, json};

use super::{Row, Statistic, Status, Table};
use crate::files::write_bytes;
use crate::{Error, export};

const CAPTION: &str = "Mean ± sample standard deviation over the finished runs.";

/// Those that pdfLaTeX lacks in text, and that names and notes are likely to have.
const SYMBOLS: &str = "αalpha βbeta γgamma δdelta εvarepsilon ζzeta ηeta θtheta ιiota κkappa λlambda μmu νnu \
    ξxi πpi ρrho σsigma τtau υupsilon φphi χchi ψpsi ωomega ΓGamma ΔDelta ΘTheta ΛLambda ΞXi ΠPi ΣSigma \
    ΦPhi ΨPsi ΩOmega ±pm ×times ≤le ≥ge ≈approx →to ∞infty";

/// The headings and then the rows, as plain text.
struct Cells {
    lines: Vec<Vec<String>>,
    /// The number of leading columns that hold names.
    names: usize,
}

impl Table {
    /// A table in GitHub's Markdown, padded so that it also reads in a terminal, and then its notes.
    pub fn markdown(&self) -> String {
        let Cells { lines, names } = self.cells();
        let escaped = |line: &Vec<String>| line.iter().map(|cell| markdown(cell)).collect();
        let mut lines: Vec<Vec<_>> = lines.iter().map(escaped).collect();
        let width = |column: usize| {
            let lengths = lines.iter().map(|line| line[column].chars().count());
            lengths.fold(3, usize::max)
        };
        let widths: Vec<_> = (0..lines[0].len()).map(width).collect();
        let rule = widths
            .iter()
            .enumerate()
            .map(|(column, width)| "-".repeat(width - 1) + if column < names { "-" } else { ":" });
        lines.insert(1, rule.collect());
        let mut text = String::new();
        for line in lines {
            for (column, (cell, &width)) in line.iter().zip(&widths).enumerate() {
                text += &match column < names {
                    true => format!("| {cell:<width$} "),
                    false => format!("| {cell:>width$} "),
                };
            }
            text += "|\n";
        }
        text += &format!("\n{CAPTION}\n");
        if !self.sources.is_empty() || !self.notes.is_empty() {
            text += "\n";
        }
        for note in self.sources.iter().chain(&self.notes) {
            text += &format!("- {}\n", markdown_line(note));
        }
        text
    }

    /// A `tabular` for `\input`, which needs the package booktabs. The sources follow it in small
    /// type, and the notes as comments.
    pub fn latex(&self) -> String {
        let Cells { lines, names } = self.cells();
        let alignment = "l".repeat(names) + &"r".repeat(lines[0].len() - names);
        let mut text =
            format!("% Needs \\usepackage{{booktabs}}.\n\\begin{{tabular}}{{{alignment}}}\n");
        for (number, line) in lines.iter().enumerate() {
            if number == 0 {
                text += "\\toprule\n";
            } else if number == 1 || line[0] != lines[number - 1][0] {
                text += "\\midrule\n";
            }
            let cells: Vec<_> = line.iter().map(|cell| latex(cell)).collect();
            text += &format!("{} \\\\\n", cells.join(" & "));
        }
        text += "\\bottomrule\n\\end{tabular}\n\n{\\footnotesize\n";
        for line in [CAPTION]
            .into_iter()
            .chain(self.sources.iter().map(String::as_str))
        {
            text += &format!("{}\n", latex(line));
        }
        text += "\\par}\n";
        for note in &self.notes {
            text += &format!("% {}\n", note.replace(char::is_control, " "));
        }
        text
    }

    pub(super) fn write(&self, folder: &Path) -> Result<(), Error> {
        write_bytes(&folder.join("table.md"), self.markdown().as_bytes())?;
        write_bytes(&folder.join("table.tex"), self.latex().as_bytes())?;
        self.csv_of_rows().write(&folder.join("table.csv"))?;
        self.csv_of_runs().write(&folder.join("runs.csv"))
    }

    fn cells(&self) -> Cells {
        let any = |holds: fn(&Row) -> bool| self.rows.iter().any(holds);
        let names = 2 + usize::from(any(|row| !row.variant.is_empty()));
        let counts = 2 + usize::from(any(|row| row.unfinished > 0));
        let headings = (["data", "model", "variant"][..names].iter().copied())
            .chain(self.columns.iter().map(String::as_str))
            .chain(
                ["finished", "failed", "unfinished"][..counts]
                    .iter()
                    .copied(),
            );
        let line = |row: &Row| {
            let scores = self.columns.iter().map(|name| {
                let score = row.scores.get(name);
                score.map_or("–".into(), |score| rounded(score, row.finished))
            });
            let tally = [row.finished, row.failed, row.unfinished].map(|count| count.to_string());
            let labels = [&row.data, &row.model, &row.variant]
                .into_iter()
                .take(names);
            let counted = tally.into_iter().take(counts);
            labels.cloned().chain(scores).chain(counted).collect()
        };
        let mut lines = vec![headings.map(Into::into).collect()];
        lines.extend(self.rows.iter().map(line));
        Cells { lines, names }
    }

    fn csv_of_rows(&self) -> export::Table {
        let mut columns = String::from("data model variant finished failed unfinished");
        for name in &self.measured {
            columns += &format!(" {name}_mean {name}_std {name}_n");
        }
        let record = |row: &Row| {
            let mut record = json!(row);
            for (name, score) in &row.scores {
                record[format!("{name}_mean")] = score.mean.into();
                record[format!("{name}_std")] = score.std.into();
                record[format!("{name}_n")] = score.n.into();
            }
            record
        };
        export::Table::new(&columns, self.rows.iter().map(record))
    }

    fn csv_of_runs(&self) -> export::Table {
        let scores = self.measured.join(" ");
        let columns = format!(
            "data model variant seed status {scores} steps precision images folder failure"
        );
        let records = self.runs.iter().map(|(job, status)| {
            let mut record: Value = json!(job);
            record["status"] = status.name().into();
            match status {
                Status::Failed(reason) => record["failure"] = reason.as_str().into(),
                Status::Finished(scores) => {
                    for (name, &value) in &scores.values {
                        record[name] = value.into();
                    }
                    record["steps"] = scores.steps.into();
                    record["precision"] = json!(scores.precision);
                    record["images"] = scores.images.as_str().into();
                }
                _ => {}
            }
            record
        });
        export::Table::new(&columns, records)
    }
}

/// To at least two significant digits, with the count if a finished run lacks the score.
fn rounded(&Statistic { mean, std, n }: &Statistic, finished: usize) -> String {
    let size = mean.abs().max(std.unwrap_or(0.0));
    let number = |value: f64| match size {
        10.0..1e6 => format!("{value:.2}"),
        0.0 | 0.01..10.0 => format!("{value:.3}"),
        _ if value == 0.0 => "0".into(),
        _ => format!("{value:.2e}"),
    };
    let mut text = number(mean);
    if let Some(std) = std {
        text += &format!(" ± {}", number(std));
    }
    if n < finished {
        text += &format!(" (n = {n})");
    }
    text
}

fn markdown(text: &str) -> String {
    let characters: Vec<_> = text.chars().collect();
    let is_letter = |place: usize| characters.get(place).is_some_and(|c| c.is_alphanumeric());
    let mut escaped = String::new();
    for (place, &character) in characters.iter().enumerate() {
        // Inside a word, as in `beta_vae`, an underscore means nothing.
        let inside = character == '_' && is_letter(place.wrapping_sub(1)) && is_letter(place + 1);
        if r"\`*_[]<>|&~$".contains(character) && !inside {
            escaped.push('\\');
        }
        escaped.push(if character.is_control() {
            ' '
        } else {
            character
        });
    }
    escaped
}

/// At the start of a line, more is special: `#`, `-`, `+`, `1.` and an indent.
fn markdown_line(text: &str) -> String {
    let mut line = markdown(text.trim_start());
    let after_digits = line.trim_start_matches(|c: char| c.is_ascii_digit());
    if after_digits.starts_with(['#', '-', '+', '.', ')']) {
        line.insert(line.len() - after_digits.len(), '\\');
    }
    line
}

fn latex(text: &str) -> String {
    let escaped = |character: char| match character {
        '&' | '%' | '$' | '#' | '_' | '{' | '}' => format!("\\{character}"),
        '\\' => r"\textbackslash{}".into(),
        '~' => r"\textasciitilde{}".into(),
        '^' => r"\textasciicircum{}".into(),
        '<' => r"\textless{}".into(),
        '>' => r"\textgreater{}".into(),
        '|' => r"\textbar{}".into(),
        '`' => r"\textasciigrave{}".into(),
        '"' => r#"\texttt{"}"#.into(),
        '−' => "$-$".into(),
        // At the start of a row these would be arguments of the `\\` or the rule before them.
        '[' | '*' => format!("{{{character}}}"),
        _ if character.is_control() => " ".into(),
        _ => (SYMBOLS
            .split(' ')
            .find_map(|entry| entry.strip_prefix(character)))
        .map_or(character.into(), |name| format!("$\\{name}$")),
    };
    let text: String = text.chars().map(escaped).collect();
    // Twice, since the matches in a run of hyphens overlap.
    text.replace("--", "-{}-").replace("--", "-{}-")
}
