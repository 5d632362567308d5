//! The commands report no success while a workload is refused, or from a status that nobody maintains.

use std::path::Path;

use serde_json::{Value, json};
use testkit::{ControlPlane, Signal, wait_until};

use crate::inspection::ask;
use crate::sidecar_sets::{report_running, selected_pod, with_crd};
use crate::support::*;
use crate::{add_namespace, install, kubectl, serve};

const RESTRICTED: &str = include_str!("../cases/operations/refused-workload/before.yaml");
const CONFORMING: &str = include_str!("../cases/operations/refused-workload/workload.yaml");
const TRACED: &str = include_str!("../cases/operations/explain-opentelemetry-off/workload.yaml");
const CLOCK: &str = include_str!("../cases/operations/no-controller/before.yaml");
const FEED: &str = include_str!("../cases/operations/no-controller/workload.yaml");
const AUDIT: &str = include_str!("../cases/stress/sets-unreadable/set.yaml");
const LEDGER: &str = include_str!("../cases/stress/sets-unreadable/pod.yaml");

fn apply(cluster: &ControlPlane, manifests: &str) {
    cluster.kubectl(&["apply", "-f-"], manifests).unwrap().text().unwrap();
}

/// Waits until a command exits with `code` and says all of `parts`, and returns what it said.
#[track_caller]
pub(crate) fn wait_for_answer(
    cluster: &ControlPlane,
    command: &str,
    code: i32,
    parts: &[&str],
) -> String {
    let mut last = (0, String::new());
    let waited = wait_until(command, || {
        last = ask(cluster, command, "");
        Ok(last.0 == code && parts.iter().all(|part| last.1.contains(part)))
    });
    assert!(waited.is_ok(), "{command} gives {}, and lacks some of {parts:?}:\n{}", last.0, last.1);
    last.1
}

#[test]
fn refused_workloads_a_rollback_and_a_format_that_is_off_fail_the_commands() {
    let cluster = with_crd();
    let server = install(&cluster, &cluster.kubeconfig(), &[]);
    apply(&cluster, RESTRICTED);
    wait_for_answer(&cluster, "rollout status shipper --timeout=2m", 0, &["Complete: 0 of 0 pods"]);
    wait_until("the set", || Ok(served_image(&server, "shipper").is_some())).unwrap();

    // This one breaks the level by itself.
    apply(&cluster, &CONFORMING.replace("name: api", "name: own").replace("1000", "0"));
    kubectl(&cluster, "wait -n pay deployment/own --for=condition=ReplicaFailure --timeout=2m");
    assert!(!wait_for_answer(&cluster, "status", 0, &["shipper   Complete"]).contains("refused"));

    apply(&cluster, CONFORMING);
    let refusal = r#"the Pod Security level restricted refuses container "shipper" of sidecar shipper:latest"#;
    let of_api = format!("Deployment pay/api: {refusal}");
    for command in ["status", "status -n pay"] {
        wait_for_answer(
            &cluster,
            command,
            1,
            &["shipper   Refused", "refused: 1 workload", &of_api],
        );
    }
    wait_for_answer(&cluster, "explain deployment/api -n pay", 1, &[refusal]);
    let said = wait_for_answer(&cluster, "rollout status shipper", 1, &["Refused: ", &of_api]);
    assert!(!said.contains("Complete"), "{said}");
    wait_for_answer(&cluster, "status -n default", 0, &[]);

    other_kinds_and_causes_are_found(&cluster);
    kubectl(&cluster, "delete deployments,statefulsets,jobs --all --all-namespaces");
    wait_for_answer(&cluster, "rollout status shipper", 0, &["Complete"]);

    a_quota_that_sidecars_fill_is_found(&cluster);

    let (code, said) = ask(&cluster, "explain -f -", TRACED);
    for part in [
        "sidecar.opentelemetry.io/inject",
        "inject-python",
        "OpenTelemetry off",
        "opentelemetry.enabled",
    ] {
        assert_holds(&said, part);
    }
    assert!(code == 1 && !said.contains("requests a sidecar"), "{said}");
    let (code, said) = ask(&cluster, "explain -f -", &TRACED.replace("true", "false"));
    assert!(code == 0 && !said.contains("OpenTelemetry"), "{said}");

    a_rollback_is_shown(&cluster);
}

