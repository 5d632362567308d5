//! The fields of a running pod that show which sidecars it has and should have.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexSet;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use pillion_yaml::text::truncate;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::keys::Keys;
use super::pod_format::PodFormats;
use super::record::Record;
use crate::k8s::dependency::{Dependency, Kind};
use crate::k8s::observed::{PodSpec, PodStatus, seconds, share};
use crate::k8s::pod::{self, List, MIRROR_ANNOTATION, Metadata, Text};
use crate::k8s::port_clash::PortClash;
use crate::k8s::references::{ContainerSpec, Volume};
use crate::k8s::syntax::DNS_SUBDOMAIN;

const MAX_MESSAGE_CHARS: usize = 300;
/// Each becomes an Event, and a pod's author can write the annotation too.
const MAX_WARNINGS: usize = 64;
/// Bounds the memory that a pod takes, and the work on it, whatever its author puts in it.
const MAX_SIZE: usize = 64 << 10;
/// What each label, container, reference and so on counts for, on top of its text.
const ENTRY_SIZE: usize = 48;
/// A rollout stores these in its revision's annotation, and the API server limits none of them.
const MAX_CONTROLLER_BYTES: usize = 512;
const MAX_AWAITED: usize = 100;
/// The end of a sentence about a pod that is beyond the limit.
pub const OVERSIZED: &str = "is ignored, because its labels, its annotations for Pillion and the \
    names in its spec take more than 64 KiB";

type Pair = (Box<str>, Box<str>);

/// A pod. It holds no env values, and `pillion status` sends it to the server as JSON.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct RunningPod {
    /// Its namespace.
    pub namespace: Arc<str>,
    /// Its name.
    pub name: Box<str>,
    /// Its UID.
    pub uid: Box<str>,
    /// When it was created, in Unix seconds.
    pub created: i64,
    /// Its controller.
    #[serde(skip)]
    pub controller: Option<Arc<OwnerReference>>,
    /// The objects that it uses, the optional ones too.
    pub(crate) references: Arc<[Dependency]>,
    /// The awaited objects that the pod's reader found to be missing. The server does not look them
    /// up, because a caller could then probe any name.
    pub absent: Vec<Dependency>,
    /// While it is pending: what each container cannot start without.
    pub(crate) awaited: Arc<[(Box<str>, Dependency)]>,
    labels: Arc<[Pair]>,
    /// Only Pillion's annotations, under any prefix, and those that pod formats keep.
    annotations: Arc<[Pair]>,
    pub(super) containers: Arc<[Box<str>]>,
    /// The containers that the kubelet cannot run, each with its reason.
    pub(crate) failures: Box<[Pair]>,
    pub port_clash: Option<Box<PortClash>>,
    pub is_instrumented: bool,
    pub(crate) is_pending: bool,
    pub is_terminating: bool,
    /// It is beyond the limit on size, so nothing is known of it but its name.
    pub is_oversized: bool,
}

