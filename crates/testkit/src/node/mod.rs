//! A cluster of one node, with a real kubelet and containerd, whose pods run.
//!
//! It has no DNS and can pull nothing. It holds the images `example.test/busybox:1`, `:2` and `:3`,
//! whose containers wait until they are stopped.

mod busybox;
mod cgroups;
mod config;
mod nginx;

use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::Result;

use self::cgroups::Cgroups;
use crate::binaries::NodeBinaries;
use crate::control_plane::has_condition;
use crate::sandbox::{self, Sandbox};
use crate::{Certificate, ControlPlane, Output, Process, wait_until};

/// A running cluster. It can be used as its [`ControlPlane`].
pub struct Node {
    // Dropped in this order: a cgroup can be removed only once its processes have ended.
    daemons: Vec<Process>,
    control_plane: ControlPlane,
    cgroups: Cgroups,
    binaries: NodeBinaries,
}

impl Deref for Node {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.control_plane
    }
}

impl DerefMut for Node {
    fn deref_mut(&mut self) -> &mut ControlPlane {
        &mut self.control_plane
    }
}

impl Node {
    /// The kubelet's folder of static pods, within the node's own.
    pub const STATIC_PODS: &str = config::STATIC_PODS;

    /// Starts one, and waits until it takes pods.
    pub fn start() -> Result<Self> {
        Self::start_with(Cgroups::default())
    }

    /// The same with a cgroup for each pod, without which a resize crashes the kubelet. `None` on a
    /// machine that cannot give it those.
    pub fn start_with_pod_cgroups() -> Result<Option<Self>> {
        Cgroups::with_root()?.map(Self::start_with).transpose()
    }

    fn start_with(cgroups: Cgroups) -> Result<Self> {
        let binaries = NodeBinaries::obtain()?;
        let certificate = Certificate::for_names(&["127.0.0.1", sandbox::ADDRESS, "10.96.0.1"])?;
        let sandbox = |home: &Path| Sandbox::start(home).map(Some);
        let control_plane =
            ControlPlane::start_in(&certificate, binaries.control_plane()?, sandbox)?;
        let mut this = Self { daemons: Vec::new(), control_plane, cgroups, binaries };
        config::write(
            &this.path(""),
            &this.binaries.network_plugins(),
            this.cgroups.root.as_deref(),
        )?;

        this.start_daemon("containerd", &["--config=containerd.toml"])?;
        this.wait_until_succeeds("ctr", &["version"])?;
        for image in busybox::images(&this.binaries.program("busybox")?)? {
            this.load_image(&image)?;
        }
        let kubeconfig = &format!("--kubeconfig={}", this.kubeconfig().display());
        this.start_daemon(
            "kube-scheduler",
            &[kubeconfig, "--leader-elect=false", "--secure-port=0"],
        )?;
        let address = &format!("--node-ip={}", sandbox::ADDRESS);
        this.start_daemon("kubelet", &[kubeconfig, "--config=kubelet.json", address])?;
        let pods = &format!("--cluster-cidr={}", config::POD_RANGE);
        // The last two keep it from changing the machine's own settings.
        let proxy = ["--proxy-mode=nftables", "--conntrack-max-per-core=0", "--oom-score-adj=0"];
        this.start_daemon("kube-proxy", &[&[&**kubeconfig, pods], &proxy[..]].concat())?;
        wait_until("the node to be ready", || {
            this.ensure_running()?;
            Ok(this.get("node node-1").is_ok_and(|node| has_condition(&node, "Ready")))
        })?;
        Ok(this)
    }

    /// Runs a program on the node, such as `helm` or `nft`, as the cluster's administrator.
    pub fn execute(&self, program: &str, args: &[&str], input: impl AsRef<[u8]>) -> Result<Output> {
        Output::of(self.command(program)?.args(args), input.as_ref())
    }

    /// Makes an image archive's image available to pods.
    pub fn load_image(&self, archive: &[u8]) -> Result<()> {
        self.execute("ctr", &["images", "import", "-"], archive)?.text().map(drop)
    }

