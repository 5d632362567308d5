//! Replicas that make their own certificates.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use testkit::{Certificate, Client, ControlPlane, Server, ServerBuilder, wait_for, wait_until};

use crate::kubectl;
use crate::support::*;

const CONFIGURATION: &str = "mutatingwebhookconfiguration pillion";

fn replica(cluster: &ControlPlane, flags: &[&str]) -> Server {
    (ServerBuilder::bare(PILLION).unwrap())
        .args(["serve", "--bind-address=127.0.0.1", "--tls-port=0", "--lifecycle-port=0"])
        .args(["--ca-secret=ca", "--webhook-configuration=pillion", "--tls-names=127.0.0.1"])
        .args(["--leader-lease=pillion", "--config-directory", SIDECARS, "--kubeconfig"])
        .args([cluster.kubeconfig()])
        .args(flags)
        .start()
        .unwrap()
}

fn ready_replica(cluster: &ControlPlane, flags: &[&str]) -> Server {
    let replica = replica(cluster, flags);
    replica.wait_until_ready().unwrap();
    replica
}

/// A webhook configuration with a fail-closed entry for each replica.
fn register(cluster: &ControlPlane, name: &str, replicas: &[Server], bundle: Option<&str>) {
    let entries = replicas.iter().enumerate().map(|(index, replica)| {
        let mut client = json!({"url": format!("https://{}/mutate", replica.webhook.address)});
        if let Some(bundle) = bundle {
            client["caBundle"] = BASE64_STANDARD.encode(bundle).into();
        }
        let pods = json!({"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]});
        json!({
            "name": format!("replica-{index}.pillion.dev"),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "rules": [pods],
            "clientConfig": client,
        })
    });
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": name},
        "webhooks": entries.collect::<Vec<_>>(),
    });
    cluster.apply(&configuration).unwrap();
}

fn ca(cluster: &ControlPlane) -> Option<String> {
    decode(&cluster.get("secret ca").ok()?["data"]["ca.crt"])
}

fn bundle(cluster: &ControlPlane) -> Option<String> {
    decode(&cluster.get(CONFIGURATION).unwrap()["webhooks"][0]["clientConfig"]["caBundle"])
}

/// Whether a new connection succeeds. The API server keeps its own open, and so hides a lapse.
fn is_trusted(replica: &Server, bundle: &str) -> bool {
    Client { ca: Some(bundle.to_owned()), ..replica.webhook.clone() }.get("/health").is_ok()
}

fn wait_for_injection(cluster: &ControlPlane) {
    let is_injected = |pod: Value| images(&pod).len() == 2;
    wait_until("injection", || Ok(cluster.admitted(&pod("logger")).is_ok_and(is_injected)))
        .unwrap();
}

fn secret(labels: &Value, data: &Value) -> Value {
    let metadata = json!({"name": "ca", "labels": labels});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})
}

fn writes_of_the_ca(replicas: &[Server]) -> usize {
    replicas.iter().map(|it| it.process.log().matches("wrote the CA's Secret").count()).sum()
}

#[test]
fn replicas_that_race_agree_on_one_ca() {
    let cluster = ControlPlane::start().unwrap();
    let replicas: Vec<_> = std::thread::scope(|scope| {
        let starts = [(); 5].map(|()| scope.spawn(|| ready_replica(&cluster, &[])));
        starts.into_iter().map(|start| start.join().unwrap()).collect()
    });
    register(&cluster, "pillion", &replicas, None);
    wait_for_injection(&cluster);
    assert_eq!(writes_of_the_ca(&replicas), 1);

    // All five hear of this at the same moment.
    kubectl(&cluster, "delete secret ca");
    let new = wait_for("a new CA", || Ok(ca(&cluster))).unwrap();
    wait_until("every replica to move", || Ok(replicas.iter().all(|it| is_trusted(it, &new))))
        .unwrap();
    wait_until("the new bundle", || Ok(bundle(&cluster).is_some_and(|it| it.starts_with(&new))))
        .unwrap();
    wait_until("the winner's log line", || Ok(writes_of_the_ca(&replicas) >= 2)).unwrap();
    assert_eq!((writes_of_the_ca(&replicas), ca(&cluster).unwrap()), (2, new));
}

#[test]
fn every_handshake_succeeds_through_renewals() {
    let cluster = ControlPlane::start().unwrap();
    let flags = ["--ca-lifetime=45s", "--leaf-lifetime=20s"];
    let replicas = [(); 2].map(|()| ready_replica(&cluster, &flags));
    register(&cluster, "pillion", &replicas, None);
    let first = wait_for("a bundle", || Ok(bundle(&cluster))).unwrap();
    let mut seen = vec![first.clone()];
    wait_until("the first CA to be dropped", || {
        let bundle = bundle(&cluster).unwrap();
        assert!(replicas.iter().all(|replica| is_trusted(replica, &bundle)));
        seen.push(bundle.clone());
        Ok(!bundle.contains(&first))
    })
    .unwrap();
    seen.dedup();
    assert_eq!(seen, [first.clone(), seen[2].clone() + &first, seen[2].clone()]);
    let expiry = |of| {
        let series =
            format!("pillion_certificate_expiry_timestamp_seconds{{certificate=\"{of}\"}}");
        replicas[0].metric(&series).unwrap().unwrap()
    };
    assert!(expiry("leaf") <= expiry("ca"));
}

