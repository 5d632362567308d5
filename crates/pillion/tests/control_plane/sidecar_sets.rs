//! SidecarSets in a real API server. No kubelet runs, so the tests report pods' statuses.

use serde_json::{Value, json};
use testkit::{ControlPlane, Output, Server, wait_for, wait_until};

use crate::support::*;
use crate::{install, kubectl, serve};

const KRUISE: &str = "sidecarsets.apps.kruise.io";

pub(crate) fn with_crd() -> ControlPlane {
    let cluster = ControlPlane::start().unwrap();
    cluster
        .kubectl(&["apply", "--server-side", "-f-"], pillion(&["crds"], "").1.stdout)
        .unwrap()
        .text()
        .unwrap();
    cluster.wait_for_crd("sidecarsets.pillion.dev").unwrap();
    cluster
}

/// A CRD of OpenKruise's name that keeps, as its own does, only the counters of a status.
fn add_kruises_crd(cluster: &ControlPlane, version: &str) {
    let counters =
        ["observedGeneration", "matchedPods", "updatedPods", "readyPods", "updatedReadyPods"];
    let mut status: Value =
        counters.into_iter().map(|it| (it, json!({"type": "integer"}))).collect();
    status["latestRevision"] = json!({"type": "string"});
    let fields = json!({"spec": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}, "status": {"type": "object", "properties": status}});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": fields}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": KRUISE},
        "spec": {
            "group": "apps.kruise.io",
            "scope": "Cluster",
            "names": {"kind": "SidecarSet", "plural": "sidecarsets"},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}}],
        },
    });
    cluster.apply(&crd).unwrap();
    cluster.wait_for_crd(KRUISE).unwrap();
}

fn try_apply(cluster: &ControlPlane, object: &Value) -> Output {
    cluster.kubectl(&["apply", "--server-side", "-f-"], object.to_string()).unwrap()
}

pub(crate) fn selected_pod(name: &str) -> Value {
    let mut pod = pod("");
    pod["metadata"] = json!({"name": name, "labels": {"app": "shop"}});
    pod["spec"]["nodeName"] = json!("node");
    pod
}

/// Says that every container runs its image, in an instance that has the image's name.
pub(crate) fn report_running(cluster: &ControlPlane, name: &str) {
    let pod = cluster.get(&format!("pod {name}")).unwrap();
    let status = |it: &Value| {
        let (image, state) =
            (&it["image"], json!({"running": {"startedAt": "2020-01-01T00:00:00Z"}}));
        let id = format!("runtime://{}", image.as_str().unwrap());
        json!({"name": it["name"], "image": image, "imageID": "", "containerID": id, "ready": true, "restartCount": 0, "state": state})
    };
    let statuses: Value =
        pod["spec"]["containers"].as_array().unwrap().iter().map(status).collect();
    let patch = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": statuses}});
    kubectl(cluster, &format!("patch pod {name} --subresource=status --type=merge -p {patch}"));
}

pub(crate) fn rollout(cluster: &ControlPlane, command: &str) -> (i32, Output) {
    let kubeconfig = format!("--kubeconfig={}", cluster.kubeconfig().display());
    pillion(&[&["rollout", &kubeconfig], &*command.split(' ').collect::<Vec<_>>()].concat(), "")
}

pub(crate) fn wait_for_state(cluster: &ControlPlane, text: &str) {
    let state = || rollout(cluster, "status side --watch=false").1.stdout;
    assert!(
        wait_until(text, || Ok(state().contains(text))).is_ok(),
        "{text:?} is not in {:?}",
        state()
    );
}

fn wait_for_revision(server: &Server, before: usize) {
    wait_until("the set to load", || Ok(loads(server) > before)).unwrap();
}

fn loads(server: &Server) -> usize {
    server.process.log().matches("loaded a sidecar").count()
}

