//! A cluster with another vendor's webhooks. Two pods serve them all, each fault on its own port.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use testkit::{Certificate, wait_until};

use crate::cluster::{APP, Cluster};

const VENDOR: &str = env!("CARGO_BIN_EXE_other-vendor");
const DAY: i64 = 24 * 3600;

/// A Service's name, the pods' port and manner, and what is wrong with a webhook that calls it.
pub(super) const SERVICES: [(&str, u16, &str, &str); 12] = [
    ("sound", 8001, "allowing", ""),
    ("denying", 8002, "denying", ""),
    ("expiring", 8003, "allowing", ""),
    ("firewalled", 9443, "allowing", "blocked-path"),
    ("unheard", 8004, "", "wrong-target-port"),
    ("untrusted", 8005, "allowing", "wrong-ca"),
    ("differing", 8006, "allowing", "certificates-differ"),
    ("expired", 8007, "allowing", "certificate-expired"),
    ("misnamed", 8008, "allowing", "wrong-name"),
    ("plain", 8009, "plain", "plain-http"),
    ("hung", 8010, "hung", "hung-handler"),
    ("untyped", 8011, "untyped", "bad-answer"),
];

pub(super) struct Vendor {
    pub(super) cluster: Cluster,
    /// By Service.
    pub(super) bundles: BTreeMap<&'static str, String>,
}

impl Vendor {
    pub(super) fn install() -> Self {
        let (cluster, mut bundles) = (Cluster::start(), BTreeMap::new());
        cluster.add_namespace("vendor", &json!({}));
        let mut arguments = [Vec::new(), Vec::new()];
        for (name, port, manner, _) in SERVICES {
            let host = if name == "misnamed" {
                "other.vendor.svc".to_owned()
            } else {
                format!("{name}.vendor.svc")
            };
            let (from, until) = match name {
                "expired" => (-90 * DAY, -DAY),
                "expiring" => (-88 * DAY, 2 * DAY),
                _ => (-DAY, 90 * DAY),
            };
            let [own, other] =
                [(); 2].map(|()| Certificate::lasting(&[&host], from..until).unwrap());
            bundles.insert(
                name,
                BASE64_STANDARD.encode(if name == "untrusted" { &other.ca } else { &own.ca }),
            );
            for (replica, arguments) in
                arguments.iter_mut().enumerate().filter(|_| !manner.is_empty())
            {
                let folder = cluster.path(&format!("{name}-{replica}"));
                if name == "differing" && replica == 1 { &other } else { &own }
                    .write_to(&folder)
                    .unwrap();
                arguments.push(format!("{port}:{manner}:{}", folder.display()));
            }
        }
        let services = SERVICES.iter().map(|it| service(it.0, &json!(it.1), "app"));
        let more = [
            service("named", &json!("tls"), "app"),
            service("mistargeted", &json!("https"), "app"),
            service("idle", &json!(8001), "absent"),
            service("single", &json!(8001), "first"),
        ];
        let pods = arguments
            .iter()
            .enumerate()
            .map(|(replica, arguments)| replica_pod(replica, arguments));
        let this = Self { cluster, bundles };
        this.apply(services.chain(more).chain(pods));
        this.cluster.run("wait -n vendor pods --all --for=condition=Ready --timeout=2m").unwrap();
        let endpoints = "get endpointslices -n vendor -o jsonpath={..conditions.ready}";
        let ready = || this.cluster.run(endpoints).unwrap().matches("true").count();
        wait_until("the endpoints", || Ok(ready() > 2 * (SERVICES.len() + 1))).unwrap();
        this
    }

    pub(super) fn apply(&self, objects: impl IntoIterator<Item = Value>) {
        for object in objects {
            self.cluster.apply(&object).unwrap();
        }
    }

    fn client_config(&self, service: &str) -> Value {
        let bundle = self.bundles.get(service).unwrap_or(&self.bundles["sound"]);
        json!({"service": {"namespace": "vendor", "name": service, "path": "/review"}, "caBundle": bundle})
    }

