//! Predicts whether a namespace's Pod Security level, LimitRanges and quotas refuse a pod.
//!
//! `check`, `explain`, `status`, `diff`, `restart` and evictions all use this one pure function.

mod amounts;
mod claims;
mod demand;
mod limit_range;
mod quota;
mod refusal;
mod scope;
mod security;

use std::borrow::Cow;

use amounts::Resources;
use demand::Demand;
use limit_range::LimitRange;
use quota::Quota;
use refusal::Violation;
pub use refusal::{Refusal, Refuser};
use serde_json::Value;

use crate::k8s::json::text;
use crate::k8s::namespace::Namespace;
use crate::k8s::sizing::COMPUTE;
use crate::model::keys::Keys;
use crate::model::outcome::Outcome;
use crate::model::record::Record;

/// The work grows with the amounts in LimitRanges times the containers, and a team writes both.
const MAX_RANGE_AMOUNTS: usize = 500;
const MAX_REFUSALS: usize = 10;

/// A namespace's LimitRanges and quotas.
#[derive(Debug, Clone, Default)]
pub struct Policies {
    ranges: Vec<LimitRange>,
    quotas: Vec<Quota>,
}

/// A pod that is to be created.
#[derive(Clone, Copy)]
pub struct Trial<'a> {
    /// The pod without its sidecars.
    pub alone: &'a Value,
    /// What the engine decided for it.
    pub outcome: &'a Outcome,
    /// The pod with that outcome's patch.
    pub injected: &'a Value,
    /// Its namespace, if that is known.
    pub namespace: Option<&'a Namespace>,
    pub keys: &'a Keys,
    /// How many such pods must fit in the quotas together.
    pub replicas: u32,
    /// How many such pods exist already, and so use the quotas with their sidecars.
    pub existing: u32,
    /// A pod that is about to go, and so frees its share of the quotas.
    pub leaving: Option<&'a Value>,
}

/// What admission would do with a pod.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Prediction {
    /// It is empty if the pod would be admitted, or if that cannot be known.
    pub refusals: Vec<Refusal>,
    /// Whether the pod would be admitted without its sidecars.
    pub blames_sidecars: bool,
    /// Whether it needs more of a quota than the leaving pod frees.
    pub takes_quota: bool,
}

impl Prediction {
    /// The refusals, if sidecars are their cause.
    pub fn blamed(self) -> Vec<Refusal> {
        if self.blames_sidecars { self.refusals } else { Vec::new() }
    }
}

