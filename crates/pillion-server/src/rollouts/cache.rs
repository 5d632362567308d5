//! The leader's view of pods and PodDisruptionBudgets.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{ApiResource, Object};
use kube::{Api, Client};
use pillion_core::inject::Keys;
use pillion_core::rollout::{DisruptionBudget, Pod, PodSpec, PodStatus};
use tokio::sync::Notify;

use crate::metrics::Metrics;
use crate::watch::{Change, Status, Watch};

const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

pub(super) struct Cache {
    pods: Kept<Pod>,
    budgets: Kept<DisruptionBudget>,
    pub(super) changed: Notify,
}

/// The objects of one kind that matter.
struct Kept<T> {
    status: Status,
    by_path: Mutex<BTreeMap<String, Arc<T>>>,
}

impl Cache {
    pub(super) fn new(metrics: &Metrics) -> Self {
        Self {
            pods: Kept::new("pods", metrics),
            budgets: Kept::new("poddisruptionbudgets", metrics),
            changed: Notify::new(),
        }
    }

    pub(super) async fn follow(&self, client: &Client, keys: &Keys) {
        let pods = Watch {
            api: &Api::all_with(client.clone(), &ApiResource::erase::<core::Pod>(&())),
            labels: "",
            fields: UNFINISHED,
            status: &self.pods.status,
            keep: |pod: Object<PodSpec, PodStatus>| {
                Pod::new(&pod.metadata, &pod.spec, &pod.status.unwrap_or_default(), keys)
                    .map(Arc::new)
            },
            apply: |change| self.pods.apply(change, &self.changed),
        };
        let budgets = Watch {
            api: &Api::all(client.clone()),
            labels: "",
            fields: "",
            status: &self.budgets.status,
            keep: |budget: PodDisruptionBudget| DisruptionBudget::new(&budget).map(Arc::new),
            apply: |change| self.budgets.apply(change, &self.changed),
        };
        tokio::join!(pods.run(), budgets.run());
    }

    pub(super) fn is_current(&self) -> bool {
        self.pods.status.is_watching() && self.budgets.status.is_watching()
    }

    pub(super) fn snapshot(&self) -> (Vec<Arc<Pod>>, Vec<Arc<DisruptionBudget>>) {
        (self.pods.all(), self.budgets.all())
    }
}

impl<T> Kept<T> {
    fn new(name: &'static str, metrics: &Metrics) -> Self {
        Self {
            status: Status::of_controller(name, "rollouts wait until it works", metrics),
            by_path: Mutex::default(),
        }
    }

    fn apply(&self, change: Change<Option<Arc<T>>>, changed: &Notify) {
        let mut by_path = self.by_path.lock().unwrap_or_else(PoisonError::into_inner);
        match change {
            Change::All(all) => {
                *by_path = all.into_iter().filter_map(|(path, it)| Some((path, it?))).collect();
            }
            Change::Put(path, Some(object)) => drop(by_path.insert(path, object)),
            Change::Put(path, None) | Change::Delete(path) => {
                if by_path.remove(&path).is_none() {
                    return;
                }
            }
        }
        changed.notify_one();
    }

    fn all(&self) -> Vec<Arc<T>> {
        self.by_path.lock().unwrap_or_else(PoisonError::into_inner).values().cloned().collect()
    }
}
