//! Programs that conda-forge lacks, from Debian's packages. Nothing is installed on the machine.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::run;

/// Unpacks `packages` under `root`.
pub(super) fn unpack(packages: &[&str], root: &Path) -> Result<()> {
    let downloads = tempfile::tempdir()?;
    run(Command::new("apt-get").arg("download").args(packages).current_dir(downloads.path()))
        .context("cannot download Debian's packages; `apt-get update` may help")?;
    fs::create_dir_all(root)?;
    for package in fs::read_dir(downloads.path())? {
        run(Command::new("dpkg-deb").arg("--extract").arg(package?.path()).arg(root))?;
    }
    Ok(())
}
