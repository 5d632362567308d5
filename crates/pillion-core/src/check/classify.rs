//! Tells definitions from the other documents of a repository.

use crate::diagnostic::Report;
use crate::document::{self, Kind, Node};
use crate::text::slip_distance;

/// The fields that few other documents have beside a `name`.
const TELLING_FIELDS: [&str; 7] = [
    "containers",
    "initContainers",
    "volumes",
    "volumeMounts",
    "env",
    "hostAliases",
    "imagePullSecrets",
];
const OTHER_FIELDS: [&str; 9] = [
    "name",
    "inherits",
    "labels",
    "annotations",
    "serviceAccountName",
    "hostNetwork",
    "hostPID",
    "provides",
    "onMissingDependency",
];
/// The values of `app` that the chart and k8s-sidecar-injector's image select.
const USUAL_LABELS: [&str; 2] = ["pillion", "k8s-sidecar-injector"];

pub(super) fn holds_definitions(root: &Node) -> bool {
    match root.text("kind") {
        Some("SidecarSet") => true,
        Some("ConfigMap") => {
            let labels = root.get("metadata").and_then(|it| it.get("labels"));
            let texts = root.get("data").into_iter().flat_map(Node::fields);
            labels.and_then(|it| it.text("app")).is_some_and(|it| USUAL_LABELS.contains(&it))
                || texts.filter_map(|(_, it)| it.value.as_str()).any(is_text_of_definition)
        }
        _ if root.get("apiVersion").is_some() => false,
        _ => {
            let known = root
                .fields()
                .filter(|(key, _)| is_near(key, &TELLING_FIELDS) || is_near(key, &OTHER_FIELDS));
            is_plainly_definition(root) || known.count() * 2 > root.fields().count()
        }
    }
}

/// Applications keep all sorts of YAML in ConfigMaps, so this asks for more.
fn is_text_of_definition(text: &str) -> bool {
    document::read_each(text.as_bytes(), &mut Report::unread()).iter().any(|it| match it {
        Ok(root) => root.text("kind") == Some("SidecarSet") || is_plainly_definition(root),
        Err(damaged) => damaged.salvage("name").is_some() && text.contains("ontainers:"),
    })
}

fn is_plainly_definition(root: &Node) -> bool {
    root.fields().any(|(key, _)| key.eq_ignore_ascii_case("name"))
        && root.fields().any(|(key, field)| {
            key == "inherits"
                || (matches!(field.value.kind, Kind::List(_)) && is_near(key, &TELLING_FIELDS))
        })
}

fn is_near(key: &str, fields: &[&str]) -> bool {
    fields.iter().any(|field| slip_distance(key, field).is_some())
}
