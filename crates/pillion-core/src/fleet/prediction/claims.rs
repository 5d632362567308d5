//! The claims of a pod's `ephemeral` volumes. They are made once the pod is admitted, and it stays
//! pending if one is refused.

use serde_json::Value;

use super::amounts::{Amounts, ONE, Resources, ZERO};
use crate::k8s::json::{items, text};
use crate::k8s::quantity::Quantity;

/// Later volumes are not judged. A node attaches fewer than this.
const MAX_CLAIMS: usize = 256;

pub(super) struct Claim<'a> {
    pub(super) volume: &'a str,
    pub(super) storage: Quantity,
    /// What it takes of each thing that a quota can meter.
    pub(super) share: Amounts,
}

impl<'a> Claim<'a> {
    pub(super) fn all_in(spec: &'a Value) -> Vec<Self> {
        items(spec, "volumes").iter().filter_map(Self::of).take(MAX_CLAIMS).collect()
    }

    fn of(volume: &'a Value) -> Option<Self> {
        let template = volume.pointer("/ephemeral/volumeClaimTemplate")?;
        let spec = template.get("spec")?;
        let storage = Resources::stated_by(spec).requests.get("storage").copied().unwrap_or(ZERO);
        let mut share = Amounts::from([("count/persistentvolumeclaims".to_owned(), ONE)]);
        let class = Some(text(spec, "storageClassName")).filter(|class| !class.is_empty());
        let of_class = class.map(|class| format!("{class}.storageclass.storage.k8s.io/"));
        for prefix in [String::new()].into_iter().chain(of_class) {
            share.insert(format!("{prefix}persistentvolumeclaims"), ONE);
            share.insert(format!("{prefix}requests.storage"), storage);
        }
        Some(Self { volume: text(volume, "name"), storage, share })
    }
}
