//! What a launcher would do, found out without running anything.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::Result;
use bilifold_proxy::Url;
use bilifold_store::Home;

use super::{Arguments, Host, Launch, Plan, plugins, private_scratch};

/// Where a host's requests would go.
pub enum Outlook {
    /// Through the proxy.
    Proxied {
        /// As far as they are known before the host runs.
        upstreams: Vec<Url>,
        /// The largest window in which we fold before the host compacts.
        window_ceiling: Option<u64>,
    },
    /// Past the proxy, for this reason.
    Direct(String),
}

/// Plans a launch with no arguments. What a plan writes goes to a folder that is then removed.
pub fn rehearse(host: &Host) -> Result<Outlook> {
    let scratch = private_scratch()?;
    let mut launch = Launch {
        args: Arguments::new([""; 0]),
        command: Command::new(host.name),
        directory: env::current_dir()?,
        home: Home::at(scratch.path()),
        scratch: scratch.path().to_owned(),
        window_ceiling: None,
    };
    let upstreams = match (host.plan)(&mut launch)? {
        Plan::Proxy(routes, _) => routes.upstreams().cloned().collect(),
        Plan::Plugin | Plan::Relaunch(_) => Vec::new(),
        Plan::Direct(reason) => return Ok(Outlook::Direct(reason)),
    };
    Ok(Outlook::Proxied { upstreams, window_ceiling: launch.window_ceiling })
}

/// Where `bilifold install` has told the plugins to look for the binary.
pub fn recorded_binary(home: &Home) -> Option<PathBuf> {
    fs::read_to_string(plugins::folder(home).join("binary-path")).ok().map(PathBuf::from)
}
