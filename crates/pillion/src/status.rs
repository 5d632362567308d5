//! `pillion status`.

use std::collections::BTreeMap;

use clap::Args;
use pillion_client::remote::{Installation, RefusedWorkload, Remote};
use pillion_core::fleet::prediction::Refusal;
use pillion_core::fleet::status::{
    Overview, RolloutSummary, SidecarStatus, State, Summary, Validity,
};
use pillion_core::model::running_pod::{OVERSIZED, RunningPod};
use pillion_yaml::text::Printable;
use serde_json::{Value, json};

use crate::cluster_flags::{InstallationFlags, Reached, parse_name};
use crate::report::{self, Format};
use crate::{Verdict, terminal};

/// How many pods of one sidecar and state the text names.
const MAX_LISTED: usize = 5;

/// List the sidecars and rollouts, and pods that are stale, missed, blocked or refused
#[derive(Args)]
pub(crate) struct Flags {
    /// Count only the pods of this namespace [default: all]
    #[arg(short, long, value_name = "NAME", value_parser = parse_name)]
    namespace: Option<String>,

    /// As for kubectl; it is the default
    #[arg(short = 'A', long, hide = true, conflicts_with = "namespace")]
    all_namespaces: bool,

    /// What to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    installation: InstallationFlags,
}

/// All that is found of one installation.
struct Survey<'a> {
    installation: &'a Installation,
    rows: Vec<Row>,
    rollouts: Vec<RolloutSummary>,
    refused: Vec<RefusedWorkload>,
}

/// One sidecar and its pods.
struct Row {
    summary: Summary,
    current: usize,
    /// All but the current ones.
    others: Vec<Entry>,
}

struct Entry {
    namespace: String,
    pod: String,
    /// `Kind/name`.
    workload: Option<String>,
    status: SidecarStatus,
}

pub(crate) fn run(flags: &Flags) -> anyhow::Result<Verdict> {
    let Reached { remote, installations, is_partial } = flags.installation.reach()?;
    let namespace = flags.namespace.as_deref();
    let (mut shortages, mut surveys) = (remote.shortages(namespace), Vec::new());
    for installation in &installations {
        let rows = survey(&remote, installation, namespace)?;
        let refused = remote.refused(installation, &mut shortages);
        let rollouts = rollouts(&installation.overview, &rows, &refused, namespace.is_some());
        surveys.push(Survey { installation, rows, rollouts, refused });
    }
    shortages.gaps.iter().for_each(terminal::warning);
    terminal::result(&match flags.output {
        Format::Json => format!("{:#}\n", to_json(&surveys)),
        Format::Text => {
            let texts = surveys.iter().map(|survey| to_text(survey, surveys.len() > 1));
            texts.collect::<Vec<_>>().join("\n")
        }
    })?;
    Ok(Verdict::refusal_if(is_partial || surveys.iter().any(Survey::has_trouble)))
}

impl Survey<'_> {
    /// Stale pods do not count, because they are the ordinary state of a rollout.
    fn has_trouble(&self) -> bool {
        let overview = &self.installation.overview;
        let is_troubled = |row: &Row| {
            row.summary.error.is_some() || row.count(State::Missed) + row.count(State::Blocked) > 0
        };
        overview.broken > 0
            || self.rows.iter().any(is_troubled)
            || !self.refused.is_empty()
            || self.rollouts.iter().any(|rollout| rollout.has_failed)
            || !overview.faults().is_empty()
    }
}

