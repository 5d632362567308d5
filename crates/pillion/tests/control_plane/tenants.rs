//! What one team can write, and what many sets at once do, with a running server and after a restart.

use serde_json::{Value, json};
use testkit::{ControlPlane, Server, Usage, wait_until};

use crate::inspection::ask;
use crate::opentelemetry::{apply, collector, with_crds};
use crate::sidecar_sets::{selected_pod, with_crd};
use crate::support::*;
use crate::{install, kubectl, serve};

const DATED: &str = include_str!("../cases/tenants/far-future-time.yaml");
const DEEP: &str = include_str!("../cases/tenants/deep-collector.yaml");
const ALIASED: &str = include_str!("../cases/tenants/aliased-config.yaml");
/// Half of the chart's limit.
const MAX_MIB: f64 = 256.0;

fn create(cluster: &ControlPlane, manifest: &impl ToString) {
    let created = cluster.kubectl(&["create", "--validate=false", "-f-"], manifest.to_string());
    created.unwrap().text().unwrap();
}

fn create_all(cluster: &ControlPlane, path: &str, objects: impl Iterator<Item = Value>) {
    let (client, token) = cluster.client();
    for answer in client.post_each(path, &token, objects.map(|object| object.to_string())).unwrap()
    {
        assert_eq!(answer.status, 201, "{}", answer.body);
    }
}

/// Gives an object the entry of `managedFields` whose date cannot be read.
fn dated(mut object: Value) -> Value {
    let mut entries = parse(DATED)[0]["metadata"]["managedFields"].take();
    entries[0]["apiVersion"] = object["apiVersion"].clone();
    entries[0]["fieldsV1"] = json!({"f:metadata": {"f:labels": {"f:other": {}}}});
    object["metadata"]["managedFields"] = entries;
    object
}

/// The controller manager would delete a pod whose node does not exist.
fn pending_pod(name: &str) -> Value {
    let mut pod = selected_pod(name);
    pod["spec"]["nodeName"].take();
    pod
}

#[track_caller]
fn assert_stayed_small(server: &Server) {
    let peak = Usage::of(server.process.id()).unwrap().peak_mib;
    assert!(peak < MAX_MIB, "{peak} MiB");
}

