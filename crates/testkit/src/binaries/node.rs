//! The programs of a cluster that runs pods.

use std::path::PathBuf;

use anyhow::Result;

use super::{Binaries, DEFAULT_VERSION, cached, conda, debian, find, system_program};
use crate::sandbox::Sandbox;

const FROM_CONDA: [&str; 4] = ["kubernetes-node=1.34", "kubernetes-helm=4", "runc", "cni-plugins"];
const FROM_DEBIAN: [&str; 3] = ["containerd", "busybox-static", "prometheus"];

/// The folders that hold them.
#[derive(Debug, Clone)]
pub struct NodeBinaries {
    prefix: PathBuf,
}

impl NodeBinaries {
    /// Checks that this machine can run a node, and fetches the programs into the user's cache.
    pub fn obtain() -> Result<Self> {
        Sandbox::check()?;
        system_program("nft")?;
        let files =
            ["bin/kubelet", "bin/helm", "debian/usr/bin/containerd", "debian/usr/bin/promtool"];
        let prefix = cached(&format!("node-{DEFAULT_VERSION}"), &files, |prefix| {
            conda::install(DEFAULT_VERSION, &FROM_CONDA, prefix)?;
            debian::unpack(&FROM_DEBIAN, &prefix.join("debian"))
        })?;
        Ok(Self { prefix })
    }

    /// Where a program is, among these or on the machine.
    pub fn program(&self, name: &str) -> Result<PathBuf> {
        find(&self.folders(), name).map_or_else(|| system_program(name), Ok)
    }

    pub(crate) fn folders(&self) -> [PathBuf; 3] {
        ["bin", "debian/usr/bin", "debian/bin"].map(|folder| self.prefix.join(folder))
    }

    pub(crate) fn network_plugins(&self) -> PathBuf {
        self.prefix.join("lib/cni")
    }

    /// A control plane of the kubelet's own version.
    pub(crate) fn control_plane(&self) -> Result<Binaries> {
        Binaries::find_in(&self.folders())
    }
}
