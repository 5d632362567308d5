//! The defaults that a LimitRange gives containers, and the bounds that it sets.

use serde_json::Value;

use super::amounts::{self, Amounts, ONE, Resources, ZERO, spell};
use super::claims::Claim;
use super::demand::Demand;
use super::refusal::{Refuser, Violation};
use crate::k8s::json::{field, items, text};
use crate::k8s::quantity::Quantity;

const FIX: &str = "change the sidecar's resources, or the LimitRange";

#[derive(Debug, Clone, Default)]
pub(super) struct LimitRange {
    name: String,
    pub(super) defaults: Resources,
    for_containers: Bounds,
    for_pods: Bounds,
    for_claims: Bounds,
}

#[derive(Debug, Clone, Default)]
struct Bounds {
    min: Amounts,
    max: Amounts,
    ratio: Amounts,
}

/// A resource, and what is wrong with it as the rest of a sentence about a container or a pod.
type Fault<'a> = (&'a str, String);

impl LimitRange {
    pub(super) fn read(object: &Value) -> Self {
        let name = text(field(object, "metadata"), "name").to_owned();
        let mut range = Self { name, ..Self::default() };
        for item in items(field(object, "spec"), "limits") {
            let [min, max, ratio, mut limits, mut requests] =
                ["min", "max", "maxLimitRequestRatio", "default", "defaultRequest"]
                    .map(|key| amounts::read(field(item, key)));
            match text(item, "type") {
                "Container" => {
                    // The API server completes a LimitRange like this, but a manifest has not been
                    // through it.
                    amounts::fill(&mut limits, &max);
                    amounts::fill(&mut requests, &limits);
                    amounts::fill(&mut requests, &min);
                    range.defaults = Resources { requests, limits };
                    range.for_containers = Bounds { min, max, ratio };
                }
                "Pod" => range.for_pods = Bounds { min, max, ratio },
                "PersistentVolumeClaim" => range.for_claims = Bounds { min, max, ..<_>::default() },
                _ => {}
            }
        }
        range
    }

    /// About how many amounts it holds.
    pub(super) fn size(&self) -> usize {
        let bounds = [&self.for_containers, &self.for_pods, &self.for_claims];
        let all = bounds.into_iter().flat_map(|Bounds { min, max, ratio }| [min, max, ratio]);
        1 + self.defaults.requests.len() + all.map(Amounts::len).sum::<usize>()
    }

    pub(super) fn violations(&self, demand: &Demand<'_>) -> Vec<Violation> {
        let violation = |container: Option<&str>, (resource, fault): Fault<'_>| Violation {
            by: Refuser::LimitRange,
            object: self.name.clone(),
            container: container.map(str::to_owned),
            volume: None,
            resource: Some(resource.to_owned()),
            cause: format!("{} {fault}", container.map_or("the pod", |_| "it")),
            fix: FIX,
        };
        let mut violations = Vec::new();
        for container in &demand.containers {
            let mut faults = self.for_containers.faults(&container.resources);
            faults.extend(self.unfit_default_limits(&container.resources, &demand.pod_level));
            violations
                .extend(faults.into_iter().map(|fault| violation(Some(container.name), fault)));
        }
        let mut faults = self.for_pods.faults(&demand.total);
        faults.extend(self.unfit_default_requests(demand));
        violations.extend(faults.into_iter().map(|fault| violation(None, fault)));
        violations.extend(demand.claims.iter().filter_map(|claim| self.claim_violation(claim)));
        violations
    }

    fn claim_violation(&self, claim: &Claim<'_>) -> Option<Violation> {
        let Bounds { min, max, .. } = &self.for_claims;
        let (name, bound) = match (min.get("storage"), max.get("storage")) {
            (Some(min), _) if claim.storage < *min => ("minimum", min),
            (_, Some(max)) if claim.storage > *max => ("maximum", max),
            _ => return None,
        };
        let (request, bound) = (claim.storage.as_bytes(), bound.as_bytes());
        Some(Violation {
            by: Refuser::LimitRange,
            object: self.name.clone(),
            container: None,
            volume: Some(claim.volume.to_owned()),
            resource: None,
            cause: format!("it requests {request}, and the {name} is {bound}"),
            fix: "change the sidecar's volume, or the LimitRange",
        })
    }

    /// The API server refuses a container whose default limit is below its request, or above its
    /// pod's limit.
    fn unfit_default_limits(&self, own: &Resources, pod: &Resources) -> Vec<Fault<'_>> {
        let mut faults = Vec::new();
        for (resource, default) in &self.defaults.limits {
            let ([request, limit], [_, of_pod]) = (own.of(resource), pod.of(resource));
            let conflict = match (request, of_pod) {
                _ if limit != Some(*default) => continue,
                (Some(request), _) if request > *default => {
                    format!("below its request of {}", spell(resource, request))
                }
                (_, Some(of_pod)) if of_pod < *default => {
                    format!("above the pod's limit of {}", spell(resource, of_pod))
                }
                _ => continue,
            };
            let default = spell(resource, *default);
            let fault = format!("gets the default {resource} limit of {default}, {conflict}");
            faults.push((resource.as_str(), fault));
        }
        faults
    }

    /// It also refuses a pod whose containers request more than the pod as a whole.
    fn unfit_default_requests(&self, demand: &Demand<'_>) -> Vec<Fault<'_>> {
        let mut faults = Vec::new();
        for (resource, default) in &self.defaults.requests {
            let mut containers = demand.containers.iter();
            let [request, limit] = demand.pod_level.of(resource);
            if let (Some(room), [Some(sum), _]) =
                (request.or(limit), demand.of_containers.of(resource))
                && sum > room
                && containers.any(|own| own.resources.requests.get(resource) == Some(default))
            {
                let [room, sum] = [room, sum].map(|amount| spell(resource, amount));
                let fault = format!(
                    "has {room} of {resource} in all, and with default requests its containers need {sum}"
                );
                faults.push((resource.as_str(), fault));
            }
        }
        faults
    }
}

