//! Settings as TOML: a file, and one `--set`.

mod keys;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::{PRESETS, Settings, invalid};
use crate::Error;
use crate::data::{FactorSource, Options};

/// The version of the settings' format, stored under the key `format`.
const FORMAT: i64 = 3;

/// The settings that may be unset, for which TOML has the word `auto`.
const AUTOMATIC: [&str; 4] = ["channels", "pixel_range", "data_key", "data_layout"];

/// The settings whose values are names, so that `--set data=2024` needs no quotes.
const NAMES: [&str; 3] = ["data", "data_key", "factors"];

/// A thousand times a run's `config.toml`. It stops a data set that is named by mistake.
const LARGEST_FILE: u64 = 1 << 20;

const BACKSLASHES: &str = r"put a path with backslashes in single quotes, as in 'C:\data'";

impl Settings {
    /// Reads a TOML file, such as a run's `config.toml`, on top of a preset: the one given, or else
    /// the one that the file names.
    ///
    /// # Errors
    /// [`Error::File`] if it cannot be read; [`Error::Settings`] if it is neither UTF-8 nor UTF-16
    /// with a byte order mark, and for any error of [`from_toml`](Self::from_toml).
    pub fn read(path: &Path, preset: Option<&str>) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
            .map_err(Error::at(path))?;
        Self::from_bytes(&bytes, preset)
            .map_err(|problem| invalid(format!("{}: {problem}", path.display())))
    }

    fn from_bytes(bytes: &[u8], preset: Option<&str>) -> Result<Self, Error> {
        if bytes.len() as u64 > LARGEST_FILE {
            return Err(invalid("a file of settings can have at most 1 MiB"));
        }
        let (text, _, garbled) = encoding_rs::UTF_8.decode(bytes);
        if garbled {
            return Err(invalid("settings must be TOML, saved as UTF-8"));
        }
        let settings = Self::from_toml(&text, preset)?;
        // TOML reads "D:\train" as having a tab in it.
        match &settings.data {
            Some(data) if data.to_string_lossy().contains(char::is_control) && !data.exists() => {
                Err(invalid(format!("`data` is {data:?}; {BACKSLASHES}")))
            }
            _ => Ok(settings),
        }
    }

    /// As [`read`](Self::read), from the file's text.
    ///
    /// # Errors
    /// [`Error::Settings`] for bad TOML, an unknown key, a wrong type, a newer format or no preset.
    pub fn from_toml(text: &str, preset: Option<&str>) -> Result<Self, Error> {
        let mut table: toml::Table = text.parse().map_err(|error| in_syntax(&error, text))?;
        let format = table.remove("format").unwrap_or(FORMAT.into());
        if !matches!(format.as_integer(), Some(1..=FORMAT)) {
            return Err(invalid(format!(
                "these settings have format {format}, and this version reads up to {FORMAT}"
            )));
        }
        let named = table.remove("preset");
        let preset = preset.or(named.as_ref().and_then(toml::Value::as_str));
        let stored = format.as_integer() == Some(1)
            && preset.is_some_and(|name| PRESETS[..4].contains(&name));
        let mut settings =
            Self::preset(preset.ok_or_else(|| invalid("the settings name no `preset`"))?)?;
        if stored {
            // In format 1 an array had its channels last and its own labels, and was never resized.
            settings.images = Options::default();
            settings.images.data_layout = Some("nhwc".into());
            settings.images.factors = FactorSource::Own;
        }
        if format.as_integer() < Some(3) && settings.preset == "images" {
            // Before format 3, this preset trained as `chairs` does.
            settings = Self {
                preset: settings.preset,
                images: settings.images,
                pick_likelihood: settings.pick_likelihood,
                hidden: settings.hidden,
                ..Self::preset("chairs")?
            };
        }
        settings.with(table)
    }

    /// The settings as TOML that [`from_toml`](Self::from_toml) reads back.
    ///
    /// # Errors
    /// [`Error::Settings`] if `data` is not Unicode, or a number is past TOML's range.
    pub fn to_toml(&self) -> Result<String, Error> {
        let mut table = self.table()?;
        // A key that is left out would take the preset's value.
        for (key, _) in
            Self::preset(&self.preset).map_or(Ok(toml::Table::new()), |all| all.table())?
        {
            table.entry(key).or_insert("auto".into());
        }
        let provisional = self.provisional_keys();
        table.retain(|key, _| !provisional.contains(&key));
        Ok(format!("format = {FORMAT}\n{table}"))
    }

    /// Each key whose value differs, with its value here and in `other`.
    pub(crate) fn differences(
        &self,
        other: &Self,
    ) -> Result<Vec<(&'static str, String, String)>, Error> {
        let tables = [self.table()?, other.table()?];
        let values = |key| {
            tables
                .each_ref()
                .map(|table| table.get(key).map_or("auto".into(), ToString::to_string))
        };
        let all = Self::keys().map(|key| (key, values(key)));
        Ok(all
            .filter_map(|(key, [own, others])| (own != others).then_some((key, own, others)))
            .collect())
    }

    /// Changes one setting. The value is TOML, and a bare word is a string.
    ///
    /// # Errors
    /// [`Error::Settings`] for an unknown key, a value of the wrong type, or the key `preset`.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), Error> {
        if key == "preset" {
            return Err(invalid("the preset comes first: choose it with --preset"));
        }
        let parsed = value
            .parse()
            .ok()
            .filter(|parsed: &toml::Value| !NAMES.contains(&key) || parsed.is_str());
        let value = parsed.unwrap_or_else(|| value.into());
        *self = self.with(toml::Table::from_iter([(key.into(), value)]))?;
        Ok(())
    }

    pub(super) fn table(&self) -> Result<toml::Table, Error> {
        let mut table = toml::Table::try_from(self).map_err(invalid)?;
        table.extend(toml::Table::try_from(&self.images).map_err(invalid)?);
        for key in AUTOMATIC {
            table.entry(key).or_insert("auto".into());
        }
        if self.pick_likelihood {
            table.insert("likelihood".into(), "auto".into());
        }
        Ok(table)
    }

    pub(super) fn with(&self, changes: toml::Table) -> Result<Self, Error> {
        let mut table = self.table()?;
        let given = self.follow_model(&mut table, &changes)?;
        table.extend(changes);
        if let Some((key, value)) = table
            .iter()
            .find(|(key, _)| Self::keys().all(|known| known != *key))
        {
            return Err(unknown(key, value));
        }
        let is_auto = |value: &toml::Value| value.as_str() == Some("auto");
        let pick_likelihood = is_auto(&table["likelihood"]);
        if pick_likelihood {
            table["likelihood"] = toml::Value::try_from(self.likelihood).map_err(invalid)?;
        }
        if let Some(side) = table["image_size"].as_integer() {
            table["image_size"] = vec![side; 2].into();
        }
        let keys = toml::Table::try_from(Options::default()).map_err(invalid)?;
        let keys = keys.keys().map(String::as_str).chain(AUTOMATIC);
        let mut images: toml::Table = keys.filter_map(|key| table.remove_entry(key)).collect();
        images.retain(|key, value| !(AUTOMATIC.contains(&key) && is_auto(value)));
        // That unsets a setting that can be unset, and any other is then found missing.
        table.retain(|key, value| NAMES.contains(&key) || !is_auto(value));
        Ok(Self {
            images: images.try_into().map_err(in_plain_words)?,
            pick_likelihood,
            given,
            ..table.try_into().map_err(in_plain_words)?
        })
    }
}

