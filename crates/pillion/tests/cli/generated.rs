//! The files that the binary generates. With `REGENERATE=true` these tests write them.

use std::path::Path;
use std::{env, fs};

use crate::support::*;

#[track_caller]
fn assert_current(file: &str, text: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(file);
    if env::var("REGENERATE").is_ok_and(|it| it == "true") {
        fs::write(&path, text).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == text,
        "{file} is stale; run `REGENERATE=true cargo test generated`"
    );
}

fn printed(args: &[&str]) -> String {
    pillion(args, "").1.text().unwrap()
}

#[test]
fn the_charts_crds() {
    assert_current("charts/pillion/files/crds/sidecarsets.yaml", &printed(&["crds"]));
    assert_current(
        "charts/pillion/files/crds/opentelemetry.yaml",
        &printed(&["crds", "--opentelemetry"]),
    );
}

/// The help of a command, and then of each below it.
fn sections(command: &[&str]) -> String {
    let help = printed(&[command, &["--help"]].concat());
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let below = names
        .filter(|name| !matches!(*name, "" | "help"))
        .map(|name| sections(&[command, &[name]].concat()));
    let lines: Vec<_> = help.lines().map(str::trim_end).collect();
    let title = [&["pillion"], command].concat().join(" ");
    format!("\n## `{title}`\n\n```text\n{}\n```\n{}", lines.join("\n"), below.collect::<String>())
}

#[test]
fn the_flag_reference() {
    assert_current(
        "docs/flags.md",
        &format!(
            "# Commands and flags\n\nThis page is generated from `--help`.\n{}",
            sections(&[])
        ),
    );
}

#[test]
fn bash_completes_a_flag() {
    let script = printed(&["completions", "bash"])
        + "COMP_WORDS=(pillion inject --in-); COMP_CWORD=2; _pillion pillion --in- inject; echo $COMPREPLY";
    let completed = testkit::Output::of(&mut std::process::Command::new("bash"), script.as_bytes());
    assert_eq!(completed.unwrap().text().unwrap(), "--in-place\n");
}
