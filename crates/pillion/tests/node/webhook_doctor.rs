//! `pillion doctor`, on another vendor's webhooks. Two pods serve them all, each fault on its own port.
//! Its name sorts last, so that its probes do not share the cores with `cargo install`.

use std::collections::BTreeMap;
use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use testkit::{Certificate, wait_until};

use crate::cluster::*;
use crate::support::assert_holds;

const VENDOR: &str = env!("CARGO_BIN_EXE_other-vendor");
const DAY: i64 = 24 * 3600;
/// A private GKE cluster's firewall, but for one port, so that the other faults stay within reach.
const FIREWALL: &str = "
nft add table inet control_plane
nft add chain inet control_plane out '{ type filter hook output priority 0; }'
nft add rule inet control_plane out ip daddr 10.244.0.0/22 tcp dport 9443 drop";

/// A Service's name, the pods' port and manner, and what is wrong with a webhook that calls it.
const SERVICES: [(&str, u16, &str, &str); 12] = [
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

struct Vendor {
    cluster: Cluster,
    /// By Service.
    bundles: BTreeMap<&'static str, String>,
}

impl Vendor {
    fn install() -> Self {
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

    fn apply(&self, objects: impl IntoIterator<Item = Value>) {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects.into_iter().collect::<Value>()});
        self.cluster.apply(&list).unwrap();
    }

    fn client_config(&self, service: &str) -> Value {
        let bundle = self.bundles.get(service).unwrap_or(&self.bundles["sound"]);
        json!({"service": {"namespace": "vendor", "name": service, "path": "/review"}, "caBundle": bundle})
    }

    /// It takes the ConfigMaps that have its name as a label. `fields` are merged into its entry.
    fn configuration(&self, kind: &str, name: &str, service: &str, fields: &Value) -> Value {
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
    fn definition(&self, plural: &str, kind: &str, service: &str) -> Value {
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
    fn examine(&self, flags: &str) -> (i32, BTreeMap<String, Value>) {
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
    fn wait_for_registration(&self, mark: &str) {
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

fn rule(group: &str, resource: &str, operation: &str) -> Value {
    json!({"apiGroups": [group], "apiVersions": ["v1"], "resources": [resource], "operations": [operation]})
}

fn service(name: &str, target: &Value, label: &str) -> Value {
    let spec = json!({"selector": {label: "yes"}, "ports": [{"port": 443, "targetPort": target}]});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name, "namespace": "vendor"}, "spec": spec})
}

/// The program is not static, so it runs among the node's files.
fn replica_pod(replica: usize, arguments: &[String]) -> Value {
    let container = json!({
        "name": "webhook",
        "image": APP,
        "command": ["chroot", "/node", VENDOR],
        "args": arguments,
        "ports": [{"name": "tls", "containerPort": 8001}],
        "readinessProbe": {"tcpSocket": {"port": 8011}, "periodSeconds": 1},
        "volumeMounts": [{"name": "node", "mountPath": "/node", "readOnly": true}],
    });
    let labels = json!({"app": "yes", "first": if replica == 0 { "yes" } else { "no" }});
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": format!("webhook-{replica}"), "namespace": "vendor", "labels": labels},
        "spec": {"containers": [container], "volumes": [{"name": "node", "hostPath": {"path": "/"}}]},
    })
}

fn warnings(report: &Value) -> Vec<&str> {
    let checks = report["checks"].as_array().unwrap().iter();
    checks
        .filter(|it| it["outcome"] == "warn")
        .map(|it| it["diagnosis"].as_str().unwrap())
        .collect()
}

#[test]
fn each_fault_gets_its_own_diagnosis_and_a_healthy_cluster_none() {
    let vendor = Vendor::install();
    vendor.cluster.install(&json!({}));
    a_healthy_cluster_has_no_failure(&vendor);
    each_fault_is_told_apart(&vendor);
    the_report_names_the_port_and_both_fixes(&vendor);
    what_is_not_probed_is_said(&vendor);
    a_closed_port_is_found_every_time(&vendor);
    fewer_permissions_leave_less_said_and_nothing_claimed(&vendor);
}

