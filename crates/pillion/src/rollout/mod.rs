//! `pillion rollout`.

mod history;
mod scrutiny;
mod status;
mod steer;

use std::time::Duration;

use clap::{Args, Subcommand};
use jiff::SignedDuration;
use pillion_core::k8s::syntax::InvalidText;

use crate::Verdict;
use crate::cluster_flags::{ClusterFlags, parse_name};
use crate::report::Format;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Follow, pause, promote and undo the rollout of a SidecarSet
#[derive(Args)]
pub(crate) struct Flags {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    cluster: ClusterFlags,

    /// Pillion's namespace, which holds the revisions [default: found from the set]
    #[arg(short, long, value_name = "NAME", global = true, value_parser = parse_name)]
    namespace: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Show its progress until it ends; exit with 1 if it stops short
    Status {
        #[command(flatten)]
        set: SetName,
        /// With false, print the state once
        #[arg(short, long, value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set)]
        #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
        watch: bool,
        /// Give up after this long, such as 90s or 10m [default: never]
        #[arg(long, value_name = "DURATION")]
        timeout: Option<SignedDuration>,
        /// With json, print the last status
        #[arg(short, long, value_name = "FORMAT", default_value = "text")]
        output: Format,
    },
    /// List its revisions
    History {
        #[command(flatten)]
        set: SetName,
        /// What to print
        #[arg(short, long, value_name = "FORMAT", default_value = "text")]
        output: Format,
    },
    /// Upgrade no more pods to the latest revision, and give new pods the one before
    Pause(SetName),
    /// Go on after a pause or a missed deadline
    Resume(SetName),
    /// Approve the current stage, so that the next one begins
    Promote {
        #[command(flatten)]
        set: SetName,
        /// Even if the stage is not complete, or its hold has not ended
        #[arg(long)]
        force: bool,
    },
    /// Move all pods back, and keep them there until the spec has a new revision
    Undo {
        #[command(flatten)]
        set: SetName,
        /// Its number or name [default: the one that most pods had before the latest]
        #[arg(long, value_name = "REVISION")]
        to_revision: Option<String>,
    },
}

#[derive(Args)]
struct SetName {
    /// The SidecarSet, as NAME or sidecarset/NAME
    #[arg(value_parser = parse_set_name)]
    name: String,
}

pub(crate) fn run(flags: Flags) -> anyhow::Result<Verdict> {
    let remote = &flags.cluster.connect(flags.namespace)?;
    match flags.command {
        Command::Status { set, watch, timeout, output } => {
            // As for kubectl, 0 means never.
            let timeout =
                timeout.filter(SignedDuration::is_positive).map(SignedDuration::unsigned_abs);
            status::show(remote, &set.name, watch, timeout, output)
        }
        Command::History { set, output } => history::show(&remote.read(&set.name)?, output),
        Command::Pause(set) => steer::send(remote, &set.name, steer::pause),
        Command::Resume(set) => steer::send(remote, &set.name, steer::resume),
        Command::Promote { set, force } => {
            steer::send(remote, &set.name, |rollout, latest| steer::promote(rollout, latest, force))
        }
        Command::Undo { set, to_revision } => steer::send(remote, &set.name, |rollout, latest| {
            steer::undo(rollout, latest, to_revision.as_deref())
        }),
    }
}

fn parse_set_name(text: &str) -> Result<String, InvalidText> {
    let is_set = |kind: &str| kind.to_ascii_lowercase().starts_with("sidecarset");
    let qualified = text.split_once('/').filter(|(kind, _)| is_set(kind));
    parse_name(qualified.map_or(text, |(_, name)| name))
}
