//! The real Node.js agent, and a real Jaeger.

use serde_json::{Value, json};
use testkit::binaries::NodeJsAgent;
use testkit::{wait_for, wait_until};

use super::wait_for_crds;
use crate::cluster::*;
use crate::support::deployment;

const PROGRAM: &str = "
const http = require('http');
http.createServer((_, response) => response.end()).listen(8080);
setInterval(() => http.get('http://localhost:8080/catalog', it => it.resume()), 500);
";

#[test]
fn a_plain_program_delivers_a_span_to_jaeger() {
    let (agent, cluster) = (NodeJsAgent::obtain().unwrap(), Cluster::start());
    let files = agent.files().unwrap();
    let files: Vec<_> = files.iter().map(|(path, content)| (&**path, &**content)).collect();
    cluster.add_image("agent", &files).unwrap();
    let images = json!({"nodejs": "example.test/busybox:agent"});
    cluster.install(&json!({"opentelemetry": {"enabled": true, "images": images}, "replicas": 1}));
    wait_for_crds(&cluster);

    let (volumes, mounts) = lend(&agent.prefix);
    let running = |name: &str, command: Value, annotations: Value| {
        let container =
            json!({"name": name, "image": APP, "command": command, "volumeMounts": mounts});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "annotations": annotations}, "spec": {"containers": [container], "volumes": volumes}})
    };
    let command =
        json!([agent.prefix.join("bin/jaeger-all-in-one"), "--collector.zipkin.host-port=:9411"]);
    cluster.apply(&running("jaeger", command, json!({}))).unwrap();
    let address = wait_for("Jaeger's address", || {
        Ok(cluster.get("pod/jaeger")?["status"]["podIP"].as_str().map(str::to_owned))
    })
    .unwrap();

    // This Jaeger is older than its OTLP receiver. No detector may look for a cloud's metadata.
    let env = [
        ("OTEL_TRACES_EXPORTER", "zipkin"),
        ("OTEL_EXPORTER_ZIPKIN_ENDPOINT", &format!("http://{address}:9411/api/v2/spans")),
        ("OTEL_METRICS_EXPORTER", "none"),
        ("OTEL_LOGS_EXPORTER", "none"),
        ("OTEL_NODE_RESOURCE_DETECTORS", "env"),
        ("OTEL_BSP_SCHEDULE_DELAY", "200"),
    ];
    let spec =
        json!({"nodejs": {"env": env.map(|(name, value)| json!({"name": name, "value": value}))}});
    cluster.apply(&json!({"apiVersion": "opentelemetry.io/v1alpha1", "kind": "Instrumentation", "metadata": {"name": "agents"}, "spec": spec})).unwrap();
    let asking = json!({"instrumentation.opentelemetry.io/inject-nodejs": "true"});
    let pod = running("app", json!([agent.prefix.join("bin/node"), "-e", PROGRAM]), asking);
    wait_until("the agent", || Ok(cluster.admitted(&pod)?["spec"]["initContainers"].is_array()))
        .unwrap();
    cluster.apply(&deployment("checkout", &pod, 1)).unwrap();

    let trace = wait_for("a trace", || {
        let found = cluster.run(
            "exec jaeger -- wget -qO- http://localhost:16686/api/traces?service=checkout&limit=1",
        );
        let mut found: Value = serde_json::from_str(&found.unwrap_or_default()).unwrap_or_default();
        Ok(found.pointer_mut("/data/0").map(Value::take))
    })
    .unwrap();
    let (span, name) = (
        &trace["spans"][0],
        &cluster.get("pods -l app=checkout").unwrap()["items"][0]["metadata"]["name"],
    );
    let tag = |key: &str| {
        span["tags"]
            .as_array()
            .unwrap()
            .iter()
            .find(|tag| tag["key"] == key)
            .map(|tag| &tag["value"])
    };
    assert_eq!(span["operationName"].as_str().unwrap().to_uppercase(), "GET", "{trace:#}");
    assert_eq!(
        [tag("k8s.deployment.name"), tag("k8s.pod.name")],
        [Some(&json!("checkout")), Some(name)],
        "{trace:#}"
    );
}
