//! Works out whether each sidecar of a running pod is current, stale, missed or blocked. The
//! metrics, Events, `status` and `explain` all use this one pure function.

mod candidates;
mod clashes;
mod overview;
mod params;
mod shortage;

use candidates::Candidate;
pub use overview::{Overview, RolloutSummary, Source, SourceState, Summary, Validity};
use pillion_yaml::text::{Quoted, truncate};
use serde::{Deserialize, Serialize};
pub use shortage::lacks_pods;

use super::stored_warnings::StoredWarnings;
use crate::inject;
use crate::k8s::dependency::Kind;
use crate::model::catalog::{Catalog, Definition};
use crate::model::context::{PodContext, Target};
use crate::model::facts::Facts;
use crate::model::record::Entry as RecordEntry;
use crate::model::running_pod::RunningPod;
use crate::model::settings::Settings;
use crate::model::sidecar::Sidecar;
use crate::model::sidecar::needs::Need;

const MAX_NAME_CHARS: usize = 253;

/// How one pod stands with one sidecar.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// It has the revision that it should have.
    Current,
    /// It has another.
    Stale,
    /// It should have the sidecar, and does not.
    Missed,
    /// The sidecar cannot start, or was left out for want of something that is still missing.
    Blocked,
}

impl State {
    /// All of them, from the best to the worst.
    pub const ALL: [Self; 4] = [Self::Current, Self::Stale, Self::Missed, Self::Blocked];

    /// As metrics and reports show it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Current => "current",
            Self::Stale => "stale",
            Self::Missed => "missed",
            Self::Blocked => "blocked",
        }
    }
}

/// A state, and its cause.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SidecarStatus {
    /// The sidecar's name. If the sidecar is not defined, the pod's author chose this text.
    pub sidecar: String,
    /// Whether the catalog has it.
    pub is_defined: bool,
    /// The state.
    pub state: State,
    /// The cause, for people. It is empty for a pod that is current.
    pub detail: String,
    /// The sidecar that the pod has in its place, if it moves from one to the other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<String>,
    /// The annotation that asks for it, if that is a format's own.
    #[serde(skip)]
    pub(crate) request_key: Option<&'static str>,
}

/// One status for each sidecar that the pod has or should have.
pub fn assess(
    pod: &RunningPod,
    catalog: &Catalog,
    facts: Facts<'_>,
    settings: &Settings,
) -> Vec<SidecarStatus> {
    let mut statuses = Vec::<SidecarStatus>::new();
    // A pod that has several sidecars of one definition counts once, at its worst.
    for status in assess_each(pod, catalog, facts, settings) {
        let is_same = |known: &&mut SidecarStatus| known.sidecar == status.sidecar;
        match status.request_key.and_then(|_| statuses.iter_mut().find(is_same)) {
            Some(known) if known.state < status.state => *known = status,
            Some(_) => {}
            None => statuses.push(status),
        }
    }
    statuses
}

/// The same, with one status for each of a format's annotations.
pub(crate) fn assess_each(
    pod: &RunningPod,
    catalog: &Catalog,
    facts: Facts<'_>,
    settings: &Settings,
) -> Vec<SidecarStatus> {
    if pod.is_terminating || pod.is_oversized || !settings.serves(&pod.namespace, facts) {
        return Vec::new();
    }
    let (view, record) = (pod.view(), pod.record(&settings.keys).without_bare_names());
    let target = &Target::new(&view, NO_JSON, &pod.namespace);
    let assessor = Assessor { pod, context: PodContext { target, catalog, facts, settings } };
    assessor.candidates(&record).into_iter().map(|candidate| assessor.status(candidate)).collect()
}

/// Whether the pod's namespace has the label that keeps its pods from reaching Pillion.
pub(super) fn is_bypassed(context: PodContext<'_>) -> bool {
    let bypass = &context.settings.keys.bypass;
    context.facts.namespace.present().and_then(|namespace| namespace.label(bypass)) == Some("true")
}

