//! `pillion completions`.

use clap::{Args, Command};
use clap_complete::Shell;

use crate::{Verdict, terminal};

/// Print a script that makes a shell complete commands and flags
#[derive(Args)]
#[command(after_help = "Example:\n  source <(pillion completions bash)")]
pub(crate) struct Flags {
    /// The shell
    shell: Shell,
}

pub(crate) fn run(flags: &Flags, mut command: Command) -> anyhow::Result<Verdict> {
    let mut script = Vec::new();
    clap_complete::generate(flags.shell, &mut command, "pillion", &mut script);
    terminal::result(&String::from_utf8_lossy(&script))?;
    Ok(Verdict::Success)
}
