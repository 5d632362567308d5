//! Sets up the server's log, on standard error.

use std::io::{self, Write};

use k8s_openapi::jiff::Timestamp;
use serde::ser::{SerializeMap, Serializer};
use tracing::{Event, Level, Subscriber};
use tracing_serde::SerdeMapVisitor;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;

const TYPICAL_LINE_BYTES: usize = 512;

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
    if is_json {
        return registry.with(JsonLines).init();
    }
    // Reporting that standard error is closed would be done on standard error, and panic.
    let text = tracing_subscriber::fmt::layer().with_target(false).log_internal_errors(false);
    registry.with(text.with_writer(io::stderr)).init();
}

/// The JSON format of `tracing_subscriber` checks each piece of a line for UTF-8 again, which would
/// add a twentieth to the CPU time of a review.
struct JsonLines;

impl<S: Subscriber> Layer<S> for JsonLines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if let Ok(line) = to_json(event) {
            // With standard error gone, there is nobody to tell.
            drop(io::stderr().write_all(&line));
        }
    }
}

fn to_json(event: &Event<'_>) -> serde_json::Result<Vec<u8>> {
    let mut serializer = serde_json::Serializer::new(Vec::with_capacity(TYPICAL_LINE_BYTES));
    let mut map = serializer.serialize_map(None)?;
    map.serialize_entry("timestamp", &format_args!("{:.6}", Timestamp::now()))?;
    map.serialize_entry("level", event.metadata().level().as_str())?;
    let mut fields = SerdeMapVisitor::new(map);
    event.record(&mut fields);
    fields.finish()?;
    let mut line = serializer.into_inner();
    line.push(b'\n');
    Ok(line)
}
