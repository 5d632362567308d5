//! `pillion explain`.

mod text;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::ensure;
use clap::{ArgGroup, Args};
use pillion_client::remote::{DryRun, Installation, Remote, Restarter};
use pillion_core::fleet::explain::{Availability, Explanation, SWITCHED_OFF, Subject};
use pillion_core::fleet::prediction::Refuser;
use pillion_core::fleet::replacement::BrokenService;
use pillion_core::fleet::status::{Overview, State};
use pillion_core::k8s::json::{at, field, named, pairs};
use pillion_core::k8s::pod::List;
use pillion_core::k8s::syntax::{DNS_SUBDOMAIN, InvalidText};
use serde_json::{Value, json};

use crate::cluster_flags::{InstallationFlags, Reached, parse_name};
use crate::inject::input;
use crate::report::Format;
use crate::{Verdict, terminal};

const EXAMPLES: &str = "\
Examples:
  pillion explain shop-7d9c5b6f4-x2x9k -n shop
  pillion explain job/migrate -n shop
  pillion explain -f deployment.yaml";

/// Say why a pod has, or would get, each sidecar or not
#[derive(Args)]
#[command(after_help = EXAMPLES, group = ArgGroup::new("subject").required(true))]
pub(crate) struct Flags {
    /// A pod, or a workload as KIND/NAME
    #[arg(value_name = "POD", group = "subject", value_parser = parse_object)]
    object: Option<(String, String)>,

    /// Files and folders of manifests; - is standard input
    #[arg(short, long, value_name = "PATH", num_args = 1.., group = "subject")]
    filename: Vec<PathBuf>,

    /// Its namespace, or that of manifests that state none [default: the context's]
    #[arg(short, long, value_name = "NAME", value_parser = parse_name)]
    namespace: Option<String>,

    /// What to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    installation: InstallationFlags,
}

/// The names of the pods that a workload has now, by sidecar, state and cause.
type Pods = BTreeMap<(String, State, String), Vec<String>>;

/// One subject, as one installation and the API server see it.
struct Answer<'a> {
    subject: &'a Subject,
    installation: &'a str,
    explanation: Explanation,
    /// `None` if the pod exists and lacks nothing that a new one would get.
    dry_run: Option<DryRun>,
    pods: Pods,
    /// The Services that would get no answer once its pods are replaced.
    broken_services: Vec<BrokenService>,
    /// What is wrong with the installation, and with the rollouts of the subject's sidecars.
    faults: Vec<String>,
}

pub(crate) fn run(flags: &Flags) -> anyhow::Result<Verdict> {
    let manifests =
        flags.object.is_none().then(|| input::manifests(&flags.filename)).transpose()?;
    let Reached { remote, installations, is_partial } = flags.installation.reach()?;
    let namespace = flags.namespace.as_deref().unwrap_or(remote.default_namespace());
    let subjects = match &flags.object {
        Some((kind, name)) => vec![remote.subject(kind, namespace, name)?],
        None => manifests.unwrap_or_default().subjects(namespace),
    };
    ensure!(!subjects.is_empty(), "the input holds no pod and no workload");
    let mut answers = Vec::new();
    for subject in &subjects {
        for installation in &installations {
            let mut explanation = remote.explain(installation, subject)?;
            let is_missed =
                explanation.sidecars.iter().any(|sidecar| sidecar.state == Some(State::Missed));
            let dry_run = (!subject.exists || is_missed).then(|| remote.dry_run(subject));
            let pods = pods_of(subject, &remote, installation)?;
            // A cluster can exempt a pod from its namespace's rules, which only the dry run shows.
            if matches!(dry_run, Some(DryRun::Admitted(_))) {
                explanation
                    .refusals
                    .retain(|refusal| refusal.by == Refuser::Pillion || refusal.volume.is_some());
            }
            let faults = faults(&installation.overview, &explanation);
            let states = explanation.sidecars.iter().filter_map(|sidecar| sidecar.state);
            let is_stale =
                states.chain(pods.keys().map(|key| key.1)).any(|state| state == State::Stale);
            let broken_services = if is_stale {
                broken_services(subject, &remote, installation)?
            } else {
                Vec::new()
            };
            let installation = &installation.name;
            answers.push(Answer {
                subject,
                installation,
                explanation,
                dry_run,
                pods,
                broken_services,
                faults,
            });
        }
    }
    let render = |answer| text::render(answer, installations.len() > 1);
    terminal::result(&match flags.output {
        Format::Json => format!("{:#}\n", answers.iter().map(Answer::to_json).collect::<Value>()),
        Format::Text => answers.iter().map(render).collect::<Vec<_>>().join("\n"),
    })?;
    Ok(Verdict::refusal_if(is_partial || answers.iter().any(Answer::has_trouble)))
}

