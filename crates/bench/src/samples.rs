//! What is sent: a review that an API server made, and sidecars of one size.

use anyhow::Result;
use serde_json::{Value, json};

pub(crate) const REVIEW: &str = include_str!("../../../bench/review.json");
pub(crate) const LOGGER: &str =
    include_str!("../../pillion/tests/cases/tumblr/sidecars/logger.yaml");

pub(crate) fn review() -> Result<Value> {
    Ok(serde_json::from_str(REVIEW)?)
}

/// The review's pod as its controller would send it, asking for nothing.
pub(crate) fn pod() -> Result<Value> {
    let mut pod = review()?["request"]["object"].take();
    pod["metadata"]["managedFields"].take();
    pod["metadata"]["ownerReferences"].take();
    pod["metadata"]["annotations"]["injector.tumblr.com/request"] = json!("");
    Ok(pod)
}

/// The logger, for the pods labelled `app: <app>`.
pub(crate) fn set(name: &str, app: &str) -> Value {
    let node = json!({"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}});
    let spec = json!({
        "selector": {"matchLabels": {"app": app}},
        "containers": [{"name": name, "image": "example.test/logger:1", "env": [{"name": "DATACENTER", "value": "own"}]}],
        "env": [{"name": "DATACENTER", "value": "dc1"}, node],
        "volumes": [{"name": "logs", "emptyDir": {}}],
        "volumeMounts": [{"name": "logs", "mountPath": "/var/log/app"}],
    });
    json!({"apiVersion": "pillion.dev/v1alpha1", "kind": "SidecarSet", "metadata": {"name": name}, "spec": spec})
}

/// The first selects the review's pod.
pub(crate) fn sets(count: usize) -> String {
    let others = (1..count).map(|index| set(&format!("other-{index}"), &format!("app-{index}")));
    [set("logger", "shop")].into_iter().chain(others).map(|it| it.to_string()).collect()
}
