//! `pillion serve`: the admission webhook, the sources that feed its catalog, and the controllers.
//!
//! Each folder imports only those before it: `runtime`, `cluster`, `certificates`, `sources`,
//! `webhook`, `controllers`. `serve` starts them.

mod certificates;
mod cluster;
mod controllers;
mod runtime;
mod serve;
mod sources;
mod webhook;

pub use runtime::log::start_log;
pub use runtime::options::{
    CLIENT_TIMEOUT_SECONDS, CaFile, CaStore, CertificateFiles, ManagedCertificate, Options, Switch,
    Telemetry, VaultK8s,
};
pub use runtime::tls::TlsPolicy;
pub use serve::serve;
pub use sources::folder::{Files, manifest_files, read_definitions};
