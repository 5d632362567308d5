//! A container's `env` being changed, so that the patch touches only what differs.

use serde_json::Value;

use crate::json::{field, items, text};
use crate::otel::variables::literal;
use crate::sidecar::Edit;

pub(super) struct Env {
    /// Each with the place that it had, if it is untouched.
    entries: Vec<(Option<usize>, Value)>,
    original_length: usize,
}

impl Env {
    pub(super) fn of(container: &Value) -> Self {
        let original = items(container, "env");
        let entries = original.iter().cloned().enumerate().map(|(place, it)| (Some(place), it));
        Self { entries: entries.collect(), original_length: original.len() }
    }

    /// Of two with one name, the later counts.
    fn place(&self, name: &str) -> Option<usize> {
        self.entries.iter().rposition(|(_, entry)| text(entry, "name") == name)
    }

    pub(super) fn get(&self, name: &str) -> Option<&Value> {
        self.entries.get(self.place(name)?).map(|(_, entry)| entry)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.place(name).is_some()
    }

    /// Whether its value comes from elsewhere, and so cannot be extended.
    pub(super) fn is_indirect(&self, name: &str) -> bool {
        self.get(name).is_some_and(|entry| !field(entry, "valueFrom").is_null())
    }

    pub(super) fn value(&self, name: &str) -> &str {
        self.get(name).map(|entry| text(entry, "value")).unwrap_or_default()
    }

    /// Appends each that is not set yet.
    pub(super) fn offer(&mut self, variables: impl IntoIterator<Item = Value>) {
        for variable in variables {
            if !self.has(text(&variable, "name")) {
                self.entries.push((None, variable));
            }
        }
    }

    /// The same for plain values. An empty one is not offered.
    pub(super) fn offer_values(&mut self, pairs: &[(&str, &str)]) {
        self.offer(
            pairs.iter().filter(|(_, value)| !value.is_empty()).map(|it| literal(it.0, it.1)),
        );
    }

    pub(super) fn offer_first(&mut self, variable: Value) {
        if !self.has(text(&variable, "name")) {
            self.entries.insert(0, (None, variable));
        }
    }

    /// Gives a variable its next value where it stands, or at the end.
    pub(super) fn set(&mut self, name: &str, value: &str) {
        match self.place(name).and_then(|place| self.entries.get_mut(place)) {
            Some(entry) => *entry = (None, literal(name, value)),
            None => self.entries.push((None, literal(name, value))),
        }
    }

    pub(super) fn take(&mut self, name: &str) -> Option<Value> {
        self.place(name).map(|place| self.entries.remove(place).1)
    }

    pub(super) fn push(&mut self, variable: Value) {
        self.entries.push((None, variable));
    }

    pub(super) fn into_edit(self, container: &str, mounts: Vec<Value>) -> Edit {
        let mut is_kept = vec![false; self.original_length];
        let mut added_env = Vec::new();
        for (place, (original, entry)) in self.entries.into_iter().enumerate() {
            match original.and_then(|it| is_kept.get_mut(it)) {
                Some(is_kept) => *is_kept = true,
                None => added_env.push((place, entry)),
            }
        }
        let removed_env =
            (0..).zip(is_kept).filter(|(_, is_kept)| !is_kept).map(|it| it.0).collect();
        Edit { container: container.to_owned(), removed_env, added_env, mounts }
    }
}
