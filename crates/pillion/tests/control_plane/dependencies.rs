//! Preflight against a real API server's objects, and against its Pod Security admission.

use serde_json::{Value, json};
use testkit::{ControlPlane, Relay, wait_until};

use crate::support::*;
use crate::{add_namespace, config_map, install, kubectl};

fn define_all(cluster: &ControlPlane, definitions: &[Value]) {
    let data: Value =
        definitions.iter().map(|it| (it["name"].as_str().unwrap(), it.to_string())).collect();
    cluster.apply(&config_map("definitions", &data)).unwrap();
}

fn needing(name: &str, policy: &str, source: &Value) -> Value {
    json!({"name": name, "onMissingDependency": policy, "containers": [{"name": name, "image": name, "envFrom": [source]}]})
}

fn providing(mut definition: Value, name: &str) -> Value {
    definition["provides"] = json!({"configMaps": [{"name": name, "copyFrom": "absent"}]});
    definition
}

#[test]
fn each_kind_is_noticed_and_secrets_only_when_that_is_switched_on() {
    let cluster = ControlPlane::start().unwrap();
    let claim = json!([{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]);
    define_all(
        &cluster,
        &[
            needing("map", "Deny", &json!({"configMapRef": {"name": "settings"}})),
            needing("secret", "Deny", &json!({"secretRef": {"name": "token"}})),
            json!({"name": "claim", "onMissingDependency": "Deny", "volumes": claim}),
            json!({"name": "account", "serviceAccountName": "vault"}),
            providing(
                needing("giver", "Skip", &json!({"configMapRef": {"name": "other"}})),
                "settings",
            ),
            providing(needing("typo", "Deny", &json!({"configMapRef": {"name": "copy"}})), "copy"),
        ],
    );
    let answer = |request| cluster.dry_run(&pod(request)).unwrap();
    let server = install(&cluster, &cluster.kubeconfig(), &[]);
    assert_eq!(answer("secret").stderr, "");
    assert_holds(&answer("giver,map").stderr, "denied the request: sidecar map:latest needs");
    assert_holds(&answer("typo").stderr, "Warning: sidecar typo:latest needs");
    assert_holds(&answer("typo").stderr, "what its copyFrom names is not in Pillion's namespace");
    drop(server);

    let server = install(&cluster, &cluster.kubeconfig(), &["--watch-secrets=on", "--v=9"]);
    let storage =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1"}}});
    for (request, kind, name, rest) in [
        ("map", "ConfigMap", "settings", json!({})),
        ("secret", "Secret", "token", json!({"stringData": {"a": "hunter2"}})),
        ("claim", "PersistentVolumeClaim", "data", json!({"spec": storage})),
        ("account", "ServiceAccount", "vault", json!({})),
    ] {
        let refusal = answer(request).stderr;
        assert_holds(
            &refusal,
            &format!("denied the request: sidecar {request}:latest needs {kind} {name:?}"),
        );
        assert_holds(&refusal, r#"but namespace "default" has none; create it there"#);
        let mut object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}});
        json_patch::merge(&mut object, &rest);
        cluster.kubectl(&["apply", "-f-"], object.to_string()).unwrap().text().unwrap();
        assert_eq!(answer(request).stderr, "");
    }
    assert!(!server.process.log().contains("hunter2"));
    let findings =
        r#"pillion_preflight_findings_total{finding="missing_configmap",sidecar="map:latest"}"#;
    assert_eq!(server.metric(findings).unwrap(), None, "a dry run was counted");
}

