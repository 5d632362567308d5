//! The model that every format compiles to.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::json::{is_unset, items, text};
use crate::name::Name;
use crate::pod::{self, List, Named, Text, same_path};

/// What a sidecar adds to a pod, as JSON, so that fields unknown to Pillion survive.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Spec {
    pub(crate) init_containers: Vec<Value>,
    pub(crate) containers: Vec<Value>,
    pub(crate) volumes: Vec<Value>,
    /// For every container of the pod.
    pub(crate) env: Vec<Value>,
    /// For every container of the pod.
    pub(crate) volume_mounts: Vec<Value>,
    pub(crate) image_pull_secrets: Vec<Value>,
    pub(crate) host_aliases: Vec<Value>,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) annotations: BTreeMap<String, String>,
    pub(crate) service_account_name: Option<String>,
    pub(crate) host_network: bool,
    pub(crate) host_pid: bool,
}

impl Spec {
    /// A hash of the content. Pods store it, so it must not depend on key order or on fields that
    /// are unset: a release that adds a field leaves existing revisions as they are.
    fn revision(&self) -> String {
        let mut content = json!({
            "initContainers": self.init_containers,
            "containers": self.containers,
            "volumes": self.volumes,
            "env": self.env,
            "volumeMounts": self.volume_mounts,
            "imagePullSecrets": self.image_pull_secrets,
            "hostAliases": self.host_aliases,
            "labels": self.labels,
            "annotations": self.annotations,
            "serviceAccountName": self.service_account_name,
            "hostNetwork": self.host_network,
            "hostPID": self.host_pid,
        });
        if let Some(fields) = content.as_object_mut() {
            fields.retain(|_, value| !is_unset(value));
        }
        content.sort_all_objects();
        let digest = Sha256::digest(content.to_string());
        let head = digest.iter().take(6).fold(0, |head, byte| head << 8 | u64::from(*byte));
        format!("{head:012x}")
    }
}

/// A compiled sidecar. Its parts are serialised once, so admission only copies bytes.
#[derive(Debug)]
pub struct Sidecar {
    name: Name,
    revision: String,
    pub(crate) containers: Vec<Container>,
    pub(crate) volumes: Vec<Entry>,
    pub(crate) env: Vec<Entry>,
    pub(crate) volume_mounts: Vec<Mount>,
    pub(crate) image_pull_secrets: Vec<Entry>,
    pub(crate) host_aliases: Vec<HostAlias>,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) annotations: BTreeMap<String, String>,
    pub(crate) service_account_name: Option<String>,
    pub(crate) host_network: bool,
    pub(crate) host_pid: bool,
}

impl Sidecar {
    pub(crate) fn new(name: Name, spec: Spec) -> Self {
        let init_containers = spec.init_containers.iter().map(|it| (List::InitContainers, it));
        let containers = init_containers
            .chain(spec.containers.iter().map(|it| (List::Containers, it)))
            .map(|(list, declared)| Container::new(list, declared, &spec));
        Self {
            name,
            revision: spec.revision(),
            containers: containers.collect(),
            volumes: spec.volumes.iter().map(Entry::new).collect(),
            env: spec.env.iter().map(Entry::new).collect(),
            volume_mounts: spec.volume_mounts.iter().map(Mount::new).collect(),
            image_pull_secrets: spec.image_pull_secrets.iter().map(Entry::new).collect(),
            host_aliases: spec.host_aliases.iter().map(HostAlias::new).collect(),
            labels: spec.labels,
            annotations: spec.annotations,
            service_account_name: spec.service_account_name,
            host_network: spec.host_network,
            host_pid: spec.host_pid,
        }
    }

    /// The name by which pods ask for it.
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// A short hash of what it adds to a pod.
    pub fn revision(&self) -> &str {
        &self.revision
    }
}

#[derive(Debug)]
pub(crate) struct Container {
    pub(crate) list: List,
    pub(crate) name: String,
    /// As the definition has it. A pod's container must hold all of this to be adopted.
    pub(crate) declared: Value,
    /// As it is injected: with the sidecar's shared env and mounts.
    pub(crate) json: String,
    env: Vec<Entry>,
    pub(crate) volume_mounts: Vec<Mount>,
}

impl Container {
    fn new(list: List, declared: &Value, spec: &Spec) -> Self {
        let same_name = |own: &Value, shared: &Value| text(own, "name") == text(shared, "name");
        let mut whole = declared.clone();
        share(&mut whole, "env", &spec.env, same_name);
        share(&mut whole, "volumeMounts", &spec.volume_mounts, |own, shared| {
            same_name(own, shared) || same_path(text(own, "mountPath"), text(shared, "mountPath"))
        });
        Self {
            list,
            name: text(declared, "name").to_owned(),
            declared: declared.clone(),
            json: whole.to_string(),
            env: items(&whole, "env").iter().map(Entry::new).collect(),
            volume_mounts: items(&whole, "volumeMounts").iter().map(Mount::new).collect(),
        }
    }

    pub(crate) fn view(&self) -> pod::Container<'_> {
        // An empty list may be absent from the JSON, and creating it anew is right either way.
        fn unless_empty<T>(list: Vec<T>) -> Option<Vec<T>> {
            (!list.is_empty()).then_some(list)
        }
        pod::Container {
            name: self.name.as_str().into(),
            env: unless_empty(self.env.iter().map(Entry::view).collect()),
            volume_mounts: unless_empty(self.volume_mounts.iter().map(Mount::view).collect()),
        }
    }
}

/// Appends to a container's list the shared entries that none of its own overrides.
fn share(
    container: &mut Value,
    key: &str,
    shared: &[Value],
    wins: impl Fn(&Value, &Value) -> bool,
) {
    let own = items(container, key);
    let added = shared.iter().filter(|shared| !own.iter().any(|own| wins(own, shared)));
    let all: Vec<Value> = own.iter().chain(added).cloned().collect();
    if let Some(fields) = container.as_object_mut().filter(|_| !all.is_empty()) {
        fields.insert(key.to_owned(), all.into());
    }
}

/// An entry of a list that is keyed by name.
#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) json: String,
}

impl Entry {
    fn new(value: &Value) -> Self {
        Self { name: text(value, "name").to_owned(), json: value.to_string() }
    }

    pub(crate) fn view(&self) -> Named<'_> {
        Named { name: self.name.as_str().into() }
    }
}

#[derive(Debug)]
pub(crate) struct Mount {
    pub(crate) name: String,
    pub(crate) path: String,
    pub(crate) json: String,
}

impl Mount {
    fn new(value: &Value) -> Self {
        let Entry { name, json } = Entry::new(value);
        Self { name, path: text(value, "mountPath").to_owned(), json }
    }

    pub(crate) fn view(&self) -> pod::Mount<'_> {
        pod::Mount { name: self.name.as_str().into(), mount_path: self.path.as_str().into() }
    }
}

#[derive(Debug)]
pub(crate) struct HostAlias {
    pub(crate) view: pod::HostAlias<'static>,
    pub(crate) json: String,
}

impl HostAlias {
    fn new(value: &Value) -> Self {
        let owned = |text: &str| Text::from(text.to_owned());
        let hostnames = items(value, "hostnames").iter().filter_map(Value::as_str).map(owned);
        let view =
            pod::HostAlias { ip: owned(text(value, "ip")), hostnames: Some(hostnames.collect()) };
        Self { view, json: value.to_string() }
    }
}
