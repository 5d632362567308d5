//! Narrow views of a pod's JSON: the few fields that injection reads, borrowed from the text.
//!
//! A list that is absent or null is `None`, because a patch must create it before appending. A
//! [`Raw`] field stays text until a rule needs it.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::path::Path;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::managed_fields::{self, Manager};
use super::raw::Raw;
pub use super::source::Source;
use super::volume::Volume;

/// The kubelet puts it on the pod that reflects a static pod.
pub(crate) const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

/// A pod or a pod template.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(expecting = "a pod")]
pub struct Pod<'a> {
    #[serde(borrow)]
    pub(crate) metadata: Option<Metadata<'a>>,
    #[serde(borrow)]
    pub(crate) spec: Option<Spec<'a>>,
}

impl Pod<'_> {
    /// Its name, or its `generateName` while the API server has yet to name it.
    pub fn name(&self) -> Option<&str> {
        let metadata = self.metadata.as_ref()?;
        non_empty(metadata.name.as_ref()).or(non_empty(metadata.generate_name.as_ref()))
    }

    /// Its namespace, if it states one.
    pub fn namespace(&self) -> Option<&str> {
        non_empty(self.metadata.as_ref()?.namespace.as_ref())
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata.as_ref()?.labels.as_ref()?.get(key)
    }

    pub(crate) fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        let labels = self.metadata.iter().flat_map(|metadata| &metadata.labels);
        labels.flat_map(|pairs| &pairs.0).map(|(key, value)| (&**key, &**value))
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.as_ref()?.annotations.as_ref()?.get(key)
    }

    pub fn annotations(&self) -> impl Iterator<Item = (&str, &str)> {
        let annotations = self.metadata.iter().flat_map(|metadata| &metadata.annotations);
        annotations.flat_map(|pairs| &pairs.0).map(|(key, value)| (&**key, &**value))
    }

    /// The size of its annotations, as the API server counts it.
    pub(crate) fn annotation_bytes(&self) -> usize {
        self.annotations().map(|(key, value)| key.len() + value.len()).sum()
    }

    pub fn containers(&self, list: List) -> &[Container<'_>] {
        let containers = self.spec.as_ref().and_then(|spec| match list {
            List::InitContainers => spec.init_containers.as_deref(),
            List::Containers => spec.containers.as_deref(),
        });
        containers.unwrap_or_default()
    }

    pub fn all_containers(&self) -> impl Iterator<Item = (List, &Container<'_>)> {
        let of_list = |list| self.containers(list).iter().map(move |container| (list, container));
        List::ALL.into_iter().flat_map(of_list)
    }

    /// Whether it ends when its containers do, as a Job's pod does.
    pub fn runs_to_completion(&self) -> bool {
        let policy = self.spec.as_ref().and_then(|spec| spec.restart_policy.as_deref());
        policy.is_some_and(runs_to_completion)
    }

    pub(crate) fn volumes(&self) -> &[Volume<'_>] {
        self.spec.as_ref().and_then(|spec| spec.volumes.as_deref()).unwrap_or_default()
    }

    pub fn has_volume(&self, name: &str) -> bool {
        self.volumes().iter().any(|volume| *volume.name == *name)
    }

    /// Whether the API server has added a volume for the service account's token.
    pub fn has_token_volume(&self) -> bool {
        self.volumes().iter().any(|volume| is_token_mount(&volume.name, TOKEN_PATH))
    }

    /// Whether its containers inherit a seccomp profile.
    pub fn has_seccomp_profile(&self) -> bool {
        self.spec.as_ref().is_some_and(|spec| spec.security_context.mentions(r#""seccompProfile""#))
    }

    pub(crate) fn has_pull_secret(&self, name: &str) -> bool {
        self.spec.as_ref().is_some_and(|spec| Named::any(spec.image_pull_secrets.as_deref(), name))
    }

    pub(crate) fn has_host_alias(&self, alias: &HostAlias<'_>) -> bool {
        let aliases = self.spec.iter().flat_map(|spec| spec.host_aliases.iter().flatten());
        let mut for_ip = aliases.filter(|own| own.ip == alias.ip);
        for_ip.any(|own| own.hostnames.iter().flatten().eq(alias.hostnames.iter().flatten()))
    }

    /// The volume of the token that the API server has just mounted, if it has. A volume that the
    /// pod's author made is named in `managedFields`.
    pub(crate) fn automounted_token(&self) -> Option<&str> {
        let managers = self.metadata.as_ref()?.managed_fields.as_ref()?;
        let mut mounts = self.all_containers().flat_map(|(_, container)| container.mounts());
        let token = mounts.find(|mount| is_token_mount(&mount.name, &mount.mount_path))?;
        managed_fields::lack_volume(managers, &token.name).then_some(&*token.name)
    }

    /// The service account that it names, by the field or by the field's older spelling.
    pub(crate) fn service_account(&self) -> Option<&str> {
        let spec = self.spec.as_ref()?;
        non_empty(spec.service_account_name.as_ref()).or(non_empty(spec.service_account.as_ref()))
    }
}

fn non_empty<'a>(text: Option<&'a Text<'_>>) -> Option<&'a str> {
    text.map(|text| &**text).filter(|text| !text.is_empty())
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a map", bound(deserialize = "'de: 'a"))]
pub(crate) struct Metadata<'a> {
    name: Option<Text<'a>>,
    generate_name: Option<Text<'a>>,
    namespace: Option<Text<'a>>,
    pub(crate) labels: Option<Pairs<'a>>,
    pub(crate) annotations: Option<Pairs<'a>>,
    pub(crate) owner_references: Raw<'a>,
    managed_fields: Option<Vec<Manager<'a>>>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a map", bound(deserialize = "'de: 'a"))]
pub(crate) struct Spec<'a> {
    pub(crate) init_containers: Option<Vec<Container<'a>>>,
    pub(crate) containers: Option<Vec<Container<'a>>>,
    pub(crate) volumes: Option<Vec<Volume<'a>>>,
    pub(crate) image_pull_secrets: Option<Vec<Named<'a>>>,
    pub(crate) host_aliases: Option<Vec<HostAlias<'a>>>,
    pub(crate) service_account_name: Option<Text<'a>>,
    pub(crate) service_account: Option<Text<'a>>,
    pub(crate) restart_policy: Option<Text<'a>>,
    pub(crate) host_network: Option<bool>,
    #[serde(rename = "hostPID")]
    pub(crate) host_pid: Option<bool>,
    pub(crate) security_context: Raw<'a>,
    pub(crate) host_users: Raw<'a>,
    pub(crate) share_process_namespace: Raw<'a>,
    pub(crate) dns_policy: Raw<'a>,
    pub(crate) os: Raw<'a>,
    pub(crate) node_selector: Raw<'a>,
    pub(crate) affinity: Raw<'a>,
    pub(crate) resources: Raw<'a>,
    pub(crate) resource_claims: Raw<'a>,
    pub(crate) termination_grace_period_seconds: Raw<'a>,
}

impl<'a> Spec<'a> {
    pub(crate) fn containers_mut(&mut self, list: List) -> &mut Option<Vec<Container<'a>>> {
        match list {
            List::InitContainers => &mut self.init_containers,
            List::Containers => &mut self.containers,
        }
    }
}

