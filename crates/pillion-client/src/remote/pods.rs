//! Reads pods and workloads with the user's permissions, and has an installation judge them.

use std::collections::{BTreeMap, HashMap, HashSet};

use futures_util::{StreamExt, stream};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use kube::core::PartialObjectMeta;
use kube::{Api, Resource};
use pillion_core::fleet::explain::{Availability, Explanation, Holder, Subject};
use pillion_core::fleet::status::SidecarStatus;
use pillion_core::k8s::dependency::Dependency;
use pillion_core::k8s::syntax::DNS_LABEL;
use pillion_core::model::dependency::Presence;
use pillion_core::model::pod_format::PodFormats;
use pillion_core::model::running_pod::RunningPod;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Installation, Remote, RemoteError, failed_to};
use crate::any_object::AnyObject;
use crate::objects::Pages;
use crate::pod_object::{PodObject, UNFINISHED};
use crate::{core_api, policies, workloads};

const READS_AT_ONCE: usize = 16;

/// A pod, and how it stands with each of its sidecars.
pub(super) struct Surveyed {
    pub(super) running: RunningPod,
    pub(super) is_ready: bool,
    pub(super) statuses: Vec<SidecarStatus>,
}

impl Remote {
    /// The namespace of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// Calls `visit` with each unfinished pod that has these `labels`, and the status of its
    /// sidecars.
    pub fn survey(
        &self,
        installation: &Installation,
        (namespace, labels): (Option<&str>, &str),
        formats: &PodFormats,
        mut visit: impl FnMut(&RunningPod, Vec<SidecarStatus>),
    ) -> Result<(), RemoteError> {
        let visit = |pod: Surveyed| visit(&pod.running, pod.statuses);
        self.runtime.block_on(self.visit_pods(installation, (namespace, labels), formats, visit))
    }

