//! `pillion inject`.

pub(crate) mod input;
mod output;

use std::path::PathBuf;

use clap::Args;
use output::{Format, Output};
use pillion_core::inject::Code;
use pillion_core::manifest::{Job, PodOutcome};

use crate::injection_flags::InjectionFlags;
use crate::{Verdict, definitions, terminal};

const EXAMPLES: &str = "\
Examples:
  pillion inject -s sidecars/ -f deployment.yaml -o diff
  helm template ./chart | pillion inject -s sidecars/ --request logger | kubectl apply -f -";

/// Add sidecars to manifests, with no cluster
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Flags {
    /// Files and folders of definitions; - is standard input
    #[arg(short, long, value_name = "PATH", num_args = 1.., required = true)]
    sidecars: Vec<PathBuf>,

    /// Files and folders of manifests, in YAML or JSON; - is standard input
    #[arg(short, long, value_name = "PATH", num_args = 1.., default_value = "-")]
    filename: Vec<PathBuf>,

    /// The namespace of objects that state none
    #[arg(short, long, value_name = "NAME", default_value = "default")]
    namespace: String,

    /// Sidecars for every pod, on top of those that it asks for, with commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    request: Vec<String>,

    /// What to print
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,

    #[command(flatten)]
    injection: InjectionFlags,
}

pub(crate) fn run(flags: &Flags) -> anyhow::Result<Verdict> {
    let reads_input = |paths: &[PathBuf]| paths.iter().any(|path| path.as_os_str() == "-");
    anyhow::ensure!(
        !reads_input(&flags.sidecars) || !reads_input(&flags.filename),
        "definitions and manifests cannot both be standard input; name a file with -f"
    );
    let catalog = definitions::catalog(&flags.sidecars)?;
    // Any other broken definition fails the command only if a pod asks for it.
    if catalog.has_broken_selector() {
        return Ok(Verdict::Refusal);
    }
    let manifests = input::manifests(&flags.filename)?;
    let mut settings = flags.injection.settings();
    // The user sees them here, and in a manifest they would outlive their cause.
    settings.annotate_warnings = false;
    let mut job = Job::new(&catalog, &settings);
    job.namespace = &flags.namespace;
    job.also_requested = &flags.request;

    let mut output = Output::new(flags.output);
    let mut refused = false;
    for document in manifests.inject(job) {
        let document = document?;
        document.warnings.iter().for_each(terminal::diagnostic);
        document.pods.iter().for_each(report);
        // A cluster admits a pod whose collector is broken, but here that can still be mended.
        let fails = |it: &PodOutcome| {
            it.outcome.refusal.is_some() || it.outcome.has(Code::BrokenDefinition)
        };
        refused |= document.pods.iter().any(fails);
        output.add(document);
    }
    // Half a result, piped to kubectl, would start the refused pods without their sidecars.
    if refused {
        return Ok(Verdict::Refusal);
    }
    terminal::result(&output.finish())?;
    Ok(Verdict::Success)
}

fn report(PodOutcome { object, outcome, .. }: &PodOutcome) {
    for warning in &outcome.warnings {
        terminal::warning(format_args!("{object}: {warning}"));
    }
    if let Some(refusal) = &outcome.refusal {
        return terminal::error(format_args!("{object}: {refusal}"));
    }
    for reason in outcome.reasons.iter().filter(|it| !outcome.warnings.contains(&it.sentence)) {
        terminal::note(format_args!("{object}: {}", reason.sentence));
    }
}
