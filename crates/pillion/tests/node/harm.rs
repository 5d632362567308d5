//! Rollouts that must take nothing down for good, and must not be slower than they need to be.

use std::time::Instant;

use serde_json::{Value, json};
use testkit::wait_until;

use crate::cluster::*;
use crate::fleet::image;
use crate::manual;
use crate::support::{assert_holds, deployment, sidecar_set};

#[test]
fn ten_pods_take_a_retag_and_a_set_that_is_made_anew_keeps_its_way_back() {
    let set = |tag: &str| sidecar_set("side", &image(tag), &json!({}));
    let cluster = Cluster::start();
    cluster.install(&json!({}));
    wait_until("the set", || Ok(cluster.apply(&set("2")).is_ok())).unwrap();
    cluster.rollout("status side --timeout=2m").text().unwrap();
    // The usual grace period of 30 s is what a retag used to wait for in each pod.
    let pod = json!({"metadata": {}, "spec": {"containers": [{"name": "app", "image": APP}]}});
    cluster.apply(&deployment("shop", &pod, 10)).unwrap();
    cluster
        .run("wait sidecarset/side --for=jsonpath={.status.updatedReadyPods}=10 --timeout=2m")
        .unwrap();
    cluster.shell(&format!("ctr images tag {} {}", image("2"), image("stable")));
    let began = Instant::now();
    assert_holds(&cluster.roll_out(&set("stable")), "Complete: 10 of 10 pods");
    println!("ten pods took a retag in {:.1?}", began.elapsed());
    assert_eq!(cluster.statuses("side", "restartCount"), vec![json!(1); 10]);

    assert_holds(&cluster.roll_out(&set("absent")), "RolledBack");
    cluster.run("delete sidecarset side --cascade=foreground").unwrap();
    assert_holds(&cluster.roll_out(&set("absent")), "RolledBack");
    let mut new_pod = unannotated("default");
    new_pod["metadata"]["labels"] = json!({"app": "shop"});
    cluster.wait_for_images(&new_pod, &[&image("stable"), APP]);

    // The manual's way with kubectl alone gives new pods the fallback too.
    let mut held = set("3");
    held["spec"]["updateStrategy"] = json!({"partition": 10});
    assert_holds(&cluster.roll_out(&held), "Held");
    cluster.wait_for_images(&new_pod, &[&image("3"), APP]);
    cluster.shell(&manual::commands("emergency", "Stop a rollout").replace("NAME", "side"));
    cluster.wait_for_images(&new_pod, &[&image("stable"), APP]);
}

#[test]
fn no_pod_is_evicted_into_a_full_quota_and_a_deleted_namespace_owes_no_replacement() {
    let set = |memory: &str| {
        // A replacement in `preview` never turns ready, so the rollout waits there.
        let probe = json!({"exec": {"command": ["sh", "-c", format!("[ {memory} = 32Mi ] || [ -z \"$PREVIEW\" ]")]}, "periodSeconds": 1});
        let transfer = json!([{"sourceContainerName": "app", "envName": "PREVIEW"}]);
        let container = json!({"name": "side", "image": image("1"), "resources": {"limits": {"memory": memory}}, "readinessProbe": probe, "transferEnv": transfer});
        sidecar_set(
            "side",
            "",
            &json!({"containers": [container], "updateStrategy": {"recreate": "Evict"}}),
        )
    };
    let cluster = Cluster::start();
    cluster.install(&json!({}));
    wait_until("the set", || Ok(cluster.apply(&set("32Mi")).is_ok())).unwrap();
    cluster.rollout("status side --timeout=2m").text().unwrap();
    for (count, (namespace, preview)) in (1..).zip([("shop", ""), ("preview", "yes")]) {
        cluster.add_namespace(namespace, &json!({}));
        let env = json!([{"name": "PREVIEW", "value": preview}]);
        let app = json!({"name": "app", "image": APP, "env": env, "resources": {"limits": {"memory": "64Mi"}}});
        let mut workload = deployment(
            "shop",
            &json!({"spec": {"terminationGracePeriodSeconds": 1, "containers": [app]}}),
            1,
        );
        workload["metadata"]["namespace"] = namespace.into();
        cluster.apply(&workload).unwrap();
        cluster.run(&format!("wait sidecarset/side --for=jsonpath={{.status.updatedReadyPods}}={count} --timeout=2m")).unwrap();
    }
    cluster.run("create quota compute -n shop --hard=limits.memory=128Mi").unwrap();
    cluster
        .run("wait quota/compute -n shop --for=jsonpath={.status.used.limits\\.memory}=96Mi")
        .unwrap();
    let pods = |namespace: &str| cluster.run(&format!("get pods -n {namespace} -o name")).unwrap();
    let (shop, preview) = (pods("shop"), pods("preview"));

    cluster.apply(&set("256Mi")).unwrap();
    wait_until("the eviction", || Ok(!pods("preview").contains(&preview))).unwrap();
    cluster.run("delete namespace preview --wait=false").unwrap();
    let status = cluster.rollout("status side --timeout=2m");
    assert_holds(&status.stdout, "RecreationNeeded: 0 of 1 pod");
    assert_holds(&status.stderr, "its replacement would be refused");
    assert_holds(&status.stderr, "compute");
    assert_eq!((status.code, pods("shop")), (Some(1), shop));

    // It fits once the old pod has gone.
    assert_holds(&cluster.roll_out(&set("60Mi")), "Complete: 1 of 1 pod");

    let mut by_hand = set("100Mi");
    by_hand["spec"]["updateStrategy"]["recreate"] = "Never".into();
    restart_stops_when_its_replacements_have_filled_the_quota(&cluster, &by_hand);
}

