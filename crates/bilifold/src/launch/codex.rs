//! Codex.
//!
//! Each provider keeps its name, key and headers; `-c` replaces only its base URL. Codex has no switch for its own
//! compaction, but goes by the usage that we report. The proxy keeps to Codex's window, and so folds first.

use std::path::Path;

use anyhow::{Context, Result};
use bilifold_proxy::Routes;
use serde_json::{Value, json};

use super::generic::OPENAI;
use super::{Host, Launch, Plan, user};

/// What `bilifold codex` launches.
pub const HOST: Host = Host {
    name: "codex",
    offline_commands: &[
        "completion",
        "doctor",
        "features",
        "help",
        "login",
        "logout",
        "mcp",
        "plugin",
        "sandbox",
        "update",
    ],
    plan,
};

const OVERRIDE: &[&str] = &["-c", "--config"];
/// Where the built-in provider goes under a ChatGPT login.
const CHATGPT: &str = "https://chatgpt.com/backend-api/codex";
/// The smallest window that Codex takes a model to have, and the percentage of it at which it compacts.
const WINDOW: u64 = 272_000;
const OWN_THRESHOLD: u64 = 90;

fn plan(launch: &mut Launch) -> Result<Plan> {
    if launch.args.has(&["--cloud"]) || !launch.args.values(&["--remote"]).is_empty() {
        return Ok(Plan::Direct("a remote session calls its model from another machine".into()));
    }
    if launch.args.has(&["--oss"]) {
        return Ok(Plan::Direct("--oss picks its own address (add the server to model_providers instead)".into()));
    }
    let config = read_config(launch)?;
    let mut routes = Routes::default();
    match config["openai_base_url"].as_str().filter(|url| !url.is_empty()) {
        Some(url) => routes.add(OPENAI.name, user::upstream("openai_base_url", url)?),
        None => {
            // The request tells which login it has. Files do not: it may be in a keyring, or be made in this run.
            routes.add(OPENAI.name, OPENAI.default.parse()?);
            routes.add_for_header(OPENAI.name, "chatgpt-account-id", CHATGPT.parse()?);
        }
    }
    let mut keys = vec![("openai_base_url".to_owned(), OPENAI.name.to_owned())];
    let chosen = config["model_provider"].as_str().unwrap_or(OPENAI.name);
    let mut chosen_is_routed = chosen == OPENAI.name;
    // Not only the chosen one: a resumed conversation goes back to the provider that it began with.
    for (name, provider) in config["model_providers"].as_object().into_iter().flatten() {
        // `-c` splits its key at each dot, and AWS signs the address.
        if name.contains(['.', '=']) || provider.get("aws").is_some() {
            continue;
        }
        let Some(url) = provider["base_url"].as_str() else { continue };
        let (key, route) = (format!("model_providers.{name}.base_url"), format!("provider{}", keys.len()));
        match user::upstream(&key, url) {
            Ok(upstream) => routes.add(&route, upstream),
            Err(error) if name == chosen => return Err(error),
            Err(_) => continue,
        }
        keys.push((key, route));
        chosen_is_routed |= name == chosen;
    }
    if !chosen_is_routed {
        return Ok(Plan::Direct(format!("the provider {chosen:?} has no base_url that the proxy can stand in for")));
    }
    let tokens = |key: &str| config[key].as_u64().filter(|&tokens| tokens > 0);
    let own_limit = tokens("model_auto_compact_token_limit").map(|limit| limit.saturating_mul(100) / OWN_THRESHOLD);
    launch.window_ceiling = Some(tokens("model_context_window").unwrap_or(WINDOW).min(own_limit.unwrap_or(u64::MAX)));
    let directory = launch.args.values(&["-C", "--cd"]).pop().unwrap_or_default();
    launch.directory = launch.directory.join(directory).components().collect();
    Ok(Plan::proxy(routes, move |launch, proxy| {
        let overrides = keys.iter().flat_map(|(key, route)| ["-c".to_owned(), format!("{key}={proxy}/{route}")]);
        // The last override wins, and those after a subcommand displace those before it.
        launch.args.insert_after(OVERRIDE, overrides);
        Ok(())
    }))
}

/// The layers that can choose a provider, merged. A project's own config cannot.
fn read_config(launch: &Launch) -> Result<Value> {
    let home = user::folder("CODEX_HOME", ".codex")?;
    let profile = launch.args.values(&["-p", "--profile"]).pop().map(|name| home.join(format!("{name}.config.toml")));
    let mut config = json!({});
    for path in [Path::new("/etc/codex/config.toml"), &home.join("config.toml")].into_iter().chain(profile.as_deref()) {
        let text = user::text(path)?.unwrap_or_default();
        // The parser's full error quotes the line, which can hold a key.
        let layer = toml::from_str(&text).map_err(|error| anyhow::anyhow!("{}", error.message()));
        merge(&mut config, layer.with_context(|| format!("{} is not valid TOML", path.display()))?);
    }
    for pair in launch.args.values(OVERRIDE) {
        let Some((key, text)) = pair.split_once('=') else { continue };
        let value = match toml::from_str::<Value>(&format!("value = {text}")) {
            Ok(mut table) => table["value"].take(),
            Err(_) => text.trim().trim_matches(['"', '\'']).into(),
        };
        merge(&mut config, key.trim().rsplit('.').fold(value, |value, name| json!({ name: value })));
    }
    Ok(config)
}

fn merge(base: &mut Value, layer: Value) {
    match (base, layer) {
        (Value::Object(base), Value::Object(layer)) => {
            layer.into_iter().for_each(|(name, value)| merge(base.entry(name).or_insert(Value::Null), value));
        }
        (base, layer) => *base = layer,
    }
}
