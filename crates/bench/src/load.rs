//! Posts one body again and again over kept-alive connections, as an API server does.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::Method;
use testkit::Usage;
use tokio::task::JoinSet;

use crate::contender::Peer;

pub(crate) const CONNECTIONS: usize = 16;
pub(crate) const ROUND: Duration = Duration::from_secs(2);

pub(crate) struct Round {
    pub(crate) cpu_micros: f64,
    pub(crate) per_second: f64,
    pub(crate) p99_millis: f64,
    pub(crate) slowest_millis: f64,
}

pub(crate) async fn round(peer: &Peer, body: &Bytes, connections: usize) -> Result<Round> {
    let mut open = Vec::new();
    for _ in 0..connections {
        open.push(peer.client.connect().await?);
    }
    let (before, began, mut tasks) = (Usage::of(peer.id)?, Instant::now(), JoinSet::new());
    for mut connection in open {
        let (peer, body) = (peer.clone(), body.clone());
        tasks.spawn(async move {
            let mut latencies = Vec::new();
            while began.elapsed() < ROUND {
                let request = peer.client.request(
                    Method::POST,
                    &peer.path,
                    "application/json",
                    body.clone(),
                )?;
                let sent = Instant::now();
                let response = connection.send(request).await?;
                ensure!(response.status() == 200, "a review got {}", response.status());
                response.into_body().collect().await?;
                latencies.push(sent.elapsed());
            }
            Ok(latencies)
        });
    }
    let mut latencies = tasks.join_all().await.into_iter().collect::<Result<Vec<_>>>()?.concat();
    let (cpu, count) = (Usage::of(peer.id)?.cpu.saturating_sub(before.cpu), latencies.len());
    latencies.sort();
    Ok(Round {
        cpu_micros: cpu.as_secs_f64() * 1e6 / count as f64,
        per_second: count as f64 / began.elapsed().as_secs_f64(),
        p99_millis: latencies[count * 99 / 100].as_secs_f64() * 1e3,
        slowest_millis: latencies[count - 1].as_secs_f64() * 1e3,
    })
}

/// Each contender's rounds. They take turns, because a machine's speed drifts.
pub(crate) fn in_turns(contenders: &[(&Peer, Bytes)], rounds: u16) -> Result<Vec<Vec<Round>>> {
    let mut all: Vec<_> = contenders.iter().map(|_| Vec::new()).collect();
    for _ in 0..rounds {
        for ((peer, body), own) in contenders.iter().zip(&mut all) {
            own.push(crate::block_on(round(peer, body, CONNECTIONS))?);
        }
    }
    Ok(all)
}

/// The median of the ratios of CPU time, each within one turn.
pub(crate) fn ratio(rounds: &[Round], base: &[Round]) -> f64 {
    crate::median(rounds.iter().zip(base).map(|(own, base)| own.cpu_micros / base.cpu_micros))
}
