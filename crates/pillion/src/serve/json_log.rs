//! Writes each event as one line of JSON.
//!
//! tracing-subscriber's own JSON format checks every piece for UTF-8 again as it is written, and
//! there is a line for every pod.

use std::fmt::Debug;
use std::io::{self, Write};

use tracing::field::{Field, Visit};
use tracing::{Event, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;

const TYPICAL_LINE_BYTES: usize = 512;

pub(super) struct JsonLog;

impl<S: Subscriber> Layer<S> for JsonLog {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = Line(Vec::with_capacity(TYPICAL_LINE_BYTES));
        let (now, level) = (jiff::Timestamp::now(), event.metadata().level().as_str());
        // Writing to memory cannot fail, and with standard error gone there is nobody to tell.
        let _ = write!(line.0, r#"{{"timestamp":"{now:.6}","level":"{level}""#);
        event.record(&mut line);
        line.0.extend_from_slice(b"}\n");
        let _ = io::stderr().write_all(&line.0);
    }
}

struct Line(Vec<u8>);

impl Line {
    /// Field names are identifiers in our source, so only values need escaping.
    fn add(&mut self, field: &Field, value: impl serde::Serialize) {
        for part in [",\"", field.name(), "\":"] {
            self.0.extend_from_slice(part.as_bytes());
        }
        let _ = serde_json::to_writer(&mut self.0, &value);
    }
}

impl Visit for Line {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, value);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.add(field, format_args!("{value:?}"));
    }
}
