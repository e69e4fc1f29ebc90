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
    /// Through the proxy, to these upstreams, as far as they are known before the host runs.
    Proxied(Vec<Url>),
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
    Ok(match (host.plan)(&mut launch)? {
        Plan::Proxy(routes, _) => Outlook::Proxied(routes.upstreams().cloned().collect()),
        Plan::Plugin | Plan::Relaunch(_) => Outlook::Proxied(Vec::new()),
        Plan::Direct(reason) => Outlook::Direct(reason),
    })
}

/// Where `bilifold install` has told the plugins to look for the binary.
pub fn recorded_binary(home: &Home) -> Option<PathBuf> {
    fs::read_to_string(plugins::folder(home).join("binary-path")).ok().map(PathBuf::from)
}
