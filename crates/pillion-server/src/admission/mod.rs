//! Answers AdmissionReviews: from memory, with no side effects.

mod answer;
mod log;
mod review;
mod validation;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use hyper::StatusCode;
use pillion_core::catalog::Catalog;
use pillion_core::inject::{Code, Fact, Facts, Namespace, Outcome, Settings, Target, inject};
use review::{Review, Subject};
use tokio::time::timeout;

use crate::http::Rejection;
use crate::metrics::Metrics;
use crate::sources::Sources;
use crate::watch::Status;

/// Bounds each wait for the API server, well within a webhook's timeout.
const LIVE_READ_TIMEOUT: Duration = Duration::from_millis(500);

pub(crate) struct Admission {
    pub(crate) sources: Sources,
    pub(crate) settings: Settings,
    pub(crate) metrics: Arc<Metrics>,
}

impl Admission {
    /// The answer's JSON. A rejection leaves the pod to the webhook's `failurePolicy`.
    pub(crate) async fn review(&self, body: &[u8]) -> Result<String, Rejection> {
        let review = Review::parse(body).map_err(|cause| {
            self.metrics.count_outcome(&Outcome::refused(Code::UnreadablePod, &cause));
            Rejection::new(StatusCode::BAD_REQUEST, cause)
        })?;
        let outcome = match &review.subject {
            Subject::NewPod(pod) => {
                let mut target = Target::new(pod, review.source(), review.namespace());
                target.lot = review.lot();
                self.decide(&target).await?
            }
            Subject::UnreadablePod(cause) => Outcome::refused(Code::UnreadablePod, cause),
            Subject::Other => Outcome::skipped(Code::NotPodCreation, "only new pods get sidecars"),
        };
        self.metrics.count_outcome(&outcome);
        log::decision(&review, &outcome);
        answer::write(&review, &outcome).map_err(|error| Rejection::internal(&error))
    }

    async fn decide(&self, target: &Target<'_>) -> Result<Outcome, Rejection> {
        let Sources { store, config_maps, namespaces, sets } = &self.sources;
        // k8s-sidecar-injector's Deployments have no readiness probe, so pods arrive at once.
        for status in self.sources.statuses() {
            if status.is_starting() {
                briefly(status.attempted()).await;
            }
            if status.blocks_admission() {
                return Err(not_loaded(status.name));
            }
        }
        let mut namespace =
            namespaces.as_ref().map_or(Fact::Unknown, |it| it.get(target.namespace));
        let mut outcome = self.inject(target, &store.catalog(), &namespace);

        // A namespace or a definition may have been written just before the pod that needs it.
        let is_confined = !self.settings.namespace_selector.is_empty();
        let may_be_stale = match namespace {
            Fact::Absent => {
                is_confined || !outcome.has(Code::Injected) || outcome.has(Code::UnknownNamespace)
            }
            _ => outcome.has(Code::UnselectedNamespace),
        };
        if let Some(namespaces) = namespaces.as_ref().filter(|_| may_be_stale) {
            namespace = match briefly(namespaces.read_live(target.namespace)).await {
                Fact::Unknown => namespace,
                live => live,
            };
            outcome = self.inject(target, &store.catalog(), &namespace);
        }
        if is_confined && !matches!(namespace, Fact::Present(_)) {
            let cause = "Pillion cannot find the pod's namespace, to apply --namespace-selector";
            return Err(Rejection::new(StatusCode::SERVICE_UNAVAILABLE, cause));
        }
        if namespaces.as_ref().is_some_and(|it| it.status.is_pending())
            && outcome.has(Code::NotRequested)
        {
            let warning =
                "Pillion cannot read namespaces yet, so it applied no namespace's default";
            outcome.warnings.push(warning.to_owned());
        }
        if sets.iter().flat_map(|it| it.statuses()).any(Status::is_pending) {
            outcome
                .warnings
                .push("Pillion cannot read SidecarSets yet, so it applied none".to_owned());
        }
        let lacks_definition =
            outcome.has(Code::UnknownSidecar) || outcome.has(Code::BrokenDefinition);
        if !lacks_definition {
            return Ok(outcome);
        }
        if let Some(status) = self.sources.definition_statuses().find(|it| it.is_pending()) {
            return Err(not_loaded(status.name));
        }
        let readable = config_maps.iter().filter(|it| it.status.is_readable());
        let (newer, _) = tokio::join!(
            briefly(join_all(readable.map(|source| source.read_live()))),
            briefly(join_all(sets.iter().map(|source| source.catch_up())))
        );
        let newer = newer.iter().flatten().next();
        Ok(self.inject(target, newer.unwrap_or(&store.catalog()), &namespace))
    }

    fn inject(
        &self,
        target: &Target<'_>,
        catalog: &Catalog,
        namespace: &Fact<Arc<Namespace>>,
    ) -> Outcome {
        inject(target, catalog, Facts::new(namespace.as_deref()), &self.settings)
    }
}

/// Waits for the API server, but not for long. The box keeps a rare, large future out of every
/// request's.
fn briefly<T: Default>(wait: impl Future<Output = T>) -> impl Future<Output = T> {
    let bounded = Box::pin(timeout(LIVE_READ_TIMEOUT, wait));
    async { bounded.await.unwrap_or_default() }
}

fn not_loaded(source: &str) -> Rejection {
    let cause = format!("Pillion has not loaded its {source} yet; its log says why");
    Rejection::new(StatusCode::SERVICE_UNAVAILABLE, cause)
}