fn a_quota_that_sidecars_fill_is_found(cluster: &ControlPlane) {
    let limits = json!({"limits": {"memory": "10Mi"}});
    let spec = json!({"containers": [{"name": "sized", "image": "sized", "resources": limits}]});
    cluster.apply(&sidecar_set("sized", "", &spec)).unwrap();
    wait_for_answer(cluster, "rollout status sized --timeout=2m", 0, &["Complete"]);
    add_namespace(cluster, "full", &json!({}));
    kubectl(cluster, "create quota compute -n full --hard=limits.memory=40Mi");
    kubectl(cluster, "wait quota/compute -n full --for=jsonpath={.status.used.limits\\.memory}=0");
    let mut template = pod("sized");
    template["spec"]["containers"][0]["resources"] = limits;
    let mut workload = deployment("shop", &template, 4);
    workload["metadata"]["namespace"] = "full".into();
    cluster.apply(&workload).unwrap();
    wait_for_answer(cluster, "status", 1, &["Deployment full/shop: ResourceQuota"]);
    kubectl(cluster, "scale deployment/shop -n full --replicas=2");
    wait_for_answer(cluster, "status", 0, &[]);
    kubectl(cluster, "delete sidecarset/sized deployment/shop -n full");
}

fn other_kinds_and_causes_are_found(cluster: &ControlPlane) {
    let mut template = pod("");
    template["metadata"] = json!({"labels": {"app": "api"}});
    template["spec"]["containers"][0]["resources"] = json!({"limits": {"memory": "64Mi"}});
    let workload = |group: &str, kind: &str, namespace: &str, mut spec: Value| {
        spec["template"]["metadata"] = template["metadata"].clone();
        spec["template"]["spec"]["containers"] = template["spec"]["containers"].clone();
        let metadata = json!({"name": "api", "namespace": namespace});
        json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": metadata, "spec": spec})
    };
    let rule = json!({"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]});
    let only_there = json!({"matchLabels": {"kubernetes.io/metadata.name": "guarded"}});
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": only_there},
        "validations": [{"expression": "size(object.spec.containers) == 1", "message": "one only"}],
    });
    let binding = json!({"policyName": "one", "validationActions": ["Deny"]});
    for (kind, spec) in
        [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)]
    {
        let object = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "one"}, "spec": spec});
        cluster.apply(&object).unwrap();
    }
    for namespace in ["guarded", "metered"] {
        add_namespace(cluster, namespace, &json!({}));
    }
    kubectl(cluster, "create quota compute -n metered --hard=limits.memory=1Gi");
    let job = json!({"template": {"spec": {"restartPolicy": "Never"}}});
    let stateful = json!({"serviceName": "api", "selector": {"matchLabels": {"app": "api"}}});
    for (cause, workload) in [
        ("must specify limits.memory", workload("batch", "Job", "metered", job)),
        ("one only", workload("apps", "StatefulSet", "guarded", stateful)),
    ] {
        let mut probe = template.clone();
        probe["metadata"]["name"] = "probe".into();
        probe["metadata"]["namespace"] = workload["metadata"]["namespace"].clone();
        wait_until(cause, || Ok(cluster.dry_run(&probe)?.stderr.contains(cause))).unwrap();
        cluster.apply(&workload).unwrap();
    }
    let of_job = r#"Job metered/api: ResourceQuota "compute" refuses container "shipper""#;
    let of_stateful = "StatefulSet guarded/api: the API server refuses the pod with shipper:latest";
    wait_for_answer(
        cluster,
        "status",
        1,
        &["refused: 3 workloads", of_job, of_stateful, "one only"],
    );
    let report: Value = serde_json::from_str(&ask(cluster, "status -o json", "").1).unwrap();
    let refusal = &report["refusedWorkloads"][1]["refusals"][0];
    assert_eq!(
        ["by", "object", "container", "sidecars"].map(|key| refusal[key].clone()),
        [json!("ResourceQuota"), json!("compute"), json!("shipper"), json!(["shipper:latest"])]
    );
}

fn a_rollback_is_shown(cluster: &ControlPlane) {
    let set =
        |image| sidecar_set("side", image, &json!({"updateStrategy": {"onDeadline": "Rollback"}}));
    cluster.apply(&set("side:1")).unwrap();
    wait_for_answer(cluster, "rollout status side --timeout=2m", 0, &["Complete"]);
    cluster.apply(&selected_pod("a")).unwrap();
    report_running(cluster, "a");
    kubectl(
        cluster,
        "wait sidecarset/side --for=jsonpath={.status.updatedReadyPods}=1 --timeout=2m",
    );
    wait_for_answer(cluster, "status", 0, &["1 of 1 pod"]);

    cluster.apply(&set("absent:2")).unwrap();
    wait_until("the upgrade", || Ok(images(&cluster.get("pod a")?)[0] == "absent:2")).unwrap();
    let path = "/status/containerStatuses/0";
    let patch = json!([
        {"op": "replace", "path": format!("{path}/state"), "value": {"waiting": {"reason": "ErrImagePull"}}},
        {"op": "replace", "path": format!("{path}/ready"), "value": false},
    ]);
    kubectl(cluster, &format!("patch pod a --subresource=status --type=json -p {patch}"));
    wait_until("the way back", || Ok(images(&cluster.get("pod a")?)[0] == "side:1")).unwrap();
    report_running(cluster, "a");
    for command in ["status", "status -n default"] {
        wait_for_answer(cluster, command, 1, &["cannot pull absent:2"]);
    }
    assert!(!wait_for_answer(cluster, "status -n metered", 0, &[]).contains("absent:2"));
    wait_for_answer(cluster, "explain a", 1, &["the rollout of SidecarSet side has failed"]);
}

