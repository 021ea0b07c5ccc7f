//! A sweep's TOML file, and the product of its lists.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::{Table, Value};

use super::{FORMAT, Job, Sweep, slurm, table};
use crate::data::FactorSource;
use crate::{Settings, metrics};

const MOST_RUNS: usize = 10_000;

/// The bytes of a name that a folder keeps. Three of them and a seed fit in a file system's 255.
const LONGEST_PART: usize = 64;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    out: Option<PathBuf>,
    data: Option<Vec<Value>>,
    models: Option<Vec<Value>>,
    variants: Option<Vec<Table>>,
    seeds: Option<Vec<u64>>,
    #[serde(default)]
    columns: Vec<String>,
    #[serde(default)]
    settings: Table,
    #[serde(default)]
    grid: Table,
    #[serde(default)]
    evaluate: metrics::Options,
    #[serde(default)]
    slurm: Table,
}

/// One of the alternatives along an axis.
#[derive(Default)]
struct Choice {
    name: String,
    settings: Table,
}

struct Axis {
    title: &'static str,
    choices: Vec<Choice>,
}

pub(super) fn parse(
    text: &str,
    folder: Option<&Path>,
    usual_folder: &Path,
    set: &[(String, String)],
) -> Result<Sweep, String> {
    let mut file: File = toml::from_str(text).map_err(in_plain_words)?;
    table::check_columns(&file.columns, &file.evaluate)?;
    let seeds = file.seeds.unwrap_or(vec![0]);
    let variants = file
        .variants
        .map(|tables| tables.into_iter().map(Value::Table).collect());
    let mut axes = vec![
        Axis::listed("data", Some("preset"), file.data)?,
        Axis::listed("models", Some("model"), file.models)?,
        Axis::listed("variants", None, variants)?,
    ];
    for (key, values) in file.grid {
        let Value::Array(values) = values else {
            return Err(format!("in [grid], `{key}` must be a list of values"));
        };
        let entry = |value| Value::Table(Table::from_iter([(key.clone(), value)]));
        let entries = values.into_iter().map(entry).collect();
        axes.push(Axis::listed("grid", None, Some(entries))?);
    }
    axes.push(Axis::of_command_line(set));

    let sizes = axes.iter().map(|axis| axis.choices.len());
    let count = sizes.fold(seeds.len(), usize::saturating_mul);
    if count == 0 {
        return Err("`seeds` is empty".into());
    } else if count > MOST_RUNS {
        return Err(format!("a sweep can have at most {MOST_RUNS} runs"));
    }

    let (mut jobs, mut folders) = (Vec::new(), HashSet::new());
    for number in 0..count {
        // The seed changes fastest, and the data slowest.
        let mut span = count;
        let chosen = axes.iter().map(|axis| {
            span /= axis.choices.len();
            (
                axis.title,
                &axis.choices[number / span % axis.choices.len()],
            )
        });
        let chosen: Vec<_> = chosen.collect();
        let job = job(&file.settings, &chosen, seeds[number % seeds.len()])?;
        if !folders.insert(job.folder.clone()) {
            return Err(format!(
                "two runs would share the folder {}; list each seed once, and give the entries names that differ in a letter or digit",
                job.folder
            ));
        }
        jobs.push(job);
    }

    let folder = folder.or(file.out.as_deref()).unwrap_or(usual_folder);
    file.evaluate.fid_weights = file
        .evaluate
        .fid_weights
        .as_deref()
        .map(absolute)
        .transpose()?;
    Ok(Sweep {
        format: FORMAT,
        folder: absolute(folder)?,
        slurm: slurm::Options::new(file.slurm)?,
        columns: file.columns,
        evaluate: file.evaluate,
        jobs,
    })
}

impl Axis {
    /// An entry is a table of settings with an optional `name`, or the bare value of the key `main`.
    fn listed(
        title: &'static str,
        main: Option<&str>,
        entries: Option<Vec<Value>>,
    ) -> Result<Self, String> {
        let choice = |entry| {
            let mut settings = match (entry, main) {
                (Value::Table(settings), _) => settings,
                (word @ Value::String(_), Some(main)) => Table::from_iter([(main.into(), word)]),
                (other, _) => {
                    return Err(format!(
                        "an entry of `{title}` must be a name or a table of settings, not {other}"
                    ));
                }
            };
            let name = match settings.remove("name") {
                Some(Value::String(name)) => name,
                Some(other) => return Err(format!("the name {other} needs quotes")),
                None => describe(&settings, main),
            };
            if name.contains(char::is_control) {
                return Err(format!("the name {name:?} must be one line of text"));
            }
            Ok(Choice { name, settings })
        };
        let choices = match entries {
            None => vec![Choice::default()],
            Some(entries) if entries.is_empty() => {
                return Err(format!("a list in `{title}` is empty"));
            }
            Some(entries) => entries.into_iter().map(choice).collect::<Result<_, _>>()?,
        };
        Ok(Self { title, choices })
    }

