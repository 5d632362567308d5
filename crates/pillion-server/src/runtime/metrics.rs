//! The metrics. Those without a `pillion_` prefix keep k8s-sidecar-injector's names, labels and
//! buckets, so that its dashboards go on working.
//!
//! No label takes its value from a request: each is a constant or a name in the catalog.

use std::sync::Arc;
use std::time::Instant;

use hyper::{Method, StatusCode};
use pillion_core::model::catalog::Catalog;
use pillion_core::model::name::Name;
use pillion_core::model::outcome::{Cause, Code, Outcome, Reason};
use pillion_otel::Kind;
use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Registry,
    TextEncoder, histogram_opts, opts,
};

use super::gauge_family::Families;
use super::outages::Outages;
use super::unreadable::Unreadable;
use super::vault_metrics::VaultMetrics;

pub(crate) struct Metrics {
    registry: Registry,
    injections: IntCounterVec,
    in_flight: IntGauge,
    requests: IntCounterVec,
    durations: HistogramVec,
    response_sizes: Histogram,
    definitions: IntGaugeVec,
    sources_up: IntGaugeVec,
    certificate_expiry: IntGaugeVec,
    ca_bundle_writes: IntCounter,
    pub(crate) leader: IntGauge,
    pub(crate) rollout_steps: IntCounterVec,
    pub(crate) planning: Histogram,
    pub(crate) set_pods: Families,
    pub(crate) set_conditions: Families,
    findings: IntCounterVec,
    warned_pods: IntCounter,
    refusals: IntCounterVec,
    pub(crate) panics: IntCounter,
    pub(crate) pods: Families,
    pub(crate) provided_objects: Families,
    pub(crate) provided_writes: IntCounterVec,
    /// Every watch reports here, as it does to `sources_up`.
    pub(crate) unreadable: Arc<Unreadable>,
    pub(crate) outages: Arc<Outages>,
    pub(crate) vault: Option<VaultMetrics>,
}