impl RunningPod {
    /// Keeps what matters of a pod.
    pub fn new(
        metadata: &ObjectMeta,
        spec: &PodSpec,
        status: &PodStatus,
        formats: &PodFormats,
    ) -> Self {
        let text = |text: &Option<String>| text.as_deref().unwrap_or_default().into();
        let pairs = |map: &Option<BTreeMap<String, String>>, wanted: &dyn Fn(&str) -> bool| {
            let kept = map.iter().flatten().filter(|(key, _)| wanted(key));
            kept.map(|(key, value)| (key.as_str().into(), value.as_str().into())).collect()
        };
        let containers = spec.init_containers.iter().chain(&spec.containers);
        let statuses = status.init_container_statuses.iter().chain(&status.container_statuses);
        let failures = statuses.filter_map(|container| {
            let waiting = container.state.get("waiting")?;
            let failure = match (&*waiting.reason, truncate(&waiting.message, MAX_MESSAGE_CHARS)) {
                ("" | "ContainerCreating" | "PodInitializing", _) => return None,
                (reason @ "CrashLoopBackOff", _) | (reason, "") => reason.to_owned(),
                (reason, message) => format!("{reason}: {message}"),
            };
            Some((container.name.as_str().into(), failure.into()))
        });
        let named = Self {
            namespace: metadata.namespace.as_deref().unwrap_or_default().into(),
            name: text(&metadata.name),
            uid: text(&metadata.uid),
            created: seconds(metadata.creation_timestamp.as_ref()),
            is_terminating: metadata.deletion_timestamp.is_some(),
            ..Self::default()
        };
        let pod = Self {
            controller: controller(metadata).cloned().map(Arc::from),
            references: references(spec).into_iter().collect(),
            labels: pairs(&metadata.labels, &|_| true),
            annotations: pairs(&metadata.annotations, &|key| {
                key == MIRROR_ANNOTATION
                    || Keys::could_contain(key)
                    || formats.iter().any(|format| format.keeps(key))
            }),
            ..named.clone()
        };
        if pod.size(spec) > MAX_SIZE {
            return Self { is_oversized: true, ..named };
        }
        Self {
            awaited: if status.phase == "Pending" {
                awaited(&pod.name, spec).into()
            } else {
                Arc::default()
            },
            containers: containers.map(|container| container.name.as_str().into()).collect(),
            failures: failures.collect(),
            port_clash: PortClash::find(spec, status).map(Box::new),
            is_instrumented: [
                (List::InitContainers, &spec.init_containers),
                (List::Containers, &spec.containers),
            ]
            .into_iter()
            .any(|(list, all)| {
                all.iter().any(|container| {
                    formats.iter().any(|format| format.shows_agent(list, container))
                })
            }),
            is_pending: status.phase == "Pending",
            ..pod
        }
    }

    /// About how much memory it takes, with what rollouts keep of its spec and its record.
    fn size(&self, spec: &PodSpec) -> usize {
        let pairs = self.labels.iter().chain(&*self.annotations);
        let containers = spec.init_containers.iter().chain(&spec.containers);
        let ports = containers.clone().flat_map(|container| &container.ports);
        let texts = (pairs.map(|(key, value)| key.len() + value.len()))
            .chain(self.references.iter().map(|reference| reference.name.len()))
            .chain(containers.map(|container| container.name.len() + container.image.len()))
            .chain(spec.image_pull_secrets.iter().map(|secret| secret.name.len()))
            .chain(ports.map(|port| port.name.len()));
        // A record is JSON, in which each of these characters begins another entry.
        let values =
            self.annotations.iter().map(|(_, value)| value.matches([',', '[', '{']).count());
        texts.map(|length| length + ENTRY_SIZE).sum::<usize>() + values.sum::<usize>() * ENTRY_SIZE
    }

    /// The same, from a pod's JSON. `None` if that does not have a pod's shape.
    pub fn read(pod: &Value, formats: &PodFormats) -> Option<Self> {
        fn part<T: DeserializeOwned + Default>(pod: &Value, key: &str) -> Option<T> {
            pod.get(key).map_or_else(|| Some(T::default()), |value| T::deserialize(value).ok())
        }
        Some(Self::new(
            &part(pod, "metadata")?,
            &part(pod, "spec")?,
            &part(pod, "status")?,
            formats,
        ))
    }

