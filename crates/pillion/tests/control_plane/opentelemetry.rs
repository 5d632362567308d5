//! OpenTelemetry's resources in a real API server: the CRDs, their status, and pods that ask.

use serde_json::{Value, json};
use testkit::{ControlPlane, Output, wait_for, wait_until};

use crate::support::*;
use crate::{install, kubectl};

const EXAMPLE: &str = include_str!("../../../../examples/opentelemetry.yaml");

pub(crate) fn with_crds() -> ControlPlane {
    let cluster = ControlPlane::start().unwrap();
    apply(&cluster, &pillion(&["crds", "--opentelemetry"], "").1.stdout).text().unwrap();
    for plural in ["opentelemetrycollectors", "instrumentations", "targetallocators"] {
        cluster.wait_for_crd(&format!("{plural}.opentelemetry.io")).unwrap();
    }
    cluster
}

/// As most people do it: not server-side.
pub(crate) fn apply(cluster: &ControlPlane, manifest: &impl ToString) -> Output {
    cluster.kubectl(&["apply", "--filename=-"], manifest.to_string()).unwrap()
}

/// It receives OTLP over gRPC. `spec` is merged in.
pub(crate) fn collector(name: &str, spec: &Value) -> Value {
    let mut whole = json!({"config": {
        "receivers": {"otlp": {"protocols": {"grpc": null}}},
        "exporters": {"debug": null},
        "service": {"pipelines": {"traces": {"receivers": ["otlp"], "exporters": ["debug"]}}},
    }});
    json_patch::merge(&mut whole, spec);
    json!({"apiVersion": "opentelemetry.io/v1beta1", "kind": "OpenTelemetryCollector", "metadata": {"name": name}, "spec": whole})
}

pub(crate) fn exporting_to(exporter: &str) -> Value {
    json!({"service": {"pipelines": {"traces": {"exporters": [exporter]}}}})
}

/// Waits until the resource's latest generation has this condition, and gives the message.
#[track_caller]
pub(crate) fn wait_for_condition(
    cluster: &ControlPlane,
    resource: &str,
    (kind, reason): (&str, &str),
) -> String {
    let message = wait_for("a condition", || {
        let stored = cluster.get(resource)?;
        let mut conditions = stored["status"]["conditions"].as_array().into_iter().flatten();
        let found = conditions.find(|it| {
            it["type"] == kind
                && it["reason"] == reason
                && it["observedGeneration"] == stored["metadata"]["generation"]
        });
        Ok(found.map(|it| it["message"].as_str().unwrap_or_default().to_owned()))
    });
    message.unwrap_or_else(|_| panic!("no {kind} {reason}: {:#}", cluster.get(resource).unwrap()))
}

fn admit(cluster: &ControlPlane, annotations: Value) -> Value {
    let mut pod = pod("");
    pod["metadata"]["annotations"] = annotations;
    cluster.dry_run(&pod).unwrap().json().unwrap()
}

fn sidecar(cluster: &ControlPlane) -> Value {
    let pod = admit(cluster, json!({"sidecar.opentelemetry.io/inject": "true"}));
    let mut container = pod["spec"]["initContainers"][0].clone();
    // The token's volume has a random name.
    container["volumeMounts"].take();
    container
}

fn port_numbers(container: &Value) -> Vec<u64> {
    let ports = container["ports"].as_array().into_iter().flatten();
    ports.map(|it| it["containerPort"].as_u64().unwrap()).collect()
}

#[test]
fn the_crds_refuse_what_they_can_and_no_version_erases_the_others_config() {
    let cluster = with_crds();
    for crd in pillion_otel::crds() {
        let stored = cluster.get(&format!("crd/{}", crd["metadata"]["name"].as_str().unwrap()));
        assert!(stored.unwrap()["spec"] == crd["spec"], "Helm and GitOps tools would see drift");
    }
    let mut old = collector("old", &json!({"config": "receivers:\n  otlp:\n"}));
    old["apiVersion"] = json!("opentelemetry.io/v1alpha1");
    for (resource, other) in [(old, "v1beta1"), (collector("new", &json!({})), "v1alpha1")] {
        cluster.kubectl(&["create", "-f-"], resource.to_string()).unwrap().text().unwrap();
        let name = resource["metadata"]["name"].as_str().unwrap();
        let through_other = format!("opentelemetrycollectors.{other}.opentelemetry.io/{name}");
        kubectl(&cluster, &format!("label {through_other} touched=yes"));
        assert_eq!(
            cluster.get(&through_other).unwrap()["spec"]["config"],
            resource["spec"]["config"]
        );
    }

    let agents = |spec: Value| json!({"apiVersion": "opentelemetry.io/v1alpha1", "kind": "Instrumentation", "metadata": {"name": "agents"}, "spec": spec});
    let ratio =
        |argument| agents(json!({"sampler": {"type": "traceidratio", "argument": argument}}));
    for (resource, fault) in [
        (collector("new", &json!({"mode": "sidecar"})), "the mode cannot change"),
        (collector("a", &json!({"mode": "job"})), "spec.mode: Unsupported value"),
        (collector("a", &json!({"replicas": "two"})), "spec.replicas"),
        (collector("a", &json!({"ports": [{"name": "a", "port": 70000}]})), "spec.ports[0].port"),
        (
            collector("a", &json!({"mode": "sidecar", "tolerations": [{"operator": "Exists"}]})),
            "tolerations needs mode deployment or",
        ),
        (collector("a", &json!({"mode": "sidecar", "affinity": {}})), "affinity needs mode"),
        (agents(json!({"propagators": ["b4"]})), "spec.propagators[0]"),
        (ratio("1.5"), "between 0 and 1"),
    ] {
        assert_holds(&apply(&cluster, &resource).stderr, fault);
    }
    for argument in ["0", "0.25", "1", "1.0", "1e-3"] {
        apply(&cluster, &ratio(argument)).text().unwrap();
    }
}

