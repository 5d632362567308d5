//! Finds one value in a file that does not parse, so that a broken definition still has a name.

use std::fmt;

use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};

use super::{encoding, yaml};
use crate::diagnostic::Report;

/// The text under a top-level key, which may be in any letter case.
pub(crate) fn salvage(bytes: &[u8], key: &str) -> Option<String> {
    let text = encoding::decode(bytes, &mut Report::unread()).ok()?;
    let mut found = None;
    // The error is known; what matters is what came before it.
    let _ = serde_json::Deserializer::from_str(&text)
        .deserialize_map(Search { key, found: &mut found });
    found.or_else(|| in_yaml(&text, key))
}

/// Reads each top-level line as a document of its own.
fn in_yaml(text: &str, key: &str) -> Option<String> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let lines = text.lines().filter(|line| {
        line.trim_start().starts_with(|c: char| c.is_ascii_alphabetic() || matches!(c, '"' | '\''))
    });
    let top = indent(lines.clone().next()?);
    lines.filter(|line| indent(line) == top).find_map(|line| {
        let documents = yaml::parse(line.trim_end_matches(','), &mut Report::unread()).ok()?;
        let (name, field) = documents.first()?.root.fields().next()?;
        Some(field.value.kind.to_text().filter(|_| name.eq_ignore_ascii_case(key))?.to_string())
    })
}

struct Search<'a> {
    key: &'a str,
    found: &'a mut Option<String>,
}

impl<'de> Visitor<'de> for Search<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if key.eq_ignore_ascii_case(self.key) {
                *self.found = Some(map.next_value()?);
                break;
            }
            map.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}
