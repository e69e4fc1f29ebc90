//! The listening end: accepts requests and hands each to the turn or straight to the upstream.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::Response;
use bilifold_store::{About, Config, Home, Store};
use tokio::task::JoinHandle;

use crate::peer::{Caller, Listener};
use crate::shared::Shared;
use crate::{Network, Routes, Url, guard, intake, outlet};

/// Called with a conversation's session id, on a thread that may block.
pub type OnCompaction = Arc<dyn Fn(&str) + Send + Sync>;

/// Called with the names of the conversation that a request goes on with, on a thread that may block.
pub type OnTurn = Box<dyn Fn(&About) + Send + Sync>;

/// Sees the path and the headers of each request that has an upstream, and can give a reason to refuse it.
pub type Admit = Box<dyn Fn(&str, bilifold_core::hosts::Headers) -> Result<(), String> + Send + Sync>;

/// What a proxy needs to run.
pub struct Options {
    /// Where requests go.
    pub routes: Routes,
    /// How the upstreams are reached.
    pub network: Network,
    /// Whether to refuse the processes of other users, where the system tells whose a connection is.
    pub owner_only: bool,
    /// A further check of each request.
    pub admit: Option<Admit>,
    /// Where the store lives.
    pub home: Home,
    /// A store to use in place of that one.
    pub store: Option<Arc<dyn Store>>,
    /// The user's settings.
    pub config: Config,
    /// The host's name, if a launcher knows it.
    pub host: Option<String>,
    /// The project's directory, for requests that do not name one.
    pub directory: Option<PathBuf>,
    /// A stored conversation that a new one starts from.
    pub from: Option<String>,
    /// The most tokens that the host takes a window to have, if its own compaction cannot be turned off.
    pub window_ceiling: Option<u64>,
    /// How long the upstream may send nothing before it counts as dead.
    pub silence_limit: Duration,
    /// How long a streaming host goes without bytes while we work, before it gets a keep-alive.
    pub keep_alive: Duration,
    /// How long a conversation stays in memory after its last request.
    pub idle_limit: Duration,
    /// What to do after a conversation has been folded at the threshold.
    pub on_compaction: Option<OnCompaction>,
    /// What to do at each request that is part of a conversation.
    pub on_turn: Option<OnTurn>,
}

impl Options {
    /// Options for a proxy that knows nothing of its host.
    pub fn new(routes: Routes, home: Home, config: Config) -> Self {
        Self {
            routes,
            network: Network::default(),
            owner_only: false,
            admit: None,
            home,
            store: None,
            config,
            host: None,
            directory: None,
            from: None,
            window_ceiling: None,
            silence_limit: Duration::from_secs(600),
            keep_alive: Duration::from_secs(5),
            idle_limit: Duration::from_secs(240),
            on_compaction: None,
            on_turn: None,
        }
    }
}

/// A running proxy. Dropping it stops it.
pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
    server: JoinHandle<io::Result<()>>,
    janitor: JoinHandle<()>,
}

impl Proxy {
    /// Listens on a loopback address, on the current Tokio runtime, which must be multi-threaded.
    pub async fn start(address: SocketAddr, options: Options) -> io::Result<Self> {
        Self::on(Self::bind(address)?, options)
    }

    /// Takes a loopback address, for [`Self::on`].
    pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
        if !address.ip().is_loopback() {
            return Err(io::Error::other("Bilifold listens on loopback only; use 127.0.0.1 or [::1]"));
        }
        TcpListener::bind(address)
    }

    /// Like [`Self::start`], on a socket that is listening already and can outlast this process.
    pub fn on(listener: TcpListener, options: Options) -> io::Result<Self> {
        let address = listener.local_addr()?;
        // Without a secret anyone may call, and must then be told apart.
        let listener = Listener::new(listener, options.owner_only || !options.routes.has_secret())?;
        let shared = Arc::new(Shared::new(options)?);
        let app = axum::Router::new().fallback(handle).with_state(shared.clone());
        let app = app.into_make_service_with_connect_info::<Caller>();
        let (server, janitor) =
            (tokio::spawn(axum::serve(listener, app).into_future()), tokio::spawn(tidy(shared.clone())));
        Ok(Self { address, shared, server, janitor })
    }

    /// The address that the proxy listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The base URL to give a host.
    pub fn url(&self) -> String {
        format!("http://{}{}", self.address, self.shared.options.routes.root())
    }

    /// How many conversations are in memory.
    pub fn conversations(&self) -> usize {
        self.shared.registry.sessions().len()
    }

    /// Waits until no request for a summary is under way.
    pub async fn settle(&self) {
        for live in self.shared.registry.sessions() {
            live.summary_done().await;
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.server.abort();
        self.janitor.abort();
    }
}

async fn handle(
    State(shared): State<Arc<Shared>>,
    ConnectInfo(caller): ConnectInfo<Caller>,
    request: Request,
) -> Response {
    let (mut parts, body) = request.into_parts();
    let url = match upstream_for(&shared.options, caller, &mut parts) {
        Ok(url) => url,
        Err(reason) => return outlet::error(intake::format_of(&parts), StatusCode::FORBIDDEN, &reason),
    };
    let header = |name: &str| Some(String::from_utf8_lossy(parts.headers.get(name)?.as_bytes()).into());
    // On a 403 hosts blame the login, and on a 5xx they retry. On this status they show the reason.
    if let Some(Err(reason)) = shared.options.admit.as_ref().map(|admit| admit(parts.uri.path(), &header)) {
        return outlet::error(intake::format_of(&parts), StatusCode::BAD_REQUEST, &reason);
    }
    intake::take(shared, caller, parts, url, body).await
}

/// Where a request goes, or why its sender may not use the proxy.
fn upstream_for(options: &Options, caller: Caller, parts: &mut Parts) -> Result<Url, String> {
    if options.owner_only && caller != Caller::Owner {
        return Err("this proxy serves only the user who started it".into());
    }
    guard::objection(&parts.headers).map_or(Ok(()), Err)?;
    options.routes.enter(parts)?;
    options.routes.resolve(parts)
}

/// Lets idle conversations leave memory. They come back from the store.
async fn tidy(shared: Arc<Shared>) {
    loop {
        tokio::time::sleep(shared.options.idle_limit / 8).await;
        tokio::task::block_in_place(|| shared.tidy());
    }
}
