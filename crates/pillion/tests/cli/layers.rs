//! Cargo keeps the crates in their layers. These tests do the same for the folders in them.

use std::fs;
use std::path::{Path, PathBuf};

/// Each crate's modules, from the lowest up. A module imports only those before it.
const LAYERS: [(&str, &[&str]); 6] = [
    ("yaml", &["text", "diagnostic", "entries", "document"]),
    ("core", &["k8s", "model", "inject", "fleet"]),
    ("sidecarset", &["set", "rollout"]),
    ("tools", &["finding", "static_pods", "manifest", "check", "diff"]),
    (
        "client",
        &[
            "cluster",
            "any_object",
            "objects",
            "core_api",
            "set_api",
            "pod_object",
            "workloads",
            "classes",
            "owners",
            "policies",
            "remote",
        ],
    ),
    (
        "server",
        &["runtime", "cluster", "certificates", "sources", "webhook", "controllers", "serve"],
    ),
];

const FORMATS: [&str; 7] =
    ["otel", "telemetry", "tumblr", "kruise", "kubeadm", "sidecarset", "vault"];

fn source_of(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../pillion-{name}/src"))
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// A file's text without its comments and strings.
fn code_of(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap().replace("\\\"", "").replace("'\"'", "");
    let lines: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    lines.join("\n").split('"').step_by(2).collect()
}

#[test]
fn no_folder_imports_one_above_it() {
    for (name, layers) in LAYERS {
        let source = source_of(name);
        for file in files_under(&source).into_iter().filter(|file| !file.ends_with("lib.rs")) {
            let relative = file.strip_prefix(&source).unwrap().with_extension("");
            let module = relative.iter().next().unwrap();
            let Some(own) = layers.iter().position(|layer| *layer == module) else {
                panic!("{} is in no layer", file.display())
            };
            let code = code_of(&file);
            let shipped = code.split("#[cfg(test)]").next().unwrap();
            for path in shipped.split("crate::").skip(1) {
                // A group such as `crate::{a, b}` names modules of the root.
                let is_name = |c: char| c.is_alphanumeric() || c == '_';
                let group = path.strip_prefix('{').and_then(|group| group.split('}').next());
                let names = group.unwrap_or_else(|| path.split(|c| !is_name(c)).next().unwrap());
                for imported in names.split(',').map(str::trim).filter(|name| !name.is_empty()) {
                    assert!(
                        layers[..=own].contains(&imported),
                        "{} imports crate::{imported}",
                        file.display()
                    );
                }
            }
            let depth = relative.iter().filter(|part| *part != "mod").count();
            assert!(
                !shipped.contains(&"super::".repeat(depth)),
                "{} imports from the crate's root",
                file.display()
            );
        }
    }
}

#[test]
fn the_core_names_no_format() {
    let files = ["yaml", "core"].map(|name| files_under(&source_of(name))).concat();
    assert!(files.len() > 50);
    for file in files {
        let code = code_of(&file).to_lowercase();
        for format in FORMATS {
            assert!(!code.contains(format), "{} names {format}", file.display());
        }
    }
}
