//! opencode. The plugin does the work; the launcher only adds it to the inline config.

use std::path::Path;

use anyhow::{Context, Result};
use bilifold_proxy::Url;
use bilifold_store::Home;
use serde_json::Value;

use super::install::{Change, Entry};
use super::{Host, Launch, Plan, plugins, user};

/// What `bilifold opencode` launches.
pub const HOST: Host = Host {
    name: "opencode",
    offline_commands: &["auth", "completion", "export", "import", "mcp", "models", "session", "stats", "upgrade"],
    one_prompt: &["run"],
    server: &["acp", "serve", "web"],
    resume: Some("--session {}"),
    entries,
    plan,
};

const INLINE_CONFIG: &str = "OPENCODE_CONFIG_CONTENT";
const CONFIG_HOME: &str = "XDG_CONFIG_HOME";

fn plan(launch: &mut Launch) -> Result<Plan> {
    let clean = launch.args.take_leading("--clean");
    if launch.args.has(&["--pure"]) || user::variable("OPENCODE_PURE").is_some_and(|value| user::is_on(&value)) {
        return Ok(Plan::Direct("--pure turns all plugins off (--clean keeps only ours)".into()));
    }
    let theirs = user::variable(INLINE_CONFIG).filter(|_| !clean).unwrap_or("{}".into());
    let mut config = user::parse_json(&theirs).with_context(|| format!("{INLINE_CONFIG} is not valid JSON"))?;
    let list = config.as_object_mut().map(|config| config.entry("plugin").or_insert(Value::Array(Vec::new())));
    let list = list.and_then(Value::as_array_mut);
    let list = list.with_context(|| format!("{INLINE_CONFIG} must be an object, and its plugin a list"))?;
    list.push(plugin_url(&plugins::unpack(&launch.home)?)?.into());
    launch.command.env(INLINE_CONFIG, config.to_string());
    if clean {
        isolate(launch)?;
    }
    Ok(Plan::Plugin)
}

/// Hides every config of the user's. Logins and conversations are data, and stay.
fn isolate(launch: &mut Launch) -> Result<()> {
    let folder = launch.home.private_folder("opencode-clean")?;
    launch
        .command
        .env(CONFIG_HOME, &folder)
        // The plugin puts this back, for git, for the agent's commands and for our own config.
        .env("BILIFOLD_USER_CONFIG_HOME", user::folder(CONFIG_HOME, ".config")?)
        // Nothing else keeps it from reading `~/.opencode`.
        .env("OPENCODE_TEST_HOME", &folder)
        .env("OPENCODE_DISABLE_PROJECT_CONFIG", "1")
        .env_remove("OPENCODE_CONFIG")
        .env_remove("OPENCODE_CONFIG_DIR");
    Ok(())
}

fn plugin_url(plugins: &Path) -> Result<String> {
    let url = Url::from_file_path(plugins.join("opencode.js")).ok();
    Ok(url.with_context(|| format!("{} is not an absolute path", plugins.display()))?.into())
}

/// The entry that turns the plugin on for good.
fn entries(home: &Home, _: &str) -> Result<Vec<Entry>> {
    let folder = user::folder(CONFIG_HOME, ".config")?.join("opencode");
    // Of several files, the list in the first replaces the others'.
    let files = ["opencode.jsonc", "opencode.json", "config.json"].map(|name| folder.join(name));
    let with_list = files.iter().find(|file| user::json(file).is_ok_and(|config| config.get("plugin").is_some()));
    let file = with_list.or(files.iter().find(|file| file.exists())).unwrap_or(&files[1]).clone();
    Ok(vec![Entry { file, change: Change::Item { list: "plugin".into(), value: plugin_url(&plugins::folder(home))? } }])
}
