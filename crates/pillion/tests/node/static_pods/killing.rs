//! A write that is cut short. A file changes only in system calls, so each is tried.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

use testkit::binaries::tools;

use crate::shell::Shell;
use crate::support::{assert_holds, definition, pod};

const INJECT: &str = "pillion inject --static --in-place -s side.yaml -f manifests";

#[test]
fn a_kill_or_a_failure_in_any_system_call_leaves_the_old_file_or_the_new() {
    let mut shell = Shell::new();
    shell.programs.push(tools().unwrap());
    shell.write("side.yaml", &definition("side", "side"));
    let old = pod("side").to_string();
    let reset = || {
        drop(fs::remove_dir_all(shell.path("manifests")));
        shell.write("manifests/pod.json", &old);
        shell.run("chown 1234:5678 manifests/pod.json; chmod 640 manifests/pod.json");
    };
    reset();
    shell.run(&format!("strace -qq -o trace {INJECT}"));
    let (new, trace) = (shell.read("manifests/pod.json"), shell.read("trace"));
    let (mut counts, mut calls) = (HashMap::new(), Vec::new());
    for line in trace.lines() {
        let name = line.split('(').next().unwrap();
        let count = *counts.entry(name).and_modify(|it| *it += 1).or_insert(1);
        if !calls.is_empty() || line.contains(".pillion-") {
            calls.push((name, count));
        }
    }

    let mut seen = HashMap::new();
    for (name, count) in calls {
        let fails =
            ["write", "fsync", "fchown", "fchmod"].contains(&name) || name.starts_with("rename");
        for fault in ["signal=KILL"].into_iter().chain(fails.then_some("error=ENOSPC")) {
            reset();
            let output = shell.try_run(&format!(
                "strace -qq -o trace -e inject={name}:{fault}:when={count} {INJECT}"
            ));
            let (text, at) =
                (shell.read("manifests/pod.json"), format!("{fault} in {name} {count}"));
            assert!(text == old || text == new, "{at}: {text}");
            let file = fs::metadata(shell.path("manifests/pod.json")).unwrap();
            assert_eq!((file.mode() & 0o777, file.uid(), file.gid()), (0o640, 1234, 5678), "{at}");
            let is_kill = fault == "signal=KILL";
            assert_eq!(
                shell.run(if is_kill { "ls manifests" } else { "ls -A manifests" }),
                "pod.json\n",
                "{at}"
            );
            if !is_kill && text == old {
                assert_holds(&output.stderr, "which stays as it was");
            }
            seen.insert((fault, text == new), at);
        }
    }
    assert_eq!(seen.len(), 4, "{seen:?}");
}
