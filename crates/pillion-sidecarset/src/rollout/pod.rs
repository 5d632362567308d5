//! What rollouts know of a running pod beyond the core's view: how its sidecars' containers are doing.

use std::collections::{BTreeMap, HashSet};
use std::ops::Deref;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use pillion_core::k8s::image;
use pillion_core::k8s::observed::{
    ContainerState, ContainerStatus, PodSpec, PodStatus, seconds, share,
};
use pillion_core::k8s::pod::{List, runs_to_completion};
use pillion_core::k8s::port_clash::PortClash;
use pillion_core::k8s::references::ContainerSpec;
use pillion_core::k8s::service::Port;
use pillion_core::k8s::sizing::Size;
use pillion_core::k8s::syntax::DNS_SUBDOMAIN;
use pillion_core::model::hot;
use pillion_core::model::keys::Keys;
use pillion_core::model::record::{Entry as RecordEntry, Record};
use pillion_core::model::running_pod::RunningPod;

use super::health::Retag;
use super::missed::Absence;
use super::resize::Delay;
use crate::set::Owner;

const KRUISE_SETS: &str = "kruise.io/sidecarset-injected-list";
const KRUISE_HASHES: &str = "kruise.io/sidecarset-hash";
const MAX_KRUISE_SETS: usize = 32;
/// How long a kubelet may take to notice a new image and to report, on top of stopping a container.
const KUBELET_SECONDS: i64 = 5;
/// A pod's owner chooses its grace period, and rollouts' waits and deadlines grow with it.
const LONGEST_GRACE_SECONDS: i64 = 600;
/// With the default grace period.
pub(super) const USUAL_RESTART_SECONDS: i64 = 30 + KUBELET_SECONDS;
const PULL_ERRORS: [&str; 4] =
    ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"];
/// A container that exits sooner may only have been waiting for its application.
const BRIEF_SECONDS: i64 = 10;

/// A running pod, with the health of its sidecars' containers.
#[derive(Debug, Clone, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Pod {
    running: Arc<RunningPod>,
    /// Its `resourceVersion`.
    pub version: Box<str>,
    pub(super) stage: Stage,
    /// Times are Unix seconds.
    pub(super) ready_since: Option<i64>,
    /// The generation of its spec, if its status is of that generation, and otherwise 0.
    reported_generation: u32,
    /// When its `Ready` condition last changed.
    changed_at: i64,
    /// By this many seconds after a write, the kubelet has acted on it.
    pub(super) restart_seconds: i64,
    /// Its grace period is longer than rollouts wait.
    pub(super) has_excessive_grace: bool,
    pub(super) in_job: bool,
    /// The scheduler has found no node for it.
    pub(super) is_unschedulable: bool,
    /// The kubelet cannot create one of its own containers, which no sidecar can be the cause of.
    pub(super) has_own_fault: bool,
    pub(super) resize_delay: Option<Delay>,
    /// Those of all its containers.
    pub(super) ports: Arc<[Port]>,
    pub(super) pull_secrets: Box<[Box<str>]>,
    /// Only those that may be a sidecar's.
    containers: Box<[Container]>,
    pub(super) sidecars: Arc<[RecordedSidecar]>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Unscheduled,
    Pending,
    Unknown,
    Running,
}

/// A sidecar that a pod has.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct RecordedSidecar {
    pub(super) name: Box<str>,
    pub(super) entry: RecordEntry,
    /// It has parameters, and no pod of its namespace has yet kept running with the same result.
    pub(super) awaits_trial: bool,
    /// The pod does not have it, and should.
    pub(super) absence: Option<Box<Absence>>,
}

#[derive(Debug, Clone, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub(super) struct Container {
    pub(super) name: Arc<str>,
    pub(super) list: List,
    pub(super) image: Arc<str>,
    /// Of its latest instance; empty before the first.
    pub(super) id: Box<str>,
    pub(super) run: Run,
    /// Few containers have one, and the box keeps the others small.
    pub(super) failure: Option<Box<Failure>>,
    /// Whether its status names the image of its spec.
    pub(super) shows_image: bool,
    /// The ID of the image that it runs, if its status names another.
    pub(super) other_image_id: Option<Box<str>>,
    /// Another pod has shown that ID to be the image of its spec.
    pub(super) has_proven_retag: bool,
    /// It began after the kubelet had reported the present spec, and so has that spec.
    pub(super) is_confirmed: bool,
    pub(super) survives_restart: bool,
    pub(super) restarts: u32,
    /// That of its spec.
    pub(super) size: Arc<Size>,
    /// Whether the kubelet has given it that.
    pub(super) has_size: bool,
    pub(super) slot: Option<Slot>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Run {
    /// It is starting, or is an init container that needs no more attention.
    Quiet,
    Unready,
    Ready {
        since: i64,
    },
    CannotPull,
    /// With the kubelet's reason.
    Failed(Box<str>),
}