/// One of a pod's two lists of containers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum List {
    InitContainers,
    Containers,
}

impl List {
    pub const ALL: [Self; 2] = [Self::InitContainers, Self::Containers];

    pub fn field(self) -> &'static str {
        match self {
            Self::InitContainers => "initContainers",
            Self::Containers => "containers",
        }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a container", bound(deserialize = "'de: 'a"))]
pub struct Container<'a> {
    pub name: Text<'a>,
    pub(crate) env: Option<Vec<Variable<'a>>>,
    pub(crate) volume_mounts: Option<Vec<Mount<'a>>>,
    pub(crate) volume_devices: Raw<'a>,
    pub(crate) ports: Raw<'a>,
    pub(crate) resources: Raw<'a>,
    pub(crate) security_context: Raw<'a>,
    pub(crate) restart_policy: Raw<'a>,
}

impl<'a> Container<'a> {
    pub fn has_variable(&self, name: &str) -> bool {
        self.env.iter().flatten().any(|variable| *variable.name == *name)
    }

    /// Whether it runs beside the application, given the list that it is in.
    pub fn keeps_running(&self, list: List) -> bool {
        list == List::Containers || self.restart_policy.is(r#""Always""#)
    }

    pub fn mounts(&self) -> &[Mount<'a>] {
        self.volume_mounts.as_deref().unwrap_or_default()
    }

    pub(crate) fn has_mount_of(&self, volume: &str) -> bool {
        self.mounts().iter().any(|mount| *mount.name == *volume)
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(expecting = "a map with a name", bound(deserialize = "'de: 'a"))]
pub(crate) struct Variable<'a> {
    #[serde(default)]
    pub(crate) name: Text<'a>,
    /// It is only searched for `$(NAME)`, which reads the same in JSON and in plain text.
    pub(crate) value: Raw<'a>,
    /// Whether a sidecar is adding it to the container's own.
    #[serde(skip)]
    pub(crate) is_injected: bool,
}

/// An entry of a list that is keyed by name.
#[derive(Debug, Clone, Deserialize)]
#[serde(expecting = "a map with a name")]
pub(crate) struct Named<'a> {
    #[serde(borrow, default)]
    pub(crate) name: Text<'a>,
}

