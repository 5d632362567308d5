//! Finds the workloads that cannot create their pods because of a sidecar.
//!
//! A refused pod leaves no trace that every kind of controller keeps. So each workload that lacks
//! pods has its template tried.

use std::collections::{BTreeMap, HashMap};

use futures_util::{StreamExt, stream};
use kube::Resource;
use pillion_core::fleet::explain::{Considered, Explanation, Subject};
use pillion_core::fleet::prediction::{Refusal, Refuser};
use pillion_core::fleet::status::lacks_pods;
use serde::Serialize;
use serde_json::Value;

use super::dry_run::left_alone;
use super::{DryRun, Installation, Remote};
use crate::any_object::AnyObject;
use crate::{cluster, policies, workloads};

/// The kinds that create pods themselves.
const CREATORS: [&str; 5] =
    ["ReplicaSet", "StatefulSet", "DaemonSet", "Job", "ReplicationController"];
const QUESTIONS_AT_ONCE: usize = 8;
/// Dry runs are made one after another, and each calls every webhook of the cluster.
const MAX_TRIED_BY_DRY_RUN: usize = 50;

/// The workloads that lack pods.
#[derive(Default)]
pub struct Shortages {
    subjects: Vec<Subject>,
    /// What could not be looked at, and why.
    pub gaps: Vec<String>,
}

/// A workload whose pods would be admitted without their sidecars, and are not with them.
#[derive(Debug, Serialize)]
pub struct RefusedWorkload {
    pub installation: String,
    pub namespace: String,
    /// `Kind/name`.
    pub workload: String,
    pub refusals: Vec<Refusal>,
}

impl RefusedWorkload {
    /// `Kind namespace/name`.
    pub fn title(&self) -> String {
        self.workload.replacen('/', &format!(" {}/", self.namespace), 1)
    }
}

impl Remote {
    /// Looks in one namespace or in all, as far as the user may.
    pub fn shortages(&self, namespace: Option<&str>) -> Shortages {
        self.runtime.block_on(async {
            let (mut subjects, mut unread, mut cause) = (Vec::new(), Vec::new(), None);
            for resource in CREATORS.into_iter().filter_map(workloads::resource) {
                let keep = |object| subjects.extend(subject_if_short(&object));
                if let Err(error) = workloads::list(&self.client, &resource, namespace, keep).await
                {
                    cause.get_or_insert_with(|| cluster::describe(&error));
                    unread.push(resource.plural);
                }
            }
            let mut by_namespace = HashMap::<String, Vec<Value>>::new();
            for subject in &mut subjects {
                if let Some(known) = by_namespace.get(&subject.namespace) {
                    subject.policies.clone_from(known);
                } else {
                    subject.policies = policies::read(&self.client, &subject.namespace).await.0;
                    by_namespace.insert(subject.namespace.clone(), subject.policies.clone());
                }
            }
            let gap = cause.map(|cause| {
                format!("cannot look for refused workloads among {}: {cause}", unread.join(", "))
            });
            Shortages { subjects, gaps: Vec::from_iter(gap) }
        })
    }

    /// Those of `shortages` that an installation's sidecars cause. A workload that it does not answer
    /// for becomes a gap.
    pub fn refused(
        &self,
        installation: &Installation,
        shortages: &mut Shortages,
    ) -> Vec<RefusedWorkload> {
        let Shortages { subjects, gaps } = shortages;
        let questions = subjects
            .iter()
            .map(|subject| installation.endpoint.post::<Explanation>("/explain", subject));
        let answers: Vec<_> =
            self.runtime.block_on(stream::iter(questions).buffered(QUESTIONS_AT_ONCE).collect());
        let (mut refused, mut failure, mut dry_runs) = (BTreeMap::new(), None, 0);
        for (subject, answer) in subjects.iter().zip(answers) {
            let Ok(Explanation { mut refusals, sidecars, .. }) =
                answer.map_err(|error| failure = Some(error))
            else {
                continue;
            };
            let added = sidecars.into_iter().filter(Considered::applies).map(|row| row.name);
            let added: Vec<_> = added.collect();
            if refusals.is_empty() && !added.is_empty() && dry_runs < MAX_TRIED_BY_DRY_RUN {
                dry_runs += 1;
                refusals.extend(self.refusal_by_dry_run(subject, added));
            }
            if !refusals.is_empty() {
                // A Deployment can have several ReplicaSets that lack pods.
                refused.insert((subject.namespace.clone(), subject.object.clone()), refusals);
            }
        }
        gaps.extend(
            failure.map(|error| format!("some workloads that lack pods are untried: {error}")),
        );
        let workload = |((namespace, workload), refusals)| RefusedWorkload {
            installation: installation.name.clone(),
            namespace,
            workload,
            refusals,
        };
        refused.into_iter().map(workload).collect()
    }

    /// Finds what the prediction cannot know of, such as another policy, by trying the pod with and
    /// without its sidecars.
    fn refusal_by_dry_run(&self, subject: &Subject, sidecars: Vec<String>) -> Option<Refusal> {
        let DryRun::Refused(why) = self.dry_run(subject) else { return None };
        let alone = Subject { pod: left_alone(subject.pod.clone()), ..subject.clone() };
        matches!(self.dry_run(&alone), DryRun::Admitted(_)).then(|| {
            let names = sidecars.join(", ");
            let message =
                format!("the API server refuses the pod with {names}, and admits it alone: {why}");
            Refusal::new(Refuser::Other, sidecars, message)
        })
    }
}

/// Names a ReplicaSet by its Deployment, and a Job by its CronJob.
fn subject_if_short(object: &AnyObject) -> Option<Subject> {
    lacks_pods(&object.json).then_some(())?;
    let mut subject = Subject::of(&object.json, "")?;
    let owner = workloads::controller(object.meta());
    if let Some(owner) = owner.filter(|owner| matches!(&*owner.kind, "Deployment" | "CronJob")) {
        subject.object = format!("{}/{}", owner.kind, owner.name);
    }
    Some(subject)
}
