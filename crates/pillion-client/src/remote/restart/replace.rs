//! Replaces workloads' pods, and waits until each workload has recovered.

use std::cell::Cell;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use pillion_core::fleet::status::State;
use pillion_core::k8s::controller::Controller;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{Outdated, Plan, Reason, Restarter, Way};
use crate::any_object::AnyObject;
use crate::remote::RemoteError;
use crate::remote::pods::Surveyed;
use crate::{cluster, owners, workloads};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A sidecar that exits at once is first reported ready.
const TRIAL: Duration = Duration::from_secs(5);
/// A new pod's sidecar may fail until its application listens, or its ConfigMap is provided.
const LONGEST_FAILURE: Duration = Duration::from_secs(40);
/// An older pod that is not ready was down before, and is not waited for.
const RECENT_SECONDS: i64 = 600;

/// What became of a workload.
pub enum Ending {
    Updated,
    /// Something has changed since the plan.
    PassedOver(Reason),
    Failed(Failure),
    /// An earlier one has failed.
    NotBegun,
}

/// Why a workload's pods were not all replaced.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("its new pods are out of date too; `pillion explain` says why")]
    StillOutdated,
    #[error("its own rollout keeps starting over")]
    EndlessRollout,
    #[error("{0} is its only ready pod; --allow-downtime evicts it")]
    OnlyReadyPod(String),
    #[error("{0} stays, because {1}")]
    Spared(String, Reason),
    #[error("it has not recovered: {0}")]
    NotRecovered(String),
    #[error("its kind is not known")]
    UnknownKind,
    #[error("cannot read it: {}", cluster::describe(.0))]
    Read(Box<kube::Error>),
    #[error("cannot restart it: {}", cluster::describe(.0))]
    Restart(Box<kube::Error>),
    #[error("cannot evict {pod}: {}", cluster::describe(error))]
    Evict { pod: String, error: Box<kube::Error> },
    #[error(transparent)]
    Pods(#[from] RemoteError),
}

/// A workload whose pods are being replaced.
struct Job<'a> {
    restarter: &'a Restarter<'a>,
    outdated: &'a Outdated,
    plan: &'a Plan,
    progress: &'a dyn Fn(&Outdated, &str),
}

impl Restarter<'_> {
    /// Takes some workloads at a time, and begins no more once one has failed. `progress` hears of
    /// each step, and `ended` of each workload.
    pub fn replace<'p>(
        &self,
        plans: impl Iterator<Item = &'p (Outdated, Plan)>,
        at_once: usize,
        progress: &dyn Fn(&Outdated, &str),
        mut ended: impl FnMut(&'p Outdated, Ending),
    ) {
        let has_failed = &Cell::new(false);
        let endings = stream::iter(plans).map(|(outdated, plan)| async move {
            let job = Job { restarter: self, outdated, plan, progress };
            let ending = if has_failed.get() {
                Ending::NotBegun
            } else {
                job.run().await.unwrap_or_else(Ending::Failed)
            };
            has_failed.set(has_failed.get() || matches!(ending, Ending::Failed(_)));
            (outdated, ending)
        });
        self.remote.runtime.block_on(endings.buffer_unordered(at_once).for_each(
            |(outdated, ending)| {
                ended(outdated, ending);
                std::future::ready(())
            },
        ));
    }
}

