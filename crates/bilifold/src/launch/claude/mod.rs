//! Claude Code.
//!
//! An interactive session can move to the background, where Claude Code's own supervisor starts it again, in any folder
//! and at any time. A proxy's URL in its arguments would be stale by then. So it gets a plugin, `connect.js`, which calls
//! [`connect`] in each of its processes, with the variables that the process really has.
//!
//! A script's run cannot move, and should not wait for a plugin. There, and where the plugin cannot work, we look for
//! the upstream in the settings files, and name the proxy in `--settings`, which beats them and the environment.

mod clouds;
mod route;
mod settings;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use route::{BASE_URL, CLIENT_CERTIFICATE, CREDENTIAL_COMMAND, route};
use serde::Serialize;
use settings::{CONFIG_FOLDER, Settings};

use super::generic::ANTHROPIC;
use super::install::shim;
use super::sidecar::{self, Pin, Pins, Sidecar};
use super::user::Variables;
use super::{Arguments, Host, Launch, Plan, hook, network, plugins, user};
use crate::output;

/// What `bilifold claude` launches.
pub const HOST: Host = Host {
    name: "claude",
    offline_commands: &[
        "accept-program",
        "attach",
        "auth",
        "auto-mode",
        "daemon",
        "doctor",
        "gateway",
        "import",
        "install",
        "kill",
        "logs",
        "mcp",
        "plugin",
        "plugins",
        "purge",
        "rc",
        "remote-control",
        "respawn",
        "rm",
        "self-hosted-runner",
        "setup-token",
        "stop",
        "ultrareview",
        "update",
        "upgrade",
    ],
    one_prompt: &["-p", "--print"],
    server: &["--input-format"],
    resume: Some("--resume {}"),
    entries: shim::entries,
    plan,
};

/// Logins that run directly, since we know neither their addresses nor their rules.
const OTHER_LOGINS: [(&str, &str); 3] = [
    ("CLAUDE_CODE_USE_ANTHROPIC_AWS", "Claude Platform on AWS"),
    ("CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD", "Claude Platform on Google Cloud"),
    ("CLAUDE_CODE_USE_GATEWAY", "cloud gateway"),
];

/// What a wrapper script has in it if it chooses the provider, the identity or the settings.
const WRAPPER_SIGN: &str = concat!(
    r"\b(ANTHROPIC_\w*(BASE_URL|RESOURCE)|AWS_\w+|CLAUDE_CONFIG_DIR|CLAUDE_CODE_USE_\w+|HTTPS_PROXY|https_proxy)=",
    r"|claude\S* .*--settings|aws-vault|export-credentials|\bassume\b.*--exec",
);

const LOCAL_CREDENTIALS: &str = "our plugin runs an awsCredentialExport only from your own settings";

/// The status line of a user who has none, where our plugin cannot draw it.
const STATUS_LINE: &str = r#""$BILIFOLD_BIN" status --line --stdin"#;

/// The first version with which `connect.js` was run.
const RUNS_PLUGIN: [u32; 3] = [2, 1, 358];

fn plan(launch: &mut Launch) -> Result<Plan> {
    let is_agent_view = launch.args.starts_with_any(&["agents"]);
    if is_agent_view && launch.args.has(&["--json"]) {
        return Ok(Plan::Offline);
    }
    let is_background = is_agent_view || launch.args.has(&["--bg", "--background"]);
    let is_interactive = is_background || launch.has_terminal && !launch.args.has(HOST.one_prompt);
    let settings = Settings::read(launch, is_interactive)?;
    if let Some(reason) = obstacle(&settings, &launch.args, &|name| settings.variable(name)) {
        return Ok(Plan::Direct(reason));
    }
    let doubt = if is_background { Some("a background session starts elsewhere") } else { doubt(launch, &settings) };
    match (doubt, hindrance(launch, &settings)) {
        (Some(doubt), _) if is_background && launch.from.is_some() => Ok(Plan::Direct(doubt.into())),
        (Some(doubt), Some(hindrance)) => Ok(Plan::Direct(format!("{doubt}, and {hindrance}"))),
        (None, Some(_)) => through_settings(launch, settings),
        (None, None) if !is_interactive || plugins::unpack(&launch.home).is_err() || !runs_plugin(launch) => {
            through_settings(launch, settings)
        }
        (_, None) => {
            add_plugins(launch, true)?;
            let jobs = settings.folder.join("jobs");
            launch.has_moved = Box::new(move |session| has_job(&jobs, session));
            Ok(if is_background { Plan::Background } else { Plan::Plugin })
        }
    }
}

