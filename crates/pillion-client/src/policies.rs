//! Reads a namespace's LimitRanges and quotas, for the prediction of admission.

use kube::{Api, Client};
use pillion_core::k8s::json::{at, field};
use serde_json::{Value, json};

use crate::any_object::AnyObject;
use crate::cluster;
use crate::objects::{Item, Pages};

/// Bounds the memory that a namespace's objects of one kind can take.
const MAX_BYTES: usize = 128 << 10;

/// Returns those that can be read, and what that leaves unchecked. Quotas cannot be judged without
/// the LimitRanges' defaults, so they are left out too if those cannot be read.
pub async fn read(client: &Client, namespace: &str) -> (Vec<Value>, Option<&'static str>) {
    let Some(ranges) = list(client, namespace, "LimitRange", "limitranges").await else {
        return (
            Vec::new(),
            Some("LimitRanges and quotas are not checked, because you cannot list limitranges"),
        );
    };
    match list(client, namespace, "ResourceQuota", "resourcequotas").await {
        Some(quotas) => ([ranges, quotas].concat(), None),
        None => (ranges, Some("quotas are not checked, because you cannot list resourcequotas")),
    }
}

/// `None` unless every object of the kind is read whole.
async fn list(client: &Client, namespace: &str, kind: &str, plural: &str) -> Option<Vec<Value>> {
    let resource = cluster::resource("v1", kind, plural);
    let api = Api::<AnyObject>::namespaced_with(client.clone(), namespace, &resource);
    let (mut pages, mut all, mut bytes) = (Pages::new(&api, "", ""), Some(Vec::new()), 0);
    loop {
        let keep = |Item { identity, object, .. }: Item<AnyObject>| {
            let kept = object.filter(|object| object.fault.is_none()).map(|object| {
                let (spec, used) = (field(&object.json, "spec"), at(&object.json, "/status/used"));
                let metadata = json!({"name": identity.name});
                json!({"kind": kind, "metadata": metadata, "spec": spec, "status": {"used": used}})
            });
            bytes += kept.as_ref().map_or(0, |kept| kept.to_string().len());
            match (&mut all, kept) {
                (Some(all), Some(kept)) if bytes <= MAX_BYTES => all.push(kept),
                _ => all = None,
            }
        };
        if !pages.next(keep).await.ok()? || all.is_none() {
            return all;
        }
    }
}
