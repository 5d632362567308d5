//! Ordinary reviews, while others are oversized, deeply nested or never finished.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use testkit::Usage;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::sleep;

use crate::contender::{Contender, Peer};
use crate::load::round;
use crate::{Flags, block_on, median, samples, table};

/// Each sender starts again this long after it is refused, so that it leaves the others a core.
const PAUSE: Duration = Duration::from_millis(250);

/// How many connections send what, and the length that they announce.
struct Flood(&'static str, usize, Bytes, usize);

pub(crate) fn run(flags: &Flags) -> Result<()> {
    let spaces = Bytes::from(vec![b' '; 15 << 20]);
    let floods = [
        Flood("Nothing", 0, Bytes::new(), 0),
        Flood("8 bodies that announce 1 GiB", 8, spaces.slice(..1 << 20), 1 << 30),
        Flood("8 bodies nested a million deep", 8, vec![b'['; 1 << 20].into(), 1 << 20),
        Flood("500 bodies that stall after 1 KiB", 500, spaces.slice(..1 << 10), 1 << 20),
        Flood("32 bodies that stall after 15 MiB", 32, spaces, 16 << 20),
    ];
    table(&["Beside one connection of ordinary reviews", "Their p99", "Peak memory"]);
    for flood in floods {
        let (name, pillion) = (flood.0, Contender::pillion(flags, "Pillion", samples::LOGGER)?);
        let is_over = &AtomicBool::new(false);
        let rounds = thread::scope(|scope| {
            scope.spawn(|| block_on(send(&pillion.peer, flood, is_over)));
            let rounds = (0..flags.rounds)
                .map(|_| block_on(round(&pillion.peer, &samples::REVIEW.into(), 1)));
            let rounds = rounds.collect::<Result<Vec<_>>>();
            is_over.store(true, Ordering::SeqCst);
            rounds
        })?;
        let p99 = median(rounds.iter().map(|it| it.p99_millis));
        println!("| {name} | {p99:.2} ms | {:.0} MiB |", Usage::of(pillion.peer.id)?.peak_mib);
    }
    Ok(())
}

async fn send(
    peer: &Peer,
    Flood(_, connections, body, length): Flood,
    is_over: &AtomicBool,
) -> Result<()> {
    let head = format!(
        "POST /mutate HTTP/1.1\r\ncontent-type: application/json\r\ncontent-length: {length}\r\n\r\n"
    );
    let request = Arc::new((peer.client.clone(), head, body));
    for _ in 0..connections {
        let request = Arc::clone(&request);
        tokio::spawn(async move {
            let (client, head, body) = &*request;
            while let Ok(mut stream) = client.stream().await {
                let exchange = async {
                    stream.write_all(head.as_bytes()).await?;
                    stream.write_all(body).await?;
                    stream.read_u8().await
                };
                // The server may answer, or close the connection.
                drop(exchange.await);
                sleep(PAUSE).await;
            }
        });
    }
    while !is_over.load(Ordering::SeqCst) {
        sleep(PAUSE).await;
    }
    Ok(())
}