#[test]
fn a_broken_edit_is_reported_and_the_last_good_version_outlasts_a_restart() {
    let cluster = with_crds();
    let server = install(&cluster, &cluster.kubeconfig(), &["--opentelemetry"]);
    let mut resource = collector("local", &json!({"mode": "sidecar"}));
    apply(&cluster, &resource).text().unwrap();
    assert_eq!(port_numbers(&sidecar(&cluster)), [8888, 4317]);

    // kubectl sends this bare key as a deletion.
    resource["spec"]["config"]["receivers"]["otlp"]["protocols"]["http"] = Value::Null;
    apply(&cluster, &resource).text().unwrap();
    wait_until("the second port", || Ok(port_numbers(&sidecar(&cluster)) == [8888, 4317, 4318]))
        .unwrap();
    wait_for_condition(&cluster, "otelcol/local", ("Valid", "Valid"));
    let good = sidecar(&cluster);

    json_patch::merge(&mut resource["spec"]["config"], &exporting_to("jaeger"));
    apply(&cluster, &resource).text().unwrap();
    let message = wait_for_condition(&cluster, "otelcol/local", ("Valid", "Invalid"));
    assert_holds(&message, "config.service.pipelines.traces.exporters[0]");
    assert_holds(&message, "keeps serving");
    assert_holds(&kubectl(&cluster, "get events --field-selector=reason=Invalid"), "jaeger");
    assert_eq!(sidecar(&cluster), good);

    drop(server);
    let _restarted = install(&cluster, &cluster.kubeconfig(), &["--opentelemetry"]);
    assert_eq!(sidecar(&cluster), good);
}

#[test]
fn status_tells_of_what_is_not_done_and_of_pods_that_an_edit_leaves_behind() {
    let cluster = with_crds();
    let _server = install(&cluster, &cluster.kubeconfig(), &["--opentelemetry"]);
    apply(&cluster, &collector("gateway", &json!({}))).text().unwrap();
    wait_for_condition(&cluster, "otelcol/gateway", ("Supported", "WorkloadsOff"));
    assert_eq!(cluster.get("deployments").unwrap()["items"], json!([]));

    let spec =
        json!({"mode": "sidecar", "targetAllocator": {"enabled": true}, "novelty": {"a": "b"}});
    apply(&cluster, &collector("odd", &spec)).text().unwrap();
    let message = wait_for_condition(&cluster, "otelcol/odd", ("Supported", "FieldsIgnored"));
    assert_holds(&message, "targetAllocator.enabled");
    assert_holds(&message, "novelty");
    kubectl(&cluster, "delete otelcol odd gateway");

    apply(&cluster, &EXAMPLE.rsplit_once("---").unwrap().0).text().unwrap();
    wait_for_condition(&cluster, "otelinst/agents", ("Valid", "Valid"));
    wait_for_condition(&cluster, "otelcol/local", ("Valid", "Valid"));
    apply(&cluster, &EXAMPLE).text().unwrap();
    let kubeconfig = cluster.kubeconfig();
    let states = || {
        let args = ["status", "-o", "json", "--kubeconfig", kubeconfig.to_str().unwrap()];
        let status: Value = serde_json::from_str(&pillion(&args, "").1.stdout).unwrap();
        let all = status["sidecars"].as_array().unwrap().iter();
        let counted = all.filter(|it| it["name"].as_str().unwrap().starts_with("otel"));
        counted.map(|it| json!([it["name"], it["current"], it["stale"]])).collect::<Value>()
    };
    assert_eq!(
        states(),
        json!([["otelcol/default/local", 1, 0], ["otelinst/default/agents", 1, 0]])
    );
    kubectl(&cluster, r#"patch otelcol local --type=merge -p {"spec":{"image":"collector:2"}}"#);
    let after = json!([["otelcol/default/local", 0, 1], ["otelinst/default/agents", 1, 0]]);
    wait_until("the pod to be stale", || Ok(states() == after)).unwrap();
}

#[test]
fn the_pod_of_a_cron_jobs_run_by_hand_is_named_after_the_cron_job() {
    let cluster = with_crds();
    let _server = install(&cluster, &cluster.kubeconfig(), &["--opentelemetry"]);
    apply(&cluster, &EXAMPLE.rsplit_once("---").unwrap().0).text().unwrap();
    let mut template = json!({"metadata": {"annotations": {"instrumentation.opentelemetry.io/inject-sdk": "true"}}, "spec": pod("")["spec"]});
    template["spec"]["restartPolicy"] = json!("Never");
    let spec = json!({"schedule": "@yearly", "jobTemplate": {"spec": {"template": template}}});
    cluster.apply(&json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "report"}, "spec": spec})).unwrap();
    kubectl(&cluster, "create job rerun --from=cronjob/report");
    let uid = &cluster.get("job/rerun").unwrap()["metadata"]["uid"];
    let identity = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "rerun-1", "ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": "rerun", "uid": uid, "controller": true}]}});
    json_patch::merge(&mut template, &identity);
    // A lookup that takes too long is given up.
    wait_until("the CronJob's name", || {
        let admitted = cluster.admitted(&template)?.to_string();
        Ok(admitted.contains(r#""OTEL_SERVICE_NAME","value":"report""#)
            && admitted.contains("k8s.job.name=rerun"))
    })
    .unwrap();
}
