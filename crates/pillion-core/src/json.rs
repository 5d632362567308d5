//! Small helpers for JSON values.

use serde_json::Value;

/// `text` as a JSON string.
pub(crate) fn quote(text: &str) -> String {
    // A string always serialises.
    serde_json::to_string(text).unwrap_or_default()
}

/// The string under `key`, or an empty one.
pub(crate) fn text<'a>(object: &'a Value, key: &str) -> &'a str {
    object.get(key).and_then(Value::as_str).unwrap_or_default()
}

/// The list under `key`, or an empty one.
pub(crate) fn items<'a>(object: &'a Value, key: &str) -> &'a [Value] {
    object.get(key).and_then(Value::as_array).map(Vec::as_slice).unwrap_or_default()
}

/// Whether a value is one that the API server leaves out when it writes an object.
pub(crate) fn is_unset(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(value) => !value,
        Value::Number(number) => number.as_u64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    }
}

/// The entry of that name in the list under `key`.
pub(crate) fn named<'a>(object: &'a Value, key: &str, name: &str) -> Option<&'a Value> {
    items(object, key).iter().find(|entry| text(entry, "name") == name)
}

/// Sets a field of a map.
pub(crate) fn set(object: &mut Value, key: &str, value: impl Into<Value>) {
    if let Some(fields) = object.as_object_mut() {
        fields.insert(key.to_owned(), value.into());
    }
}

/// Edits the list under `key`, which is made if it is absent.
pub(crate) fn list_mut(object: &mut Value, key: &str, edit: impl FnOnce(&mut Vec<Value>)) {
    let list = object.as_object_mut().map(|it| it.entry(key).or_insert(Value::Array(Vec::new())));
    if let Some(Value::Array(list)) = list {
        edit(list);
    }
}

/// The value with no unset field at any depth.
pub(crate) fn without_unset(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(without_unset).collect(),
        Value::Object(fields) => (fields.into_iter())
            .map(|(key, value)| (key, without_unset(value)))
            .filter(|(_, value)| !is_unset(value))
            .collect(),
        scalar => scalar,
    }
}
