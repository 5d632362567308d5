//! The programs as Kubernetes and etcd publish them, checked against their published checksums.

use std::env::{self, consts};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use super::{PROGRAMS, run};
use crate::archive::sha256;

const ETCD_VERSION: &str = "3.6.5";

/// The addresses under which each project's releases lie.
pub(super) struct Mirrors {
    kubernetes: String,
    etcd: String,
}

impl Mirrors {
    pub(super) fn from_env() -> Self {
        let url =
            |variable, default: &str| env::var(variable).unwrap_or_else(|_| default.to_owned());
        Self {
            kubernetes: url("PILLION_KUBERNETES_MIRROR", "https://dl.k8s.io/release"),
            etcd: url("PILLION_ETCD_MIRROR", "https://github.com/etcd-io/etcd/releases/download"),
        }
    }

    pub(super) fn download(&self, version: &str, folder: &Path) -> Result<()> {
        let platform = match (consts::OS, consts::ARCH) {
            ("linux", "x86_64") => "amd64",
            ("linux", "aarch64") => "arm64",
            (os, architecture) => {
                bail!("Kubernetes has no server release for {os} on {architecture}")
            }
        };
        self.download_for(platform, version, folder)
    }

    fn download_for(&self, architecture: &str, version: &str, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder)?;
        for program in PROGRAMS.into_iter().filter(|program| *program != "etcd") {
            let url = format!("{}/v{version}/bin/linux/{architecture}/{program}", self.kubernetes);
            let checksum = run(&mut curl(&format!("{url}.sha256")))?;
            save(&url, &checksum, &folder.join(program))?;
            fs::set_permissions(folder.join(program), Permissions::from_mode(0o755))?;
        }

        let release = format!("{}/v{ETCD_VERSION}", self.etcd);
        let name = format!("etcd-v{ETCD_VERSION}-linux-{architecture}");
        let file = format!("{name}.tar.gz");
        let checksums = run(&mut curl(&format!("{release}/SHA256SUMS")))?;
        let checksum = checksums.lines().find(|line| line.ends_with(&file));
        let checksum = checksum.with_context(|| format!("SHA256SUMS does not list {file}"))?;
        save(&format!("{release}/{file}"), checksum, &folder.join(&file))?;
        let unpack =
            ["-xzf", &file, "--no-same-owner", "--strip-components=1", &format!("{name}/etcd")];
        run(Command::new("tar").args(unpack).current_dir(folder))?;
        Ok(fs::remove_file(folder.join(file))?)
    }
}

fn curl(url: &str) -> Command {
    let mut curl = Command::new("curl");
    curl.args(["--fail", "--silent", "--show-error", "--location", "--connect-timeout", "20"]);
    curl.args(["--speed-time", "60", "--url", url]);
    curl
}

/// `checksum` is a line whose first word is the digest.
fn save(url: &str, checksum: &str, path: &Path) -> Result<()> {
    run(curl(url).arg("--output").arg(path))?;
    let (expected, actual) = (checksum.split_whitespace().next(), sha256(&fs::read(path)?));
    if expected != Some(&actual) {
        fs::remove_file(path)?;
    }
    ensure!(expected == Some(&actual), "{url} does not match its published checksum");
    Ok(())
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    const KUBERNETES: &str = "kubernetes/v1.2.3/bin/linux/amd64";

    /// Both release sites as folders, where each program's content is its name.
    fn mirrors() -> (TempDir, Mirrors) {
        let site = TempDir::new().unwrap();
        let kubernetes = site.path().join(KUBERNETES);
        fs::create_dir_all(&kubernetes).unwrap();
        for program in &PROGRAMS[1..] {
            fs::write(kubernetes.join(program), program).unwrap();
            fs::write(kubernetes.join(format!("{program}.sha256")), sha256(program.as_bytes()))
                .unwrap();
        }
        let etcd = site.path().join(format!("etcd/v{ETCD_VERSION}"));
        let name = format!("etcd-v{ETCD_VERSION}-linux-amd64");
        let archive = format!("{name}.tar.gz");
        fs::create_dir_all(etcd.join(&name)).unwrap();
        fs::write(etcd.join(&name).join("etcd"), "etcd").unwrap();
        run(Command::new("tar").args(["-czf", &archive, &name]).current_dir(&etcd)).unwrap();
        let digest = sha256(&fs::read(etcd.join(&archive)).unwrap());
        fs::write(etcd.join("SHA256SUMS"), format!("00  other.zip\n{digest}  {archive}\n"))
            .unwrap();
        let url = |project| format!("file://{}/{project}", site.path().display());
        let mirrors = Mirrors { kubernetes: url("kubernetes"), etcd: url("etcd") };
        (site, mirrors)
    }

    #[test]
    fn every_program_is_downloaded() {
        let (site, mirrors) = mirrors();
        let folder = site.path().join("bin");
        mirrors.download_for("amd64", "1.2.3", &folder).unwrap();
        for program in PROGRAMS {
            assert_eq!(fs::read_to_string(folder.join(program)).unwrap(), program);
        }
    }

    #[test]
    fn a_download_that_fails_its_checksum_is_not_kept() {
        let (site, mirrors) = mirrors();
        let folder = site.path().join("bin");
        fs::write(site.path().join(KUBERNETES).join("kubectl"), "damaged").unwrap();
        let error = mirrors.download_for("amd64", "1.2.3", &folder).unwrap_err().to_string();
        assert!(error.ends_with("/kubectl does not match its published checksum"), "{error}");
        assert!(!folder.join("kubectl").exists());
    }
}