fn survey(
    remote: &Remote,
    installation: &Installation,
    namespace: Option<&str>,
) -> anyhow::Result<Vec<Row>> {
    let row = |summary| Row { summary, current: 0, others: Vec::new() };
    let defined = installation
        .overview
        .sidecars
        .iter()
        .map(|sidecar| (sidecar.name.clone(), row(sidecar.clone())));
    let mut rows: BTreeMap<_, _> = defined.collect();
    let (mut is_empty, mut oversized) = (true, Vec::new());
    remote.require_namespace(namespace)?;
    remote.survey(
        installation,
        (namespace, ""),
        &pillion_formats::pod_formats(<_>::default()),
        |pod, statuses| {
            is_empty = false;
            oversized.extend(pod.is_oversized.then(|| pod.path()));
            for status in statuses {
                let name = &status.sidecar;
                let undefined = || row(Summary::undefined(name.clone()));
                rows.entry(name.clone()).or_insert_with(undefined).add(pod, status);
            }
        },
    )?;
    for pod in oversized.iter().take(MAX_LISTED) {
        terminal::warning(format_args!("pod {pod} {OVERSIZED}"));
    }
    if oversized.len() > MAX_LISTED {
        let rest = report::count(oversized.len() - MAX_LISTED, "more pod");
        terminal::warning(format_args!("the same holds for {rest}, which the leader's log names"));
    }
    if let Some(namespace) = namespace.filter(|_| is_empty) {
        terminal::warning(format_args!(
            "namespace {namespace} has no unfinished pod, or does not exist"
        ));
    }
    let is_elsewhere =
        |name: &str| namespace.is_some_and(|namespace| name.split('/').nth(1) != Some(namespace));
    rows.retain(|name, row| {
        !(row.summary.is_resource() && is_elsewhere(name)) || row.current + row.others.len() > 0
    });
    Ok(rows.into_values().collect())
}

/// A set's own status knows only the pods that exist, so refused workloads correct it. For one
/// namespace, only the sets that have pods or refused workloads there count.
fn rollouts(
    overview: &Overview,
    rows: &[Row],
    refused: &[RefusedWorkload],
    is_for_one_namespace: bool,
) -> Vec<RolloutSummary> {
    let by_source: BTreeMap<_, _> =
        rows.iter().filter_map(|row| Some((row.summary.source.as_ref()?, row))).collect();
    let corrected = |rollout: &RolloutSummary| {
        let row = by_source.get(&rollout.source);
        let is_cause =
            |refusal: &Refusal| row.is_some_and(|row| refusal.sidecars.contains(&row.summary.name));
        let workloads = refused.iter().filter(|own| own.refusals.iter().any(is_cause)).count();
        let has_pods = row.is_some_and(|row| row.current + row.others.len() > 0);
        let mut rollout = rollout.clone();
        if workloads > 0 && !rollout.has_failed {
            let workloads = report::count(workloads, "workload");
            "Refused".clone_into(&mut rollout.reason);
            rollout.message = format!("{workloads} cannot create pods with the sidecar");
        }
        (!is_for_one_namespace || has_pods || workloads > 0).then_some(rollout)
    };
    overview.rollouts.iter().filter_map(corrected).collect()
}

impl Row {
    fn add(&mut self, pod: &RunningPod, status: SidecarStatus) {
        if status.state == State::Current {
            self.current += 1;
            return;
        }
        let workload = pod.workload();
        let (namespace, pod) = (pod.namespace.to_string(), pod.name.to_string());
        self.others.push(Entry { namespace, pod, workload, status });
    }

    fn in_state(&self, state: State) -> impl Iterator<Item = &Entry> {
        self.others.iter().filter(move |pod| pod.status.state == state)
    }

    fn count(&self, state: State) -> usize {
        if state == State::Current { self.current } else { self.in_state(state).count() }
    }
}

