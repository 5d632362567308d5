//! Identities that may read only some things.

use testkit::{ControlPlane, wait_until};

use crate::support::*;
use crate::{define, install, kubectl, serve};

fn permit(cluster: &ControlPlane, account: &str, resource: &str) {
    let role = format!("{account}-{resource}");
    kubectl(
        cluster,
        &format!("create clusterrole {role} --verb=get,list,watch --resource={resource}"),
    );
    let subject = format!("--serviceaccount=default:{account}");
    kubectl(cluster, &format!("create clusterrolebinding {role} --clusterrole={role} {subject}"));
    let check = format!("auth can-i watch {resource} --as=system:serviceaccount:default:{account}");
    let check: Vec<_> = check.split(' ').collect();
    wait_until("the permission", || Ok(cluster.kubectl(&check, "")?.succeeded())).unwrap();
}

#[test]
fn reading_config_maps_is_enough_and_more_is_used_once_it_is_granted() {
    let cluster = ControlPlane::start().unwrap();
    let kubeconfig = cluster.service_account("reader").unwrap();
    permit(&cluster, "reader", "configmaps");
    kubectl(&cluster, "annotate namespace default pillion.dev/request=a");
    let server = install(&cluster, &kubeconfig, &["--v=3"]);
    let admitted = |request| cluster.dry_run(&pod(request)).unwrap().json().unwrap();

    define(&cluster, "a", "from-config-map");
    wait_for_image(&server, "a", Some("from-config-map"));
    assert_eq!(images(&admitted("a")), ["app", "from-config-map"]);
    assert_eq!(images(&admitted("")), ["app"]);

    wait_until("retries", || Ok(server.process.log().matches("listing again").count() >= 3))
        .unwrap();
    assert_eq!(
        server.process.log().matches("cannot watch namespaces; this feature is off").count(),
        1
    );

    permit(&cluster, "reader", "namespaces");
    wait_for_image(&server, "", Some("from-config-map"));
    kubectl(&cluster, "annotate namespace default pillion.dev/request-");
    wait_for_image(&server, "", None);
}

#[test]
fn a_forbidden_source_blocks_admission_only_if_it_is_switched_on() {
    let mut cluster = ControlPlane::start().unwrap();
    let kubeconfig = cluster.service_account("nobody").unwrap();
    define(&cluster, "a", "a");
    let [auto, on, off] =
        ["auto", "on", "off"].map(|switch| serve(&kubeconfig, &["--watch-configmaps", switch]));
    auto.wait_until_ready().unwrap();
    assert!(served_image(&auto, "logger").is_some());
    on.wait_for_log("cannot watch configmaps; not ready").unwrap();
    assert_holds(&on.lifecycle.get("/readyz").unwrap().body, "not loaded yet: configmaps");
    assert_eq!(post(&on, &review(&pod("logger"))).status, 503);

    permit(&cluster, "nobody", "configmaps");
    on.wait_until_ready().unwrap();
    wait_for_image(&auto, "a", Some("a"));
    assert_eq!(served_image(&off, "a"), None);

    // A watch that is open outlives its permission, so it takes a restart to be refused.
    kubectl(&cluster, "delete clusterrolebinding nobody-configmaps");
    cluster.kill_api_server();
    cluster.start_api_server().unwrap();
    let is_refusal = |line: &serde_json::Value| {
        line["message"] == "cannot watch configmaps; what is loaded keeps serving"
            && line["error"].as_str().is_some_and(|error| error.starts_with("403"))
    };
    wait_until("the refusal", || Ok(on.log().iter().any(is_refusal))).unwrap();
    assert_eq!(served_image(&on, "a").unwrap(), "a");
}
