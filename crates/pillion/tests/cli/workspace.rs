//! A folder of files in which `pillion` runs.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use testkit::Output;

use crate::support::{PILLION, assert_holds};

pub(crate) struct Workspace(TempDir);

impl Workspace {
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        let workspace = Self(TempDir::new().unwrap());
        for (name, text) in files {
            workspace.write(name, text);
        }
        workspace
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn value(&self, name: &str) -> Value {
        crate::support::parse(&self.read(name)).remove(0)
    }

    /// Replaces a text that the file has once.
    #[track_caller]
    pub(crate) fn edit(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        assert_eq!(text.matches(old).count(), 1, "{old:?} in:\n{text}");
        self.write(name, &text.replace(old, new));
    }

    /// The arguments have single spaces between.
    #[track_caller]
    pub(crate) fn run(&self, args: &str, code: i32) -> Output {
        let mut command = Command::new(PILLION);
        command.args(args.split(' ')).env_clear().current_dir(self.0.path());
        let output = Output::of(&mut command, b"").unwrap();
        assert_eq!(output.code, Some(code), "{args}: {}{}", output.stdout, output.stderr);
        output
    }

    /// A run that fails with this message, and leaves the file as it was.
    #[track_caller]
    pub(crate) fn assert_refuses(&self, args: &str, code: i32, file: &str, message: &str) {
        let before = self.read(file);
        assert_holds(&self.run(args, code).stderr, message);
        assert_eq!(self.read(file), before);
    }
}
