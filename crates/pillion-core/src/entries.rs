//! Tells the entries of a pod's lists apart by what they are, and not by where they stand.

use std::collections::HashMap;

use serde_json::Value;
use similar::{Algorithm, DiffOp, capture_diff_slices};

/// What a container, volume, mount, variable or host alias goes by.
fn identity(entry: &Value) -> Option<&str> {
    ["mountPath", "name", "ip"].into_iter().find_map(|key| entry.get(key)?.as_str())
}

/// A key for each entry, if all have an identity. One that comes again is counted: `PATH#2`.
pub(crate) fn keys(list: &[Value]) -> Option<Vec<String>> {
    let mut seen = HashMap::new();
    let key = |entry| {
        let identity = identity(entry)?;
        Some(match *seen.entry(identity).and_modify(|count| *count += 1).or_insert(1) {
            1 => identity.to_owned(),
            count => format!("{identity}#{count}"),
        })
    };
    list.iter().map(key).collect()
}

/// The places, in rising order, of the entries that are in both lists, changed or not.
pub(crate) fn pairs(before: &[Value], after: &[Value]) -> Vec<(usize, usize)> {
    let texts = |list: &[Value]| list.iter().map(Value::to_string).collect();
    let (before, after) =
        keys(before).zip(keys(after)).unwrap_or_else(|| (texts(before), texts(after)));
    let common = |step| match step {
        DiffOp::Equal { old_index, new_index, len } => {
            Some((old_index..).zip(new_index..).take(len))
        }
        _ => None,
    };
    capture_diff_slices(Algorithm::Myers, &before, &after)
        .into_iter()
        .filter_map(common)
        .flatten()
        .collect()
}
