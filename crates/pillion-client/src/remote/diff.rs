//! Reads the workloads with the user's permissions, has an installation compare them, and tries
//! the changed pods on the API server.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures_util::{StreamExt, stream};
use kube::Resource;
use pillion_core::fleet::diff::{Change, Compared, Question, Site};
use pillion_core::fleet::explain::Subject;
use pillion_core::fleet::prediction::{Refusal, Refuser};
use pillion_core::k8s::json::{at, field, items, text};
use pillion_core::k8s::workload::KINDS;

use super::dry_run::{NO_DRY_RUN, exceeds_quota, left_alone};
use super::{DryRun, Installation, Remote, RemoteError, failed_to};
use crate::any_object::AnyObject;
use crate::{cluster, policies, workloads};

const REQUESTS_AT_ONCE: usize = 16;
/// Keeps a question well within the size and the time that a server allows.
const WORKLOADS_AT_ONCE: usize = 500;

/// What could not be checked, and why.
type Gaps = BTreeSet<String>;

impl Remote {
    /// Reads what one namespace, or each, holds.
    pub fn sites(
        &self,
        namespace: Option<&str>,
        gaps: &mut Gaps,
    ) -> Result<Vec<Site>, RemoteError> {
        self.runtime.block_on(async {
            let mut sites = self.workloads(namespace, gaps).await?;
            match workloads::services(&self.client, namespace).await {
                Ok(services) => {
                    for (namespace, service) in services {
                        sites.entry(namespace).and_modify(|site| site.services.push(service));
                    }
                }
                Err(error) => drop(
                    gaps.insert(format!("Services are not checked: {}", cluster::describe(&error))),
                ),
            }
            let reads = stream::iter(sites).map(|(namespace, site)| async {
                let (policies, gap) = policies::read(&self.client, &namespace).await;
                (Site { namespace, policies, ..site }, gap)
            });
            let (sites, unread): (_, Vec<_>) = reads.buffered(REQUESTS_AT_ONCE).unzip().await;
            gaps.extend(unread.into_iter().flatten().map(str::to_owned));
            Ok(sites)
        })
    }

    /// Fails only if no kind can be listed.
    async fn workloads(
        &self,
        namespace: Option<&str>,
        gaps: &mut Gaps,
    ) -> Result<BTreeMap<String, Site>, RemoteError> {
        let (mut sites, mut errors) = (BTreeMap::<_, Site>::new(), Vec::new());
        let kinds: Vec<_> = KINDS
            .iter()
            .filter(|known| known.kind != "Pod")
            .filter_map(|known| workloads::resource(known.kind))
            .collect();
        for resource in &kinds {
            let keep = |object: AnyObject| {
                if let Some(subject) = Subject::of(&object.json, "").filter(|_| is_topmost(&object))
                {
                    let site = sites.entry(subject.namespace.clone()).or_default();
                    site.workloads.push(Subject { surroundings: Vec::new(), ..subject });
                }
            };
            if let Err(error) = workloads::list(&self.client, resource, namespace, keep).await {
                gaps.insert(format!(
                    "{} are left out: {}",
                    resource.plural,
                    cluster::describe(&error)
                ));
                errors.push(error);
            }
        }
        let is_blind = errors.len() == kinds.len();
        errors
            .into_iter()
            .next()
            .filter(|_| is_blind)
            .map_or(Ok(sites), |error| Err(failed_to("list workloads")(error)))
    }

    /// `edit` has no sites.
    pub fn compare(
        &self,
        installation: &Installation,
        edit: &Question,
        sites: &[Site],
        gaps: &mut Gaps,
    ) -> Result<Vec<Compared>, RemoteError> {
        let mut batches = vec![(0, Vec::new())];
        for (site, workloads) in sites
            .iter()
            .flat_map(|site| site.workloads.chunks(WORKLOADS_AT_ONCE).map(move |some| (site, some)))
        {
            let (namespace, policies, services) =
                (site.namespace.clone(), site.policies.clone(), site.services.clone());
            let part = Site { namespace, workloads: workloads.into(), policies, services };
            match batches.last_mut().filter(|(size, _)| size + workloads.len() <= WORKLOADS_AT_ONCE)
            {
                Some((size, batch)) => {
                    *size += workloads.len();
                    batch.push(part);
                }
                None => batches.push((workloads.len(), vec![part])),
            }
        }
        self.runtime.block_on(async {
            let (mut all, mut tried) = (Vec::new(), HashMap::new());
            for (_, sites) in batches {
                let question = Question {
                    applied: edit.applied.clone(),
                    removed: edit.removed.clone(),
                    sites,
                };
                let mut answers: Vec<Compared> =
                    installation.endpoint.post("/diff", &question).await?;
                self.try_changed_pods(&mut answers, &mut tried, gaps).await;
                all.extend(answers);
            }
            Ok(all)
        })
    }

