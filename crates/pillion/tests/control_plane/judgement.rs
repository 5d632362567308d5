//! A pod that a real API server admits alone is admitted with its sidecar, or Pillion says why not.

use std::collections::BTreeMap;

use fastrand::Rng;
use pillion_core::inject::inject;
use pillion_core::k8s::json::{compact, items, list_mut};
use pillion_core::k8s::pod::Source;
use pillion_core::model::catalog::Catalog;
use pillion_core::model::context::Target;
use pillion_core::model::facts::Facts;
use pillion_core::model::outcome::{Cause, Outcome};
use pillion_core::model::settings::Settings;
use serde_json::{Value, json};
use testkit::ControlPlane;

use crate::support::*;
use crate::{install, serve};

const FIELDS: &str = include_str!("../cases/judgement.yaml");
const PAIRS: usize = 1500;
const SIDECARS_FOR_EACH_POD: usize = 10;

struct Generator {
    fields: Value,
    random: Rng,
}

impl Generator {
    /// Merges into `base` up to `most` entries of a list of fields.
    fn mixed(&mut self, mut base: Value, list: &str, most: usize) -> Value {
        for _ in 0..self.random.usize(..=most) {
            json_patch::merge(&mut base, self.random.choice(items(&self.fields, list)).unwrap());
        }
        base
    }

    fn container(&mut self, name: &str) -> Value {
        self.mixed(json!({"name": name, "image": name}), "container", 3)
    }

    /// Adds it as an ordinary container, a native sidecar or an init container.
    fn place(&mut self, mut container: Value, spec: &mut Value) {
        let kind = self.random.u8(..4);
        if kind == 0 {
            container["restartPolicy"] = "Always".into();
        }
        let list = if kind < 2 { "initContainers" } else { "containers" };
        list_mut(spec, list, |containers| containers.push(container));
    }

    fn pod(&mut self) -> Value {
        let disk = json!({"name": "disk", "persistentVolumeClaim": {"claimName": "disk"}});
        let spec =
            json!({"containers": [self.container("app")], "volumes": [{"name": "data"}, disk]});
        let mut spec = self.mixed(spec, "pod", 3);
        if self.random.bool() {
            let second = self.container("second");
            self.place(second, &mut spec);
        }
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "labels": {"app": "shop"}}, "spec": spec})
    }

    /// A definition of any format, and the annotations by which a pod asks for it.
    fn sidecar(&mut self) -> (Value, Value) {
        let (mut container, format) = (self.container("side"), self.random.u8(..8));
        let resource = |kind: &str, version: &str, spec: Value| json!({"apiVersion": version, "kind": kind, "metadata": {"name": "side"}, "spec": compact(spec)});
        match format {
            0..3 => {
                let mut definition = self.mixed(json!({"name": "side"}), "definition", 2);
                self.place(container, &mut definition);
                let prefix = if format == 0 { "injector.tumblr.com" } else { "pillion.dev" };
                (definition, json!({format!("{prefix}/request"): "side"}))
            }
            3..6 => {
                container = self.mixed(container, "setContainer", 2);
                let spec = json!({"selector": {"matchLabels": {"app": "shop"}}, "podVolumes": ["data", "disk"]});
                let mut spec = self.mixed(spec, "definition", 1);
                self.place(container, &mut spec);
                let group = if format == 3 { "apps.kruise.io" } else { "pillion.dev" };
                (resource("SidecarSet", &format!("{group}/v1alpha1"), spec), json!({}))
            }
            6 => {
                let java = compact(json!({"resources": container["resources"]}));
                let spec = json!({"java": java, "initContainerSecurityContext": container["securityContext"]});
                let asking = json!({"instrumentation.opentelemetry.io/inject-java": "true"});
                (resource("Instrumentation", "opentelemetry.io/v1alpha1", spec), asking)
            }
            _ => {
                let pipelines = json!({"traces": {"receivers": ["otlp"], "exporters": ["debug"]}});
                let config = json!({"receivers": {"otlp": {"protocols": {"grpc": {}}}}, "exporters": {"debug": {}}, "service": {"pipelines": pipelines}});
                let mut spec = json!({"mode": "sidecar", "config": config});
                for key in ["resources", "securityContext", "lifecycle", "volumeMounts"] {
                    spec[key] = container[key].clone();
                }
                let asking = json!({"sidecar.opentelemetry.io/inject": "true"});
                (resource("OpenTelemetryCollector", "opentelemetry.io/v1beta1", spec), asking)
            }
        }
    }

    /// The same, but it is sound by itself. The catalog holds only that definition.
    fn sound_sidecar(&mut self) -> (Catalog, Value, Value) {
        loop {
            let (definition, annotations) = self.sidecar();
            let key = ("key".to_owned(), definition.to_string().into_bytes());
            let catalog = Catalog::new(&pillion_formats::load_config_map("sidecars", [key].into()));
            if catalog.broken() == 0 {
                return (catalog, definition, annotations);
            }
        }
    }
}

/// The outcome, and the pod with its patch.
fn injected(pod: &Value, catalog: &Catalog) -> (Outcome, Value) {
    let formats = pillion_formats::pod_formats(<_>::default());
    let (settings, json) = (Settings { formats, ..Settings::default() }, pod.to_string());
    let view = serde_json::from_str(&json).unwrap();
    let target = Target::new(&view, Source { json: &json, path: &[] }, "default");
    let (outcome, mut pod) = (inject(&target, catalog, Facts::default(), &settings), pod.clone());
    let patch: json_patch::Patch =
        serde_json::from_str(outcome.patch.as_deref().unwrap_or("[]")).unwrap();
    json_patch::patch(&mut pod, &patch).unwrap();
    (outcome, pod)
}

