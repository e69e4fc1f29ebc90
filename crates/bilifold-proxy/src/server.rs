//! The listening end: accepts requests and hands each to the turn or straight to the upstream.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use bilifold_store::{Config, Home};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use crate::upstream::{Upstream, end_to_end};
use crate::{Routes, guard};

/// What a proxy needs to run.
pub struct Options {
    /// Where requests go.
    pub routes: Routes,
    /// Where the store lives.
    pub home: Home,
    /// The user's settings.
    pub config: Config,
    /// The host's name, if a launcher knows it.
    pub host: Option<String>,
    /// The project's directory, for requests that do not name one.
    pub directory: Option<PathBuf>,
    /// A stored conversation that a new one starts from.
    pub from: Option<String>,
    /// How long the upstream may send nothing before it counts as dead.
    pub silence_limit: Duration,
}

impl Options {
    /// Options for a proxy that knows nothing of its host.
    pub fn new(routes: Routes, home: Home, config: Config) -> Self {
        Self { routes, home, config, host: None, directory: None, from: None, silence_limit: Duration::from_secs(600) }
    }
}

struct Shared {
    options: Options,
    upstream: Upstream,
    requests: AtomicU64,
}

/// A running proxy. Dropping it stops it.
pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
    server: JoinHandle<io::Result<()>>,
}

impl Proxy {
    /// Listens on a loopback address, on the current Tokio runtime, which must be multi-threaded.
    pub async fn start(address: SocketAddr, options: Options) -> io::Result<Self> {
        if !address.ip().is_loopback() {
            return Err(io::Error::other("Bilifold listens on loopback only; use 127.0.0.1 or [::1]"));
        }
        let listener = TcpListener::bind(address).await?;
        let address = listener.local_addr()?;
        let upstream = Upstream::new(options.silence_limit);
        let shared = Arc::new(Shared { options, upstream, requests: AtomicU64::new(0) });
        // Without this, small stream events wait for each other. A socket that refuses it still works.
        let listener = listener.tap_io(|socket| _ = socket.set_nodelay(true));
        let app = axum::Router::new().fallback(handle).with_state(shared.clone());
        Ok(Self { address, shared, server: tokio::spawn(axum::serve(listener, app).into_future()) })
    }

    /// The address that the proxy listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The base URL to give a host.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// How many requests have been let in.
    pub fn requests(&self) -> u64 {
        self.shared.requests.load(Ordering::Relaxed)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn handle(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    if let Some(objection) = guard::objection(&parts.headers) {
        return (StatusCode::FORBIDDEN, objection).into_response();
    }
    let url = match shared.options.routes.resolve(&parts) {
        Ok(url) => url,
        Err(reason) => return (StatusCode::FORBIDDEN, reason).into_response(),
    };
    shared.requests.fetch_add(1, Ordering::Relaxed);
    if parts.headers.contains_key("upgrade") {
        return StatusCode::UPGRADE_REQUIRED.into_response();
    }
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    match shared.upstream.send(parts.method, &url, end_to_end(&parts.headers), body.into()).await {
        Ok(reply) => {
            (reply.status(), end_to_end(reply.headers()), Body::from_stream(reply.bytes_stream())).into_response()
        }
        Err(error) => (StatusCode::BAD_GATEWAY, error.to_string()).into_response(),
    }
}