impl Bounds {
    fn faults(&self, resources: &Resources) -> Vec<Fault<'_>> {
        let rules: [(_, Rule); 3] =
            [(&self.min, below_minimum), (&self.max, above_maximum), (&self.ratio, above_ratio)];
        let mut faults = Vec::new();
        for (bounds, rule) in rules {
            for (resource, bound) in bounds {
                let fault = rule(resource, resources.of(resource), *bound);
                faults.extend(fault.map(|fault| (resource.as_str(), fault)));
            }
        }
        faults
    }
}

/// Judges a resource's request and limit by one bound.
type Rule = fn(&str, [Option<Quantity>; 2], Quantity) -> Option<String>;

fn below_minimum(resource: &str, amounts: [Option<Quantity>; 2], min: Quantity) -> Option<String> {
    let has = match amounts {
        [None, _] => format!("no {resource} request"),
        [Some(request), _] if request < min => stated(resource, "request", request),
        [_, Some(limit)] if limit < min => stated(resource, "limit", limit),
        _ => return None,
    };
    Some(format!("has {has}, and the minimum is {}", spell(resource, min)))
}

fn above_maximum(resource: &str, amounts: [Option<Quantity>; 2], max: Quantity) -> Option<String> {
    let has = match amounts {
        [_, None] => format!("no {resource} limit"),
        [_, Some(limit)] if limit > max => stated(resource, "limit", limit),
        [Some(request), _] if request > max => stated(resource, "request", request),
        _ => return None,
    };
    Some(format!("has {has}, and the maximum is {}", spell(resource, max)))
}

fn above_ratio(resource: &str, amounts: [Option<Quantity>; 2], ratio: Quantity) -> Option<String> {
    let has = match amounts.map(|amount| amount.filter(|amount| *amount > ZERO)) {
        [None, _] => format!("no {resource} request"),
        [_, None] => format!("no {resource} limit"),
        [Some(request), Some(limit)]
            if limit.0.saturating_mul(ONE.0) > request.0.saturating_mul(ratio.0) =>
        {
            let request = spell(resource, request);
            format!("{} with a request of {request}", stated(resource, "limit", limit))
        }
        _ => return None,
    };
    Some(format!("has {has}, and the maxLimitRequestRatio is {}", ratio.as_cores()))
}

fn stated(resource: &str, section: &str, amount: Quantity) -> String {
    format!("a {section} of {} for {resource}", spell(resource, amount))
}