impl Metrics {
    pub(crate) fn new(has_vault_metrics: bool) -> prometheus::Result<Self> {
        let registry = Registry::new();
        let injections = opts!("injections", "Decisions, one for each sidecar or pod skipped.");
        let in_flight = opts!("http_in_flight_requests", "Requests being answered.");
        let requests = opts!("http_api_requests_total", "Requests answered.");
        let durations = histogram_opts!(
            "http_request_duration_seconds",
            "Time from a request's headers to its answer.",
            vec![0.001, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0]
        );
        let sizes = histogram_opts!(
            "http_response_size_bytes",
            "Sizes of the answers' bodies.",
            vec![100.0, 200.0, 500.0, 900.0, 1500.0, 5000.0]
        );
        let definitions = opts!("pillion_definitions", "Sidecars serving, and definitions broken.");
        let sources_up = opts!("pillion_source_up", "Whether a source is being followed.");
        let expiry =
            opts!("pillion_certificate_expiry_timestamp_seconds", "When a certificate expires.");
        let bundle_writes = opts!("pillion_ca_bundle_writes_total", "Times caBundle was written.");
        let leader = opts!("pillion_leader", "Whether this replica is the leader.");
        let steps = opts!("pillion_rollout_steps_total", "Writes to running pods, and evictions.");
        let planning = histogram_opts!(
            "pillion_rollout_planning_seconds",
            "Time to plan the rollouts on which a change has had a bearing.",
            vec![0.01, 0.1, 1.0, 10.0]
        );
        let set_pods = opts!("pillion_sidecarset_pods", "The counters of a set's status.");
        let conditions = opts!("pillion_sidecarset_condition", "Whether a set's condition holds.");
        let findings =
            opts!("pillion_preflight_findings_total", "Obstacles to new pods' sidecars.");
        let panics = opts!("pillion_panics_total", "Panics, each of which is a bug.");
        let warned_pods = opts!("pillion_warned_pods_total", "Pods admitted with a warning.");
        let refusals = opts!("pillion_refused_pods_total", "Pods refused, dry runs aside.");
        let pods = opts!("pillion_pods", "Unfinished pods, by how they stand with a sidecar.");
        let provided = opts!("pillion_provided_objects", "Objects that definitions provide.");
        let writes = opts!("pillion_provided_writes_total", "Writes of provided objects.");
        let injection_labels = ["status", "reason", "requested"];
        Ok(Self {
            injections: add(&registry, IntCounterVec::new(injections, &injection_labels)?)?,
            in_flight: add(&registry, IntGauge::with_opts(in_flight)?)?,
            requests: add(&registry, IntCounterVec::new(requests, &["code", "method"])?)?,
            durations: add(&registry, HistogramVec::new(durations, &["handler", "method"])?)?,
            response_sizes: add(&registry, Histogram::with_opts(sizes)?)?,
            definitions: add(&registry, IntGaugeVec::new(definitions, &["state"])?)?,
            sources_up: add(&registry, IntGaugeVec::new(sources_up, &["source"])?)?,
            certificate_expiry: add(&registry, IntGaugeVec::new(expiry, &["certificate"])?)?,
            ca_bundle_writes: add(&registry, IntCounter::with_opts(bundle_writes)?)?,
            leader: add(&registry, IntGauge::with_opts(leader)?)?,
            rollout_steps: add(
                &registry,
                IntCounterVec::new(steps, &["sidecarset", "step", "result"])?,
            )?,
            planning: add(&registry, Histogram::with_opts(planning)?)?,
            set_pods: add(&registry, Families::new(set_pods, &["sidecarset", "state"])?)?,
            set_conditions: add(
                &registry,
                Families::new(conditions, &["sidecarset", "condition", "reason"])?,
            )?,
            findings: add(&registry, IntCounterVec::new(findings, &["sidecar", "finding"])?)?,
            panics: add(&registry, IntCounter::with_opts(panics)?)?,
            warned_pods: add(&registry, IntCounter::with_opts(warned_pods)?)?,
            refusals: add(&registry, IntCounterVec::new(refusals, &["reason", "requested"])?)?,
            pods: add(&registry, Families::new(pods, &["sidecar", "state"])?)?,
            provided_objects: add(&registry, Families::new(provided, &["kind", "state"])?)?,
            provided_writes: add(
                &registry,
                IntCounterVec::new(writes, &["kind", "step", "result"])?,
            )?,
            unreadable: Arc::default(),
            outages: Arc::default(),
            vault: has_vault_metrics.then(|| VaultMetrics::new(&registry)).transpose()?,
            registry,
        })
    }

    pub(crate) fn render(&self) -> prometheus::Result<String> {
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }

    pub(crate) fn count_outcome(&self, outcome: &Outcome) {
        for reason in &outcome.reasons {
            let (status, label) = match reason.code {
                Code::Injected | Code::Adopted => ("success", "all_groovy"),
                Code::NotRequested => ("skipped", "no_annotation"),
                Code::ExcludedNamespace => ("skipped", "ignored_namespace"),
                Code::UnknownSidecar if outcome.refusal.is_some() => ("error", "missing_config"),
                Code::UnknownSidecar => ("skipped", "missing_config"),
                code if reason.request_key.is_some() => {
                    let refuses = outcome.refusal.as_ref() == Some(&reason.sentence);
                    (if refuses { "error" } else { "skipped" }, code.as_str())
                }
                Code::Clash => ("error", "patching_error"),
                Code::UnreadablePod => ("error", "unmarshal_error"),
                Code::BrokenDefinition
                | Code::TooManySidecars
                | Code::InvalidParameter
                | Code::MissingVolume
                | Code::MissingDependencyDenied => ("error", reason.code.as_str()),
                code => ("skipped", code.as_str()),
            };
            let requested = reason.sidecar.as_ref().map_or("", Name::as_str);
            self.injections.with_label_values(&[status, label, sidecar_label(requested)]).inc();
        }
    }

