//! `pillion status` and `pillion explain`, on the faults that users of other injectors reported.

use serde_json::{Value, json};
use testkit::{ControlPlane, wait_until};

use crate::support::*;
use crate::{add_namespace, config_map, define, install, kubectl};

pub(crate) fn ask(cluster: &ControlPlane, command: &str, input: &str) -> (i32, String) {
    let kubeconfig = format!("--kubeconfig={}", cluster.kubeconfig().display());
    let (code, output) =
        pillion(&[&*command.split(' ').collect::<Vec<_>>(), &[&kubeconfig]].concat(), input);
    (code, output.stdout + &output.stderr)
}

#[track_caller]
fn assert_explains(cluster: &ControlPlane, manifest: &Value, code: i32, parts: &[&str]) {
    let answer = ask(cluster, "explain -f -", &manifest.to_string());
    for part in parts {
        assert_holds(&answer.1, part);
    }
    assert_eq!(answer.0, code, "{}", answer.1);
}

fn named(name: &str, request: &str) -> Value {
    let mut pod = pod(request);
    pod["metadata"]["name"] = name.into();
    pod
}

/// The sidecar's validity, and its counts from current to blocked.
fn row(cluster: &ControlPlane, name: &str) -> Value {
    let report: Value = serde_json::from_str(&ask(cluster, "status -o json", "").1).unwrap();
    let row = report["sidecars"].as_array().unwrap().iter().find(|it| it["name"] == name);
    ["validity", "current", "stale", "missed", "blocked"]
        .iter()
        .map(|it| row.map(|row| row[it].clone()))
        .collect()
}

#[track_caller]
fn wait_for_row(cluster: &ControlPlane, name: &str, expected: &Value) {
    assert!(
        wait_until(name, || Ok(row(cluster, name) == *expected)).is_ok(),
        "{}",
        row(cluster, name)
    );
}

