//! Decides how a workload's pods are replaced, and whether their replacements would be any good.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::time::Duration;

use pillion_core::fleet::prediction::{Refusal, Refuser};
use pillion_core::fleet::replacement::{BrokenService, Question, Replacement, contents};
use pillion_core::fleet::status::{SidecarStatus, State};
use pillion_core::k8s::json::{at, field};
use pillion_core::model::running_pod::RunningPod;
use serde_json::{Value, json};

use super::{Outdated, Plan, Reason, Restarter, Way};
use crate::owners::Owners;
use crate::remote::DryRun;
use crate::remote::dry_run::{NO_DRY_RUN, exceeds_quota};
use crate::remote::pods::{Surveyed, selector_text};
use crate::{cluster, policies, workloads};

const MAX_DRY_RUNS: usize = 10;

fn other(cause: impl Display) -> Reason {
    Reason::Other(cause.to_string())
}

fn unread(error: &kube::Error) -> Reason {
    other(format!("cannot read its pod: {}", cluster::describe(error)))
}

impl Restarter<'_> {
    pub(super) async fn plan_for(&self, outdated: &Outdated) -> Plan {
        let mut plan = Plan {
            way: Err(Reason::Job),
            sidecars: BTreeSet::new(),
            removed: BTreeSet::new(),
            broken_services: Vec::new(),
            is_healthy: true,
            selector: String::new(),
        };
        if let Some(newest) =
            outdated.pods.last().filter(|_| !outdated.workload.starts_with("Job/"))
        {
            plan.way = self.way(newest, &mut plan).await;
        }
        plan
    }

    /// Fills in the rest of the `plan`.
    async fn way(&self, pod: &Surveyed, plan: &mut Plan) -> Result<Way, Reason> {
        let (client, keys) = (&self.remote.client, self.installation.keys());
        plan.sidecars = self.due_sidecars(pod)?;
        let old = workloads::pods(client, &pod.running.namespace).get(&pod.running.name).await;
        let old = old.map_err(|error| unread(&error))?.json;
        let owners = Owners::of(client, &old).await.map_err(other)?;
        owners.unread.as_ref().map_or(Ok(()), |error| Err(other(error)))?;
        if owners.is_exempt(&keys) {
            return Err(Reason::Exempt(keys.label("restart")));
        }
        let workload = owners.workload();
        plan.selector = selector_text(at(workload.0, "/spec/selector")).unwrap_or_default();
        plan.is_healthy = workload.ready() >= workload.wanted() && workload.is_updated();
        if workload.rolling().is_some() && owners.is_superseded() {
            return Ok(Way::Wait);
        }
        let new = self.settled_replacement(&owners, &old).await?;
        let rolls = workload.rolling().is_some_and(|own| own.unavailable < own.replicas);
        let has_downtime = workload.wanted() <= 1 && workload.ready() > 0 && !self.allows_downtime;
        let way = match (new.restart_refusals.first(), new.eviction_refusals.first()) {
            (None, _) if rolls => Ok(Way::Restart),
            (_, Some(refusal)) => return Err(Reason::Refused(refusal.message.clone())),
            (Some(refusal), None) if has_downtime => Err(other(format!(
                "there is no room for a surge: {}; --allow-downtime evicts its pod",
                refusal.message
            ))),
            (None, None) if has_downtime => Err(Reason::Downtime),
            (_, None) => Ok(Way::Evict),
        };
        plan.broken_services = self.broken_services(&old, &new.pod, &pod.running.namespace).await;
        plan.broken_services.first().map_or(Ok(()), |own| Err(Reason::Breaks(own.clone())))?;
        let [had, gets] = [&old, &new.pod].map(|own| contents(own, &keys));
        keep_improved(&mut plan.sidecars, &pod.statuses, &new, had != gets)?;
        plan.removed = had.into_keys().filter(|name| !gets.contains_key(name)).collect();
        way
    }

    /// Whether a pod's replacement would still be admitted, now that others may have taken quota.
    pub(super) async fn check_eviction(&self, pod: &RunningPod) -> Result<(), Reason> {
        let client = &self.remote.client;
        let old = workloads::pods(client, &pod.namespace).get_opt(&pod.name).await;
        let Some(old) = old.map_err(|error| unread(&error))? else { return Ok(()) };
        let owners = Owners::of(client, &old.json).await.map_err(other)?;
        let (new, _) = self.replacement(&owners, &old.json).await?;
        let refusal = new.eviction_refusals.into_iter().next();
        refusal.map_or(Ok(()), |refusal| Err(Reason::Refused(refusal.message)))
    }

    /// Those that are out of date, and not held back on purpose.
    fn due_sidecars(&self, pod: &Surveyed) -> Result<BTreeSet<String>, Reason> {
        let due = pod.statuses.iter().filter(|status| self.is_due(status));
        let holder = |status: &SidecarStatus| {
            let set = self.installation.set_of(&status.sidecar).filter(|set| set.holds_pods);
            set.filter(|_| self.sidecars.is_empty() && status.state == State::Stale)
        };
        // A restart for another sidecar would give the pod the held one too.
        match due.clone().find_map(holder) {
            Some(set) => Err(Reason::Held(set.name.clone())),
            None => Ok(due.map(|status| status.sidecar.clone()).collect()),
        }
    }

    /// Just after an upgrade of Pillion, a replica that is stopping may still answer the dry run.
    async fn settled_replacement(
        &self,
        owners: &Owners,
        old: &Value,
    ) -> Result<Replacement, Reason> {
        for _ in 1..MAX_DRY_RUNS {
            match self.replacement(owners, old).await? {
                (new, true) => return Ok(new),
                (_, false) => tokio::time::sleep(Duration::from_secs(1)).await,
            }
        }
        self.replacement(owners, old).await.map(|(new, _)| new)
    }

    /// The installation's prediction, corrected by a dry run where the user may make one. Also says
    /// whether that pod is as current as predicted.
    async fn replacement(
        &self,
        owners: &Owners,
        old: &Value,
    ) -> Result<(Replacement, bool), Reason> {
        let namespace = at(old, "/metadata/namespace").as_str().unwrap_or_default();
        let (policies, gap) = policies::read(&self.remote.client, namespace).await;
        self.gaps.borrow_mut().extend(gap.map(str::to_owned));
        let question: Question = owners
            .question(old, policies)
            .ok_or_else(|| other("its controller has no pod template"))?;
        let endpoint = &self.installation.endpoint;
        let mut new: Replacement = endpoint.post("/replacement", &question).await.map_err(other)?;
        let is_stale = |new: &Replacement| new.statuses.iter().any(|own| own.state == State::Stale);
        let is_predicted_stale = is_stale(&new);
        match self.remote.try_pod(namespace, &owners.template().unwrap_or_default().new_pod()).await
        {
            DryRun::Admitted(pod) => {
                // Its status is `Pending`, as if it waited for the objects that are yet to be provided.
                let pod = json!({"metadata": field(&pod, "metadata"), "spec": field(&pod, "spec")});
                let running = Vec::from_iter(RunningPod::read(&pod, self.formats));
                let statuses: Vec<_> =
                    endpoint.post("/standings", &running).await.map_err(other)?;
                (new.pod, new.statuses) = (pod, statuses.into_iter().next().unwrap_or_default());
                new.eviction_refusals.retain(|own| own.volume.is_some());
                new.restart_refusals
                    .retain(|own| own.by == Refuser::ResourceQuota || own.volume.is_some());
            }
            // The prediction knows what the old pod frees.
            DryRun::Refused(why) if exceeds_quota(&why) && gap.is_none() => {
                let surges = question.rolling.is_some_and(|own| own.unavailable == 0);
                new.restart_refusals
                    .extend(surges.then(|| Refusal::new(Refuser::ResourceQuota, Vec::new(), why)));
            }
            DryRun::Refused(why) => return Err(Reason::Refused(why)),
            DryRun::Impossible(_) => {
                self.gaps.borrow_mut().insert(NO_DRY_RUN.to_owned());
                if let Ok(Some(why)) = owners.missing_class(&self.remote.client).await {
                    return Err(Reason::Refused(why));
                }
            }
        }
        let is_as_predicted = is_predicted_stale || !is_stale(&new);
        Ok((new, is_as_predicted))
    }

    async fn broken_services(
        &self,
        old: &Value,
        new: &Value,
        namespace: &str,
    ) -> Vec<BrokenService> {
        let services = workloads::services(&self.remote.client, Some(namespace)).await;
        let services = services.unwrap_or_else(|_| {
            self.gaps
                .borrow_mut()
                .insert("Services are not checked, because you cannot list services".to_owned());
            Vec::new()
        });
        BrokenService::all(services.iter().map(|own| &own.1), (old, new), &self.installation.keys())
    }
}