    /// A second review of a pod finds its warnings on it already, has no patch, and does not count.
    pub(crate) fn count_findings(&self, outcome: &Outcome) {
        if outcome.patch.is_none() && outcome.refusal.is_none() {
            return;
        }
        let refuses =
            |own: &&Reason| outcome.refusal.as_ref().is_some_and(|all| all.contains(&own.sentence));
        if let Some(Reason { code, sidecar, .. }) = outcome.reasons.iter().find(refuses) {
            let requested = sidecar_label(sidecar.as_ref().map_or("", Name::as_str));
            self.refusals.with_label_values(&[code.as_str(), requested]).inc();
        }
        self.warned_pods.inc_by((outcome.patch.is_some() && !outcome.warnings.is_empty()).into());
        for finding in &outcome.findings {
            let label = match &finding.cause {
                Cause::Missing(dependency) => &format!("missing_{}", dependency.kind.label()),
                Cause::MissingVolume => "missing_volume",
                Cause::PodSecurity => "pod_security",
            };
            let sidecar = sidecar_label(finding.sidecar.as_str());
            self.findings.with_label_values(&[sidecar, label]).inc();
        }
    }

    pub(crate) fn count_definitions(&self, catalog: &Catalog) {
        for (state, count) in
            [("serving", catalog.revisions().count()), ("broken", catalog.broken())]
        {
            self.definitions.with_label_values(&[state]).set(count.try_into().unwrap_or(i64::MAX));
        }
    }

    pub(crate) fn source_up(&self, source: &'static str) -> IntGauge {
        self.sources_up.with_label_values(&[source])
    }

    pub(crate) fn certificate_expiry(&self, certificate: &'static str) -> IntGauge {
        self.certificate_expiry.with_label_values(&[certificate])
    }

    pub(crate) fn count_ca_bundle_write(&self) {
        self.ca_bundle_writes.inc();
    }

    pub(crate) fn begin_request(&self, handler: &'static str, method: &Method) -> InFlight<'_> {
        let method = match *method {
            Method::GET => "get",
            Method::HEAD => "head",
            Method::POST => "post",
            Method::PUT => "put",
            Method::PATCH => "patch",
            Method::DELETE => "delete",
            Method::OPTIONS => "options",
            _ => "unknown",
        };
        self.in_flight.inc();
        let vault = self.vault.as_ref().filter(|_| handler == "mutate");
        vault.inspect(|vault| vault.queue.inc());
        InFlight { metrics: self, vault, handler, method, began: Instant::now() }
    }
}

/// Any pod can read the metrics, so a tenant's OpenTelemetry resource shows as its kind alone.
pub(crate) fn sidecar_label(name: &str) -> &str {
    match name.split_once('/') {
        Some((kind, _)) if Kind::of_id(name).is_some() => kind,
        _ => name,
    }
}

pub(super) fn add<T: Collector + Clone + 'static>(
    registry: &Registry,
    metric: T,
) -> prometheus::Result<T> {
    registry.register(Box::new(metric.clone())).map(|()| metric)
}

/// A request being answered. It stops counting as in flight when dropped, answered or not.
pub(crate) struct InFlight<'a> {
    metrics: &'a Metrics,
    vault: Option<&'a VaultMetrics>,
    handler: &'static str,
    method: &'static str,
    began: Instant,
}

impl InFlight<'_> {
    pub(crate) fn answered(self, status: StatusCode, bytes: usize) {
        let Self { metrics, vault, handler, method, began } = self;
        vault.inspect(|vault| vault.durations.observe(began.elapsed().as_secs_f64() * 1000.0));
        metrics.requests.with_label_values(&[status.as_str(), method]).inc();
        metrics
            .durations
            .with_label_values(&[handler, method])
            .observe(began.elapsed().as_secs_f64());
        metrics.response_sizes.observe(u32::try_from(bytes).unwrap_or(u32::MAX).into());
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.metrics.in_flight.dec();
        self.vault.inspect(|vault| vault.queue.dec());
    }
}
