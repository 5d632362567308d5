//! An HTTP client for loopback. Its blocking calls make a new connection for each request.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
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
use tokio_util::either::Either;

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
    async fn read(response: hyper::Response<Incoming>) -> Result<Self> {
        let (head, body) = response.into_parts();
        let body = String::from_utf8_lossy(&body.collect().await?.to_bytes()).into_owned();
        Ok(Self { status: head.status.as_u16(), body })
    }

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
        self.exchange(self.request(method, path, content_type, body)?)
    }

    pub(crate) fn exchange(&self, request: Request<Full<Bytes>>) -> Result<Response> {
        let exchange = async { Response::read(self.connect().await?.send(request).await?).await };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async { tokio::time::timeout(PATIENCE, exchange).await? })
    }

    /// POSTs each JSON body in turn on one connection, with a bearer token.
    pub fn post_each(
        &self,
        path: &str,
        token: &str,
        bodies: impl IntoIterator<Item = String>,
    ) -> Result<Vec<Response>> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            let (mut connection, mut answers) = (self.connect().await?, Vec::new());
            for body in bodies {
                let mut request =
                    self.request(Method::POST, path, "application/json", body.into())?;
                request.headers_mut().insert("authorization", format!("Bearer {token}").parse()?);
                let exchange = async { Response::read(connection.send(request).await?).await };
                answers.push(tokio::time::timeout(PATIENCE, exchange).await??);
            }
            Ok(answers)
        })
    }

    /// A request for a [`Connection`].
    pub fn request(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: Bytes,
    ) -> Result<Request<Full<Bytes>>> {
        let scheme = if self.ca.is_some() { "https" } else { "http" };
        let request = match self.protocol {
            Protocol::Http1 => {
                Request::builder().uri(path).header("host", self.address.to_string())
            }
            Protocol::Http2 => Request::builder().uri(format!("{scheme}://{}{path}", self.address)),
        };
        Ok(request.method(method).header("content-type", content_type).body(Full::new(body))?)
    }

    /// Opens a connection that can be kept alive.
    pub async fn connect(&self) -> Result<Connection> {
        let stream = TokioIo::new(self.stream().await?);
        Ok(Connection(match self.protocol {
            Protocol::Http1 => {
                let (sender, connection) = http1::handshake(stream).await?;
                tokio::spawn(connection);
                Sender::Http1(sender)
            }
            Protocol::Http2 => {
                let (sender, connection) = http2::handshake(TokioExecutor::new(), stream).await?;
                tokio::spawn(connection);
                Sender::Http2(sender)
            }
        }))
    }

    /// Opens one that speaks no HTTP by itself.
    pub async fn stream(&self) -> Result<impl AsyncRead + AsyncWrite + Unpin + Send + use<>> {
        let stream = TcpStream::connect(self.address).await?;
        stream.set_nodelay(true)?;
        let Some(ca) = &self.ca else { return Ok(Either::Left(stream)) };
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
        Ok(Either::Right(stream))
    }
}

/// An open connection.
pub struct Connection(Sender);

enum Sender {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2(http2::SendRequest<Full<Bytes>>),
}

impl Connection {
    /// Sends a request, and waits for the head of its answer.
    pub async fn send(
        &mut self,
        request: Request<Full<Bytes>>,
    ) -> Result<hyper::Response<Incoming>> {
        Ok(match &mut self.0 {
            Sender::Http1(sender) => {
                sender.ready().await?;
                sender.send_request(request).await?
            }
            Sender::Http2(sender) => sender.send_request(request).await?,
        })
    }
}