    pub(super) async fn visit_pods(
        &self,
        installation: &Installation,
        (namespace, labels): (Option<&str>, &str),
        formats: &PodFormats,
        mut visit: impl FnMut(Surveyed),
    ) -> Result<(), RemoteError> {
        let client = self.client.clone();
        let api: Api<PodObject> = match namespace {
            Some(namespace) => Api::namespaced(client, namespace),
            None => Api::all(client),
        };
        let (mut pages, mut page) = (Pages::new(&api, labels, UNFINISHED), Vec::new());
        let reduce = |PodObject { metadata, spec, status }| {
            let is_ready =
                status.conditions.iter().any(|own| own.r#type == "Ready" && own.status == "True");
            let mut pod = RunningPod::new(&metadata, &spec, &status, formats);
            pod.set_read_at(Timestamp::now().as_second());
            (pod, is_ready)
        };
        while pages
            .next(|item| page.extend(item.object.map(reduce)))
            .await
            .map_err(failed_to("list pods"))?
        {
            let (mut pods, readiness): (Vec<_>, Vec<_>) = page.drain(..).unzip();
            self.find_absences(&mut pods).await;
            let statuses: Vec<_> = installation.endpoint.post("/standings", &pods).await?;
            for ((running, is_ready), statuses) in pods.into_iter().zip(readiness).zip(statuses) {
                visit(Surveyed { running, is_ready, statuses });
            }
        }
        Ok(())
    }

    async fn find_absences(&self, pods: &mut [RunningPod]) {
        let key = |pod: &RunningPod, object: &Dependency| (pod.namespace.clone(), object.clone());
        let awaited: HashSet<_> = pods
            .iter()
            .flat_map(|pod| pod.awaited().into_iter().map(|object| key(pod, object)))
            .collect();
        let looks = stream::iter(awaited).map(|(namespace, object)| async move {
            let presence = core_api::presence(&self.client, &namespace, &object).await;
            ((namespace, object), presence)
        });
        let found: HashMap<_, _> = looks.buffer_unordered(READS_AT_ONCE).collect().await;
        for pod in pods {
            let is_absent =
                |object: &&Dependency| found.get(&key(pod, object)) == Some(&Presence::Absent);
            pod.absent = pod.awaited().into_iter().filter(is_absent).cloned().collect();
        }
    }

    /// A pod or a workload of the cluster. `kind` is any name that kubectl takes for its kind.
    pub fn subject(&self, kind: &str, namespace: &str, name: &str) -> Result<Subject, RemoteError> {
        let unknown = || RemoteError::NoSuchKind(kind.to_owned());
        let resource = workloads::resource(kind).ok_or_else(unknown)?;
        let api = Api::<AnyObject>::namespaced_with(self.client.clone(), namespace, &resource);
        self.runtime.block_on(async {
            let object =
                api.get_opt(name).await.map_err(failed_to("read it"))?.ok_or_else(|| {
                    RemoteError::NoSuchObject(
                        format!("{} {name}", resource.kind),
                        namespace.to_owned(),
                    )
                })?;
            object
                .fault
                .clone()
                .map_or(Ok(()), |fault| Err(RemoteError::Request("read it", fault)))?;
            let mut subject = Subject::of(&object.json, namespace).ok_or_else(unknown)?;
            subject.exists = resource.kind == "Pod";
            subject.read_at = Timestamp::now().as_second();
            subject.selector = object.json.pointer("/spec/selector").and_then(selector_text);
            let mut pod = Vec::from_iter(
                RunningPod::read(&subject.pod, &PodFormats::default()).filter(|_| subject.exists),
            );
            self.find_absences(&mut pod).await;
            subject.absent = pod.pop().map(|pod| pod.absent).unwrap_or_default();
            // A Deployment copies its annotations to its ReplicaSets, so only the topmost owner is
            // read.
            let mut top: Option<(String, ObjectMeta)> = None;
            for _ in 0..2 {
                let below = top.as_ref().map_or(object.meta(), |(_, metadata)| metadata);
                let Some(owner) = workloads::controller(below).filter(|_| subject.exists) else {
                    break;
                };
                let Some(metadata) = workloads::metadata(&self.client, namespace, owner).await
                else {
                    break;
                };
                top = Some((owner.kind.clone(), metadata));
            }
            subject.surroundings.extend(
                top.map(|(kind, metadata)| Holder::of(&kind, &json!({"metadata": metadata}))),
            );
            Ok(subject)
        })
    }

    /// What the server cannot see in the namespace is looked up with the user's permissions.
    pub fn explain(
        &self,
        installation: &Installation,
        subject: &Subject,
    ) -> Result<Explanation, RemoteError> {
        let (mut subject, client) = (subject.clone(), &self.client);
        DNS_LABEL
            .check(&subject.namespace)
            .map_err(|cause| RemoteError::Request("use that namespace", cause.to_string()))?;
        self.runtime.block_on(async {
            let namespace = Api::<PartialObjectMeta<core::Namespace>>::all(client.clone())
                .get(&subject.namespace)
                .await;
            subject
                .surroundings
                .extend(namespace.map(|namespace| Holder::of("Namespace", &json!(namespace))));
            subject.policies = policies::read(client, &subject.namespace).await.0;
            let mut explanation: Explanation =
                installation.endpoint.post("/explain", &subject).await?;
            let needs = explanation.sidecars.iter_mut().flat_map(|sidecar| &mut sidecar.needs);
            for need in needs.filter(|need| need.state == Availability::Unknown) {
                need.state =
                    match core_api::presence(client, &subject.namespace, &need.object).await {
                        Presence::Present => Availability::Present,
                        Presence::Absent => Availability::Missing,
                        Presence::Unseen | Presence::Unknown => Availability::Unknown,
                    };
            }
            Ok(explanation)
        })
    }
}

/// A ReplicationController's selector is a plain map.
pub(super) fn selector_text(selector: &Value) -> Option<String> {
    let labels = BTreeMap::deserialize(selector)
        .map(|labels| LabelSelector { match_labels: Some(labels), match_expressions: None });
    let selector = labels.or_else(|_| LabelSelector::deserialize(selector)).ok()?;
    Some(kube::core::Selector::try_from(selector).ok()?.to_string()).filter(|text| !text.is_empty())
}
