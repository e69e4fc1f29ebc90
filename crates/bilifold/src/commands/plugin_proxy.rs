//! `bilifold plugin-proxy`: the proxy as the opencode plugin and the pi extension start it.
//!
//! The plugin writes its options as one line of JSON, and reads the proxy's URL, its key and any faults in the settings
//! as another. The proxy ends when its standard input closes, which the system sees to however the host ends.

use std::process::ExitCode;
use std::{env, io};

use anyhow::{Context, Result};
use bilifold_proxy::{Options, Routes};
use bilifold_store::{Config, Home};
use serde_json::{Value, json};

use crate::{launch, output};

/// Run the proxy for a plugin
#[derive(clap::Args)]
pub struct Args {
    /// The host that the plugin runs in
    host: String,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let line = io::stdin().lines().next().context("the plugin sent no options")??;
        let plugin_options: Value = serde_json::from_str(&line).context("the plugin's options are not JSON")?;
        let home = Home::locate()?;
        let (routes, key) = Routes::keyed()?;
        let config = Config::load(&home).with_plugin_options(plugin_options);
        let problems: Vec<_> = config.report().problems().chain(launch::storage_problem(&home)).collect();
        let mut options = Options::new(routes, home, config);
        options.host = Some(self.host);
        options.directory = env::current_dir().ok();
        options.from = env::var(launch::FROM).ok();
        let serving = launch::start_proxy(options)?;
        output::print_json(&json!({ "key": key, "url": serving.proxy.url(), "problems": problems }))?;
        // A broken pipe means the same as a closed one.
        _ = io::copy(&mut io::stdin(), &mut io::sink());
        Ok(ExitCode::SUCCESS)
    }
}