#[test]
fn pods_from_an_outage_from_before_their_definition_and_from_before_an_edit_are_listed() {
    let cluster = ControlPlane::start().unwrap();
    let (code, said) = ask(&cluster, "status", "");
    assert!(
        code == 2
            && said.contains("no MutatingWebhookConfiguration of this cluster leads to Pillion"),
        "{said}"
    );
    cluster.apply(&deployment("during-outage", &pod("logger"), 1)).unwrap();
    wait_until("its pod", || Ok(!kubectl(&cluster, "get pods -o name").is_empty())).unwrap();
    let server = install(&cluster, &cluster.kubeconfig(), &["--on-unknown-request=Warn"]);
    wait_until("the Event", || {
        Ok(kubectl(&cluster, "describe deployment").contains("a pod lacks sidecar logger:latest"))
    })
    .unwrap();
    assert_eq!(row(&cluster, "logger:latest"), json!(["valid", 0, 0, 1, 0]));
    let (code, said) = ask(&cluster, "explain deployment/during-outage", "");
    assert!(
        code == 1 && said.contains("logger:latest is missed in 1 pod: it was created before"),
        "{said}"
    );
    assert_holds(
        &ask(&cluster, "status -o json", "").1,
        r#""workload": "Deployment/during-outage""#,
    );
    assert_holds(
        &ask(&cluster, "explain absent", "").1,
        "there is no Pod absent in namespace default",
    );

    cluster.apply(&named("early", "late")).unwrap();
    assert_eq!(row(&cluster, "late:latest"), json!(["undefined", 0, 0, 1, 0]));
    // The advice on the pod is older than this definition.
    define(&cluster, "lately", "lately:1");
    wait_for_row(&cluster, "lately:latest", &json!(["valid", 0, 0, 0, 0]));
    let said = ask(&cluster, "explain early", "").1;
    assert_eq!(said.matches("unknown sidecar").count(), 1, "{said}");
    define(&cluster, "late", "late:1");
    cluster.apply(&named("old", "late")).unwrap();
    wait_for_row(&cluster, "late:latest", &json!(["valid", 1, 0, 1, 0]));
    define(&cluster, "late", "late:2");
    wait_for_row(&cluster, "late:latest", &json!(["valid", 0, 1, 1, 0]));
    cluster.apply(&config_map("late", &json!({"key": "name: late\ncontainers: 1"}))).unwrap();
    wait_for_row(&cluster, "late:latest", &json!(["outdated", 0, 1, 1, 0]));
    for state in ["stale", "missed"] {
        let series = format!(r#"pillion_pods{{sidecar="late:latest",state="{state}"}}"#);
        wait_until(&series, || Ok(server.metric(&series)? == Some(1))).unwrap();
    }

    let (code, said) = ask(&cluster, "status", "");
    assert_eq!(code, 1);
    for part in [
        "ConfigMap default/late, key key:2:13: containers must be a list",
        "default/early: it was created before",
        "default/old: it has revision",
        "does not watch secrets,",
    ] {
        assert_holds(&said, part);
    }
    let (code, said) = ask(&cluster, "explain early", "");
    assert_eq!(code, 1);
    for part in [
        "late:latest: missed",
        "if new   it would get the sidecar",
        "containers: late (late:2)",
        "admits a new pod, with the containers app, late",
    ] {
        assert_holds(&said, part);
    }
    assert_eq!(ask(&cluster, "explain pod/old", "").0, 0);

    // The definition moves on, and the pod still waits for what it was given.
    let waiting =
        "name: late\ncontainers: [{name: late, image: a, envFrom: [{configMapRef: {name: gone}}]}]";
    cluster.apply(&config_map("late", &json!({"key": waiting}))).unwrap();
    wait_for_row(&cluster, "late:latest", &json!(["valid", 0, 1, 1, 0]));
    cluster.apply(&named("waiting", "late")).unwrap();
    define(&cluster, "late", "late:1");
    wait_for_row(&cluster, "late:latest", &json!(["valid", 1, 0, 1, 1]));
    let (code, said) = ask(&cluster, "explain waiting", "");
    assert!(code == 1 && said.contains(r#"container "late" waits for ConfigMap "gone""#), "{said}");
    let series = ["current", "blocked"]
        .map(|it| format!(r#"pillion_pods{{sidecar="late:latest",state="{it}"}}"#));
    wait_until("the counts", || Ok(series.iter().all(|it| server.metric(it).unwrap() == Some(1))))
        .unwrap();

    kubectl(&cluster, "delete pod early waiting");
    kubectl(&cluster, "delete pods -l app=during-outage");
    wait_for_row(&cluster, "logger:latest", &json!(["valid", 1, 0, 0, 0]));
    wait_until("a clean status", || Ok(ask(&cluster, "status", "").0 == 0)).unwrap();

    drop(server);
    let (code, said) = ask(&cluster, "status", "");
    assert!(code == 2 && said.contains("cannot ask the webhook pillion"), "{said}");
}

#[test]
fn explain_finds_why_a_pod_gets_no_working_sidecar() {
    let cluster = ControlPlane::start().unwrap();
    add_namespace(&cluster, "shop", &json!({}));
    let mut beside = config_map("beside", &json!({"key": definition("beside", "a")}));
    beside["metadata"]["namespace"] = json!("shop");
    cluster.apply(&beside).unwrap();
    let selecting = sidecar_set("mesh", "mesh", &json!({})).to_string();
    cluster
        .apply(&config_map("a", &json!({"twice": definition("twice", "first"), "mesh": selecting})))
        .unwrap();
    cluster.apply(&config_map("b", &json!({"twice": definition("twice", "second")}))).unwrap();
    let _server = install(&cluster, &cluster.kubeconfig(), &["--annotation-namespace=pillion.dev"]);

    assert_explains(
        &cluster,
        &pod("twice"),
        0,
        &[
            "twice:latest: a new pod gets it",
            "from     ConfigMap default/b, key twice",
            "mesh:latest: its selector wants app=shop, and that label is absent",
            "logger:v2: it is not requested",
        ],
    );
    assert_holds(
        &ask(&cluster, "status", "").1,
        "ConfigMap default/a, key twice: sidecar twice:latest is defined twice; the one in ConfigMap default/b, key twice wins",
    );
    assert_explains(
        &cluster,
        &pod("beside"),
        1,
        &[
            "unknown sidecar \"beside\"; the 9 defined include",
            "Pillion reads the ConfigMaps labelled app=sidecars in namespace default, and no other",
        ],
    );
    assert_explains(
        &cluster,
        &pod("secrets-init"),
        1,
        &[
            r#"ConfigMap "agent-init-config" for its volume "agent-config": MISSING"#,
            r#"Secret "agent-sa-token" for its volume "agent-auth": MISSING"#,
        ],
    );
    let mut older_prefix = pod("");
    older_prefix["metadata"]["annotations"] = json!({"injector.tumblr.com/request": "logger"});
    assert_explains(
        &cluster,
        &older_prefix,
        1,
        &["Pillion adds nothing", "has no effect; did you mean pillion.dev/request?"],
    );
    cluster.service_account("app").unwrap();
    let mut own_account = pod("logger:v3");
    own_account["spec"]["serviceAccountName"] = json!("app");
    assert_explains(
        &cluster,
        &own_account,
        1,
        &[r#"asks for service account "agent", but the pod keeps "app""#],
    );
    assert_explains(
        &cluster,
        &pod("logger:v3"),
        1,
        &[r#"refused: a new pod is refused: sidecar logger:v3 needs ServiceAccount "agent""#],
    );

    explains_a_request_on_the_workload(&cluster);
    explains_a_webhook_that_is_not_called(&cluster);
}

fn explains_a_request_on_the_workload(cluster: &ControlPlane) {
    let mut misplaced =
        deployment("misplaced", &json!({"metadata": {}, "spec": pod("")["spec"]}), 1);
    misplaced["metadata"]["annotations"] = json!({"pillion.dev/request": "logger"});
    cluster.apply(&misplaced).unwrap();
    let name = testkit::wait_for("its pod", || {
        Ok(kubectl(cluster, "get pods -o name").lines().next().map(str::to_owned))
    })
    .unwrap();
    assert_holds(
        &ask(cluster, &format!("explain {name}"), "").1,
        "pillion.dev/request has no effect on Deployment misplaced; move it",
    );
    assert_holds(
        &ask(cluster, "explain deploy/misplaced", "").1,
        "has no effect on the workload itself; move it",
    );
}

fn explains_a_webhook_that_is_not_called(cluster: &ControlPlane) {
    let patch = json!([
        {"op": "add", "path": "/webhooks/0/failurePolicy", "value": "Ignore"},
        {"op": "add", "path": "/webhooks/0/objectSelector", "value": {"matchLabels": {"some": "other"}}},
    ]);
    kubectl(cluster, &format!("patch mutatingwebhookconfiguration pillion --type=json -p {patch}"));
    wait_until("the change", || Ok(images(&cluster.admitted(&pod("logger"))?).len() == 1)).unwrap();
    assert_explains(
        cluster,
        &pod("logger"),
        1,
        &[
            "logger:latest: a new pod gets it",
            "the API server's pod lacks logger, which Pillion would add",
        ],
    );
    let answer: Value =
        serde_json::from_str(&ask(cluster, "explain -o json -f -", &pod("logger").to_string()).1)
            .unwrap();
    assert_eq!(
        answer[0]["dryRun"],
        json!({"result": "admitted", "containers": ["app"], "lost": ["logger"]})
    );
    assert!(!answer.to_string().contains("/var/log/app/"), "an env value is in {answer}");
}