fn faults(overview: &Overview, explanation: &Explanation) -> Vec<String> {
    let relevant = explanation.sidecars.iter().filter(|sidecar| sidecar.is_relevant);
    let sources: Vec<_> = relevant.filter_map(|sidecar| sidecar.source.as_ref()).collect();
    let rollouts = overview.rollouts.iter();
    let failed =
        rollouts.filter(|rollout| rollout.has_failed && sources.contains(&&rollout.source));
    let failed = failed.map(|rollout| {
        format!(
            "the rollout of {} has failed: {}: {}",
            rollout.source, rollout.reason, rollout.message
        )
    });
    overview.faults().into_iter().chain(failed).collect()
}

fn pods_of(subject: &Subject, remote: &Remote, server: &Installation) -> anyhow::Result<Pods> {
    let mut pods = Pods::new();
    let Some(selector) = &subject.selector else { return Ok(pods) };
    let formats = pillion_formats::pod_formats(<_>::default());
    remote.survey(server, (Some(&subject.namespace), selector), &formats, |pod, statuses| {
        for status in statuses {
            let names = pods.entry((status.sidecar, status.state, status.detail)).or_default();
            names.push(pod.name.to_string());
        }
    })?;
    Ok(pods)
}

fn broken_services(
    subject: &Subject,
    remote: &Remote,
    server: &Installation,
) -> anyhow::Result<Vec<BrokenService>> {
    let labels =
        || pairs(at(&subject.pod, "/metadata/labels")).map(|(key, value)| format!("{key}={value}"));
    let selector =
        subject.selector.clone().unwrap_or_else(|| labels().collect::<Vec<_>>().join(","));
    let formats = pillion_formats::pod_formats(<_>::default());
    let plans =
        Restarter::new(remote, server, &formats).plan((Some(&subject.namespace), &selector))?;
    let own = plans.into_iter().filter(|(outdated, _)| {
        !subject.exists
            || outdated.pods().any(|pod| subject.object.strip_prefix("Pod/") == Some(pod))
    });
    Ok(own.flat_map(|(_, plan)| plan.broken_services).collect())
}

impl Answer<'_> {
    /// The containers that Pillion adds, and that the API server's pod does not have.
    fn lost_containers(&self) -> Vec<&str> {
        let Some(DryRun::Admitted(actual)) = &self.dry_run else { return Vec::new() };
        let expected = self.explanation.new_containers.iter();
        expected.filter(|name| !actual.contains(name)).map(String::as_str).collect()
    }

    /// Whether the pod asks for a format that is off, and no other injector is seen to step in.
    fn is_unanswered(&self) -> bool {
        let Explanation { sidecars, new_containers, .. } = &self.explanation;
        let spec = field(&self.subject.pod, "spec");
        let is_foreign = |name: &String| {
            !new_containers.contains(name)
                && List::ALL.iter().all(|list| named(spec, list.field(), name).is_none())
        };
        sidecars.iter().any(|sidecar| sidecar.reason == SWITCHED_OFF)
            && !matches!(&self.dry_run, Some(DryRun::Admitted(all)) if all.iter().any(is_foreign))
    }

    /// Old warnings do not count, because their cause may have been fixed since.
    fn has_trouble(&self) -> bool {
        let Explanation { refusal, refusals, warnings, hints, sidecars, .. } = &self.explanation;
        let is_new = !self.subject.exists;
        let states = sidecars.iter().filter_map(|sidecar| sidecar.state);
        let mut states = states.chain(self.pods.keys().map(|(_, state, _)| *state));
        let mut needs = sidecars.iter().flat_map(|sidecar| &sidecar.needs);
        !hints.is_empty()
            || is_new && (refusal.is_some() || !refusals.is_empty() || !warnings.is_empty())
            || !self.faults.is_empty()
            || !self.broken_services.is_empty()
            || self.is_unanswered()
            || states.any(|state| matches!(state, State::Missed | State::Blocked))
            || needs.any(|need| need.state == Availability::Missing)
            || matches!(self.dry_run, Some(DryRun::Refused(_)))
            || !self.lost_containers().is_empty()
    }

    fn to_json(&self) -> Value {
        let dry_run = self.dry_run.as_ref().map(|dry_run| match dry_run {
            DryRun::Admitted(all) => {
                json!({"result": "admitted", "containers": all, "lost": self.lost_containers()})
            }
            DryRun::Refused(message) => json!({"result": "refused", "message": message}),
            DryRun::Impossible(message) => json!({"result": "impossible", "message": message}),
        });
        let Subject { object, namespace, exists, .. } = self.subject;
        let pods = self.pods.iter().map(|((sidecar, state, detail), names)| {
            json!({"sidecar": sidecar, "state": state, "detail": detail, "names": names})
        });
        let own = json!({"object": object, "namespace": namespace, "exists": exists, "installation": self.installation, "dryRun": dry_run, "pods": pods.collect::<Value>(), "brokenServices": self.broken_services, "faults": self.faults});
        let parts = [own, json!(self.explanation)].into_iter();
        parts.filter_map(|part| part.as_object().cloned()).flatten().collect()
    }
}

fn parse_object(text: &str) -> Result<(String, String), InvalidText> {
    let (kind, name) = text.split_once('/').unwrap_or(("pod", text));
    DNS_SUBDOMAIN.check(name).map(|()| (kind.to_owned(), name.to_owned()))
}