/// Why only the session itself will know its upstream, if that is so.
fn doubt(launch: &Launch, settings: &Settings) -> Option<&'static str> {
    // Claude Code asks before it lets a project choose where the user's key goes. We must not answer for them.
    let mut names = settings.project.iter().filter_map(|layer| layer["env"].as_object()).flat_map(|env| env.keys());
    let steers = |name: &String| {
        network::OF_NODE.iter().chain(&CLIENT_CERTIFICATE).chain(&[clouds::RESOURCE]).any(|known| known == name)
            || ["AWS_", "CLAUDE_CODE_USE_"].iter().any(|start| name.starts_with(start))
            || (name.starts_with("ANTHROPIC_") && name.ends_with("BASE_URL"))
    };
    if !settings.project_is_trusted
        && (names.any(steers) || has_local_credentials(settings, &|name| settings.variable(name)))
    {
        Some("this project's settings choose where requests go, you have not trusted it yet")
    } else {
        launch.is_wrapped(WRAPPER_SIGN).then_some("a wrapper script may choose the provider")
    }
}

/// Whether AWS credentials come from a command that only this project or this run names.
fn has_local_credentials(settings: &Settings, variable: Variables) -> bool {
    settings.project.iter().chain([&settings.given]).any(|layer| layer.get(CREDENTIAL_COMMAND).is_some())
        && clouds::switched_on(variable).any(|provider| clouds::is_aws(&provider))
}

/// Why `connect.js` cannot work, if that is known.
fn hindrance(launch: &Launch, settings: &Settings) -> Option<&'static str> {
    let is_managed = settings.managed.iter().any(|layer| layer.as_object().is_some_and(|keys| !keys.is_empty()));
    if is_managed || plugins::was_denied(&launch.home) {
        Some("your organisation's settings keep our plugin from setting a base URL")
    } else if launch.args.has(&["--bare", "--safe-mode"]) || settings.get("disableAllHooks") == Some(&true.into()) {
        Some("our plugin needs hooks, which are off")
    } else if has_local_credentials(settings, &|name| settings.variable(name)) {
        Some(LOCAL_CREDENTIALS)
    } else {
        cfg!(windows).then_some("our plugin does not work on Windows")
    }
}

/// An older Claude Code would pass over the plugin without a word. Asking takes about 8 ms.
fn runs_plugin(launch: &Launch) -> bool {
    let answer = Command::new(launch.command.get_program()).arg("--version").stdin(Stdio::null()).output();
    let answer = answer.map(|answer| String::from_utf8_lossy(&answer.stdout).into_owned()).unwrap_or_default();
    let version: Vec<u32> = answer.split(['.', ' ', '-']).map_while(|number| number.parse().ok()).collect();
    version[..] >= RUNS_PLUGIN[..]
}

/// Whether a background session has been made from a conversation.
fn has_job(jobs: &Path, session: &str) -> bool {
    let mut states =
        jobs.read_dir().into_iter().flatten().flatten().flat_map(|job| user::json(&job.path().join("state.json")));
    states.any(|state| state["movedFromSessionId"] == session)
}