impl Named<'_> {
    pub(crate) fn any(list: Option<&[Self]>, name: &str) -> bool {
        list.unwrap_or_default().iter().any(|entry| *entry.name == *name)
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a mount", bound(deserialize = "'de: 'a"))]
#[expect(clippy::struct_field_names, reason = "they are the names of the JSON fields")]
pub struct Mount<'a> {
    pub name: Text<'a>,
    pub mount_path: Text<'a>,
    pub(crate) mount_propagation: Raw<'a>,
}

impl Mount<'_> {
    pub(crate) fn is_bidirectional(&self) -> bool {
        self.mount_propagation.is(r#""Bidirectional""#)
    }
}

pub const TOKEN_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
/// How the name of the volume begins that the API server adds for the token.
pub const PROJECTED_TOKEN: &str = "kube-api-access";

/// Whether a mount is one that the API server adds: of a projected token, or of an older Secret.
pub(crate) fn is_token_mount(volume: &str, path: &str) -> bool {
    path == TOKEN_PATH
        && [PROJECTED_TOKEN, "default-token-"].iter().any(|prefix| volume.starts_with(prefix))
}

/// Whether a pod with this `restartPolicy` is meant to end, as a Job's is.
pub fn runs_to_completion(restart_policy: &str) -> bool {
    matches!(restart_policy, "Never" | "OnFailure")
}

/// Whether a container has a name that meshes and other injectors give theirs. They often come
/// ahead of the application.
pub fn is_helper(container: &str) -> bool {
    const NAMES: [&str; 14] = [
        "istio-proxy",
        "linkerd-proxy",
        "linkerd-debug",
        "kuma-sidecar",
        "consul-sidecar",
        "envoy",
        "nginx-mesh-sidecar",
        "queue-proxy",
        "daprd",
        "vault-agent",
        "cloud-sql-proxy",
        "cloudsql-proxy",
        "xray-daemon",
        "otc-container",
    ];
    // Consul appends the service's name to these in a pod that has several.
    const PREFIXES: [&str; 2] = ["consul-dataplane", "envoy-sidecar"];
    NAMES.contains(&container) || PREFIXES.iter().any(|prefix| container.starts_with(prefix))
}

/// Whether two mounts would cover each other. Kubernetes compares the texts, and so lets
/// `/logs/` hide `/logs`.
pub fn same_path(one: &str, other: &str) -> bool {
    Path::new(one) == Path::new(other)
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, expecting = "a host alias", bound(deserialize = "'de: 'a"))]
pub(crate) struct HostAlias<'a> {
    pub(crate) ip: Text<'a>,
    pub(crate) hostnames: Option<Vec<Text<'a>>>,
}

/// A JSON string, borrowed unless it has escapes.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(transparent)]
pub struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a, T: Into<Cow<'a, str>>> From<T> for Text<'a> {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// Labels or annotations. They are few, so a list is faster than a hash map.
#[derive(Debug, Clone, Default)]
pub(crate) struct Pairs<'a>(pub(crate) Vec<(Text<'a>, Text<'a>)>);

impl Pairs<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().rfind(|(known, _)| **known == *key).map(|(_, value)| &**value)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Pairs<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Pairs<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of strings")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<Text<'_>, Option<Text<'_>>>()? {
            self.0.push((key, value.unwrap_or_default()));
        }
        Ok(self)
    }
}
