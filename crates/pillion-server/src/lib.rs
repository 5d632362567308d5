//! Pillion's admission webhook, the sources that feed its catalog, its certificates and rollouts.
//!
//! ```text
//! folder, ConfigMaps,    ─► sources ─┬─► admission ◄─ http ◄─ the API server
//! SidecarSets, Namespaces            └─► rollouts ─► running pods
//! ```

mod admission;
mod certificates;
mod cluster;
mod election;
mod http;
mod metrics;
mod options;
mod remote;
mod rollouts;
mod serve;
mod set_api;
mod shutdown;
mod sources;
mod tls;
mod watch;

pub use certificates::files::CertificateError;
pub use cluster::ClusterError;
pub use options::{CertificateFiles, ClusterOptions, ManagedCertificate, Options, Switch};
pub use remote::{Remote, RemoteError, Rollout};
pub use serve::{Error, serve};
pub use sources::folder::{manifest_files, read_definitions};

/// An error with its causes, on one line.
fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut line = String::new();
    for error in std::iter::successors(Some(error), |error| error.source()) {
        // Some libraries print their cause and expose it too.
        let message = error.to_string();
        if !line.contains(&message) {
            line = if line.is_empty() { message } else { format!("{line}: {message}") };
        }
    }
    line
}
