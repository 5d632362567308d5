//! What a pod's author wrote, by its `managedFields`. They list nothing that admission added.
//!
//! They are often half of a pod. So the view keeps only what every injection needs, and the rest is
//! read from the pod's source.

use std::collections::HashSet;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::json::field;
use super::raw::Raw;
use super::source::Source;

#[derive(Debug, Clone, Deserialize)]
#[serde(expecting = "a map", bound(deserialize = "'de: 'a"))]
pub(super) struct Manager<'a> {
    #[serde(rename = "fieldsV1")]
    fields: Option<Fields<'a>>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(expecting = "a map", bound(deserialize = "'de: 'a"))]
struct Fields<'a> {
    #[serde(rename = "f:spec")]
    spec: Option<SpecFields<'a>>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(expecting = "a map", bound(deserialize = "'de: 'a"))]
struct SpecFields<'a> {
    #[serde(rename = "f:containers")]
    containers: Option<IgnoredAny>,
    #[serde(rename = "f:volumes")]
    volumes: Raw<'a>,
}

/// Whether they describe the pod's spec, and lack this volume.
pub(super) fn lack_volume(managers: &[Manager<'_>], volume: &str) -> bool {
    let specs = || managers.iter().filter_map(|manager| manager.fields.as_ref()?.spec.as_ref());
    specs().any(|spec| spec.containers.is_some())
        && !specs().any(|spec| spec.volumes.mentions(volume))
}

/// All of a pod's `managedFields`.
pub(crate) struct ManagedFields(Vec<Value>);

impl ManagedFields {
    pub(crate) fn of(pod: Source<'_>) -> Self {
        Self(Raw(pod.text_at(&["metadata", "managedFields"]).unwrap_or_default()).read())
    }

    /// Whether they list all these keys of `map`, which is `labels` or `annotations`.
    pub(crate) fn list<'k>(&self, map: &str, mut keys: impl Iterator<Item = &'k str>) -> bool {
        let map = format!("f:{map}");
        let written = self.0.iter().filter_map(|manager| {
            field(field(field(manager, "fieldsV1"), "f:metadata"), &map).as_object()
        });
        let written: HashSet<_> =
            written.flatten().filter_map(|(key, _)| key.strip_prefix("f:")).collect();
        keys.all(|key| written.contains(key))
    }

    /// Whether `kubectl debug --copy-to` creates the pod. Each other command of kubectl that creates
    /// pods adds its own name to the field manager's, or applies.
    pub(crate) fn show_debug_copy(&self) -> bool {
        matches!(&*self.0, [only] if field(only, "operation") == "Update"
            && ["kubectl", "kubectl.exe"].iter().any(|name| field(only, "manager") == name))
    }
}