const NO_JSON: crate::k8s::pod::Source<'_> = crate::k8s::pod::Source { json: "", path: &[] };
const BROKEN: &str = "the sidecar's definition is broken";
const FOREIGN: &str = "something else added the sidecar, so its revision is not known";

fn other_revision(own: &str, wanted: &str, fix: &str) -> String {
    format!("it has revision {}, not {wanted:?}{fix}", Quoted(own))
}

struct Assessor<'a> {
    pod: &'a RunningPod,
    context: PodContext<'a>,
}

impl Assessor<'_> {
    fn status(&self, candidate: Candidate<'_>) -> SidecarStatus {
        let (state, detail) = match (self.state(&candidate), candidate.if_new) {
            ((State::Current, _), Some(if_new)) => (State::Stale, if_new),
            ((state, detail), Some(if_new)) => (state, format!("{detail}; {if_new}")),
            (found, None) => found,
        };
        let Candidate { id, definition, request_key, replaces, .. } = candidate;
        let sidecar = truncate(&id, MAX_NAME_CHARS).to_owned();
        SidecarStatus {
            sidecar,
            is_defined: definition.is_some(),
            state,
            detail,
            replaces,
            request_key,
        }
    }

    fn state(&self, candidate: &Candidate<'_>) -> (State, String) {
        match (candidate.entry, &candidate.serving, candidate.definition) {
            _ if let Some(old) = &candidate.replaces => {
                let (old, new) = (truncate(old, MAX_NAME_CHARS), &candidate.id);
                (State::Stale, format!("it moves from sidecar {old} to {new} when it is replaced"))
            }
            (Some(entry), Some((sidecar, latest)), Some(definition)) => {
                self.held(entry, sidecar, latest, definition)
            }
            (Some(_), _, Some(_)) => (State::Stale, BROKEN.into()),
            (Some(_), _, None) => (State::Stale, "the sidecar is no longer defined".into()),
            (None, Some((sidecar, _)), _) if candidate.is_foreign => {
                let owns = |name: &str| sidecar.containers.iter().any(|own| own.name == name);
                let obstacle = self.obstacle(sidecar, owns);
                obstacle.map_or((State::Stale, FOREIGN.into()), |cause| (State::Blocked, cause))
            }
            (None, None, _) if candidate.is_foreign => (State::Stale, FOREIGN.into()),
            (None, Some((sidecar, _)), _) => self.absence(sidecar, candidate),
            (None, None, Some(_)) => (State::Missed, BROKEN.into()),
            (None, None, None) => {
                let cause = candidate.why_undefined.as_deref();
                (State::Missed, cause.unwrap_or("it asks for a sidecar that is not defined").into())
            }
        }
    }

    /// `sidecar` is the version that the pod has, if that is still known, and otherwise the latest.
    fn held(
        &self,
        entry: &RecordEntry,
        sidecar: &Sidecar,
        latest: &str,
        definition: &Definition,
    ) -> (State, String) {
        let owns = |container: &str| entry.container_names().any(|name| name == container);
        let revision = entry.revision.as_str();
        // A file or ConfigMap has no history, so it cannot tell whether its inline data has
        // changed.
        let has_fixed_names = definition.origin().has_text()
            && sidecar.with_fixed_names.as_ref().is_some_and(|old| old.revision() == revision);
        let has_rollouts = definition.good().is_some_and(|good| good.targeting.is_some());
        let fix = if has_rollouts { "" } else { "; recreate the pod" };
        let target = definition.good().map(|good| good.at_revision(latest));
        let target = target.filter(|target| target.has_params() || entry.params.is_some());
        // Only a pending pod waits for objects, whose names may depend on its values.
        let inputs = entry.params.as_ref().filter(|_| self.pod.is_pending);
        let own = inputs.and_then(|_| sidecar.as_recorded(inputs, &self.context.settings.keys));
        match self.obstacle(own.as_deref().unwrap_or(sidecar), owns) {
            Some(obstacle) => (State::Blocked, obstacle),
            None if let Some(target) = target => self.with_values(entry, target, fix),
            None if revision == latest || has_fixed_names => (State::Current, String::new()),
            None if revision.is_empty() => (State::Stale, FOREIGN.into()),
            None => (State::Stale, other_revision(revision, latest, fix)),
        }
    }

    /// Why the pod has none of a sidecar's parts.
    fn absence(&self, sidecar: &Sidecar, candidate: &Candidate<'_>) -> (State, String) {
        let (pod, keys) = (self.pod, &self.context.settings.keys);
        let stored = StoredWarnings(pod, keys);
        // A format's request fails with a warning, where any other refuses the pod.
        let failure = candidate.request_key.and_then(|_| stored.about(&candidate.name));
        let failure = failure.or_else(|| stored.other_os(&candidate.name));
        let detail = match stored.lack_of(&candidate.name) {
            Some(lack) if self.missing(sidecar).any(|need| lack.contains(&need.dependency.to_string())) => {
                return (State::Blocked, format!("the sidecar was left out, because it needs {lack}"));
            }
            Some(_) => "the sidecar was left out for want of something that is there now; recreate the pod".into(),
            None if let Some(failure) = failure => failure.to_owned(),
            None if self.is_marked() && pod.annotation(&keys.record).is_none() => {
                "it was created with the status injected, and so got nothing; remove that annotation from its template".into()
            }
            None if is_bypassed(self.context) => format!("its namespace is labelled {}=true", keys.bypass),
            None => "it was created before the sidecar applied to it, or while Pillion did not answer; recreate the pod".into(),
        };
        (State::Missed, detail)
    }

    /// Why a sidecar that the pod has does not run, if so.
    fn obstacle(&self, sidecar: &Sidecar, owns: impl Fn(&str) -> bool) -> Option<String> {
        let pod = self.pod;
        let is_awaited = |need: &&Need| pod.is_pending && pod.references.contains(&need.dependency);
        if let Some(Need { dependency, route }) = self.missing(sidecar).find(is_awaited) {
            let fix = if sidecar.dependencies.provides(dependency, &pod.namespace) {
                "Pillion has not provided it, and the pod's Events say why"
            } else {
                "create it there"
            };
            let namespace = Quoted(&pod.namespace);
            return Some(format!(
                "the sidecar needs {dependency} for its {route}, but namespace {namespace} has none; {fix}"
            ));
        }
        // The definition may have changed since the pod was created, or the server may not watch
        // that kind.
        let mut awaited = pod.awaited.iter().filter(|(container, _)| owns(container));
        if let Some((container, dependency)) = awaited.find(|(_, need)| pod.absent.contains(need)) {
            let (container, namespace) = (Quoted(container), Quoted(&pod.namespace));
            let is_ephemeral = dependency.kind == Kind::PersistentVolumeClaim
                && dependency.name.starts_with(&format!("{}-", pod.name));
            let fix = if is_ephemeral {
                "the pod's Events say why it is refused"
            } else {
                "create it there, or recreate the pod"
            };
            return Some(format!(
                "container {container} waits for {dependency}, but namespace {namespace} has none; {fix}"
            ));
        }
        if let Some(clash) = pod.port_clash.as_ref().filter(|clash| clash.is_caused_by(&owns))
            && clash.certain_at <= clash.read_at
        {
            return Some(format!("{clash}; move one of them"));
        }
        let (container, failure) = pod.failures.iter().find(|(container, _)| owns(container))?;
        Some(format!("container {} does not run: {failure}", Quoted(container)))
    }

    fn missing<'s>(&'s self, sidecar: &'s Sidecar) -> impl Iterator<Item = &'s Need> {
        let (objects, namespace) = (self.context.facts.objects, &self.pod.namespace);
        sidecar.needs.iter().filter(move |Need { dependency, .. }| {
            objects.is_some_and(|objects| objects.presence(namespace, dependency).is_missing())
        })
    }

    fn is_marked(&self) -> bool {
        let keys = &self.context.settings.keys;
        keys.statuses().any(|key| self.pod.annotation(key).is_some_and(inject::is_mark))
    }
}