pub(crate) fn grant(cluster: &ControlPlane, account: &str, role: &str, rules: &Value) {
    let metadata = json!({"name": role});
    cluster.apply(&json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata, "rules": rules})).unwrap();
    let subject = format!("--serviceaccount=default:{account}");
    kubectl(cluster, &format!("create clusterrolebinding {role} --clusterrole={role} {subject}"));
}

pub(crate) fn all_in(groups: &[&str]) -> Value {
    json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}])
}

/// The exit code of `rollout status` for a user who has only the permissions that it needs.
fn code_for(kubeconfig: &Path) -> i32 {
    let flag = format!("--kubeconfig={}", kubeconfig.display());
    pillion(&["rollout", "status", "clock", "--timeout=2m", &flag], "").0
}

#[test]
fn a_lost_source_and_a_controller_that_is_gone_fail_the_commands() {
    let mut cluster = with_crd();
    let [own, user] = ["pillion", "user"].map(|name| cluster.service_account(name).unwrap());
    let base = all_in(&["", "apps", "batch", "coordination.k8s.io"]);
    let (sets, budgets) = (all_in(&["pillion.dev"]), all_in(&["policy"]));
    grant(&cluster, "pillion", "base", &base);
    grant(&cluster, "pillion", "sets", &sets);
    let needed = json!([
        {"apiGroups": ["pillion.dev"], "resources": ["sidecarsets"], "verbs": ["get"]},
        {"apiGroups": ["apps"], "resources": ["controllerrevisions"], "verbs": ["list"]},
    ]);
    grant(&cluster, "user", "follow", &needed);
    let flags = ["--leader-lease=pillion", "--shutdown-delay=0", "--watch-sidecarsets=on"];
    let leader = serve(&own, &flags);
    wait_until("a leader", || Ok(leader.metric("pillion_leader")? == Some(1))).unwrap();
    let follower = install(&cluster, &own, &flags);

    // The commands reach only the follower, which has no watch of disruption budgets.
    apply(&cluster, CLOCK);
    let stall = ["rollouts stand still", "unable to read poddisruptionbudgets since 20"];
    wait_for_answer(&cluster, "status", 1, &stall);
    wait_for_answer(&cluster, "rollout status clock --watch=false", 1, &stall);
    grant(&cluster, "pillion", "budgets", &budgets);
    wait_for_answer(&cluster, "rollout status clock --timeout=2m", 0, &["Complete"]);
    apply(&cluster, FEED);
    wait_for_answer(&cluster, "rollout status clock --watch=false", 0, &["Complete: 3 of 3 pods"]);
    assert!(!wait_for_answer(&cluster, "status", 0, &[]).contains("error"));
    assert_eq!(code_for(&user), 0);

    // A watch that is open outlives its permission, so it takes a restart to be refused.
    kubectl(&cluster, "delete clusterrolebinding sets");
    cluster.kill_api_server();
    cluster.start_api_server().unwrap();
    apply(&cluster, AUDIT);
    apply(&cluster, LEDGER);
    let unread =
        ["unable to read sidecarsets since 20", "403: sidecarsets.pillion.dev is forbidden"];
    for command in ["status", "explain ledger", "doctor", "rollout status clock --watch=false"] {
        wait_for_answer(&cluster, command, 1, &unread);
    }
    kubectl(&cluster, "delete pod ledger");
    let reads = json!([{"apiGroups": ["pillion.dev"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]);
    grant(&cluster, "pillion", "reads", &reads);
    wait_for_answer(&cluster, "status", 1, &["unable to write sidecarsets/status since 20"]);
    grant(&cluster, "pillion", "sets", &sets);
    wait_for_answer(&cluster, "status", 0, &["audit:latest"]);
    wait_for_answer(&cluster, "rollout status clock --watch=false", 0, &["Complete: 3 of 3 pods"]);

    kubectl(&cluster, "label sidecarset clock pillion.dev/class=other");
    wait_for_answer(&cluster, "rollout status clock --watch=false", 1, &["no installation serves"]);
    kubectl(&cluster, "label sidecarset clock pillion.dev/class-");

    for mut replica in [follower, leader] {
        replica.process.signal(Signal::TERM).unwrap();
        replica.process.wait().unwrap();
    }
    let gone = "Stale: no controller runs, so the status of rollouts may be stale";
    let said = wait_for_answer(&cluster, "rollout status clock --timeout=1s", 1, &[gone, "Lease"]);
    assert!(!said.contains("Complete"), "{said}");
    kubectl(&cluster, "delete lease pillion");
    wait_for_answer(&cluster, "rollout status clock --watch=false", 1, &[gone, "cannot ask"]);
    assert_eq!(code_for(&user), 0);
}
