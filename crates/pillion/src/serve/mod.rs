//! `pillion serve`.

pub(crate) mod drop_in;
mod flags;
mod logging;

use std::num::NonZero;
use std::thread::available_parallelism;

use anyhow::Context;
pub(crate) use flags::Flags;

use crate::Verdict;

/// One thread answers far more pods than any cluster creates; more would only cost memory.
const MAX_THREADS: usize = 4;

pub(crate) fn run(flags: Flags) -> anyhow::Result<Verdict> {
    logging::start(flags.verbosity, flags.log_format);
    let options = flags.into_options()?;
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS))
        .enable_all()
        .build()
        .context("cannot start threads")?;
    let result = runtime.block_on(pillion_server::serve(options));
    // A DNS lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result?;
    Ok(Verdict::Success)
}
