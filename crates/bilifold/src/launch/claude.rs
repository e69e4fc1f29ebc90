//! Claude Code.
//!
//! An `env` block in its settings beats the environment, and `--settings` beats both. So we look for the upstream
//! in all of them, and hand over our own variables as settings.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::generic::{ANTHROPIC, redirect};
use super::{Host, Launch, Plan, plugins, user};

/// What `bilifold claude` launches.
pub const HOST: Host = Host {
    name: "claude",
    offline_commands: &[
        "agents",
        "attach",
        "auth",
        "doctor",
        "install",
        "kill",
        "logs",
        "mcp",
        "plugin",
        "plugins",
        "respawn",
        "rm",
        "setup-token",
        "stop",
        "update",
        "upgrade",
    ],
    plan,
};

const BASE_URL: &str = ANTHROPIC.variables[0];

/// Logins with a signature, an API or an address of their own.
const OTHER_LOGINS: [(&str, &str); 7] = [
    ("CLAUDE_CODE_USE_BEDROCK", "Amazon Bedrock"),
    ("CLAUDE_CODE_USE_MANTLE", "Amazon Bedrock"),
    ("CLAUDE_CODE_USE_ANTHROPIC_AWS", "AWS"),
    ("CLAUDE_CODE_USE_VERTEX", "Google Vertex AI"),
    ("CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD", "Google Cloud"),
    ("CLAUDE_CODE_USE_FOUNDRY", "Microsoft Foundry"),
    ("CLAUDE_CODE_USE_GATEWAY", "cloud gateway"),
];

/// The way out to the network, which is now the proxy's to take.
const NETWORK: [&str; 6] = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy"];

const MANAGED_SETTINGS: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode/managed-settings.json"
} else if cfg!(windows) {
    r"C:\Program Files\ClaudeCode\managed-settings.json"
} else {
    "/etc/claude-code/managed-settings.json"
};

fn plan(launch: &mut Launch) -> Result<Plan> {
    let settings = Settings::read(launch)?;
    if let Some(reason) = settings.obstacle(launch) {
        return Ok(Plan::Direct(reason));
    }
    let variable = |name: &str| settings.variable(name);
    let network = NETWORK.into_iter().filter_map(|name| Some((name, variable(name)?)));
    let network: Vec<_> = network.filter(|(name, value)| user::variable(name).as_ref() != Some(value)).collect();
    if !network.is_empty() {
        return Ok(Plan::Relaunch(network));
    }

    let (routes, redirection) = redirect(&[ANTHROPIC], variable)?;
    let mut ours = vec![("CLAUDE_CODE_GATEWAY_HINT_HEADERS", "1".into()), ("DISABLE_AUTO_COMPACT", "1".into())];
    ours.extend(user::loopback_exception(variable));
    // Claude Code turns tool search off behind any base URL but Anthropic's. Behind a gateway it was off already.
    let upstream = user::upstream(BASE_URL, &variable(BASE_URL).unwrap_or(ANTHROPIC.default.into()))?;
    if upstream.as_str().starts_with(&format!("{}/", ANTHROPIC.default)) && variable("ENABLE_TOOL_SEARCH").is_none() {
        ours.push(("ENABLE_TOOL_SEARCH", "true".into()));
    }
    let mut given = settings.given;
    Ok(Plan::proxy(routes, move |launch, proxy| {
        for (name, value) in ours.into_iter().chain(redirection(proxy)) {
            launch.command.env(name, &value);
            given["env"][name] = value.into();
        }
        // A file, since the user's part can hold a key.
        let file = launch.scratch.join("settings.json");
        fs::write(&file, given.to_string())?;
        let plugin = plugins::unpack(&launch.home)?;
        launch.args.remove(&["--settings"]);
        launch.args.prepend([Path::new("--settings"), &file, Path::new("--plugin-dir"), &plugin]);
        Ok(())
    }))
}

/// The user's settings, from the strongest to the weakest.
struct Settings {
    managed: Value,
    /// From `--settings`.
    given: Value,
    project: Vec<Value>,
    personal: Vec<Value>,
    project_is_trusted: bool,
}

impl Settings {
    fn read(launch: &Launch) -> Result<Self> {
        let sources = launch.args.values(&["--setting-sources"]).pop().unwrap_or("user,project,local".into());
        let read = |source: &str, path: &Path| match sources.split(',').any(|name| name.trim() == source) {
            true => user::json(path),
            false => Ok(Value::Null),
        };
        let project = launch.directory.join(".claude");
        let checkout = launch.directory.ancestors().find(|folder| folder.join(".git").exists());
        let root = checkout.map_or(launch.directory.clone(), main_worktree);
        let personal = user::folder("CLAUDE_CONFIG_DIR", ".claude")?;
        // Claude Code rewrites this file all the time, and mends it when it is damaged.
        let state = user::json(&user::folder("CLAUDE_CONFIG_DIR", "")?.join(".claude.json")).unwrap_or_default();
        let accepted = |folder: &Path| {
            let key = folder.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
            state["projects"][key]["hasTrustDialogAccepted"] == true
        };
        // Trust given to a folder does not reach into a repository below it.
        let in_repository = |folder: &&Path| checkout.is_none_or(|checkout| folder.starts_with(checkout));
        let mut folders = launch.directory.ancestors().take_while(in_repository).chain([root.as_path()]);
        Ok(Self {
            project_is_trusted: project == personal || launch.args.has(&["-p", "--print"]) || folders.any(accepted),
            managed: user::json(Path::new(MANAGED_SETTINGS))?,
            given: given_settings(launch)?,
            project: vec![
                read("local", &root.join(".claude/settings.local.json"))?,
                read("local", &project.join("settings.local.json"))?,
                read("project", &project.join("settings.json"))?,
            ],
            personal: vec![read("user", &personal.join("settings.json"))?, state],
        })
    }

