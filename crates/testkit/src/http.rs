//! A blocking HTTP client for loopback, with a new connection for each request.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::{http1, http2};
use hyper::{Method, Request};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::PATIENCE;

/// A version of HTTP.
#[derive(Debug, Clone, Copy)]
pub enum Protocol {
    /// HTTP/1.1.
    Http1,
    /// HTTP/2.
    Http2,
}

/// Where and how to send requests.
#[derive(Debug, Clone)]
pub struct Client {
    /// The server.
    pub address: SocketAddr,
    /// The CAs to trust, in PEM. `None` is plain HTTP.
    pub ca: Option<String>,
    /// The version to speak.
    pub protocol: Protocol,
}

/// An answer.
#[derive(Debug)]
pub struct Response {
    /// Its status code.
    pub status: u16,
    /// Its body.
    pub body: String,
}

impl Response {
    /// The body of a 200 answer, parsed.
    pub fn json(&self) -> Result<Value> {
        ensure!(self.status == 200, "HTTP {}: {}", self.status, self.body);
        Ok(serde_json::from_str(&self.body)?)
    }
}

impl Client {
    /// Sends a GET.
    pub fn get(&self, path: &str) -> Result<Response> {
        self.send(Method::GET, path, "text/plain", Bytes::new())
    }

    /// Sends a POST.
    pub fn post(&self, path: &str, content_type: &str, body: impl Into<Bytes>) -> Result<Response> {
        self.send(Method::POST, path, content_type, body.into())
    }

    fn send(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: Bytes,
    ) -> Result<Response> {
        let scheme = if self.ca.is_some() { "https" } else { "http" };
        let request = Request::builder()
            .method(method)
            .uri(format!("{scheme}://{}{path}", self.address))
            .header("content-type", content_type)
            .body(Full::new(body))?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async { tokio::time::timeout(PATIENCE, self.connect(request)).await? })
    }

    async fn connect(&self, request: Request<Full<Bytes>>) -> Result<Response> {
        let stream = TcpStream::connect(self.address).await?;
        let Some(ca) = &self.ca else { return self.exchange(stream, request).await };
        let mut roots = RootCertStore::empty();
        for root in CertificateDer::pem_slice_iter(ca.as_bytes()) {
            roots.add(root?)?;
        }
        #[expect(deprecated, reason = "ring is the workspace's one provider")]
        let mut tls = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        let alpn = if matches!(self.protocol, Protocol::Http2) { "h2" } else { "http/1.1" };
        tls.alpn_protocols = vec![alpn.into()];
        let connector = TlsConnector::from(Arc::new(tls));
        let stream = connector.connect(self.address.ip().into(), stream).await?;
        ensure!(stream.get_ref().1.alpn_protocol() == Some(alpn.as_bytes()), "{alpn} was declined");
        self.exchange(stream, request).await
    }

    async fn exchange(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        request: Request<Full<Bytes>>,
    ) -> Result<Response> {
        let stream = TokioIo::new(stream);
        let response = match self.protocol {
            Protocol::Http1 => {
                let (mut sender, connection) = http1::handshake(stream).await?;
                tokio::spawn(connection);
                sender.send_request(request).await?
            }
            Protocol::Http2 => {
                let (mut sender, connection) =
                    http2::handshake(TokioExecutor::new(), stream).await?;
                tokio::spawn(connection);
                sender.send_request(request).await?
            }
        };
        let status = response.status().as_u16();
        let body = response.into_body().collect().await?.to_bytes();
        Ok(Response { status, body: String::from_utf8_lossy(&body).into_owned() })
    }
}
