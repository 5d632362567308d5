//! Talks to a cluster: `cluster` connects, and `remote` is what commands ask with the user's permissions.

pub mod any_object;
pub mod classes;
pub mod cluster;
pub mod core_api;
pub mod objects;
pub mod owners;
pub mod pod_object;
pub mod policies;
pub mod remote;
pub mod set_api;
pub mod workloads;
