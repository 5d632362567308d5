//! Ordinary reviews, while others are oversized, deeply nested or never finished.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::Bytes;
use testkit::{Client, Usage};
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
    table(&[
        "Beside one connection of ordinary reviews",
        "Their p99",
        "The slowest",
        "Peak memory",
        "The others get",
    ]);
    for flood in floods {
        let (name, pillion) = (flood.0, Contender::pillion(flags, "Pillion", samples::LOGGER)?);
        pillion.ensure_injects(&samples::REVIEW.into())?;
        let (is_over, answers) = (&AtomicBool::new(false), Answers::default());
        let rounds = thread::scope(|scope| {
            scope.spawn(|| block_on(send(&pillion.peer, flood, &answers, is_over)));
            let rounds = (0..flags.rounds)
                .map(|_| block_on(round(&pillion.peer, &samples::REVIEW.into(), 1)));
            let rounds = rounds.collect::<Result<Vec<_>>>();
            is_over.store(true, Ordering::SeqCst);
            rounds
        })?;
        let p99 = median(rounds.iter().map(|it| it.p99_millis));
        let slowest = median(rounds.iter().map(|it| it.slowest_millis));
        let answers = answers.lock().unwrap_or_else(PoisonError::into_inner);
        let answers = answers
            .iter()
            .map(|(status, waits)| format!("{status} in {:.0} ms", median(waits.iter().copied())));
        let (answers, peak) =
            (answers.collect::<Vec<_>>().join(", "), Usage::of(pillion.peer.id)?.peak_mib);
        println!("| {name} | {p99:.1} ms | {slowest:.0} ms | {peak:.0} MiB | {answers} |");
    }
    Ok(())
}

/// By status, the milliseconds from each connection's opening to its answer.
type Answers = Arc<Mutex<BTreeMap<String, Vec<f64>>>>;

async fn send(
    peer: &Peer,
    Flood(_, connections, body, length): Flood,
    answers: &Answers,
    is_over: &AtomicBool,
) -> Result<()> {
    let head = format!(
        "POST /mutate HTTP/1.1\r\ncontent-type: application/json\r\ncontent-length: {length}\r\n\r\n"
    );
    let request = Arc::new((peer.client.clone(), head, body));
    for _ in 0..connections {
        let (request, answers) = (Arc::clone(&request), Arc::clone(answers));
        tokio::spawn(async move {
            loop {
                let began = Instant::now();
                let status = exchange(&request).await.unwrap_or_else(|_| "a reset".to_owned());
                let millis = began.elapsed().as_secs_f64() * 1e3;
                answers
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .entry(status)
                    .or_default()
                    .push(millis);
                sleep(PAUSE).await;
            }
        });
    }
    while !is_over.load(Ordering::SeqCst) {
        sleep(PAUSE).await;
    }
    Ok(())
}

/// Gives the answer's status.
async fn exchange((client, head, body): &(Client, String, Bytes)) -> Result<String> {
    let (mut stream, mut line) = (client.stream().await?, *b"HTTP/1.1 200");
    stream.write_all(head.as_bytes()).await?;
    stream.write_all(body).await?;
    stream.flush().await?;
    stream.read_exact(&mut line).await?;
    Ok(String::from_utf8_lossy(&line[9..]).into_owned())
}
