//! Admission goes on while replicas and certificates change.

use std::time::Instant;

use serde_json::json;
use testkit::{wait_for, wait_until};

use crate::cluster::*;
use crate::stream::assert_undisturbed;

fn ca(cluster: &Cluster) -> Option<String> {
    cluster.secret("pillion-ca", "ca.crt")
}

#[test]
fn no_pod_fails_or_misses_its_sidecar_through_renewals_and_a_rolling_restart() {
    let cluster = Cluster::start();
    cluster
        .install(&json!({"certificates": {"self": {"caLifetime": "75s", "leafLifetime": "30s"}}}));
    cluster.add_namespace("shop", &json!({"annotations": {"pillion.dev/request": "logger"}}));
    // A fault refuses the first kind of pod, and lets the second start bare.
    let pods = [requesting("default", "logger"), unannotated("shop")];
    for pod in &pods {
        cluster.wait_for_images(pod, &[APP, LOGGER]);
    }
    let first_replicas = cluster.replicas("pillion");
    let leaves_issued = |replica: &str| {
        let log = cluster.run(&format!("logs -n pillion {replica} --since=10m")).unwrap();
        log.matches("issued a serving certificate").count()
    };

    assert_undisturbed(&cluster, &pods, || {
        let first_ca = ca(&cluster).unwrap();
        let renewal = r"--for=jsonpath={.data.previous\.crt} --timeout=2m";
        cluster.run(&format!("wait -n pillion secret/pillion-ca {renewal}")).unwrap();
        wait_until("the end of the old CA's overlap", || {
            Ok(cluster.bundles("pillion").iter().all(|bundle| !bundle.contains(&first_ca)))
        })
        .unwrap();
        for replica in &first_replicas {
            // One each at the start, at the CA's renewal and at the end of the overlap.
            assert!(leaves_issued(replica) > 3, "{replica} renewed no leaf for its own sake");
        }

        cluster.run("rollout restart -n pillion deployment/pillion").unwrap();
        cluster.run("rollout status -n pillion deployment/pillion --timeout=2m").unwrap();
        let old_pods = first_replicas.join(" pod/");
        cluster.run(&format!("wait -n pillion --for=delete --timeout=2m pod/{old_pods}")).unwrap();
    });
    assert_eq!(cluster.replicas("pillion").len(), 2);
}

#[test]
fn a_deleted_ca_and_a_wiped_bundle_are_repaired() {
    let cluster = Cluster::start();
    cluster.install(&json!({}));
    let (pod, replicas) = (requesting("default", "logger"), cluster.replicas("pillion"));
    cluster.wait_for_images(&pod, &[APP, LOGGER]);
    let wait_for_service = |after: &str, began: Instant| {
        wait_until("caBundle to hold the CA", || {
            let bundles = cluster.bundles("pillion");
            Ok(ca(&cluster).is_some_and(|ca| bundles.iter().all(|it| it.starts_with(&ca))))
        })
        .unwrap();
        cluster.wait_for_images(&pod, &[APP, LOGGER]);
        println!("service was seen {:.2?} after {after}", began.elapsed());
    };

    let first_ca = ca(&cluster).unwrap();
    assert_undisturbed(&cluster, std::slice::from_ref(&pod), || {
        let began = Instant::now();
        cluster.follow("certificates", "Replace the CA");
        assert_ne!(wait_for("a new CA", || Ok(ca(&cluster))).unwrap(), first_ca);
        wait_for_service("the Secret was deleted", began);
    });

    let wipe =
        |entry| json!({"op": "remove", "path": format!("/webhooks/{entry}/clientConfig/caBundle")});
    let (wipes, began) = (json!([wipe(0), wipe(1), wipe(2)]), Instant::now());
    cluster
        .run(&format!("patch mutatingwebhookconfiguration pillion --type=json -p {wipes}"))
        .unwrap();
    wait_for_service("caBundle was wiped", began);
    assert_eq!(cluster.replicas("pillion"), replicas);
}
