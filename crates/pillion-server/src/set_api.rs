//! Where the API server keeps SidecarSets.

use kube::api::DynamicObject;
use kube::{Api, Client};

use crate::cluster;

/// The label that gives a set to one of several installations.
pub(crate) const CLASS_LABEL: &str = "pillion.dev/class";
pub(crate) const NATIVE: [&str; 1] = ["pillion.dev/v1alpha1"];
/// The newest comes first. It is the stored one, and any other needs OpenKruise's conversion webhook.
pub(crate) const KRUISE: [&str; 2] = ["apps.kruise.io/v1beta1", "apps.kruise.io/v1alpha1"];

pub(crate) fn api(client: &Client, api_version: &str) -> Api<DynamicObject> {
    Api::all_with(client.clone(), &cluster::resource(api_version, "SidecarSet", "sidecarsets"))
}