fn a_healthy_cluster_has_no_failure(vendor: &Vendor) {
    let everything = json!({"objectSelector": null, "rules": [rule("", "pods", "CREATE")]});
    let of = |rule| json!({"objectSelector": null, "rules": [rule]});
    vendor.apply([
        vendor.definition("widgets", "Widget", "sound"),
        vendor.configuration("Mutating", "open", "sound", &json!({"failurePolicy": "Ignore"})),
        vendor.configuration("Validating", "expiring", "expiring", &json!({})),
        vendor.configuration("Validating", "pods", "sound", &everything),
        vendor.configuration(
            "Validating",
            "custom",
            "sound",
            &of(rule("vendor.test", "widgets", "CREATE")),
        ),
        vendor.configuration(
            "Validating",
            "updates",
            "sound",
            &of(rule("", "serviceaccounts", "UPDATE")),
        ),
        vendor.configuration(
            "Validating",
            "deletions",
            "sound",
            &json!({"rules": [rule("", "secrets", "DELETE")]}),
        ),
        vendor.configuration(
            "Validating",
            "leftover",
            "gone",
            &of(rule("gone.test", "things", "CREATE")),
        ),
    ]);
    vendor.cluster.wait_for_crd("widgets.vendor.test").unwrap();
    vendor.wait_for_registration("first");
    let stored = || {
        vendor.cluster.run("get configmaps,pods,serviceaccounts,widgets -A -o jsonpath={..metadata.name}{..metadata.resourceVersion} -l !app.kubernetes.io/name").unwrap()
    };
    let before = stored();
    let (code, reports) = vendor.examine("");
    assert_eq!(stored(), before);
    for (name, report) in &reports {
        let (health, expected): (_, &[&str]) = match name.as_str() {
            "expiring" => ("healthy", &["certificate-expiring"]),
            "pods" => ("healthy", &["covers-itself"]),
            "deletions" => ("unverified", &[]),
            "leftover" => ("unverified", &["left-behind"]),
            _ => ("healthy", &[]),
        };
        assert_eq!(
            (report["health"].as_str().unwrap(), &*warnings(report)),
            (health, expected),
            "{report:#}"
        );
    }
    assert!(
        !json!(reports).to_string().contains("because that review is the doctor's own"),
        "{reports:#?}"
    );
    assert_eq!((code, reports.len()), (0, 15), "{:?}", reports.keys());
    assert_holds(
        &reports["pillion"].to_string(),
        "a pod in namespace default that asks for logger:latest gets it",
    );
}

fn each_fault_is_told_apart(vendor: &Vendor) {
    vendor.cluster.shell(FIREWALL);
    let of_services = SERVICES.iter().filter(|it| !it.3.is_empty()).map(|it| (it.0, it.3));
    let of_objects = [
        ("idle", "no-endpoints"),
        ("gone", "service-missing"),
        ("mistargeted", "wrong-target-port"),
        ("named", "wrong-name"),
    ];
    let (mut objects, mut expected) = (Vec::new(), BTreeMap::new());
    for (service, diagnosis) in of_services.chain(of_objects) {
        for (kind, policy) in [("Validating", "Fail"), ("Mutating", "Ignore")] {
            let name = format!("{service}-{}", policy.to_lowercase());
            objects.push(vendor.configuration(
                kind,
                &name,
                service,
                &json!({"failurePolicy": policy}),
            ));
            expected.insert(name, diagnosis);
        }
    }
    let config = |fields: Value| json!({"clientConfig": {"service": fields}});
    for (name, service, fields, diagnosis) in [
        // A webhook that fails earlier ends the request before this one is called.
        (
            "masked",
            "firewalled",
            json!({"objectSelector": {"matchLabels": {"fault": "masking"}}}),
            "blocked-path",
        ),
        ("portless", "sound", config(json!({"port": 8001})), "service-port"),
        ("pathless", "sound", config(json!({"path": "/other"})), "bad-answer"),
    ] {
        objects.push(vendor.configuration("Validating", name, service, &fields));
        expected.insert(name.to_owned(), diagnosis);
    }
    objects.push(vendor.configuration("Mutating", "masking", "gone", &json!({})));
    objects.push(vendor.definition("gadgets", "Gadget", "firewalled"));
    expected.extend([
        ("masking".to_owned(), "service-missing"),
        ("gadgets".to_owned(), "blocked-path"),
    ]);
    objects.push(vendor.configuration("Validating", "single", "single", &json!({})));
    objects.push(vendor.configuration(
        "Validating",
        "patient",
        "hung",
        &json!({"timeoutSeconds": 14}),
    ));
    vendor.apply(objects);
    vendor.wait_for_registration("second");

    let began = Instant::now();
    let (code, reports) = vendor.examine("");
    println!("{} webhooks took {:.1?}", reports.len(), began.elapsed());
    for (name, report) in reports.iter().filter(|(name, _)| *name != "single") {
        assert_eq!(report["diagnoses"], json!(Vec::from_iter(expected.remove(name))), "{report:#}");
        let mut causes =
            report["checks"].as_array().unwrap().iter().filter(|it| it["diagnosis"].is_string());
        assert!(causes.all(|it| it["fixes"][0].is_string()), "{report:#}");
    }
    assert_eq!((code, expected.len(), warnings(&reports["single"])), (1, 0, vec!["one-replica"]));
    assert!(!reports["hung-fail"].to_string().contains("open TCP"));
    assert_eq!(
        (&reports["patient"]["health"], warnings(&reports["patient"])),
        (&json!("unverified"), vec!["slow"]),
        "{:#}",
        reports["patient"]
    );
}

