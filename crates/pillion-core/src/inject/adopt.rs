//! Whether a container that a pod already has is the one that a sidecar defines.

use serde_json::Value;

use crate::json::is_unset;
use crate::quantity::Quantity;

/// The first field of `declared` that `actual` lacks or has otherwise, if any.
///
/// `actual` may have more: the API server adds defaults and token mounts, and injectors add env.
pub(super) fn first_difference<'a>(declared: &'a Value, actual: &Value) -> Option<&'a str> {
    let mut fields = declared.as_object().into_iter().flatten();
    let differing = fields.find(|(key, value)| !holds(actual.get(key), value, Place::of(key)));
    differing.map(|(key, _)| key.as_str())
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Ordinary,
    /// The API server respells quantities: `0.05` comes back as `50m`.
    Quantities,
    /// Here `false` and `0` are choices, and not the same as saying nothing.
    SecurityContext,
}

impl Place {
    fn of(key: &str) -> Self {
        match key {
            "resources" | "divisor" => Self::Quantities,
            "securityContext" => Self::SecurityContext,
            _ => Self::Ordinary,
        }
    }

    fn inside(self, key: &str) -> Self {
        if self == Self::Ordinary { Self::of(key) } else { self }
    }
}

fn holds(actual: Option<&Value>, declared: &Value, place: Place) -> bool {
    match (actual.filter(|actual| !actual.is_null()), declared) {
        (None, Value::Bool(_) | Value::Number(_)) if place == Place::SecurityContext => false,
        (actual @ (None | Some(Value::Object(_))), Value::Object(fields)) => {
            fields.iter().all(|(key, value)| {
                holds(actual.and_then(|actual| actual.get(key)), value, place.inside(key))
            })
        }
        (None, _) => is_unset(declared),
        // Entries may be added to a list of maps, but another argument makes another command.
        (Some(Value::Array(actual)), Value::Array(entries))
            if entries.iter().all(Value::is_object) =>
        {
            entries.iter().all(|entry| actual.iter().any(|it| holds(Some(it), entry, place)))
        }
        (Some(actual), _) if place == Place::Quantities && actual != declared => {
            Quantity::from_json(declared).is_some_and(|it| Some(it) == Quantity::from_json(actual))
        }
        (Some(actual), _) => actual == declared,
    }
}
