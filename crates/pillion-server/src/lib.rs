//! Pillion's admission webhook, and the sources that feed its catalog.
//!
//! ```text
//! folder, ConfigMaps, Namespaces ─► sources ─► admission ◄─ http ◄─ the API server
//! ```

mod admission;
mod cluster;
mod http;
mod metrics;
mod options;
mod serve;
mod sources;
mod tls;

pub use cluster::ClusterError;
pub use options::{CertificateFiles, ClusterOptions, Options, Switch};
pub use serve::{Error, serve};
pub use sources::folder::{manifest_files, read_definitions};
pub use tls::CertificateError;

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
