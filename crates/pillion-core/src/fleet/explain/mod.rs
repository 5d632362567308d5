//! An outcome, spelt out for a person: each sidecar, why it applies or not, and what it needs.

mod formats;
mod hints;
mod parts;
mod subject;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use hints::{Hint, never_ending};
use indexmap::IndexSet;
use pillion_yaml::document::Node;
use pillion_yaml::text::Quoted;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use subject::{Holder, Subject};

use super::prediction::{Policies, Prediction, Refusal, Trial, patched};
use super::status::{self, SidecarStatus, State};
use super::stored_warnings::StoredWarnings;
use crate::inject::{self, OwnPod, covers, reaches_pod};
use crate::k8s::dependency::Dependency;
use crate::k8s::pod::List;
use crate::model::catalog::{Catalog, Definition, Good};
use crate::model::context::PodContext;
use crate::model::dependency::Presence;
use crate::model::name::Name;
use crate::model::outcome::{Code, Outcome, Reason};
use crate::model::params::ParameterValue;
use crate::model::record::Record;
use crate::model::running_pod::RunningPod;
use crate::model::settings::Settings;
use crate::model::sidecar::needs::Need;
use crate::model::sidecar::{Part, Sidecar};

/// The code of a set whose selectors pass the pod by. Admission never looks at such a set.
const NOT_SELECTED: &str = "not_selected";
/// The code of an annotation whose format this installation does not read.
pub const SWITCHED_OFF: &str = "switched_off";

/// The answer to `POST /explain`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    /// Why no sidecar is considered at all, if so.
    pub left_alone: Option<String>,
    /// Why admission would refuse the pod now, if so.
    pub refusal: Option<String>,
    /// Why Pillion or the namespace would refuse a pod that passes without its sidecars.
    #[serde(default)]
    pub refusals: Vec<Refusal>,
    /// What admission would warn of now, and for a pod that exists what it did warn of.
    pub warnings: Vec<String>,
    /// What looks like a mistake.
    pub hints: Vec<String>,
    /// The containers that admission would add now.
    pub new_containers: Vec<String>,
    /// Those that concern the pod come first.
    pub sidecars: Vec<Considered>,
}

/// One sidecar and one pod.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Considered {
    /// The sidecar's name.
    pub name: String,
    /// Where it is defined.
    pub source: Option<String>,
    /// Whether the pod has it, asks for it or is selected by it.
    pub is_relevant: bool,
    /// The code of what admission would do with it now.
    pub reason: String,
    /// The same, for people.
    pub message: String,
    /// How a pod that exists stands with it.
    pub state: Option<State>,
    /// The cause of that state.
    pub detail: Option<String>,
    /// Its parts, by the pod's field.
    pub adds: BTreeMap<String, Vec<String>>,
    /// What it needs in the namespace.
    pub needs: Vec<Requirement>,
    /// The value of each of its parameters.
    #[serde(default)]
    pub params: Vec<ParameterValue>,
}

/// An object that a sidecar needs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Requirement {
    /// The object.
    #[serde(flatten)]
    pub object: Dependency,
    /// The part that names it.
    pub used_by: String,
    /// Whether it is there.
    pub state: Availability,
}

/// Whether a needed object is there.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Availability {
    /// It is.
    Present,
    /// It is not, and Pillion creates it once a pod has the sidecar.
    Provided,
    /// It is not.
    Missing,
    /// Nobody could look.
    Unknown,
}

/// What an explanation is made from.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    /// What was asked about.
    pub subject: &'a Subject,
    /// The engine's input for its pod.
    pub context: PodContext<'a>,
    /// What the engine decided.
    pub outcome: &'a Outcome,
}

impl Considered {
    /// Whether a new pod gets it.
    pub fn applies(&self) -> bool {
        [Code::Injected, Code::Adopted].iter().any(|code| code.as_str() == self.reason)
    }

    fn new(reason: &str, message: impl Into<String>) -> Self {
        Self { reason: reason.to_owned(), message: message.into(), ..Self::default() }
    }

    fn about(self, name: &Name, definition: &Definition) -> Self {
        Self { name: name.to_string(), source: Some(definition.origin().to_string()), ..self }
    }

    fn with_status(self, status: Option<&SidecarStatus>) -> Self {
        let detail = status.map(|status| status.detail.clone()).filter(|detail| !detail.is_empty());
        Self { state: status.map(|status| status.state), detail, ..self }
    }
}

