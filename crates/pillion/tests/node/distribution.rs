//! The binary works away from the checkout, however it was obtained.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use testkit::Output;

use crate::release;
use crate::support::{definition, images, pod};

fn run(command: &mut Command) -> String {
    Output::of(command, b"").unwrap().text().unwrap()
}

fn assert_injects(binary: &Path) {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("logger.yaml"), definition("logger", "logger:1")).unwrap();
    let mut inject = Command::new(binary);
    inject.args(["inject", "-s", "logger.yaml", "-o", "json"]).env_clear().current_dir(&folder);
    let output = Output::of(&mut inject, pod("logger").to_string().as_bytes()).unwrap();
    assert_eq!(images(&output.json().unwrap()), ["app", "logger:1"]);
}

#[test]
fn the_archives_binary_injects_its_examples() {
    let folder = TempDir::new().unwrap();
    release::unpack(folder.path());
    let binary = folder.path().join("pillion");
    assert_injects(&binary);
    let args = ["inject", "-s", "examples/sidecars", "-f", "examples/pod.yaml"];
    let manifest = run(Command::new(binary).args(args).env_clear().current_dir(&folder));
    assert!(manifest.contains("pillion.dev/status: injected"), "{manifest}");
}

#[test]
fn cargo_installs_it_from_a_git_url() {
    let folder = TempDir::new().unwrap();
    let repository = folder.path().join("pillion.git");
    // A repository of the working tree as it is, which may be ahead of its own history or have none.
    let git = |args: &[&str]| {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("GIT_DIR", &repository);
        git.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."));
        run(git.args(["-c", "user.name=test", "-c", "user.email=test@example.test"]).args(args));
    };
    git(&["init", "--bare"]);
    git(&["--work-tree=.", "add", "Cargo.toml", "Cargo.lock", "crates", "xtask"]);
    git(&["--work-tree=.", "commit", "--message=snapshot"]);

    // Cargo keeps its clones in its home, so it gets one that shares only the user's registry.
    let (home, users_home) = (folder.path().join("cargo"), Path::new(env!("CARGO_HOME")));
    fs::create_dir(&home).unwrap();
    for shared in ["config", "config.toml", "registry", ".package-cache"] {
        std::os::unix::fs::symlink(users_home.join(shared), home.join(shared)).unwrap();
    }
    // The compiler must not starve another test's cluster.
    let mut install = Command::new("nice");
    install.arg(env!("CARGO")).env("CARGO_HOME", home).current_dir(&folder);
    install.args(["install", "--locked", "--debug", "pillion", "--root=installed", "--git"]);
    install.arg(format!("file://{}", repository.display()));
    run(install.arg("--target-dir").arg(Path::new(env!("CARGO_TARGET_TMPDIR")).join("install")));
    assert_injects(&folder.path().join("installed/bin/pillion"));
}
