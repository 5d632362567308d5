//! Holds a whole pod to the Pod Security rules by which admission judges a sidecar's parts.

use serde_json::{Map, Value};

use super::demand::{containers, has_too_many_containers};
use super::refusal::{Refuser, Violation};
use crate::k8s::json::{at, field, items, pairs, set, text};
use crate::k8s::namespace::Namespace;
use crate::k8s::pod::Pod;
use crate::model::sidecar::Spec;
use crate::model::sidecar::pod_security::{Standard, breaches};

/// A container that does not set one of these has the pod's.
const INHERITED: [&str; 6] = [
    "appArmorProfile",
    "runAsNonRoot",
    "runAsUser",
    "seLinuxOptions",
    "seccompProfile",
    "windowsOptions",
];
const SAFE_SYSCTLS: [&str; 12] = [
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_keepalive_intvl",
    "net.ipv4.tcp_keepalive_probes",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_syncookies",
    "net.ipv4.tcp_wmem",
];

pub(super) fn violations(pod: &Value, namespace: Option<&Namespace>) -> Vec<Violation> {
    let standard = namespace.and_then(Standard::of).filter(|_| !has_too_many_containers(pod));
    let Some(standard) = standard else { return Vec::new() };
    let json = pod.to_string();
    let Ok(view) = serde_json::from_str::<Pod<'_>>(&json) else { return Vec::new() };
    let violation = |container: Option<&str>, cause: String| Violation {
        by: Refuser::PodSecurity,
        object: standard.name().to_owned(),
        container: container.map(str::to_owned),
        volume: None,
        resource: None,
        cause,
        fix: "change the sidecar, or the namespace's level",
    };
    let (spec, mut violations) = (field(pod, "spec"), Vec::new());
    for (_, container) in containers(pod) {
        let parts = Spec { containers: vec![inheriting(container, spec)], ..Spec::default() };
        let demands = standard.demands(&breaches(&parts), &view);
        violations.extend(demands.map(|cause| violation(Some(text(container, "name")), cause)));
    }
    let demands = standard.demands(&breaches(&shared_parts(pod)), &view);
    let demands = demands.into_iter().chain(beyond_sidecars(spec));
    violations.extend(demands.map(|cause| violation(None, cause)));
    violations
}

fn inheriting(container: &Value, spec: &Value) -> Value {
    let of_pod = field(spec, "securityContext");
    let inherited = INHERITED.into_iter().filter_map(|key| Some((key, of_pod.get(key)?)));
    let own = field(container, "securityContext").as_object().into_iter().flatten();
    let own = own.filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.as_str(), value));
    let context: Map<_, _> =
        inherited.chain(own).map(|(key, value)| (key.to_owned(), value.clone())).collect();
    let mut container = container.clone();
    set(&mut container, "securityContext", context);
    container
}

fn shared_parts(pod: &Value) -> Spec {
    let (spec, annotations) = (field(pod, "spec"), pairs(at(pod, "/metadata/annotations")));
    Spec {
        volumes: items(spec, "volumes").to_vec(),
        annotations: annotations.map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
        host_network: field(spec, "hostNetwork") == true,
        host_pid: field(spec, "hostPID") == true,
        ..Spec::default()
    }
}

/// The rules on what no sidecar can set. Both levels have them.
fn beyond_sidecars(spec: &Value) -> Option<String> {
    let mut sysctls = items(field(spec, "securityContext"), "sysctls").iter();
    if field(spec, "hostIPC") == true {
        return Some("it must not set hostIPC".to_owned());
    }
    let is_unsafe = sysctls.any(|sysctl| !SAFE_SYSCTLS.contains(&text(sysctl, "name")));
    is_unsafe.then(|| "it must set only safe sysctls".to_owned())
}
