//! `pillion serve`.

mod certificate_flags;
mod dependency_flags;
pub(crate) mod drop_in;
mod flags;
pub(crate) mod vault_k8s;

use std::io::{self, IsTerminal};

pub(crate) use flags::Flags;
use flags::LogFormat;

use crate::Verdict;

pub(crate) fn run(flags: Flags, is_drop_in: bool) -> anyhow::Result<Verdict> {
    let is_json =
        flags.log_format.map_or(!io::stderr().is_terminal(), |own| own == LogFormat::Json);
    pillion_server::start_log(flags.verbosity, is_json);
    let mut options = flags.into_options()?;
    options.settings.is_drop_in = is_drop_in;
    pillion_server::serve(options)?;
    Ok(Verdict::Success)
}
