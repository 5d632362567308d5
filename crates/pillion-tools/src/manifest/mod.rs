//! Injection into manifests, with no cluster.

mod context;
mod injected;
mod jobs;
mod kubeadm_patch;
mod static_pod;
mod tracked;

pub(crate) use context::Context;
use injected::{Change, item_of, part, within};
pub use injected::{Injected, PodOutcome};
pub use kubeadm_patch::{KubeadmPatch, NotKubeadmPod};
use pillion_core::fleet::explain::Subject;
use pillion_core::k8s::workload::Object;
use pillion_core::model::catalog::Catalog;
use pillion_core::model::outcome::Outcome;
use pillion_core::model::settings::Settings;
use pillion_yaml::diagnostic::{Diagnostic, Origin, Position, Report};
use pillion_yaml::document::{self, Document, Edit, Kind, Node};
use pillion_yaml::text::Quoted;
use serde_json::{Value, json};

/// Reading takes up to 30 times a file's size, so this keeps a run within 2 GiB.
pub const MAX_FILE_MIB: u64 = 64;

/// The documents of one or more files.
#[derive(Debug, Default)]
pub struct Manifests {
    documents: Vec<(Origin, Document)>,
}

/// What to inject into manifests, and how.
#[derive(Debug, Clone, Copy)]
pub struct Job<'a> {
    /// The sidecars.
    pub(crate) catalog: &'a Catalog,
    /// The installation's choices.
    pub(crate) settings: &'a Settings,
    /// The namespace of objects that state none.
    pub namespace: &'a str,
    /// Sidecars for every pod, on top of those that it asks for.
    pub also_requested: &'a [String],
    /// What becomes of the sidecars that an earlier job added.
    pub earlier: Earlier,
    /// Whether each file is a static pod's, and is refused unless a kubelet would run the result.
    pub is_static: bool,
}

/// What becomes of the sidecars that an earlier job added.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Earlier {
    /// They stay as they are, as under the webhook.
    Kept,
    /// They are replaced, if that job was of this kind too. It notes on each pod what it changes.
    Replaced,
    /// They are taken out, on the same condition, and nothing is injected.
    Removed,
}

impl<'a> Job<'a> {
    /// A job in the namespace `default`, in which pods get only what they ask for.
    pub fn new(catalog: &'a Catalog, settings: &'a Settings) -> Self {
        Self {
            catalog,
            settings,
            namespace: "default",
            also_requested: &[],
            earlier: Earlier::Kept,
            is_static: false,
        }
    }
}

impl Manifests {
    /// Whether no file held a document.
    pub fn is_empty(&self) -> bool {
        self.documents.is_empty()
    }

    /// Whether this one did.
    pub fn has_any_from(&self, file: &Origin) -> bool {
        self.documents.iter().any(|(origin, _)| origin == file)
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
                let message =
                    "this object has no kind or no apiVersion, and is passed through as it is";
                report.warn(*position, message);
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
        let objects: Vec<_> = self.objects().collect();
        let context = Context::new(job, &objects, None).with_accounts(&objects);
        let (mut previous, mut place) = (None, 0);
        self.documents.iter().map(move |(origin, document)| {
            place = if previous.replace(origin) == Some(origin) { place + 1 } else { 0 };
            let mut injected = inject_document((origin, place), document, &context)
                .map_err(|(place, message)| Report::new(origin.clone()).error(place, message))?;
            if job.is_static {
                static_pod::enforce(&mut injected, place == 0, &job.settings.keys);
            }
            Ok(injected)
        })
    }

    /// Their pods and pod templates. `namespace` is that of the objects that state none.
    pub fn subjects(&self, namespace: &str) -> Vec<Subject> {
        self.objects().filter_map(|object| Subject::of_object(&object, namespace)).collect()
    }

    /// Their document, if they have just one.
    pub fn only(&self) -> Option<&Node> {
        self.documents.first().filter(|_| self.documents.len() == 1).map(|(_, only)| &only.root)
    }

    /// Their documents.
    pub fn documents(&self) -> Vec<Value> {
        self.documents.iter().map(|(_, document)| document.root.to_value()).collect()
    }

    /// Their objects, with each List in its items' place.
    pub fn values(&self) -> Vec<Value> {
        self.objects().map(|object| object.node.to_value()).collect()
    }

    /// The same as they were read, each with its file.
    pub fn each_object(&self) -> impl Iterator<Item = (&Origin, &Node)> {
        self.documents.iter().flat_map(|(origin, document)| {
            Object::all_in(&document.root).into_iter().map(move |object| (origin, object.node))
        })
    }

    pub(crate) fn objects(&self) -> impl Iterator<Item = Object<'_>> {
        self.documents.iter().flat_map(|(_, document)| Object::all_in(&document.root))
    }
}