#[test]
fn the_recorded_cases_come_back_as_recorded_from_both_kinds() {
    let cluster = with_crd();
    add_kruises_crd(&cluster, "v1alpha1");
    let server = install(&cluster, &cluster.kubeconfig(), &["--kruise"]);
    let cases = cases("kruise");
    assert_eq!(cases.len(), 12);
    for group in ["apps.kruise.io", "pillion.dev"] {
        for case in &cases {
            let (mut set, before) = (case["sidecars"][0].clone(), loads(&server));
            set["apiVersion"] = format!("{group}/v1alpha1").into();
            // A name of its own, so that no history of an earlier case is taken over.
            set["metadata"]["name"] = format!("{}-{before}", case["name"].as_str().unwrap()).into();
            try_apply(&cluster, &set).text().unwrap();
            wait_for_revision(&server, before);

            let pod = cluster.admitted(&case["pod"]).unwrap();
            assert_eq!(pod["spec"], case["expected"]["spec"], "{} in {group}", case["name"]);
            for (key, value) in case["expected"]["annotations"].as_object().unwrap() {
                assert_eq!(&pod["metadata"]["annotations"][key], value, "{}", case["name"]);
            }
            kubectl(&cluster, &format!("delete sidecarsets.{group} --all"));
            wait_until("the set to go", || {
                Ok(server.metric("pillion_definitions{state=\"serving\"}")? == Some(7))
            })
            .unwrap();
        }
    }
}

#[test]
fn the_crd_refuses_a_rename_and_more_while_pillion_is_down() {
    let cluster = with_crd();
    let named = |names: &[&str]| {
        names.iter().map(|name| json!({"name": name, "image": "a"})).collect::<Value>()
    };
    let hot = |empty: &str| json!([{"name": "side", "image": "a", "upgradeStrategy": {"upgradeType": "HotUpgrade", "hotUpgradeEmptyImage": empty}}]);
    let edit = |spec: &Value| try_apply(&cluster, &sidecar_set("side", "a", spec));
    edit(&json!({})).text().unwrap();
    for (spec, message) in [
        (
            json!({"containers": named(&["renamed"])}),
            "cannot be renamed: running pods would keep the old one",
        ),
        (json!({"containers": null, "initContainers": named(&["renamed"])}), "cannot be renamed"),
        (json!({"containers": hot("empty")}), "upgradeType cannot be changed"),
        (json!({"containers": hot("")}), "HotUpgrade needs a hotUpgradeEmptyImage"),
        (json!({"containers": named(&["side", "side"])}), "two containers have the same name"),
        (
            json!({"initContainers": named(&["side"])}),
            "a container and an init container have the same name",
        ),
        (json!({"requestName": "other"}), "requestName and canaryOf cannot be changed"),
        (
            json!({"updateStrategy": {"selector": {"matchExpressions": []}}}),
            "the selector is empty",
        ),
        (json!({"updateStrategy": {"maxUnavailable": 0}}), "with maxUnavailable 0"),
        (json!({"updateStrategy": {"partition": "2.5%"}}), "spec.updateStrategy.partition"),
        (
            json!({"updateStrategy": {"type": "Rolling"}}),
            "supported values: \"RollingUpdate\", \"NotUpdate\"",
        ),
        (json!({"injectionStrategy": {"revision": {}}}), "give a revisionName or a customVersion"),
    ] {
        assert_holds(&edit(&spec).stderr, message);
    }

    let many: Vec<_> = (0..64).map(|it| format!("{it:x<63}")).collect();
    let many: Vec<_> = many.iter().map(String::as_str).collect();
    let most = json!({"containers": named(&[&many[..32], &["side"]].concat()), "initContainers": named(&many[32..])});
    for allowed in
        [most, json!({"containers": named(&many)}), json!({"containers": named(&many[..1])})]
    {
        edit(&allowed).text().unwrap();
    }
}

