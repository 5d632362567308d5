//! Sets up the server's log, on standard error.

use std::io;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Call it once, before [`serve`](crate::serve).
pub fn start_log(verbosity: u8, is_json: bool) {
    let level = match verbosity {
        0 => Level::WARN,
        1 | 2 => Level::INFO,
        _ => Level::DEBUG,
    };
    // Libraries stay silent at every level: the Kubernetes client logs whole objects.
    let registry =
        tracing_subscriber::registry().with(Targets::new().with_target("pillion", level));
    // Reporting that standard error is closed would be done on standard error, and panic.
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    if is_json {
        registry.with(lines.json().flatten_event(true)).init();
    } else {
        registry.with(lines).init();
    }
}
