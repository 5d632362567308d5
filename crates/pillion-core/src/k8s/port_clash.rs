//! A port clash that admission cannot see, because a container names the port only in a probe.
//!
//! A probe may be meant for another container. But a container that stays ready while that one is
//! down answers the probe itself.

use std::collections::HashMap;
use std::fmt;

use pillion_yaml::text::Quoted;
use serde::{Deserialize, Serialize};

use super::observed::{ContainerState, ContainerStatus, PodSpec, PodStatus, seconds};
use super::references::ContainerSpec;

/// How long a kubelet may take to report a probe that has failed.
const REPORT_SECONDS: i64 = 5;
/// A container that stays down this long has failed several times, so it is not just starting.
const CRASH_LOOP_SECONDS: i64 = 30;

/// A container that has exited with an error, while another one is ready on its port.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PortClash {
    holder: String,
    failing: String,
    port: i32,
    /// When the failing container last exited, in Unix seconds.
    pub exited_at: i64,
    /// Until then, the holder may be about to turn unready, or the other to recover.
    pub certain_at: i64,
    /// When the pod's reader saw it so, or 0 if it has not said.
    pub(crate) read_at: i64,
}

impl PortClash {
    pub(crate) fn find(spec: &PodSpec, status: &PodStatus) -> Option<Self> {
        let statuses = || status.init_container_statuses.iter().chain(&status.container_statuses);
        statuses().find_map(failed_end)?;
        let statuses: HashMap<_, _> = statuses().map(|own| (&own.name, own)).collect();
        let containers = (spec.init_containers.iter().chain(&spec.containers))
            .filter_map(|container| Some((container, *statuses.get(&container.name)?)));
        let mut holders = HashMap::new();
        for (container, status) in containers.clone().filter(|(_, status)| status.ready) {
            let Some(running) = status.state.get("running") else { continue };
            let since = seconds(running.started_at.as_ref());
            let declared = container.tcp_ports().map(|port| (port, CRASH_LOOP_SECONDS));
            for (port, wait) in declared.chain(container.watched_ports()) {
                holders.insert(port, (&container.name, since, wait));
            }
        }
        containers.into_iter().find_map(|(container, status)| {
            let exited_at = seconds(failed_end(status)?.finished_at.as_ref());
            needed_ports(container).find_map(|port| {
                let (holder, _, wait) =
                    holders.get(&port).filter(|(_, since, _)| *since <= exited_at)?;
                let (holder, failing) = ((*holder).clone(), container.name.clone());
                let certain_at = exited_at.saturating_add(wait + REPORT_SECONDS);
                Some(Self { holder, failing, port, exited_at, certain_at, read_at: 0 })
            })
        })
    }

    /// Whether one of a sidecar's containers holds the port against a container that is not its own.
    pub fn is_caused_by(&self, owns: impl Fn(&str) -> bool) -> bool {
        owns(&self.holder) && !owns(&self.failing)
    }
}

impl fmt::Display for PortClash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (holder, failing, port) = (Quoted(&self.holder), Quoted(&self.failing), self.port);
        write!(
            f,
            "container {holder} is ready on port {port}, and container {failing}, which uses that port too, has failed"
        )
    }
}

/// How a container that is down ended, if that was with an error.
fn failed_end(status: &ContainerStatus) -> Option<&ContainerState> {
    let end = status.state.get("terminated").or(status.last_state.get("terminated"))?;
    (!status.state.contains_key("running") && end.exit_code != 0).then_some(end)
}

/// If a container declares its ports and probes another port, the probe goes through its proxy.
fn needed_ports(container: &ContainerSpec) -> impl Iterator<Item = i32> {
    container.tcp_ports().chain(container.probed_ports().filter(|_| container.ports.is_empty()))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn declares(port: u16) -> Value {
        json!({"ports": [{"containerPort": port}]})
    }

    fn probes(port: u16) -> Value {
        json!({"readinessProbe": {"httpGet": {"port": port}}})
    }

    /// The application has exited and the sidecar is ready, unless `changes` to their
    /// statuses say otherwise. Gives the seconds after which the sidecar is blamed.
    fn wait(mut containers: [Value; 2], changes: &Value) -> Option<i64> {
        let time = |second: u8| format!("2026-01-01T00:00:{second}Z");
        let end = json!({"exitCode": 1, "startedAt": time(40), "finishedAt": time(41)});
        let mut statuses = json!({
            "app": {"name": "app", "state": {"waiting": {}}, "lastState": {"terminated": end}},
            "side": {"name": "side", "ready": true, "state": {"running": {"startedAt": time(30)}}},
        });
        json_patch::merge(&mut statuses, changes);
        for (container, name) in containers.iter_mut().zip(["app", "side"]) {
            json_patch::merge(container, &json!({"name": name}));
        }
        let statuses: Vec<_> = statuses.as_object().unwrap().values().collect();
        let spec = PodSpec::deserialize(json!({"containers": containers})).unwrap();
        let status = PodStatus::deserialize(json!({"containerStatuses": statuses})).unwrap();
        let clash = PortClash::find(&spec, &status)?;
        clash.is_caused_by(|name| name == "side").then_some(clash.certain_at - clash.exited_at)
    }

    #[test]
    fn both_containers_must_be_known_to_use_the_port() {
        let through_proxy =
            json!({"ports": [{"containerPort": 81}], "livenessProbe": {"grpc": {"port": 80}}});
        let patient = json!({"livenessProbe": {"grpc": {"port": 80}, "periodSeconds": 2, "failureThreshold": 30}});
        let udp = json!({"ports": [{"containerPort": 80, "protocol": "UDP"}]});
        for (app, side, seconds) in [
            (declares(80), probes(80), Some(35)),
            (probes(80), declares(80), Some(35)),
            (probes(80), probes(80), Some(35)),
            (declares(80), patient, Some(65)),
            (declares(80), json!({"startupProbe": {"tcpSocket": {"port": 80}}}), None),
            (declares(80), probes(81), None),
            (json!({}), probes(80), None),
            (through_proxy, declares(80), None),
            (udp, probes(80), None),
        ] {
            assert_eq!(wait([app.clone(), side.clone()], &json!({})), seconds, "{app} {side}");
        }
    }

    #[test]
    fn an_application_that_fails_of_itself_is_not_blamed_on_the_sidecar() {
        for changes in [
            // Its probe is meant for the application.
            json!({"side": {"ready": false}}),
            json!({"side": {"state": {"running": {"startedAt": "2026-01-01T00:00:50Z"}}}}),
            json!({"app": {"state": {"waiting": null, "running": {}}}}),
            json!({"app": {"lastState": {"terminated": {"exitCode": 0}}}}),
        ] {
            assert_eq!(wait([declares(80), probes(80)], &changes), None, "{changes}");
        }
    }
}