#[test]
fn a_set_that_is_invalid_keeps_its_last_version_through_a_restart() {
    let cluster = with_crd();
    // The API server escapes these, and refuses a patch of a revision whose bytes then differ.
    let script =
        json!({"containers": [{"name": "side", "image": "side:1", "args": ["a && b > c"]}]});
    cluster.apply(&sidecar_set("side", "", &script)).unwrap();
    let first = serve(&cluster.kubeconfig(), &[]);
    wait_for_state(&cluster, "Complete: 0 of 0 pods");
    let revision = kubectl(&cluster, "get controllerrevisions -l !pillion.dev/last-good -o name");
    kubectl(&cluster, &format!("annotate {} by=hand", revision.trim()));

    cluster.apply(&sidecar_set("side", "side 2", &json!({}))).unwrap();
    wait_for_state(
        &cluster,
        "InvalidSpec: containers[0].image: it holds white space (the last valid version serves)",
    );
    assert_eq!(rollout(&cluster, "status side").0, 1);
    drop(first);
    let _second = install(&cluster, &cluster.kubeconfig(), &[]);
    let admitted = cluster.dry_run(&selected_pod("a")).unwrap();
    assert_holds(&admitted.stderr, "is its last good version");
    assert_eq!(images(&admitted.json().unwrap()), ["side:1", "app"]);
    assert_holds(&kubectl(&cluster, "get sidecarsets"), "False   Invalid");
}

