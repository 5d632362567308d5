//! The project's own commands.

mod demo;
mod test;

use std::path::Path;
use std::process::{Command, ExitCode};

use clap::Parser;

/// Pillion's development commands
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run every tier of tests that this machine can run
    Test {
        /// Arguments for `cargo test`, such as part of a test's name
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Start a throwaway control plane and Pillion, create a pod, and show what was added
    Demo,
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Test { args } => test::run(&args),
        Task::Demo => demo::run(),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn workspace() -> &'static Path {
    let this_crate = Path::new(env!("CARGO_MANIFEST_DIR"));
    this_crate.parent().unwrap_or(this_crate)
}

fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(workspace());
    // `cargo run` sets these for us. Build scripts watch them, so they would force rebuilds.
    for (name, _) in std::env::vars_os() {
        if name
            .to_str()
            .is_some_and(|it| it.starts_with("CARGO_PKG_") || it.starts_with("CARGO_MANIFEST_"))
        {
            cargo.env_remove(name);
        }
    }
    cargo
}
