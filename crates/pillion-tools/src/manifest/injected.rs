//! A document with its sidecars.
//!
//! A value takes a hundred times the memory of its text. So a List is never held whole as a value,
//! and each of its items is made when it is needed.

use std::ops::Range;

use pillion_core::k8s::json::set;
use pillion_core::k8s::workload::Object;
use pillion_core::model::keys::Keys;
use pillion_core::model::outcome::Outcome;
use pillion_yaml::diagnostic::{Diagnostic, Origin};
use pillion_yaml::document::{Document, Edit, Node, Spellings, list_to_yaml, rewrite, to_yaml};
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::{Job, KubeadmPatch, NotKubeadmPod, tracked};

/// One document, and what injection does to it. A pod that is refused stays as it was.
#[derive(Debug)]
pub struct Injected<'a> {
    /// The file that it is in.
    pub origin: &'a Origin,
    pub(super) document: &'a Document,
    /// In the order of the text.
    pub(super) changes: Vec<Change>,
    /// The pods and pod templates in it.
    pub pods: Vec<PodOutcome>,
    /// Its objects that ask for sidecars but are of a kind that passes through.
    pub warnings: Vec<Diagnostic>,
}

/// The outcome for one pod or pod template.
#[derive(Debug)]
pub struct PodOutcome {
    /// Its object, as `Kind/name`.
    pub object: String,
    /// What was decided.
    pub outcome: Outcome,
}

/// A document that changes, or one item of a List that does.
#[derive(Debug)]
pub(super) struct Change {
    pub(super) edit: Edit,
    /// Its JSON Patch operations, as JSON with commas between.
    pub(super) operations: String,
    /// Where its changed pods are within it.
    pub(super) pointers: Vec<String>,
    /// Its pods' places among the document's.
    pub(super) pods: Range<usize>,
}

impl Change {
    fn value(&self) -> Value {
        serde_json::from_str(&self.edit.json).unwrap_or_default()
    }
}

/// The document, or one of its items.
pub(super) fn part(root: &Node, item: Option<usize>) -> &Node {
    item.and_then(|item| root.list("items").get(item)).unwrap_or(root)
}

/// The place, in its document's List, of the item that is or holds this object.
pub(super) fn item_of(object: &Object<'_>) -> Option<usize> {
    object.pointer.split('/').nth(2)?.parse().ok()
}

/// A document's JSON Pointer, from this item on.
pub(super) fn within(pointer: &str, item: Option<usize>) -> &str {
    item.and_then(|item| pointer.strip_prefix(&format!("/items/{item}"))).unwrap_or(pointer)
}