/// `JUDGEMENT_PAIRS` and `JUDGEMENT_SEED` search further.
#[test]
fn a_pod_that_is_admitted_alone_is_admitted_with_its_sidecar_or_refused_by_pillion() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<usize>().unwrap());
    let random = Rng::with_seed(number("JUDGEMENT_SEED").unwrap_or(1) as u64);
    let mut generator = Generator { fields: parse(FIELDS).remove(0), random };
    let cluster = ControlPlane::start().unwrap();
    cluster.service_account("agent").unwrap();
    let (client, token) = cluster.client();
    let dry_run = |pods: Vec<String>| {
        client.post_each("/api/v1/namespaces/default/pods?dryRun=All", &token, pods).unwrap()
    };

    // Each pod is tried as its author wrote it, and with the defaults that a webhook sees.
    let (mut pods, wanted) = (Vec::new(), number("JUDGEMENT_PAIRS").unwrap_or(PAIRS));
    while pods.len() * SIDECARS_FOR_EACH_POD < wanted {
        let batch: Vec<_> = (0..25).map(|_| generator.pod()).collect();
        let answers = dry_run(batch.iter().map(Value::to_string).collect());
        for (pod, answer) in
            batch.into_iter().zip(answers).filter(|(_, answer)| answer.status == 201)
        {
            let mut defaulted = pod.clone();
            defaulted["spec"] = serde_json::from_str::<Value>(&answer.body).unwrap()["spec"].take();
            pods.push([pod, defaulted]);
        }
    }

    let (mut counts, mut trials) = (BTreeMap::<_, usize>::new(), Vec::new());
    for index in 0..wanted {
        let (catalog, definition, annotations) = generator.sound_sidecar();
        let mut pod = pods[index / SIDECARS_FOR_EACH_POD][index % 2].clone();
        pod["metadata"]["annotations"] = annotations;
        let (outcome, after) = injected(&pod, &catalog);
        let result = if let Some(refusal) = &outcome.refusal {
            assert!(refusal.starts_with("sidecar side:latest "), "{refusal}");
            assert!(
                definition["apiVersion"]
                    .as_str()
                    .is_none_or(|version| !version.starts_with("opentelemetry"))
            );
            "refused"
        } else if !outcome.reasons.iter().any(|reason| reason.code.applies()) {
            assert!(after["spec"] == pod["spec"] && !outcome.warnings.is_empty(), "{outcome:?}");
            "left out"
        } else if outcome.findings.iter().any(|finding| finding.cause == Cause::MissingVolume) {
            // The formats that Pillion replaces count on a later webhook for the volume.
            "warned of a volume"
        } else {
            assert_eq!(injected(&after, &catalog).0.patch, None);
            trials.push((definition, pod, after));
            "injected"
        };
        *counts.entry(result).or_default() += 1;
    }
    println!("{wanted} pairs: {counts:?}");

    let answers = dry_run(trials.iter().map(|(.., after)| after.to_string()).collect());
    let refused = trials.iter().zip(answers).filter(|(_, answer)| answer.status != 201);
    let report = refused.map(|((definition, pod, _), answer)| {
        let answer: Value = serde_json::from_str(&answer.body).unwrap();
        format!("{}\n  {definition}\n  {}", answer["message"], pod["spec"])
    });
    let report: Vec<_> = report.collect();
    assert!(report.is_empty(), "only the API server refuses:\n{}", report.join("\n"));
    assert!(counts["injected"] > wanted / 3 && counts["refused"] > wanted / 10, "{counts:?}");
}

#[test]
fn a_request_from_a_later_webhook_leaves_every_container_its_token() {
    let cluster = ControlPlane::start().unwrap();
    cluster.service_account("agent").unwrap();
    let _pillion = install(&cluster, &cluster.kubeconfig(), &[]);
    // A second release, under another prefix, stands in for the later webhook.
    let folder = tempfile::TempDir::new().unwrap();
    let asker = "{name: asker, annotations: {pillion.dev/request: 'logger:v3'}}";
    std::fs::write(folder.path().join("asker.yaml"), asker).unwrap();
    let flags = [
        "--annotation-namespace=example.test",
        "--config-directory",
        folder.path().to_str().unwrap(),
    ];
    let later = serve(&cluster.kubeconfig(), &flags);
    later.wait_until_ready().unwrap();
    let mut first = cluster.get("mutatingwebhookconfiguration pillion").unwrap();
    first["metadata"] = json!({"name": "first"});
    cluster.apply(&first).unwrap();
    cluster.register(&later, "v1").unwrap();

    let mut pod = pod("");
    pod["metadata"]["annotations"] = json!({"example.test/request": "asker"});
    let spec = cluster.dry_run(&pod).unwrap().json().unwrap()["spec"].take();
    assert_eq!(
        (&spec["serviceAccountName"], items(&spec, "containers").len()),
        (&json!("agent"), 3)
    );
    for container in items(&spec, "containers") {
        assert_holds(&container["volumeMounts"].to_string(), "kube-api-access");
    }
}
