//! A real etcd, API server and controller manager, on loopback and without root, or in the
//! sandbox of a [`Node`](crate::Node).

use std::fs::{self, Permissions};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::api::Api;
use crate::binaries::Binaries;
use crate::port::Port;
use crate::sandbox::{self, Sandbox};
use crate::{Certificate, Client, Output, Process, Protocol, Server, wait_until};

/// A running control plane. Pods are stored, but nothing runs them.
pub struct ControlPlane {
    // Dropped in this order: the processes before their ports and their folder.
    controller_manager: Option<Process>,
    api_server: Option<Process>,
    etcd: Option<Process>,
    sandbox: Option<Sandbox>,
    ports: [Port; 3],
    api: Api,
    binaries: Binaries,
    feature_gates: String,
    api_server_variables: Vec<(String, String)>,
    home: TempDir,
    /// An old etcd keeps that cache current only by reports that take a tenth of a core.
    has_watch_cache: bool,
}

impl ControlPlane {
    /// Starts one, and waits until pods can be created in the namespace `default`.
    pub fn start() -> Result<Self> {
        Self::start_in(&Certificate::new()?, Binaries::obtain()?, |_| Ok(None))
    }

    /// `sandbox` is given the cluster's folder.
    pub(crate) fn start_in(
        certificate: &Certificate,
        binaries: Binaries,
        sandbox: impl FnOnce(&Path) -> Result<Option<Sandbox>>,
    ) -> Result<Self> {
        let home = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
        let sandbox = sandbox(home.path())?;
        let ports = [Port::reserve()?, Port::reserve()?, Port::reserve()?];
        // Other users of the machine can reach loopback, so the token must be unguessable.
        let token = BASE64_URL_SAFE_NO_PAD.encode(rcgen::KeyPair::generate()?.public_key_raw());
        let address = (Ipv4Addr::LOCALHOST, ports[0].number).into();
        let client =
            Client { address, ca: Some(certificate.ca.clone()), protocol: Protocol::Http1 };
        let mut this = Self {
            api: Api::new(client, token.clone(), sandbox.as_ref().map(Sandbox::network)),
            sandbox,
            controller_manager: None,
            api_server: None,
            etcd: None,
            ports,
            binaries,
            feature_gates: String::new(),
            api_server_variables: Vec::new(),
            home,
            has_watch_cache: false,
        };
        certificate.write_to(this.home.path())?;
        fs::write(this.path("tokens.csv"), format!("{token},admin,admin,system:masters\n"))?;
        this.write_kubeconfig("admin", &token)?;
        this.start_etcd()?;
        this.start_api_server()?;
        this.start_controller_manager()?;
        Ok(this)
    }

    fn start_etcd(&mut self) -> Result<()> {
        let [_, client, peer] =
            self.ports.each_ref().map(|it| format!("http://127.0.0.1:{}", it.number));
        let mut etcd = self.command(&self.binaries.etcd);
        etcd.args([
            "--data-dir=etcd",
            "--listen-client-urls",
            &client,
            "--listen-peer-urls",
            &peer,
        ]);
        etcd.args(["--advertise-client-urls", &client]);
        etcd.env("ETCD_UNSAFE_NO_FSYNC", "true");
        self.etcd = Some(Process::spawn(&mut etcd, &self.path("etcd.log"))?);
        Ok(())
    }

    /// Starts the API server, on the same port each time, and waits until it is ready.
    pub fn start_api_server(&mut self) -> Result<()> {
        let [own, etcd, _] = &self.ports;
        let mut server = self.command(&self.binaries.api_server);
        server.envs(self.api_server_variables.iter().cloned());
        server.arg(format!("--secure-port={}", own.number));
        server.arg(format!("--etcd-servers=http://127.0.0.1:{}", etcd.number));
        server.arg(format!("--feature-gates={}", self.feature_gates));
        if self.sandbox.is_some() {
            server.arg(format!("--advertise-address={}", sandbox::ADDRESS));
            // It then dials a webhook's pod and not its Service, as managed control planes do.
            server.arg("--enable-aggregator-routing");
            server.arg("--kubelet-preferred-address-types=InternalIP");
        } else {
            server.args(["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"]);
            // Endpoints may not hold a loopback address.
            server.arg("--endpoint-reconciler-type=none");
        }
        server
            .args(self.path("client-ca.crt").exists().then_some("--client-ca-file=client-ca.crt"));
        server.arg(format!("--watch-cache={}", self.has_watch_cache));
        server.args([
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            "--enable-priority-and-fairness=false",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=tls.crt",
            "--service-account-signing-key-file=tls.key",
        ]);
        self.api_server = Some(Process::spawn(&mut server, &self.path("api-server.log"))?);
        self.wait_for_path("/readyz")
    }

