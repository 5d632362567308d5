//! Every way in which a volume or a container names another object.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::dependency::{Dependency, Kind};
use super::sizing::Size;

/// A field that names an object.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Reference {
    #[serde(alias = "secretName", alias = "claimName")]
    pub name: String,
    pub(crate) optional: bool,
}

impl Reference {
    pub fn to(&self, kind: Kind) -> Dependency {
        Dependency::new(kind, &self.name)
    }
}

type Found<'a> = (Kind, &'a Reference);

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
    pub(crate) name: String,
    config_map: Option<Reference>,
    #[serde(alias = "azureFile")]
    secret: Option<Reference>,
    persistent_volume_claim: Option<Reference>,
    ephemeral: Option<IgnoredAny>,
    projected: Projected,
    /// A volume has one source, so these share a field.
    #[serde(rename = "csi", alias = "cephfs", alias = "cinder", alias = "flexVolume")]
    #[serde(alias = "iscsi", alias = "rbd", alias = "scaleIO", alias = "storageos")]
    driver: Driver,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Projected {
    sources: Vec<Source>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Driver {
    #[serde(alias = "nodePublishSecretRef")]
    secret_ref: Option<Reference>,
}

/// An entry of `projected.sources` or `envFrom`, or a `valueFrom`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Source {
    #[serde(alias = "configMapRef", alias = "configMapKeyRef")]
    config_map: Option<Reference>,
    #[serde(alias = "secretRef", alias = "secretKeyRef")]
    secret: Option<Reference>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Variable {
    pub(crate) name: String,
    pub(crate) value_from: Source,
}

/// What is read of a container, in a definition or in a pod.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerSpec {
    pub name: String,
    pub image: String,
    pub restart_policy: String,
    restart_policy_rules: Vec<RestartRule>,
    pub(crate) env: Vec<Variable>,
    pub(crate) env_from: Vec<Source>,
    volume_mounts: Vec<Reference>,
    volume_devices: Vec<Reference>,
    pub ports: Vec<ContainerPort>,
    pub resources: Size,
    readiness_probe: Probe,
    liveness_probe: Probe,
    startup_probe: Probe,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerPort {
    pub name: String,
    pub container_port: i32,
    protocol: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct RestartRule {
    action: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Probe {
    period_seconds: Option<i32>,
    timeout_seconds: Option<i32>,
    failure_threshold: Option<i32>,
    /// A probe has one handler, so these share a field.
    #[serde(rename = "httpGet", alias = "tcpSocket", alias = "grpc")]
    handler: Handler,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Handler {
    port: Option<IntOrString>,
}

impl Probe {
    fn port(&self) -> Option<i32> {
        match self.handler.port {
            Some(IntOrString::Int(number)) => Some(number),
            _ => None,
        }
    }
}

impl Volume {
    /// The claim that Kubernetes makes for an `ephemeral` volume of this pod.
    pub(crate) fn own_claim(&self, pod: &str) -> Option<Dependency> {
        let name = self.ephemeral.map(|_| format!("{pod}-{}", self.name))?;
        Some(Dependency::new(Kind::PersistentVolumeClaim, &name))
    }

    pub fn references(&self) -> impl Iterator<Item = Found<'_>> {
        named([
            (Kind::ConfigMap, &self.config_map),
            (Kind::Secret, &self.secret),
            (Kind::Secret, &self.driver.secret_ref),
            (Kind::PersistentVolumeClaim, &self.persistent_volume_claim),
        ])
        .chain(self.projected.sources.iter().flat_map(Source::references))
    }
}

impl Source {
    pub(crate) fn references(&self) -> impl Iterator<Item = Found<'_>> {
        named([(Kind::ConfigMap, &self.config_map), (Kind::Secret, &self.secret)])
    }
}

impl ContainerSpec {
    pub fn references(&self) -> impl Iterator<Item = Found<'_>> {
        let sources = self.env.iter().map(|variable| &variable.value_from).chain(&self.env_from);
        sources.flat_map(Source::references)
    }

    /// The object that an entry of `envFrom` names.
    pub fn source_of(entry: &serde_json::Value) -> Option<Dependency> {
        let source = Source::deserialize(entry).ok()?;
        source.references().next().map(|(kind, reference)| reference.to(kind))
    }

    pub(crate) fn tcp_ports(&self) -> impl Iterator<Item = i32> {
        let tcp = self.ports.iter().filter(|port| matches!(&*port.protocol, "" | "TCP"));
        tcp.map(|port| port.container_port)
    }

    /// The ports that its probes name by number.
    pub fn probed_ports(&self) -> impl Iterator<Item = i32> {
        let probes = [&self.readiness_probe, &self.liveness_probe, &self.startup_probe];
        probes.into_iter().filter_map(Probe::port)
    }

    /// Those that are probed for as long as it runs, each with the seconds that its probe takes to fail.
    pub(crate) fn watched_ports(&self) -> impl Iterator<Item = (i32, i64)> {
        [&self.liveness_probe, &self.readiness_probe].into_iter().filter_map(|probe| {
            let attempt =
                probe.period_seconds.unwrap_or(10).max(probe.timeout_seconds.unwrap_or(1));
            Some((
                probe.port()?,
                attempt.saturating_mul(probe.failure_threshold.unwrap_or(3)).into(),
            ))
        })
    }

    /// Whether its own policy lets it be stopped for a new image: it comes back even if the first
    /// pull fails, and it takes no other container with it.
    pub fn survives_restart(&self) -> bool {
        matches!(&*self.restart_policy, "" | "Always")
            && self.restart_policy_rules.iter().all(|rule| rule.action == "Restart")
    }

    pub fn has_variable(&self, name: &str) -> bool {
        self.env.iter().any(|variable| variable.name == name)
    }

    pub(crate) fn used_volumes(&self) -> impl Iterator<Item = &str> {
        self.volume_mounts.iter().chain(&self.volume_devices).map(|mount| &*mount.name)
    }
}

fn named<const N: usize>(
    fields: [(Kind, &Option<Reference>); N],
) -> impl Iterator<Item = Found<'_>> {
    let set = fields.into_iter().filter_map(|(kind, field)| Some((kind, field.as_ref()?)));
    set.filter(|(_, reference)| !reference.name.is_empty())
}
