//! The `caBundle` of a webhook configuration, which is all that Pillion writes there.

use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::cluster::MANAGER;

/// Gives every entry `bundle`, and says whether that took a write. Fails with a conflict if the
/// configuration has changed since it was read.
pub(super) async fn publish(
    api: &Api<MutatingWebhookConfiguration>,
    configuration: &MutatingWebhookConfiguration,
    bundle: String,
) -> kube::Result<bool> {
    let bundle = Some(ByteString(bundle.into_bytes()));
    let entries = || configuration.webhooks.iter().flatten();
    if entries().all(|entry| entry.client_config.ca_bundle == bundle) {
        return Ok(false);
    }
    // All of them, because a strategic merge reorders a list that it is given only part of.
    let webhooks: Vec<_> = entries()
        .map(|entry| json!({"name": entry.name, "clientConfig": {"caBundle": bundle}}))
        .collect();
    let metadata = json!({"resourceVersion": configuration.resource_version()});
    let patch = Patch::Strategic(json!({"metadata": metadata, "webhooks": webhooks}));
    let params = PatchParams { field_manager: Some(MANAGER.to_owned()), ..<_>::default() };
    api.patch(&configuration.name_any(), &params, &patch).await.map(|_| true)
}