fn through_settings(launch: &Launch, settings: Settings) -> Result<Plan> {
    // Behind a base URL Claude Code fetches these with a subscription's token, but not with a key.
    if settings.are_from_server() && settings.have_api_key() && route::is_anthropics(&|name| settings.variable(name)) {
        return Ok(Plan::Direct(
            "with an API key, a proxy would stop the updates of your organisation's settings".into(),
        ));
    }
    let (mut assignment, variables) = route(&|name| settings.variable(name), &settings, &launch.home)?;
    let scratch = user::private_scratch().context("cannot make a temporary folder; check TMPDIR")?;
    assignment.scratch = Some(scratch.path().to_owned());
    assignment.pins = pins(&settings);
    Ok(Plan::proxy(assignment, move |launch, proxy| {
        let shows_status = launch.has_terminal && settings.get("statusLine").is_none();
        let mut given = settings.given;
        for (name, value) in variables(proxy) {
            launch.command.env(name, &value);
            given["env"][name] = value.into();
        }
        // In the background the session would outlive this file and the proxy.
        given["disableAgentView"] = true.into();
        if shows_status {
            given["statusLine"] = serde_json::json!({"type": "command", "command": STATUS_LINE});
        }
        if launch.shows_notices {
            hook::add_to(&mut given["hooks"], 0);
        }
        // A file, since the user's part can hold a key.
        let file = scratch.keep().join("settings.json");
        fs::write(&file, given.to_string())?;
        // Where the organisation forbids the flag, Claude Code would refuse to start with it.
        if !settings.managed.iter().any(|layer| layer["disableSideloadFlags"] == true)
            && let Err(error) = add_plugins(launch, false)
        {
            output::warn(format_args!("{error:#}; going on without the skill and the hook"));
        }
        launch.args.remove(&["--settings"]);
        launch.args.prepend([Path::new("--settings"), &file]);
        Ok(())
    }))
}

/// The variables that the proxy's routes and its identity rest on.
fn pins(settings: &Settings) -> Pins {
    let variable = |name: &str| settings.variable(name);
    let mut providers: Vec<_> = clouds::switched_on(&variable).collect();
    providers.extend(providers.is_empty().then_some(ANTHROPIC));
    let mut pins = Pins { variables: vec![CONFIG_FOLDER.into()], ..Pins::default() };
    for provider in providers {
        let identity = clouds::AWS_IDENTITY.iter().chain(&["AWS_REGION"]).filter(|_| clouds::is_aws(&provider));
        let resource = [clouds::RESOURCE].iter().filter(|_| provider.name == "foundry");
        for &name in provider.variables.iter().chain(identity).chain(resource) {
            // We empty that one ourselves.
            pins.variables.extend((settings.in_files(name).is_none() && name != clouds::RESOURCE).then(|| name.into()));
            if settings.given["env"].get(name).is_none() && !settings::provider_is_the_callers() {
                pins.urls.push(Pin {
                    route: provider.name.into(),
                    files: settings.watched.clone(),
                    pointer: format!("/env/{name}"),
                    url: variable(name).unwrap_or(provider.default.into()),
                });
            }
        }
    }
    pins
}

/// Adds the plugin with the skill and the hook, and perhaps the one with `connect.js`.
fn add_plugins(launch: &mut Launch, connects: bool) -> Result<()> {
    let folder = plugins::unpack(&launch.home)?;
    let mut folders = vec![folder.clone()];
    if connects {
        plugins::record_launcher(&launch.home)?;
        folders.push(folder.join("connect"));
    }
    // The command that Claude Code suggests for resuming has them already.
    let given = launch.args.values(&["--plugin-dir"]);
    folders.retain(|folder| !given.iter().any(|given| folder == Path::new(given)));
    let args = folders.into_iter().flat_map(|folder| ["--plugin-dir".into(), folder]);
    match launch.args.starts_with_any(&["agents"]) {
        true => launch.args.insert_after_command(args),
        false => launch.args.prepend(args),
    }
    Ok(())
}