impl Case<'_> {
    /// Spells it out.
    pub fn explain(self) -> Explanation {
        let PodContext { catalog, facts, settings, .. } = self.context;
        let running = self.running_pod();
        let statuses =
            running.iter().flat_map(|pod| status::assess_each(pod, catalog, facts, settings));
        let (by_name, by_format): (Vec<_>, Vec<_>) =
            statuses.partition(|status| status.request_key.is_none());
        let resources = self.resources(&by_format, running.as_ref());
        let new_containers = self.new_containers(&resources);
        let mut sidecars = self.sidecars(&by_name, running.as_ref());
        sidecars.extend(resources);
        let switched_off = self.switched_off(running.as_ref());
        // Admission says that such a pod requests nothing, because it does not read the request.
        let is_untrue =
            |code: &str| code == Code::NotRequested.as_str() && !switched_off.is_empty();
        let left_alone = self.verdict_on_pod().filter(|verdict| !is_untrue(verdict.code.as_str()));
        for row in sidecars.iter_mut().filter(|row| is_untrue(&row.reason)) {
            row.message = spell(None).message;
        }
        sidecars.extend(switched_off);
        sidecars.sort_by_key(|row| !row.is_relevant);
        let leaving = self.subject.exists.then_some(&self.subject.pod);
        Explanation {
            left_alone: left_alone.map(|reason| reason.sentence.clone()),
            refusal: self.outcome.refusal.clone(),
            refusals: self.predict(&Policies::read(&self.subject.policies), 1, leaving).blamed(),
            warnings: self.warnings(running.as_ref()),
            hints: self.hints(),
            new_containers,
            sidecars,
        }
    }

    /// What a workload's author should know of its values for parameters.
    pub fn parameter_warnings(&self) -> Vec<String> {
        let PodContext { target, catalog, settings, .. } = self.context;
        let invalid = self.outcome.reasons.iter().filter(|own| own.code == Code::InvalidParameter);
        let refusals =
            invalid.map(|reason| format!("its pods will be refused: {}", reason.sentence));
        let unknown = catalog.unknown_parameters("pod", target.pod.annotations(), &settings.keys);
        let hints = self.subject.hints(catalog, settings).into_iter();
        let misplaced = hints.filter(|hint| catalog.is_parameter(&hint.key, &settings.keys));
        refusals.chain(unknown).chain(misplaced.map(|hint| hint.message)).collect()
    }

    /// Says whether some new pods would be admitted, once `leaving` has gone.
    pub(super) fn predict(
        &self,
        policies: &Policies,
        replicas: u32,
        leaving: Option<&Value>,
    ) -> Prediction {
        let PodContext { facts, settings, .. } = self.context;
        let untouched = Outcome::default();
        let outcome = if status::is_bypassed(self.context) { &untouched } else { self.outcome };
        policies.predict(&Trial {
            alone: &self.subject.pod,
            outcome,
            injected: &patched(&self.subject.pod, outcome),
            namespace: facts.namespace.present(),
            keys: &settings.keys,
            replicas,
            existing: self.subject.pods,
            leaving,
        })
    }

    fn running_pod(&self) -> Option<RunningPod> {
        let subject = Some(self.subject).filter(|subject| subject.exists)?;
        let mut pod = RunningPod::read(&subject.pod, &self.context.settings.formats)?;
        pod.absent.clone_from(&subject.absent);
        pod.set_read_at(subject.read_at);
        Some(pod)
    }

    fn new_containers(&self, resources: &[Considered]) -> Vec<String> {
        let added = self.outcome.reasons.iter().filter(|reason| reason.code == Code::Injected);
        let sidecars: Vec<_> = added.filter_map(|reason| self.sidecar(reason)).collect();
        let containers = sidecars.iter().flat_map(|sidecar| &sidecar.containers);
        let added = resources.iter().filter(|row| row.reason == Code::Injected.as_str());
        let agents = added
            .flat_map(|row| List::ALL.map(|list| row.adds.get(list.field())))
            .flatten()
            .flatten();
        let agents = agents.filter_map(|agent| agent.split(' ').next());
        containers.map(|container| &*container.name).chain(agents).map(str::to_owned).collect()
    }

    /// Those of admission now, and those that the pod got when it was created.
    fn warnings(&self, running: Option<&RunningPod>) -> Vec<String> {
        let current = &self.outcome.warnings;
        let stored = running.map(|pod| StoredWarnings(pod, &self.context.settings.keys));
        let older = stored.into_iter().flat_map(|stored| stored.other_than(current));
        let all: IndexSet<_> = current.iter().map(String::as_str).chain(older).collect();
        all.into_iter().map(str::to_owned).collect()
    }

    fn hints(&self) -> Vec<String> {
        let PodContext { catalog, settings, .. } = self.context;
        let hints = self.subject.hints(catalog, settings).into_iter();
        let mut hints: Vec<_> = hints.map(|hint| hint.message).collect();
        let bypass = &settings.keys.bypass;
        if status::is_bypassed(self.context) {
            hints.push(format!(
                "the namespace is labelled {bypass}=true, so its pods do not reach Pillion"
            ));
        }
        let is_in_pod = |code: Code| code.applies() || code == Code::AlreadyInjected;
        let reasons = self.outcome.reasons.iter().filter(|reason| is_in_pod(reason.code));
        let in_pod = reasons.filter_map(|reason| self.sidecar(reason));
        hints.extend(in_pod.filter(|_| self.subject.is_job).filter_map(|sidecar| {
            let in_job = inject::fits_as_job(&sidecar, self.context);
            let ordinary = sidecar.spec.parts(in_job).filter(|part| part.list == List::Containers);
            let ordinary: Vec<_> = ordinary.flat_map(Part::names).collect();
            never_ending(&sidecar, |name| ordinary.iter().any(|ordinary| ordinary == name))
        }));
        hints
    }

    /// The reason, if it is one for the pod as a whole.
    fn verdict_on_pod(&self) -> Option<&Reason> {
        let PodContext { target, settings, .. } = self.context;
        let has_record = target.pod.annotation(&settings.keys.record).is_some();
        self.outcome.reasons.iter().find(|reason| match reason.code {
            Code::UnknownSidecar => false,
            // The pod may still get what a format's own annotations ask for.
            _ if self.outcome.reasons.iter().any(|reason| reason.request_key.is_some()) => false,
            Code::AlreadyInjected if has_record => false,
            _ => reason.sidecar.is_none(),
        })
    }

    fn sidecars(
        &self,
        statuses: &[SidecarStatus],
        running: Option<&RunningPod>,
    ) -> Vec<Considered> {
        let Self { context, outcome, .. } = *self;
        let mut rows = Vec::new();
        for (name, definition) in context.catalog.definitions() {
            let own = outcome.reasons.iter().find(|reason| reason.sidecar.as_ref() == Some(name));
            let row = if own.is_some() { spell(own) } else { self.passed_by(definition) };
            rows.push(Considered { is_relevant: own.is_some(), ..row.about(name, definition) });
        }
        // A reason carries no name for an undefined sidecar, but such reasons keep the order of the
        // request.
        let by_name = outcome.reasons.iter().filter(|reason| reason.request_key.is_none());
        let mut unnamed = by_name.filter(|reason| reason.sidecar.is_none());
        let wanted = inject::wanted(context);
        for name in wanted.iter().chain(statuses.iter().map(|status| &status.sidecar)) {
            if !rows.iter().any(|row| row.name == *name) {
                rows.push(Considered { name: name.clone(), ..spell(unnamed.next()) });
            }
        }
        for row in &mut rows {
            let status = statuses.iter().find(|status| status.sidecar == row.name);
            *row = std::mem::take(row).with_status(status);
            row.is_relevant |= status.is_some() || wanted.contains(&row.name);
            if let Some(good) = row.name.parse().ok().and_then(|name| self.good(&name))
                && row.is_relevant
            {
                let has_it = row.reason == Code::AlreadyInjected.as_str();
                let Some((sidecar, params)) = self.with_values(good) else { continue };
                row.adds = parts::added_by(&sidecar, inject::fits_as_job(&sidecar, context));
                row.needs = self.needs(&sidecar, running.filter(|_| has_it));
                row.params = params;
            }
        }
        rows
    }

    /// Why admission did not consider a sidecar.
    fn passed_by(&self, definition: &Definition) -> Considered {
        let (pod, namespace) = (self.context.target.pod, self.context.target.namespace);
        let verdict = self.verdict_on_pod();
        let is_final =
            |verdict: &Reason| !matches!(verdict.code, Code::NotRequested | Code::OptedOut);
        match definition {
            _ if verdict.is_some_and(is_final) => spell(verdict),
            Definition::Broken(broken) => {
                let message = format!("it is broken: {}", broken.error);
                Considered::new(Code::BrokenDefinition.as_str(), message)
            }
            Definition::Good(Good { targeting: Some(set), .. })
                if let Some(selector) = &set.selector =>
            {
                let why = match selector.unmet(|key| pod.label(key)) {
                    Some(term) => format!("its selector wants {term}"),
                    None if covers(set, namespace, self.context.facts) == Some(false) => {
                        format!("it does not select namespace {}", Quoted(namespace))
                    }
                    None => "a canary of it selects the pod".to_owned(),
                };
                Considered::new(NOT_SELECTED, why)
            }
            Definition::Good(_) => spell(verdict),
        }
    }

    /// `running` is the pod, if it has the sidecar.
    fn needs(&self, sidecar: &Sidecar, running: Option<&RunningPod>) -> Vec<Requirement> {
        let namespace = self.context.target.namespace;
        let applies = |need: &&Need| match running {
            Some(pod) => pod.references.contains(&need.dependency),
            None => reaches_pod(need, sidecar, [sidecar].into_iter(), self.context.target),
        };
        let requirement = |Need { dependency, route }: &Need| {
            let objects = self.context.facts.objects;
            let is_provided = running.is_none()
                && sidecar.dependencies.provides(dependency, namespace)
                && objects.is_some_and(|objects| objects.can_provide(dependency.kind));
            let state = match objects.map(|object| object.presence(namespace, dependency)) {
                Some(Presence::Present) => Availability::Present,
                _ if is_provided => Availability::Provided,
                Some(Presence::Absent | Presence::Unseen) => Availability::Missing,
                Some(Presence::Unknown) | None => Availability::Unknown,
            };
            Requirement { object: dependency.clone(), used_by: route.to_string(), state }
        };
        sidecar.needs.iter().filter(applies).map(requirement).collect()
    }

    fn good(&self, name: &Name) -> Option<&Good> {
        self.context.catalog.get(name)?.good()
    }

    fn sidecar(&self, reason: &Reason) -> Option<Arc<Sidecar>> {
        Some(self.with_values(self.good(reason.sidecar.as_ref()?)?)?.0)
    }

    /// The sidecar as the pod has it or would get it, with its values. `None` if those refuse it.
    fn with_values(&self, good: &Good) -> Option<(Arc<Sidecar>, Vec<ParameterValue>)> {
        let (context, keys) = (self.context, &self.context.settings.keys);
        let record = context.target.pod.annotation(&keys.record);
        let record = record.and_then(|text| Record::read(text, context.target.pod));
        let record = &record.unwrap_or_default();
        let (outline, own) = match record.0.get(good.name.as_str()) {
            Some(entry) if good.sidecar.has_params() || entry.params.is_some() => {
                let outline = good.at_revision(&entry.revision);
                (outline, outline.as_recorded(entry.params.as_ref(), keys)?)
            }
            _ => {
                let outline = context.revision_of(good);
                let names = self.outcome.reasons.iter().filter_map(|own| own.sidecar.as_ref());
                let all = names.filter_map(|name| Some(context.revision_of(self.good(name)?)));
                let pod = OwnPod { context, record, arriving: &all.collect::<Vec<_>>() };
                (outline, pod.render(outline).unwrap_or_else(|| Ok(outline.clone().into())).ok()?)
            }
        };
        let values =
            own.rendering.as_ref().map(|rendering| outline.values(&rendering.inputs, keys));
        Some((own, values.unwrap_or_default()))
    }
}

impl Subject {
    fn hints(&self, catalog: &Catalog, settings: &Settings) -> Vec<Hint> {
        let pod = Holder::read("the pod", true, &Node::from_value(&self.pod));
        let holders = [&pod].into_iter().chain(&self.surroundings);
        holders.flat_map(|holder| holder.hints(&pod, catalog, settings)).collect()
    }
}

/// A row for what admission said of a sidecar. If it said nothing, nobody asked for that one.
fn spell(reason: Option<&Reason>) -> Considered {
    match reason {
        Some(reason) => Considered::new(reason.code.as_str(), &reason.sentence),
        None => Considered::new(Code::NotRequested.as_str(), "it is not requested"),
    }
}
