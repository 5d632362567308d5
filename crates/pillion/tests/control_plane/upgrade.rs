//! An upgrade from the first release. `cases/release-0.1.0/cluster.jsonl` holds what it stored.
//!
//! | Sidecar | Is |
//! |---|---|
//! | `side` | A set with inline data, whose second revision is undone. A Service targets it |
//! | `held` | A set whose partition keeps one pod at its first revision |
//! | `stuck` | A set whose second image never became ready |
//! | `slip` | A set with a misspelt field, in a Job's pod |
//! | `agent` | A definition with inline data |

use std::collections::HashMap;

use serde_json::{Value, json};
use testkit::{ControlPlane, wait_until};

use crate::sidecar_sets::{rollout, selected_pod, wait_for_state, with_crd};
use crate::support::*;
use crate::{install, kubectl};

const STORED: &str = include_str!("../cases/release-0.1.0/cluster.jsonl");

/// Creates the objects, whose owners get new UIDs. Sets get no status, so a new one is the server's.
fn restore(cluster: &ControlPlane, objects: &[Value]) {
    let mut uids = HashMap::new();
    for stored in objects {
        let mut object = stored.clone();
        let status = object.as_object_mut().unwrap().remove("status");
        let old_uid = object["metadata"]["uid"].take();
        if let Some(owner) = object.pointer_mut("/metadata/ownerReferences/0/uid") {
            *owner = uids.get(owner).cloned().unwrap();
        }
        uids.insert(old_uid, cluster.create(&object).unwrap()["metadata"]["uid"].take());
        if object["kind"] == "Pod" {
            let (name, patch) = (name(&object), json!({"status": status}));
            kubectl(
                cluster,
                &format!("patch pod {name} --subresource=status --type=merge -p {patch}"),
            );
        }
    }
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

#[test]
fn no_pod_is_touched_no_hash_changes_and_nothing_is_lost() {
    let cluster = with_crd();
    let objects: Vec<Value> =
        STORED.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let of_kind = |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind);
    restore(&cluster, &objects);
    let versions = || {
        kubectl(&cluster, "get pods,configmaps -o jsonpath={.items[*].metadata.resourceVersion}")
    };
    let before = versions();
    let server = install(&cluster, &cluster.kubeconfig(), &[]);

    wait_for_state(&cluster, "Undone: 2 of 2 pods");
    for set in of_kind("SidecarSet") {
        let status = || cluster.get(&format!("sidecarset {}", name(set))).unwrap()["status"].take();
        wait_until("the set's status", || Ok(status().is_object())).unwrap();
        for field in
            ["latestRevision", "targetRevision", "matchedPods", "updatedPods", "strandedPods"]
        {
            assert_eq!(status()[field], set["status"][field], "{field} of {}", name(set));
        }
    }
    assert_holds(
        &rollout(&cluster, "status slip --watch=false").1.stdout,
        "readOnlyRootFilesystem",
    );
    let used = r#"pillion_provided_objects{kind="configmap",state="used"}"#;
    wait_until("the copies to be counted", || Ok(server.metric(used)? == Some(2))).unwrap();
    // Its status comes from a later plan than the others', so their steps have been taken by then.
    cluster.apply(&sidecar_set("later", "later", &json!({"selector": null}))).unwrap();
    kubectl(&cluster, "wait sidecarset/later --for=condition=Valid --timeout=2m");
    assert_eq!(versions(), before);

    let revisions = cluster.get("controllerrevisions -l !pillion.dev/last-good").unwrap();
    assert_eq!(
        revisions["items"].as_array().unwrap().len(),
        of_kind("ControllerRevision").count() + 1
    );
    for stored in of_kind("ControllerRevision") {
        let now = cluster.get(&format!("controllerrevision {}", name(stored))).unwrap();
        assert_eq!([&now["data"], &now["revision"]], [&stored["data"], &stored["revision"]]);
        // It now outlives its set.
        assert_eq!(now["metadata"].get("ownerReferences"), None);
    }
    let (_, status) = pillion(
        &["status", "-o=json", &format!("--kubeconfig={}", cluster.kubeconfig().display())],
        "",
    );
    let report: Value = serde_json::from_str(&status.stdout).unwrap();
    let agent = report["sidecars"]
        .as_array()
        .unwrap()
        .iter()
        .find(|sidecar| sidecar["name"] == "agent:latest");
    assert_eq!(agent.unwrap()["current"], 1);

    // The undo still holds for new pods, and a lost copy comes back under its old name.
    let new_pod = cluster.dry_run(&selected_pod("new")).unwrap().json().unwrap();
    assert_eq!(images(&new_pod), ["side:1", "app"]);
    assert_holds(&new_pod["spec"]["volumes"].to_string(), r#""name":"side-config""#);
    kubectl(&cluster, "delete configmaps side-config agent-config");
    for copy in of_kind("ConfigMap").filter(|copy| name(copy).ends_with("-config")) {
        let data =
            || cluster.get(&format!("configmap {}", name(copy))).map(|now| now["data"].clone());
        wait_until("the copy", || Ok(data().is_ok_and(|data| data == copy["data"]))).unwrap();
    }
}
