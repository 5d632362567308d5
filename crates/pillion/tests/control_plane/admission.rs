//! Pods that go through a real API server.

use std::fs;

use serde_json::{Value, json};
use testkit::{ControlPlane, wait_for};

use crate::support::*;
use crate::{install, kubectl, serve};

const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases");

fn cluster_for_cases() -> ControlPlane {
    let cluster = ControlPlane::start().unwrap();
    for account in ["agent", "app"] {
        cluster.service_account(account).unwrap();
    }
    cluster
}

/// A pod's spec, less the random end of the token volume's name.
fn spec(pod: &Value) -> Value {
    let spec = pod["spec"].to_string();
    let Some((_, after)) = spec.split_once("kube-api-access-") else { return pod["spec"].clone() };
    let name = format!("kube-api-access-{}", after.split('"').next().unwrap());
    serde_json::from_str(&spec.replace(&name, "kube-api-access")).unwrap()
}

#[test]
fn the_recorded_cases_come_back_as_recorded_under_both_review_versions() {
    let (cluster, cases) = (cluster_for_cases(), cases("tumblr"));
    assert_eq!(cases.len(), 27);
    for version in ["v1", "v1beta1"] {
        let server = serve(&cluster.kubeconfig(), &[]);
        cluster.register(&server, version).unwrap();
        for case in &cases {
            let (name, expected) = (&case["name"], &case["expected"]);
            let output = cluster.dry_run(&case["pod"]).unwrap();
            if expected.get("refused").is_some() {
                assert_holds(&output.stderr, "denied the request: sidecar logger:latest cannot be");
                continue;
            }
            let pod = output.json().unwrap();
            assert_eq!(spec(&pod), expected["spec"], "{name} under {version}");
            for (key, value) in expected["annotations"].as_object().unwrap() {
                assert_eq!(&pod["metadata"]["annotations"][key], value, "{name} under {version}");
            }
        }
    }
}

#[test]
fn pods_that_have_their_sidecars_are_not_changed_again() {
    let cluster = cluster_for_cases();
    let before_webhook = |case: &Value| {
        let (code, output) =
            pillion(&["inject", "-s", SIDECARS, "-o", "json"], case["pod"].to_string());
        assert_eq!(code == 1, case["expected"].get("refused").is_some(), "{}", case["name"]);
        let pod = output.json().ok()?;
        Some((cluster.admitted(&pod).unwrap(), pod))
    };
    let injected_offline: Vec<_> = cases("tumblr").iter().filter_map(before_webhook).collect();

    let _server = install(&cluster, &cluster.kubeconfig(), &[]);
    for (stored, offline) in injected_offline {
        assert_eq!(spec(&cluster.admitted(&offline).unwrap()), spec(&stored));
        // As from a backup that kept the server's defaults and lost our annotations.
        let mut restored = stored.clone();
        if let Some(annotations) = restored["metadata"]["annotations"].as_object_mut()
            && annotations.remove("pillion.dev/sidecars").is_some()
        {
            annotations.remove("injector.tumblr.com/status");
            let adopted = cluster.admitted(&restored).unwrap();
            assert_eq!(adopted["spec"], stored["spec"]);
            let record =
                |pod: &Value| pod["metadata"]["annotations"]["pillion.dev/sidecars"].clone();
            assert_eq!(record(&adopted), record(&stored));
        }
    }
}

#[test]
fn a_custom_prefix_leaves_no_key_under_a_default_one() {
    let cluster = ControlPlane::start().unwrap();
    let flags = ["--annotation-namespace", "sidecars.example.com"];
    let _server = install(&cluster, &cluster.kubeconfig(), &flags);
    let requesting = |request| {
        let mut pod = pod("");
        pod["metadata"]["annotations"] = json!({"sidecars.example.com/request": request});
        cluster.dry_run(&pod).unwrap()
    };
    let injected = requesting("logger").json().unwrap();
    assert_eq!(injected["metadata"]["annotations"]["sidecars.example.com/status"], "injected");
    for prefix in ["pillion.dev", "injector.tumblr.com"] {
        assert!(!injected.to_string().contains(prefix), "{injected}");
    }
    assert_holds(
        &requesting("loger").stderr,
        "denied the request: unknown sidecar \"loger\"; did you",
    );
}

