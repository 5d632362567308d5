//! A pod stays in the class `Guaranteed` only if all its new containers qualify.

use pillion_yaml::text::Quoted;

use super::{Case, Verdicts};
use crate::k8s::json::field;
use crate::k8s::pod::Pod;
use crate::k8s::sizing::Sizing;
use crate::model::sidecar::Container;

const LIMIT_RANGER: &str = "kubernetes.io/limit-ranger";

/// This only warns, because any cure would mean choosing figures for the sidecar.
pub(super) fn keep_class(case: &Case<'_>, _: &Pod<'_>, verdicts: &mut Verdicts) {
    // The LimitRange that sized the pod's own containers will size one that states nothing, too.
    let has_defaults = || case.before.annotation(LIMIT_RANGER).is_some();
    let lowers = |container: &Container| {
        !container.is_guaranteed
            && (Sizing(field(&container.declared, "resources")).has_compute() || !has_defaults())
    };
    if case.added().all(|(_, own)| own.is_guaranteed) || !is_guaranteed_by_containers(case) {
        return;
    }
    for (newcomer, container) in case.added().filter(|(_, container)| lowers(container)) {
        let name = Quoted(&container.name);
        verdicts.remark(newcomer, format_args!(
            "container {name} lowers the pod's QoS class from Guaranteed to Burstable; make its requests equal its limits, for both cpu and memory"
        ));
    }
}

/// A pod that has resources of its own takes its class from those.
fn is_guaranteed_by_containers(case: &Case<'_>) -> bool {
    let own = || case.before.all_containers().map(|(_, container)| container.resources);
    own().next().is_some()
        && own().all(|resources| resources.mentions("limits"))
        && own().all(|resources| Sizing(&resources.value()).is_guaranteed())
        && !Sizing(&case.spec.resources.value()).has_compute()
}
