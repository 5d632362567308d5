//! Kubernetes' own objects and rules. Nothing here knows of sidecars.

pub mod condition;
pub mod controller;
pub mod defaults;
pub mod dependency;
pub mod image;
pub mod json;
pub(crate) mod managed_fields;
pub mod namespace;
pub mod observed;
pub mod owners;
pub mod pod;
pub mod port_clash;
pub mod quantity;
pub(crate) mod raw;
pub mod references;
pub mod schema;
pub mod selector;
pub mod service;
pub mod sizing;
mod source;
pub mod syntax;
pub mod validation;
pub(crate) mod volume;
pub mod workload;
