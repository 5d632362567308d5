//! `pillion serve`.

mod certificate_flags;
mod dependency_flags;
pub(crate) mod drop_in;
mod flags;
mod json_log;
mod logging;

pub(crate) use flags::Flags;

use crate::Verdict;

pub(crate) fn run(flags: Flags) -> anyhow::Result<Verdict> {
    logging::start(flags.verbosity, flags.log_format);
    pillion_server::serve(flags.into_options()?)?;
    Ok(Verdict::Success)
}