    fn of_command_line(set: &[(String, String)]) -> Self {
        let setting = |(key, value): &(String, String)| {
            let parsed = value.parse().unwrap_or_else(|_| value.as_str().into());
            (key.clone(), parsed)
        };
        let choice = Choice {
            name: String::new(),
            settings: set.iter().map(setting).collect(),
        };
        Self {
            title: "--set",
            choices: vec![choice],
        }
    }
}

/// A value as it is typed on a command line.
pub(super) fn bare(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

fn describe(settings: &Table, main: Option<&str>) -> String {
    let words = settings.iter().map(|(key, value)| match main {
        Some(main) if main == key => bare(value),
        _ => format!("{key}={}", bare(value)),
    });
    words.collect::<Vec<_>>().join(", ")
}

fn job(shared: &Table, chosen: &[(&str, &Choice)], seed: u64) -> Result<Job, String> {
    let mut table = shared.clone();
    for (place, (title, choice)) in chosen.iter().enumerate() {
        // If either won, a row would not be what its name says.
        for (earlier, other) in &chosen[..place] {
            let twice = |key: &&String| other.settings.contains_key(*key);
            if let Some(key) = choice.settings.keys().find(twice) {
                return Err(format!(
                    "`{key}` is set by both `{earlier}` and `{title}`; only [settings] can be overridden"
                ));
            }
        }
        table.extend(choice.settings.clone());
    }
    if table.contains_key("seed") {
        return Err("give the seeds as `seeds = [0, 1, 2]`, above every [table]".into());
    } else if !table.contains_key("preset") {
        return Err(
            "each run needs a preset, as in `data = [\"dsprites\"]` or `data = [{ preset = \"images\", data = \"photos\" }]`"
                .into(),
        );
    }
    let names: Vec<_> = chosen.iter().map(|(_, choice)| &*choice.name).collect();
    let joined = |names: &[&str]| {
        let given = names.iter().copied().filter(|name| !name.is_empty());
        given.collect::<Vec<_>>().join(", ")
    };
    let settings = settings(&table, seed).map_err(|problem| match &*joined(&names) {
        "" => problem,
        run => format!("for {run}: {problem}"),
    })?;

    let stored: Table = settings.parse().map_err(in_plain_words)?;
    let or_its = |name: &str, key: &str| match name {
        "" => bare(&stored[key]),
        name => name.into(),
    };
    let (data, model) = (or_its(names[0], "preset"), or_its(names[1], "model"));
    let variant = joined(&names[2..]);
    let parts = [&data, &model, &variant].into_iter();
    let parts = parts.filter(|name| !name.is_empty());
    let stem: String = parts.map(|name| file_name(name) + "_").collect();
    Ok(Job {
        folder: format!("{stem}seed{seed}"),
        data,
        model,
        variant,
        seed,
        settings,
    })
}

/// Every setting as TOML, with paths that hold in any working folder.
fn settings(table: &Table, seed: u64) -> Result<String, String> {
    let text = |error: crate::Error| error.to_string();
    let mut settings = Settings::from_toml(&table.to_string(), None).map_err(text)?;
    settings.seed = seed;
    settings.validate().map_err(text)?;
    if settings.data.is_none() && settings.renderer.is_none() {
        return Err(format!(
            "`{}` has no built-in images: name a file or a folder with the key `data`",
            settings.preset
        ));
    }
    settings.data = settings.data.as_deref().map(absolute).transpose()?;
    if let FactorSource::Table(path) = &mut settings.images.factors {
        *path = absolute(path)?;
    }
    settings.to_toml().map_err(text)
}

fn absolute(path: &Path) -> Result<PathBuf, String> {
    std::path::absolute(path).map_err(|error| format!("the path {path:?}: {error}"))
}

/// A name as one word that no shell or file system reads anything into.
fn file_name(name: &str) -> String {
    let lower = name.to_lowercase().replace("=[", "=");
    let words = lower.split(|c: char| !c.is_alphanumeric() && !"._=".contains(c));
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let word = words.join("-");
    let word = word.trim_start_matches(['.', '-', '=']);
    if (1..=LONGEST_PART).contains(&word.len()) {
        return word.into();
    }
    let start = &word[..word.floor_char_boundary(LONGEST_PART - 8)];
    format!("{start}{:08x}", crc32fast::hash(name.as_bytes()))
}

fn in_plain_words(error: toml::de::Error) -> String {
    let words = [
        ("unknown field", "unknown key"),
        ("unknown variant", "unknown value"),
        ("expected u64", "expected a whole number, 0 or more"),
        ("expected usize", "expected a whole number, 0 or more"),
        ("expected a sequence", "expected a list in [brackets]"),
        ("expected a map", "expected a table in {braces}"),
    ];
    let replace = |text: String, (rust, plain): (&str, &str)| text.replace(rust, plain);
    let text = words.into_iter().fold(error.to_string(), replace);
    text.trim_end().into()
}
