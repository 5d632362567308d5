//! The archive that `PILLION_ARCHIVE` names, unpacked once.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use testkit::Output;

pub(crate) const CHART: &str = concat!("pillion-", env!("CARGO_PKG_VERSION"), ".tgz");
pub(crate) const IMAGE: &str = concat!("localhost/pillion:", env!("CARGO_PKG_VERSION"));

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("release");
    drop(fs::remove_dir_all(&folder));
    unpack(&folder);
    folder
});

pub(crate) fn file(name: &str) -> PathBuf {
    FOLDER.join(name)
}

pub(crate) fn unpack(folder: &Path) {
    let Some(archive) = env::var_os("PILLION_ARCHIVE") else {
        panic!("PILLION_ARCHIVE is not set; `cargo xtask test` builds an archive and sets it");
    };
    untar(Path::new(&archive), folder);
}

/// Unpacks the content of an archive's one folder.
pub(crate) fn untar(archive: &Path, folder: &Path) {
    fs::create_dir_all(folder).unwrap();
    let mut tar = Command::new("tar");
    tar.args(["--strip-components=1", "-xzf"]).arg(archive).arg("-C").arg(folder);
    Output::of(&mut tar, b"").unwrap().text().unwrap();
}
