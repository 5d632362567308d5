//! More of the API server's rules for pods. A set reaches pods that never asked for it, so one that
//! breaks them would stop every workload that it selects.

use super::checks::Findings;
use crate::document::{Kind, Node};
use crate::quantity::Quantity;
use crate::syntax::DNS_LABEL;

const PROBES: [&str; 3] = ["livenessProbe", "readinessProbe", "startupProbe"];
const HANDLERS: [&str; 5] = ["exec", "httpGet", "tcpSocket", "grpc", "sleep"];

pub(super) fn container(node: &Node, keeps_running: bool, path: &str, findings: &mut Findings<'_>) {
    let image = node.text("image").unwrap_or_default();
    findings.require(
        !image.contains(char::is_whitespace),
        &format!("{path}.image"),
        "it holds white space",
    );
    one_of(node, "imagePullPolicy", &["Always", "IfNotPresent", "Never"], path, findings);
    one_of(node, "terminationMessagePolicy", &["File", "FallbackToLogsOnError"], path, findings);
    for (index, port) in node.list("ports").iter().enumerate() {
        let path = &format!("{path}.ports[{index}]");
        let number =
            port.get("containerPort").and_then(|it| it.kind.to_text()?.parse::<u16>().ok());
        findings.require(
            number.is_some_and(|it| it > 0),
            path,
            "containerPort must be from 1 to 65535",
        );
        let is_name = |name: &str| {
            name.len() <= 15 && DNS_LABEL.check(name).is_ok() && name.parse::<u64>().is_err()
        };
        let message = "a port's name has up to 15 lower-case letters, digits and inner dashes";
        findings.require(port.text("name").is_none_or(is_name), path, message);
        one_of(port, "protocol", &["TCP", "UDP", "SCTP"], path, findings);
    }
    let probes = PROBES.map(|name| (name.to_owned(), node.get(name)));
    let hooks = ["postStart", "preStop"].map(|name| {
        (format!("lifecycle.{name}"), node.get("lifecycle").and_then(|it| it.get(name)))
    });
    for (name, action) in probes.into_iter().chain(hooks) {
        let (Some(action), path) = (action, &format!("{path}.{name}")) else { continue };
        findings.require(
            keeps_running,
            path,
            "an init container needs restartPolicy: Always to have one",
        );
        let handlers = HANDLERS.iter().filter(|it| action.get(it).is_some()).count();
        findings.require(
            handlers == 1,
            path,
            "it needs one action, such as exec or httpGet, and no more",
        );
    }
    let section = |name| node.get("resources").and_then(|it| it.get(name));
    let amount = |node: &Node| Quantity::parse(&node.kind.to_text()?);
    for (resource, request) in section("requests").into_iter().flat_map(Node::fields) {
        let limit = section("limits").and_then(|it| amount(it.get(resource)?));
        let fits = limit.is_none() || amount(&request.value) <= limit;
        findings.require(
            fits,
            &format!("{path}.resources.requests.{resource}"),
            "it exceeds its limit",
        );
    }
}

pub(super) fn volumes(findings: &mut Findings<'_>) {
    for (index, volume) in findings.spec.list("volumes").iter().enumerate() {
        let sources =
            volume.fields().filter(|(_, it)| matches!(it.value.kind, Kind::Map(_))).count();
        findings.require(sources <= 1, &format!("volumes[{index}]"), "it has more than one source");
    }
}

fn one_of(node: &Node, key: &str, allowed: &[&str], path: &str, findings: &mut Findings<'_>) {
    let is_allowed = node.text(key).is_none_or(|it| allowed.contains(&it));
    findings.require(
        is_allowed,
        &format!("{path}.{key}"),
        format!("use one of {}", allowed.join(", ")),
    );
}