    /// It takes the ConfigMaps that have its name as a label. `fields` are merged into its entry.
    pub(super) fn configuration(
        &self,
        kind: &str,
        name: &str,
        service: &str,
        fields: &Value,
    ) -> Value {
        let mut entry = json!({
            "name": format!("{name}.vendor.test"),
            "clientConfig": self.client_config(service),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "rules": [rule("", "configmaps", "CREATE")],
            "objectSelector": {"matchLabels": {"fault": name}},
        });
        json_patch::merge(&mut entry, fields);
        let kind = format!("{kind}WebhookConfiguration");
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "webhooks": [entry]})
    }

    /// A CRD of two versions, whose objects need a field.
    pub(super) fn definition(&self, plural: &str, kind: &str, service: &str) -> Value {
        let spec = json!({"type": "object", "required": ["size"], "properties": {"size": {"type": "integer", "minimum": 3}}});
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
        let versions = ["v1", "v2"]
            .map(|it| json!({"name": it, "served": true, "storage": it == "v1", "schema": schema}));
        let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": self.client_config(service)});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.vendor.test")},
            "spec": {
                "group": "vendor.test", "scope": "Namespaced", "names": {"plural": plural, "kind": kind},
                "versions": versions, "conversion": {"strategy": "Webhook", "webhook": webhook},
            },
        })
    }

    /// The exit code, and each webhook's report by its name.
    pub(super) fn examine(&self, flags: &str) -> (i32, BTreeMap<String, Value>) {
        let output = self.cluster.pillion(&format!("doctor -o=json{flags}"));
        let report: Value =
            serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{}", output.stderr));
        let by_name = report["webhooks"].as_array().unwrap().iter();
        (
            output.code.unwrap(),
            by_name
                .map(|it| (it["name"].as_str().unwrap().replace(".vendor.test", ""), it.clone()))
                .collect(),
        )
    }

    /// The API server learns of a configuration a moment after it is stored, and of all in order.
    pub(super) fn wait_for_registration(&self, mark: &str) {
        for kind in ["Mutating", "Validating"] {
            let name = format!("{mark}-{}", kind.to_lowercase());
            self.apply([self.configuration(kind, &name, "denying", &json!({}))]);
            let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "labels": {"fault": name}}});
            wait_until("the webhooks", || {
                Ok(self.cluster.dry_run(&object)?.stderr.contains("denied"))
            })
            .unwrap();
        }
    }
}

pub(super) fn rule(group: &str, resource: &str, operation: &str) -> Value {
    json!({"apiGroups": [group], "apiVersions": ["v1"], "resources": [resource], "operations": [operation]})
}

pub(super) fn service(name: &str, target: &Value, label: &str) -> Value {
    let spec = json!({"selector": {label: "yes"}, "ports": [{"port": 443, "targetPort": target}]});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name, "namespace": "vendor"}, "spec": spec})
}

/// The program is not static, so it runs among the node's files.
pub(super) fn pod_spec(arguments: &[String], ready_port: u16) -> Value {
    let container = json!({
        "name": "webhook",
        "image": APP,
        "command": ["chroot", "/node", VENDOR],
        "args": arguments,
        "ports": [{"name": "tls", "containerPort": 8001}],
        "readinessProbe": {"tcpSocket": {"port": ready_port}, "periodSeconds": 1},
        "volumeMounts": [{"name": "node", "mountPath": "/node", "readOnly": true}],
    });
    json!({"containers": [container], "volumes": [{"name": "node", "hostPath": {"path": "/"}}]})
}

fn replica_pod(replica: usize, arguments: &[String]) -> Value {
    let labels = json!({"app": "yes", "first": if replica == 0 { "yes" } else { "no" }});
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": format!("webhook-{replica}"), "namespace": "vendor", "labels": labels},
        "spec": pod_spec(arguments, 8011),
    })
}
