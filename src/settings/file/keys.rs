//! The names of the settings, as the schema has them, and the nearest to a misspelt one.

use serde::de::{self, Deserialize, Deserializer, Visitor, value};

use crate::Settings;
use crate::data::Options;

/// Below this similarity a suggestion is more likely wrong than right.
const LEAST_SIMILARITY: f64 = 0.8;

impl Settings {
    /// Every key that a file or [`set`](Self::set) can have, whether or not it has a value now.
    pub fn keys() -> impl Iterator<Item = &'static str> {
        fields::<Self>().iter().chain(fields::<Options>()).copied()
    }
}

/// The key that `wrong` was probably meant to be: by a slip, its initials or one of its words.
pub(super) fn nearest(wrong: &str) -> Option<&'static str> {
    let wrong = wrong.to_lowercase().replace(['-', ' '], "_");
    let similarity = |key: &str| {
        let initials = key.split('_').flat_map(|word| word.chars().next());
        let abbreviates = wrong.len() > 1 && initials.eq(wrong.chars());
        let shares_word = key.split('_').any(|word| word == wrong)
            || wrong.len() > 1 && wrong.split('_').any(|word| word == key && key.len() > 1);
        let spelling = strsim::jaro_winkler(key, &wrong) * f64::from(key.len() > 1 || key == wrong);
        let one_slip = key.len() > 2 && strsim::damerau_levenshtein(key, &wrong) <= 1;
        match (one_slip, abbreviates || shares_word) {
            (true, _) => 1.0 + spelling,
            (_, true) => spelling.max(0.9),
            _ => spelling,
        }
    };
    // No key is nearly this long, and the distances take the product of the lengths.
    let scored = Settings::keys().filter(|_| wrong.len() < 100);
    let scored = scored.map(|key| (similarity(key), key));
    let (score, key) = scored.min_by(|a, b| b.0.total_cmp(&a.0))?;
    (score >= LEAST_SIMILARITY).then_some(key)
}

fn fields<'a, T: Deserialize<'a>>() -> &'static [&'static str] {
    let mut fields = &[][..];
    let _ = T::deserialize(Fields(&mut fields));
    fields
}

/// Notes the fields that a struct asks for, and gives it none.
struct Fields<'f>(&'f mut &'static [&'static str]);

impl<'a> Deserializer<'a> for Fields<'_> {
    type Error = value::Error;

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.0 = fields;
        self.deserialize_any(visitor)
    }

    fn deserialize_any<V: Visitor<'a>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("there are no values"))
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
