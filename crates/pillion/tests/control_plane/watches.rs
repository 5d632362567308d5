//! Definitions in ConfigMaps, and watches that fail.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use testkit::{Certificate, ControlPlane, Relay, Server, Signal, wait_until};

use crate::support::*;
use crate::{config_map, define, kubectl, serve};

const SERVING: &str = r#"pillion_definitions{state="serving"}"#;

fn wait_for_watches(server: &Server, up: u64) {
    for source in ["configmaps", "namespaces"] {
        let series = format!(r#"pillion_source_up{{source="{source}"}}"#);
        wait_until(&series, || Ok(server.metric(&series)? == Some(up))).unwrap();
    }
}

#[test]
fn config_maps_are_followed_through_adding_editing_breaking_and_deleting() {
    let cluster = ControlPlane::start().unwrap();
    let server = serve(&cluster.kubeconfig(), &[]);
    server.wait_until_ready().unwrap();

    define(&cluster, "a", "added");
    wait_for_image(&server, "a", Some("added"));
    define(&cluster, "a", "edited");
    wait_for_image(&server, "a", Some("edited"));

    let mut mixed =
        config_map("a", &json!({"key": "name: a\nenv: 1", "child": "name: b\ninherits: utf16"}));
    let text = format!("\u{FEFF}{}", definition("base", "from-powershell"));
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    mixed["binaryData"] = json!({"utf16": BASE64_STANDARD.encode(utf16)});
    cluster.apply(&mixed).unwrap();
    wait_for_image(&server, "b", Some("from-powershell"));
    assert_eq!(served_image(&server, "a").unwrap(), "edited");
    server.wait_for_log("ConfigMap default/a, key key:2:6: env must be a list").unwrap();

    define(&cluster, "logger", "override");
    wait_for_image(&server, "logger", Some("override"));
    let both =
        "logger.yaml: sidecar logger:latest is defined twice; the one in ConfigMap default/logger";
    server.wait_for_log(both).unwrap();
    kubectl(&cluster, "delete configmap logger");
    wait_for_image(&server, "logger", Some("example.test/logger:1"));

    kubectl(&cluster, "label configmap a app-");
    wait_for_image(&server, "a", None);
}

#[test]
fn what_a_lagging_watch_has_not_delivered_is_read_live() {
    let cluster = ControlPlane::start().unwrap();
    let relay = Relay::start(cluster.address()).unwrap();
    let server =
        serve(&cluster.kubeconfig(), &[&format!("--master-url=https://{}", relay.address)]);
    wait_for_watches(&server, 1);
    relay.stall();
    define(&cluster, "a", "live");
    kubectl(&cluster, "create namespace new");
    kubectl(&cluster, "annotate namespace new pillion.dev/request=a");

    let mut review = review(&pod(""));
    review["request"]["namespace"] = json!("new");
    // A live read may land on a stalled connection, or be too slow on a busy machine.
    wait_until("a live read", || {
        Ok(post(&server, &review).json()?["response"].get("patch").is_some())
    })
    .unwrap();
    wait_for_image(&server, "a", Some("live"));
    assert!(!server.process.log().contains(r#""loaded a sidecar","sidecar":"a:latest""#));
}

#[test]
fn a_watch_that_has_expired_starts_over() {
    let mut cluster = ControlPlane::start().unwrap();
    cluster.use_watch_cache().unwrap();
    let mut server = serve(&cluster.kubeconfig(), &["--v=3"]);
    // Frozen, the server sleeps through a restart and resumes at a version that is too old. Now
    // and then it notices the dead connection first, which is not the case that is wanted.
    wait_until("a watch to expire", || {
        define(&cluster, "doomed", "doomed");
        wait_until("the sidecar", || Ok(server.metric(SERVING)? == Some(8)))?;
        wait_for_watches(&server, 1);
        server.process.signal(Signal::STOP)?;
        cluster.kill_api_server();
        cluster.start_api_server()?;
        kubectl(&cluster, "delete configmap doomed");
        // The watch cache's history begins when the API server starts.
        cluster.kill_api_server();
        cluster.start_api_server()?;
        server.process.signal(Signal::CONT)?;
        wait_for_image(&server, "doomed", None);
        Ok(server.process.log().contains(r#""source":"configmaps","error":"410: "#))
    })
    .unwrap();
}

#[test]
fn serving_goes_on_while_the_api_server_is_down_and_catches_up_afterwards() {
    let mut cluster = ControlPlane::start().unwrap();
    define(&cluster, "a", "before");
    let server = serve(&cluster.kubeconfig(), &[]);
    wait_for_watches(&server, 1);
    server.wait_until_ready().unwrap();

    cluster.kill_api_server();
    wait_for_watches(&server, 0);
    assert_eq!(served_image(&server, "a").unwrap(), "before");
    // SidecarSets were off for want of their CRD, and do not become pending now.
    let is_unreachable = |line: &serde_json::Value| {
        line["source"] == "sidecarsets"
            && line["error"].as_str().is_some_and(|it| !it.contains("CRD"))
    };
    wait_until("that watch to fail too", || Ok(server.log().iter().any(is_unreachable))).unwrap();
    assert_eq!(server.lifecycle.get("/readyz").unwrap().status, 200);

    // One that starts now cannot know what is in ConfigMaps, and does not call it unknown.
    let newcomer = serve(&cluster.kubeconfig(), &[]);
    newcomer.wait_for_log("cannot reach the API server: ").unwrap();
    assert_eq!(newcomer.lifecycle.get("/readyz").unwrap().status, 503);
    assert_eq!(post(&newcomer, &review(&pod("a"))).status, 503);
    assert!(served_image(&newcomer, "logger").is_some());
    assert_holds(&post(&newcomer, &review(&pod(""))).body, "cannot read namespaces yet");

    cluster.start_api_server().unwrap();
    define(&cluster, "a", "after");
    newcomer.wait_until_ready().unwrap();
    for server in [&server, &newcomer] {
        wait_for_image(server, "a", Some("after"));
    }
}

#[test]
fn an_api_server_whose_certificate_is_its_own_ca_is_trusted_as_kubectl_trusts_it() {
    let cluster = ControlPlane::start().unwrap();
    define(&cluster, "a", "a");
    // The API server reloads its certificate, and the kubeconfig names the CA's file.
    Certificate::own_ca().unwrap().write_to(&cluster.path("")).unwrap();
    wait_until("the new certificate", || Ok(cluster.run("get --raw=/livez").is_ok())).unwrap();
    let server = serve(&cluster.kubeconfig(), &[]);
    server.wait_until_ready().unwrap();
    assert_eq!(served_image(&server, "a").unwrap(), "a");
}
