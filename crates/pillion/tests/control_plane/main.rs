//! The binary, as the webhook of a real API server. Each test has a control plane of its own.

#![allow(clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]

mod admission;
mod callers;
mod certificates;
mod collector_companions;
mod collectors;
mod dependencies;
mod election;
mod evictions;
mod health;
mod inspection;
mod judgement;
mod kubeconfigs;
mod last_good;
mod opentelemetry;
mod permissions;
mod prediction;
mod providing;
mod sidecar_sets;
mod slips;
#[path = "../support/mod.rs"]
mod support;
mod tenants;
mod upgrade;
mod watches;

use std::path::Path;

use serde_json::{Value, json};
use testkit::{ControlPlane, Server, ServerBuilder};

fn serve(kubeconfig: &Path, flags: &[&str]) -> Server {
    (ServerBuilder::new(support::PILLION).unwrap())
        .args(["--kubeconfig", kubeconfig.to_str().unwrap()])
        .args(["--config-directory", support::SIDECARS, "--configmap-labels=app=sidecars"])
        .args(flags)
        .start()
        .unwrap()
}

/// A server that is ready, and that the cluster calls.
fn install(cluster: &ControlPlane, kubeconfig: &Path, flags: &[&str]) -> Server {
    let server = serve(kubeconfig, flags);
    server.wait_until_ready().unwrap();
    cluster.register(&server, "v1").unwrap();
    server
}

fn kubectl(cluster: &ControlPlane, command: &str) -> String {
    cluster.run(command).unwrap()
}

/// Creates a namespace, and waits until it takes pods.
fn add_namespace(cluster: &ControlPlane, name: &str, labels: &Value) {
    let metadata = json!({"name": name, "labels": labels});
    cluster.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})).unwrap();
    let account = format!("serviceaccount default -n {name}");
    testkit::wait_until("its service account", || Ok(cluster.get(&account).is_ok())).unwrap();
}

/// A ConfigMap that the server selects.
fn config_map(name: &str, data: &Value) -> Value {
    let metadata = json!({"name": name, "labels": {"app": "sidecars"}});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
}

/// Creates or edits the ConfigMap that defines the sidecar `name`.
fn define(cluster: &ControlPlane, name: &str, image: &str) {
    cluster.apply(&config_map(name, &json!({"key": support::definition(name, image)}))).unwrap();
}
