//! Says who refuses a pod and why, and finds the sidecars that are the cause.

use pillion_yaml::text::Quoted;
use serde::{Deserialize, Serialize};

use super::Trial;
use super::amounts::Resources;
use super::demand::containers;
use crate::k8s::json::text;
use crate::model::outcome::{Cause, Outcome};
use crate::model::record::Record;

/// What refuses a pod.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Refuser {
    Pillion,
    PodSecurity,
    LimitRange,
    ResourceQuota,
    /// Anything else in the API server, which only a dry run shows.
    #[serde(other)]
    Other,
}

/// One reason why a pod is not created.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub by: Refuser,
    /// The name of the LimitRange, the quota or the Pod Security level.
    pub object: Option<String>,
    /// The container at fault, unless it is the pod as a whole.
    pub container: Option<String>,
    /// The `ephemeral` volume whose claim is refused. A dry run of the pod does not show that.
    #[serde(default)]
    pub volume: Option<String>,
    /// The defined sidecars that are its cause.
    pub sidecars: Vec<String>,
    /// All of that, for people.
    pub message: String,
}

impl Refusal {
    /// One that names no object and no container.
    pub fn new(by: Refuser, sidecars: Vec<String>, message: String) -> Self {
        Self { by, object: None, container: None, volume: None, sidecars, message }
    }

    pub(super) fn of_engine(outcome: &Outcome) -> Option<Self> {
        let causes = outcome.reasons.iter().filter(|reason| reason.code.is_trouble());
        let sidecars = causes.filter_map(|reason| Some(reason.sidecar.as_ref()?.to_string()));
        Some(Self::new(Refuser::Pillion, sidecars.collect(), outcome.refusal.clone()?))
    }
}

/// A rule that a pod breaks, before anyone is blamed.
pub(super) struct Violation {
    pub(super) by: Refuser,
    pub(super) object: String,
    pub(super) container: Option<String>,
    pub(super) volume: Option<String>,
    /// As a container names it.
    pub(super) resource: Option<String>,
    /// What follows "because".
    pub(super) cause: String,
    /// What to do if a sidecar is the cause.
    pub(super) fix: &'static str,
}

impl Violation {
    pub(super) fn of_pod_itself(self) -> Refusal {
        let message = self.sentence("");
        let Self { by, object, container, volume, .. } = self;
        Refusal { by, object: Some(object), container, volume, sidecars: Vec::new(), message }
    }

    pub(super) fn blaming(self, trial: &Trial<'_>) -> Refusal {
        let added = trial.added();
        let owner = self.container.as_ref().and_then(|container| added.owner_of(container));
        let (sidecars, whose) = if let Some(owner) = owner {
            (vec![owner.to_owned()], format!(" of sidecar {owner}"))
        } else {
            let (mut sidecars, parts): (Vec<_>, Vec<_>) =
                self.causes(trial, &added).into_iter().unzip();
            sidecars.sort();
            sidecars.dedup();
            let place =
                if self.container.is_some() || self.volume.is_some() { " in a pod" } else { "" };
            (sidecars, format!("{place} with {}", parts.join(" and ")))
        };
        let message = format!("{}; {}", self.sentence(&whose), self.fix);
        Refusal { sidecars, message, ..self.of_pod_itself() }
    }

    /// For a fault that is in no sidecar's container: each sidecar that has a share in it, and that
    /// share as a sentence names it.
    fn causes(&self, trial: &Trial<'_>, added: &Record) -> Vec<(String, String)> {
        let mut causes = Vec::new();
        let is_of_containers = self.by != Refuser::PodSecurity && self.volume.is_none();
        for (_, container) in containers(trial.injected) {
            let (name, stated) = (text(container, "name"), Resources::stated_by(container));
            let has_share =
                self.resource.as_ref().is_some_and(|resource| stated.of(resource) != [None; 2]);
            if let Some(owner) = added.owner_of(name).filter(|_| is_of_containers) {
                let part = format!("container {} of sidecar {owner}", Quoted(name));
                causes.push((has_share, owner.to_owned(), part));
            }
        }
        if causes.is_empty() {
            let breaks_level = |sidecar: &str| {
                let mut findings = trial.outcome.findings.iter();
                findings.any(|found| {
                    found.cause == Cause::PodSecurity && found.sidecar.as_str() == sidecar
                })
            };
            let whole =
                |name: &String| (breaks_level(name), name.clone(), format!("sidecar {name}"));
            causes.extend(added.0.keys().map(whole));
        }
        // If none stands out, as when all get their resources by default, all have a share.
        let is_any_marked = causes.iter().any(|(is_marked, ..)| *is_marked);
        let marked = causes.into_iter().filter(|(is_marked, ..)| *is_marked == is_any_marked);
        marked.map(|(_, sidecar, part)| (sidecar, part)).collect()
    }

    fn sentence(&self, whose: &str) -> String {
        let refuser = match self.by {
            Refuser::LimitRange => format!("LimitRange {}", Quoted(&self.object)),
            Refuser::ResourceQuota => format!("ResourceQuota {}", Quoted(&self.object)),
            _ => format!("the Pod Security level {}", self.object),
        };
        let refused = match (&self.container, &self.volume) {
            (Some(name), _) => format!("container {}", Quoted(name)),
            (_, Some(name)) => format!("the claim of volume {}", Quoted(name)),
            _ => "the pod".to_owned(),
        };
        format!("{refuser} refuses {refused}{whose}, because {}", self.cause)
    }
}