impl Job<'_> {
    /// The plan is made again first, because the workloads before this one took time and quota.
    async fn run(&self) -> Result<Ending, Failure> {
        let (client, namespace) = (&self.restarter.remote.client, &*self.outdated.namespace);
        let (mut has_acted, mut has_waited) = (false, false);
        while let Some(left) = self.left().await? {
            let plan = self.restarter.plan_for(&left).await;
            match plan.way {
                // What is left was not to be mended.
                Err(_) if has_acted && !left.has_any_of(self.plan) => break,
                _ if has_acted => return Err(Failure::StillOutdated),
                Err(reason) => return Ok(Ending::PassedOver(reason)),
                Ok(Way::Wait) if has_waited => return Err(Failure::EndlessRollout),
                Ok(Way::Wait) => {
                    (self.progress)(self.outdated, "waiting for its rollout");
                    self.wait(&[], true).await?;
                    has_waited = true;
                }
                Ok(Way::Restart) => {
                    let (_, name) = left.workload.split_once('/').unwrap_or_default();
                    let restarted =
                        owners::restart(client, (namespace, name), Timestamp::now()).await;
                    restarted.map_err(|error| Failure::Restart(error.into()))?;
                    (self.progress)(self.outdated, "restarted");
                    self.wait(&[], true).await?;
                    has_acted = true;
                }
                Ok(Way::Evict) => {
                    self.evict_each(left.pods).await?;
                    has_acted = true;
                }
            }
        }
        Ok(Ending::Updated)
    }

    fn scope(&self) -> (Option<&str>, &str) {
        (Some(&self.outdated.namespace), &self.plan.selector)
    }

    async fn left(&self) -> Result<Option<Outdated>, Failure> {
        let all = self.restarter.outdated(self.scope()).await?;
        Ok(all.into_iter().find(|own| own.workload == self.outdated.workload))
    }

    /// Those that are down go first, and have nothing to wait for.
    async fn evict_each(&self, mut pods: Vec<Surveyed>) -> Result<(), Failure> {
        pods.sort_by_key(|pod| !pod.is_ready);
        // An earlier run may have been stopped while a replacement was starting.
        if pods.iter().all(|pod| pod.is_ready) {
            self.wait(&pods, false).await?;
        }
        while let Some(pod) = pods.pop() {
            if pod.is_ready
                && !self.restarter.allows_downtime
                && Controller(&self.workload().await?).ready() <= 1
            {
                return Err(Failure::OnlyReadyPod(pod.running.name.to_string()));
            }
            let checked = self.restarter.check_eviction(&pod.running).await;
            checked.map_err(|reason| Failure::Spared(pod.running.name.to_string(), reason))?;
            self.evict(&pod).await?;
            self.wait(&pods, false).await?;
        }
        Ok(())
    }

    async fn evict(&self, Surveyed { running, .. }: &Surveyed) -> Result<(), Failure> {
        let (client, began, mut is_told) = (&self.restarter.remote.client, Instant::now(), false);
        loop {
            match owners::evict(
                client,
                (&running.namespace, &running.name),
                json!({"uid": running.uid}),
            )
            .await
            {
                Err(kube::Error::Api(status))
                    if status.code == 429 && began.elapsed() < self.restarter.timeout =>
                {
                    if !std::mem::replace(&mut is_told, true) {
                        (self.progress)(self.outdated, "waiting for its PodDisruptionBudget");
                    }
                    sleep(POLL_INTERVAL * 2).await;
                }
                Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => return Ok(()),
                Err(error) => {
                    return Err(Failure::Evict {
                        pod: running.name.to_string(),
                        error: error.into(),
                    });
                }
                Ok(()) => {
                    (self.progress)(self.outdated, &format!("evicted {}", running.name));
                    return Ok(());
                }
            }
        }
    }

    async fn workload(&self) -> Result<Value, Failure> {
        let (kind, name) = self.outdated.workload.split_once('/').unwrap_or_default();
        let resource = workloads::resource(kind).ok_or(Failure::UnknownKind)?;
        let client = self.restarter.remote.client.clone();
        let found = Api::<AnyObject>::namespaced_with(client, &self.outdated.namespace, &resource)
            .get(name)
            .await;
        found.map(|found| found.json).map_err(|error| Failure::Read(error.into()))
    }

    /// Waits until the workload has all its pods, and the recent ones that are not `old` have stayed
    /// ready. Each pod that becomes ready starts the timeout afresh.
    async fn wait(&self, old: &[Surveyed], is_rolling: bool) -> Result<(), Failure> {
        let (mut progress_at, mut most_ready) = (Instant::now(), 0);
        let (mut whole_since, mut failing_since) = (None, None);
        loop {
            // The API server may be away for a moment.
            let look = self.look(old, is_rolling).await.unwrap_or_else(|cause| Look {
                awaited: Some(cause.to_string()),
                ..Look::default()
            });
            if look.ready > most_ready {
                (progress_at, most_ready) = (Instant::now(), look.ready);
            }
            whole_since = look.awaited.is_none().then(|| whole_since.unwrap_or_else(Instant::now));
            // A container that crashes again and again looks sound in between.
            failing_since = failing_since.or(look.is_failing.then(Instant::now));
            let has_failed = look.is_failing
                && failing_since.is_some_and(|since| since.elapsed() > LONGEST_FAILURE);
            match look.awaited {
                None if look.ready == 0
                    || whole_since.is_some_and(|since| since.elapsed() >= TRIAL) =>
                {
                    return Ok(());
                }
                Some(cause) if has_failed || progress_at.elapsed() > self.restarter.timeout => {
                    return Err(Failure::NotRecovered(cause));
                }
                _ => sleep(POLL_INTERVAL).await,
            }
        }
    }

    async fn look(&self, old: &[Surveyed], is_rolling: bool) -> Result<Look, Failure> {
        let Restarter { remote, installation, formats, .. } = self.restarter;
        let (workload, mut pods) = (self.workload().await?, Vec::new());
        let is_own = |pod: &Surveyed| {
            !pod.running.is_terminating
                && pod.running.workload().as_ref() == Some(&self.outdated.workload)
        };
        let listed = remote.visit_pods(installation, self.scope(), formats, |pod| {
            pods.extend(Some(pod).filter(is_own));
        });
        listed.await?;
        let (workload, since) =
            (Controller(&workload), Timestamp::now().as_second() - RECENT_SECONDS);
        let is_old = |pod: &Surveyed| {
            old.iter().chain(&self.outdated.pods).any(|own| own.running.uid == pod.running.uid)
        };
        let new: Vec<_> =
            pods.iter().filter(|pod| pod.running.created > since && !is_old(pod)).collect();
        let failure = new.iter().find_map(|pod| {
            let blocked = pod.statuses.iter().find(|status| status.state == State::Blocked)?;
            let (name, namespace) = (&pod.running.name, &pod.running.namespace);
            let logs = format!("kubectl logs {name} -n {namespace} --all-containers");
            Some(format!("in {name}, {}; see `{logs}`", blocked.detail))
        });
        let unready = new
            .iter()
            .find(|pod| !pod.is_ready)
            .map(|pod| format!("{} is not ready", pod.running.name));
        let is_short = pods.len() < workload.wanted().try_into().unwrap_or_default()
            || is_rolling && !workload.is_updated();
        let short = is_short.then(|| {
            workload
                .failure()
                .unwrap_or_else(|| "it lacks a new pod; its Events say why".to_owned())
        });
        Ok(Look {
            ready: new.iter().filter(|pod| pod.is_ready).count(),
            is_failing: failure.is_some(),
            awaited: failure.or(unready).or(short),
        })
    }
}

/// A workload at one moment.
#[derive(Default)]
struct Look {
    /// How many of its new pods are ready.
    ready: usize,
    /// Whether a new pod's sidecar does not run.
    is_failing: bool,
    /// What it lacks, if anything.
    awaited: Option<String>,
}

impl Outdated {
    fn has_any_of(&self, plan: &Plan) -> bool {
        let mut statuses = self.pods.iter().flat_map(|pod| &pod.statuses);
        statuses.any(|own| own.state != State::Current && plan.sidecars.contains(&own.sidecar))
    }
}
