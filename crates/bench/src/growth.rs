//! Whether time and memory grow no faster than the input.

use std::fs;
use std::io::{self, Read};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::Usage;

use crate::contender::Contender;
use crate::load::{in_turns, ratio};
use crate::{Flags, median, samples, table};

const CONTAINERS: usize = 10;
const DOCUMENTS: usize = 5000;
const DEPLOYMENT: &str = include_str!("../../../examples/kustomize/deployment.yaml");

pub(crate) fn run(flags: &Flags) -> Result<()> {
    table(&["Ten times the size", "Times the CPU", "Times the peak memory", "The larger takes"]);
    pods(flags)?;
    manifests(flags)
}

fn pods(flags: &Flags) -> Result<()> {
    let review = |count| {
        let mut review = samples::review()?;
        let containers = &mut review["request"]["object"]["spec"]["containers"];
        let copy = |index| {
            let mut container = containers[0].clone();
            container["name"] = json!(format!("app-{index}"));
            container
        };
        *containers = (0..count).map(copy).collect::<Value>();
        anyhow::Ok(Bytes::from(review.to_string()))
    };
    let start = || Contender::pillion(flags, "Pillion", samples::LOGGER);
    let (small, large) = (start()?, start()?);
    let loads = [(&small.peer, review(CONTAINERS)?), (&large.peer, review(CONTAINERS * 10)?)];
    small.ensure_injects(&loads[0].1)?;
    let idle = Usage::of(small.peer.id)?.peak_mib;
    large.ensure_injects(&loads[1].1)?;
    let rounds = in_turns(&loads, flags.rounds)?;
    let (small, large) = (Usage::of(small.peer.id)?.peak_mib, Usage::of(large.peer.id)?.peak_mib);
    let (cpu, micros) =
        (ratio(&rounds[1], &rounds[0]), median(rounds[1].iter().map(|it| it.cpu_micros)));
    println!(
        "| A pod of {} containers | {cpu:.1} | {:.1} | {micros:.0} µs, {large:.0} MiB |",
        CONTAINERS * 10,
        (large - idle) / (small - idle)
    );
    Ok(())
}

fn manifests(flags: &Flags) -> Result<()> {
    let home = TempDir::new()?;
    fs::write(home.path().join("logger.yaml"), samples::LOGGER)?;
    let inject = |documents: usize| {
        fs::write(home.path().join("input.yaml"), format!("---\n{DEPLOYMENT}").repeat(documents))?;
        let mut command = Command::new(&flags.pillion);
        command.args(["inject", "-s", "logger.yaml", "-f", "input.yaml"]).current_dir(home.path());
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        // It prints when all its work is done, and cannot end before that has been read.
        let mut output = child.stdout.take().context("no pipe")?;
        output.read_exact(&mut [0])?;
        let usage = Usage::of(child.id())?;
        let injected = io::read_to_string(output)?.matches("example.test/logger:1").count();
        ensure!(
            child.wait()?.success() && injected == documents,
            "{injected} of {documents} were injected"
        );
        Ok(usage)
    };
    let turns = (0..flags.rounds).map(|_| Ok((inject(DOCUMENTS)?, inject(DOCUMENTS * 10)?)));
    let turns = turns.collect::<Result<Vec<_>>>()?;
    let typical = |figure: fn(&(Usage, Usage)) -> f64| median(turns.iter().map(figure));
    println!(
        "| A stream of {} Deployments | {:.1} | {:.1} | {:.1} s, {:.0} MiB |",
        DOCUMENTS * 10,
        typical(|(small, large)| large.cpu.div_duration_f64(small.cpu)),
        typical(|(small, large)| large.peak_mib / small.peak_mib),
        typical(|(_, large)| large.cpu.as_secs_f64()),
        typical(|(_, large)| large.peak_mib),
    );
    Ok(())
}
