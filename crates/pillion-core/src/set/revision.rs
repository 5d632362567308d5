//! A set's ControllerRevisions, and the state of a rollout, which the latest one carries.
//!
//! Kept there, a pause or an undo is out of reach of whatever applies the set's manifest, and ends
//! when another revision becomes the latest. Every later release must read what this one writes.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::runtime::RawExtension;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{GROUP, Set, SetObject, Status, compile};
use crate::diagnostic::Report;
use crate::document::Node;
use crate::json::is_unset;

/// The label that names a revision's set.
pub const SET_LABEL: &str = "pillion.dev/sidecarset";
const STATE: &str = "pillion.dev/rollout";

/// One version of what a set adds to pods.
#[derive(Debug, Clone)]
pub struct Revision {
    /// What is known of its rollout.
    pub state: State,
    /// With the selectors and strategies that the set had when this was last the latest.
    pub(crate) set: Arc<Set>,
    stored: ControllerRevision,
}

/// What is known of a revision's rollout. Only the latest revision's has an effect.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct State {
    /// The `customVersion`s that name it.
    pub versions: Vec<String>,
    /// The revision that most available pods had when this one became the latest.
    pub fallback: Option<String>,
    /// Why no more pods are upgraded.
    pub hold: Option<Hold>,
    /// Where pods go instead of to this revision.
    pub undo: Option<Undo>,
    /// How many commands have changed this.
    pub commands: u32,
    /// The whole status of an OpenKruise set, whose own CRD keeps only the counters.
    pub status: Option<Status>,
    /// The rest of the set's spec, for when a later version is invalid.
    pub(crate) policy: Map<String, Value>,
    /// When the progress deadline's clock was last started, in Unix seconds.
    pub(crate) started_at: i64,
    /// Nothing was left to do at the last look.
    pub(crate) is_finished: bool,
    /// By the controller's UID.
    pub(crate) vacancies: BTreeMap<String, Vacancy>,
    #[serde(flatten)]
    newer_fields: Map<String, Value>,
}

/// What a controller must have again, after the rollout has evicted or broken one of its pods.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Vacancy {
    pub(crate) pods: usize,
    pub(crate) available: usize,
    pub(crate) is_eviction: bool,
    /// When to stop waiting, if ever.
    pub(crate) until: Option<i64>,
}

/// Why a rollout stands still.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Hold {
    /// By `pillion rollout pause`.
    Paused,
    /// By `progressDeadlineSeconds`.
    DeadlineExceeded,
}

/// A way back from the latest revision.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Undo {
    /// The revision's name.
    pub to: String,
    /// Whether the progress deadline caused it.
    pub is_automatic: bool,
}

/// What `pillion rollout` can ask for.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Command<'a> {
    /// Upgrade no more pods.
    Pause,
    /// End a pause or a halt, and stop waiting for pods' replacements.
    Resume,
    /// Move pods to this revision. The latest one ends an undo.
    MoveTo(&'a Revision),
}

impl Revision {
    /// `None` if it is not a set's, or holds nothing that compiles.
    pub fn read(mut stored: ControllerRevision) -> Option<Self> {
        stored.metadata.managed_fields = None;
        let name = stored.metadata.labels.as_ref()?.get(SET_LABEL)?;
        let state = stored.metadata.annotations.as_ref().and_then(|it| it.get(STATE));
        let state: State =
            state.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        let mut spec = stored.data.0.get("spec")?.as_object()?.clone();
        spec.extend(state.policy.clone());
        let object = json!({"apiVersion": format!("{GROUP}/v1alpha1"), "metadata": {"name": name}, "spec": spec});
        let set = compile::compile(&Node::from_value(&object), &mut Report::unread()).ok()?;
        Some(Self { state, set: Arc::new(set), stored })
    }

    /// One that has yet to be stored.
    pub(crate) fn new(set: &Arc<Set>) -> Self {
        let labels = [(SET_LABEL, &*set.name), ("app.kubernetes.io/managed-by", "pillion")];
        let metadata = ObjectMeta {
            name: Some(set.revision_name()),
            labels: Some(labels.map(|(key, value)| (key.to_owned(), value.to_owned())).into()),
            ..ObjectMeta::default()
        };
        let data = RawExtension(json!({"spec": set.template_json}));
        let stored = ControllerRevision { data, metadata, revision: None };
        Self { state: State::default(), set: Arc::clone(set), stored }
    }

    /// `<set>-<hash>`.
    pub fn name(&self) -> &str {
        self.stored.metadata.name.as_deref().unwrap_or_default()
    }

    /// The name of its set.
    pub fn set_name(&self) -> &str {
        &self.set.name
    }

    /// Its place in the history. The latest has the highest.
    pub fn number(&self) -> i64 {
        self.stored.revision.unwrap_or_default()
    }

    /// Its containers' names and images.
    pub fn images(&self) -> impl Iterator<Item = (&str, &str)> {
        self.set.sidecar.spec.parts(false).map(|part| (part.name(), part.image()))
    }

    /// The metadata of its ControllerRevision.
    pub fn metadata(&self) -> &ObjectMeta {
        &self.stored.metadata
    }

    /// Its ControllerRevision, with the `resourceVersion` that was read, if any.
    pub fn to_stored(&self) -> ControllerRevision {
        let (mut stored, mut state) = (self.stored.clone(), json!(self.state));
        if let Some(fields) = state.as_object_mut() {
            fields.retain(|_, value| !is_unset(value));
        }
        stored
            .metadata
            .annotations
            .get_or_insert_default()
            .insert(STATE.to_owned(), state.to_string());
        stored
    }

    /// Changes the state of this revision, which must be the latest.
    pub fn obey(&mut self, command: Command<'_>, now: i64) {
        self.state.commands = self.state.commands.wrapping_add(1);
        match command {
            Command::Pause => self.state.hold = Some(Hold::Paused),
            Command::Resume => self.state.restart(now),
            Command::MoveTo(target) => {
                let undo = Undo { to: target.name().to_owned(), is_automatic: false };
                self.state.undo = (target.name() != self.name()).then_some(undo);
                self.state.restart(now);
            }
        }
    }

    pub(crate) fn renumber(&mut self, number: i64) {
        self.stored.revision = Some(number);
    }

    /// History goes by the set's name, so a set that is made anew takes over what is left.
    pub(crate) fn give_to(&mut self, owner: &SetObject) {
        self.stored.metadata.owner_references = Some(vec![owner.owner_reference()]);
    }

    /// Whether storing it in the place of `other` would change nothing.
    pub(crate) fn is_stored_as(&self, other: &Self) -> bool {
        (&self.state, self.number(), self.owner()) == (&other.state, other.number(), other.owner())
    }

    pub(crate) fn owner(&self) -> Option<&str> {
        Some(&self.metadata().owner_references.as_ref()?.first()?.uid)
    }
}

impl State {
    pub(crate) fn restart(&mut self, now: i64) {
        (self.hold, self.started_at, self.is_finished) = (None, now, false);
        self.vacancies.clear();
    }

    pub(crate) fn roll_back(&mut self, to: &str, now: i64) {
        self.undo = Some(Undo { to: to.to_owned(), is_automatic: true });
        self.restart(now);
    }
}

impl Set {
    pub(crate) fn revision_name(&self) -> String {
        format!("{}-{}", self.name, self.sidecar.revision())
    }
}
