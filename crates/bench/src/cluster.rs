//! The leader's memory, its planning and its writes, with a real API server.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::Method;
use hyper::header::AUTHORIZATION;
use serde_json::{Value, json};
use testkit::{ControlPlane, Output, Server, ServerBuilder, Usage, wait_until};
use tokio::task::JoinSet;

use crate::proxy::{ADDRESS, OWN, Proxy, SHARED};
use crate::{Flags, block_on, median, samples, table};

const UPGRADED_PODS: usize = 200;
const REAL_PODS: usize = 10_000;
const SYNTHETIC_PODS: usize = 150_000;
const SENDERS: usize = 8;
/// Longer than any controller rests.
const AT_REST: Duration = Duration::from_secs(65);
const EVENTS: u32 = 50;
/// Longer than the planner and the pod monitor wait for more changes.
const BETWEEN_EVENTS: Duration = Duration::from_millis(200);

pub(crate) fn with_crd(flags: &Flags) -> Result<ControlPlane> {
    let mut cluster = ControlPlane::start()?;
    cluster.use_watch_cache()?;
    let crd = Output::of(Command::new(&flags.pillion).arg("crds"), b"")?.text()?;
    cluster.kubectl(&["create", "--filename=-"], crd)?.text()?;
    cluster.wait_for_crd("sidecarsets.pillion.dev")?;
    Ok(cluster)
}

pub(crate) fn run(flags: &Flags) -> Result<()> {
    let cluster = &with_crd(flags)?;
    cluster.apply(&set(1, &json!("10%")))?;
    table(&["With a real API server", "Result"]);
    writes(flags, cluster)?;
    real_pods(flags, cluster)?;
    synthetic_pods(flags, cluster)
}

fn set(tag: u8, max_unavailable: &Value) -> Value {
    let mut set = samples::set("logger", "shop");
    set["spec"]["containers"][0]["image"] = json!(format!("example.test/logger:{tag}"));
    set["spec"]["updateStrategy"]["maxUnavailable"] = max_unavailable.clone();
    set
}

pub(crate) fn start(flags: &Flags, kubeconfig: &Path) -> Result<Server> {
    let server = ServerBuilder::new(&flags.pillion)?
        .args([Path::new("--kubeconfig"), kubeconfig])
        .start()?;
    server.wait_until_ready()?;
    Ok(server)
}

fn start_behind(flags: &Flags, cluster: &ControlPlane, proxy: &Proxy) -> Result<Server> {
    let direct = fs::read_to_string(cluster.kubeconfig())?;
    let path = cluster.path("proxy.kubeconfig");
    fs::write(
        &path,
        direct.replace(
            &format!("https://{}", cluster.address()),
            &format!("http://{}", proxy.address),
        ),
    )?;
    start(flags, &path)
}