#[test]
fn an_api_server_that_knows_only_the_old_ca_accepts_the_new_one() {
    let cluster = ControlPlane::start().unwrap();
    let replicas = [ready_replica(&cluster, &[])];
    let old = ca(&cluster).unwrap();
    kubectl(&cluster, "delete secret ca");
    let new = wait_for("a new CA", || Ok(ca(&cluster))).unwrap();
    wait_until("the new leaf", || Ok(is_trusted(&replicas[0], &new))).unwrap();

    // Pillion does not keep this one, so it stays behind.
    register(&cluster, "stale", &replicas, Some(&old));
    wait_for_injection(&cluster);
    let stale = cluster.get("mutatingwebhookconfiguration stale").unwrap();
    assert_eq!(decode(&stale["webhooks"][0]["clientConfig"]["caBundle"]).unwrap(), old);
    assert!(!is_trusted(&replicas[0], &Certificate::new().unwrap().ca));
}

#[test]
fn the_bundle_is_repaired_each_time_and_nothing_else_is_touched() {
    let cluster = ControlPlane::start().unwrap();
    let replicas = [(); 2].map(|()| ready_replica(&cluster, &[]));
    register(&cluster, "pillion", &replicas, None);
    wait_for_injection(&cluster);
    let patch = |operation: Value| {
        kubectl(&cluster, &format!("patch {CONFIGURATION} --type=json -p [{operation}]"))
    };
    // As AKS's admissions enforcer does.
    let term = json!({"matchExpressions": [{"key": "control-plane", "operator": "DoesNotExist"}]});
    patch(json!({"op": "add", "path": "/webhooks/0/namespaceSelector", "value": term}));
    let entries = || cluster.get(CONFIGURATION).unwrap()["webhooks"].clone();
    let (right, mut repairs) = (entries(), 0);

    // More than the periodic look could repair in one wait, so this needs the watch.
    wait_until("twelve repairs", || {
        if entries() == right {
            repairs += 1;
            let junk = ["", "anVuaw=="][repairs % 2];
            patch(json!({"op": "add", "path": "/webhooks/1/clientConfig/caBundle", "value": junk}));
        }
        Ok(repairs > 12)
    })
    .unwrap();
    wait_for_injection(&cluster);
    let writes = |it: &Server| it.metric("pillion_ca_bundle_writes_total").unwrap().unwrap();
    assert!(replicas.iter().map(writes).sum::<u64>() >= 12);
}

#[test]
fn a_strangers_secret_is_left_alone_and_a_damaged_one_is_replaced() {
    let cluster = ControlPlane::start().unwrap();
    cluster.apply(&secret(&json!({}), &json!({"ca.crt": "theirs", "note": "kept"}))).unwrap();
    let replica = replica(&cluster, &[]);
    let reason = "lacks the label app.kubernetes.io/managed-by=pillion";
    wait_until("the reason", || Ok(replica.lifecycle.get("/readyz")?.body.contains(reason)))
        .unwrap();
    assert_eq!(ca(&cluster).unwrap(), "theirs");

    kubectl(&cluster, "label secret ca app.kubernetes.io/managed-by=pillion");
    replica.wait_until_ready().unwrap();
    replica.wait_for_log("ca.crt holds no CA certificate").unwrap();
    assert!(is_trusted(&replica, &ca(&cluster).unwrap()));
    assert_eq!(decode(&cluster.get("secret ca").unwrap()["data"]["note"]).unwrap(), "kept");
}

/// The Secret is written here as the manual describes it, and not by the code under test.
#[test]
fn a_stored_ca_is_used_as_it_is() {
    let cluster = ControlPlane::start().unwrap();
    let (stored, labels) =
        (Certificate::own_ca().unwrap(), json!({"app.kubernetes.io/managed-by": "pillion"}));
    cluster.apply(&secret(&labels, &json!({"ca.crt": stored.ca, "ca.key": stored.key}))).unwrap();
    let before = cluster.get("secret ca").unwrap();
    let replica = ready_replica(&cluster, &[]);
    assert!(is_trusted(&replica, &stored.ca));
    assert_eq!(cluster.get("secret ca").unwrap(), before);

    kubectl(&cluster, "delete secret ca");
    wait_for("a new CA", || Ok(ca(&cluster))).unwrap();
    let data = cluster.get("secret ca").unwrap()["data"].clone();
    let keys: Vec<_> = data.as_object().unwrap().keys().collect();
    assert_eq!(keys, ["bridge.crt", "ca.crt", "ca.key", "previous.crt"]);
    assert_eq!(decode(&data["previous.crt"]).unwrap(), stored.ca);
}

#[test]
fn leaves_are_renewed_while_the_api_server_is_away() {
    let mut cluster = ControlPlane::start().unwrap();
    let replica = ready_replica(&cluster, &["--leaf-lifetime=15s"]);
    let ca = ca(&cluster).unwrap();
    cluster.kill_api_server();
    let leaves = || replica.process.log().matches("issued a serving certificate").count();
    let before = leaves();
    wait_until("a new leaf", || Ok(leaves() > before)).unwrap();
    assert!(is_trusted(&replica, &ca));
    assert_eq!(replica.lifecycle.get("/readyz").unwrap().status, 200);
}
