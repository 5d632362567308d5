//! The two ways of moving from k8s-sidecar-injector.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use testkit::{Certificate, wait_until};

use crate::cluster::*;
use crate::release::IMAGE;
use crate::stream::assert_undisturbed;

const PAGE: &str = "from-k8s-sidecar-injector";
const OLD: &str = "-n kube-system deployment/k8s-sidecar-injector-prod";

fn asking_in(namespace: &str) -> Value {
    pod(namespace, json!({"injector.tumblr.com/request": "logger"}))
}

/// That tool's installation, with Pillion's image. `edit` may change the manifests.
fn install_the_old_way(cluster: &Cluster, edit: impl FnOnce(String) -> String) {
    let tls = Certificate::for_names(&["k8s-sidecar-injector-prod.kube-system.svc"]).unwrap();
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "k8s-sidecar-injector", "namespace": "kube-system"},
        "stringData": {"sidecar-injector.crt": tls.leaf, "sidecar-injector.key": tls.key},
    });
    cluster.apply(&secret).unwrap();
    let manifests = (include_str!("k8s-sidecar-injector.yaml").replace("IMAGE", IMAGE))
        .replace("CA_BUNDLE", &BASE64_STANDARD.encode(tls.ca));
    cluster.kubectl(&["apply", "--filename=-"], edit(manifests)).unwrap().text().unwrap();
    cluster.run(&format!("rollout status {OLD} --timeout=2m")).unwrap();
    cluster.wait_for_images(&asking_in("default"), &[APP, LOGGER]);
}

#[test]
fn the_image_runs_in_the_old_deployment() {
    let cluster = Cluster::start();
    install_the_old_way(&cluster, |manifests| manifests);
    let admitted = cluster.dry_run(&asking_in("default")).unwrap().json().unwrap();
    assert_eq!(admitted["metadata"]["annotations"]["injector.tumblr.com/status"], "injected");

    let pod = &cluster.get("pods -n kube-system").unwrap()["items"][0];
    let name = pod["metadata"]["name"].as_str().unwrap();
    let proxy = format!("get --raw /api/v1/namespaces/kube-system/pods/{name}:9000/proxy/metrics");
    assert!(cluster.run(&proxy).unwrap().contains(r#"injections{reason="all_groovy""#));
    let status = cluster.pillion("status").text().unwrap();
    assert!(status.contains("logger:latest   valid"), "{status}");
    let version = cluster.run(&format!("exec {OLD} -- k8s-sidecar-injector --version")).unwrap();
    assert_eq!(version, concat!("pillion ", env!("CARGO_PKG_VERSION"), "\n"));
}

#[test]
fn namespaces_move_to_the_chart_and_back_and_no_pod_misses_its_sidecar() {
    let cluster = Cluster::start();
    // With this prefix alone, the old installation's record can be told from the new one's.
    let prefix = "env:\n        - {name: ANNOTATION_NAMESPACE, value: injector.tumblr.com}";
    install_the_old_way(&cluster, |manifests| manifests.replace("env:", prefix));
    cluster.add_namespace("shop", &json!({}));
    let wait_for_injectors = |expected: [&str; 2]| {
        for (namespace, prefix) in ["shop", "default"].into_iter().zip(expected) {
            wait_until(&format!("{prefix} to serve {namespace}"), || {
                let pod = cluster.admitted(&asking_in(namespace))?;
                Ok(pod["metadata"]["annotations"][format!("{prefix}/sidecars")].is_string())
            })
            .unwrap();
        }
    };
    let (old, new) = ("injector.tumblr.com", "pillion.dev");

    assert_undisturbed(&cluster, &[asking_in("shop"), asking_in("default")], || {
        for (step, injectors) in [
            ("Install beside the old injector", [old, old]),
            ("Let the old injector give way", [old, old]),
            ("Move a namespace", [new, old]),
            ("Move it back", [old, old]),
            ("Move a namespace", [new, old]),
            ("Finish", [new, new]),
        ] {
            cluster.follow(PAGE, step);
            wait_for_injectors(injectors);
        }
    });
}
