//! No pod is evicted unless its replacement is known to be admitted, and has what it needs to start.

use serde_json::{Value, json};
use testkit::{ControlPlane, wait_until};

use crate::health::{all_in, grant};
use crate::sidecar_sets::with_crd;
use crate::support::*;
use crate::{install, kubectl};

const WORKLOADS: [&str; 3] = ["account", "config", "sound"];

/// A new argument needs a new pod.
fn set(argument: &str) -> Value {
    let spec = json!({
        "selector": {"matchLabels": null, "matchExpressions": [{"key": "app", "operator": "Exists"}]},
        "containers": [{"name": "side", "image": "side:1", "args": [argument]}],
        "updateStrategy": {"recreate": "Evict", "maxUnavailable": "100%"},
    });
    sidecar_set("side", "", &spec)
}

/// The sidecar's argument in each pod, in the order of `WORKLOADS`.
fn arguments(cluster: &ControlPlane) -> Value {
    let pods = cluster.get("pods").unwrap();
    let argument = |pod: &Value| pod["spec"]["containers"][0]["args"][0].clone();
    pods["items"].as_array().unwrap().iter().map(argument).collect()
}

#[track_caller]
fn wait_for_problem(cluster: &ControlPlane, text: &str) {
    let status = || cluster.get("sidecarset side").unwrap()["status"].to_string();
    assert!(wait_until(text, || Ok(status().contains(text))).is_ok(), "{}", status());
}

#[test]
fn a_pod_stays_if_its_replacement_cannot_be_checked_or_lacks_an_object_of_its_own() {
    let cluster = with_crd();
    let kubeconfig = cluster.service_account("pillion").unwrap();
    let groups = all_in(&["apps", "coordination.k8s.io", "pillion.dev", "policy"]);
    grant(&cluster, "pillion", "groups", &groups);
    let core = "configmaps events namespaces pods pods/eviction serviceaccounts services";
    let core: Vec<_> = core.split(' ').collect();
    grant(
        &cluster,
        "pillion",
        "core",
        &json!([{"apiGroups": [""], "resources": core, "verbs": ["*"]}]),
    );
    cluster.apply(&set("first")).unwrap();
    let server = install(&cluster, &kubeconfig, &[]);
    wait_until("the set", || Ok(served_image(&server, "side").is_some())).unwrap();
    for name in WORKLOADS {
        for kind in ["ConfigMap", "ServiceAccount"] {
            let object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}});
            cluster.apply(&object).unwrap();
        }
        let mut template = pod("");
        template["spec"]["serviceAccountName"] = name.into();
        let absent = json!({"configMapRef": {"name": "absent", "optional": true}});
        template["spec"]["containers"][0]["envFrom"] =
            json!([{"configMapRef": {"name": name}}, absent]);
        cluster.apply(&deployment(name, &template, 1)).unwrap();
    }
    let untouched = json!(["first", "first", "first"]);
    wait_until("the pods", || Ok(arguments(&cluster) == untouched)).unwrap();
    kubectl(&cluster, "delete serviceaccount/account configmap/config");

    cluster.apply(&set("second")).unwrap();
    wait_for_problem(&cluster, "Pillion cannot list its namespace's limitranges");
    assert_eq!(arguments(&cluster), untouched);

    grant(&cluster, "pillion", "policies", &all_in(&[""]));
    cluster.apply(&set("third")).unwrap();
    wait_for_problem(&cluster, r#"would not start: it needs ServiceAccount \"account\""#);
    wait_for_problem(&cluster, r#"would not start: it needs ConfigMap \"config\""#);
    let expected = json!(["first", "first", "third"]);
    wait_until("the sound pod's replacement", || Ok(arguments(&cluster) == expected)).unwrap();
}
