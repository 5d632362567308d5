//! A node that holds the release's image and chart, and what tests do with one.

use std::fs;
use std::ops::{Deref, DerefMut};
use std::path::Path;

use serde_json::{Value, json};
use testkit::{Node, Output, wait_until};

use crate::support::{decode, images};
use crate::{manual, release};

pub(crate) const APP: &str = "example.test/busybox:1";
pub(crate) const LOGGER: &str = "example.test/busybox:2";

pub(crate) struct Cluster(Node);

impl Deref for Cluster {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.0
    }
}

impl DerefMut for Cluster {
    fn deref_mut(&mut self) -> &mut Node {
        &mut self.0
    }
}

impl Cluster {
    pub(crate) fn start() -> Self {
        Self::on(Node::start().unwrap())
    }

    pub(crate) fn on(node: Node) -> Self {
        node.load_image(&fs::read(release::file("pillion-image.tar")).unwrap()).unwrap();
        fs::copy(release::file(release::CHART), node.path(release::CHART)).unwrap();
        Self(node)
    }

    /// Runs shell commands that must succeed, in a folder that holds the chart.
    #[track_caller]
    pub(crate) fn shell(&self, script: &str) -> String {
        self.execute("sh", &["-ec", script], "").unwrap().text().unwrap()
    }

    /// Runs the manual's commands.
    #[track_caller]
    pub(crate) fn follow(&self, page: &str, heading: &str) -> String {
        self.shell(&manual::commands(page, heading))
    }

    /// Runs the release's own binary, with arguments that have single spaces between.
    pub(crate) fn pillion(&self, command: &str) -> Output {
        let (binary, args) = (release::file("pillion"), command.split(' ').collect::<Vec<_>>());
        self.execute("env", &[&[binary.to_str().unwrap()], &*args].concat(), "").unwrap()
    }

    /// Installs or upgrades the release `pillion` in the namespace `pillion`.
    #[track_caller]
    pub(crate) fn install(&self, values: &Value) {
        self.install_as("pillion", "pillion", values);
    }

    /// The sidecar `logger` is defined, unless `values` say otherwise.
    #[track_caller]
    pub(crate) fn install_as(&self, name: &str, namespace: &str, values: &Value) {
        let args = ["upgrade", "--install", name, release::CHART, "--namespace", namespace];
        // The schemas take seconds of CPU. The tests that follow the manual still check against them.
        let unchecked = "--disable-openapi-validation";
        let flags = ["--create-namespace", "--values=-", "--wait", "--timeout=3m", unchecked];
        let values = with_logger(values).to_string();
        self.execute("helm", &[&args[..], &flags].concat(), values).unwrap().text().unwrap();
    }

    /// A Deployment whose pods have the labels `app: shop` and `name: <name>`.
    pub(crate) fn add_deployment(&self, namespace: &str, name: &str, replicas: usize) {
        let labels = json!({"app": "shop", "name": name});
        let spec = json!({"terminationGracePeriodSeconds": 5, "containers": [{"name": "app", "image": APP}]});
        let template = json!({"metadata": {"labels": labels}, "spec": spec});
        let spec = json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template});
        let metadata = json!({"name": name, "namespace": namespace});
        self.apply(&json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})).unwrap();
    }

    pub(crate) fn add_namespace(&self, name: &str, metadata: &Value) {
        let mut namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        namespace["metadata"]["name"] = name.into();
        self.apply(&namespace).unwrap();
        let account = format!("serviceaccount default -n {name}");
        wait_until("the namespace's service account", || Ok(self.get(&account).is_ok())).unwrap();
    }

    /// The images that admission leaves a pod with, or why it is refused.
    pub(crate) fn admit(&self, pod: &Value) -> Result<Vec<String>, String> {
        let pod = self.admitted(pod).map_err(|error| error.to_string())?;
        Ok(images(&pod).into_iter().map(str::to_owned).collect())
    }

    /// The API server learns of a change to webhooks or namespaces a moment after it is stored.
    #[track_caller]
    pub(crate) fn wait_for_images(&self, pod: &Value, images: &[&str]) {
        let waited = wait_until("admission", || Ok(self.admit(pod).is_ok_and(|it| it == images)));
        assert!(waited.is_ok(), "wanted {images:?}, and got {:?}", self.admit(pod));
    }

    /// Waits until admission refuses a pod, and gives the message.
    #[track_caller]
    pub(crate) fn refusal(&self, pod: &Value) -> String {
        testkit::wait_for("a refusal", || Ok(self.admit(pod).err())).unwrap()
    }

    /// The names of Pillion's pods in a namespace, terminating ones included.
    pub(crate) fn replicas(&self, namespace: &str) -> Vec<String> {
        let pods =
            self.get(&format!("pods -n {namespace} -l app.kubernetes.io/name=pillion")).unwrap();
        let name = |pod: &Value| pod["metadata"]["name"].as_str().unwrap().to_owned();
        pods["items"].as_array().unwrap().iter().map(name).collect()
    }

    /// A key of a Secret in the namespace `pillion`, if both exist.
    pub(crate) fn secret(&self, name: &str, key: &str) -> Option<String> {
        decode(&self.get(&format!("secret {name} -n pillion")).ok()?["data"][key])
    }

    /// The `caBundle` of each entry of a webhook configuration.
    pub(crate) fn bundles(&self, name: &str) -> Vec<String> {
        let configuration = self.get(&format!("mutatingwebhookconfiguration {name}")).unwrap();
        let entries = configuration["webhooks"].as_array().unwrap().iter();
        entries.map(|it| decode(&it["clientConfig"]["caBundle"]).unwrap_or_default()).collect()
    }
}

pub(crate) fn with_logger(values: &Value) -> Value {
    let logger = json!({"containers": [{"name": "logger", "image": LOGGER}]});
    let mut all = json!({"sidecars": {"logger": logger}});
    json_patch::merge(&mut all, values);
    all
}

/// A pod that no scheduler places, so it costs the node nothing.
pub(crate) fn pod(namespace: &str, annotations: Value) -> Value {
    let mut pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"generateName": "shop-", "namespace": namespace},
        "spec": {"schedulerName": "nobody", "containers": [{"name": "app", "image": APP}]},
    });
    pod["metadata"]["annotations"] = annotations;
    pod
}

pub(crate) fn requesting(namespace: &str, request: &str) -> Value {
    pod(namespace, json!({"pillion.dev/request": request}))
}

pub(crate) fn unannotated(namespace: &str) -> Value {
    pod(namespace, Value::Null)
}

/// Volumes and mounts that lend a container the programs under `prefix`, and the C library that they need.
pub(crate) fn lend(prefix: &Path) -> (Vec<Value>, Vec<Value>) {
    let folders = [prefix, Path::new("/lib"), Path::new("/lib64")];
    let lent = |(index, path): (usize, &Path)| {
        let name = format!("host-{index}");
        let mount = json!({"name": name, "mountPath": path, "readOnly": true});
        (json!({"name": name, "hostPath": {"path": path}}), mount)
    };
    folders.into_iter().filter(|it| it.exists()).enumerate().map(lent).unzip()
}