/// Keeps the `sidecars` that the new pod has right. It fails if there is none, or if another is lost.
fn keep_improved(
    sidecars: &mut BTreeSet<String>,
    old: &[SidecarStatus],
    new: &Replacement,
    is_different: bool,
) -> Result<(), Reason> {
    let wrong = || new.statuses.iter().filter(|status| status.state != State::Current);
    let says = |SidecarStatus { sidecar, state, detail, .. }: &SidecarStatus| {
        format!("{sidecar} is {}: {detail}", state.as_str())
    };
    let was_missed = |own: &SidecarStatus| {
        old.iter().any(|old| old.sidecar == own.sidecar && old.state == State::Missed)
    };
    if let Some(lost) = wrong().find(|own| own.state == State::Missed && !was_missed(own)) {
        return Err(other(format!(
            "its replacement would lack {}; `pillion explain` says why",
            lost.sidecar
        )));
    }
    let first =
        old.iter().find(|own| sidecars.contains(&own.sidecar)).map(says).unwrap_or_default();
    sidecars.retain(|name| is_different && wrong().all(|own| own.sidecar != *name));
    match &new.lack {
        _ if sidecars.is_empty() => Err(other(format!("a new pod would be no better; {first}"))),
        Some(lack) => Err(other(format!("its replacement would not start: {lack}"))),
        None => Ok(()),
    }
}
