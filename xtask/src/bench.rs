//! `cargo xtask bench`.

use std::process::Command;

use anyhow::{Result, ensure};

pub(crate) fn run(args: &[String]) -> Result<()> {
    let pillion = crate::dist::binary(None, false)?;
    let mut build = crate::cargo::command();
    // With Pillion among the packages, the libraries get the same features and are built once.
    build.args([
        "build",
        "--locked",
        "--release",
        "--package=bench",
        "--package=pillion",
        "--bin=bench",
        "--bin=floor",
    ]);
    ensure!(build.status()?.success(), "the build failed");
    let mut bench = Command::new(crate::cargo::target_folder()?.join("release/bench"));
    ensure!(
        bench.arg("--pillion").arg(pillion).args(args).status()?.success(),
        "the benchmark failed"
    );
    Ok(())
}
