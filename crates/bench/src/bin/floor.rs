//! The least that a webhook can do: read the review, pass over its JSON once, and answer a constant.
//!
//! It takes a port, and the certificate in its folder. Like Pillion's webhook, it has one thread.

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::de::IgnoredAny;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

/// About as long as an answer with a patch.
static ANSWER: [u8; 1500] = [b' '; 1500];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let port = std::env::args().nth(1).context("give a port")?.parse()?;
    let chain = vec![CertificateDer::from_pem_file("tls.crt")?];
    #[expect(deprecated, reason = "ring is the workspace's one provider")]
    let mut tls = ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_file("tls.key")?)?;
    tls.alpn_protocols = vec![b"http/1.1".to_vec()];
    let acceptor = TlsAcceptor::from(Arc::new(tls));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let handshake = acceptor.accept(stream);
        tokio::spawn(async move {
            let stream = TokioIo::new(handshake.await?);
            anyhow::Ok(http1::Builder::new().serve_connection(stream, service_fn(answer)).await?)
        });
    }
}

async fn answer(request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
    serde_json::from_slice::<IgnoredAny>(&request.into_body().collect().await?.to_bytes())?;
    Ok(Response::new(Full::new(Bytes::from_static(&ANSWER))))
}
