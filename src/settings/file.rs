//! Settings as TOML: a file, and one `--set`.

use std::path::Path;

use super::{PRESETS, Settings, invalid};
use crate::Error;
use crate::data::{FactorSource, Options};

/// The version of the settings' format, stored under the key `format`.
const FORMAT: i64 = 2;

/// The settings that may be unset, for which TOML has the word `auto`.
const AUTOMATIC: [&str; 4] = ["channels", "pixel_range", "data_key", "data_layout"];

impl Settings {
    /// Reads a TOML file, such as a run's `config.toml`, on top of a preset: the one given, or else
    /// the one that the file names.
    ///
    /// # Errors
    /// [`Error::File`] if it cannot be read; [`Error::Settings`] if it is not UTF-8, and for any
    /// error of [`from_toml`](Self::from_toml).
    pub fn read(path: &Path, preset: Option<&str>) -> Result<Self, Error> {
        let bytes = std::fs::read(path).map_err(Error::at(path))?;
        str::from_utf8(&bytes)
            .map_err(|_| invalid("settings must be TOML, saved as UTF-8"))
            .and_then(|text| Self::from_toml(text, preset))
            .map_err(|problem| invalid(format!("{}: {problem}", path.display())))
    }

    /// As [`read`](Self::read), from the file's text.
    ///
    /// # Errors
    /// [`Error::Settings`] for bad TOML, an unknown key, a wrong type, a newer format or no preset.
    pub fn from_toml(text: &str, preset: Option<&str>) -> Result<Self, Error> {
        let mut table: toml::Table = text.parse().map_err(invalid)?;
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
        settings.with(table)
    }

    /// The settings as TOML that [`from_toml`](Self::from_toml) reads back.
    ///
    /// # Errors
    /// [`Error::Settings`] if `data` is not Unicode, or a number is past TOML's range.
    pub fn to_toml(&self) -> Result<String, Error> {
        Ok(format!("format = {FORMAT}\n{}", self.table()?))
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
            .filter(|parsed: &toml::Value| key != "data_key" || parsed.is_str());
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
        Ok(Self {
            images: images.try_into().map_err(in_plain_words)?,
            pick_likelihood,
            given,
            ..table.try_into().map_err(in_plain_words)?
        })
    }
}

/// serde speaks of Rust's types, which users of the command line need not know.
fn in_plain_words(error: toml::de::Error) -> Error {
    let words = [
        ("unknown field", "unknown setting"),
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