#[test]
fn an_object_that_the_watch_has_not_shown_yet_refuses_no_pod() {
    let cluster = ControlPlane::start().unwrap();
    define_all(&cluster, &[needing("map", "Deny", &json!({"configMapRef": {"name": "settings"}}))]);
    let relay = Relay::start(cluster.address()).unwrap();
    let server = install(
        &cluster,
        &cluster.kubeconfig(),
        &[&format!("--master-url=https://{}", relay.address)],
    );
    wait_until("the watch", || {
        Ok(server.metric(r#"pillion_source_up{source="configmap-names"}"#)? == Some(1))
    })
    .unwrap();
    relay.stall();
    kubectl(&cluster, "create configmap settings");
    // A read on a connection that hangs leaves a doubt, which only warns. One on a new one clears it.
    wait_until("a pod with no warning", || {
        let answer = cluster.dry_run(&pod("map"))?;
        assert!(answer.succeeded(), "{}", answer.stderr);
        Ok(answer.stderr.is_empty())
    })
    .unwrap();
}

#[test]
fn a_warning_reaches_the_pod_its_workloads_and_the_metrics_once() {
    let cluster = ControlPlane::start().unwrap();
    define_all(&cluster, &[needing("map", "Warn", &json!({"configMapRef": {"name": "settings"}}))]);
    let server = install(&cluster, &cluster.kubeconfig(), &[]);
    cluster.apply(&deployment("shop", &pod("map"), 3)).unwrap();
    let told = || {
        let events = cluster.get("events --field-selector reason=SidecarWarning").unwrap();
        let events = events["items"].as_array().unwrap().iter();
        let mut kinds: Vec<_> = events
            .inspect(|it| {
                assert_holds(it["message"].as_str().unwrap(), r#"needs ConfigMap "settings""#);
            })
            .map(|it| it["involvedObject"]["kind"].as_str().unwrap().to_owned())
            .collect();
        kinds.sort();
        kinds
    };
    let expected = ["Deployment", "Pod", "Pod", "Pod", "ReplicaSet"];
    wait_until("the Events", || Ok(told() == expected)).unwrap();
    assert_holds(&kubectl(&cluster, "describe deployment shop"), "SidecarWarning");
    let findings =
        r#"pillion_preflight_findings_total{finding="missing_configmap",sidecar="map:latest"}"#;
    assert_eq!(
        [findings, "pillion_warned_pods_total"].map(|it| server.metric(it).unwrap()),
        [Some(3); 2]
    );

    // Events are written in order, so once the new pod has its own, no repeat is still to come.
    drop(server);
    let server = install(&cluster, &cluster.kubeconfig(), &[]);
    let blocked = r#"pillion_pods{sidecar="map:latest",state="blocked"}"#;
    wait_until("the count", || Ok(server.metric(blocked)? == Some(3))).unwrap();
    cluster.apply(&pod("map")).unwrap();
    wait_until("the new pod's Event", || {
        Ok(kubectl(&cluster, "events --for=pod/shop").contains("SidecarWarning"))
    })
    .unwrap();
    assert_eq!(told().len(), expected.len() + 1);
    kubectl(&cluster, "create configmap settings");
    wait_until("the count to fall", || Ok(server.metric(blocked)? == Some(0))).unwrap();
}

/// Each is a compliant sidecar with one change.
fn security_cases() -> Vec<Value> {
    let context = |fields: Value| json!({"securityContext": fields});
    let in_container = [
        json!({}),
        json!({"securityContext": null}),
        context(json!({"allowPrivilegeEscalation": null})),
        context(json!({"allowPrivilegeEscalation": true, "privileged": true})),
        context(json!({"capabilities": {"drop": ["NET_RAW"]}})),
        context(json!({"capabilities": {"add": ["NET_BIND_SERVICE"]}})),
        context(json!({"capabilities": {"add": ["CHOWN"]}})),
        context(json!({"capabilities": {"add": ["NET_ADMIN"]}})),
        context(json!({"runAsNonRoot": null})),
        context(json!({"runAsNonRoot": false})),
        context(json!({"runAsUser": 0})),
        context(json!({"runAsUser": 1})),
        context(json!({"seccompProfile": null})),
        context(json!({"seccompProfile": {"type": "Unconfined"}})),
        context(json!({"seccompProfile": {"type": "Localhost", "localhostProfile": "a"}})),
        context(json!({"appArmorProfile": {"type": "Unconfined"}})),
        context(json!({"seLinuxOptions": {"type": "spc_t"}})),
        context(json!({"seLinuxOptions": {"user": "root"}})),
        context(json!({"seLinuxOptions": {"type": "container_init_t", "level": "s0"}})),
        json!({"ports": [{"containerPort": 80, "hostPort": 80}]}),
        json!({"ports": [{"containerPort": 80}]}),
    ];
    let in_pod = [
        json!({"hostNetwork": true}),
        json!({"hostPID": true}),
        json!({"volumes": [{"name": "v", "hostPath": {"path": "/v"}}]}),
        json!({"volumes": [{"name": "v", "nfs": {"server": "a", "path": "/v"}}]}),
        json!({"volumes": [{"name": "v", "emptyDir": {}}, {"name": "w", "downwardAPI": {}}]}),
    ];
    let changed = |change: &Value| {
        let mut container =
            json!({"name": "side", "image": "side", "securityContext": compliant()});
        json_patch::merge(&mut container, change);
        json!({"containers": [container]})
    };
    let cases = (0..).zip(in_container.iter().map(changed).chain(in_pod));
    let named = |(number, mut case): (u8, Value)| {
        case["name"] = format!("case-{number}").into();
        case
    };
    cases.map(named).collect()
}

fn compliant() -> Value {
    json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}})
}

#[test]
fn it_warns_of_pod_security_exactly_when_the_api_server_refuses() {
    let (cluster, cases) = (ControlPlane::start().unwrap(), security_cases());
    define_all(&cluster, &cases);
    let enforce = "pod-security.kubernetes.io/enforce";
    add_namespace(&cluster, "baseline", &json!({enforce: "baseline"}));
    add_namespace(&cluster, "restricted", &json!({enforce: "restricted"}));
    add_namespace(
        &cluster,
        "pinned",
        &json!({enforce: "restricted", format!("{enforce}-version"): "v1.18"}),
    );
    let _server = install(&cluster, &cluster.kubeconfig(), &[]);
    let inherited = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    for (namespace, context, refusals) in [
        ("baseline", json!({}), 10),
        ("restricted", json!({}), 19),
        ("restricted", inherited, 17),
        ("pinned", json!({}), 14),
    ] {
        let pods = cases.iter().map(|case| {
            let mut pod = pod(case["name"].as_str().unwrap());
            json_patch::merge(&mut pod, &json!({"metadata": {"name": case["name"], "namespace": namespace}, "spec": {"securityContext": context}}));
            pod["spec"]["containers"][0]["securityContext"] = compliant();
            pod
        });
        let list = json!({"apiVersion": "v1", "kind": "List", "items": pods.collect::<Value>()});
        let said = cluster.dry_run(&list).unwrap().stderr;
        let those = |sentence: &dyn Fn(&str) -> String| -> Vec<_> {
            cases
                .iter()
                .filter(|it| said.contains(&sentence(it["name"].as_str().unwrap())))
                .collect()
        };
        let refused = those(&|name| format!("pods {name:?} is forbidden: violates PodSecurity"));
        let warned =
            those(&|name| format!("Warning: sidecar {name}:latest breaks the Pod Security level"));
        assert_eq!((&warned, refused.len()), (&refused, refusals), "{namespace}: {said}");
    }
    let mut bare = pod("case-1");
    bare["metadata"]["namespace"] = json!("restricted");
    let said = cluster.dry_run(&bare).unwrap().stderr;
    assert_holds(
        &said,
        r#"of namespace "restricted": container "side" must set allowPrivilegeEscalation: false, drop ALL capabilities, set runAsNonRoot: true, set seccompProfile.type: RuntimeDefault"#,
    );
}
