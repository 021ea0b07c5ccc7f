//! One line of the log, read without a copy of any name. A run may have millions.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error, MapAccess, Visitor};

use super::FORMAT;
use crate::train::{Diagnostic, Phase, Record};

/// A [`Record`] whose names lie in the text of its line.
pub(in crate::run) struct Line<'t> {
    format: u32,
    pub step: u64,
    pub phase: Phase,
    pub g_hat: bool,
    terms: Vec<(Cow<'t, str>, f32)>,
    pub diagnostic: Option<Box<Diagnostic>>,
}

#[derive(Deserialize)]
struct Stamp {
    format: u32,
}

#[derive(Deserialize)]
struct Key<'t>(#[serde(borrow)] Cow<'t, str>);

impl<'t> Line<'t> {
    /// `None` for a line that is cut or damaged. The error is a format that is too new.
    pub(super) fn parse(text: &'t [u8]) -> Result<Option<Self>, u32> {
        let line = str::from_utf8(text).ok();
        let line: Option<Self> = line.and_then(|text| serde_json::from_str(text).ok());
        let format = match &line {
            Some(line) => line.format,
            None => serde_json::from_slice(text).map_or(FORMAT, |Stamp { format }| format),
        };
        match format {
            ..=FORMAT => Ok(line.filter(|_| text.ends_with(b"\n"))),
            newer => Err(newer),
        }
    }

    pub fn term(&self, name: &str) -> Option<f32> {
        let found = self.terms.iter().rfind(|term| term.0 == name);
        found.map(|term| term.1)
    }
}

impl From<Line<'_>> for Record {
    fn from(line: Line) -> Self {
        let terms = line.terms.into_iter();
        Self {
            step: line.step,
            phase: line.phase,
            g_hat: line.g_hat,
            terms: terms.map(|(name, value)| (name.into(), value)).collect(),
            diagnostic: line.diagnostic.map(|diagnostic| *diagnostic),
        }
    }
}

impl<'t> Deserialize<'t> for Line<'t> {
    fn deserialize<D: Deserializer<'t>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Keys)
    }
}

/// Serde's `flatten` would first copy each line into a tree, which takes longer than to parse it.
struct Keys;

impl<'t> Visitor<'t> for Keys {
    type Value = Line<'t>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a step of training")
    }

    fn visit_map<M: MapAccess<'t>>(self, mut map: M) -> Result<Line<'t>, M::Error> {
        let (mut step, mut phase, mut g_hat, mut diagnostic) = (None, None, None, None);
        let (mut format, mut terms) = (1, Vec::with_capacity(16));
        while let Some(Key(key)) = map.next_key()? {
            match &*key {
                "format" => format = map.next_value()?,
                "step" => step = map.next_value()?,
                "phase" => phase = map.next_value()?,
                "g_hat" => g_hat = map.next_value()?,
                "diagnostic" => diagnostic = map.next_value()?,
                _ => terms.push((key, map.next_value::<f64>()? as f32)),
            }
        }
        Ok(Line {
            format,
            step: step.ok_or_else(|| Error::missing_field("step"))?,
            phase: phase.ok_or_else(|| Error::missing_field("phase"))?,
            g_hat: g_hat.ok_or_else(|| Error::missing_field("g_hat"))?,
            terms,
            diagnostic,
        })
    }
}