    /// Adds `example.test/busybox:<tag>`, with more programs. `/version` holds the tag.
    pub fn add_image(&self, tag: &str, programs: &[(&str, &[u8])]) -> Result<()> {
        self.load_image(&busybox::image(
            &self.binaries.program("busybox")?,
            (busybox::REPOSITORY, tag),
            programs,
        )?)
    }

    /// Adds an image under one of Docker Hub's names, such as `nginx:1.27`, so that examples run as
    /// they are written. It holds busybox, and for that name conda-forge's nginx.
    pub fn add_library_image(&self, name: &str, tag: &str) -> Result<()> {
        let files = if name == "nginx" { nginx::files()? } else { Vec::new() };
        let programs = files
            .iter()
            .map(|(path, content)| (if path == "nginx" { "bin/nginx" } else { path }, &**content));
        let (busybox, repository) =
            (self.binaries.program("busybox")?, format!("docker.io/library/{name}"));
        self.load_image(&busybox::image(
            &busybox,
            (&repository, tag),
            &programs.collect::<Vec<_>>(),
        )?)
    }

    /// Adds such an image in which `/nginx` runs conda-forge's nginx.
    pub fn add_nginx_image(&self, tag: &str) -> Result<()> {
        let files = nginx::files()?;
        let programs: Vec<_> = files.iter().map(|(path, content)| (&**path, &**content)).collect();
        self.add_image(tag, &programs)
    }

    /// Has the kubelet run a static pod.
    pub fn add_static_pod(&self, name: &str, manifest: &str) -> Result<()> {
        Ok(fs::write(self.path(config::STATIC_PODS).join(format!("{name}.yaml")), manifest)?)
    }

    /// Fails, with the reason, if one of the node's daemons has ended for good.
    pub fn ensure_running(&mut self) -> Result<()> {
        self.daemons.iter_mut().try_for_each(Process::ensure_running)
    }

    fn command(&self, program: &str) -> Result<Command> {
        let mut command = self.control_plane.command(&self.binaries.program(program)?);
        let path =
            self.binaries.folders().into_iter().chain(env::split_paths(sandbox::SYSTEM_PATH));
        command.env("PATH", env::join_paths(path)?).env("KUBECONFIG", self.kubeconfig());
        command.env("CONTAINERD_NAMESPACE", "k8s.io");
        Ok(command)
    }

    fn start_daemon(&mut self, program: &str, args: &[&str]) -> Result<()> {
        let log = self.path(&format!("{program}.log"));
        let mut supervisor = self.command("sh")?;
        supervisor.args(["-c", include_str!("supervise.sh"), "supervise"]);
        supervisor.arg(format!("{program}.pid")).arg(self.binaries.program(program)?).args(args);
        self.daemons.push(Process::spawn(&mut supervisor, &log)?);
        Ok(())
    }

    fn wait_until_succeeds(&mut self, program: &str, args: &[&str]) -> Result<()> {
        wait_until(&format!("{program} {}", args.join(" ")), || {
            self.ensure_running()?;
            Ok(self.execute(program, args, "")?.succeeded())
        })
    }

    /// What a failed test's reader wants to know.
    fn report(&self) -> String {
        let logs = "find /var/log/pods -name '*.log' -exec tail --verbose --lines=25 {} +";
        let script = format!(
            "kubectl get pods -A --field-selector=spec.nodeName=node-1; \
             kubectl events -A --types=Warning | tail -n 20; {logs}"
        );
        self.execute("sh", &["-c", &script], "").map(|it| it.stdout).unwrap_or_default()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the cluster's state:\n{}", self.report());
            if let Err(error) = self.ensure_running() {
                eprintln!("a daemon has ended: {error}");
            }
        }
        // With the kubelet gone, the list of containers is final.
        self.daemons.truncate(1);
        let containers = self.execute("ctr", &["containers", "list", "--quiet"], "");
        self.cgroups.containers = containers.map(|it| it.stdout).unwrap_or_default();
    }
}
