//! Reads the manifests that the command line names.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::Context;
use pillion_core::diagnostic::Origin;
use pillion_core::manifest::Manifests;
use pillion_server::manifest_files;

use crate::terminal;

const MAX_MANIFEST_MIB: u64 = 256;

pub(crate) fn manifests(paths: &[PathBuf]) -> anyhow::Result<Manifests> {
    let mut manifests = Manifests::default();
    for path in paths {
        let files = if path.is_dir() { manifest_files(path) } else { Ok(vec![path.clone()]) };
        for file in files.with_context(|| unreadable(path))? {
            let (name, bytes) = if file == Path::new("-") {
                ("standard input".into(), read_standard_input())
            } else {
                (file.to_string_lossy(), File::open(&file).and_then(read_bounded))
            };
            let bytes = bytes.with_context(|| unreadable(Path::new(&*name)))?;
            let warnings = manifests.read(&Origin::File(name.into()), &bytes)?;
            warnings.iter().for_each(terminal::diagnostic);
        }
    }
    if manifests.is_empty() {
        terminal::warning("the input holds no objects");
    }
    Ok(manifests)
}

fn read_standard_input() -> io::Result<Vec<u8>> {
    if io::stdin().is_terminal() {
        terminal::note("reading manifests from standard input; -f names a file");
    }
    read_bounded(io::stdin())
}

pub(crate) fn read_bounded(reader: impl Read) -> io::Result<Vec<u8>> {
    let (mut bytes, limit) = (Vec::new(), MAX_MANIFEST_MIB << 20);
    if reader.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::other(format!("it is larger than {MAX_MANIFEST_MIB} MiB")));
    }
    Ok(bytes)
}

pub(crate) fn unreadable(path: &Path) -> String {
    format!("cannot read {}", path.display())
}
