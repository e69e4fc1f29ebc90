//! Codex.
//!
//! Each provider keeps its name, key and headers; `-c` replaces only its base URL. Codex has no switch for its own
//! compaction, but goes by the usage that we report. The proxy keeps to Codex's window, and so folds first.

use std::path::PathBuf;

use anyhow::Result;
use bilifold_proxy::Network;
use serde_json::{Value, json};

use super::generic::OPENAI;
use super::install::shim;
use super::sidecar::{Assignment, Pin};
use super::{Host, Launch, Plan, chatgpt, hook, network, user};

/// What `bilifold codex` launches.
pub const HOST: Host = Host {
    name: "codex",
    offline_commands: &[
        "agents",
        "archive",
        "completion",
        "delete",
        "doctor",
        "exec-server",
        "features",
        "help",
        "login",
        "logout",
        "mcp",
        "migrate-nfs-db",
        "migrate-rollouts",
        "plugin",
        "queue",
        "remote-control",
        "sandbox",
        "unarchive",
        "update",
    ],
    one_prompt: &["exec", "e", "review"],
    server: &["app-server", "mcp-server"],
    resume: Some("resume {}"),
    entries: shim::entries,
    plan,
};

const OVERRIDE: &[&str] = &["-c", "--config"];
const HOME: &str = "CODEX_HOME";
const BUILT_IN_URL: &str = "openai_base_url";
/// Where the built-in provider goes under a ChatGPT login.
const CHATGPT: &str = "https://chatgpt.com/backend-api/codex";
/// The proxy leaves this in the data folder when a request shows a login with a region, which no file had shown.
const BOUND_MARK: &str = "codex-has-region";
/// The smallest window that Codex takes a model to have, and the percentage of it at which it compacts.
const WINDOW: u64 = 272_000;
const OWN_THRESHOLD: u64 = 90;

fn plan(launch: &mut Launch) -> Result<Plan> {
    // The shared server outlives this command, and other programs use it.
    if launch.args.has(&["app-server"]) && launch.args.has(&["daemon", "proxy", "generate-ts", "generate-json-schema"])
    {
        return Ok(Plan::Offline);
    }
    if let Some(reason) = obstacle(launch) {
        return Ok(Plan::Direct(reason.into()));
    }
    let Some(network) = read_network()? else {
        return Ok(Plan::Direct("NO_PROXY in Codex's .env file lacks 127.0.0.1".into()));
    };
    let config = Config::read(launch)?;
    let mut assignment = Assignment { network, url_is_public: true, ..Assignment::default() };
    assignment.pins.once_a_conversation = true;
    assignment.pins.variables.push(HOME.into());
    let keys = config.route(&mut assignment)?;
    let chosen = config.chosen_provider();
    if chosen != OPENAI.name && !keys.iter().any(|(key, _)| *key == url_key(chosen)) {
        return Ok(Plan::Direct(format!("the provider {chosen:?} has no base_url that the proxy can stand in for")));
    }
    if config.own_url().is_none() {
        let mark = launch.home.data().join(BOUND_MARK);
        if chosen == OPENAI.name && has_own_backend(&config)? {
            return Ok(Plan::Direct("your ChatGPT workspace has a region or a backend of its own".into()));
        } else if chosen == OPENAI.name && mark.exists() {
            return Ok(Plan::Direct(format!(
                "your ChatGPT workspace has a region (if no longer, delete {})",
                mark.display()
            )));
        }
        assignment.pins.unbound_login = Some((OPENAI.name.into(), mark));
    }
    let tokens = |key: &str| config.merged[key].as_u64().filter(|&tokens| tokens > 0);
    let own_limit = tokens("model_auto_compact_token_limit").map(|limit| limit.saturating_mul(100) / OWN_THRESHOLD);
    assignment.window_ceiling =
        Some(tokens("model_context_window").unwrap_or(WINDOW).min(own_limit.unwrap_or(u64::MAX)));
    let directory = launch.args.values(&["-C", "--cd"]).pop().unwrap_or_default();
    launch.directory = launch.directory.join(directory).components().collect();
    Ok(Plan::proxy(assignment, move |launch, proxy| {
        let urls = keys.iter().map(|(key, route)| format!("{key}={proxy}/{route}"));
        let hooks = || hook::for_codex(&config.overrides["hooks"], &config.merged["hooks"]["state"]);
        let overrides = urls.chain(launch.shows_notices.then(hooks).flatten()).flat_map(|pair| ["-c".to_owned(), pair]);
        // The last override wins, and those after a subcommand displace those before it.
        launch.args.insert_after(OVERRIDE, overrides);
        Ok(())
    }))
}

fn obstacle(launch: &Launch) -> Option<&'static str> {
    if launch.args.has(&["--cloud", "--remote"]) {
        Some("a remote session calls its model from another machine")
    } else if launch.args.has(&["--oss"]) {
        Some("--oss picks its own address (add the server to model_providers instead)")
    } else if launch.is_wrapped(r#"\bCODEX_HOME=|--profile\b|base_url=\\?["']?(http|\$)"#) {
        Some("a wrapper script may choose the provider (have it call `bilifold codex`)")
    } else {
        None
    }
}

