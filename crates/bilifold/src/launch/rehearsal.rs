//! What a launcher would do, found out without running anything.

use std::env;
use std::process::Command;

use anyhow::Result;
use bilifold_proxy::Url;
use bilifold_store::Home;

use super::{Arguments, Host, Launch, Plan, private_scratch};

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
