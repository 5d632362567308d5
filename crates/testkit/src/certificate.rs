//! Certificates for servers under test.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd,
};

const LOOPBACK: &str = "127.0.0.1";

/// A serving certificate, its key and the CA that vouches for it, in PEM.
#[derive(Debug, Clone)]
pub struct Certificate {
    /// What a client must trust.
    pub ca: String,
    /// What the server presents.
    pub leaf: String,
    /// The leaf's private key.
    pub key: String,
}

impl Certificate {
    /// A certificate for 127.0.0.1, from a new CA.
    pub fn new() -> Result<Self> {
        Self::for_names(&[LOOPBACK])
    }

    /// A certificate for DNS names or addresses, from a new CA.
    pub fn for_names(names: &[&str]) -> Result<Self> {
        Self::issued(&params("test server", names, false)?)
    }

    /// The same, valid between two times that are given in seconds from now.
    pub fn lasting(names: &[&str], period: Range<i64>) -> Result<Self> {
        let now = UNIX_EPOCH.elapsed()?.as_secs();
        let time = |offset| {
            date_time_ymd(1970, 1, 1) + Duration::from_secs(now.saturating_add_signed(offset))
        };
        let mut params = params("test server", names, false)?;
        (params.not_before, params.not_after) = (time(period.start), time(period.end));
        Self::issued(&params)
    }

    fn issued(leaf: &CertificateParams) -> Result<Self> {
        let ca = CertifiedIssuer::self_signed(params("test CA", &[], true)?, KeyPair::generate()?)?;
        let key = KeyPair::generate()?;
        let leaf = leaf.signed_by(&key, &ca)?;
        Ok(Self { ca: ca.pem(), leaf: leaf.pem(), key: key.serialize_pem() })
    }

    /// A certificate that is its own CA, as `openssl req -x509` makes one.
    pub fn own_ca() -> Result<Self> {
        let key = KeyPair::generate()?;
        let leaf = params("test server", &[LOOPBACK], true)?.self_signed(&key)?.pem();
        Ok(Self { ca: leaf.clone(), leaf, key: key.serialize_pem() })
    }

    /// Writes `ca.crt`, `tls.crt` and `tls.key`, creating the folder.
    pub fn write_to(&self, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder)?;
        for (name, pem) in [("ca.crt", &self.ca), ("tls.crt", &self.leaf), ("tls.key", &self.key)] {
            fs::write(folder.join(name), pem)?;
        }
        Ok(())
    }
}

fn params(name: &str, hosts: &[&str], is_ca: bool) -> Result<CertificateParams> {
    let mut params =
        CertificateParams::new(hosts.iter().map(ToString::to_string).collect::<Vec<_>>())?;
    params.distinguished_name.push(DnType::CommonName, name);
    if is_ca {
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    }
    Ok(params)
}
