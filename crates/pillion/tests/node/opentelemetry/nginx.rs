//! The init containers for Nginx, on a real nginx's config.

use serde_json::json;
use testkit::wait_until;

use super::wait_for_crds;
use crate::cluster::*;
use crate::support::assert_holds;

const FOLDER: &str = "/etc/my \"web\" server's";
const MAIN_FILE: &str = "main; it's.conf";
const MAIN: &str = "pid /tmp/pid;
user root root;
events {}
http {
  access_log off;
  client_body_temp_path /tmp; proxy_temp_path /tmp; fastcgi_temp_path /tmp; uwsgi_temp_path /tmp; scgi_temp_path /tmp;
  include conf.d/*.conf;
}
";
const AGENT: &str = "/opt/opentelemetry-webserver/agent";
/// Prints what nginx says of the config, and then of the same without the module. A directive that
/// takes one argument stands in for each of the module's, so that nginx still checks the quoting.
const CHECK: &str = r#"
check() { nginx -t -e stderr -c "$1" 2>&1; }
cat "$1/$2" "$1"/conf.d/*
check "$1/$2"
cp -R "$1" /tmp/copy
sed -i /^load_module/d "/tmp/copy/$2"
sed -i 's/^NginxModule\([A-Za-z]*\)/add_header \1/' /tmp/copy/conf.d/*
check "/tmp/copy/$2"
"#;

#[test]
fn a_real_nginxs_config_is_edited_and_stays_as_it_is_without_a_module_for_its_version() {
    let cluster = Cluster::start();
    cluster.add_nginx_image("nginx").unwrap();
    cluster.install(&json!({"opentelemetry": {"enabled": true}, "replicas": 1}));
    wait_for_crds(&cluster);
    cluster.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}, "data": {"main": MAIN}})).unwrap();
    let run = |name: &str, module_for: &str| {
        let module = format!(
            "opt/opentelemetry/WebServerModule/Nginx/{module_for}/ngx_http_opentelemetry_module.so"
        );
        let template = "opt/opentelemetry/conf/opentelemetry_sdk_log4cxx.xml.template";
        cluster
            .add_image(
                name,
                &[(&module, b"no library"), (template, b"__agent_log_dir__/agent.log")],
            )
            .unwrap();
        let section = json!({"image": format!("example.test/busybox:{name}"), "configFile": format!("{FOLDER}/{MAIN_FILE}")});
        let spec =
            json!({"exporter": {"endpoint": "http://$(OTEL_NODE_IP):4317"}, "nginx": section});
        cluster.apply(&json!({"apiVersion": "opentelemetry.io/v1alpha1", "kind": "Instrumentation", "metadata": {"name": name}, "spec": spec})).unwrap();
        let asking = json!({"instrumentation.opentelemetry.io/inject-nginx": name, "resource.opentelemetry.io/service.name": "a \"b\"; c"});
        let script = format!("{CHECK}\ncat {AGENT}/conf/*.xml");
        let container = json!({
            "name": "web",
            "image": "example.test/busybox:nginx",
            "command": ["sh", "-c", script, "--", FOLDER, MAIN_FILE],
            "env": [{"name": "PATH", "value": "/bin:/"}],
            "volumeMounts": [{"name": "config", "mountPath": FOLDER}],
        });
        let volume = json!({"name": "config", "configMap": {"name": "web", "items": [{"key": "main", "path": MAIN_FILE}]}});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "annotations": asking}, "spec": {"restartPolicy": "Never", "containers": [container], "volumes": [volume]}});
        wait_until("the module", || {
            Ok(cluster.admitted(&pod)?["spec"]["initContainers"].is_array())
        })
        .unwrap();
        cluster.apply(&pod).unwrap();
        wait_until("its end", || {
            Ok(cluster.get(&format!("pod/{name}"))?["status"]["phase"] == "Succeeded")
        })
        .unwrap();
        cluster.run(&format!("logs {name} --all-containers")).unwrap()
    };

    let log = run("unfit", "0.1");
    let version =
        log.split("no module for nginx ").nth(1).and_then(|rest| rest.lines().next()).expect(&log);
    assert!(
        !log.contains("load_module") && log.matches("test is successful").count() == 2,
        "{log}"
    );

    let log = run("fit", version);
    let module =
        format!("{AGENT}/WebServerModule/Nginx/{version}/ngx_http_opentelemetry_module.so");
    let node = &cluster.get("pod/fit").unwrap()["status"]["hostIP"];
    for expected in [
        &format!("env OTEL_RESOURCE_ATTRIBUTES;\nload_module {module};\n{MAIN}"),
        &format!("NginxModuleOtelExporterEndpoint http://{}:4317;", node.as_str().unwrap()),
        "NginxModuleServiceInstanceId fit;",
        &format!("dlopen() \"{module}\" failed"),
        &format!("/tmp/copy/{MAIN_FILE} test is successful"),
        &format!("{AGENT}/logs/agent.log"),
    ] {
        assert_holds(&log, expected);
    }
}