/// Each pod grows from 124Mi to 164Mi. They lose a default class too, which stops none.
fn restart_stops_when_its_replacements_have_filled_the_quota(cluster: &Cluster, set: &Value) {
    cluster.add_namespace("queue", &json!({}));
    cluster.run("create priorityclass usual --value=1 --global-default").unwrap();
    wait_until("the default class", || {
        Ok(cluster.admitted(&unannotated("queue"))?["spec"]["priorityClassName"] == "usual")
    })
    .unwrap();
    let app = json!({"name": "app", "image": APP, "resources": {"limits": {"memory": "64Mi"}}});
    let mut workload = deployment("shop", &json!({"spec": {"containers": [app]}}), 2);
    (workload["kind"], workload["metadata"]["namespace"]) = ("StatefulSet".into(), "queue".into());
    cluster.apply(&workload).unwrap();
    cluster
        .run("wait sidecarset/side --for=jsonpath={.status.updatedReadyPods}=3 --timeout=2m")
        .unwrap();
    cluster.run("delete priorityclass usual").unwrap();
    cluster.run("create quota compute -n queue --hard=limits.memory=300Mi").unwrap();
    cluster
        .run("wait quota/compute -n queue --for=jsonpath={.status.used.limits\\.memory}=248Mi")
        .unwrap();
    assert_holds(&cluster.roll_out(set), "RecreationNeeded");

    let restart = cluster.pillion("restart -n queue");
    assert_holds(&restart.stderr, "stays, because its replacement would be refused: ResourceQuota");
    let limits = "-o jsonpath={.items[*].spec.containers[0].resources.limits.memory}";
    let limits = cluster.run(&format!("get pods -n queue {limits}")).unwrap();
    assert_eq!((limits.matches("100Mi").count(), limits.matches("60Mi").count()), (1, 1));
    assert_eq!(restart.code, Some(1));

    cluster.run("delete sidecarset side").unwrap();
    wait_until("a plan that says what it removes", || {
        let plan = cluster.pillion("restart -n queue --dry-run").stdout;
        Ok(plan.contains("evict    to remove side:latest"))
    })
    .unwrap();
}

#[test]
fn a_sidecar_that_takes_the_applications_port_and_only_probes_it_is_rolled_back() {
    let serve = |port: u16| json!(["httpd", "-f", "-p", port.to_string()]);
    let set = |port: u16| {
        let probe = json!({"tcpSocket": {"port": port}, "periodSeconds": 1});
        let container = json!({"name": "side", "image": image("1"), "command": serve(port), "readinessProbe": probe});
        let spec = json!({"containers": [container], "updateStrategy": {"recreate": "Evict"}});
        sidecar_set("side", "", &spec)
    };
    let cluster = Cluster::start();
    cluster.install(&json!({"replicas": 1}));
    wait_until("the set", || Ok(cluster.apply(&set(9090)).is_ok())).unwrap();
    cluster.rollout("status side --timeout=2m").text().unwrap();
    // The application starts more slowly than the sidecar, and so loses the port.
    let command = json!([
        "sh",
        "-c",
        "until netstat -ltn | grep -q LISTEN; do sleep 0.1; done; exec httpd -f -p 8080"
    ]);
    let probe = json!({"tcpSocket": {"port": 8080}, "periodSeconds": 1});
    let app = json!({"name": "app", "image": APP, "command": command, "ports": [{"containerPort": 8080}], "readinessProbe": probe});
    let pod = json!({"spec": {"terminationGracePeriodSeconds": 1, "containers": [app]}});
    cluster.apply(&deployment("shop", &pod, 2)).unwrap();
    cluster.run("expose deployment shop --port=8080").unwrap();
    let wait_for_both =
        "wait sidecarset/side --for=jsonpath={.status.updatedReadyPods}=2 --timeout=2m";
    cluster.run(wait_for_both).unwrap();
    cluster.pillion("status").text().unwrap();

    cluster.apply(&set(8080)).unwrap();
    let clash = r#"container "side" is ready on port 8080, and container "app", which uses"#;
    let status = cluster.rollout("status side --timeout=3m").stdout;
    let last = status.lines().last().unwrap();
    assert_holds(last, "RolledBack: 2 of 2 pods");
    assert_holds(last, clash);
    cluster.run(wait_for_both).unwrap();

    // A first revision has no way back.
    let mut first = set(8080);
    first["metadata"]["name"] = "first".into();
    first["spec"]["selector"]["matchLabels"]["app"] = "cart".into();
    cluster.apply(&first).unwrap();
    let mut cart = unannotated("default");
    cart["metadata"]["labels"] = json!({"app": "cart"});
    cluster.wait_for_images(&cart, &[&image("1"), APP]);
    cluster.apply(&deployment("cart", &pod, 1)).unwrap();
    wait_until("a blocked pod and a failed set", || {
        let status = cluster.pillion("status").stdout;
        Ok(status.contains("has failed; move one of them") && status.contains("first   Failed"))
    })
    .unwrap();
    let name = cluster.run("get pods -l app=cart -o jsonpath={.items[0].metadata.name}").unwrap();
    let explain = format!("explain {name}");
    wait_until("its explanation", || Ok(cluster.pillion(&explain).stdout.contains(clash))).unwrap();
}