/// The latest sign that a container does not work. It may be running again since.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Failure {
    /// The kubelet cannot create or start an instance.
    CannotStart,
    /// The same, because the namespace lacks a ConfigMap, a Secret or a key of one.
    LacksObject,
    /// The instance with this ID ended with an error, or ends again and again.
    Exited { id: Box<str>, at: i64, code: i32, was_brief: bool },
}

/// A container's part in a hot upgrade.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Slot {
    pub(super) version: u64,
    pub(super) is_working: bool,
}

impl Deref for Pod {
    type Target = RunningPod;

    fn deref(&self) -> &RunningPod {
        &self.running
    }
}

impl Pod {
    /// `None` for a pod that is of no concern to rollouts.
    pub fn new(
        running: &Arc<RunningPod>,
        metadata: &ObjectMeta,
        spec: &PodSpec,
        status: &PodStatus,
        keys: &Keys,
    ) -> Option<Self> {
        let annotation = |key: &str| metadata.annotations.as_ref()?.get(key).map(String::as_str);
        let sidecars = sidecars(running.record(keys), &annotation, spec);
        let stage = match &*status.phase {
            "Succeeded" | "Failed" => return None,
            _ if running.is_oversized => return None,
            _ if metadata.deletion_timestamp.is_some() => return None,
            _ if spec.node_name.is_empty() => Stage::Unscheduled,
            "Running" => Stage::Running,
            "Unknown" => Stage::Unknown,
            _ => Stage::Pending,
        };
        let may_own =
            |name: &str| sidecars.iter().any(|sidecar| sidecar.is_foreign() || sidecar.owns(name));
        let working = hot::read_working(annotation(hot::WORKING));
        let lists = [
            (List::InitContainers, &spec.init_containers, &status.init_container_statuses),
            (List::Containers, &spec.containers, &status.container_statuses),
        ];
        let in_job = runs_to_completion(&spec.restart_policy);
        let mut containers = Vec::new();
        for (list, declared, statuses) in lists {
            for declared in declared.iter().filter(|container| may_own(&container.name)) {
                let status = statuses
                    .iter()
                    .find(|status| status.name == declared.name)
                    .cloned()
                    .unwrap_or_default();
                let slot = slot(&declared.name, &working, &annotation);
                containers.push(Container::new(list, declared, status, slot, in_job));
            }
        }
        let all = status.init_container_statuses.iter().chain(&status.container_statuses);
        let mut waiting =
            all.filter(|own| !may_own(&own.name)).filter_map(|own| own.state.get("waiting"));
        let has_own_fault = waiting.any(|state| {
            state.reason == "CreateContainerConfigError" || PULL_ERRORS.contains(&&*state.reason)
        });
        let ready = status.conditions.iter().find(|condition| condition.r#type == "Ready");
        let changed_at = seconds(ready.and_then(|ready| ready.last_transition_time.as_ref()));
        Some(Self {
            running: Arc::clone(running),
            version: metadata.resource_version.as_deref().unwrap_or_default().into(),
            stage,
            ready_since: ready.is_some_and(|ready| ready.status == "True").then_some(changed_at),
            changed_at,
            reported_generation: (status
                .observed_generation
                .filter(|seen| Some(*seen) == metadata.generation))
            .map_or(0, |generation| generation.try_into().unwrap_or_default()),
            restart_seconds: spec
                .termination_grace_period_seconds
                .unwrap_or(30)
                .clamp(0, LONGEST_GRACE_SECONDS)
                .saturating_add(KUBELET_SECONDS),
            has_excessive_grace: spec.termination_grace_period_seconds
                > Some(LONGEST_GRACE_SECONDS),
            in_job,
            is_unschedulable: status
                .conditions
                .iter()
                .any(|condition| condition.reason == "Unschedulable"),
            has_own_fault,
            resize_delay: resize_delay(metadata, status),
            ports: Port::all_in(spec).collect(),
            pull_secrets: spec
                .image_pull_secrets
                .iter()
                .map(|secret| secret.name.as_str().into())
                .collect(),
            containers: containers.into(),
            sidecars: sidecars.into_iter().collect(),
        })
    }

    /// Keeps what it has in common with `other` only once.
    pub fn share_with(&mut self, other: &Self) {
        share(&mut self.sidecars, &other.sidecars);
        share(&mut self.ports, &other.ports);
        for (own, other) in self.containers.iter_mut().zip(&other.containers) {
            share(&mut own.name, &other.name);
            share(&mut own.image, &other.image);
            share(&mut own.size, &other.size);
        }
    }

    /// Learns from the pod's last version which containers began after the kubelet knew its spec.
    /// The first status of a generation proves nothing, since it may show a stopped container.
    pub fn follow(&mut self, earlier: &Self) {
        let generation = self.reported_generation;
        if self.uid == earlier.uid && generation != 0 && generation == earlier.reported_generation {
            for (own, before) in self.containers.iter_mut().zip(&earlier.containers) {
                own.is_confirmed =
                    own.name == before.name && (before.is_confirmed || own.id != before.id);
            }
        }
    }

    /// The same pod, if one of its containers runs one of these retags.
    pub(super) fn confirmed_by<'a>(&self, retags: impl Iterator<Item = &'a Retag>) -> Option<Self> {
        let mut confirmed = None;
        for (image, id) in retags {
            let runs_it =
                |own: &Container| own.image == *image && own.other_image_id.as_ref() == Some(id);
            if self.containers.iter().any(runs_it) {
                let pod: &mut Self = confirmed.get_or_insert_with(|| self.clone());
                pod.containers.iter_mut().for_each(|own| own.has_proven_retag |= runs_it(own));
            }
        }
        confirmed
    }

