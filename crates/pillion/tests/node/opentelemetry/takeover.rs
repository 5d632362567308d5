//! The manual's way from an operator whose webhooks are dead.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use testkit::wait_until;

use super::{GATEWAY, apply, wait_for_crds, wait_until_ready};
use crate::cluster::*;
use crate::release;
use crate::support::{assert_holds, deployment};

const HOME: &str = "opentelemetry-operator-system";
const COLLECTORS: &str = "opentelemetrycollectors.opentelemetry.io";
const FINALIZER: &str = "opentelemetrycollector.opentelemetry.io/finalizer";

/// As in the operator's, each version has its own type of `config`.
fn crd(kind: &str, versions: &[(&str, &str)]) -> Value {
    let open = |mut schema: Value| {
        if schema["type"] == "object" {
            schema["x-kubernetes-preserve-unknown-fields"] = json!(true);
        }
        schema
    };
    let versions = versions.iter().enumerate().map(|(index, (name, config))| {
        let spec = open(json!({"type": "object", "properties": {"config": open(json!({"type": config}))}}));
        let schema = json!({"type": "object", "properties": {"spec": spec, "status": {"type": "object"}}});
        json!({"name": name, "served": true, "storage": index == 0, "schema": {"openAPIV3Schema": schema}, "subresources": {"status": {}}})
    });
    let plural = format!("{}s", kind.to_lowercase());
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.opentelemetry.io")},
        "spec": {"group": "opentelemetry.io", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions.collect::<Value>()},
    })
}

fn dead_service() -> Value {
    json!({"service": {"namespace": HOME, "name": "webhook", "path": "/"}})
}

/// Resources that an old release and a new one have stored, and a workload that one of them owns.
fn store_resources(cluster: &Cluster) {
    let (old, new) = (("v1alpha1", "string"), ("v1beta1", "object"));
    cluster.apply(&crd("OpenTelemetryCollector", &[old])).unwrap();
    cluster.apply(&crd("Instrumentation", &[old])).unwrap();
    wait_for_crds(cluster);
    let finalizers = format!("name: otel\n  finalizers: [example.test/keep, {FINALIZER}]");
    let with_policy = GATEWAY.replace("  mode:", "  networkPolicy: {enabled: true}\n  mode:");
    apply(cluster, &with_policy.replace("name: otel", &finalizers));

    let labels = json!({
        "app.kubernetes.io/managed-by": "opentelemetry-operator",
        "app.kubernetes.io/instance": "default.otel",
        "app.kubernetes.io/part-of": "opentelemetry",
        "app.kubernetes.io/component": "opentelemetry-collector",
    });
    let uid = &cluster.get(&format!("{COLLECTORS}/otel")).unwrap()["metadata"]["uid"];
    let owner = json!({"apiVersion": "opentelemetry.io/v1alpha1", "kind": "OpenTelemetryCollector", "name": "otel", "uid": uid, "controller": true});
    let container = json!({"name": "otc-container", "image": LOGGER, "env": [{"name": "OBSOLETE", "value": "1"}]});
    let workload = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "otel-collector", "labels": labels, "ownerReferences": [owner]},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}}},
    });
    let create = ["create", "--field-manager=manager", "--filename=-"];
    let policy = json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": "otel-collector-networkpolicy", "labels": labels, "ownerReferences": [owner]},
        "spec": {"podSelector": {"matchLabels": labels}, "ingress": [{"ports": [{"port": 4317}, {"port": 8888}]}]},
    });
    for object in [workload, policy] {
        cluster.kubectl(&create, object.to_string()).unwrap().text().unwrap();
    }

    let mut both = crd("OpenTelemetryCollector", &[new, old]);
    both["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": dead_service()}});
    cluster.apply(&both).unwrap();
    let sidecar =
        include_str!("../../../../../examples/opentelemetry.yaml").rsplit_once("---").unwrap().0;
    wait_until("v1beta1 to be stored", || {
        Ok(cluster.kubectl(&["apply", "--validate=false", "--filename=-"], sidecar)?.succeeded())
    })
    .unwrap();
}