#[test]
fn a_date_that_cannot_be_read_stops_no_watch_and_no_rollout() {
    let cluster = with_crd();
    let mut server = install(&cluster, &cluster.kubeconfig(), &[]);
    let needy = json!({"volumes": [{"name": "conf", "configMap": {"name": "dated"}}], "volumeMounts": [{"name": "conf", "mountPath": "/conf"}]});
    cluster.apply(&sidecar_set("side", "side:0", &needy)).unwrap();
    wait_until("the set", || Ok(served_image(&server, "side").is_some())).unwrap();
    create(&cluster, &DATED);
    let spec = json!({"selector": {"matchLabels": {"app": "other"}}, "minAvailable": 1});
    let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "dated"}, "spec": spec});
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "dated"}, "spec": {"ports": [{"port": 80}]}});
    for object in [budget, service, pending_pod("dated")] {
        create(&cluster, &dated(object));
    }
    assert_holds(&kubectl(&cluster, "get pod dated -o yaml --show-managed-fields"), "9999-12-31");

    for (image, restarts) in [("side:1", false), ("side:2", true)] {
        if restarts {
            drop(server);
            server = install(&cluster, &cluster.kubeconfig(), &[]);
        }
        for source in ["configmap-names", "poddisruptionbudgets", "services"] {
            let line = format!(r#""source":"{source}","object":"default/dated","error":"metadata"#);
            server.wait_for_log(&line).unwrap();
        }
        let warning = "cannot read default/dated among configmap-names: metadata.managedFields";
        assert_holds(&ask(&cluster, "status", "").1, warning);
        cluster.apply(&sidecar_set("side", image, &needy)).unwrap();
        wait_until("the rollout", || Ok(images(&cluster.get("pod dated")?).contains(&image)))
            .unwrap();
        assert_holds(&ask(&cluster, "explain pod/dated", "").1, "side:latest");
    }

    let warnings = || cluster.dry_run(&pending_pod("new")).unwrap().stderr;
    assert_eq!(warnings(), "");
    kubectl(&cluster, "delete configmap dated");
    wait_until("the deletion", || Ok(warnings().contains(r#"ConfigMap "dated""#))).unwrap();
    assert!(!ask(&cluster, "status", "").1.contains("among configmap-names"));
}

#[test]
fn a_collector_that_is_too_deep_or_too_large_is_invalid_and_harms_no_other() {
    let cluster = with_crds();
    let start = || install(&cluster, &cluster.kubeconfig(), &["--opentelemetry"]);
    let mut server = start();
    create(&cluster, &DEEP);
    for number in 0..20 {
        create(&cluster, &ALIASED.replace("name: aliased", &format!("name: aliased-{number}")));
    }
    let name = "x".repeat(60_000);
    let config = format!(
        "receivers: {{otlp: {{protocols: {{grpc: {{}}}}}}}}\nexporters:\n  ? {name}a\n  : {{}}\n\
         service: {{pipelines: {{traces: {{receivers: [otlp], exporters: [{name}b]}}}}}}"
    );
    let mut long = collector("long", &json!({"config": config}));
    long["apiVersion"] = json!("opentelemetry.io/v1alpha1");
    create(&cluster, &long);
    create(
        &cluster,
        &collector("large", &json!({"config": {"exporters": {"debug": {"a": vec![0; 400_000]}}}})),
    );

    for (sound, restarts) in [("before", false), ("after", true)] {
        if restarts {
            drop(server);
            server = start();
        }
        for (name, cause) in [
            ("deep", "spec: lists and maps nest more than 127 levels deep"),
            ("large", "spec holds more than 30000 values"),
            ("aliased-19", "the config expands to more than 2 MiB"),
            ("long", "is not among the exporters; define it there"),
        ] {
            // The whole object is too deep for this test's own parser.
            let message =
                format!("get otelcol/{name} -o jsonpath={{.status.conditions[*].message}}");
            wait_until(cause, || Ok(cluster.run(&message)?.contains(cause))).unwrap();
        }
        let cause = "OpenTelemetryCollector default/deep: spec: lists and maps nest";
        server.wait_for_log(cause).unwrap();
        assert_holds(&ask(&cluster, "status", "").1, cause);
        apply(&cluster, &collector(sound, &json!({"mode": "sidecar"}))).text().unwrap();
        let mut pod = pod("");
        pod["metadata"]["annotations"] = json!({"sidecar.opentelemetry.io/inject": sound});
        wait_until("the collector", || {
            Ok(cluster.admitted(&pod)?["spec"]["initContainers"][0]["name"] == "otc-container")
        })
        .unwrap();
        assert_stayed_small(&server);
    }
}

#[test]
fn pods_with_huge_records_cost_little_memory_and_status_reports_on_the_others() {
    let cluster = with_crd();
    let start = || install(&cluster, &cluster.kubeconfig(), &[]);
    cluster.apply(&sidecar_set("side", "side:1", &json!({}))).unwrap();
    let mut server = serve(&cluster.kubeconfig(), &[]);
    let large = (0..200).map(|number| {
        let entries: Vec<_> =
            (0..8400).map(|entry| format!(r#""s{number}-{entry}":{{"revision":"a"}}"#)).collect();
        let mut pod = pod("");
        let annotations = json!({"pillion.dev/sidecars": format!("{{{}}}", entries.join(","))});
        pod["metadata"] = json!({"name": format!("large-{number}"), "annotations": annotations});
        pod
    });
    create_all(&cluster, "/api/v1/namespaces/default/pods", large);
    server.wait_until_ready().unwrap();
    cluster.register(&server, "v1").unwrap();
    create(&cluster, &pending_pod("sound"));
    for restarts in [false, true] {
        if restarts {
            drop(server);
            server = start();
        }
        let matched = r#"pillion_sidecarset_pods{sidecarset="side",state="matched"}"#;
        wait_until("the sound pod", || Ok(server.metric(matched)? == Some(1))).unwrap();
        server.wait_for_log(r#"more than 64 KiB","pod":"default/large-199""#).unwrap();
        let (code, report) = ask(&cluster, "status", "");
        assert_eq!(code, 0, "{report}");
        assert_holds(&report, "pod default/large-0 is ignored, because");
        assert_holds(&report, "the same holds for 195 more pods");
        let row = report.lines().find(|line| line.starts_with("side:latest")).unwrap();
        assert_eq!(row.split_whitespace().nth(2), Some("1"));
        assert_stayed_small(&server);
    }
}

/// How many bytes the API server has sent in lists of sets.
fn listed_bytes(cluster: &ControlPlane) -> f64 {
    let metrics = kubectl(cluster, "get --raw /metrics");
    let sums = metrics.lines().filter(|line| line.starts_with("apiserver_response_sizes_sum"));
    let of_sets = sums.filter(|line| line.contains(r#""sidecarsets""#) && line.contains("LIST"));
    of_sets.map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()).sum()
}

#[test]
fn admission_follows_a_burst_of_sets_and_an_unknown_name_lists_none_of_them() {
    // More than a page of a list.
    const SETS: usize = 250;
    let mut cluster = with_crd();
    cluster.use_watch_cache().unwrap();
    let set = |number: usize, image: &str| {
        let selector = json!({"matchLabels": {"app": null, "team": format!("t{number}")}});
        let spec = json!({"selector": selector, "requestName": format!("t{number}"), "containers": [{"name": "agent", "image": image}]});
        sidecar_set(&format!("agent-{number}"), image, &spec)
    };
    let has_image = |server: &Server, number: usize, image: &str| {
        let answer = post(server, &review(&pod(&format!("t{number}")))).json().unwrap();
        decode(&answer["response"]["patch"]).is_some_and(|patch| patch.contains(image))
    };
    let server = serve(&cluster.kubeconfig(), &[]);
    server.wait_until_ready().unwrap();
    let path = "/apis/pillion.dev/v1alpha1/sidecarsets";
    create_all(&cluster, path, (0..SETS).map(|number| set(number, "agent:1")));
    wait_until("the last set", || Ok(has_image(&server, SETS - 1, "agent:1"))).unwrap();
    let observed =
        || kubectl(&cluster, "get sidecarsets -o jsonpath={.items[*].status.observedGeneration}");
    wait_until("every status", || Ok(observed().matches('1').count() == SETS)).unwrap();
    drop(server);

    let server = serve(&cluster.kubeconfig(), &[]);
    server.wait_until_ready().unwrap();
    let cost = || {
        let before = listed_bytes(&cluster);
        assert_holds(&post(&server, &review(&pod("missing"))).body, "unknown sidecar");
        wait_until("its live read", || Ok(listed_bytes(&cluster) > before)).unwrap();
        listed_bytes(&cluster) - before
    };
    // The garbage collector lists the sets too, whenever it discovers their kind.
    assert!((0..3).any(|_| cost() < 10_000.0));

    let edited: String = (0..SETS).map(|number| set(number, "agent:2").to_string()).collect();
    let apply = ["apply", "--server-side", "--force-conflicts", "--validate=false", "-f-"];
    cluster.kubectl(&apply, edited).unwrap().text().unwrap();
    wait_until("the edits", || Ok((0..SETS).all(|number| has_image(&server, number, "agent:2"))))
        .unwrap();
    assert_eq!(
        server.process.log().matches(r#""loaded a sidecar","sidecar":"t"#).count(),
        SETS * 2
    );
}