    /// Pods of one namespace that have the same spec share a dry run.
    async fn try_changed_pods(
        &self,
        answers: &mut [Compared],
        tried: &mut HashMap<String, Verdict>,
        gaps: &mut Gaps,
    ) {
        let key = |own: &Compared| {
            own.pods.as_ref().map(|[_, new]| format!("{} {}", own.namespace, field(new, "spec")))
        };
        let keys: Vec<_> = answers.iter().map(key).collect();
        let untried = keys.iter().zip(&*answers).filter_map(|(key, own)| {
            Some((key.as_ref().filter(|key| !tried.contains_key(*key))?, own))
        });
        let trials = stream::iter(untried.collect::<HashMap<_, _>>())
            .map(|(key, own)| async { (key.clone(), self.try_change(own).await) });
        let verdicts: Vec<_> = trials.buffer_unordered(REQUESTS_AT_ONCE).collect().await;
        tried.extend(verdicts);
        for (answer, key) in answers.iter_mut().zip(keys) {
            answer.pods = None;
            match key.and_then(|key| tried.get(&key)) {
                // A cluster can exempt a pod from its namespace's rules, which only the dry run shows.
                Some(Verdict::Admitted) => {
                    answer.refusals.retain(|own| own.by == Refuser::ResourceQuota);
                }
                Some(Verdict::Refused(why)) if answer.refusals.is_empty() => {
                    answer.refusals.push(Refusal::new(
                        Refuser::Other,
                        Vec::new(),
                        format!("the API server refuses its pod: {why}"),
                    ));
                }
                Some(Verdict::Untried) => drop(gaps.insert(NO_DRY_RUN.to_owned())),
                Some(Verdict::Refused(_) | Verdict::RefusedAlready) | None => {}
            }
        }
    }

    async fn try_change(&self, workload: &Compared) -> Verdict {
        let Some([old, new]) = &workload.pods else { return Verdict::Untried };
        // The installed definitions would give the pod back what it loses.
        let loses = workload.rows.iter().any(|row| row.change == Change::Loses);
        let new = if loses { &left_alone(new.clone()) } else { new };
        match self.try_pod(&workload.namespace, new).await {
            DryRun::Impossible(_) => Verdict::Untried,
            DryRun::Refused(why) if !exceeds_quota(&why) => {
                match self.try_pod(&workload.namespace, old).await {
                    DryRun::Refused(old) if !exceeds_quota(&old) => Verdict::RefusedAlready,
                    _ => Verdict::Refused(why),
                }
            }
            DryRun::Admitted(_) | DryRun::Refused(_) => Verdict::Admitted,
        }
    }
}

/// What the API server says of a changed pod, its quotas aside.
enum Verdict {
    Admitted,
    Refused(String),
    RefusedAlready,
    Untried,
}

/// Whether a workload creates pods, or will, and is not the part of another that is listed.
fn is_topmost(object: &AnyObject) -> bool {
    let owner = workloads::controller(object.meta());
    let has_ended =
        |own| matches!(text(own, "type"), "Complete" | "Failed") && text(own, "status") == "True";
    match owner.map(|owner| &*owner.kind) {
        Some("Deployment" | "CronJob") => false,
        // Another tool keeps its old versions as empty ReplicaSets.
        Some(_) if text(&object.json, "kind") == "ReplicaSet" => {
            at(&object.json, "/spec/replicas") != 0
        }
        _ => !items(field(&object.json, "status"), "conditions").iter().any(has_ended),
    }
}
