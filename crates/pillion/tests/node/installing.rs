//! Installing, upgrading and uninstalling.

use std::fs;

use serde_json::{Value, json};
use testkit::{Certificate, wait_until};

use crate::cluster::*;
use crate::release::{self, CHART};
use crate::stream::assert_undisturbed;
use crate::support::{assert_holds, definition, deployment, sidecar_set};

/// What a private GKE cluster's control plane can reach of its pods. It answers those that
/// call it, so a SYN-ACK passes.
const FIREWALL: &str = "
nft add table inet control_plane
nft add chain inet control_plane out '{ type filter hook output priority 0; }'
nft add rule inet control_plane out ip daddr 10.244.0.0/22 tcp dport != '{ 443, 10250 }' \
  tcp flags '& (syn | ack)' == syn drop";
const NEWER_LOGGER: &str = "example.test/busybox:3";

fn logger_of(image: &str) -> Value {
    json!({"logger": {"containers": [{"name": "logger", "image": image}]}})
}

#[test]
fn a_release_lives_its_life_behind_a_firewall_and_under_the_restricted_level() {
    let cluster = Cluster::start();
    cluster.shell(FIREWALL);
    let restricted = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    cluster.add_namespace("pillion", &json!({"labels": restricted}));
    cluster.install(&json!({}));

    let replica = &cluster.replicas("pillion")[0];
    let reach = |target: &str| {
        let path = format!("/api/v1/namespaces/pillion/pods/{target}/proxy/health");
        cluster.run(&format!("get --raw {path} --request-timeout=5s"))
    };
    assert_eq!(reach(&format!("https:{replica}:10250")).unwrap(), "ok\n");
    assert!(reach(&format!("{replica}:9000")).is_err(), "the firewall is not in place");

    // With no wait for admission: once Helm returns, the next pod must get its sidecar.
    let mut template = requesting("default", "logger");
    template["spec"]["schedulerName"] = json!("default-scheduler");
    cluster.apply(&deployment("shop", &template, 1)).unwrap();
    cluster.run("rollout status deployment/shop --timeout=2m").unwrap();
    assert_eq!(cluster.run("exec deployment/shop -c logger -- cat /version").unwrap(), "2");
    assert_holds(&cluster.pillion("status").text().unwrap(), "logger:latest   valid        1 ");

    let metadata = json!({"name": "mine", "namespace": "pillion", "labels": {"app": "pillion"}});
    let data = json!({"mine.yaml": definition("mine", NEWER_LOGGER)});
    cluster
        .apply(
            &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}),
        )
        .unwrap();
    cluster.wait_for_images(&requesting("default", "mine"), &[APP, NEWER_LOGGER]);

    let (ca, bundles) = (cluster.secret("pillion-ca", "ca.crt"), cluster.bundles("pillion"));
    cluster.install(&json!({"sidecars": logger_of(NEWER_LOGGER), "logLevel": 3, "webhook": {"timeoutSeconds": 6}}));
    cluster.wait_for_images(&requesting("default", "logger"), &[APP, NEWER_LOGGER]);
    assert_eq!((cluster.secret("pillion-ca", "ca.crt"), cluster.bundles("pillion")), (ca, bundles));

    cluster.follow("install", "Uninstall");
    assert_eq!(
        cluster
            .run("get mutatingwebhookconfigurations,validatingwebhookconfigurations -o name")
            .unwrap(),
        ""
    );
    cluster.wait_for_images(&requesting("default", "logger"), &[APP]);
    let kinds = "all,configmaps,secrets,leases,serviceaccounts,roles,rolebindings,pdb,quota";
    let leftovers = || cluster.run(&format!("get {kinds} -n pillion -o name")).unwrap();
    wait_until("the pods to end", || Ok(!leftovers().contains("/pillion-"))).unwrap();
    assert_eq!(leftovers(), "configmap/kube-root-ca.crt\nconfigmap/mine\nserviceaccount/default\n");
    assert!(!cluster.run("get clusterroles,clusterrolebindings").unwrap().contains("pillion"));
}

#[test]
fn the_charts_sidecars_serve_while_definitions_move_and_after_a_reinstall() {
    let cluster = Cluster::start();
    cluster.install(&json!({}));
    let pods = [requesting("default", "logger")];
    cluster.wait_for_images(&pods[0], &[APP, LOGGER]);
    assert_undisturbed(&cluster, &pods, || {
        cluster.install(&json!({"definitions": {"namespace": "default", "labels": {"team": "x"}}}));
        cluster.shell("helm rollback pillion -n pillion --wait");
    });
    cluster.follow("install", "Uninstall");
    cluster.install(&json!({}));
    cluster.wait_for_images(&pods[0], &[APP, LOGGER]);
}