#[test]
fn a_rollout_obeys_a_disruption_budget_and_the_commands() {
    let cluster = with_crd();
    cluster
        .apply(&sidecar_set("side", "side:1", &json!({"updateStrategy": {"maxUnavailable": 3}})))
        .unwrap();
    let server = install(&cluster, &cluster.kubeconfig(), &[]);
    let names = ["a", "b", "c"];
    for name in names {
        cluster.apply(&selected_pod(name)).unwrap();
        report_running(&cluster, name);
    }
    kubectl(&cluster, "create pdb shop --selector=app=shop --min-available=2");
    kubectl(&cluster, "wait pdb/shop --for=jsonpath={.status.disruptionsAllowed}=1");
    wait_for_state(&cluster, "Complete: 3 of 3 pods");
    assert_holds(&rollout(&cluster, "pause side").1.stderr, "set updateStrategy.paused");
    assert_holds(&rollout(&cluster, "undo side").1.stderr, "there is no earlier revision");
    assert_holds(
        &rollout(&cluster, "status absent").1.stderr,
        "the cluster has no SidecarSet named absent",
    );

    let newer = sidecar_set("side", "side:2", &json!({"updateStrategy": {"maxUnavailable": 3}}));
    cluster.apply(&newer).unwrap();
    wait_for_state(&cluster, "Upgrading: 1 of 3 pods");
    wait_for_state(&cluster, "waiting for PodDisruptionBudget default/shop");
    assert_eq!(rollout(&cluster, "status side --timeout=1s").0, 1);
    assert_eq!(rollout(&cluster, "pause sidecarset/side").1.stdout, "sidecarset/side paused\n");
    wait_for_state(&cluster, "Paused: 1 of 3 pods");
    // A write of the status between kubectl's read and its write is a conflict.
    let replace = || cluster.kubectl(&["replace", "-f-"], newer.to_string());
    wait_until("the replacement", || Ok(replace()?.text().is_ok())).unwrap();
    wait_for_state(&cluster, "Paused: 1 of 3 pods");
    assert_eq!(
        images(&cluster.dry_run(&selected_pod("d")).unwrap().json().unwrap()),
        ["side:1", "app"]
    );

    assert_eq!(rollout(&cluster, "resume side").1.stdout, "sidecarset/side resumed\n");
    let finish = |state: &str| {
        wait_until(state, || {
            for name in names {
                report_running(&cluster, name);
            }
            Ok(rollout(&cluster, "status side --watch=false").1.stdout.starts_with(state))
        })
        .unwrap();
    };
    finish("Complete: 3 of 3 pods");
    assert_holds(&rollout(&cluster, "undo side").1.stdout, "moves to revision 1 (side-");
    finish("Undone: 3 of 3 pods");
    let history = rollout(&cluster, "history side -o json").1.json().unwrap();
    assert_eq!(
        [&history[0]["roles"], &history[1]["roles"]],
        [&json!(["target"]), &json!(["latest", "undone"])]
    );
    assert_holds(
        &rollout(&cluster, "history side").1.stdout,
        "latest,undone   side=side:2   containers[side].image: side:1 -> side:2\n",
    );

    let done = r#"pillion_rollout_steps_total{result="done",sidecarset="side",step="upgrade"}"#;
    assert_eq!(server.metric(done).unwrap(), Some(6));
    assert_eq!(
        server.metric(r#"pillion_sidecarset_pods{sidecarset="side",state="updated"}"#).unwrap(),
        Some(3)
    );
    let events = || kubectl(&cluster, "get events -o jsonpath={.items[*].reason}");
    wait_until("the last Event", || Ok(events().contains("Undone"))).unwrap();
    assert_eq!(
        (events().matches("SidecarUpgraded").count(), events().matches("Paused").count()),
        (6, 1)
    );
}

#[test]
fn openkruises_pods_are_adopted_and_a_native_set_takes_them_over() {
    let cluster = with_crd();
    add_kruises_crd(&cluster, "v1beta1");
    let mut injected = selected_pod("a");
    injected["spec"]["containers"] = json!([{"name": "side", "image": "side:1", "env": [{"name": "IS_INJECTED", "value": "true"}]}, {"name": "app", "image": "app"}]);
    injected["metadata"]["annotations"] = json!({
        "kruise.io/sidecarset-injected-list": "side",
        "kruise.io/sidecarset-hash": r#"{"side":{"hash":"x","sidecarList":["side"]}}"#,
    });
    cluster.apply(&injected).unwrap();
    report_running(&cluster, "a");
    let kruises = |image| {
        let mut set = sidecar_set("side", image, &json!({}));
        set["apiVersion"] = json!("apps.kruise.io/v1beta1");
        set
    };
    cluster.apply(&kruises("side:1")).unwrap();
    let before = cluster.get("pod a").unwrap()["spec"].clone();
    let server = install(&cluster, &cluster.kubeconfig(), &["--kruise"]);
    wait_for_state(&cluster, "Complete: 1 of 1 pod");
    assert_eq!(cluster.get("pod a").unwrap()["spec"], before);
    assert!(!server.process.log().contains("cannot watch"));

    cluster.apply(&kruises("side:2")).unwrap();
    wait_for_state(&cluster, "waiting for default/a");
    report_running(&cluster, "a");
    kubectl(&cluster, &format!("wait {KRUISE}/side --for=jsonpath={{.status.updatedReadyPods}}=1"));
    assert_eq!(images(&cluster.get("pod a").unwrap()), ["side:2", "app"]);

    let converted = pillion(&["convert", "-"], kubectl(&cluster, &format!("get {KRUISE} -o yaml")))
        .1
        .text()
        .unwrap();
    cluster.kubectl(&["apply", "-f-"], converted).unwrap().text().unwrap();
    wait_for_state(&cluster, "Complete: 1 of 1 pod");
    let states = "get controllerrevisions -o jsonpath={.items[*].metadata.annotations}";
    wait_until("the history to be taken over", || {
        Ok(!kubectl(&cluster, states).contains(r#"isKruise\":true"#))
    })
    .unwrap();
    kubectl(&cluster, &format!("delete crd {KRUISE}"));
    assert_holds(&rollout(&cluster, "undo side").1.stdout, "moves to revision 1");
    wait_for(
        "the undo",
        || Ok((images(&cluster.get("pod a")?) == ["side:1", "app"]).then_some(())),
    )
    .unwrap();
}

#[test]
fn a_set_is_served_only_by_its_class_and_once_its_crd_is_there() {
    let cluster = ControlPlane::start().unwrap();
    let [usual, blue] =
        [&[][..], &["--sidecarset-class=blue"]].map(|flags| serve(&cluster.kubeconfig(), flags));
    usual.wait_until_ready().unwrap();
    usual.wait_for_log("its CRD is not installed").unwrap();
    cluster.apply(&pillion_sidecarset::set::crd()).unwrap();
    cluster.wait_for_crd("sidecarsets.pillion.dev").unwrap();
    let after = |name, image| {
        sidecar_set(
            name,
            "",
            &json!({"selector": null, "containers": [{"name": name, "image": image, "podInjectPolicy": "AfterAppContainer"}]}),
        )
    };
    let mut labelled = after("b", "blue");
    labelled["metadata"]["labels"] = json!({"pillion.dev/class": "blue"});
    cluster.apply(&labelled).unwrap();
    cluster.apply(&after("a", "usual")).unwrap();
    wait_for_image(&usual, "a", Some("usual"));
    wait_for_image(&blue, "b", Some("blue"));
    assert_eq!([served_image(&usual, "b"), served_image(&blue, "a")], [None, None]);
}
