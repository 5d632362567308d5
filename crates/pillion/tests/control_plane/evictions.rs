//! No pod is evicted unless its replacement is known to be admitted, and has what it needs to start.

use serde_json::{Value, json};
use testkit::{ControlPlane, wait_until};

use crate::health::{all_in, grant, wait_for_answer};
use crate::sidecar_sets::with_crd;
use crate::support::*;
use crate::{install, kubectl};

/// Each but the last loses what its name says.
const WORKLOADS: [&str; 7] =
    ["account", "config", "limit", "priority", "quota", "runtime", "sound"];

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

fn ephemeral(volume: &str, class: &str, size: &str) -> Value {
    let resources = json!({"requests": {"storage": size}});
    let claim = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": class, "resources": resources});
    json!({"name": volume, "ephemeral": {"volumeClaimTemplate": {"spec": claim}}})
}

/// With an object of each kind that has its name, and a claim of the storage class of that name.
fn add_workload(cluster: &ControlPlane, name: &str) {
    for mut object in [
        json!({"apiVersion": "v1", "kind": "ConfigMap"}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount"}),
        json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 1}),
        json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "runc"}),
    ] {
        object["metadata"]["name"] = name.into();
        cluster.apply(&object).unwrap();
    }
    let mut template = pod("");
    let spec = &mut template["spec"];
    for key in ["serviceAccountName", "priorityClassName", "runtimeClassName"] {
        spec[key] = name.into();
    }
    let absent = json!({"configMapRef": {"name": "absent", "optional": true}});
    spec["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": name}}, absent]);
    spec["volumes"] = json!([ephemeral("data", name, if name == "limit" { "3Gi" } else { "2Gi" })]);
    cluster.apply(&deployment(name, &template, 1)).unwrap();
}

/// The sound workload's claim fits exactly, once its old one has gone.
fn limit_storage(cluster: &ControlPlane) {
    let key = |class: &str| format!("{class}.storageclass.storage.k8s.io/requests.storage");
    let quota = json!({"hard": {key("quota"): "1Gi", key("sound"): "2Gi"}});
    let range = json!({"limits": [{"type": "PersistentVolumeClaim", "max": {"storage": "2Gi"}}]});
    for (kind, spec) in [("ResourceQuota", quota), ("LimitRange", range)] {
        let object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "storage"}, "spec": spec});
        cluster.apply(&object).unwrap();
    }
    wait_until("the quota's use", || {
        Ok(cluster.get("resourcequota storage")?["status"]["used"][key("sound")] == "2Gi")
    })
    .unwrap();
}

#[track_caller]
fn wait_for_problem(cluster: &ControlPlane, text: &str) {
    let status = || cluster.get("sidecarset side").unwrap()["status"].to_string();
    assert!(wait_until(text, || Ok(status().contains(text))).is_ok(), "{}", status());
}

#[test]
fn a_pod_stays_if_its_replacement_cannot_be_checked_or_would_lack_something_of_its_own() {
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
        add_workload(&cluster, name);
    }
    let claims =
        || cluster.get("persistentvolumeclaims").unwrap()["items"].as_array().unwrap().len();
    wait_until("the pods and their claims", || Ok(claims() == WORKLOADS.len())).unwrap();
    kubectl(&cluster, "delete sa/account cm/config priorityclass/priority runtimeclass/runtime");
    limit_storage(&cluster);
    let mut expected = WORKLOADS.map(|_| "first");

    cluster.apply(&set("second")).unwrap();
    wait_for_problem(&cluster, "Pillion cannot list its namespace's limitranges");
    grant(&cluster, "pillion", "policies", &all_in(&[""]));
    cluster.apply(&set("third")).unwrap();
    wait_for_problem(&cluster, "cannot read its PriorityClass: 403");
    assert_eq!(arguments(&cluster), json!(expected));

    grant(&cluster, "pillion", "classes", &all_in(&["node.k8s.io", "scheduling.k8s.io"]));
    cluster.apply(&set("fourth")).unwrap();
    for problem in [
        r#"would not start: it needs ServiceAccount \"account\""#,
        r#"would not start: it needs ConfigMap \"config\""#,
        r#"would be refused: PriorityClass \"priority\" does not exist"#,
        r#"would be refused: RuntimeClass \"runtime\" does not exist"#,
        r#"LimitRange \"storage\" refuses the claim of volume \"data\", because it requests 3Gi, and the maximum is 2Gi"#,
        r#"ResourceQuota \"storage\" refuses the claim of volume \"data\", because the pod needs 2Gi"#,
    ] {
        wait_for_problem(&cluster, problem);
    }
    expected[6] = "fourth";
    wait_until("the sound pod's replacement", || Ok(arguments(&cluster) == json!(expected)))
        .unwrap();

    // Kubernetes agrees: it refuses these replacements, or their claims.
    kubectl(&cluster, "delete pods --selector=app!=sound");
    for refusal in ["exceeded quota: storage", "maximum storage usage", "no PriorityClass"] {
        wait_until(refusal, || Ok(cluster.get("events")?.to_string().contains(refusal))).unwrap();
    }
    a_sidecars_own_claim_that_is_refused_fails_the_commands(&cluster);
}

fn a_sidecars_own_claim_that_is_refused_fails_the_commands(cluster: &ControlPlane) {
    let mut set = set("fifth");
    set["spec"]["containers"][0]["volumeMounts"] =
        json!([{"name": "spool", "mountPath": "/spool"}]);
    set["spec"]["volumes"] = json!([ephemeral("spool", "sound", "1Gi")]);
    cluster.apply(&set).unwrap();
    let refused = r#"refuses the claim of volume "spool" in a pod with sidecar side:latest"#;
    let mut workload = deployment("new", &pod(""), 0);
    cluster.apply(&workload).unwrap();
    wait_for_answer(cluster, "explain deployment/new", 1, &[refused]);
    workload["spec"]["replicas"] = 1.into();
    cluster.apply(&workload).unwrap();
    let blocked = r#"-spool", but namespace "default" has none; the pod's Events say why"#;
    wait_for_answer(cluster, "status", 1, &["side:latest, blocked: 1 pod", blocked]);
}
