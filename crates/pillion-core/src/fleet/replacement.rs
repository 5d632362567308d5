//! What would take the place of a running pod. `restart`, `explain` and rollouts all ask this before
//! a pod is taken down.

use std::collections::BTreeMap;

use pillion_yaml::text::Quoted;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::explain::{Case, Subject};
use super::prediction::{Policies, Refusal, patched};
use super::status::{self, SidecarStatus};
use crate::k8s::controller::Rolling;
use crate::k8s::dependency::{Dependency, Kind};
use crate::k8s::json::field;
use crate::k8s::observed::PodSpec;
use crate::k8s::service::{Port, Service};
use crate::model::context::PodContext;
use crate::model::keys::Keys;
use crate::model::outcome::Cause;
use crate::model::record::Record;
use crate::model::running_pod::{RunningPod, awaited};

/// The body of `POST /replacement`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Question {
    /// The template from which the pod's controller would make the next one.
    pub subject: Subject,
    /// The running pod.
    pub pod: Value,
    /// How its Deployment would roll, if it has one that does.
    pub rolling: Option<Rolling>,
}

/// The answer to it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Replacement {
    /// With its sidecars.
    pub pod: Value,
    pub statuses: Vec<SidecarStatus>,
    /// What would keep it, or one of its sidecars, from starting.
    pub lack: Option<String>,
    /// Why it would be refused, once the old pod has been evicted.
    pub eviction_refusals: Vec<Refusal>,
    /// Why a rolling restart would not get through.
    pub restart_refusals: Vec<Refusal>,
    /// Whether it needs more of a quota than the old pod frees.
    pub takes_quota: bool,
    pub has_quotas: bool,
}

impl Case<'_> {
    /// The case's subject is the template of the controller of `old`.
    pub fn replacement(&self, old: &Value, rolling: Option<Rolling>) -> Replacement {
        let PodContext { catalog, facts, settings, .. } = self.context;
        let mut policies = Policies::read(&self.subject.policies);
        let eviction = self.predict(&policies, 1, Some(old));
        let restart = rolling.map(|Rolling { replicas, unavailable }| {
            // With a surge, the last old pod goes only when all the new ones are there.
            let freed = replicas.saturating_sub((unavailable == 0).into());
            policies.charge(old, -i64::from(freed));
            self.predict(&policies, replicas, None)
        });
        let mut pod = self.subject.pod.clone();
        if !status::is_bypassed(self.context) {
            pod = patched(&pod, self.outcome);
        }
        let running = RunningPod::read(&pod, &settings.formats)
            .map(|running| running.within(&self.subject.namespace));
        let lack = self.outcome.findings.iter().find(|finding| finding.cause != Cause::PodSecurity);
        Replacement {
            statuses: running
                .map(|new| status::assess(&new, catalog, facts, settings))
                .unwrap_or_default(),
            pod,
            lack: lack.map(|finding| finding.sentence.clone()).or_else(|| self.own_lack()),
            eviction_refusals: eviction.refusals,
            restart_refusals: restart.unwrap_or_default().refusals,
            takes_quota: eviction.takes_quota,
            has_quotas: policies.has_quotas(),
        }
    }

    /// A pod goes on running when an object that it needed to start is deleted.
    fn own_lack(&self) -> Option<String> {
        let (objects, namespace) = (self.context.facts.objects?, &self.subject.namespace);
        let spec = PodSpec::deserialize(field(&self.subject.pod, "spec")).ok()?;
        let account = Dependency::new(Kind::ServiceAccount, &spec.service_account_name);
        let account = Some(account).filter(|own| !own.name.is_empty() && !own.is_built_in());
        // A claim cannot be deleted while it is in use, and a StatefulSet makes its own.
        let missing = (awaited("", &spec).into_iter().map(|(_, needed)| needed).chain(account))
            .filter(|needed| needed.kind != Kind::PersistentVolumeClaim)
            .find(|needed| objects.presence(namespace, needed).is_missing())?;
        Some(format!("it needs {missing}, but namespace {} has none", Quoted(namespace)))
    }
}

/// A hash of what a pod has of each sidecar, by the name in its record.
pub fn contents(pod: &Value, keys: &Keys) -> BTreeMap<String, String> {
    let entries = Record::of_pod(pod, keys).0.into_iter();
    entries.map(|(name, entry)| (name, entry.content_hash().to_owned())).collect()
}

/// A Service that targets a port which only a sidecar has, and which the pod would lose.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BrokenService {
    pub service: String,
    pub port: String,
    pub container: String,
}

impl BrokenService {
    /// Those that send requests to `old`, and would get no answer from `new`.
    pub fn all<'a>(
        services: impl IntoIterator<Item = &'a Service>,
        (old, new): (&Value, &Value),
        keys: &Keys,
    ) -> Vec<Self> {
        let selecting: Vec<_> = services.into_iter().filter(|own| own.selects_pod(old)).collect();
        if selecting.is_empty() {
            return Vec::new();
        }
        let (record, old, new) = (Record::of_pod(old, keys), Port::of_pod(old), Port::of_pod(new));
        let mut broken = Vec::new();
        for service in selecting {
            let lost =
                service.lost_ports(&old, &new).filter(|(_, own)| record.owner_of(own).is_some());
            broken.extend(lost.map(|(port, container)| Self {
                service: service.name.clone(),
                port,
                container: container.to_owned(),
            }));
        }
        broken
    }
}

impl std::fmt::Display for BrokenService {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { service, port, container } = self;
        write!(
            f,
            "Service {service} targets port {port} of container {}, which a new pod lacks",
            Quoted(container)
        )
    }
}
