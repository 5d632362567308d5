//! Renders injected documents in the format that `-o` names.

use std::io;

use anyhow::ensure;
use clap::ValueEnum;
use pillion_tools::manifest::{Injected, Job, KubeadmPatch, NotKubeadmPod};
use pillion_yaml::document::to_yaml;
use similar::TextDiff;

use crate::terminal::{self, Colour};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Format {
    /// The manifests, with their comments and layout
    Yaml,
    /// One object for one, and a List for several
    Json,
    /// What changes, as a unified diff
    Diff,
    /// A JSON Patch for each document, one to a line
    Patch,
    /// A file for kubeadm's --patches; it implies --static
    KubeadmPatch,
}

pub(super) struct Output<'a> {
    format: Format,
    job: Job<'a>,
    has_one_document: bool,
    /// Those of the documents or of their objects, in the format.
    texts: Vec<String>,
    patches: Vec<Result<KubeadmPatch, NotKubeadmPod>>,
}

impl<'a> Output<'a> {
    pub(super) fn new(format: Format, job: Job<'a>, has_one_document: bool) -> Self {
        Self { format, job, has_one_document, texts: Vec::new(), patches: Vec::new() }
    }

    pub(super) fn add(&mut self, document: &Injected<'_>) {
        self.texts.push(match self.format {
            Format::Yaml => document.to_yaml(),
            Format::Json if self.has_one_document => {
                serde_json::to_string_pretty(document).unwrap_or_default()
            }
            // kubectl applies no List within a List.
            Format::Json => {
                return self.texts.extend(document.objects().map(|object| format!("{object:#}")));
            }
            Format::Diff => diff(document),
            Format::Patch => document.patch() + "\n",
            Format::KubeadmPatch => return self.patches.extend(document.kubeadm_patch(self.job)),
        });
    }

    pub(super) fn finish(self) -> anyhow::Result<String> {
        Ok(match (self.format, self.texts.as_slice()) {
            (Format::KubeadmPatch, _) => only_patch(self.patches)?,
            (Format::Json, [only]) if self.has_one_document => format!("{only}\n"),
            (Format::Json, _) => json_list(self.texts),
            // kubectl takes a stream that starts with a brace for JSON.
            (Format::Yaml, all @ [first, ..]) if first.trim_start().starts_with('{') => {
                format!("---\n{}", all.join("---\n"))
            }
            (Format::Yaml, all) => all.join("---\n"),
            (Format::Diff | Format::Patch, all) => all.concat(),
        })
    }
}

fn json_list(items: Vec<String>) -> String {
    let mut list = "{\n  \"apiVersion\": \"v1\",\n  \"kind\": \"List\",\n  \"items\": [".to_owned();
    let end = if items.is_empty() { "]\n}\n" } else { "\n  ]\n}\n" };
    for (place, item) in items.into_iter().enumerate() {
        list += if place == 0 { "" } else { "," };
        list.extend(item.split('\n').flat_map(|line| ["\n    ", line]));
    }
    list + end
}

fn only_patch(patches: Vec<Result<KubeadmPatch, NotKubeadmPod>>) -> anyhow::Result<String> {
    let patches = patches.into_iter().collect::<Result<Vec<_>, _>>()?;
    let changed = patches.len();
    ensure!(
        changed <= 1,
        "a kubeadm patch is for one pod, and {changed} change; give -f one file at a time"
    );
    let Some(KubeadmPatch { file_name, text }) = patches.into_iter().next() else {
        terminal::warning("no pod changes, so the patch is empty");
        return Ok(String::new());
    };
    terminal::note(format_args!("kubeadm takes this patch under the name {file_name}"));
    Ok(text)
}

/// Both sides are written anew, so that only what injection changed shows.
fn diff(document: &Injected<'_>) -> String {
    let of_object = |(pods, before, after): (Vec<&str>, _, _)| {
        let name = format!("{} ({})", document.origin, pods.join(", "));
        text_diff(&name, &to_yaml(&before), &to_yaml(&after))
    };
    document.differences().map(of_object).collect()
}

pub(super) fn text_diff(name: &str, before: &str, after: &str) -> String {
    let diff = TextDiff::from_lines(before, after).unified_diff().header(name, name).to_string();
    if terminal::takes_colour(&io::stdout()) {
        diff.lines().map(|line| paint(line) + "\n").collect()
    } else {
        diff
    }
}

fn paint(line: &str) -> String {
    match line.as_bytes() {
        [b'+', ..] => Colour::Green.paint(line),
        [b'-', ..] => Colour::Red.paint(line),
        [b'@', ..] => Colour::Cyan.paint(line),
        _ => line.to_owned(),
    }
}
