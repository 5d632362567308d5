//! A set and its history, for commands that run outside the cluster.

use std::collections::BTreeSet;

use k8s_openapi::api::apps::v1::ControllerRevision;
use kube::api::ListParams;
use kube::{Api, Client};
use pillion_core::set::{Revision, SET_LABEL, SetObject, Status};
use serde_json::json;
use tokio::runtime::{Builder, Runtime};

use crate::{ClusterError, ClusterOptions, cluster, rollouts, set_api};

/// Why a command cannot be carried out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RemoteError {
    /// The kubeconfig is unusable.
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    /// There is none.
    #[error("no cluster is configured; set --kubeconfig or KUBECONFIG")]
    NoCluster,
    /// Threads cannot be started.
    #[error("cannot start threads")]
    StartThreads(#[from] std::io::Error),
    /// Neither kind of set has that name.
    #[error("the cluster has no SidecarSet named {0}")]
    NoSuchSet(String),
    /// Several namespaces claim to hold its history.
    #[error("its revisions are in several namespaces ({0}); name Pillion's with --namespace")]
    Ambiguous(String),
    /// A request failed.
    #[error("cannot {0}: {1}")]
    Request(&'static str, String),
}

/// A client for rollouts.
pub struct Remote {
    client: Client,
    namespace: Option<String>,
    runtime: Runtime,
}

/// A set at one moment.
#[derive(Debug)]
#[non_exhaustive]
pub struct Rollout {
    /// The object.
    pub set: SetObject,
    /// Oldest first.
    pub history: Vec<Revision>,
}

impl Rollout {
    /// The whole status, wherever its kind keeps it.
    pub fn status(&self) -> &Status {
        self.set.whole_status(self.history.last())
    }
}

impl Remote {
    /// `namespace` is Pillion's. With `None` it is found out.
    pub fn connect(
        options: &ClusterOptions,
        namespace: Option<String>,
    ) -> Result<Self, RemoteError> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let client = runtime.block_on(cluster::client(options))?.ok_or(RemoteError::NoCluster)?;
        Ok(Self { client, namespace, runtime })
    }

    /// The native set of that name, or else OpenKruise's.
    pub fn read(&self, name: &str) -> Result<Rollout, RemoteError> {
        self.runtime.block_on(async {
            let set = self.set(name).await?;
            let stated = Some(&set.status.revision_namespace).filter(|it| !it.is_empty());
            let api: Api<ControllerRevision> = match self.namespace.as_ref().or(stated) {
                Some(namespace) => Api::namespaced(self.client.clone(), namespace),
                None if set.is_kruise() => Api::all(self.client.clone()),
                None => return Ok(Rollout { set, history: Vec::new() }),
            };
            let listed =
                api.list(&ListParams::default().labels(&format!("{SET_LABEL}={name}"))).await;
            let mut history: Vec<_> = listed
                .map_err(failed_to("list its revisions"))?
                .into_iter()
                .filter_map(Revision::read)
                .collect();
            history.sort_by_key(Revision::number);
            let namespaces: BTreeSet<_> =
                history.iter().filter_map(|it| it.metadata().namespace.as_deref()).collect();
            if namespaces.len() > 1 {
                return Err(RemoteError::Ambiguous(Vec::from_iter(namespaces).join(", ")));
            }
            Ok(Rollout { set, history })
        })
    }

    /// Stores a revision's state. `false` means that it has changed since it was read.
    pub fn store(&self, revision: &Revision) -> Result<bool, RemoteError> {
        match self.runtime.block_on(rollouts::store(&self.client, revision)) {
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(false),
            stored => stored.map(|()| true).map_err(failed_to("record that on its revision")),
        }
    }

    async fn set(&self, name: &str) -> Result<SetObject, RemoteError> {
        for version in set_api::NATIVE.into_iter().chain(set_api::KRUISE) {
            match set_api::api(&self.client, version).get(name).await {
                Ok(object) => return Ok(SetObject::read(&json!(object))),
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                // Few may read OpenKruise's, and a misspelt name is the likelier cause.
                Err(kube::Error::Api(status))
                    if status.code == 403 && set_api::KRUISE.contains(&version) => {}
                Err(error) => return Err(failed_to("read the SidecarSet")(error)),
            }
        }
        Err(RemoteError::NoSuchSet(name.to_owned()))
    }
}

fn failed_to(step: &'static str) -> impl Fn(kube::Error) -> RemoteError {
    move |error| RemoteError::Request(step, cluster::describe(&error))
}
