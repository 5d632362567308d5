//! The manual's commands, so that tests run what users are told to.

use std::fs;

use crate::release;

/// The first block of shell commands under `heading`, in a page of the archive's manual.
pub(crate) fn commands(page: &str, heading: &str) -> String {
    let text = fs::read_to_string(release::file(&format!("docs/{page}.md"))).unwrap();
    let block = (text.split_once(&format!("# {heading}\n")))
        .and_then(|(_, section)| section.split_once("```sh\n"))
        .and_then(|(_, block)| block.split_once("```"));
    block.unwrap_or_else(|| panic!("{page} has no commands under {heading:?}")).0.to_owned()
}
