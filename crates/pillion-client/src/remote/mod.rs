//! The cluster, for commands that run outside it.

mod diff;
mod dry_run;
mod installation;
mod pods;
mod refused;
mod restart;
mod rollouts;
mod upkeep;

pub use dry_run::DryRun;
pub use installation::{Endpoint, Installation, is_named_ours};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client};
pub use refused::{RefusedWorkload, Shortages};
pub use restart::{Ending, Failure, Outdated, Plan, Reason, Restarter, Way};
pub use rollouts::Rollout;
use tokio::runtime::{Builder, Runtime};
pub use upkeep::Upkeep;

use crate::cluster::{self, ClusterError, ClusterOptions};

/// A server's 503 begins with this. The API server's proxy answers 503 too, and drops any header.
pub const NOT_LOADED: &str = "Pillion has not loaded";

/// Why a command cannot be carried out.
#[derive(Debug, thiserror::Error)]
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
    /// No webhook is Pillion's. The text holds the errors of the webhooks that were tried.
    #[error(
        "no MutatingWebhookConfiguration of this cluster leads to Pillion; name one with --webhook, or use `pillion check`, which needs no cluster{0}"
    )]
    NotInstalled(String),
    /// The server behind a MutatingWebhookConfiguration gave no answer.
    #[error("cannot ask the webhook {0}: {1}")]
    Unanswered(String, String),
    /// The user may not call that server.
    #[error("cannot ask the webhook {0}: {1}")]
    Forbidden(String, String),
    /// That server has yet to read its definitions.
    #[error("cannot ask the webhook {0}: {1}")]
    NotLoaded(String, String),
    /// No webhook has that name. The second text suggests where to look.
    #[error("no webhook, configuration or CRD that converts by webhook is named {0:?}{1}")]
    NoSuchWebhook(String, String),
    /// The namespace holds no such pod or workload.
    #[error("there is no {0} in namespace {1}")]
    NoSuchObject(String, String),
    /// No namespace has that name.
    #[error("the cluster has no namespace {0}")]
    NoSuchNamespace(String),
    /// The kind has no pods.
    #[error("{0:?} is not a pod or one of Kubernetes' kinds of workload")]
    NoSuchKind(String),
    /// The installation has no definition of that name.
    #[error("no sidecar named {0} is defined; `pillion status` lists those that are")]
    NoSuchSidecar(String),
    /// A request failed.
    #[error("cannot {0}: {1}")]
    Request(&'static str, String),
}

/// A client that has the user's permissions.
pub struct Remote {
    pub client: Client,
    namespace: Option<String>,
    pub runtime: Runtime,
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

    /// A list in a misspelt namespace is empty, and would pass for good news. A user who may not
    /// read the namespace gets no error.
    pub fn require_namespace(&self, name: Option<&str>) -> Result<(), RemoteError> {
        let Some(name) = name else { return Ok(()) };
        let namespaces = Api::<Namespace>::all(self.client.clone());
        match self.runtime.block_on(namespaces.get_metadata_opt(name)) {
            Ok(None) => Err(RemoteError::NoSuchNamespace(name.to_owned())),
            _ => Ok(()),
        }
    }
}

fn failed_to(step: &'static str) -> impl Fn(kube::Error) -> RemoteError {
    move |error| RemoteError::Request(step, cluster::describe(&error))
}
