//! What a pod gets from its service account: a token, and pull secrets.

use indexmap::IndexSet;
use pillion_yaml::text::Quoted;

use super::{Case, Verdicts};
use crate::inject::draft::Draft;
use crate::k8s::managed_fields::ManagedFields;
use crate::k8s::pod::{PROJECTED_TOKEN, Pod};

fn account<'p>(pod: &'p Pod<'_>) -> &'p str {
    pod.service_account().unwrap_or("default")
}

/// The API server mounts tokens before each round of webhooks, and never after the last. Mounting
/// them here also leaves it nothing to change, and so no cause to call Pillion again.
pub(super) fn mount_token(case: &Case<'_>, draft: &mut Draft<'_>, _: &mut Verdicts) {
    let has_new_account = account(case.before) != account(draft.pod());
    if !has_new_account && case.added().next().is_none() {
        return;
    }
    let Some(volume) = case.before.automounted_token() else { return };
    // Only the API server knows whether the new account declines a token, so it decides if it can.
    // A projected volume holds the token of whichever account the pod ends up with.
    if !has_new_account || volume.starts_with(PROJECTED_TOKEN) && may_be_last_round(case) {
        draft.mount_token(volume);
    }
}

/// What the pod's author asked for is answered in the first round. A request or a label that another
/// webhook added may have come after that.
fn may_be_last_round(case: &Case<'_>) -> bool {
    let (pod, written) = (case.before, ManagedFields::of(case.context.target.source));
    let requests = case.context.settings.keys.requests();
    !written.list("annotations", requests.filter(|key| pod.annotation(key).is_some()))
        || !written.list("labels", pod.labels().map(|(key, _)| key))
}

/// The API server copies an account's pull secrets only into a pod that has none. A webhook sees the
/// pod after that, but a manifest has yet to get them.
pub(super) fn keep_pull_secrets(case: &Case<'_>, draft: &mut Draft<'_>, verdicts: &mut Verdicts) {
    let Some(accounts) = case.context.facts.pull_secrets else { return };
    if case.spec.image_pull_secrets.iter().flatten().next().is_some() {
        return;
    }
    let (own, next) = (account(case.before), account(draft.pod()));
    let hider = case.first(|sidecar| !sidecar.image_pull_secrets.is_empty());
    let secrets = accounts.get(own);
    if let (Some(hider), None) = (hider, secrets) {
        let own = Quoted(own);
        verdicts.remark(hider, format_args!(
            "its imagePullSecrets take the place of any that service account {own} has; put that account among the manifests, or list the pod's secrets in its imagePullSecrets"
        ));
    }
    if hider.is_some() || own != next && secrets.is_some_and(|secrets| !secrets.is_empty()) {
        let names: IndexSet<_> = secrets.into_iter().chain(accounts.get(next)).flatten().collect();
        let lacking = names.into_iter().filter(|name| !draft.pod().has_pull_secret(name));
        for (index, name) in lacking.collect::<Vec<_>>().into_iter().enumerate() {
            draft.insert_pull_secret(name, index);
        }
    }
}
