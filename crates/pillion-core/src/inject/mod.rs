//! The engine: a pure function from a pod, a catalog and facts to an [`Outcome`].

mod adopt;
mod draft;
mod facts;
mod lookup;
mod merge;
mod outcome;
mod record;
mod request;
mod settings;

use draft::{Draft, MetadataMap};
pub use facts::{Fact, Facts, Namespace};
use indexmap::IndexSet;
use merge::Merge;
pub use outcome::{Code, Outcome, Reason};
use record::Record;
pub(crate) use request::OPT_OUT;
pub use settings::{DEFAULT_EXCLUDED_NAMESPACES, DEFAULT_PREFIXES, Keys, Settings};

use crate::catalog::Catalog;
use crate::pod::{Pod, Source};

const INJECTED: &str = "injected";
/// A pod's annotations share 256 KiB, and ours must not be the ones that overflow it.
const MAX_WARNINGS_ANNOTATION_BYTES: usize = 4096;

/// The pod to inject.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Target<'a> {
    /// The pod, or a workload's template.
    pub pod: &'a Pod<'a>,
    /// Its JSON.
    pub source: Source<'a>,
    /// The namespace that it is created in.
    pub namespace: &'a str,
    /// Sidecars that it gets on top of those it asks for, unless it asks for `none`.
    pub also_requested: &'a [String],
    /// Volumes that its controller will add: a StatefulSet's claim templates.
    pub claims: &'a [&'a str],
}

impl<'a> Target<'a> {
    /// A pod as the API server presents it.
    pub fn new(pod: &'a Pod<'a>, source: Source<'a>, namespace: &'a str) -> Self {
        Self { pod, source, namespace, also_requested: &[], claims: &[] }
    }
}

/// Decides which sidecars a pod gets, and writes the patch that adds them.
///
/// - The same input gives the same bytes.
/// - The patch only adds. The exceptions are Pillion's own annotations, host flags that a sidecar
///   switches on, and the default service account with its token mounts.
/// - Injecting the patched pod again changes nothing.
/// - If any requested sidecar is broken or cannot be merged, the pod is refused and has no patch.
pub fn inject<'a>(
    target: &Target<'a>,
    catalog: &'a Catalog,
    facts: Facts<'a>,
    settings: &'a Settings,
) -> Outcome {
    let (pod, keys) = (target.pod, &settings.keys);
    let request = match request::read(target, facts, settings) {
        Ok(request) => request,
        Err(outcome) => return outcome,
    };
    let mut warnings = request.warnings;
    let is_marked =
        pod.annotation(request.status_key).is_some_and(|it| it.eq_ignore_ascii_case(INJECTED));
    let mut record = match pod.annotation(&keys.record).map(|text| Record::read(text, pod)) {
        Some(Some(record)) => record,
        // With no record to say which sidecars it covers, the status covers them all.
        _ if is_marked => {
            let sentence = format!("the pod has {}: {INJECTED}", request.status_key);
            return Outcome::skipped(Code::AlreadyInjected, sentence);
        }
        Some(None) => {
            warnings.push(format!("the annotation {} is unreadable and is ignored", keys.record));
            Record::default()
        }
        None => Record::default(),
    };

    let is_absent = |sidecar: &_| adopt::lacks_a_part(target, sidecar, keys);
    let found: Vec<_> = (request.names.iter())
        .map(|name| lookup::find(name, &record, is_absent, catalog, &mut warnings))
        .collect();
    let sidecars: Vec<_> = found.iter().flatten().copied().collect();
    let mut draft = Draft::new(pod);
    let merge =
        Merge { draft: &mut draft, record: &mut record, warnings: &mut warnings, keys, target };
    let mut merged = merge.all(&sidecars).into_iter();
    let reasons = found.into_iter().filter_map(|found| found.err().or_else(|| merged.next()));

    let mut reasons: Vec<_> = reasons.collect();
    // A pod's author may not know that anything was requested.
    if let Some(key) = request.namespace_key {
        for reason in reasons.iter_mut().filter(|reason| reason.code.is_trouble()) {
            reason.sentence = format!(
                "{} (the namespace requests it; {key}: {OPT_OUT} on the pod declines)",
                reason.sentence
            );
        }
    }

    let mut outcome = judge(reasons, warnings, settings);
    if outcome.refusal.is_some() {
        return outcome;
    }
    if !sidecars.is_empty() {
        if !is_marked {
            draft.set(MetadataMap::Annotations, request.status_key, INJECTED.to_owned());
        }
        draft.set(MetadataMap::Annotations, &keys.record, record.to_annotation());
    }
    if settings.annotate_warnings {
        annotate_warnings(&mut draft, &keys.warnings, &outcome.warnings);
    }
    outcome.patch = draft.finish();
    outcome
}

/// Sorts the reasons into those that refuse the pod and those that only warn.
fn judge(mut reasons: Vec<Reason>, mut warnings: Vec<String>, settings: &Settings) -> Outcome {
    let mut refusals = Vec::new();
    for Reason { code, sentence, .. } in &reasons {
        match code {
            Code::UnknownSidecar if !settings.deny_unknown => warnings.push(sentence.clone()),
            code if code.is_trouble() => refusals.push(&**sentence),
            _ => {}
        }
    }
    let refusal = (!refusals.is_empty()).then(|| refusals.join("; "));
    for reason in reasons.iter_mut().filter(|reason| refusal.is_some() && reason.code.applies()) {
        let sentence = "the pod is refused because of another sidecar";
        *reason = Reason::new(reason.sidecar.as_ref(), Code::PodRefused, sentence);
    }
    let warnings = warnings.into_iter().collect::<IndexSet<_>>().into_iter().collect();
    Outcome { patch: None, refusal, warnings, reasons }
}

/// Adds to what is there: a second call for the same pod no longer sees what the first warned of.
fn annotate_warnings<'a>(draft: &mut Draft<'a>, key: &'a str, warnings: &[String]) {
    let existing = draft.pod().annotation(key).unwrap_or_default();
    let mut text = existing.to_owned();
    for warning in warnings {
        let fits = text.len() + warning.len() < MAX_WARNINGS_ANNOTATION_BYTES;
        if fits && !text.lines().any(|line| line == warning) {
            text = if text.is_empty() { warning.clone() } else { format!("{text}\n{warning}") };
        }
    }
    if text != existing {
        draft.set(MetadataMap::Annotations, key, text);
    }
}
