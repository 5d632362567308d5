//! The real Python agent, in a program that knows nothing of it.

use serde_json::{Value, json};
use testkit::binaries::PythonAgent;
use testkit::wait_for;

use super::wait_for_crds;
use crate::cluster::*;
use crate::support::deployment;

const PROGRAM: &str = "
import time, urllib.request
while True:
    try:
        urllib.request.urlopen('http://localhost:4318/catalog').close()
    except OSError:
        pass
    time.sleep(0.5)
";

/// Stands in for the collector, and prints each span with its resource.
const RECEIVER: &str = "
import http.server, json
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
    def do_POST(self):
        body = self.rfile.read(int(self.headers['Content-Length']))
        if self.path == '/v1/traces':
            for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
                resource = {it.key: it.value.string_value for it in batch.resource.attributes}
                print(json.dumps({'span': batch.scope_spans[0].spans[0].name, **resource}), flush=True)
        self.do_GET()
    def log_message(self, *_):
        pass
http.server.HTTPServer(('', 4318), Handler).serve_forever()
";

#[test]
fn a_plain_program_delivers_a_span_under_its_deployments_name() {
    let (agent, cluster) = (PythonAgent::obtain().unwrap(), Cluster::start());
    let files = agent.files().unwrap();
    let files: Vec<_> = files.iter().map(|(path, content)| (&**path, &**content)).collect();
    cluster.add_image("agent", &files).unwrap();
    let images = json!({"python": "example.test/busybox:agent"});
    cluster.install(&json!({"opentelemetry": {"enabled": true, "images": images}, "replicas": 1}));
    wait_for_crds(&cluster);

    let ((volumes, mounts), python) = (lend(&agent.prefix), agent.prefix.join("bin/python"));
    let example = include_str!("../../../../../examples/opentelemetry.yaml");
    super::apply(&cluster, example.rsplit_once("---").unwrap().0);
    let receiver = json!({"spec": {
        "image": APP,
        "command": [python, "-c", RECEIVER],
        "env": [{"name": "PYTHONPATH", "value": agent.packages}],
        "volumeMounts": mounts,
    }});
    let patch = ["patch", "otelcol/local", "--type=merge", "--patch", &receiver.to_string()];
    cluster.kubectl(&patch, "").unwrap().text().unwrap();

    let asking = json!({
        "sidecar.opentelemetry.io/inject": "true",
        "instrumentation.opentelemetry.io/inject-python": "true",
        "resource.opentelemetry.io/team": "tills, east=1",
    });
    let app = json!({"name": "app", "image": APP, "command": [python, "-c", PROGRAM], "volumeMounts": mounts});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "probe", "annotations": asking}, "spec": {"containers": [app], "volumes": volumes}});
    testkit::wait_until("the edited collector", || {
        let added = &cluster.admitted(&pod)?["spec"]["initContainers"];
        Ok(added[0]["image"] == APP && added[1].is_object())
    })
    .unwrap();
    cluster.apply(&deployment("checkout", &pod, 1)).unwrap();

    let span: Value = wait_for("a span", || {
        let log = cluster.run("logs deployment/checkout -c otc-container").unwrap_or_default();
        Ok(log.lines().find_map(|line| serde_json::from_str(line).ok()))
    })
    .unwrap();
    let name = &cluster.get("pods -l app=checkout").unwrap()["items"][0]["metadata"]["name"];
    for (key, expected) in [
        ("span", "GET"),
        ("service.name", "checkout"),
        ("service.namespace", "default"),
        ("service.version", "1"),
        ("k8s.deployment.name", "checkout"),
        ("k8s.pod.name", name.as_str().unwrap()),
        ("k8s.node.name", "node-1"),
        ("team", "tills, east=1"),
    ] {
        assert_eq!(span[key], expected, "{key} in {span:#}");
    }
}