fn add_dead_operator(cluster: &Cluster) {
    cluster.add_namespace(HOME, &json!({}));
    let mut operator = deployment("manager", &unannotated(HOME), 1);
    operator["metadata"] = json!({"name": "manager", "namespace": HOME, "labels": {"app.kubernetes.io/name": "opentelemetry-operator"}});
    cluster.apply(&operator).unwrap();
    for kind in ["Mutating", "Validating"] {
        let rule = json!({"operations": ["CREATE", "UPDATE"], "apiGroups": ["opentelemetry.io"], "apiVersions": ["*"], "resources": ["*"]});
        let webhook = json!({"name": "dead.example.test", "admissionReviewVersions": ["v1"], "sideEffects": "None", "rules": [rule], "clientConfig": dead_service()});
        let metadata = json!({"name": format!("opentelemetry-operator-{}", kind.to_lowercase())});
        cluster.apply(&json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": format!("{kind}WebhookConfiguration"), "metadata": metadata, "webhooks": [webhook]})).unwrap();
    }
}

#[test]
fn the_operators_resources_are_taken_over_whole_while_its_webhooks_are_dead() {
    let cluster = Cluster::start();
    store_resources(&cluster);
    add_dead_operator(&cluster);
    let unreadable = cluster.get("opentelemetrycollectors.v1beta1.opentelemetry.io/otel");
    assert_holds(&format!("{:#}", unreadable.unwrap_err()), "conversion webhook");
    let stored = [("v1alpha1", "otel"), ("v1beta1", "local")].map(|(version, name)| {
        (
            name,
            cluster
                .get(&format!("opentelemetrycollectors.{version}.opentelemetry.io/{name}"))
                .unwrap(),
        )
    });
    let workload = cluster.get("deployment/otel-collector").unwrap();
    let policy = || cluster.get("networkpolicy/otel-collector-networkpolicy").unwrap();
    let old_policy = policy();

    cluster.install(&json!({"opentelemetry": {"images": {"collector": APP}}, "replicas": 1}));
    symlink(release::file("pillion"), cluster.path("pillion")).unwrap();
    cluster.follow("opentelemetry", "Take over");

    wait_until_ready(&cluster, "otel");
    for (name, mut before) in stored {
        let after = cluster.get(&format!("otelcol/{name}")).unwrap();
        before["spec"]["replicas"] = json!(1);
        assert_eq!(
            (&after["metadata"]["uid"], &after["spec"]),
            (&before["metadata"]["uid"], &before["spec"])
        );
    }
    assert_eq!(
        cluster.get("otelcol/otel").unwrap()["metadata"]["finalizers"],
        json!(["example.test/keep"])
    );
    let after = cluster.get("deployment/otel-collector").unwrap();
    assert_eq!(after["metadata"]["uid"], workload["metadata"]["uid"]);
    let container = &after["spec"]["template"]["spec"]["containers"][0];
    assert!(
        container["image"] == APP && !container.to_string().contains("OBSOLETE"),
        "{container}"
    );

    let ports = [4317, 4318, 8888].map(|port| json!({"protocol": "TCP", "port": port}));
    assert_eq!(policy()["spec"]["ingress"], json!([{"ports": ports}]));
    assert_eq!(policy()["metadata"]["uid"], old_policy["metadata"]["uid"]);

    let asking = json!({"sidecar.opentelemetry.io/inject": "true", "instrumentation.opentelemetry.io/inject-java": "true"});
    wait_until("both to be injected", || {
        let pod = cluster.admitted(&pod("default", asking.clone()))?;
        Ok(pod["spec"]["initContainers"].as_array().is_some_and(|it| it.len() == 2))
    })
    .unwrap();
}