/// Gives nothing if Codex would send the requests for our proxy to a web proxy, whatever we set.
fn read_network() -> Result<Option<Network>> {
    let file = user::env_file(&user::folder(HOME, ".codex")?.join(".env"))?;
    // The file beats the environment, but cannot set Codex's own variables.
    let from_file = |name: &str| file.get(name).filter(|_| !name.starts_with("CODEX_")).cloned();
    let network = network::of_codex(&|name| from_file(name).or(user::variable(name)).filter(|value| !value.is_empty()));
    let is_caught = network.web_proxy.as_ref().is_some_and(|web_proxy| web_proxy.http.is_some())
        && file.get("NO_PROXY").is_some_and(|list| !user::excepts_loopback(list));
    Ok((!is_caught).then_some(network))
}

/// Codex asks ChatGPT where such a workspace's requests go, but not when it is given a base URL.
fn has_own_backend(config: &Config) -> Result<bool> {
    let login = user::json(&user::folder(HOME, ".codex")?.join("auth.json")).unwrap_or_default();
    let is_elsewhere = config.merged["chatgpt_base_url"].as_str().is_some_and(|url| !CHATGPT.starts_with(url));
    Ok(is_elsewhere
        || ["id_token", "access_token"].iter().filter_map(|name| login["tokens"][name].as_str()).any(chatgpt::is_bound))
}

fn url_key(provider: &str) -> String {
    format!("model_providers.{provider}.base_url")
}

/// The layers that can choose a provider. A project's own config cannot.
struct Config {
    /// From the strongest to the weakest.
    files: Vec<PathBuf>,
    overrides: Value,
    merged: Value,
}

impl Config {
    fn read(launch: &Launch) -> Result<Self> {
        let home = user::folder(HOME, ".codex")?;
        let profile =
            launch.args.values(&["-p", "--profile"]).pop().map(|name| home.join(format!("{name}.config.toml")));
        let files: Vec<_> =
            profile.into_iter().chain([home.join("config.toml"), "/etc/codex/config.toml".into()]).collect();
        let (mut merged, mut overrides) = (json!({}), json!({}));
        for file in files.iter().rev() {
            merge(&mut merged, user::toml(file)?);
        }
        for pair in launch.args.values(OVERRIDE) {
            let Some((key, text)) = pair.split_once('=') else { continue };
            let value = match toml::from_str::<Value>(&format!("value = {text}")) {
                Ok(mut table) => table["value"].take(),
                Err(_) => text.trim().trim_matches(['"', '\'']).into(),
            };
            merge(&mut overrides, key.trim().rsplit('.').fold(value, |value, name| json!({ name: value })));
        }
        merge(&mut merged, overrides.clone());
        Ok(Self { files, overrides, merged })
    }

    fn chosen_provider(&self) -> &str {
        self.merged["model_provider"].as_str().unwrap_or(OPENAI.name)
    }

    /// Adds a route for each provider. Gives the key of each base URL, with its route.
    fn route(&self, assignment: &mut Assignment) -> Result<Vec<(String, String)>> {
        let own_url = self.own_url();
        // Our URL must not end as ChatGPT's does, in `/backend-api/codex`, or Codex may put another host in it.
        let built_in = OPENAI.name.to_owned();
        assignment.routes.add(&built_in, user::upstream(BUILT_IN_URL, own_url.unwrap_or(OPENAI.default))?);
        if own_url.is_none() {
            // The request tells which login it has. Files do not: it may be in a keyring, or be made in this run.
            assignment.routes.add_for_header(&built_in, chatgpt::ACCOUNT, CHATGPT.parse()?);
        }
        let mut keys = vec![(BUILT_IN_URL.to_owned(), built_in)];
        // Not only the chosen one: a resumed conversation goes back to the provider that it began with.
        for (name, provider) in self.merged["model_providers"].as_object().into_iter().flatten() {
            // `-c` splits its key at each dot, and AWS signs the address.
            if name.contains(['.', '=']) || provider.get("aws").is_some() {
                continue;
            }
            let Some(url) = provider["base_url"].as_str() else { continue };
            let route = format!("provider{}", keys.len());
            match user::upstream(&url_key(name), url) {
                Ok(upstream) => assignment.routes.add(&route, upstream),
                Err(error) if name == self.chosen_provider() => return Err(error),
                Err(_) => continue,
            }
            keys.push((url_key(name), route));
        }
        assignment.pins.urls.extend(keys.iter().filter_map(|(key, route)| self.pin(key, route)));
        Ok(keys)
    }

    /// The user's own base URL for the built-in provider.
    fn own_url(&self) -> Option<&str> {
        self.merged[BUILT_IN_URL].as_str().filter(|url| !url.is_empty())
    }

    /// No file can change what the user has given with `-c`.
    fn pin(&self, key: &str, route: &str) -> Option<Pin> {
        let pointer = format!("/{}", key.replace('~', "~0").replace('/', "~1").replace('.', "/"));
        let url = self.merged.pointer(&pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        self.overrides.pointer(&pointer).is_none().then(|| Pin {
            route: route.into(),
            files: self.files.clone(),
            pointer,
            url,
        })
    }
}

fn merge(base: &mut Value, layer: Value) {
    match (base, layer) {
        (Value::Object(base), Value::Object(layer)) => {
            layer.into_iter().for_each(|(name, value)| merge(base.entry(name).or_insert(Value::Null), value));
        }
        (base, layer) => *base = layer,
    }
}
