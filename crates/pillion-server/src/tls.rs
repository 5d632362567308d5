//! The serving certificate, read from files and swapped when they change.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, thread};

use arc_swap::ArcSwap;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::{CertificateFiles, causes};

/// Contents are compared, because a mounted Secret changes by a symlink swap that file events miss.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Why the certificate files cannot be served.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CertificateError {
    /// A file cannot be read.
    #[error("cannot read {flag} {}", path.display())]
    Read {
        /// The flag that names it.
        flag: &'static str,
        /// The file.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// The certificate file holds no certificate.
    #[error("--tls-cert-file {} holds no PEM certificate", .0.display())]
    ParseCertificate(PathBuf),
    /// The key file holds no key.
    #[error("--tls-key-file {} holds no unencrypted PEM private key", .0.display())]
    ParseKey(PathBuf),
    /// They do not make a usable pair.
    #[error("--tls-cert-file and --tls-key-file do not make a usable pair")]
    Pair(#[source] rustls::Error),
}

/// The TLS configuration for the next connection.
pub(crate) struct Tls {
    config: ArcSwap<ServerConfig>,
}

impl Tls {
    /// Loads the files, and follows them until `stop`. A bad pair never replaces a good one.
    pub(crate) fn follow(
        files: CertificateFiles,
        stop: CancellationToken,
    ) -> Result<Arc<Self>, CertificateError> {
        let mut served = Pem::read(&files)?;
        let tls = Arc::new(Self { config: ArcSwap::from_pointee(served.config(&files)?) });
        let shared = Arc::clone(&tls);
        thread::spawn(move || {
            let mut complaint = None;
            while !stop.is_cancelled() {
                thread::sleep(POLL_INTERVAL);
                let error = shared.reload(&files, &mut served).err().map(|error| causes(&error));
                if error.is_some() && error != complaint {
                    warn!(error, "keeping the previous certificate");
                }
                complaint = error;
            }
        });
        Ok(tls)
    }

    pub(crate) fn acceptor(&self) -> TlsAcceptor {
        self.config.load_full().into()
    }

    fn reload(&self, files: &CertificateFiles, served: &mut Pem) -> Result<(), CertificateError> {
        let current = Pem::read(files)?;
        if current != *served {
            self.config.store(Arc::new(current.config(files)?));
            *served = current;
            info!(file = %files.certificate.display(), "reloaded the certificate");
        }
        Ok(())
    }
}

/// rustls deprecates ring for its lack of post-quantum key exchange, but kube is built on it.
#[expect(deprecated)]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

#[derive(PartialEq)]
struct Pem {
    certificate: Vec<u8>,
    key: Vec<u8>,
}

impl Pem {
    fn read(files: &CertificateFiles) -> Result<Self, CertificateError> {
        let read = |flag, path: &Path| {
            fs::read(path).map_err(|source| CertificateError::Read {
                flag,
                path: path.into(),
                source,
            })
        };
        Ok(Self {
            certificate: read("--tls-cert-file", &files.certificate)?,
            key: read("--tls-key-file", &files.key)?,
        })
    }

    fn config(&self, files: &CertificateFiles) -> Result<ServerConfig, CertificateError> {
        let chain =
            CertificateDer::pem_slice_iter(&self.certificate).collect::<Result<Vec<_>, _>>();
        let chain = (chain.ok().filter(|chain| !chain.is_empty()))
            .ok_or_else(|| CertificateError::ParseCertificate(files.certificate.clone()))?;
        let key = PrivateKeyDer::from_pem_slice(&self.key)
            .map_err(|_| CertificateError::ParseKey(files.key.clone()))?;
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(CertificateError::Pair)?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(config)
    }
}