fn the_report_names_the_port_and_both_fixes(vendor: &Vendor) {
    let cluster = &vendor.cluster;
    let as_gke = json!({"metadata": {"labels": {"cloud.google.com/gke-nodepool": "a"}}, "spec": {"providerID": "gce://shop/zone/node-1"}});
    cluster.run(&format!("patch node node-1 -p {as_gke}")).unwrap();
    let (output, patient, open) = std::thread::scope(|scope| {
        let patient = scope.spawn(|| vendor.examine(" --wait --webhook patient").1);
        let open = scope.spawn(|| cluster.pillion("doctor --webhook firewalled-ignore").stdout);
        let closed = cluster.pillion("doctor --webhook firewalled-fail.vendor.test");
        (closed, patient.join().unwrap(), open.join().unwrap())
    });
    assert_holds(&open, "which failurePolicy: Ignore hides");
    assert_holds(&open, "FAIL network: port 9443 answers through a port-forward");
    assert_eq!(patient["patient"]["diagnoses"], json!(["hung-handler"]));
    for part in [
        "FAILING (blocked-path)",
        "FAIL network: port 9443 answers through a port-forward",
        "fix: move the webhook to a port that is open, usually 10250 or 443",
        "gcloud compute firewall-rules create allow-webhook-9443 --project shop",
        "1 failing, 0 unverified, 0 healthy; 0 warnings, on GKE",
    ] {
        assert_holds(&output.stdout, part);
    }
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "mine", "labels": {"fault": "expired-fail"}}});
    std::fs::write(cluster.path("mine.json"), object.to_string()).unwrap();
    assert_eq!(vendor.examine(" -f mine.json").1.keys().collect::<Vec<_>>(), ["expired-fail"]);
    assert_eq!(output.code, Some(1));
}

fn what_is_not_probed_is_said(vendor: &Vendor) {
    let cluster = &vendor.cluster;
    for (file, kind) in [("unknown", "Zip"), ("untaken", "LimitRange")] {
        let object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "a"}});
        std::fs::write(cluster.path(file), object.to_string()).unwrap();
    }
    for (flags, code, part) in [
        ("--webhook absent", 2, "the configurations are"),
        ("-n absent", 2, "namespace absent does not exist"),
        ("-f unknown", 2, "the cluster has no kind \"Zip\""),
        ("-f untaken", 0, "no webhook's rules and selectors take your objects"),
        ("-f untaken --webhook open", 0, "takes none of your objects"),
    ] {
        let output = cluster.pillion(&format!("doctor {flags}"));
        assert_holds(&(output.stdout + &output.stderr), part);
        assert_eq!(output.code, Some(code), "{flags}");
    }
}

/// The port-forward's error and its end race, so one run shows little.
fn a_closed_port_is_found_every_time(vendor: &Vendor) {
    for _ in 0..8 {
        let (_, reports) = vendor.examine(" --webhook unheard-ignore");
        assert_holds(
            &reports["unheard-ignore"].to_string(),
            "nothing listens on port 8004 in pods webhook-0, webhook-1",
        );
    }
}

fn fewer_permissions_leave_less_said_and_nothing_claimed(vendor: &Vendor) {
    let cluster = &vendor.cluster;
    let kubeconfig = cluster.service_account("reader").unwrap();
    for (role, rights) in [
        (
            "hooks",
            "--verb=list --resource=mutatingwebhookconfigurations,validatingwebhookconfigurations",
        ),
        ("probes", "--verb=create --resource=configmaps"),
    ] {
        cluster.run(&format!("create clusterrole {role} {rights}")).unwrap();
        cluster.run(&format!("create clusterrolebinding {role} --clusterrole={role} --serviceaccount=default:reader")).unwrap();
    }
    let may_probe = "auth can-i create configmaps --as=system:serviceaccount:default:reader";
    wait_until("the permissions", || Ok(cluster.run(may_probe).is_ok())).unwrap();
    for (name, health, diagnoses) in [
        ("expired-fail", "failing", json!(["certificate-expired"])),
        ("untrusted-fail", "failing", json!(["wrong-ca"])),
        ("misnamed-fail", "failing", json!(["wrong-name"])),
        ("plain-fail", "failing", json!(["plain-http"])),
        ("gone-fail", "failing", json!(["service-missing"])),
        ("idle-fail", "failing", json!(["no-endpoints"])),
        ("untrusted-ignore", "unverified", json!([])),
        ("expiring", "healthy", json!([])),
    ] {
        let report = &vendor
            .examine(&format!(" --webhook={name} --kubeconfig={}", kubeconfig.display()))
            .1[name];
        assert_eq!(
            (report["health"].as_str().unwrap(), &report["diagnoses"]),
            (health, &diagnoses),
            "{report:#}"
        );
        assert_holds(&report.to_string(), "you may not get services in namespace vendor");
    }
}
