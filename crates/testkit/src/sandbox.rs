//! Network, mount and process namespaces for one cluster. Nothing inside can reach another host,
//! and everything inside ends with them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, panic, thread};

use anyhow::{Context, Result, ensure};

use crate::binaries::system_program;
use crate::{Output, Process, wait_until};

/// The address of the machine that the sandbox appears to be.
pub(crate) const ADDRESS: &str = "10.200.0.1";
pub(crate) const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const NAMESPACES: [&str; 5] = ["--net", "--mount", "--pid", "--uts", "--cgroup"];

pub(crate) struct Sandbox {
    holder: Option<Process>,
    /// The holder's folder in `/proc`.
    proc: PathBuf,
    home: PathBuf,
    nsenter: PathBuf,
    setpriv: PathBuf,
}

impl Sandbox {
    /// Says why this machine cannot make one, if it cannot.
    pub(crate) fn check() -> Result<()> {
        ensure!(
            cfg!(target_os = "linux") && rustix::process::geteuid().is_root(),
            "it needs root on Linux"
        );
        for program in ["ip", "nsenter", "setpriv"] {
            system_program(program)?;
        }
        let mut trial = Command::new(system_program("unshare")?);
        let made = Output::of(trial.args(NAMESPACES).args(["--fork", "true"]), b"")?.text();
        made.map(drop).context("namespaces cannot be made here")
    }

    pub(crate) fn start(home: &Path) -> Result<Self> {
        let mut unshare = Command::new(system_program("unshare")?);
        unshare.env_clear().env("PATH", SYSTEM_PATH).current_dir(home);
        unshare.args(NAMESPACES).args(["--fork", "--kill-child", "--mount-proc"]);
        unshare.args(["/bin/sh", "-c", include_str!("sandbox.sh"), "sandbox", ADDRESS]);
        let mut holder = Process::spawn(&mut unshare, &home.join("sandbox.log"))?;
        wait_until("the sandbox", || {
            holder.ensure_running()?;
            Ok(holder.log().contains("the sandbox is ready"))
        })?;
        Ok(Self {
            proc: PathBuf::from(format!("/proc/{}", holder.id())),
            holder: Some(holder),
            home: home.to_owned(),
            nsenter: system_program("nsenter")?,
            setpriv: system_program("setpriv")?,
        })
    }

    /// Its network namespace.
    pub(crate) fn network(&self) -> PathBuf {
        self.proc.join("ns/net")
    }

    /// A command that runs `program` inside, in the folder that the sandbox was given.
    pub(crate) fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(&self.nsenter);
        let files = ["net", "mnt", "pid_for_children", "uts", "cgroup"];
        for (flag, file) in NAMESPACES.iter().zip(files) {
            command.arg(format!("{flag}={}/ns/{file}", self.proc.display()));
        }
        // nsenter forks and passes on no signal, so without this the program would outlive it.
        command.arg(&self.setpriv).args(["--pdeathsig", "KILL", "--"]);
        // nsenter's own --wd opens the folder outside, where the program could not name it.
        command.args(["/usr/bin/env", "--chdir"]).arg(&self.home).arg(program);
        command
    }
}

/// Does `work` on a thread that has joined a network namespace.
pub(crate) fn in_network<T: Send>(
    network: &Path,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    let inside = || {
        let namespace = fs::File::open(network)?;
        #[cfg(target_os = "linux")]
        rustix::thread::move_into_link_name_space(rustix::fd::AsFd::as_fd(&namespace), None)?;
        work()
    };
    thread::scope(|scope| scope.spawn(inside).join().unwrap_or_else(|it| panic::resume_unwind(it)))
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // The kernel lets the first process go only when all the others have gone.
        let id = self.holder.as_ref().map(Process::id).unwrap_or_default();
        let first = fs::read_to_string(self.proc.join(format!("task/{id}/children")));
        self.holder = None;
        let status = format!("/proc/{}/status", first.unwrap_or_default().trim());
        let has_ended = || fs::read_to_string(&status).map_or(true, |it| it.contains("State:\tZ"));
        drop(wait_until("the sandbox to end", || Ok(has_ended())));
    }
}