impl Injected<'_> {
    /// The edits that make its file's text hold the sidecars.
    pub fn edits(&self) -> impl Iterator<Item = Edit> {
        self.changes.iter().map(|change| change.edit.clone())
    }

    /// Has each pod note how its author wrote what the edits take out of the text. Returns whether
    /// that changes the edits.
    pub fn keep_spellings(
        &mut self,
        lost: impl Fn(usize) -> Option<Spellings>,
        keys: &Keys,
    ) -> bool {
        let lost = self.changes.first().and_then(|change| lost(change.edit.document));
        let Some(lost) = lost else { return false };
        let mut is_changed = false;
        for change in &mut self.changes {
            let mut value = change.value();
            for pointer in &change.pointers {
                let pod = value.pointer_mut(pointer);
                is_changed |=
                    pod.and_then(|pod| tracked::keep_spellings(pod, &lost, keys)).is_some();
            }
            change.edit.json = value.to_string();
        }
        is_changed
    }

    /// The JSON Patch that leads to the document with its sidecars.
    pub fn patch(&self) -> String {
        let operations: Vec<_> = self.changes.iter().map(|change| &*change.operations).collect();
        format!("[{}]", operations.join(","))
    }

    /// Each object that changes: the names of its pods, and its value before and after.
    pub fn differences(&self) -> impl Iterator<Item = (Vec<&str>, Value, Value)> {
        self.changes.iter().map(|change| {
            let pods = self.pods.get(change.pods.clone()).unwrap_or_default();
            let before = part(&self.document.root, change.edit.item).to_value();
            (pods.iter().map(|pod| pod.object.as_str()).collect(), before, change.value())
        })
    }

    /// The whole document with its sidecars.
    pub fn to_value(&self) -> Value {
        serde_json::to_value(self).unwrap_or_default()
    }

    /// Its objects with their sidecars, with each List's items in its place.
    pub fn objects(&self) -> impl Iterator<Item = Value> {
        let root = &self.document.root;
        let (mut changes, mut changed) = (self.changes.iter().peekable(), None);
        Object::all_in(root).into_iter().map(move |object| {
            let item = item_of(&object);
            if let Some(change) = changes.next_if(|change| change.edit.item == item) {
                changed = Some((item, change.value()));
            }
            let part = changed.as_mut().filter(|(place, _)| *place == item);
            let own = part.and_then(|(_, part)| part.pointer_mut(within(&object.pointer, item)));
            let mut value = own.map_or_else(|| object.node.to_value(), Value::take);
            // The items of a typed list, such as a PodList, leave these to it.
            if let (None, Some(kind)) = (object.node.get("kind"), object.kind) {
                set(&mut value, "apiVersion", root.text("apiVersion"));
                set(&mut value, "kind", kind);
            }
            value
        })
    }

    /// The whole document as YAML, with its comments and layout. JSON that changes is written anew.
    pub fn to_yaml(&self) -> String {
        let edited = |text: &str| {
            let edits: Vec<_> = self.edits().map(|edit| Edit { document: 0, ..edit }).collect();
            String::from_utf8(rewrite(text.as_bytes(), &edits).ok()?.bytes).ok()
        };
        let kept = match self.document.text.as_deref() {
            Some(text) if self.changes.is_empty() => Some(text.to_owned()),
            text => text.filter(|text| !text.trim_start().starts_with('{')).and_then(edited),
        };
        kept.unwrap_or_else(|| {
            if !self.changes_items() {
                return to_yaml(&self.to_value());
            }
            let fields = self.document.root.fields().filter(|(key, _)| *key != "items");
            let head = fields.map(|(key, field)| (key, field.value.to_value())).collect();
            list_to_yaml(&head, self.items())
        })
    }

    /// The patch that makes kubeadm write this pod, after a job whose sidecars are
    /// [`Replaced`](super::Earlier::Replaced). `None` if it adds nothing, and an error if kubeadm
    /// has no such pod.
    pub fn kubeadm_patch(&self, job: Job<'_>) -> Option<Result<KubeadmPatch, NotKubeadmPod>> {
        let after = self.to_value();
        let original = tracked::original(&after, &job.settings.keys);
        KubeadmPatch::between(original.unwrap_or_else(|| after.clone()), &after, job.catalog)
    }

    fn changes_items(&self) -> bool {
        self.changes.first().is_some_and(|change| change.edit.item.is_some())
    }

    fn items(&self) -> impl Iterator<Item = Value> {
        let mut changes = self.changes.iter().peekable();
        self.document.root.list("items").iter().enumerate().map(move |(place, item)| {
            let change = changes.next_if(|change| change.edit.item == Some(place));
            change.map_or_else(|| item.to_value(), Change::value)
        })
    }
}

impl Serialize for Injected<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.changes.first() {
            Some(whole) if whole.edit.item.is_none() => whole.value().serialize(serializer),
            _ => serializer.collect_map(self.document.root.fields().map(|(key, field)| {
                let has_items = key == "items" && !field.value.items().is_empty();
                (key, if has_items { Field::Items(self) } else { Field::Other(&field.value) })
            })),
        }
    }
}

enum Field<'a> {
    Items(&'a Injected<'a>),
    Other(&'a Node),
}

impl Serialize for Field<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Items(list) => serializer.collect_seq(list.items()),
            Self::Other(node) => node.to_value().serialize(serializer),
        }
    }
}
