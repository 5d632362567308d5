//! Renders injected documents in the format that `-o` names.

use std::io;

use clap::ValueEnum;
use pillion_core::document::to_yaml;
use pillion_core::manifest::Injected;
use serde_json::{Value, json};
use similar::TextDiff;

use crate::terminal::{self, Colour};

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Format {
    /// The manifests; those that do not change are copied as they were written
    Yaml,
    /// One object for one, and a List for several
    Json,
    /// What changes, as a unified diff
    Diff,
    /// A JSON Patch for each document, one to a line
    Patch,
}

pub(super) struct Output {
    format: Format,
    text: String,
    objects: Vec<Value>,
}

impl Output {
    pub(super) fn new(format: Format) -> Self {
        Self { format, text: String::new(), objects: Vec::new() }
    }

    pub(super) fn add(&mut self, document: Injected<'_>) {
        match self.format {
            Format::Yaml => {
                if !self.text.is_empty() {
                    self.text += "---\n";
                }
                match document.text.filter(|_| document.patch.is_empty()) {
                    Some(as_written) => self.text += as_written,
                    None => self.text += &to_yaml(&document.after),
                }
            }
            Format::Json => self.objects.push(document.after),
            Format::Diff if document.patch.is_empty() => {}
            Format::Diff => self.text += &diff(&document),
            Format::Patch => self.text += &(Value::from(document.patch).to_string() + "\n"),
        }
    }

    pub(super) fn finish(self) -> String {
        match (self.format, self.objects.as_slice()) {
            (Format::Json, [only]) => format!("{only:#}\n"),
            (Format::Json, items) => {
                format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": items}))
            }
            // kubectl takes a stream that starts with a brace for JSON.
            (Format::Yaml, _) if self.text.trim_start().starts_with('{') => {
                format!("---\n{}", self.text)
            }
            (Format::Diff, _) if terminal::takes_colour(&io::stdout()) => {
                self.text.lines().map(|line| paint(line) + "\n").collect()
            }
            _ => self.text,
        }
    }
}

/// Both sides are written anew, so that only what injection changed shows.
fn diff(document: &Injected<'_>) -> String {
    let objects: Vec<_> = document.pods.iter().map(|pod| pod.object.as_str()).collect();
    let name = format!("{} ({})", document.origin, objects.join(", "));
    let (before, after) = (to_yaml(&document.before), to_yaml(&document.after));
    TextDiff::from_lines(&before, &after).unified_diff().header(&name, &name).to_string()
}

fn paint(line: &str) -> String {
    match line.as_bytes() {
        [b'+', ..] => Colour::Green.paint(line),
        [b'-', ..] => Colour::Red.paint(line),
        [b'@', ..] => Colour::Cyan.paint(line),
        _ => line.to_owned(),
    }
}