type Fault = (Position, String);

/// `place` is the document's among those of its file.
fn inject_document<'a>(
    (origin, place): (&'a Origin, usize),
    document: &'a Document,
    context: &Context<'_>,
) -> Result<Injected<'a>, Fault> {
    let (job, mut changes, mut pods) = (context.job, Vec::new(), Vec::new());
    let mut report = Report::new(origin.clone());
    let objects = Object::all_in(&document.root);
    for objects in objects.chunk_by(|one, other| item_of(one) == item_of(other)) {
        let item = objects.first().and_then(item_of);
        let (mut edit, first) = (Edit { document: place, item, ..Edit::default() }, pods.len());
        let (mut after, mut patch, mut pointers) = (None, Vec::new(), Vec::new());
        for object in objects {
            warn_of_ignored_request(object, job, &mut report);
            let Some((path, node)) = object.pod_path().zip(object.pod()) else { continue };
            let pointer =
                path.iter().fold(object.pointer.clone(), |pointer, key| pointer + "/" + key);
            let (mut outcome, pod, operations) = inject_pod(context, object, node, &pointer)?;
            for (_, hint) in context.hints(object) {
                outcome.warnings.retain(|warning| *warning != hint.message);
                outcome.warnings.push(hint.message);
            }
            jobs::warn_of_endless_sidecars(&mut outcome, &pod, job.catalog);
            pods.push(PodOutcome { object: object.title(), outcome });
            if operations.is_empty() {
                continue;
            }
            let pointer = within(&pointer, item).to_owned();
            let after = after.get_or_insert_with(|| part(&document.root, item).to_value());
            if let Some(own) = after.pointer_mut(&pointer) {
                edit.spellings.extend(tracked::spellings(own, &job.settings.keys));
                *own = pod;
            }
            patch.extend(operations.iter().map(Value::to_string));
            pointers.push(pointer);
        }
        if let Some(after) = after {
            edit.json = after.to_string().into_boxed_str().into();
            changes.push(Change {
                edit,
                operations: patch.join(","),
                pointers,
                pods: first..pods.len(),
            });
        }
    }
    Ok(Injected { origin, document, changes, pods, warnings: report.diagnostics })
}

fn warn_of_ignored_request(object: &Object<'_>, job: Job<'_>, report: &mut Report) {
    let has_request = || job.settings.keys.requests().any(|key| object.mentions(key));
    if object.pod_path().is_none() && !object.is_namespace() && has_request() {
        let kind = Quoted(object.kind.unwrap_or_default());
        let message = format!(
            "passed through despite its request: kind {kind} of this apiVersion is not injected"
        );
        report.warn(object.node.position, message);
    }
}

/// The outcome, the pod with its sidecars, and the operations that make it so at `pointer`.
fn inject_pod(
    context: &Context<'_>,
    object: &Object<'_>,
    node: &Node,
    pointer: &str,
) -> Result<(Outcome, Value, Vec<Value>), Fault> {
    let (outcome, pod, operations);
    if context.job.earlier == Earlier::Kept {
        (outcome, pod) = context.admit(object, node, context.job)?;
        operations = operations_under(pointer, &outcome).map_err(|error| (node.position, error))?;
    } else {
        (outcome, pod) = tracked::admit(context, object, node)?;
        let is_changed = outcome.refusal.is_none() && pod != node.to_value();
        operations = Vec::from_iter(
            is_changed.then(|| json!({"op": "replace", "path": pointer, "value": pod})),
        );
    }
    Ok((Outcome { patch: None, ..outcome }, pod, operations))
}

/// The operations of a pod's patch, moved to where the pod is in its document.
fn operations_under(pointer: &str, outcome: &Outcome) -> Result<Vec<Value>, String> {
    let patch = outcome.patch.as_deref().unwrap_or("[]");
    let mut operations: Vec<Value> = serde_json::from_str(patch).map_err(|error| unfit(&error))?;
    for operation in &mut operations {
        for key in ["from", "path"] {
            if let Some(Value::String(path)) = operation.get_mut(key) {
                path.insert_str(0, pointer);
            }
        }
    }
    Ok(operations)
}

fn apply(document: &Value, operations: &[Value]) -> Result<Value, String> {
    let patch: json_patch::Patch =
        serde_json::from_value(operations.into()).map_err(|error| unfit(&error))?;
    let mut patched = document.clone();
    json_patch::patch_unsafe(&mut patched, &patch).map_err(|error| unfit(&error))?;
    Ok(patched)
}

fn unfit(cause: &dyn std::error::Error) -> String {
    format!("the sidecars do not fit the shape of this object: {cause}")
}
