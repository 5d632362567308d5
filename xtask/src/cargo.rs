//! Runs Cargo on the workspace.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub(crate) fn command() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(crate::workspace());
    // `cargo run` sets these for us. Build scripts watch them, so they would force rebuilds.
    for (name, _) in std::env::vars_os() {
        if name
            .to_str()
            .is_some_and(|it| it.starts_with("CARGO_PKG_") || it.starts_with("CARGO_MANIFEST_"))
        {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// Builds `pillion`, and asks Cargo where it put it. `args` are those of `cargo rustc`.
pub(crate) fn build_pillion(args: &[&str]) -> Result<PathBuf> {
    let mut build = command();
    build.args(["rustc", "--locked", "--package=pillion", "--bin=pillion"]);
    build.arg("--message-format=json-render-diagnostics").args(args);
    let output = build.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the build failed");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let mut executables =
        messages.flatten().filter_map(|it| Some(it.get("executable")?.as_str()?.into()));
    executables.next().context("Cargo built no executable")
}

/// Where build products go.
pub(crate) fn target_folder() -> Result<PathBuf> {
    let mut metadata = command();
    metadata.args(["metadata", "--no-deps", "--format-version=1"]);
    let metadata = testkit::Output::of(&mut metadata, b"")?.json()?;
    let folder = metadata.get("target_directory").and_then(Value::as_str);
    Ok(folder.context("Cargo names no target directory")?.into())
}
