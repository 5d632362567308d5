//! The JSON that a pod was read from, for the steps that need more than its view.

use std::fmt;

use serde::Deserializer;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::pod::{Named, Text};

/// A pod within a JSON text.
#[derive(Debug, Clone, Copy)]
pub struct Source<'a> {
    /// The whole text.
    pub json: &'a str,
    /// The keys that lead from its top to the pod.
    pub path: &'a [&'a str],
}

impl<'a> Source<'a> {
    /// The pod, with every field.
    pub fn whole(self) -> Option<Value> {
        serde_json::from_str(self.text_at(&[])?).ok()
    }

    pub(super) fn text_at(self, keys: &[&str]) -> Option<&'a str> {
        let mut reader = serde_json::Deserializer::from_str(self.json);
        Some(Descent(&[self.path, keys].concat()).deserialize(&mut reader).ok()??.get())
    }

    /// The entries of one of the lists of the pod's spec.
    pub(crate) fn entries(self, list: &str) -> Vec<&'a RawValue> {
        let text = self.text_at(&["spec", list]);
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// The entry of that name in such a list, with every field.
    pub(crate) fn entry(self, list: &str, name: &str) -> Option<Value> {
        let has_name = |json: &&str| {
            serde_json::from_str(json).is_ok_and(|entry: Named<'_>| *entry.name == *name)
        };
        serde_json::from_str(self.entries(list).into_iter().map(RawValue::get).find(has_name)?).ok()
    }
}

/// Finds the value under some keys, in one pass over the text.
struct Descent<'k>(&'k [&'k str]);

impl<'de> DeserializeSeed<'de> for Descent<'_> {
    type Value = Option<&'de RawValue>;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Self::Value, D::Error> {
        if self.0.is_empty() {
            serde::Deserialize::deserialize(reader)
        } else {
            reader.deserialize_map(self)
        }
    }
}

impl<'de> Visitor<'de> for Descent<'_> {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some(key) = map.next_key::<Text<'de>>()? {
            match self.0.split_first() {
                Some((next, rest)) if **next == *key => {
                    found = map.next_value_seed(Descent(rest))?;
                }
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(found)
    }
}
