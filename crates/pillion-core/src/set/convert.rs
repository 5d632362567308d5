//! Writes definitions of any format as native SidecarSets that inject the same pod.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{GROUP, SetObject};
use crate::catalog::{Catalog, Good};
use crate::diagnostic::{Diagnostic, Report};
use crate::json::{is_unset, set, text};
use crate::sidecar::Spec;

/// A native set for each sidecar of the catalog, or why it cannot have one.
pub fn convert(catalog: &Catalog) -> Vec<Result<Value, Diagnostic>> {
    let mut names = HashMap::new();
    let convert = |good: &Good| {
        let (name, spec) = match &good.targeting {
            Some(targeting) => (targeting.set.clone(), targeting.source.spec_json()),
            None => from_tumblr(good),
        };
        let manifest = json!({
            "apiVersion": format!("{GROUP}/v1alpha1"),
            "kind": "SidecarSet",
            "metadata": {"name": name},
            "spec": spec,
        });
        let own = good.sidecar.name();
        let fault =
            match (SetObject::read(&manifest).compiled, names.insert(name.clone(), own.clone())) {
                (Err(error), _) => error.message,
                (_, Some(other)) => format!("sidecar {other} would be named {name} too"),
                _ => return Ok(manifest),
            };
        Err(Report::new(good.origin.clone())
            .error(None, format!("sidecar {own} cannot be a SidecarSet: {fault}")))
    };
    catalog.serving().map(convert).collect()
}

fn from_tumblr(good: &Good) -> (String, Value) {
    let request_name = good.sidecar.name().as_str();
    let request_name = request_name.strip_suffix(":latest").unwrap_or(request_name);
    let name = request_name
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-")
        .trim_matches('-')
        .to_owned();
    let spec: &Spec = &good.sidecar.spec;
    let mut containers = spec.containers.clone();
    for container in &mut containers {
        set(container, "podInjectPolicy", "AfterAppContainer");
    }
    let mut pod_volumes = spec.mounted();
    pod_volumes.retain(|name| !spec.volumes.iter().any(|volume| text(volume, "name") == *name));
    let mut fields = json!({
        "requestName": (name != request_name).then_some(request_name),
        "initContainers": spec.init_containers,
        "containers": containers,
        "volumes": spec.volumes,
        "podVolumes": Vec::from_iter(pod_volumes),
        "env": spec.env,
        "volumeMounts": spec.volume_mounts,
        "imagePullSecrets": spec.image_pull_secrets,
        "hostAliases": spec.host_aliases,
        "labels": spec.labels,
        "annotations": spec.annotations,
        "serviceAccountName": spec.service_account_name,
        "hostNetwork": spec.host_network,
        "hostPID": spec.host_pid,
        "mergePolicy": {"onNameClash": "Refuse", "volumes": "All", "initContainerOrder": "Declared", "markInjected": false},
        // An edit of a tumblr definition never touched running pods, and converting must not either.
        "updateStrategy": {"type": "NotUpdate"},
    });
    json_patch::merge(&mut fields, &good.sidecar.terms.to_json());
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|_, value| !is_unset(value));
    }
    (name, fields)
}