/// Why this run cannot go through the proxy, if it cannot.
fn obstacle(settings: &Settings, args: &Arguments, variable: Variables) -> Option<String> {
    let is_on = |name| variable(name).is_some_and(|value| user::is_on(&value));
    if let Some((name, login)) = OTHER_LOGINS.into_iter().find(|(name, _)| is_on(name)) {
        return Some(format!("the {login} login ({name}) cannot go through the proxy"));
    }
    let managed = |pointer: &str| settings.managed.iter().find_map(|layer| layer.pointer(pointer));
    let lacks_loopback =
        |pointer| managed(pointer).is_some_and(|list| !list.as_str().is_some_and(user::excepts_loopback));
    let clouds: Vec<_> = clouds::switched_on(variable).collect();
    let mut addresses = clouds.iter().map(|provider| provider.variables[0]).chain([BASE_URL, clouds::RESOURCE]);
    let reason = if addresses.any(|name| managed(&format!("/env/{name}")).is_some())
        || managed("/allowedProviders").is_some()
        || managed("/forceLoginMethod").is_some_and(|method| method == "gateway")
    {
        "your organisation's managed settings fix the provider's address"
    } else if lacks_loopback("/env/NO_PROXY") || lacks_loopback("/env/no_proxy") {
        "NO_PROXY in your organisation's managed settings lacks 127.0.0.1"
    } else if args.has(&["--remote-control", "--rc"]) || settings.get("remoteControlAtStartup") == Some(&true.into()) {
        "Remote Control does not work behind a proxy"
    } else if args.has(&["--cloud", "--environment", "--desktop"]) {
        "this session runs elsewhere"
    } else if settings.get("proxyAuthHelper").is_some() {
        "the proxy cannot sign in to your web proxy with proxyAuthHelper"
    } else if variable("ANTHROPIC_UNIX_SOCKET").is_some() {
        "its requests go to ANTHROPIC_UNIX_SOCKET"
    } else if let Some(reason) = clouds::obstacle(variable) {
        reason
    } else if clouds.is_empty() && variable(BASE_URL).is_none() && settings.profile_has_url() {
        "your Anthropic profile has a base_url (set ANTHROPIC_BASE_URL to it)"
    } else {
        return None;
    };
    Some(reason.to_owned())
}

/// What our plugin is to do in its session.
#[derive(Serialize)]
pub struct Connection {
    /// What to set.
    variables: BTreeMap<&'static str, String>,
    /// What to tell the user.
    problems: Vec<String>,
}

/// Starts a proxy for the session whose process is `pid`. Its settings are in our environment already.
pub fn connect(pid: u32) -> Result<Connection> {
    let launch = Launch::new(Path::new(HOST.name), Arguments::new([""; 0]), false)?;
    let settings = Settings::read(&launch, false)?;
    if let Some(reason) = obstacle(&settings, &launch.args, &user::variable) {
        anyhow::bail!(reason);
    }
    // The session's arguments may have told it to ignore the project's settings, and we cannot see them.
    anyhow::ensure!(!has_local_credentials(&settings, &user::variable), LOCAL_CREDENTIALS);
    let (mut assignment, variables) = route(&user::variable, &settings, &launch.home)?;
    assignment.directory = Some(launch.directory);
    // The supervisor keeps the variables of the launch that started it, which were not meant for later sessions.
    if user::variable("CLAUDE_JOB_DIR").is_none() {
        assignment.from = user::variable(sidecar::FROM);
        assignment.receipt = user::variable(sidecar::RECEIPT).map(Into::into);
    }
    let mut sidecar = Sidecar::start(HOST.name, assignment)?;
    sidecar.serve_while(pid);
    Ok(Connection {
        variables: variables(&sidecar.greeting.url).into_iter().collect(),
        problems: sidecar.greeting.problems,
    })
}