fn to_json(surveys: &[Survey<'_>]) -> Value {
    let sidecar = |installation: &Installation, row: &Row| {
        let Summary { name, source, revision, validity, error, .. } = &row.summary;
        let pods = row.others.iter().map(|Entry { namespace, pod, workload, status }| {
            json!({"namespace": namespace, "name": pod, "workload": workload, "state": status.state, "detail": status.detail})
        });
        let [current, stale, missed, blocked] = State::ALL.map(|state| row.count(state));
        json!({
            "name": name, "installation": installation.name, "source": source, "revision": revision,
            "validity": validity, "error": error,
            "current": current, "stale": stale, "missed": missed, "blocked": blocked,
            "pods": pods.collect::<Value>(),
        })
    };
    let installations = surveys.iter().map(|survey| {
        let Installation { name, overview, .. } = survey.installation;
        json!({
            "name": name, "version": overview.pillion, "unwatched": overview.unwatched, "diagnostics": overview.diagnostics,
            "failingSources": overview.failing().collect::<Vec<_>>(), "unmaintained": overview.unmaintained,
            "rollouts": survey.rollouts,
        })
    });
    let sidecars = surveys
        .iter()
        .flat_map(|survey| survey.rows.iter().map(|row| sidecar(survey.installation, row)));
    let refused: Vec<_> = surveys.iter().flat_map(|survey| &survey.refused).collect();
    json!({
        "installations": installations.collect::<Value>(), "sidecars": sidecars.collect::<Value>(),
        "refusedWorkloads": refused,
    })
}

fn to_text(
    Survey { installation, rows, rollouts, refused }: &Survey<'_>,
    is_one_of_several: bool,
) -> String {
    let Installation { name, overview, .. } = installation;
    let cells = |row: &Row| {
        let Summary { name, source, validity, .. } = &row.summary;
        let [current, stale, missed, blocked] =
            State::ALL.map(|state| row.count(state).to_string());
        let validity = Validity::as_str(*validity).to_owned();
        [
            name.clone(),
            validity,
            current,
            stale,
            missed,
            blocked,
            source.clone().unwrap_or_default(),
        ]
    };
    let heads = ["SIDECAR", "DEFINITION", "CURRENT", "STALE", "MISSED", "BLOCKED", "SOURCE"];
    let table = if rows.is_empty() {
        "No sidecars are defined.\n".to_owned()
    } else {
        report::table(heads, rows.iter().map(cells))
    };
    let faults = overview.faults().into_iter().map(|fault| format!("error: {fault}")).collect();
    let heading = (!refused.is_empty())
        .then(|| format!("refused: {}", report::count(refused.len(), "workload")));
    let refusals = heading.into_iter().chain(report::refusals(refused)).collect();
    let mut sections =
        vec![rollout_lines(rollouts), faults, overview.diagnostics.clone(), refusals];
    for state in [State::Blocked, State::Missed, State::Stale] {
        sections.extend(rows.iter().map(|row| pod_lines(row, state)));
    }
    if !overview.unwatched.is_empty() {
        let kinds = overview.unwatched.join(", ");
        sections.push(vec![format!(
            "Pillion does not watch {kinds}, and cannot tell when one is missing. The chart's `preflight` values decide that."
        )]);
    }
    let paragraph = |lines: Vec<String>| {
        lines.iter().fold("\n".to_owned(), |text, line| format!("{text}{}\n", Printable(line)))
    };
    let title = if is_one_of_several { format!("Webhook {name}\n") } else { String::new() };
    [title, table]
        .into_iter()
        .chain(sections.into_iter().filter(|section| !section.is_empty()).map(paragraph))
        .collect()
}

fn rollout_lines(rollouts: &[RolloutSummary]) -> Vec<String> {
    if rollouts.is_empty() {
        return Vec::new();
    }
    let cells = |RolloutSummary { name, reason, message, .. }: &RolloutSummary| {
        [name.clone(), reason.clone(), message.clone()]
    };
    let table = report::table(["SET", "ROLLOUT", "DETAIL"], rollouts.iter().map(cells));
    table.lines().map(str::to_owned).collect()
}

fn pod_lines(row: &Row, state: State) -> Vec<String> {
    let count = row.count(state);
    let title =
        format!("{}, {}: {}", row.summary.name, state.as_str(), report::count(count, "pod"));
    let pods = row.in_state(state).take(MAX_LISTED);
    let pods = pods.map(|pod| format!("  {}/{}: {}", pod.namespace, pod.pod, pod.status.detail));
    let rest = count.checked_sub(MAX_LISTED).filter(|rest| *rest > 0);
    let rest = rest.map(|rest| format!("  and {rest} more, which -o json lists"));
    (count > 0).then_some(title).into_iter().chain(pods).chain(rest).collect()
}
