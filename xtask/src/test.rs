//! `cargo xtask test` and `soak`.

use std::process::Command;
use std::{env, thread};

use anyhow::{Result, bail, ensure};
use testkit::binaries::{Binaries, NodeBinaries};

use crate::dist::QUICK_FEATURES;

/// The release archive that the node tier installs.
const ARCHIVE: &str = "PILLION_ARCHIVE";
const THREADS: &str = "RUST_TEST_THREADS";
/// A busy Go program wakes a thread every 20 µs, which costs a cluster in a virtual machine a quarter
/// of its CPU time. Every process of the tests inherits this setting, which lets its timers fire late.
#[cfg(target_os = "linux")]
const TIMER_SLACK_NANOSECONDS: u64 = 2_000_000;

pub(crate) fn run(args: &[String]) -> Result<()> {
    run_with(crate::cargo::command(), args)
}

/// The tests' own soak, for longer.
pub(crate) fn soak(rounds: u16, seed: u64) -> Result<()> {
    NodeBinaries::obtain()?;
    let mut tests = crate::cargo::command();
    tests.env("SOAK_ROUNDS", rounds.to_string()).env("SOAK_SEED", seed.to_string());
    run_with(tests, &["--test=node", "--", "soak::", "--no-capture"].map(str::to_owned))
}

fn run_with(mut tests: Command, args: &[String]) -> Result<()> {
    tests.args(["test", "--workspace", "--locked", "--no-fail-fast", QUICK_FEATURES]);
    if env::var_os(THREADS).is_none() {
        // A test with a cluster spends two thirds of its time waiting.
        tests.env(THREADS, (thread::available_parallelism()?.get() * 3).to_string());
    }
    #[cfg(target_os = "linux")]
    rustix::thread::set_current_timer_slack(std::num::NonZero::new(TIMER_SLACK_NANOSECONDS))?;
    let mut skipped = Vec::new();
    let mut skip = |tier, reason: anyhow::Error| {
        if env::var("CI").is_ok_and(|ci| ci == "true") {
            bail!("the {tier} tier cannot run, and CI=true allows no skip: {reason:#}");
        }
        skipped.push(format!("SKIPPED the {tier} tier: {reason:#}"));
        Ok(())
    };
    match Binaries::obtain() {
        Ok(binaries) => {
            eprintln!("control plane tier: using {}", binaries.api_server.display());
            tests.arg("--features=pillion/control-plane-tests");
        }
        Err(reason) => skip("control plane", reason)?,
    }
    match NodeBinaries::obtain() {
        Ok(_) => {
            let given = env::var_os(ARCHIVE).map(|path| Ok(std::path::absolute(path)?));
            let archive = given.unwrap_or_else(crate::dist::build_quickly)?;
            eprintln!("node tier: using {}", archive.display());
            tests.arg("--features=pillion/node-tests").env(ARCHIVE, archive);
        }
        Err(reason) => skip("node", reason)?,
    }
    let status = tests.args(args).status()?;
    // Last, where the tests' own output cannot bury them.
    for line in skipped {
        eprintln!("{line}");
    }
    ensure!(status.success(), "tests failed");
    Ok(())
}
