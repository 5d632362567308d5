//! Injection into manifests, with no cluster.

mod workload;

use std::collections::HashMap;

use serde_json::Value;
use workload::Object;

use crate::catalog::Catalog;
use crate::diagnostic::{Diagnostic, Origin, Position, Report};
use crate::document::{self, Document, Kind, Node, json_error_cause};
use crate::inject::{Fact, Facts, Namespace, Outcome, Settings, Target, inject};
use crate::pod::{Pod, Source};
use crate::text::{Printable, Quoted, truncate};

/// The documents of one or more files.
#[derive(Debug, Default)]
pub struct Manifests {
    documents: Vec<(Origin, Document)>,
}

/// What to inject into manifests, and how.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Job<'a> {
    /// The sidecars.
    pub catalog: &'a Catalog,
    /// The installation's choices.
    pub settings: &'a Settings,
    /// The namespace of objects that state none.
    pub namespace: &'a str,
    /// Sidecars for every pod, on top of those that it asks for.
    pub also_requested: &'a [String],
}

impl<'a> Job<'a> {
    /// A job in the namespace `default`, in which pods get only what they ask for.
    pub fn new(catalog: &'a Catalog, settings: &'a Settings) -> Self {
        Self { catalog, settings, namespace: "default", also_requested: &[] }
    }
}

/// One document, before and after injection.
#[derive(Debug)]
#[non_exhaustive]
pub struct Injected<'a> {
    /// The file that it is in.
    pub origin: &'a Origin,
    /// Its YAML as written, comments included, if that is at hand.
    pub text: Option<&'a str>,
    /// The document as it was read.
    pub before: Value,
    /// The document with its sidecars. A pod that is refused stays as it was.
    pub after: Value,
    /// The JSON Patch operations that lead from one to the other.
    pub patch: Vec<Value>,
    /// The pods and pod templates in it.
    pub pods: Vec<PodOutcome>,
    /// Its objects that ask for sidecars but are of a kind that passes through.
    pub warnings: Vec<Diagnostic>,
}

/// The outcome for one pod or pod template.
#[derive(Debug)]
#[non_exhaustive]
pub struct PodOutcome {
    /// Its object, as `Kind/name`.
    pub object: String,
    /// What was decided.
    pub outcome: Outcome,
}

impl Manifests {
    /// Whether no file held a document.
    pub fn is_empty(&self) -> bool {
        self.documents.is_empty()
    }

    /// Adds the documents of a YAML or JSON file, and returns its warnings.
    pub fn read(&mut self, origin: &Origin, bytes: &[u8]) -> Result<Vec<Diagnostic>, Diagnostic> {
        let mut report = Report::new(origin.clone());
        let documents = document::read(bytes, &mut report)?;
        for object in documents.iter().flat_map(|document| Object::all_in(&document.root)) {
            let Node { kind, position, .. } = object.node;
            if !matches!(kind, Kind::Map(_)) {
                let message = format!("expected a Kubernetes object, not {}", kind.describe());
                return Err(report.error(*position, message));
            }
            if object.kind.is_none() || object.group.is_none() {
                report.warn(
                    *position,
                    "this object has no kind or no apiVersion, and is passed through as it is",
                );
            }
        }
        self.documents.extend(documents.into_iter().map(|document| (origin.clone(), document)));
        Ok(report.diagnostics)
    }

    /// Injects each document. Namespaces among them give their pods a default, as in a cluster.
    ///
    /// An error is a pod that does not have a pod's shape.
    pub fn inject<'a>(
        &'a self,
        job: Job<'a>,
    ) -> impl Iterator<Item = Result<Injected<'a>, Diagnostic>> {
        let objects = self.documents.iter().flat_map(|(_, it)| Object::all_in(&it.root));
        let namespaces: HashMap<_, _> = (objects.filter(Object::is_namespace))
            .filter_map(|object| {
                let annotation = |key: &str| object.annotation(key)?.as_str();
                let labels =
                    object.node.get("metadata")?.get("labels").into_iter().flat_map(Node::fields);
                let labels = labels.filter_map(|(key, it)| {
                    Some((key.into(), it.value.kind.to_text()?.to_string()))
                });
                let namespace = Namespace::new(&job.settings.keys, annotation);
                Some((object.metadata("name")?, namespace.with_labels(labels.collect())))
            })
            .collect();
        self.documents.iter().map(move |(origin, document)| {
            inject_document(origin, document, job, &namespaces)
                .map_err(|(at, message)| Report::new(origin.clone()).error(at, message))
        })
    }
}

