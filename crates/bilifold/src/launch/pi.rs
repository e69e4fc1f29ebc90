//! pi. Our extension does the work, since only pi knows its providers' addresses.

use std::path::Path;

use anyhow::Result;
use bilifold_store::Home;

use super::install::{Change, Entry};
use super::{Host, Launch, Plan, plugins, user};

/// What `bilifold pi` launches.
pub const HOST: Host = Host {
    name: "pi",
    offline_commands: &["config", "install", "list", "remove", "uninstall", "update"],
    one_prompt: &["-p", "--print"],
    server: &["--mode"],
    resume: Some("--session {}"),
    entries,
    plan,
};

const EXTENSION: &str = "pi.js";

fn plan(launch: &mut Launch) -> Result<Plan> {
    let extension = plugins::unpack(&launch.home)?.join(EXTENSION);
    launch.args.prepend([Path::new("--extension"), &extension]);
    Ok(Plan::Plugin)
}

/// The entry that turns the extension on for good.
fn entries(home: &Home, _: &str) -> Result<Vec<Entry>> {
    let value = plugins::folder(home).join(EXTENSION).to_string_lossy().into_owned();
    let file = user::folder("PI_CODING_AGENT_DIR", ".pi/agent")?.join("settings.json");
    Ok(vec![Entry { file, change: Change::Item { list: "extensions".into(), value } }])
}