#[test]
fn a_new_namespaces_default_reaches_the_pods_that_controllers_create() {
    let cluster = ControlPlane::start().unwrap();
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");
    let flags = ["--config-directory", &format!("{examples}/sidecars")];
    let _server = install(&cluster, &cluster.kubeconfig(), &flags);
    let manifests = fs::read(format!("{examples}/namespace-default.yaml")).unwrap();
    cluster.kubectl(&["create", "--filename=-"], manifests).unwrap().text().unwrap();

    let names = "get pods --namespace=checkout --output=jsonpath=\
                 {.items[*].spec.initContainers[*].name}/{.items[*].spec.containers[*].name}";
    let both_pods = wait_for("both pods", || {
        Ok(Some(kubectl(&cluster, names))
            .filter(|it| it.contains("cart") && it.contains("migrate")))
    });
    assert_eq!(both_pods.unwrap(), "status-page/cart logger migrate");

    let mut unknown = pod("");
    unknown["metadata"]["annotations"] = json!({"injector.tumblr.com/request": "loger"});
    let unknown = cluster.dry_run(&unknown).unwrap();
    assert_holds(&unknown.stderr, "Warning: unknown sidecar \"loger\"; did you mean logger:");
    assert_eq!(images(&unknown.json().unwrap()), ["app"]);
}

#[test]
fn yaml_is_read_and_written_as_kubectl_reads_it() {
    let cluster = ControlPlane::start().unwrap();
    let by_kubectl = |yaml: &str| {
        let args =
            ["patch", "--local", "--type=merge", "--patch={}", "--output=json", "--filename=-"];
        cluster.kubectl(&args, yaml).unwrap().json().unwrap()
    };
    let inject = |input: &str, format| pillion(&["inject", "-s", SIDECARS, "-o", format], input).1;
    let forms = fs::read_to_string(format!("{CASES}/yaml-forms.yaml")).unwrap();
    let mut expected = by_kubectl(&forms);
    assert_eq!(inject(&forms, "json").json().unwrap(), expected);
    // JSON input has no YAML to copy, so it is written anew: with odd characters, and without.
    for _ in 0..2 {
        assert_eq!(by_kubectl(&inject(&expected.to_string(), "yaml").stdout), expected);
        expected.as_object_mut().unwrap().remove("escaped");
    }
}

#[test]
fn a_namespace_selector_confines_admission_and_follows_labels_at_once() {
    let cluster = ControlPlane::start().unwrap();
    let selector = "--namespace-selector=injector in (both, pillion),!legacy";
    let server = install(&cluster, &cluster.kubeconfig(), &[selector]);
    for (labels, containers) in
        [("injector=old", 1), ("injector=both", 2), ("injector=pillion", 2), ("injector-", 1)]
    {
        kubectl(&cluster, &format!("label namespace default --overwrite {labels}"));
        let count = || images(&cluster.dry_run(&pod("logger")).unwrap().json().unwrap()).len();
        if containers == 2 {
            assert_eq!(count(), 2, "a pod right after {labels} missed its sidecar");
        } else {
            testkit::wait_until(labels, || Ok(count() == 1)).unwrap();
        }
    }
    assert_holds(&server.process.log(), "unselected_namespace");

    let mut elsewhere = review(&pod("logger"));
    elsewhere["request"]["namespace"] = "absent".into();
    assert_eq!(post(&server, &elsewhere).status, 503);
}

#[test]
fn a_debug_copy_keeps_its_sidecar_as_it_is_and_another_pod_with_that_name_clashes() {
    let cluster = ControlPlane::start().unwrap();
    let _server = install(&cluster, &cluster.kubeconfig(), &[]);
    kubectl(&cluster, "annotate namespace default pillion.dev/request=logger");
    let mut bare = pod("");
    bare["metadata"]["annotations"] = json!({});
    wait_for("the namespace's request", || {
        Ok(cluster.dry_run(&bare)?.json().ok().filter(|pod| images(pod).len() == 2))
    })
    .unwrap();
    cluster.apply(&bare).unwrap();
    kubectl(&cluster, "debug shop --copy-to=copy --container=logger --image=other -- sh");
    let mut copy = cluster.get("pod copy").unwrap();
    assert_eq!(images(&copy), ["app", "other"]);
    copy["metadata"] = json!({"name": "own"});
    assert_holds(&cluster.dry_run(&copy).unwrap().stderr, "its own container named \"logger\"");
}
