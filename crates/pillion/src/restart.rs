//! `pillion restart`.

use std::collections::HashMap;

use clap::{Args, value_parser};
use jiff::SignedDuration;
use pillion_client::remote::{Ending, Outdated, Plan, RemoteError, Restarter, Way};
use pillion_yaml::text::Printable;
use serde_json::{Value, json};

use crate::cluster_flags::{InstallationFlags, Reached, parse_name};
use crate::report::{self, Format};
use crate::{Verdict, terminal};

const EXAMPLES: &str = "\
Examples:
  pillion restart --dry-run
  pillion restart proxy -A --max-workloads 4";

/// Replace stale and missed pods, a workload at a time; exit with 1 if some are left
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Flags {
    /// Only for these sidecars or SidecarSets [default: all]
    #[arg(value_name = "SIDECAR")]
    sidecars: Vec<String>,

    /// [default: the context's]
    #[arg(short, long, value_name = "NAME", value_parser = parse_name)]
    namespace: Option<String>,

    /// In every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,

    /// Print the plan, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// How many workloads to take at a time
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    max_workloads: u16,

    /// Also evict a workload's only ready pod
    #[arg(long)]
    allow_downtime: bool,

    /// Stop when a workload has had no new ready pod for this long
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    timeout: SignedDuration,

    /// What to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    installation: InstallationFlags,
}

/// What has become of one workload, for programs and for people.
struct Outcome {
    result: &'static str,
    detail: String,
    is_trouble: bool,
}

pub(crate) fn run(flags: &Flags) -> anyhow::Result<Verdict> {
    let Reached { remote, installations, is_partial } = flags.installation.reach()?;
    let namespace = flags.namespace.as_deref().unwrap_or(remote.default_namespace());
    let (namespace, formats) = (
        (!flags.all_namespaces).then_some(namespace),
        pillion_formats::pod_formats(<_>::default()),
    );
    remote.require_namespace(flags.namespace.as_deref())?;
    let (mut all, mut gaps, mut has_trouble) = (Vec::new(), Vec::new(), is_partial);
    for installation in &installations {
        let mut restarter = Restarter::new(&remote, installation, &formats);
        (restarter.sidecars, restarter.allows_downtime) = (&flags.sidecars, flags.allow_downtime);
        // As for kubectl, 0 means never.
        restarter.timeout = Some(flags.timeout)
            .filter(SignedDuration::is_positive)
            .unwrap_or(SignedDuration::MAX)
            .unsigned_abs();
        let mut plans = restarter.plan((namespace, ""))?;
        // A workload that is in trouble already must not hold up the others.
        plans.sort_by_key(|(_, plan)| (plan.way.is_err(), !plan.is_healthy));
        gaps.extend(restarter.take_gaps().into_iter().inspect(|gap| terminal::warning(gap)));
        let outcomes = carry_out(&restarter, &plans, flags)?;
        has_trouble |= outcomes.iter().any(|outcome| outcome.is_trouble);
        all.extend(
            plans
                .iter()
                .zip(&outcomes)
                .map(|((outdated, plan), outcome)| to_json(outdated, plan, outcome)),
        );
        if outcomes.iter().any(|outcome| outcome.result == "failed") {
            break;
        }
    }
    // A sidecar that has been deleted is known only to its pods.
    let unknown =
        flags.sidecars.iter().find(|name| !installations.iter().any(|own| own.defines(name)));
    if let Some(name) = unknown.filter(|_| all.is_empty()) {
        return Err(RemoteError::NoSuchSidecar(name.clone()).into());
    }
    match (flags.output, namespace) {
        (Format::Json, _) => {
            terminal::result(&format!("{:#}\n", json!({"workloads": all, "unchecked": gaps})))?;
        }
        _ if !all.is_empty() => {}
        (_, Some(namespace)) => {
            terminal::result(&format!("No pod in namespace {namespace} is stale or missed.\n"))?;
        }
        (_, None) => terminal::result("No pod is stale or missed.\n")?,
    }
    Ok(Verdict::refusal_if(has_trouble))
}

