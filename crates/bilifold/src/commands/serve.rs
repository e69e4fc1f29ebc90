//! `bilifold serve`.

use std::net::SocketAddr;
use std::process::ExitCode;

use anyhow::{Context, Result};
use bilifold_proxy::{Options, Proxy, Routes, Url};
use bilifold_store::{Config, Home};

/// Run the proxy alone, in front of one provider
#[derive(clap::Args)]
#[command(after_help = "Example:\n  bilifold serve --listen 127.0.0.1:8787 --upstream https://api.anthropic.com")]
pub struct Args {
    /// The loopback address to listen on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8787")]
    listen: SocketAddr,
    /// The provider's base URL; each request's path is added to it
    #[arg(long, value_name = "URL")]
    upstream: Url,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let home = Home::locate()?;
        let config = Config::load(&home);
        crate::logging::to_stderr(&config);
        let mut options = Options::new(Routes::to(self.upstream), home, config);
        options.on_compaction = Some(crate::snapshot::automatic::on_compaction(&options.home));
        tokio::runtime::Runtime::new()?.block_on(async {
            let proxy = Proxy::start(self.listen, options)
                .await
                .with_context(|| format!("cannot listen on {}", self.listen))?;
            tracing::info!("listening on {}", proxy.url());
            tokio::signal::ctrl_c().await?;
            Ok(ExitCode::SUCCESS)
        })
    }
}
