//! What every part of the server uses: its options, log, metrics, tasks and shutdown.

pub(crate) mod error;
pub(crate) mod gauge_family;
pub(crate) mod log;
pub(crate) mod metrics;
pub(crate) mod options;
pub(crate) mod outages;
pub(crate) mod shutdown;
pub(crate) mod supervisor;
pub(crate) mod tls;
pub(crate) mod unreadable;
pub(crate) mod vault_metrics;