/// Shows the plans, and returns an outcome for each.
fn carry_out(
    restarter: &Restarter<'_>,
    plans: &[(Outdated, Plan)],
    flags: &Flags,
) -> anyhow::Result<Vec<Outcome>> {
    let is_text = flags.output == Format::Text;
    if is_text && !plans.is_empty() {
        terminal::result(&table(plans))?;
    }
    let due = plans.iter().filter(|(_, plan)| plan.way.is_ok() && !flags.dry_run);
    let (total, mut endings) = (due.clone().count(), HashMap::new());
    let progress = |outdated: &Outdated, step: &str| {
        terminal::progress(&format!("{}: {step}", outdated.title()));
    };
    restarter.replace(due, flags.max_workloads.into(), &progress, |outdated, ending| {
        let (title, outcome) = (outdated.title(), Outcome::of(ending));
        let line = format!("[{}/{total}] {title}", endings.len() + 1);
        match outcome.result {
            "failed" => terminal::error(format_args!(
                "{title}: {}. If a set's edit is the cause, new pods may get it until you run `pillion rollout undo SET`. Otherwise run this command again to go on",
                outcome.detail
            )),
            // A closed pipe must not leave a workload halfway.
            "updated" if is_text => {
                drop(terminal::result(&format!("{} is up to date\n", Printable(&line))));
            }
            "skipped" => {
                terminal::warning(format_args!("{title} is passed over: {}", outcome.detail));
            }
            _ => {}
        }
        endings.insert(title, outcome);
    });
    let outcome = |(outdated, plan): &(Outdated, Plan)| match (
        endings.remove(&outdated.title()),
        &plan.way,
    ) {
        (Some(outcome), _) => outcome,
        (None, Ok(_)) => Outcome { result: "planned", detail: String::new(), is_trouble: false },
        (None, Err(reason)) => Outcome {
            result: "skipped",
            detail: reason.to_string(),
            is_trouble: !reason.is_intended(),
        },
    };
    Ok(plans.iter().map(outcome).collect())
}

impl Outcome {
    fn of(ending: Ending) -> Self {
        let (result, detail, is_trouble) = match ending {
            Ending::Updated => ("updated", String::new(), false),
            Ending::PassedOver(reason) => ("skipped", reason.to_string(), !reason.is_intended()),
            Ending::Failed(cause) => ("failed", cause.to_string(), true),
            Ending::NotBegun => ("planned", String::new(), true),
        };
        Self { result, detail, is_trouble }
    }
}

fn action(plan: &Plan) -> &'static str {
    match plan.way {
        Ok(Way::Restart) => "restart",
        Ok(Way::Evict) => "evict",
        Ok(Way::Wait) => "wait",
        Err(_) => "skip",
    }
}

fn purpose(plan: &Plan) -> String {
    let renewed = plan.sidecars.difference(&plan.removed).map(|name| format!("for {name}"));
    let removed = plan.removed.iter().map(|name| format!("to remove {name}"));
    renewed.chain(removed).collect::<Vec<_>>().join(", ")
}

fn table(plans: &[(Outdated, Plan)]) -> String {
    let row = |(outdated, plan): &(Outdated, Plan)| {
        let detail = match &plan.way {
            Ok(Way::Wait) => "its own rollout is replacing them".to_owned(),
            Ok(_) => purpose(plan),
            Err(reason) => reason.to_string(),
        };
        [
            outdated.namespace.clone(),
            outdated.workload.clone(),
            outdated.pods().len().to_string(),
            action(plan).to_owned(),
            detail,
        ]
    };
    report::table(["NAMESPACE", "WORKLOAD", "PODS", "ACTION", "DETAIL"], plans.iter().map(row))
}

fn to_json(outdated: &Outdated, plan: &Plan, Outcome { result, detail, .. }: &Outcome) -> Value {
    let (kind, name) = outdated.workload.split_once('/').unwrap_or_default();
    json!({
        "namespace": outdated.namespace, "kind": kind, "name": name, "pods": outdated.pods().collect::<Vec<_>>(),
        "sidecars": plan.sidecars, "action": action(plan), "result": result, "detail": detail,
    })
}