impl Policies {
    /// Reads the LimitRanges and quotas among `objects`. A quota with no status counts as unused.
    pub fn read(objects: &[Value]) -> Self {
        let of_kind =
            |kind: &'static str| objects.iter().filter(move |object| text(object, "kind") == kind);
        let ranges: Vec<_> = of_kind("LimitRange").map(LimitRange::read).collect();
        // Quotas cannot be judged without the defaults, so nothing is.
        if ranges.iter().map(LimitRange::size).sum::<usize>() > MAX_RANGE_AMOUNTS {
            return Self::default();
        }
        Self { ranges, quotas: of_kind("ResourceQuota").map(Quota::read).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty() && self.quotas.is_empty()
    }

    /// The pod as a webhook gets it, with the default resources of its containers filled in.
    /// Inject this one, because a sidecar may take its resources from them.
    pub fn with_defaults(&self, pod: &Value) -> Value {
        demand::with_defaults(pod, &defaults(self.ranges.iter()))
    }

    /// Counts pods as using the quotas. A negative count takes them out again.
    pub fn charge(&mut self, pod: &Value, count: i64) {
        let Some(demand) = Demand::of(pod, &defaults(self.ranges.iter())) else { return };
        for quota in &mut self.quotas {
            quota.charge(&demand, count.into());
        }
    }

    pub(super) fn has_quotas(&self) -> bool {
        !self.quotas.is_empty()
    }

    /// What some of a pod's containers request of CPU and of memory, in thousandths.
    pub(super) fn requests(&self, pod: &Value, counts: impl Fn(&str) -> bool) -> [i128; 2] {
        let demand = Demand::of_some(pod, &defaults(self.ranges.iter()), counts);
        let requests = demand.map(|demand| demand.of_containers.requests).unwrap_or_default();
        COMPUTE.map(|resource| requests.get(resource).map_or(0, |amount| amount.0))
    }

    /// Says whether Pillion or the namespace refuses the pod.
    pub fn predict(&self, trial: &Trial<'_>) -> Prediction {
        let of_engine = Refusal::of_engine(trial.outcome);
        let violations =
            if of_engine.is_some() { Vec::new() } else { self.violations(trial.injected, trial) };
        if of_engine.is_none() && violations.is_empty() {
            return Prediction { takes_quota: self.takes_quota(trial), ..<_>::default() };
        }
        let mut without_sidecars = Cow::Borrowed(self);
        if trial.existing > 0 {
            without_sidecars.to_mut().charge(trial.injected, -i64::from(trial.existing));
            without_sidecars.to_mut().charge(trial.alone, trial.existing.into());
        }
        let blames_sidecars = without_sidecars.violations(trial.alone, trial).is_empty();
        let spell = |violation: Violation| {
            if blames_sidecars { violation.blaming(trial) } else { violation.of_pod_itself() }
        };
        let spelt = violations.into_iter().take(MAX_REFUSALS).map(spell);
        let refusals = of_engine.into_iter().chain(spelt).collect();
        Prediction { refusals, blames_sidecars, takes_quota: false }
    }

    fn takes_quota(&self, trial: &Trial<'_>) -> bool {
        let Some(freed) = trial.freed() else { return false };
        Demand::of(trial.injected, &defaults(self.ranges.iter()))
            .is_some_and(|demand| self.quotas.iter().any(|quota| quota.grows(&freed, &demand)))
    }

    fn violations(&self, pod: &Value, trial: &Trial<'_>) -> Vec<Violation> {
        let mut violations = security::violations(pod, trial.namespace);
        // The API server applies several LimitRanges in no fixed order, and a controller tries again
        // until one order lets its pod in.
        let [forwards, backwards] =
            [defaults(self.ranges.iter()), defaults(self.ranges.iter().rev())]
                .map(|defaults| self.violations_given(pod, &defaults, trial));
        if !backwards.is_empty() {
            violations.extend(forwards);
        }
        violations
    }

    fn violations_given(
        &self,
        pod: &Value,
        defaults: &Resources,
        trial: &Trial<'_>,
    ) -> Vec<Violation> {
        let Some(demand) = Demand::of(pod, defaults) else { return Vec::new() };
        let freed = trial.freed();
        let of_ranges = self.ranges.iter().flat_map(|range| range.violations(&demand));
        let of_quota = |quota: &Quota| quota.violations(&demand, trial.replicas, freed.as_ref());
        of_ranges.chain(self.quotas.iter().flat_map(of_quota)).take(MAX_REFUSALS).collect()
    }
}

/// Of two defaults for one resource, the first counts.
fn defaults<'a>(ranges: impl Iterator<Item = &'a LimitRange>) -> Resources {
    let mut all = Resources::default();
    for range in ranges {
        all.fill_from(&range.defaults);
    }
    all
}

impl<'a> Trial<'a> {
    /// The sidecars that this outcome adds, with their containers.
    pub fn added(&self) -> Record {
        let mut record = Record::of_pod(self.injected, self.keys);
        let applied = self.outcome.reasons.iter().filter(|reason| reason.code.applies());
        let names: Vec<_> = applied.filter_map(|reason| reason.sidecar.as_ref()).collect();
        record.0.retain(|recorded, _| names.iter().any(|name| name.as_str() == recorded));
        record
    }

    /// What the leaving pod frees. Containers that another webhook gave it will be given to the new
    /// pod too, so they free nothing.
    fn freed(&self) -> Option<Demand<'a>> {
        let leaving = self.leaving?;
        let record = Record::of_pod(leaving, self.keys);
        let is_foreseen = |name: &str| {
            record.owner_of(name).is_some()
                || demand::containers(self.injected).any(|(_, own)| text(own, "name") == name)
        };
        Demand::of_some(leaving, &Resources::default(), is_foreseen)
    }
}

/// The pod with an outcome's patch applied.
pub fn patched(pod: &Value, outcome: &Outcome) -> Value {
    let mut pod = pod.clone();
    let patch = outcome.patch.as_deref().map(serde_json::from_str::<json_patch::Patch>);
    // The engine writes only operations that fit the pod that it was given.
    if let Some(Ok(patch)) = patch {
        drop(json_patch::patch(&mut pod, &patch));
    }
    pod
}
