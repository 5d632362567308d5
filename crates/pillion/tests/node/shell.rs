//! A folder with the unpacked release, for commands that need no cluster.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;
use testkit::Output;
use testkit::binaries::NodeBinaries;

use crate::release;

pub(crate) struct Shell {
    home: TempDir,
    /// They go before the node's programs in `PATH`.
    pub(crate) programs: Vec<PathBuf>,
}

impl Shell {
    pub(crate) fn new() -> Self {
        let home = TempDir::new().unwrap();
        for name in ["pillion", "examples", "helm-plugin"] {
            std::os::unix::fs::symlink(release::file(name), home.path().join(name)).unwrap();
        }
        Self { programs: vec![home.path().to_owned()], home }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// It sees no kubeconfig and none of the user's settings.
    pub(crate) fn try_run(&self, script: &str) -> Output {
        let kubeadm = NodeBinaries::obtain().unwrap().program("kubeadm").unwrap();
        let rest = [kubeadm.parent().unwrap(), Path::new("/usr/bin"), Path::new("/bin")];
        let path = env::join_paths(self.programs.iter().map(PathBuf::as_path).chain(rest)).unwrap();
        let mut command = Command::new("/bin/sh");
        command.args(["-ec", script]).current_dir(self.home.path());
        Output::of(command.env_clear().env("PATH", path).env("HOME", self.home.path()), b"")
            .unwrap()
    }

    #[track_caller]
    pub(crate) fn run(&self, script: &str) -> String {
        self.try_run(script).text().unwrap()
    }
}
