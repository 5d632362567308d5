//! Reads a request's body, within limits of size and time.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Body, Incoming};
use tokio::time::timeout;

use super::Rejection;

/// The API server takes objects of up to 3 MiB. A review may hold two, and JSON escapes add to it.
const MAX_BODY_MIB: usize = 16;
const MAX_BODY_BYTES: usize = MAX_BODY_MIB << 20;
const DISCARD_TIME: Duration = Duration::from_secs(2);

pub(super) async fn read(body: Incoming, patience: Duration) -> Result<Bytes, Rejection> {
    timeout(patience, collect(body)).await.unwrap_or_else(|_| {
        let cause = format!("the body did not arrive within {} s", patience.as_secs_f64());
        Err(Rejection::new(StatusCode::REQUEST_TIMEOUT, cause))
    })
}

async fn collect(mut body: Incoming) -> Result<Bytes, Rejection> {
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large(body));
    }
    // Grown as data arrives: a Content-Length alone must not be able to claim memory.
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| {
            Rejection::new(StatusCode::BAD_REQUEST, format!("cannot read the body: {error}"))
        })?;
        let Ok(data) = frame.into_data() else { continue };
        if bytes.len() + data.len() > MAX_BODY_BYTES {
            return Err(too_large(body));
        }
        if bytes.is_empty() && body.is_end_stream() {
            return Ok(data);
        }
        bytes.extend_from_slice(&data);
    }
    Ok(bytes.into())
}

/// Discards the rest for a moment. A client that is still sending would otherwise see the
/// connection reset, and never the answer.
fn too_large(mut body: Incoming) -> Rejection {
    tokio::spawn(timeout(
        DISCARD_TIME,
        async move { while let Some(Ok(_)) = body.frame().await {} },
    ));
    Rejection::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("the body is larger than {MAX_BODY_MIB} MiB"),
    )
}