    /// The same pod in a namespace, which a template does not state.
    pub(crate) fn within(self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self }
    }

    /// Says at what time the pod had this status, which shows how long a port clash has lasted.
    pub fn set_read_at(&mut self, now: i64) {
        if let Some(clash) = &mut self.port_clash {
            clash.read_at = now;
        }
    }

    /// Keeps what it has in common with `other` only once.
    pub fn share_with(&mut self, other: &Self) {
        if let (Some(own), Some(other)) = (&mut self.controller, &other.controller) {
            share(own, other);
        }
        share(&mut self.namespace, &other.namespace);
        share(&mut self.references, &other.references);
        share(&mut self.awaited, &other.awaited);
        share(&mut self.labels, &other.labels);
        share(&mut self.annotations, &other.annotations);
        share(&mut self.containers, &other.containers);
    }

    /// The objects without which some container of a pending pod cannot start.
    pub fn awaited(&self) -> BTreeSet<&Dependency> {
        self.awaited.iter().map(|(_, dependency)| dependency).collect()
    }

    /// `namespace/name`.
    pub fn path(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.labels.iter().map(|(key, value)| (&**key, &**value))
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels().find(|(known, _)| *known == key).map(|(_, value)| value)
    }

    /// What runs it, as `Kind/name`. A Deployment is told from its ReplicaSet's name.
    pub fn workload(&self) -> Option<String> {
        let OwnerReference { kind, name, .. } = self.controller.as_deref()?;
        let (kind, name) =
            self.deployment().map_or((&**kind, &**name), |name| ("Deployment", name));
        Some(format!("{kind}/{name}"))
    }

    pub fn deployment(&self) -> Option<&str> {
        let OwnerReference { kind, name, .. } = self.controller.as_deref()?;
        let hash = self.label("pod-template-hash").filter(|_| kind == "ReplicaSet")?;
        name.strip_suffix(hash)?.strip_suffix('-')
    }

    /// What admission warned of.
    pub fn warnings(&self, keys: &Keys) -> impl Iterator<Item = &str> {
        self.annotation(&keys.warnings)
            .unwrap_or_default()
            .lines()
            .filter(|line| !line.is_empty())
            .take(MAX_WARNINGS)
    }

    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.iter().find(|(known, _)| **known == *key).map(|(_, value)| &**value)
    }

    pub fn has_container(&self, name: &str) -> bool {
        self.containers.iter().any(|container| **container == *name)
    }

    pub fn record(&self, keys: &Keys) -> Record {
        let read = |text| Record::of_containers(text, |name| self.has_container(name));
        self.annotation(&keys.record).and_then(read).unwrap_or_default()
    }

    /// Its metadata as the engine reads it.
    pub(crate) fn view(&self) -> pod::Pod<'_> {
        fn borrow(pairs: &[Pair]) -> pod::Pairs<'_> {
            let texts = pairs.iter().map(|(key, value)| (Text::from(&**key), Text::from(&**value)));
            pod::Pairs(texts.collect())
        }
        let mut metadata = Metadata::default();
        metadata.labels = Some(borrow(&self.labels));
        metadata.annotations = Some(borrow(&self.annotations));
        pod::Pod { metadata: Some(metadata), spec: None }
    }
}

fn controller(metadata: &ObjectMeta) -> Option<&OwnerReference> {
    let owner =
        metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))?;
    let texts = [&owner.api_version, &owner.kind, &owner.name, &owner.uid];
    (texts.map(String::len).iter().sum::<usize>() <= MAX_CONTROLLER_BYTES).then_some(owner)
}

/// What each container cannot start without.
pub(crate) fn awaited(pod: &str, spec: &PodSpec) -> Vec<(Box<str>, Dependency)> {
    let volumes: HashMap<_, _> =
        spec.volumes.iter().map(|volume| (&*volume.name, volume)).collect();
    let of_container = |container: &'_ ContainerSpec| {
        let mounted: IndexSet<_> = container.used_volumes().collect();
        let mounted = mounted.iter().filter_map(|name| volumes.get(name).copied());
        (mounted.clone().flat_map(Volume::references).chain(container.references()))
            .filter(|(_, reference)| !reference.optional)
            .map(|(kind, reference)| reference.to(kind))
            .chain(mounted.filter_map(|volume| volume.own_claim(pod)))
            .filter(|needed| DNS_SUBDOMAIN.check(&needed.name).is_ok() && !needed.is_built_in())
            .map(|needed| (container.name.as_str().into(), needed))
            .collect::<IndexSet<_>>()
    };
    spec.init_containers
        .iter()
        .chain(&spec.containers)
        .flat_map(of_container)
        .take(MAX_AWAITED)
        .collect()
}

fn references(spec: &PodSpec) -> BTreeSet<Dependency> {
    let containers = || spec.init_containers.iter().chain(&spec.containers);
    let mounted: HashSet<_> = containers().flat_map(ContainerSpec::used_volumes).collect();
    let of_volumes = spec.volumes.iter().flat_map(|volume| {
        let is_mounted = mounted.contains(&*volume.name);
        volume
            .references()
            .filter(move |(kind, _)| is_mounted || *kind == Kind::PersistentVolumeClaim)
    });
    (of_volumes.chain(containers().flat_map(ContainerSpec::references)))
        .chain(spec.image_pull_secrets.iter().map(|secret| (Kind::Secret, secret)))
        .map(|(kind, reference)| reference.to(kind))
        .chain([Dependency::new(Kind::ServiceAccount, &spec.service_account_name)])
        .filter(|dependency| !dependency.is_built_in())
        .collect()
}
