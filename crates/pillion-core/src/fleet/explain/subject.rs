//! A pod or a pod template, with what stands around it.

use std::collections::BTreeMap;

use pillion_yaml::document::Node;
use pillion_yaml::text::truncate;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::k8s::dependency::Dependency;
use crate::k8s::json::{list_mut, named};
use crate::k8s::workload::Object;

/// Enough to tell a request by.
const MAX_VALUE_CHARS: usize = 500;

/// What is to be explained: the body of `POST /explain`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Subject {
    /// Its object, as `Kind/name`.
    pub object: String,
    /// Its namespace.
    pub namespace: String,
    /// The pod, or the workload's template.
    pub pod: Value,
    /// Whether the pod exists in a cluster, and so has passed admission already.
    pub exists: bool,
    /// How many pods a workload of a cluster has.
    pub pods: u32,
    /// How many it wants at a time.
    pub replicas: u32,
    /// The volumes that its controller will add.
    pub claims: Vec<String>,
    /// The objects that an existing pod waits for, and that the caller found to be missing.
    pub absent: Vec<Dependency>,
    /// When the caller read an existing pod, in Unix seconds.
    pub read_at: i64,
    /// For a workload of a cluster, the label selector of its pods.
    #[serde(skip)]
    pub selector: Option<String>,
    /// Whether a Job runs it.
    pub is_job: bool,
    /// The places near it where a request may have been written.
    pub surroundings: Vec<Holder>,
    /// Its namespace's LimitRanges and quotas, as far as the caller could read them.
    pub policies: Vec<Value>,
}

/// The labels and annotations of an object or a template.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Holder {
    /// As a sentence names it.
    pub(crate) name: String,
    /// Whether a request among its annotations has an effect.
    pub(crate) takes_requests: bool,
    pub labels: BTreeMap<String, String>,
    pub(crate) annotations: BTreeMap<String, String>,
}

impl Subject {
    /// Reads a pod or a workload of a cluster. Returns `None` for any other kind.
    pub fn of(object: &Value, namespace: &str) -> Option<Self> {
        let root = Node::from_value(object);
        let counts = ["replicas", "currentNumberScheduled", "active"];
        let pods =
            counts.iter().find_map(|key| object.get("status")?.get(key)?.as_u64()?.try_into().ok());
        Some(Self {
            pods: pods.unwrap_or_default(),
            ..Self::of_object(Object::all_in(&root).first()?, namespace)?
        })
    }

    /// Its kind and name, unless it is a pod itself.
    pub fn workload(&self) -> Option<(&str, &str)> {
        self.object.split_once('/').filter(|(kind, _)| *kind != "Pod")
    }

    /// A pod that its controller could send to the API server.
    pub fn new_pod(&self) -> Value {
        self.new_pod_like(&self.pod)
    }

    /// The same, from another version of its template.
    pub(crate) fn new_pod_like(&self, pod: &Value) -> Value {
        let mut spec = pod.get("spec").cloned().unwrap_or_default();
        spec.as_object_mut().map(|fields| fields.remove("ephemeralContainers"));
        for claim in &self.claims {
            if named(&spec, "volumes", claim).is_none() {
                let volume = json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}});
                list_mut(&mut spec, "volumes", |volumes| volumes.push(volume));
            }
        }
        let [labels, annotations] =
            ["/metadata/labels", "/metadata/annotations"].map(|path| pod.pointer(path));
        let metadata = json!({"generateName": "pillion-explain-", "labels": labels, "annotations": annotations});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    }

    /// `namespace` is that of an object that states none.
    pub fn of_object(object: &Object<'_>, namespace: &str) -> Option<Self> {
        let pod = object.pod()?;
        let owners = pod.get("metadata").into_iter().flat_map(|node| node.list("ownerReferences"));
        let mut kinds = owners.filter_map(|owner| owner.text("kind")).chain(object.kind);
        let wrappers = object.wrappers().map(|(name, node)| Holder::read(name, false, node));
        let counts =
            [("spec", "replicas"), ("spec", "parallelism"), ("status", "desiredNumberScheduled")];
        let count =
            |(part, key)| object.node.get(part)?.get(key)?.to_value().as_u64()?.try_into().ok();
        Some(Self {
            replicas: counts.into_iter().find_map(count).unwrap_or(1),
            object: object.title(),
            namespace: object.metadata("namespace").unwrap_or(namespace).to_owned(),
            pod: pod.to_value(),
            claims: object.claims().into_iter().map(str::to_owned).collect(),
            is_job: kinds.any(|kind| matches!(kind, "Job" | "CronJob")),
            surroundings: wrappers.collect(),
            ..Self::default()
        })
    }
}

impl Holder {
    /// Reads the labels and annotations of a pod's namespace, or of one of its controllers.
    pub fn of(kind: &str, object: &Value) -> Self {
        let object = Node::from_value(object);
        let name = object.get("metadata").and_then(|node| node.text("name")).unwrap_or_default();
        Self::read(&format!("{kind} {name}"), kind == "Namespace", &object)
    }

    pub fn read(name: &str, takes_requests: bool, object: &Node) -> Self {
        let pairs = |map| {
            let fields = object.get("metadata").and_then(|metadata| metadata.get(map)).into_iter();
            let pair = |(key, value): (&str, &Node)| {
                let value = value.kind.to_text().unwrap_or_default();
                (key.to_owned(), truncate(&value, MAX_VALUE_CHARS).to_owned())
            };
            fields.flat_map(Node::fields).map(|(key, field)| pair((key, &field.value))).collect()
        };
        let (labels, annotations) = (pairs("labels"), pairs("annotations"));
        Self { name: name.to_owned(), takes_requests, labels, annotations }
    }
}