    /// Restarts the API server with its watch cache, as production clusters run it.
    pub fn use_watch_cache(&mut self) -> Result<()> {
        self.has_watch_cache = true;
        self.restart_api_server()
    }

    /// Kills the API server. What etcd holds stays.
    pub fn kill_api_server(&mut self) {
        self.api_server = None;
    }

    /// Restarts the API server with these feature gates on.
    pub fn enable_features(&mut self, gates: &[&str]) -> Result<()> {
        let gates: Vec<_> = gates.iter().map(|gate| format!("{gate}=true")).collect();
        self.feature_gates = gates.join(",");
        self.restart_api_server()
    }

    /// Restarts the API server, which then accepts the client certificates of this CA.
    pub fn trust_clients_of(&mut self, ca: &Path) -> Result<()> {
        fs::copy(ca, self.path("client-ca.crt"))?;
        self.restart_api_server()
    }

    /// Restarts the API server with these variables in its environment.
    pub fn set_api_server_variables(&mut self, variables: &[(&str, &str)]) -> Result<()> {
        let owned = variables.iter().map(|&(name, value)| (name.to_owned(), value.to_owned()));
        self.api_server_variables = owned.collect();
        self.restart_api_server()
    }

    fn restart_api_server(&mut self) -> Result<()> {
        self.kill_api_server();
        // In a sandbox it ends a moment after the process that was killed, and holds its port.
        wait_until("the API server to end", || {
            Ok(self.api.raw("/livez").is_err_and(|error| error.to_string().contains("refused")))
        })?;
        self.start_api_server()
    }

    /// Has etcd forget all history.
    pub fn compact_etcd(&self) -> Result<()> {
        let [_, etcd, _] = &self.ports;
        let etcdctl = |args: &[&str]| {
            let mut etcdctl = self.command(&self.binaries.etcd.with_file_name("etcdctl"));
            etcdctl.env("ETCDCTL_API", "3").arg(format!("--endpoints=127.0.0.1:{}", etcd.number));
            Output::of(etcdctl.args(args), b"")
        };
        let answer = etcdctl(&["get", "any", "--write-out=json"])?.json()?;
        let revision = answer.pointer("/header/revision").context("etcd names no revision")?;
        etcdctl(&["compact", &revision.to_string()])?.text().map(drop)
    }

    fn start_controller_manager(&mut self) -> Result<()> {
        let mut manager = self.command(&self.binaries.controller_manager);
        manager.args(["--kubeconfig=admin.kubeconfig", "--leader-elect=false", "--secure-port=0"]);
        manager.args(["--root-ca-file=ca.crt", "--service-account-private-key-file=tls.key"]);
        manager.args(["--kube-api-qps=500", "--kube-api-burst=1000"]);
        // It creates this folder, and the default is under /usr.
        manager.arg("--flex-volume-plugin-dir=flex-volumes");
        self.controller_manager = Some(Process::spawn(&mut manager, &self.path("manager.log"))?);
        for namespace in ["default", "kube-system", "kube-public"] {
            self.wait_for_path(&format!("/api/v1/namespaces/{namespace}/serviceaccounts/default"))?;
        }
        Ok(())
    }

    fn wait_for_path(&mut self, path: &str) -> Result<()> {
        let mut complaint = None;
        let waited = wait_until(path, || {
            let processes = [&mut self.etcd, &mut self.api_server, &mut self.controller_manager];
            processes.into_iter().flatten().try_for_each(Process::ensure_running)?;
            complaint = self.api.raw(path).err();
            Ok(complaint.is_none())
        });
        waited.with_context(|| format!("{path} last gave {complaint:?}"))
    }

    /// Runs kubectl as the cluster's administrator, with `input` on its standard input.
    pub fn kubectl(&self, args: &[&str], input: impl AsRef<[u8]>) -> Result<Output> {
        let mut kubectl = self.command(&self.binaries.kubectl);
        kubectl.arg("--kubeconfig=admin.kubeconfig").args(args);
        Output::of(&mut kubectl, input.as_ref())
    }

    /// Runs a kubectl command that must succeed, given as words with single spaces between.
    pub fn run(&self, command: &str) -> Result<String> {
        let output = self.kubectl(&command.split(' ').collect::<Vec<_>>(), "")?;
        output.text().with_context(|| format!("kubectl {command}"))
    }