    /// A variable as Claude Code will see it.
    fn variable(&self, name: &str) -> Option<String> {
        let mut layers = [&self.managed, &self.given].into_iter().chain(&self.project).chain(&self.personal);
        let value = layers.find_map(|layer| layer["env"].get(name));
        let value = value.map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        value.or_else(|| user::variable(name)).filter(|value| !value.is_empty())
    }

    /// Why this run cannot go through the proxy, if it cannot.
    fn obstacle(&self, launch: &Launch) -> Option<String> {
        let is_on = |name| self.variable(name).is_some_and(|value| user::is_on(&value));
        if let Some((name, login)) = OTHER_LOGINS.into_iter().find(|(name, _)| is_on(name)) {
            return Some(format!("the {login} login ({name}) cannot go through the proxy"));
        }
        // Claude Code asks before it lets a project choose where the user's key goes. We must not answer for them.
        let steers = |layer: &Value| NETWORK.iter().chain([&BASE_URL]).any(|name| layer["env"].get(name).is_some());
        let reason = if !self.project_is_trusted && self.project.iter().any(steers) {
            "this project's settings choose the upstream, and you have not trusted the project yet"
        } else if self.managed["env"].get(BASE_URL).is_some() {
            "your organisation's managed settings fix ANTHROPIC_BASE_URL"
        } else if self.variable("CLAUDE_CODE_CLIENT_CERT").is_some() {
            "the proxy cannot present your client certificate (CLAUDE_CODE_CLIENT_CERT)"
        } else if launch.args.has(&["--bg", "--background"]) {
            "a background session would outlive the proxy"
        } else {
            return None;
        };
        Some(reason.to_owned())
    }
}

/// Claude Code keeps local settings and trust at the top of a repository's main worktree.
fn main_worktree(checkout: &Path) -> PathBuf {
    let linked = || {
        let link = fs::read_to_string(checkout.join(".git")).ok()?;
        let own = checkout.join(link.strip_prefix("gitdir:")?.trim());
        // Any folder can hold a link to a trusted repository. Only a real worktree is linked back to.
        let back = own.join(fs::read_to_string(own.join("gitdir")).ok()?.trim());
        (back.canonicalize().ok()? == checkout.join(".git").canonicalize().ok()?).then_some(())?;
        // `own` is `MAIN/.git/worktrees/NAME`.
        Some(own.ancestors().nth(3)?.to_owned())
    };
    linked().unwrap_or(checkout.to_owned())
}

/// What the user gave as `--settings`, ready to be written to another file.
fn given_settings(launch: &Launch) -> Result<Value> {
    let Some(given) = launch.args.values(&["--settings"]).pop() else { return Ok(json!({})) };
    let (text, folder) = if given.trim_start().starts_with('{') {
        (given, launch.directory.clone())
    } else {
        let file = launch.directory.join(&given);
        let text = user::text(&file)?.with_context(|| format!("--settings: there is no file {given}"))?;
        (text, file.parent().unwrap_or(&launch.directory).to_owned())
    };
    let mut settings = user::parse_json(&text).context("--settings is not valid JSON")?;
    let is_object = |value: &Value| value.is_object() || value.is_null();
    anyhow::ensure!(is_object(&settings) && is_object(&settings["env"]), "--settings and its env must be JSON objects");
    anchor_rules(&mut settings, &folder);
    Ok(settings)
}

/// A rule such as `Read(/secrets/**)` counts from the folder of its settings file, so it must not move with them.
fn anchor_rules(settings: &mut Value, folder: &Path) {
    let folder = folder.to_string_lossy();
    // Rules spell `C:\work` as `/c/work`.
    let folder = match folder.split_once(":\\").filter(|_| cfg!(windows)) {
        Some((drive, rest)) => format!("/{}/{}", drive.to_lowercase(), rest.replace('\\', "/")),
        None => folder.trim_end_matches('/').to_owned(),
    };
    for list in ["/permissions/allow", "/permissions/ask", "/permissions/deny"] {
        for rule in settings.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            if let Some((tool, path)) = rule.as_str().and_then(|rule| rule.split_once("(/"))
                && ["Read", "Edit", "Write", "NotebookEdit", "Glob", "Grep"].contains(&tool)
                && !path.starts_with('/')
            {
                *rule = format!("{tool}(/{folder}/{path}").into();
            }
        }
    }
}
