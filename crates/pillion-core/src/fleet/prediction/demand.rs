//! What a pod asks for, once the API server has filled in defaults and added it up.

use serde_json::Value;

use super::amounts::{self, Amounts, Resources, ZERO, spell};
use super::claims::Claim;
use crate::k8s::json::{field, items, set, text};
use crate::k8s::pod::List;
use crate::model::sidecar::is_native;

/// Nothing is predicted for a pod with more.
const MAX_CONTAINERS: usize = 200;

pub(super) struct Demand<'a> {
    pub(super) spec: &'a Value,
    /// The init containers come first.
    pub(super) containers: Vec<Container<'a>>,
    /// What the spec states for the pod as a whole.
    pub(super) pod_level: Resources,
    /// What its containers need at their peak.
    pub(super) of_containers: Resources,
    /// That, overruled by what it states for the pod as a whole.
    pub(super) total: Resources,
    pub(super) claims: Vec<Claim<'a>>,
}

pub(super) struct Container<'a> {
    pub(super) name: &'a str,
    pub(super) resources: Resources,
    /// It is not an init container that ends before the next one starts.
    keeps_running: bool,
}

/// A pod's containers, the init containers first.
pub(super) fn containers(pod: &Value) -> impl Iterator<Item = (List, &Value)> {
    let spec = field(pod, "spec");
    let of_list = move |list: List| items(spec, list.field()).iter().map(move |own| (list, own));
    List::ALL.into_iter().flat_map(of_list)
}

pub(super) fn has_too_many_containers(pod: &Value) -> bool {
    containers(pod).count() > MAX_CONTAINERS
}

impl<'a> Demand<'a> {
    /// `None` if the pod has too many containers.
    pub(super) fn of(pod: &'a Value, defaults: &Resources) -> Option<Self> {
        Self::of_some(pod, defaults, |_| true)
    }

    /// The same, of only the containers whose names count.
    pub(super) fn of_some(
        pod: &'a Value,
        defaults: &Resources,
        counts: impl Fn(&str) -> bool,
    ) -> Option<Self> {
        if has_too_many_containers(pod) {
            return None;
        }
        let counted = containers(pod).filter(|(_, container)| counts(text(container, "name")));
        let read = counted.map(|(list, container)| Container {
            name: text(container, "name"),
            resources: Resources::of_container(container, defaults),
            keeps_running: list == List::Containers || is_native(container),
        });
        let (spec, containers) = (field(pod, "spec"), read.collect::<Vec<_>>());
        let of_containers = Resources {
            requests: peak(&containers, |resources| &resources.requests),
            limits: peak(&containers, |resources| &resources.limits),
        };
        let pod_level = Resources::stated_by(spec);
        let mut total = pod_level.clone();
        total.fill_from(&of_containers);
        amounts::fill(&mut total.requests, &pod_level.limits);
        Some(Self {
            spec,
            containers,
            pod_level,
            of_containers,
            total,
            claims: Claim::all_in(spec),
        })
    }

    /// What a quota charges: the total, and the runtime's overhead on what has an amount.
    pub(super) fn with_overhead(&self) -> Resources {
        let (mut all, mut overhead) =
            (self.total.clone(), amounts::read(field(self.spec, "overhead")));
        amounts::join(&mut all.requests, &overhead, i128::saturating_add);
        overhead.retain(|resource, _| all.limits.get(resource).is_some_and(|own| *own > ZERO));
        amounts::join(&mut all.limits, &overhead, i128::saturating_add);
        all
    }
}

/// An ordinary init container runs beside only the native sidecars that come before it.
fn peak(containers: &[Container<'_>], of: fn(&Resources) -> &Amounts) -> Amounts {
    let (mut running, mut while_starting) = (Amounts::new(), Amounts::new());
    for container in containers {
        if container.keeps_running {
            amounts::join(&mut running, of(&container.resources), i128::saturating_add);
        } else {
            let mut together = running.clone();
            amounts::join(&mut together, of(&container.resources), i128::saturating_add);
            amounts::join(&mut while_starting, &together, i128::max);
        }
    }
    amounts::join(&mut running, &while_starting, i128::max);
    running
}

/// Writes into each container the resources that it does not state.
pub(super) fn with_defaults(pod: &Value, defaults: &Resources) -> Value {
    let mut pod = pod.clone();
    if has_too_many_containers(&pod) {
        return pod;
    }
    for list in List::ALL {
        let entries = pod.pointer_mut(&format!("/spec/{}", list.field()));
        for container in entries.and_then(Value::as_array_mut).into_iter().flatten() {
            let Resources { requests, limits } = Resources::of_container(container, defaults);
            let mut resources =
                field(container, "resources").as_object().cloned().unwrap_or_default();
            for (section, amounts) in [("requests", requests), ("limits", limits)] {
                let stated = resources.get(section).and_then(Value::as_object);
                let mut all = stated.cloned().unwrap_or_default();
                for (resource, amount) in amounts {
                    let spelt = spell(&resource, amount);
                    all.entry(resource).or_insert(spelt.into());
                }
                resources.extend((!all.is_empty()).then(|| (section.to_owned(), all.into())));
            }
            if !resources.is_empty() {
                set(container, "resources", resources);
            }
        }
    }
    pod
}
