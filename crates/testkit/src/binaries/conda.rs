//! The programs as conda-forge builds them.

use std::env;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::{find, run};

/// Installs a control plane's programs and the packages `more` in `prefix/bin`.
pub(super) fn install(version: &str, more: &[&str], prefix: &Path) -> Result<()> {
    // conda-forge does not build every patch release.
    let minor = version.rsplit_once('.').map_or(version, |(minor, _)| minor);
    let [server, client] = ["server", "client"].map(|part| format!("kubernetes-{part}={minor}"));
    create(&[&["etcd", &server, &client], more].concat(), prefix)
}

pub(super) fn create(packages: &[&str], prefix: &Path) -> Result<()> {
    let path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let installer = ["micromamba", "mamba", "conda"].into_iter().find_map(|name| find(&path, name));
    let mut command =
        Command::new(installer.context("micromamba, mamba and conda are not in PATH")?);
    command.args(["create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge"]);
    run(command.arg("--prefix").arg(prefix).args(packages)).map(drop)
}