fn unknown(key: &str, value: &toml::Value) -> Error {
    let advice = match keys::nearest(key) {
        _ if value.is_table() => "settings stand at the top of the file, in no [section]".into(),
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("there are {}", Vec::from_iter(Settings::keys()).join(", ")),
    };
    invalid(format!("unknown setting `{key}`; {advice}"))
}

fn in_syntax(error: &toml::de::Error, text: &str) -> Error {
    let before = error.span().and_then(|span| text.get(..span.start));
    let line = before.and_then(|before| before.lines().last());
    match line.is_some_and(|line| line.contains('\\')) {
        true => invalid(format!("{error}{BACKSLASHES}")),
        false => invalid(error),
    }
}

/// serde speaks of Rust's types, which users of the command line need not know.
fn in_plain_words(error: toml::de::Error) -> Error {
    let words = [
        ("missing field", "auto is no value for"),
        ("unknown variant", "unknown value"),
        ("expected usize", "expected a whole number, 0 or more,"),
        ("expected u64", "expected a whole number, 0 or more,"),
        ("expected u8", "expected a whole number from 0 to 255"),
        ("expected f64", "expected a number"),
        ("expected a sequence", "expected a list such as [4,4]"),
        ("\nin `", " for `"),
    ];
    invalid(words.iter().fold(error.to_string(), |text, (rust, plain)| {
        text.replace(rust, plain)
    }))
}
