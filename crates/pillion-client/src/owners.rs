//! A running pod's controllers, and the two ways to have them replace it.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams, PostParams};
use kube::core::PartialObjectMeta;
use kube::{Api, Client, Resource};
use pillion_core::fleet::explain::Subject;
use pillion_core::fleet::replacement::Question;
use pillion_core::k8s::controller::Controller;
use pillion_core::k8s::json::{at, field, items, set, text};
use pillion_core::k8s::syntax::DNS_SUBDOMAIN;
use pillion_core::model::keys::Keys;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::any_object::AnyObject;
use crate::classes::{self, Unread};
use crate::cluster::{self, MANAGER};
use crate::workloads;

/// The API server gives a pod these before it judges it, from objects that Pillion does not read.
const FILLED_IN: [&str; 2] = ["priorityClassName", "overhead"];

pub struct Owners {
    /// What would create the pod's replacement.
    controller: Value,
    /// That one's Deployment, if it has one that can be read.
    deployment: Option<Value>,
    /// Why it cannot be read, if so.
    pub unread: Option<OwnerError>,
}

#[derive(Debug, thiserror::Error)]
pub enum OwnerError {
    #[error("no controller would replace it")]
    None,
    #[error("Pillion cannot tell what a {0} would put in its place")]
    UnknownKind(String),
    #[error("cannot read its {0}: {1}")]
    Unread(String, String),
}

impl Owners {
    /// Takes a whole pod.
    pub async fn of(client: &Client, pod: &Value) -> Result<Self, OwnerError> {
        let controller = owner(client, pod).await?;
        let above = match reference(&controller).filter(|above| above.kind == "Deployment") {
            Some(_) => Some(owner(client, &controller).await),
            None => None,
        };
        Ok(match above.transpose() {
            Ok(deployment) => Self { controller, deployment, unread: None },
            Err(error) => Self { controller, deployment: None, unread: Some(error) },
        })
    }

    /// The topmost one.
    pub fn workload(&self) -> Controller<'_> {
        Controller(self.deployment.as_ref().unwrap_or(&self.controller))
    }

    /// Whether its team has asked that Pillion never replace its pods.
    pub fn is_exempt(&self, keys: &Keys) -> bool {
        let places = ["/metadata/annotations", "/spec/template/metadata/annotations"];
        places.iter().any(|place| {
            text(at(self.workload().0, place), &keys.label("restart")).eq_ignore_ascii_case("never")
        })
    }

    /// Whether its Deployment has a newer template, and so replaces the pod anyway.
    pub(crate) fn is_superseded(&self) -> bool {
        let revision =
            |object| at(object, "/metadata/annotations/deployment.kubernetes.io~1revision");
        self.deployment.as_ref().is_some_and(|deployment| {
            revision(deployment) != revision(&self.controller)
                || at(deployment, "/status/observedGeneration")
                    != at(deployment, "/metadata/generation")
        })
    }

    /// What its controller would send to the API server.
    pub(crate) fn template(&self) -> Option<Subject> {
        Subject::of(&self.controller, "")
    }

    /// Why the pod's replacement would be refused, if its template names a class that is gone.
    pub async fn missing_class(&self, client: &Client) -> Result<Option<String>, Unread> {
        classes::refusal(client, &self.template().unwrap_or_default().pod).await
    }

    /// `policies` are those of the pod's namespace.
    pub fn question(&self, pod: &Value, policies: Vec<Value>) -> Option<Question> {
        let mut subject = Subject { policies, ..self.template()? };
        let (kind, name) =
            (text(self.workload().0, "kind"), text(field(self.workload().0, "metadata"), "name"));
        subject.object = format!("{kind}/{name}");
        let spec = subject.pod.get_mut("spec")?;
        for key in FILLED_IN {
            if let (None, Some(value)) = (spec.get(key), field(pod, "spec").get(key)) {
                set(spec, key, value.clone());
            }
        }
        Some(Question { subject, pod: pod.clone(), rolling: self.workload().rolling() })
    }
}

fn reference(object: &Value) -> Option<OwnerReference> {
    let mut owners = items(field(object, "metadata"), "ownerReferences").iter();
    OwnerReference::deserialize(owners.find(|owner| at(owner, "/controller") == true)?).ok()
}

async fn owner(client: &Client, object: &Value) -> Result<Value, OwnerError> {
    // The object's author wrote the name, and it becomes part of a URL.
    let owner = reference(object).filter(|owner| DNS_SUBDOMAIN.check(&owner.name).is_ok());
    let OwnerReference { api_version, kind, name, uid, .. } = owner.ok_or(OwnerError::None)?;
    let resource = workloads::resource(&kind)
        .filter(|known| known.api_version == api_version && kind != "Pod");
    let resource = resource.ok_or_else(|| OwnerError::UnknownKind(kind.clone()))?;
    let namespace = text(field(object, "metadata"), "namespace");
    let found = Api::<AnyObject>::namespaced_with(client.clone(), namespace, &resource)
        .get_opt(&name)
        .await;
    let found = found.map_err(|error| OwnerError::Unread(kind, cluster::describe(&error)))?;
    let found = found.filter(|found| found.meta().uid.as_ref() == Some(&uid));
    found.map(|found| found.json).ok_or(OwnerError::None)
}

/// Begins a rolling restart. The same `time` a second time changes nothing.
///
/// Flux takes back what kubectl's field manager wrote, which would restart the pods again.
pub async fn restart(
    client: &Client,
    (namespace, deployment): (&str, &str),
    time: Timestamp,
) -> kube::Result<()> {
    let annotations = json!({"kubectl.kubernetes.io/restartedAt": time.to_string()});
    let patch = json!({"spec": {"template": {"metadata": {"annotations": annotations}}}});
    let params = PatchParams { field_manager: Some(MANAGER.to_owned()), ..<_>::default() };
    let api = Api::<PartialObjectMeta<Deployment>>::namespaced(client.clone(), namespace);
    api.patch(deployment, &params, &Patch::Merge(patch)).await.map(drop)
}

/// `preconditions` has the pod's `uid`, and perhaps its `resourceVersion`.
pub async fn evict(
    client: &Client,
    (namespace, pod): (&str, &str),
    preconditions: Value,
) -> kube::Result<()> {
    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod, "namespace": namespace},
        "deleteOptions": {"preconditions": preconditions},
    });
    let api = workloads::pods(client, namespace);
    api.create_subresource::<_, Value>("eviction", pod, &PostParams::default(), &eviction)
        .await
        .map(drop)
}