#[test]
fn rendered_manifests_apply_without_helm_and_show_no_drift() {
    let cluster = Cluster::start();
    let values = with_logger(&json!({"networkPolicy": {"enabled": true}, "port": 443}));
    fs::write(cluster.path("values.yaml"), values.to_string()).unwrap();
    cluster.follow("install", "GitOps");
    cluster.wait_for_images(&requesting("default", "logger"), &[APP, LOGGER]);

    let render = format!("helm template pillion {CHART} -n pillion -f values.yaml");
    assert_eq!(cluster.shell(&format!("{render} | kubectl diff --server-side -f - >&2")), "");
    let version = || {
        cluster.get("mutatingwebhookconfiguration pillion").unwrap()["metadata"]["generation"]
            .clone()
    };
    let before = version();
    cluster.shell(&format!("{render} | kubectl apply --server-side -f -"));
    assert_eq!(version(), before);

    let may = |action: &str| {
        let account = "--as=system:serviceaccount:pillion:pillion";
        cluster.run(&format!("auth can-i {action} {account}")).is_ok()
    };
    assert!(may("update secret/pillion-ca -n pillion"));
    assert!(may("list limitranges -n default") && may("list resourcequotas -n default"));
    assert!(may("get priorityclasses") && may("get runtimeclasses"));
    for action in [
        "list secrets -n pillion",
        "get secret/other -n pillion",
        "create secrets -n pillion",
        "update lease/other -n pillion",
        "list secrets -n default",
        "create serviceaccounts -n default",
        "patch mutatingwebhookconfiguration/other",
        "patch namespaces",
        "delete pods",
        "patch resourcequotas -n default",
        "update sidecarsets.pillion.dev",
        "list controllerrevisions -n default",
    ] {
        assert!(!may(action), "Pillion may {action}");
    }
}

/// How often the API server calls the release `blue` to admit this pod.
fn calls_to_blue(cluster: &Cluster, pod: &Value) -> u64 {
    let calls = || -> u64 {
        let metrics = cluster.run("get --raw /metrics").unwrap();
        let counts = metrics
            .lines()
            .filter(|line| line.starts_with("apiserver_admission_webhook_request_total"));
        let of_blue = counts.filter(|line| line.contains(".inject.blue.test"));
        of_blue.map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum()
    };
    let before = calls();
    assert_eq!(cluster.admit(pod).unwrap(), [APP, LOGGER]);
    calls() - before
}

#[test]
fn two_releases_keep_to_their_own_pods_certificates_and_webhooks() {
    let cluster = Cluster::start();
    cluster.install_as("blue", "pillion", &json!({"prefixes": ["blue.test"]}));
    let mut sidecars = logger_of(NEWER_LOGGER);
    sidecars["relay"] = json!({"annotations": {"blue.test/request": "logger"}});
    let green =
        json!({"prefixes": ["green.test"], "sidecars": sidecars, "crds": {"install": false}});
    let blues_state = || {
        let objects =
            ["mutatingwebhookconfiguration/blue-pillion.pillion", "secret/blue-pillion-ca"];
        (
            objects.map(|object| cluster.get(&format!("{object} -n pillion")).unwrap()),
            cluster.bundles("blue-pillion.pillion"),
        )
    };
    let before = blues_state();
    cluster.install_as("green", "pillion", &green);

    let asking =
        |prefix: &str, name: &str| pod("default", json!({format!("{prefix}/request"): name}));
    cluster.wait_for_images(&asking("green.test", "logger"), &[APP, NEWER_LOGGER]);
    assert_eq!(cluster.admit(&asking("blue.test", "logger")).unwrap(), [APP, LOGGER]);
    assert_eq!(cluster.admit(&asking("pillion.dev", "logger")).unwrap(), [APP]);
    // Green is called after blue, so it stands for any later webhook that adds a request.
    assert_eq!(cluster.admit(&asking("green.test", "relay")).unwrap(), [APP, LOGGER]);

    let mut tokenless = asking("blue.test", "logger");
    tokenless["spec"]["automountServiceAccountToken"] = json!(false);
    assert_eq!(
        [&tokenless, &asking("blue.test", "logger")].map(|pod| calls_to_blue(&cluster, pod)),
        [1, 1]
    );

    let greens_ca = || cluster.secret("green-pillion-ca", "ca.crt");
    let first_ca = greens_ca();
    assert_eq!(cluster.bundles("green-pillion.pillion"), vec![first_ca.clone().unwrap(); 3]);
    assert_ne!(first_ca, cluster.secret("blue-pillion-ca", "ca.crt"));
    cluster.run("delete secret -n pillion green-pillion-ca").unwrap();
    wait_until("green's new CA", || {
        Ok(greens_ca()
            .is_some_and(|ca| cluster.bundles("green-pillion.pillion")[0].starts_with(&ca)))
    })
    .unwrap();

    cluster.run("scale -n pillion deployment/green-pillion --replicas=0").unwrap();
    assert_holds(&cluster.refusal(&asking("green.test", "logger")), "requested.inject.green.test");
    assert_eq!(cluster.admit(&asking("blue.test", "logger")).unwrap(), [APP, LOGGER]);
    cluster.shell("helm uninstall green -n pillion --wait");
    assert_eq!(cluster.admit(&asking("blue.test", "logger")).unwrap(), [APP, LOGGER]);
    assert_eq!(blues_state(), before);
}

