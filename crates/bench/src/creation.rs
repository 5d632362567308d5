//! What a user waits for: the API server's whole answer to the creation of a pod.

use std::fs;
use std::time::Instant;

use anyhow::{Result, ensure};
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::Method;
use hyper::header::AUTHORIZATION;
use serde_json::json;
use testkit::{ControlPlane, ServerBuilder, wait_until};

use crate::{Flags, block_on, samples, table};

const PODS: usize = 1500;
const PATH: &str = "/api/v1/namespaces/default/pods?dryRun=All";

pub(crate) fn run(flags: &Flags) -> Result<()> {
    let (cluster, server) = (ControlPlane::start()?, ServerBuilder::new(&flags.pillion)?);
    fs::write(server.home().join("conf/logger.yaml"), samples::LOGGER)?;
    let server = server.start()?;
    cluster.register(&server, "v1")?;
    let selector = json!([{"op": "add", "path": "/webhooks/0/objectSelector", "value": {"matchLabels": {"webhook": "on"}}}]);
    cluster
        .run(&format!("patch mutatingwebhookconfiguration pillion --type=json -p {selector}"))?;
    let pod = |webhook: &str, request: &str| {
        let mut pod = samples::pod()?;
        pod["metadata"]["labels"]["webhook"] = webhook.into();
        pod["metadata"]["annotations"]["injector.tumblr.com/request"] = request.into();
        anyhow::Ok(pod)
    };
    let kinds = [
        ("No webhook", pod("off", "logger")?),
        ("Pillion adds nothing", pod("on", "")?),
        ("Pillion adds a sidecar", pod("on", "logger")?),
    ];
    wait_until("the selector", || Ok(!cluster.dry_run(&kinds[0].1)?.text()?.contains("logger:")))?;

    let (client, token) = cluster.client();
    let mut times = [const { Vec::new() }; 3];
    block_on(async {
        let mut connection = client.connect().await?;
        for (place, (_, pod)) in kinds.iter().enumerate().cycle().take(PODS * kinds.len()) {
            let mut request = client.request(
                Method::POST,
                PATH,
                "application/json",
                Bytes::from(pod.to_string()),
            )?;
            request.headers_mut().insert(AUTHORIZATION, format!("Bearer {token}").parse()?);
            let began = Instant::now();
            let (head, body) = connection.send(request).await?.into_parts();
            let body = body.collect().await?.to_bytes();
            times[place].push(began.elapsed().as_secs_f64() * 1000.0);
            let body = String::from_utf8_lossy(&body);
            ensure!(head.status.is_success() && body.contains("logger:") == (place == 2), "{body}");
        }
        Ok(())
    })?;
    table(&["A pod's creation", "Median", "p99"]);
    for ((name, _), mut times) in kinds.iter().zip(times) {
        times.sort_by(f64::total_cmp);
        println!("| {name} | {:.1} ms | {:.1} ms |", times[PODS / 2], times[PODS * 99 / 100]);
    }
    Ok(())
}
