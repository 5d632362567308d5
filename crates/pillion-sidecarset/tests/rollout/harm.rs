//! A rollout takes nothing down that will not come back, and says what it waits for.

use std::sync::Arc;

use pillion_sidecarset::rollout::{Admission, DisruptionBudget};
use pillion_sidecarset::set::Command;
use serde_json::{Value, json};

use crate::cluster::*;

fn evicting(pods: usize) -> Cluster {
    let mut spec = spec("side", "side:1");
    spec["updateStrategy"] = json!({"recreate": "Evict"});
    Cluster::with(spec, pods)
}

fn change_args(cluster: &mut Cluster, argument: &str) {
    cluster.edit(|spec| spec["containers"][0]["args"] = json!([argument]));
}

fn problems(cluster: &Cluster) -> String {
    json!(cluster.status("side").problems).to_string()
}

#[test]
fn a_jobs_running_sidecar_is_left_alone_and_the_rollout_ends() {
    for policy in ["OnFailure", "Never"] {
        let mut cluster = Cluster::with(spec("side", "side:1"), 1);
        cluster.create("job", &json!({"spec": {"restartPolicy": policy}}));
        cluster.settle();
        cluster.set_image("side:2");
        assert_eq!(cluster.images("side"), ["side:2", "side:1"]);
        assert_holds(&cluster.condition("Progressing"), "Held: 1 of 2 pods");
        assert_holds(&cluster.condition("Progressing"), "1 pod will run to completion");
        cluster.pods.remove("job");
        cluster.settle();
        assert_eq!(cluster.reason(), "Complete");
    }
}

#[test]
fn a_jobs_sidecar_that_cannot_start_is_repaired() {
    let mut cluster = Cluster::with(spec("side", "unpullable:1"), 0);
    cluster.create("job", &json!({"spec": {"restartPolicy": "Never"}}));
    cluster.settle();
    cluster.set_image("side:2");
    assert_eq!((cluster.images("side"), cluster.down()), (vec!["side:2".into()], 0));
}

#[test]
fn a_container_whose_own_rules_make_a_restart_harmful_is_not_restarted() {
    let rule = |action: &str| json!([{"action": action, "exitCodes": {"operator": "NotIn", "values": [0]}}]);
    for (fields, is_upgraded) in [
        (json!({"restartPolicy": "Always"}), true),
        (json!({"restartPolicy": "Always", "restartPolicyRules": rule("Restart")}), true),
        (json!({"restartPolicy": "Never"}), false),
        (json!({"restartPolicy": "OnFailure"}), false),
        (
            json!({"restartPolicy": "Always", "restartPolicyRules": rule("RestartAllContainers")}),
            false,
        ),
    ] {
        let mut spec = spec("side", "side:1");
        json_patch::merge(&mut spec["containers"][0], &fields);
        let mut cluster = Cluster::with(spec, 1);
        cluster.set_image("side:2");
        assert_eq!(
            cluster.reason(),
            if is_upgraded { "Complete" } else { "RecreationNeeded" },
            "{fields}"
        );
        assert_eq!(problems(&cluster).contains("restartPolicy"), !is_upgraded);
    }
}

#[test]
fn a_pod_whose_replacement_would_be_refused_stays_until_that_changes() {
    let mut cluster = evicting(2);
    cluster.admission = Admission::Refuses("ResourceQuota compute is full".into());
    change_args(&mut cluster, "new");
    assert_eq!((cluster.disrupted().len(), cluster.reason()), (0, "RecreationNeeded"));
    assert_holds(
        &problems(&cluster),
        "its replacement would be refused: ResourceQuota compute is full",
    );
    cluster.admission = Admission::Admits;
    cluster.settle();
    assert_eq!((cluster.disrupted().len(), cluster.reason()), (2, "Complete"));
}

#[test]
fn replacements_that_take_more_quota_come_one_at_a_time() {
    for (admission, evicted) in [(Admission::TakesQuota, 1), (Admission::Admits, 3)] {
        let mut cluster = evicting(3);
        cluster.edit(|spec| spec["updateStrategy"]["maxUnavailable"] = 3.into());
        (cluster.admission, cluster.replaces_evicted_pods) = (admission, false);
        cluster.replicas = Some(3);
        change_args(&mut cluster, "new");
        assert_eq!(cluster.disrupted().len(), evicted);

        cluster.replaces_evicted_pods = true;
        for number in 0..evicted {
            cluster.create(&format!("new-{number}"), &json!({}));
        }
        cluster.settle();
        assert_eq!((cluster.disrupted().len(), cluster.reason()), (3, "Complete"));
    }
}

#[test]
fn a_replacement_that_is_ready_only_for_moments_ends_no_trial() {
    let mut cluster = evicting(2);
    cluster.failing.insert("0+".into(), "app".into());
    cluster.failing.insert("1+".into(), "app".into());
    cluster.change("side", |spec| spec["containers"][0]["args"] = json!(["new"]));
    for _ in 0..5 {
        cluster.run(10);
        let failing = std::mem::take(&mut cluster.failing);
        cluster.run(3);
        cluster.failing = failing;
    }
    assert_eq!(cluster.disrupted().len(), 1);
    cluster.failing.clear();
    cluster.settle();
    assert_eq!((cluster.disrupted().len(), cluster.reason()), (2, "Complete"));
}

