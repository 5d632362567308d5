//! A field of a pod that is kept as text, and parsed only if a rule needs it. The parser passes over
//! such a field twice, so a large one is better ignored or read with a type.

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// The field's JSON. It is empty if the field is absent or null.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Raw<'a>(pub(crate) &'a str);

impl<'a> Raw<'a> {
    pub(crate) fn is_set(self) -> bool {
        !self.0.is_empty()
    }

    /// Whether it is exactly this JSON.
    pub(crate) fn is(self, json: &str) -> bool {
        self.0 == json
    }

    /// Whether a word occurs anywhere in it. This rules a field out for less than parsing costs.
    pub(crate) fn mentions(self, word: &str) -> bool {
        self.0.contains(word)
    }

    /// A field of the wrong type counts as absent, because the API server will refuse it anyway.
    pub(crate) fn read<T: Deserialize<'a> + Default>(self) -> T {
        if self.is_set() { serde_json::from_str(self.0).unwrap_or_default() } else { T::default() }
    }

    pub(crate) fn value(self) -> Value {
        self.read()
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Raw<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Option::<&'de RawValue>::deserialize(deserializer)?;
        Ok(Self(raw.map_or("", RawValue::get)))
    }
}