    pub fn has_sidecars(&self) -> bool {
        !self.sidecars.is_empty()
    }

    pub(super) fn with_sidecars(&self, sidecars: Arc<[RecordedSidecar]>) -> Self {
        Self { sidecars, ..self.clone() }
    }

    pub(super) fn sidecar(&self, name: &str) -> Option<&RecordedSidecar> {
        self.sidecars.iter().find(|recorded| *recorded.name == *name)
    }

    pub(super) fn unready_since(&self) -> Option<i64> {
        self.ready_since.is_none().then_some(self.changed_at)
    }

    pub(super) fn controller_uid(&self) -> Option<&str> {
        Some(&self.controller.as_ref()?.uid)
    }

    /// The workload that would replace it.
    pub(super) fn owner(&self) -> Option<Owner> {
        Some(Owner::new(&self.namespace, self.controller.as_ref()?))
    }

    pub(super) fn container(&self, name: &str) -> Option<&Container> {
        self.containers.iter().find(|container| *container.name == *name)
    }

    /// A port that a sidecar seems to keep from another container.
    pub(super) fn suspected_clash(&self, recorded: &RecordedSidecar) -> Option<&PortClash> {
        self.port_clash.as_deref().filter(|clash| clash.is_caused_by(|name| recorded.owns(name)))
    }

    pub(super) fn containers_of<'a>(
        &'a self,
        recorded: &'a RecordedSidecar,
    ) -> impl Iterator<Item = &'a Container> {
        self.containers.iter().filter(|container| recorded.owns(&container.name))
    }
}

impl RecordedSidecar {
    /// Whether another injector added it, so that its revision is not known.
    pub(super) fn is_foreign(&self) -> bool {
        self.entry.revision.is_empty()
    }

    pub(super) fn owns(&self, container: &str) -> bool {
        self.entry.container_names().any(|name| name == container)
    }
}

impl Container {
    fn new(
        list: List,
        spec: &ContainerSpec,
        status: ContainerStatus,
        slot: Option<Slot>,
        in_job: bool,
    ) -> Self {
        let keeps_running = list == List::Containers || spec.restart_policy == "Always";
        let run = match status
            .state
            .first_key_value()
            .map(|(kind, state)| (&**kind, &*state.reason, state))
        {
            Some(("running", _, state)) if keeps_running && status.ready => {
                Run::Ready { since: seconds(state.started_at.as_ref()) }
            }
            Some(("running", ..)) if keeps_running => Run::Unready,
            Some(("terminated", "Completed", _)) if !keeps_running => Run::Quiet,
            None
            | Some(
                ("running", ..) | ("waiting", "" | "ContainerCreating" | "PodInitializing", _),
            ) => Run::Quiet,
            Some((_, reason, state)) if PULL_ERRORS.contains(&reason) => {
                // After a write, the error is about the previous image until the kubelet has tried
                // the new one.
                let is_stale =
                    state.message.contains("image \"") && !state.message.contains(&spec.image);
                if is_stale { Run::Quiet } else { Run::CannotPull }
            }
            Some((_, reason, _)) => Run::Failed(reason.into()),
        };
        // A Job's sidecar is stopped when the work is done, and may answer that with any code.
        let may_be_done = in_job && keeps_running;
        let is_running = status.state.contains_key("running");
        let shows_image = image::is_reported(&spec.image, &status.image, &status.image_id);
        Self {
            failure: Failure::of(&status, &run, may_be_done).map(Box::new),
            name: spec.name.as_str().into(),
            list,
            image: spec.image.as_str().into(),
            shows_image,
            other_image_id: (!shows_image && !status.image_id.is_empty())
                .then(|| status.image_id.into()),
            has_proven_retag: false,
            is_confirmed: false,
            survives_restart: spec.survives_restart(),
            id: status.container_id.into(),
            run,
            restarts: status.restart_count,
            has_size: status.resources.is_none_or(|actual| spec.resources.is_met_by(&actual))
                || !is_running,
            size: Arc::new(spec.resources.clone()),
            slot,
        }
    }
}