#[test]
fn the_users_own_certificate_serves_on_the_hosts_network() {
    let cluster = Cluster::start();
    cluster.add_namespace("pillion", &json!({}));
    Certificate::for_names(&["pillion.pillion.svc"])
        .unwrap()
        .write_to(&cluster.path("own"))
        .unwrap();
    let values = with_logger(&json!({"hostNetwork": true, "port": 10260, "replicas": 1}));
    fs::write(cluster.path("own/values.yaml"), values.to_string()).unwrap();
    let commands = crate::manual::commands("certificates", "Your own files");
    cluster.shell(&format!("cp {CHART} own; cd own; {commands}"));

    cluster.wait_for_images(&requesting("default", "logger"), &[APP, LOGGER]);
    assert_eq!(cluster.secret("pillion-ca", "ca.crt"), None);
    let address =
        "get pods -n pillion -o jsonpath={.items[0].status.podIP}/{.items[0].status.hostIP}";
    assert_eq!(cluster.run(address).unwrap(), "10.200.0.1/10.200.0.1");

    // Back to certificates of Pillion's making, on a node that has no room for a second pod.
    cluster.install(&values);
    wait_until("the new bundle", || {
        let ca = cluster.secret("pillion-ca", "ca.crt");
        Ok(ca.is_some_and(|ca| cluster.bundles("pillion") == vec![ca; 3]))
    })
    .unwrap();
    cluster.wait_for_images(&requesting("default", "logger"), &[APP, LOGGER]);

    // And over again, now that Pillion has written caBundle.
    cluster.shell(&format!(
        "cd own; {}",
        commands
            .replace("helm install", "helm upgrade --force-conflicts")
            .replace("kubectl create", "#")
    ));
    let ca = fs::read_to_string(cluster.path("own/ca.crt")).unwrap();
    cluster.wait_for_images(&requesting("default", "logger"), &[APP, LOGGER]);
    assert_eq!(cluster.bundles("pillion"), vec![ca; 3]);
}

#[test]
fn the_crd_is_upgraded_and_outlives_the_release_with_its_sets() {
    let cluster = Cluster::start();
    release::untar(&release::file(CHART), &cluster.path("older"));
    cluster.shell(
        "sed -i 's/^    - name: Stranded$/    - name: Older/' older/files/crds/sidecarsets.yaml
        helm install pillion ./older -n pillion --create-namespace --wait",
    );
    cluster.apply(&sidecar_set("side", LOGGER, &json!({}))).unwrap();
    assert_holds(&cluster.run("get sidecarsets").unwrap(), "OLDER");
    cluster.install(&json!({}));
    wait_until("the new column", || Ok(cluster.run("get sidecarsets")?.contains("STRANDED")))
        .unwrap();
    let crd = cluster.get("crd sidecarsets.pillion.dev").unwrap();
    assert_holds(&crd["metadata"]["annotations"].to_string(), "Prune=false");

    cluster.follow("install", "Uninstall");
    cluster.install(&json!({}));
    cluster.wait_for_images(&requesting("default", "side"), &[LOGGER, APP]);
}
