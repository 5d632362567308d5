//! Throwaway clusters and servers for Pillion's tests and demo, and the images that they run.
//!
//! Everything listens on loopback or in a network of its own, lives in a temporary folder and ends
//! when it is dropped. Nothing here reads the user's kubeconfig.

mod api;
pub mod archive;
pub mod binaries;
mod certificate;
mod control_plane;
pub mod demo;
mod http;
pub mod image;
mod mutation;
mod node;
mod output;
mod port;
mod process;
mod relay;
mod sandbox;
mod server;
mod usage;

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
pub use certificate::Certificate;
pub use control_plane::ControlPlane;
pub use http::{Client, Connection, Protocol, Response};
pub use mutation::fuzz;
pub use node::Node;
pub use output::Output;
pub use port::Port;
pub use process::Process;
pub use relay::Relay;
pub use rustix::process::Signal;
pub use server::{Server, ServerBuilder};
pub use usage::Usage;

/// Only a failing test waits this long, so it can allow for a busy machine.
const PATIENCE: Duration = Duration::from_mins(2);

/// Polls until `probe` gives a value. An error from `probe` ends the wait.
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let began = Instant::now();
    loop {
        let probed = Instant::now();
        if let Some(value) = probe()? {
            return Ok(value);
        }
        ensure!(began.elapsed() < PATIENCE, "timed out waiting for {what}");
        // A costly probe or a long wait would otherwise take a core from what it waits for.
        let pause = (probed.elapsed() * 4).max(began.elapsed() / 8);
        sleep(pause.clamp(Duration::from_millis(25), Duration::from_millis(700)));
    }
}

/// Polls until `condition` holds.
pub fn wait_until(what: &str, mut condition: impl FnMut() -> Result<bool>) -> Result<()> {
    wait_for(what, || Ok(condition()?.then_some(())))
}
