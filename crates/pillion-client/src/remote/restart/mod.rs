//! Replaces stale and missed pods, with the user's permissions.
//!
//! It stores nothing. What is left to do follows from the pods, so it can be run again at any time.

mod plan;
mod replace;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use pillion_core::fleet::replacement::BrokenService;
use pillion_core::fleet::status::{SidecarStatus, State};
use pillion_core::model::pod_format::PodFormats;

pub use replace::{Ending, Failure};

use super::pods::Surveyed;
use super::{Installation, Remote, RemoteError};

const PLANS_AT_ONCE: usize = 8;

/// One run, for one installation.
pub struct Restarter<'a> {
    remote: &'a Remote,
    installation: &'a Installation,
    formats: &'a PodFormats,
    /// The sidecars to bring up to date. With none, all are meant.
    pub sidecars: &'a [String],
    pub allows_downtime: bool,
    /// How long a workload may make no progress.
    pub timeout: Duration,
    /// What could not be checked, and why.
    gaps: RefCell<BTreeSet<String>>,
}

/// One workload's pods that are out of date, or one pod that has no workload.
pub struct Outdated {
    pub namespace: String,
    /// `Kind/name`.
    pub workload: String,
    /// The newest comes last.
    pods: Vec<Surveyed>,
}

/// What to do about them.
pub struct Plan {
    pub way: Result<Way, Reason>,
    /// The sidecars that it would bring up to date.
    pub sidecars: BTreeSet<String>,
    /// The sidecars that its pods have, and that their replacements would not get.
    pub removed: BTreeSet<String>,
    pub broken_services: Vec<BrokenService>,
    /// Whether the workload has all its pods, and they are ready.
    pub is_healthy: bool,
    /// The label selector of its pods.
    selector: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Restart,
    Evict,
    /// A rollout that is under way replaces them.
    Wait,
}

/// Why a workload is passed over.
#[derive(Debug, thiserror::Error)]
pub enum Reason {
    #[error("a Job's pods run to completion")]
    Job,
    #[error("it is annotated {0}: never")]
    Exempt(String),
    #[error("SidecarSet {0} holds some pods back; name the sidecar to restart them anyway")]
    Held(String),
    #[error("it would have no ready pod meanwhile; --allow-downtime accepts that")]
    Downtime,
    #[error("its replacement would be refused: {0}")]
    Refused(String),
    #[error("{0}; change the Service first")]
    Breaks(BrokenService),
    #[error("{0}")]
    Other(String),
}

impl Reason {
    /// Whether its pods are meant to stay as they are.
    pub fn is_intended(&self) -> bool {
        matches!(self, Self::Job | Self::Exempt(_) | Self::Held(_))
    }
}

impl Outdated {
    /// `Kind namespace/name`.
    pub fn title(&self) -> String {
        self.workload.replacen('/', &format!(" {}/", self.namespace), 1)
    }

    pub fn pods(&self) -> impl ExactSizeIterator<Item = &str> {
        self.pods.iter().map(|pod| &*pod.running.name)
    }
}

impl<'a> Restarter<'a> {
    pub fn new(
        remote: &'a Remote,
        installation: &'a Installation,
        formats: &'a PodFormats,
    ) -> Self {
        let (timeout, gaps) = Default::default();
        Self { remote, installation, formats, sidecars: &[], allows_downtime: false, timeout, gaps }
    }

    /// Takes what could not be checked so far.
    pub fn take_gaps(&self) -> BTreeSet<String> {
        self.gaps.take()
    }

    /// A blocked sidecar may have been mended since.
    fn is_due(&self, status: &SidecarStatus) -> bool {
        let names = || [&status.sidecar].into_iter().chain(&status.replaces);
        status.state != State::Current
            && (self.sidecars.is_empty()
                || self
                    .sidecars
                    .iter()
                    .any(|text| names().any(|name| self.installation.is_called(name, text))))
    }

    /// Finds the workloads that have such pods, in one namespace or in all, with a plan for each.
    pub fn plan(&self, scope: (Option<&str>, &str)) -> Result<Vec<(Outdated, Plan)>, RemoteError> {
        self.remote.runtime.block_on(async {
            let plans = stream::iter(self.outdated(scope).await?).map(|own| async {
                let plan = self.plan_for(&own).await;
                (own, plan)
            });
            Ok(plans.buffered(PLANS_AT_ONCE).collect().await)
        })
    }

    async fn outdated(&self, scope: (Option<&str>, &str)) -> Result<Vec<Outdated>, RemoteError> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        let keep = |pod: Surveyed| {
            if pod.statuses.iter().any(|status| self.is_due(status)) {
                let workload =
                    pod.running.workload().unwrap_or_else(|| format!("Pod/{}", pod.running.name));
                all.entry((pod.running.namespace.to_string(), workload)).or_default().push(pod);
            }
        };
        self.remote.visit_pods(self.installation, scope, self.formats, keep).await?;
        let outdated = all.into_iter().map(|((namespace, workload), mut pods)| {
            pods.sort_by_key(|pod| pod.running.created);
            Outdated { namespace, workload, pods }
        });
        Ok(outdated.collect())
    }
}
