//! Events on sets and pods. One that cannot be written is dropped: the status and the log have it.

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, Client};
use pillion_core::rollout::Pod;
use pillion_core::set::SetObject;
use pillion_core::text::truncate;
use tracing::debug;

use crate::cluster::{self, MANAGER};

const MAX_MESSAGE_CHARS: usize = 1000;

pub(super) struct Events(Client);

impl Events {
    pub(super) fn new(client: &Client) -> Self {
        Self(client.clone())
    }

    pub(super) async fn on_set(
        &self,
        set: &SetObject,
        is_trouble: bool,
        reason: &str,
        message: &str,
    ) {
        let subject = reference([&set.api_version, "SidecarSet", &set.name, &set.uid], None);
        self.create(subject, is_trouble, reason, message).await;
    }

    pub(super) async fn on_pod(&self, pod: &Pod, is_trouble: bool, reason: &str, message: &str) {
        let subject = reference(["v1", "Pod", &pod.name, &pod.uid], Some(&pod.namespace));
        self.create(subject, is_trouble, reason, message).await;
    }

    async fn create(
        &self,
        subject: ObjectReference,
        is_trouble: bool,
        reason: &str,
        message: &str,
    ) {
        let api =
            Api::namespaced(self.0.clone(), subject.namespace.as_deref().unwrap_or("default"));
        let now = Some(Time(Timestamp::now()));
        let event = Event {
            metadata: ObjectMeta {
                generate_name: subject.name.as_ref().map(|it| format!("{it}-")),
                ..<_>::default()
            },
            involved_object: subject,
            type_: Some(if is_trouble { "Warning" } else { "Normal" }.to_owned()),
            reason: Some(reason.to_owned()),
            message: Some(truncate(message, MAX_MESSAGE_CHARS).to_owned()),
            source: Some(EventSource { component: Some(MANAGER.to_owned()), host: None }),
            count: Some(1),
            first_timestamp: now.clone(),
            last_timestamp: now,
            ..Event::default()
        };
        if let Err(error) = api.create(&PostParams::default(), &event).await {
            debug!(error = cluster::describe(&error), "cannot write an Event");
        }
    }
}

fn reference(identity: [&str; 4], namespace: Option<&str>) -> ObjectReference {
    let [api_version, kind, name, uid] = identity.map(|it| Some(it.to_owned()));
    ObjectReference {
        api_version,
        kind,
        name,
        uid,
        namespace: namespace.map(str::to_owned),
        ..<_>::default()
    }
}
