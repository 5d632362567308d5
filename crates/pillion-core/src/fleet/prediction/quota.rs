//! What a ResourceQuota has containers state, and how much it has left.

use serde_json::Value;

use super::amounts::{self, Amounts, ONE, Resources, ZERO, spell};
use super::demand::{Container, Demand};
use super::refusal::{Refuser, Violation};
use super::scope::Scope;
use crate::k8s::json::{at, field, text};
use crate::k8s::quantity::Quantity;

/// Every container must state these, if a quota meters them.
const REQUIRED: [&str; 6] =
    ["cpu", "limits.cpu", "limits.memory", "memory", "requests.cpu", "requests.memory"];
/// A quota can meter the limits of only these.
const STANDARD: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

#[derive(Debug, Clone)]
pub(super) struct Quota {
    name: String,
    hard: Amounts,
    used: Amounts,
    scopes: Vec<Scope>,
}

impl Quota {
    pub(super) fn read(object: &Value) -> Self {
        Self {
            name: text(field(object, "metadata"), "name").to_owned(),
            hard: amounts::read(at(object, "/spec/hard")),
            used: amounts::read(at(object, "/status/used")),
            scopes: Scope::all_in(field(object, "spec")),
        }
    }

    fn covers(&self, demand: &Demand<'_>) -> bool {
        self.scopes.iter().all(|scope| scope.covers(demand))
    }

    pub(super) fn charge(&mut self, demand: &Demand<'_>, count: i128) {
        let share = self.share_of(demand, count);
        amounts::join(&mut self.used, &share, i128::saturating_add);
    }

    /// What `count` such pods take of each thing that it meters.
    fn share_of(&self, demand: &Demand<'_>, count: i128) -> Amounts {
        let (resources, is_covered) = (demand.with_overhead(), self.covers(demand));
        let mut claimed = Amounts::new();
        // A quota that has scopes covers no claim.
        for claim in demand.claims.iter().filter(|_| self.scopes.is_empty()) {
            amounts::join(&mut claimed, &claim.share, i128::saturating_add);
        }
        let share = |name: &String| {
            let amount = claimed.get(name).copied().or(metered(name, &resources));
            let amount = amount.filter(|amount| *amount > ZERO)?;
            Some((name.clone(), Quantity(amount.0.saturating_mul(count))))
        };
        self.hard.keys().filter(|_| is_covered).filter_map(share).collect()
    }

    /// Whether the new pod takes more of anything than the old one.
    pub(super) fn grows(&self, old: &Demand<'_>, new: &Demand<'_>) -> bool {
        let freed = self.share_of(old, 1);
        self.share_of(new, 1).iter().any(|(name, needed)| Some(needed) > freed.get(name))
    }

    pub(super) fn violations(
        &self,
        demand: &Demand<'_>,
        replicas: u32,
        leaving: Option<&Demand<'_>>,
    ) -> Vec<Violation> {
        // Resources for the pod as a whole excuse its containers from stating any.
        let must_state = self.covers(demand) && demand.pod_level.is_empty();
        let containers = demand.containers.iter().filter(|_| must_state);
        let unstated: Vec<_> =
            containers.filter_map(|container| self.unstated(container)).collect();
        if unstated.is_empty() { self.exceeded(demand, replicas, leaving) } else { unstated }
    }

    fn unstated(&self, container: &Container<'_>) -> Option<Violation> {
        let is_lacking = |name: &&str| {
            self.hard.contains_key(*name) && metered(name, &container.resources).is_none()
        };
        let lacking: Vec<_> = REQUIRED.into_iter().filter(is_lacking).collect();
        (!lacking.is_empty()).then(|| Violation {
            by: Refuser::ResourceQuota,
            object: self.name.clone(),
            container: Some(container.name.to_owned()),
            volume: None,
            resource: None,
            cause: format!("it states no {}", lacking.join(", ")),
            fix: "give it resources, or the namespace a LimitRange with defaults",
        })
    }

    fn exceeded(
        &self,
        demand: &Demand<'_>,
        replicas: u32,
        leaving: Option<&Demand<'_>>,
    ) -> Vec<Violation> {
        let freed = leaving.map(|pod| self.share_of(pod, 1)).unwrap_or_default();
        let who = if replicas == 1 {
            "the pod needs".to_owned()
        } else {
            format!("its {replicas} replicas need")
        };
        let exceeded = |(name, needed): (String, Quantity)| {
            let [hard, used, freed] = [&self.hard, &self.used, &freed]
                .map(|amounts| amounts.get(&name).copied().unwrap_or(ZERO));
            let free =
                Quantity(hard.0.saturating_sub(used.0.saturating_sub(freed.0).max(0)).max(0));
            (needed > free).then(|| {
                let [needed, free, hard] = [needed, free, hard].map(|amount| spell(&name, amount));
                let resource = name.strip_prefix("requests.").or(name.strip_prefix("limits."));
                let claim = demand.claims.iter().rfind(|claim| claim.share.contains_key(&name));
                Violation {
                    by: Refuser::ResourceQuota,
                    object: self.name.clone(),
                    container: None,
                    volume: claim.map(|claim| claim.volume.to_owned()),
                    resource: Some(resource.unwrap_or(&name).to_owned()),
                    cause: format!("{who} {needed} of {name}, with {free} of {hard} free"),
                    fix: match claim {
                        Some(_) => "raise the quota, or change the sidecar's volume",
                        None => "raise the quota, or lower the sidecar's resources",
                    },
                }
            })
        };
        self.share_of(demand, replicas.into()).into_iter().filter_map(exceeded).collect()
    }
}

/// How much a pod or a container has of something that a quota names.
fn metered(name: &str, resources: &Resources) -> Option<Quantity> {
    let (amounts, resource) = match name.split_once('.') {
        _ if matches!(name, "pods" | "count/pods") => return Some(ONE),
        Some(("requests", resource)) => (&resources.requests, resource),
        Some(("limits", resource)) if STANDARD.contains(&resource) => (&resources.limits, resource),
        _ if STANDARD.contains(&name) || name.starts_with("hugepages-") => {
            (&resources.requests, name)
        }
        _ => return None,
    };
    amounts.get(resource).copied()
}
