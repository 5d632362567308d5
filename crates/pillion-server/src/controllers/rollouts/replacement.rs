//! Foresees what would come of replacing a pod. The server may not create pods, so it makes no dry
//! run.

use pillion_client::owners::{OwnerError, Owners};
use pillion_client::policies;
use pillion_core::fleet::replacement::{BrokenService, Question, Replacement, contents};
use pillion_core::k8s::controller::{Controller as Workload, Rolling};
use pillion_core::k8s::json::{field, text};
use pillion_sidecarset::rollout::{Admission, Forecast, Restartable};
use serde_json::Value;

use super::Controller;

impl Controller<'_> {
    /// Takes a whole running pod, and the name of the sidecar that its replacement is to have anew.
    /// `None` if its workload is of a kind that Pillion does not know.
    pub(super) async fn forecast(&self, pod: &Value, sidecar: &str) -> Option<Forecast> {
        let (namespace, keys) =
            (text(field(pod, "metadata"), "namespace"), &self.context.settings.keys);
        let owners = match Owners::of(self.client, pod).await {
            Ok(owners) => owners,
            Err(OwnerError::UnknownKind(_)) => return None,
            Err(error) => return Some(spared(error.to_string())),
        };
        let (policies, None) = policies::read(self.client, namespace).await else {
            return Some(unforeseen(
                "Pillion cannot list its namespace's limitranges and resourcequotas",
            ));
        };
        match owners.missing_class(self.client).await {
            Ok(None) => {}
            Ok(Some(why)) => {
                return Some(spared(format!("its replacement would be refused: {why}")));
            }
            Err(error) => return Some(unforeseen(&error.to_string())),
        }
        let Question { subject, rolling, .. } = owners.question(pod, policies)?;
        let new = match self.context.examine(subject, |case| case.replacement(pod, rolling)).await {
            Ok(new) => new,
            Err(rejection) => return Some(unforeseen(&rejection.cause)),
        };
        let services = self.limits.services.within(namespace);
        let broken = BrokenService::all(services.iter().map(|own| &**own), (pod, &new.pod), keys);
        let [had, gets] = [pod, &new.pod].map(|own| contents(own, keys).remove(sidecar));
        let obstacle = match (broken.first(), &new.lack) {
            _ if owners.is_exempt(keys) => {
                Some(format!("its workload is annotated {}: never", keys.label("restart")))
            }
            _ if !new.eviction_refusals.is_empty() => None,
            (Some(service), _) => Some(service.to_string()),
            (_, Some(lack)) => Some(format!("its replacement would not start: {lack}")),
            _ if gets.is_none() => Some("its replacement would not get the sidecar".to_owned()),
            _ => (gets == had).then(|| "its replacement would be no different".to_owned()),
        };
        let eviction = match new.eviction_refusals.first() {
            Some(refusal) => Admission::Refuses(refusal.message.clone()),
            None if new.takes_quota => Admission::TakesQuota,
            None => Admission::Admits,
        };
        let workload = owners.workload();
        Some(Forecast {
            obstacle,
            eviction,
            is_alone: workload.wanted() <= 1,
            restart: restartable(workload, &new),
        })
    }
}

/// The pod stays, and is asked about again later.
fn spared(obstacle: String) -> Forecast {
    Forecast { obstacle: Some(obstacle), ..Forecast::default() }
}

fn unforeseen(cause: &str) -> Forecast {
    spared(format!("its replacement cannot be checked: {cause}"))
}

/// A restart takes one place in the budget. A Deployment that would take more pods down at once has
/// enough of them to be evicted one by one.
fn restartable(workload: Workload<'_>, new: &Replacement) -> Restartable {
    match (workload.rolling(), new.restart_refusals.first()) {
        (None, _) => Restartable::No(None),
        _ if workload.is_stuck() => Restartable::Stuck,
        _ if !workload.is_updated() => Restartable::RollingOut,
        (_, Some(refusal)) => {
            Restartable::No(Some(format!("a surge would be refused: {}", refusal.message)))
        }
        (Some(Rolling { replicas, unavailable }), None)
            if unavailable <= 1 && unavailable < replicas =>
        {
            Restartable::Yes { takes_one_down: unavailable == 1, is_metered: new.has_quotas }
        }
        _ => Restartable::No(None),
    }
}
