//! `cargo xtask test`.

use anyhow::{Result, bail, ensure};
use testkit::binaries::Binaries;

pub(crate) fn run(args: &[String]) -> Result<()> {
    let mut tests = crate::cargo();
    tests.args(["test", "--workspace", "--locked", "--no-fail-fast"]);
    let skipped = match Binaries::obtain() {
        Ok(binaries) => {
            eprintln!("control plane tier: using {}", binaries.api_server.display());
            tests.arg("--features=pillion/control-plane-tests");
            None
        }
        Err(reason) if std::env::var("CI").is_ok_and(|ci| ci == "true") => {
            bail!("the control plane tier cannot run, and CI=true allows no skip: {reason:#}");
        }
        Err(reason) => Some(reason),
    };
    let status = tests.args(args).status()?;
    // Last, where the tests' own output cannot bury it.
    if let Some(reason) = skipped {
        eprintln!("SKIPPED the control plane tier: {reason:#}");
    }
    ensure!(status.success(), "tests failed");
    Ok(())
}