    /// What `kubectl get` would give for one object or for kinds, such as `pods -n shop -l app=a`.
    pub fn get(&self, what: &str) -> Result<Value> {
        self.api.get(what).with_context(|| format!("get {what}"))
    }

    /// Waits until a CRD is established. `kubectl wait` fails on one whose conditions are still null.
    pub fn wait_for_crd(&self, name: &str) -> Result<()> {
        wait_until("the CRD", || {
            Ok(has_condition(&self.get(&format!("crd/{name}"))?, "Established"))
        })
    }

    /// Creates or updates an object.
    pub fn apply(&self, object: &Value) -> Result<()> {
        self.api.apply(object)
    }

    /// Creates an object, and gives what was stored.
    pub fn create(&self, object: &Value) -> Result<Value> {
        self.api.create(object, "")
    }

    /// What admission makes of an object. Nothing is stored.
    pub fn admitted(&self, object: &Value) -> Result<Value> {
        self.api.create(object, "dryRun=All")
    }

    /// The same through kubectl, which also prints the warnings.
    pub fn dry_run(&self, pod: &Value) -> Result<Output> {
        let args =
            ["create", "--dry-run=server", "--validate=false", "--output=json", "--filename=-"];
        self.kubectl(&args, pod.to_string())
    }

    /// Points a fail-closed webhook for new pods at `server`, and waits until it is called.
    pub fn register(&self, server: &Server, review_version: &str) -> Result<()> {
        let ca = server.webhook.ca.as_deref().context("the API server only calls TLS webhooks")?;
        self.apply(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": "pillion"},
            "webhooks": [{
                "name": "inject.pillion.dev",
                "admissionReviewVersions": [review_version],
                "sideEffects": "None",
                "reinvocationPolicy": "IfNeeded",
                "rules": [{
                    "operations": ["CREATE"],
                    "apiGroups": [""],
                    "apiVersions": ["v1"],
                    "resources": ["pods"],
                }],
                "clientConfig": {
                    "url": format!("https://{}/mutate", server.webhook.address),
                    "caBundle": BASE64_STANDARD.encode(ca),
                },
            }],
        }))?;
        let probe = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "registration-probe"},
            "spec": {"containers": [{"name": "app", "image": "example.test/app:1"}]},
        });
        wait_until("the API server to call the webhook", || {
            Ok(self.admitted(&probe).is_ok() && server.process.log().contains("registration-probe"))
        })
    }

    /// Where the API server listens.
    pub fn address(&self) -> SocketAddr {
        self.api.client.address
    }

    /// A client for the API server, and the administrator's token.
    pub fn client(&self) -> (Client, String) {
        (self.api.client.clone(), self.api.token.clone())
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.path("admin.kubeconfig")
    }

    /// Creates a service account in `default`, with no permissions, and gives its kubeconfig.
    pub fn service_account(&self, name: &str) -> Result<PathBuf> {
        self.kubectl(&["create", "serviceaccount", name], "")?.text()?;
        let token = self.kubectl(&["create", "token", name], "")?.text()?;
        self.write_kubeconfig(name, token.trim())
    }

    fn write_kubeconfig(&self, user: &str, token: &str) -> Result<PathBuf> {
        let server = format!("https://{}", self.address());
        let cluster = json!({"server": server, "certificate-authority": self.path("ca.crt")});
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
            "current-context": "test",
        });
        let path = self.path(&format!("{user}.kubeconfig"));
        fs::write(&path, kubeconfig.to_string())?;
        Ok(path)
    }

    /// A path in the folder that its programs run in.
    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// With no variables of the user's, nothing can lead a program to another cluster.
    pub(crate) fn command(&self, program: &Path) -> Command {
        let mut command = match &self.sandbox {
            Some(sandbox) => sandbox.command(program),
            None => Command::new(program),
        };
        command.env_clear().env("HOME", self.home.path()).current_dir(self.home.path());
        // Go's programs spend much of their CPU on collecting garbage, and on threads that spin.
        command.envs([("GOGC", "400"), ("GOMAXPROCS", "1")]);
        command
    }
}

pub(crate) fn has_condition(object: &Value, kind: &str) -> bool {
    let conditions = object.pointer("/status/conditions").and_then(Value::as_array);
    conditions.into_iter().flatten().any(|it| it["type"] == kind && it["status"] == "True")
}
