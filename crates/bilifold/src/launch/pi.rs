//! pi. Our extension does the work, since only pi knows its providers' addresses.

use std::path::Path;

use anyhow::Result;

use super::install::Entry;
use super::{Host, Launch, Plan, plugins, user};

/// What `bilifold pi` launches.
pub const HOST: Host =
    Host { name: "pi", offline_commands: &["config", "install", "list", "remove", "uninstall", "update"], plan };

const EXTENSION: &str = "pi.js";

fn plan(launch: &mut Launch) -> Result<Plan> {
    let extension = plugins::unpack(&launch.home)?.join(EXTENSION);
    launch.args.prepend([Path::new("--extension"), &extension]);
    Ok(Plan::Plugin)
}

/// The entry that turns the extension on for good.
pub fn entry(plugins: &Path) -> Result<Entry> {
    Ok(Entry {
        host: HOST.name,
        file: user::folder("PI_CODING_AGENT_DIR", ".pi/agent")?.join("settings.json"),
        list: "extensions",
        value: plugins.join(EXTENSION).to_string_lossy().into_owned(),
    })
}