fn wait_for_pods(server: &Server, state: &str, count: usize) -> Result<()> {
    let series = format!(r#"pillion_sidecarset_pods{{sidecarset="logger",state="{state}"}}"#);
    wait_until(&format!("{count} {state} pods"), || {
        Ok(server.metric(&series)? == Some(count as u64))
    })
}

fn create_pods(cluster: &ControlPlane, count: usize) -> Result<()> {
    let write = (Method::POST, "/api/v1/namespaces/default/pods".to_owned(), samples::pod()?);
    send_all(cluster, &vec![write; count])
}

/// Sends writes as fast as the API server takes them. Each is a method, a path and a body.
pub(crate) fn send_all(cluster: &ControlPlane, writes: &[(Method, String, Value)]) -> Result<()> {
    let (client, token) = cluster.client();
    block_on(async {
        let mut senders = JoinSet::new();
        for sender in 0..SENDERS {
            let mut requests = Vec::new();
            for (method, path, body) in writes.iter().skip(sender).step_by(SENDERS) {
                let media_type = if method == Method::PATCH {
                    "application/merge-patch+json"
                } else {
                    "application/json"
                };
                let mut request = client.request(
                    method.clone(),
                    path,
                    media_type,
                    Bytes::from(body.to_string()),
                )?;
                request.headers_mut().insert(AUTHORIZATION, format!("Bearer {token}").parse()?);
                requests.push(request);
            }
            let mut connection = client.connect().await?;
            senders.spawn(async move {
                for request in requests {
                    let (head, body) = connection.send(request).await?.into_parts();
                    let body = body.collect().await?.to_bytes();
                    ensure!(head.status.is_success(), "{}", String::from_utf8_lossy(&body));
                }
                Ok(())
            });
        }
        senders.join_all().await.into_iter().collect()
    })
}

fn writes(flags: &Flags, cluster: &ControlPlane) -> Result<()> {
    let proxy = Proxy::start(cluster.client(), None)?;
    let server = start_behind(flags, cluster, &proxy)?;
    let taken = || {
        let writes: Vec<_> = proxy
            .take_writes()
            .iter()
            .map(|(resource, count)| format!("{count} to {resource}"))
            .collect();
        if writes.is_empty() { "None".to_owned() } else { writes.join(", ") }
    };
    cluster.register(&server, "v1")?;
    create_pods(cluster, UPGRADED_PODS)?;
    wait_for_pods(&server, "updated", UPGRADED_PODS)?;
    taken();
    cluster.apply(&set(2, &json!("10%")))?;
    let upgraded = || cluster.run("get pods -o jsonpath={.items[*].spec.containers[0].image}");
    wait_until("the rollout", || Ok(upgraded()?.matches("logger:2").count() == UPGRADED_PODS))?;
    wait_for_pods(&server, "updated", UPGRADED_PODS)?;
    sleep(AT_REST / 10);
    println!("| Writes to upgrade {UPGRADED_PODS} pods | {} |", taken());
    sleep(AT_REST);
    println!("| Writes in {} s at rest | {} |", AT_REST.as_secs(), taken());
    Ok(())
}

fn real_pods(flags: &Flags, cluster: &ControlPlane) -> Result<()> {
    let report = |server: &Server, when| {
        wait_for_pods(server, "updated", REAL_PODS)?;
        let Usage { resident_mib, peak_mib, .. } = Usage::of(server.process.id())?;
        println!(
            "| Memory with {REAL_PODS} injected pods, {when} | {resident_mib:.1} MiB; at most {peak_mib:.1} |"
        );
        anyhow::Ok(())
    };
    let server = start(flags, &cluster.kubeconfig())?;
    cluster.register(&server, "v1")?;
    create_pods(cluster, REAL_PODS - UPGRADED_PODS)?;
    report(&server, "after admitting them")?;
    drop(server);
    report(&start(flags, &cluster.kubeconfig())?, "after a restart")
}

/// A stored pod, as one of a Deployment of 100 in a namespace of its own, running and ready.
fn synthetic_pod(cluster: &ControlPlane) -> Result<Value> {
    let mut pod: Value = serde_json::from_str(&cluster.run("get --raw /api/v1/pods?limit=1")?)?;
    let mut pod = pod["items"][0].take();
    let uid = |number| format!("{number}-34e7-44af-a51c-ca3ce3f90312");
    let (metadata, owner) = (&mut pod["metadata"], format!("shop-8b659{SHARED}"));
    metadata["name"] = json!(format!("{owner}-{OWN}"));
    metadata["namespace"] = json!(format!("team-{SHARED}"));
    metadata["uid"] = json!(uid(format!("aa{OWN}")));
    metadata["labels"]["pod-template-hash"] = json!(format!("8b659{SHARED}"));
    metadata["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner, "uid": uid(format!("bbbb{SHARED}")), "controller": true}]);
    let since = metadata["creationTimestamp"].clone();
    let status = |container: &Value| {
        let (id, state) = (
            format!("containerd://{OWN}{}", "0".repeat(58)),
            json!({"running": {"startedAt": since}}),
        );
        json!({"name": container["name"], "image": container["image"], "imageID": id, "containerID": id, "ready": true, "state": state})
    };
    let statuses: Value =
        pod["spec"]["containers"].as_array().context("no pod")?.iter().map(status).collect();
    let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": since});
    pod["status"] =
        json!({"phase": "Running", "conditions": [ready], "containerStatuses": statuses});
    pod["status"]["podIPs"] = json!([{"ip": ADDRESS}]);
    pod["spec"]["nodeName"] = json!(format!("node-{SHARED}"));
    Ok(pod)
}

fn synthetic_pods(flags: &Flags, cluster: &ControlPlane) -> Result<()> {
    let proxy = Proxy::start(cluster.client(), Some((&synthetic_pod(cluster)?, SYNTHETIC_PODS)))?;
    let server = start_behind(flags, cluster, &proxy)?;
    wait_until("the second list", || Ok(proxy.has_relisted()))?;
    wait_for_pods(&server, "updated", SYNTHETIC_PODS)?;
    let per_event = || {
        // The pod monitor's look at all pods, once a minute, is in one sample at most.
        let mut costs = Vec::new();
        for _ in 0..EVENTS {
            let before = Usage::of(server.process.id())?.cpu;
            proxy.change_a_pod();
            sleep(BETWEEN_EVENTS);
            costs.push(
                Usage::of(server.process.id())?.cpu.saturating_sub(before).as_secs_f64() * 1000.0,
            );
        }
        anyhow::Ok(median(costs))
    };
    let at_rest = per_event()?;
    let plans = server.metric("pillion_rollout_planning_seconds_count")?;
    ensure!(plans >= Some(EVENTS.into()), "only {plans:?} plans followed the events");
    // The API server has none of these pods, so the first ten keep the budget full for a minute.
    cluster.apply(&set(3, &json!(10)))?;
    wait_for_pods(&server, "ready", SYNTHETIC_PODS - 10)?;
    let (in_rollout, Usage { resident_mib, peak_mib, .. }) =
        (per_event()?, Usage::of(server.process.id())?);
    println!(
        "| Memory with {SYNTHETIC_PODS} synthetic pods, listed twice | {resident_mib:.0} MiB; at most {peak_mib:.0} |"
    );
    println!(
        "| The server's CPU after one pod's event | {at_rest:.1} ms; {in_rollout:.1} ms while all await an upgrade |"
    );
    Ok(())
}
