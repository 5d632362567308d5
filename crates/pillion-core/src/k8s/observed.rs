//! What is read of the pods that a cluster holds. The rest of their JSON is passed over.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Deserialize;

use super::references::{ContainerSpec, Reference, Volume};
use super::sizing::Size;

/// What is read of a pod's `spec`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub init_containers: Vec<ContainerSpec>,
    pub containers: Vec<ContainerSpec>,
    pub(crate) volumes: Vec<Volume>,
    pub image_pull_secrets: Vec<Reference>,
    pub(crate) service_account_name: String,
    pub node_name: String,
    pub restart_policy: String,
    pub termination_grace_period_seconds: Option<i64>,
}

/// What is read of a pod's `status`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: String,
    /// Kubelets report it from version 1.34.
    pub observed_generation: Option<i64>,
    pub conditions: Vec<Condition>,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub container_statuses: Vec<ContainerStatus>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub last_transition_time: Option<Time>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: String,
    pub image: String,
    #[serde(rename = "imageID")]
    pub image_id: String,
    #[serde(rename = "containerID")]
    pub container_id: String,
    pub ready: bool,
    pub restart_count: u32,
    /// What it runs with. Kubelets report it from version 1.33.
    pub resources: Option<Size>,
    /// One of `running`, `waiting` and `terminated`.
    pub state: BTreeMap<String, ContainerState>,
    /// How the instance before this one ended, under `terminated`.
    pub last_state: BTreeMap<String, ContainerState>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerState {
    pub reason: String,
    pub message: String,
    pub started_at: Option<Time>,
    pub finished_at: Option<Time>,
    pub exit_code: i32,
    #[serde(rename = "containerID")]
    pub container_id: String,
}

/// Unix seconds, or 0.
pub fn seconds(time: Option<&Time>) -> i64 {
    time.map_or(0, |time| time.0.as_second())
}

/// Makes `own` share the allocation of `other` if they are equal. The pods of one workload have
/// most values in common.
pub fn share<T: PartialEq + ?Sized>(own: &mut Arc<T>, other: &Arc<T>) {
    if own == other {
        own.clone_from(other);
    }
}
