//! `pillion convert` and `pillion crds`.

use std::path::PathBuf;

use clap::Args;
use pillion_core::document::to_yaml;
use pillion_core::set;

use crate::{Verdict, definitions, terminal};

/// Write OpenKruise's sets and k8s-sidecar-injector's definitions as native SidecarSets
#[derive(Args)]
pub(crate) struct Flags {
    /// Files and folders of definitions; - is standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
}

pub(crate) fn run(flags: &Flags) -> anyhow::Result<Verdict> {
    let catalog = definitions::catalog(&flags.paths)?;
    let (mut documents, mut is_whole) = (Vec::new(), catalog.broken() == 0);
    for converted in set::convert(&catalog) {
        match converted {
            Ok(manifest) => documents.push(to_yaml(&manifest)),
            Err(error) => {
                terminal::diagnostic(&error);
                is_whole = false;
            }
        }
    }
    if documents.is_empty() && is_whole {
        terminal::error("the input holds no definitions");
    }
    // Half a result, applied with --prune, would remove the rest.
    if !is_whole || documents.is_empty() {
        return Ok(Verdict::Refusal);
    }
    terminal::result(&format!("---\n{}", documents.join("---\n"))).map(|()| Verdict::Success)
}

pub(crate) fn crds() -> anyhow::Result<Verdict> {
    terminal::result(&to_yaml(&set::crd())).map(|()| Verdict::Success)
}
