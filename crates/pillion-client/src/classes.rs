//! The classes that a pod names. It goes on running when one is deleted, but its replacement is
//! refused.

use kube::{Api, Client};
use pillion_core::k8s::json::{field, text};
use pillion_core::k8s::syntax::DNS_SUBDOMAIN;
use pillion_yaml::text::Quoted;
use serde_json::Value;

use crate::any_object::AnyObject;
use crate::cluster;

/// A field of a pod's spec, and the API version, kind and plural of what it names.
const CLASSES: [[&str; 4]; 2] = [
    ["priorityClassName", "scheduling.k8s.io/v1", "PriorityClass", "priorityclasses"],
    ["runtimeClassName", "node.k8s.io/v1", "RuntimeClass", "runtimeclasses"],
];

#[derive(Debug, thiserror::Error)]
#[error("cannot read its {0}: {1}")]
pub struct Unread(&'static str, String);

/// Why the API server would refuse a pod, if a class that it names does not exist.
pub(crate) async fn refusal(client: &Client, pod: &Value) -> Result<Option<String>, Unread> {
    for [key, api_version, kind, plural] in CLASSES {
        let name = text(field(pod, "spec"), key);
        // The name becomes part of a URL.
        if DNS_SUBDOMAIN.check(name).is_err() {
            continue;
        }
        let resource = cluster::resource(api_version, kind, plural);
        let found = Api::<AnyObject>::all_with(client.clone(), &resource).get_opt(name).await;
        if found.map_err(|error| Unread(kind, cluster::describe(&error)))?.is_none() {
            return Ok(Some(format!("{kind} {} does not exist", Quoted(name))));
        }
    }
    Ok(None)
}
