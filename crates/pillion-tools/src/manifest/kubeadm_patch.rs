//! An injection as a strategic merge patch, for kubeadm's `--patches`.
//!
//! kubeadm's lists differ from host to host and from release to release, so the patch goes by name.

use pillion_core::k8s::json::{at, set, text};
use pillion_core::model::catalog::Catalog;
use pillion_yaml::document::to_yaml;
use pillion_yaml::text::Quoted;
use serde_json::{Map, Value, json};

const TARGETS: [&str; 4] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd"];
/// The lists of a pod that such a patch merges, each with the field by which it does.
const MERGE_KEYS: [(&str, &str); 10] = [
    ("containers", "name"),
    ("initContainers", "name"),
    ("volumes", "name"),
    ("imagePullSecrets", "name"),
    ("env", "name"),
    ("claims", "name"),
    ("hostAliases", "ip"),
    ("volumeMounts", "mountPath"),
    ("volumeDevices", "devicePath"),
    ("ports", "containerPort"),
];

/// A file for kubeadm's patch directory.
#[derive(Debug)]
pub struct KubeadmPatch {
    /// The name that it must have, since that says which pod it is for.
    pub file_name: String,
    /// Its YAML.
    pub text: String,
}

/// A pod, by name, for which kubeadm takes no patch.
#[derive(Debug, thiserror::Error)]
#[error("kubeadm patches the pods {}, and not {}", TARGETS.join(", "), Quoted(.0))]
pub struct NotKubeadmPod(String);

impl KubeadmPatch {
    pub(super) fn between(
        mut original: Value,
        injected: &Value,
        catalog: &Catalog,
    ) -> Option<Result<Self, NotKubeadmPod>> {
        let name = text(at(injected, "/metadata"), "name");
        let own =
            format!("kubeadm/{name}").parse().ok().and_then(|name| catalog.get(&name)?.good());
        for volume in own.iter().flat_map(|good| &good.sidecar.volumes) {
            forget(&mut original, &volume.name);
        }
        if original == *injected {
            return None;
        }
        Some(Self::new(name, &difference(&original, injected)))
    }

    fn new(name: &str, patch: &Value) -> Result<Self, NotKubeadmPod> {
        if !TARGETS.contains(&name) {
            return Err(NotKubeadmPod(name.to_owned()));
        }
        let (file_name, patch) = (format!("{name}+strategic.yaml"), to_yaml(patch));
        let text = format!("# For kubeadm's --patches directory, as {file_name}\n{patch}");
        Ok(Self { file_name, text })
    }
}

/// Removes a volume and its mount, so that the patch states them in full. This manifest may have
/// them only through a hand edit, or only on this host.
fn forget(pod: &mut Value, volume: &str) {
    let blank = |list: Option<&mut Value>, by: &str| {
        let entries = list.and_then(Value::as_array_mut).into_iter().flatten();
        let entries = entries.filter(|entry| text(entry, "name") == volume);
        for fields in entries.filter_map(Value::as_object_mut) {
            fields.extend((by == "mountPath").then(|| ("readOnly".to_owned(), Value::Null)));
            let others = fields.iter_mut().filter(|(key, _)| *key != by);
            others.for_each(|(_, value)| *value = Value::Null);
        }
    };
    blank(pod.pointer_mut("/spec/volumes"), "name");
    let component = pod.pointer("/metadata/name").cloned();
    let containers = pod.pointer_mut("/spec/containers").and_then(Value::as_array_mut);
    let containers = containers.into_iter().flatten();
    for container in containers.filter(|container| container.get("name") == component.as_ref()) {
        blank(container.get_mut("volumeMounts"), "mountPath");
    }
}

fn difference(before: &Value, after: &Value) -> Value {
    let (Some(before), Some(after)) = (before.as_object(), after.as_object()) else {
        return after.clone();
    };
    let mut patch = Map::new();
    for (key, new) in after.iter().filter(|(key, new)| before.get(*key) != Some(new)) {
        let old = before.get(key).unwrap_or(&Value::Null);
        match (MERGE_KEYS.iter().find(|known| known.0 == key), old, new) {
            (Some((_, by)), Value::Array(old), Value::Array(new)) => {
                patch.extend(list(key, by, old, new));
            }
            _ => patch.extend([(key.clone(), difference(old, new))]),
        }
    }
    let removed = before.keys().filter(|key| !after.contains_key(*key));
    patch.extend(removed.map(|key| (key.clone(), Value::Null)));
    patch.into()
}

fn list(key: &str, by: &str, before: &[Value], after: &[Value]) -> Vec<(String, Value)> {
    let find = |list: &'_ [Value], entry: &Value| {
        list.iter().position(|other| other.get(by) == entry.get(by))
    };
    let repeats = |list: &[Value]| {
        list.iter().enumerate().any(|(place, entry)| find(list, entry) != Some(place))
    };
    if repeats(before) || repeats(after) {
        let whole = after.iter().cloned().chain([json!({"$patch": "replace"})]);
        return vec![(key.to_owned(), whole.collect())];
    }
    let identity = |entry: &Value| json!({by: entry.get(by)});
    let changed = after.iter().filter_map(|new| {
        let Some(old) = find(before, new).and_then(|place| before.get(place)) else {
            return Some(new.clone());
        };
        let mut patch = identity(new);
        for (key, value) in difference(old, new).as_object()? {
            set(&mut patch, key, value.clone());
        }
        (old != new).then_some(patch)
    });
    let deleted = before.iter().filter(|old| find(after, old).is_none());
    let deleted = deleted.map(|old| json!({by: old.get(by), "$patch": "delete"}));
    // Without an order, new entries go first, and a sidecar would become the pod's default container.
    let order = (format!("$setElementOrder/{key}"), after.iter().map(identity).collect());
    let entries: Vec<_> = changed.chain(deleted).collect();
    if entries.is_empty() { vec![order] } else { vec![order, (key.to_owned(), entries.into())] }
}