#[test]
fn a_pod_under_two_disruption_budgets_is_named_and_the_others_go_on() {
    let mut cluster = evicting(2);
    cluster.create("twice", &json!({"metadata": {"labels": {"twice": "yes"}}}));
    for (name, selector) in [("all", json!({})), ("some", json!({"matchLabels": {"twice": "yes"}}))]
    {
        let status = json!({"disruptionsAllowed": 1, "expectedPods": 3, "desiredHealthy": 2, "currentHealthy": 3});
        let budget = json!({"metadata": {"name": name, "namespace": "shop"}, "spec": {"selector": selector}, "status": status});
        let budget = DisruptionBudget::new(&serde_json::from_value(budget).unwrap());
        cluster.budgets.push(Arc::new(budget.unwrap()));
    }
    cluster.settle();
    change_args(&mut cluster, "new");
    assert_eq!((cluster.disrupted(), cluster.reason()), (vec!["0", "1"], "RecreationNeeded"));
    assert_holds(&problems(&cluster), "more than one PodDisruptionBudget");
}

#[test]
fn a_rollout_is_never_complete_while_an_evicted_pod_lacks_its_replacement() {
    let mut cluster = evicting(1);
    (cluster.replaces_evicted_pods, cluster.replicas) = (false, Some(1));
    change_args(&mut cluster, "first");
    cluster.command("side", Command::Resume);
    cluster.settle();
    assert_holds(&cluster.condition("Progressing"), "replacement in ReplicaSet shop/shop");
    change_args(&mut cluster, "second");
    assert_holds(&cluster.condition("Progressing"), "replacement in ReplicaSet shop/shop");
    cluster.create("new", &json!({}));
    cluster.settle();
    assert_eq!(cluster.reason(), "Complete");
}

#[test]
fn a_set_that_is_made_anew_still_has_its_way_back() {
    for seconds in [1, 120] {
        let mut cluster = Cluster::with(spec("side", "side:1"), 3);
        cluster.apply("side", spec("side", "unpullable:1"));
        cluster.run(seconds);
        cluster.delete_set_alone("side");
        cluster.run(5);
        cluster.apply("side", spec("side", "unpullable:1"));
        cluster.settle();
        cluster.create("new", &json!({}));
        assert_eq!(
            (cluster.images("side"), cluster.reason()),
            (vec!["side:1".into(); 4], "RolledBack")
        );
    }
}

#[test]
fn a_deleted_sets_history_serves_no_other_set_of_its_name() {
    let mut cluster = Cluster::with(spec("side", "side:1"), 0);
    cluster.delete_set_alone("side");
    cluster.apply("side", spec("side", "side 2"));
    cluster.settle();
    cluster.create("0", &json!({}));
    assert_eq!(cluster.images("side"), [""; 0]);
    cluster.set_image("side:3");
    assert_eq!(cluster.status("side").fallback_revision, "");
}

#[test]
fn a_retag_waits_once_at_most() {
    for (reports_generations, seconds) in [(true, 30), (false, 65)] {
        let mut cluster = Cluster::new();
        cluster.reports_generations = reports_generations;
        cluster.apply("side", spec("side", "side:1"));
        (0..10).for_each(|name| cluster.create(&name.to_string(), &Value::Null));
        cluster.settle();
        cluster.change("side", |spec| spec["containers"][0]["image"] = json!("side:1-retagged"));
        for _ in 0..seconds {
            cluster.run(1);
            assert!(cluster.down() <= 1);
        }
        assert_eq!(cluster.reason(), "Complete", "{reports_generations}");
    }
}

#[test]
fn a_native_sidecar_that_is_still_in_its_startup_probe_is_not_taken_for_the_new_image() {
    let container = json!({"name": "side", "image": "unready:1", "restartPolicy": "Always"});
    let selector = json!({"matchLabels": {"app": "shop"}});
    let mut cluster =
        Cluster::with(json!({"selector": selector, "initContainers": [container]}), 1);
    // This kubelet goes on running the old image, which is not ready.
    cluster.failing.insert("0".into(), "side".into());
    cluster.edit(|spec| spec["initContainers"][0]["image"] = json!("ignored:1"));
    assert_holds(&problems(&cluster), "still runs the old image");
    assert_holds(&problems(&cluster), "startup probe");
}

#[test]
fn a_first_revision_that_is_ready_in_no_pod_is_not_complete() {
    let unschedulable = json!({"spec": {"nodeName": null}, "status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}});
    for (image, pod, detail) in [
        ("unready:1", json!({}), "shop/a"),
        ("side:1", unschedulable, "shop/a, which fits on no node"),
    ] {
        let mut cluster = Cluster::with(spec("side", image), 0);
        cluster.create("a", &pod);
        for (seconds, reason) in [(5, "Upgrading"), (600, "Failed")] {
            cluster.run(seconds);
            assert_eq!(cluster.reason(), reason);
            assert_holds(&cluster.condition("Progressing"), detail);
        }
    }
    let mut cluster = Cluster::with(spec("side", "side:1"), 0);
    cluster.failing.insert("a".into(), "app".into());
    cluster.create("a", &json!({}));
    cluster.run(5);
    assert_eq!(cluster.reason(), "Complete");
}
