//! Serves one connection, and ends it if its client stalls.
//!
//! hyper's header timeout also runs between requests, so a short one would close the API server's
//! idle connections just as it reuses them, and fail a pod. Hence two limits here: a short one for
//! the first request, and a long one after it.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::{Port, Routes};

/// Longer than the 90 s after which the API server closes an idle connection itself.
const IDLE_TIMEOUT: Duration = Duration::from_mins(2);
/// A client that connected just before the shutdown is about to send its request.
const LAST_CALL: Duration = Duration::from_secs(1);
const MAX_HEADER_BYTES: u16 = u16::MAX;

pub(super) async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    port: Port,
    routes: Arc<Routes>,
    stop: CancellationToken,
) {
    let activity = Activity::new();
    let service = service_fn(|request| {
        activity.note_request();
        let routes = Arc::clone(&routes);
        async move { Ok::<_, Infallible>(routes.answer(port, request).await) }
    });
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().header_read_timeout(None).max_buf_size(MAX_HEADER_BYTES.into());
    builder.http2().max_header_list_size(MAX_HEADER_BYTES.into());
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));

    let should_close = async {
        let has_begun = timeout(routes.client_timeout, async {
            let last_call = async {
                stop.cancelled().await;
                tokio::time::sleep(LAST_CALL).await;
            };
            tokio::select! {
                () = activity.first_request.notified() => true,
                () = last_call => false,
            }
        });
        let has_begun = has_begun.await.unwrap_or(false);
        if has_begun {
            stop.run_until_cancelled(activity.idle()).await;
        }
        has_begun
    };
    // A connection's error is its client's doing, and requests log their own.
    let has_begun = tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        has_begun = should_close => has_begun,
    };
    if has_begun {
        connection.as_mut().graceful_shutdown();
        // Long enough for a body that is on its way, and for the answer.
        let _ = timeout(routes.client_timeout * 2, connection).await;
    }
}

struct Activity {
    opened: Instant,
    first_request: Notify,
    /// When the latest request began, in whole seconds after `opened`, rounded up. 0 is never.
    latest_request: AtomicU64,
}

impl Activity {
    fn new() -> Self {
        Self { opened: Instant::now(), first_request: Notify::new(), latest_request: 0.into() }
    }

    fn note_request(&self) {
        if self.latest_request.swap(self.opened.elapsed().as_secs() + 1, Ordering::Relaxed) == 0 {
            self.first_request.notify_one();
        }
    }

    /// Ends when no request has begun for `IDLE_TIMEOUT`.
    async fn idle(&self) {
        loop {
            let latest = Duration::from_secs(self.latest_request.load(Ordering::Relaxed));
            let deadline = self.opened + latest + IDLE_TIMEOUT;
            if deadline <= Instant::now() {
                return;
            }
            sleep_until(deadline).await;
        }
    }
}