type Fault = (Position, String);

fn inject_document<'a>(
    origin: &'a Origin,
    document: &'a Document,
    job: Job<'_>,
    namespaces: &HashMap<&str, Namespace>,
) -> Result<Injected<'a>, Fault> {
    let (mut patch, mut pods) = (Vec::new(), Vec::new());
    let mut report = Report::new(origin.clone());
    for object in Object::all_in(&document.root) {
        let Some(path) = object.pod_path() else {
            if !object.is_namespace()
                && job.settings.keys.requests().any(|key| object.mentions(key))
            {
                let kind = Quoted(object.kind.unwrap_or_default());
                let message = format!(
                    "passed through despite its request: kind {kind} of this apiVersion is not injected"
                );
                report.warn(object.node.position, message);
            }
            continue;
        };
        let node = path.iter().try_fold(object.node, |node, key| node.get(key));
        let Some(node) = node.filter(|node| !node.is_null()) else { continue };
        let outcome = inject_pod(&object, node, job, namespaces)?;
        let pointer = path.iter().fold(object.pointer.clone(), |pointer, key| pointer + "/" + key);
        patch.extend(operations_under(&pointer, &outcome).map_err(|it| (node.position, it))?);
        let name = object.metadata("name").or(object.metadata("generateName")).unwrap_or_default();
        let object = format!("{}/{}", object.kind.unwrap_or_default(), Printable(name));
        pods.push(PodOutcome { object, outcome });
    }
    let before = document.root.to_value();
    let after = apply(&before, &patch).map_err(|cause| (document.root.position, cause))?;
    Ok(Injected {
        origin,
        text: document.text.as_deref(),
        before,
        after,
        patch,
        pods,
        warnings: report.diagnostics,
    })
}

fn inject_pod(
    object: &Object<'_>,
    node: &Node,
    job: Job<'_>,
    namespaces: &HashMap<&str, Namespace>,
) -> Result<Outcome, Fault> {
    let json = node.to_value().to_string();
    let pod = read_pod(&json, node)?;
    let namespace = object.metadata("namespace").unwrap_or(job.namespace);
    let facts = Facts::new(namespaces.get(namespace).map_or(Fact::Unknown, Fact::Present));
    let claims = object.claims();
    let target = Target {
        pod: &pod,
        source: Source { json: &json, path: &[] },
        namespace,
        also_requested: job.also_requested,
        claims: &claims,
        lot: 0,
    };
    let mut outcome = inject(&target, job.catalog, facts, job.settings);
    let misplaced = |key: &&str| object.annotation(key).is_some() && pod.annotation(key).is_none();
    outcome.warnings.extend(job.settings.keys.requests().filter(misplaced).map(|key| {
        format!("{key} has no effect on the workload itself; move it to the pod template")
    }));
    Ok(outcome)
}

fn read_pod<'a>(json: &'a str, node: &Node) -> Result<Pod<'a>, Fault> {
    const MAX_CAUSE_CHARS: usize = 200;
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(
        |error| {
            let at_fault = node.nearest(error.path());
            let cause = json_error_cause(error.inner());
            let cause = truncate(&cause, MAX_CAUSE_CHARS);
            (at_fault.position, format!("the pod is malformed at {}: {cause}", error.path()))
        },
    )
}

/// The operations of a pod's patch, moved to where the pod is in its document.
fn operations_under(pointer: &str, outcome: &Outcome) -> Result<Vec<Value>, String> {
    let patch = outcome.patch.as_deref().unwrap_or("[]");
    let mut operations: Vec<Value> = serde_json::from_str(patch).map_err(|it| unfit(&it))?;
    for operation in &mut operations {
        if let Some(Value::String(path)) = operation.get_mut("path") {
            path.insert_str(0, pointer);
        }
    }
    Ok(operations)
}

fn apply(document: &Value, operations: &[Value]) -> Result<Value, String> {
    let patch: json_patch::Patch =
        serde_json::from_value(operations.into()).map_err(|it| unfit(&it))?;
    let mut patched = document.clone();
    json_patch::patch_unsafe(&mut patched, &patch).map_err(|it| unfit(&it))?;
    Ok(patched)
}

fn unfit(cause: &dyn std::error::Error) -> String {
    format!("the sidecars do not fit the shape of this object: {cause}")
}