impl Failure {
    fn of(status: &ContainerStatus, run: &Run, may_be_done: bool) -> Option<Self> {
        let waiting = status.state.get("waiting").map(|state| &*state.reason);
        let is_looping = waiting == Some("CrashLoopBackOff");
        if let (Some(state), false, Run::Failed(_)) = (status.state.get("waiting"), is_looping, run)
        {
            let lacks_object = state.reason == "CreateContainerConfigError"
                && ["not found", "couldn't find key"]
                    .iter()
                    .any(|text| state.message.contains(text));
            return Some(if lacks_object { Self::LacksObject } else { Self::CannotStart });
        }
        // The kubelet reports an unknown cause for the containers of a node that has restarted.
        let is_error = |end: &&ContainerState| {
            is_looping || end.exit_code != 0 && !end.reason.ends_with("Unknown")
        };
        let ends = [
            status.state.get("terminated").filter(|_| !may_be_done),
            status.last_state.get("terminated"),
        ];
        let end = ends.into_iter().flatten().find(is_error)?;
        let at = seconds(end.finished_at.as_ref());
        let was_brief = at.saturating_sub(seconds(end.started_at.as_ref())) < BRIEF_SECONDS;
        Some(Self::Exited {
            id: end.container_id.as_str().into(),
            at,
            code: end.exit_code,
            was_brief,
        })
    }
}

/// A condition that the kubelet set before the last write says nothing of that.
fn resize_delay(metadata: &ObjectMeta, status: &PodStatus) -> Option<Delay> {
    let is_current =
        status.observed_generation.is_none_or(|seen| Some(seen) >= metadata.generation);
    let mut conditions =
        status.conditions.iter().filter(|own| is_current && own.r#type.starts_with("PodResize"));
    conditions.find_map(|condition| Delay::from_reason(&condition.reason))
}

/// Those of the record, and those that OpenKruise injected and the record does not have yet.
fn sidecars<'a>(
    record: Record,
    annotation: &impl Fn(&str) -> Option<&'a str>,
    spec: &PodSpec,
) -> Vec<RecordedSidecar> {
    let mut record = record.without_bare_names().0;
    let hashes: serde_json::Value = annotation(KRUISE_HASHES)
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default();
    // A pod's author can write these annotations.
    let sets = annotation(KRUISE_SETS).into_iter().flat_map(|list| list.split(','));
    for set in sets.take(MAX_KRUISE_SETS).filter(|set| DNS_SUBDOMAIN.check(set).is_ok()) {
        let declared = hashes
            .get(set)
            .map(|hash| pillion_core::k8s::json::items(hash, "sidecarList"))
            .unwrap_or_default();
        let declared: HashSet<_> = declared.iter().filter_map(|name| name.as_str()).collect();
        let is_listed = |name: &String| {
            let stem = name
                .rsplit_once('-')
                .map(|parts| parts.0)
                .filter(|stem| hot::slots(stem).contains(name));
            declared.contains(name.as_str()) || stem.is_some_and(|stem| declared.contains(stem))
        };
        let listed = |list: &[ContainerSpec]| {
            list.iter().map(|container| container.name.clone()).filter(is_listed).collect()
        };
        let mut entry = RecordEntry::default();
        (entry.init_containers, entry.containers) =
            (listed(&spec.init_containers), listed(&spec.containers));
        entry.selected = true;
        record.entry(format!("{set}:latest")).or_insert(entry);
    }
    let recorded = |(name, entry): (String, _)| RecordedSidecar {
        name: name.into(),
        entry,
        awaits_trial: false,
        absence: None,
    };
    record.into_iter().map(recorded).collect()
}

fn slot<'a>(
    name: &str,
    working: &BTreeMap<String, String>,
    annotation: &impl Fn(&str) -> Option<&'a str>,
) -> Option<Slot> {
    let sidecar = name.rsplit_once('-')?.0;
    let works_first = *working.get(sidecar)? == format!("{sidecar}-1");
    let version = annotation(&hot::version_key(name))?.parse().ok()?;
    Some(Slot { version, is_working: name.ends_with("-1") == works_first })
}
