//! Gemini CLI.
//!
//! Its own compaction can be moved only in the user's files or in a file that root owns. So the proxy takes the
//! point at which it starts for the end of the window, and folds before that.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bilifold_proxy::Regions;
use serde_json::Value;

use super::generic::{GEMINI, Provider, redirect};
use super::install::shim;
use super::sidecar::Assignment;
use super::{Host, Launch, Plan, network, user};

/// What `bilifold gemini` launches.
pub const HOST: Host = Host {
    name: "gemini",
    offline_commands: &["extension", "extensions", "gemma", "hook", "hooks", "mcp", "models", "skill", "skills"],
    one_prompt: &["-p", "--prompt"],
    server: &["--acp", "--experimental-acp"],
    resume: Some("--resume latest"),
    entries: shim::entries,
    plan,
};

/// What a Google login calls.
const CODE_ASSIST: Provider =
    Provider::new("code-assist", &["CODE_ASSIST_ENDPOINT"], "https://cloudcode-pa.googleapis.com");
const VERTEX: Provider = Provider {
    regions: Some(&Regions::Vertex),
    ..Provider::new("vertex", &["GOOGLE_VERTEX_BASE_URL"], "https://aiplatform.googleapis.com")
};
const USE_VERTEX: &str = "GOOGLE_GENAI_USE_VERTEXAI";
const LOCATION: &str = "GOOGLE_CLOUD_LOCATION";
/// The window that Gemini CLI takes its models to have, and the share of it at which it compacts by default.
const WINDOW: f64 = 1_048_576.0;
const OWN_THRESHOLD: f64 = 0.5;

fn plan(launch: &mut Launch) -> Result<Plan> {
    let home = user::folder("GEMINI_CLI_HOME", "")?;
    let personal = user::json(&home.join(".gemini/settings.json"))?;
    let trusted = is_trusted(launch, &home, &personal)?;
    let project = if trusted { user::json(&launch.directory.join(".gemini/settings.json"))? } else { Value::Null };
    let setting = |pointer| project.pointer(pointer).or(personal.pointer(pointer));

    let local = !launch.args.has(&["--ignore-env"]) && setting("/advanced/ignoreLocalEnv") != Some(&true.into());
    let file = env_file(launch, &home, local)?;
    // Gemini CLI takes an address from an `.env` file only in a trusted folder. We must not trust it for the user.
    let steers = |name: &&str| file.contains_key(*name) && user::variable(name).is_none();
    let addresses = [GEMINI, CODE_ASSIST, VERTEX].map(|provider| provider.variables[0]);
    if !trusted && addresses.iter().chain(&[USE_VERTEX]).chain(&network::OF_NODE).any(steers) {
        return Ok(Plan::Direct(
            "an .env file chooses where requests go, and you have not trusted this folder yet".into(),
        ));
    }
    let variable = |name: &str| user::variable(name).or(file.get(name).cloned()).filter(|value| !value.is_empty());
    let is_on = |name| variable(name).is_some_and(|value| value == "true");

    let login = setting("/security/auth/selectedType").and_then(Value::as_str);
    let sandbox = match variable("GEMINI_SANDBOX") {
        Some(sandbox) => !["0", "false"].contains(&sandbox.as_str()),
        None => launch.args.has(&["-s", "--sandbox"]) || setting("/tools/sandbox").is_some_and(|value| value != false),
    };
    if sandbox && !cfg!(target_os = "macos") {
        return Ok(Plan::Direct("its sandbox is a container, which cannot reach the proxy".into()));
    }

    let share = setting("/model/compressionThreshold").and_then(Value::as_f64).filter(|share| *share > 0.0);
    let window_ceiling = Some((WINDOW * share.unwrap_or(OWN_THRESHOLD)) as u64);
    let mut ours = user::loopback_exception(variable).to_vec();
    // With no login chosen, it takes a base URL for a gateway login, which it then refuses.
    let has_login = login.is_some() || is_on("GOOGLE_GENAI_USE_GCA") || is_on(USE_VERTEX);
    if !has_login && variable("GEMINI_API_KEY").is_some() {
        ours.push(("GEMINI_CLI_AUTH_OVERRIDE", "gemini-api-key".into()));
    }
    // With an API key the path names no location, but Gemini CLI still keeps its requests within these two.
    let area = variable(LOCATION).filter(|location| ["us", "eu"].contains(&location.as_str()));
    let area = area.map(|area| format!("https://aiplatform.{area}.rep.googleapis.com"));
    let vertex = area.as_deref().map_or(VERTEX, |default| Provider { default, regions: None, ..VERTEX });
    // The agent's commands inherit these variables. With another login, their own calls of Vertex AI are left alone.
    let may_use_vertex =
        login.map_or(is_on(USE_VERTEX) || variable("GEMINI_API_KEY").is_none(), |it| it == "vertex-ai");
    let providers: Vec<_> = [GEMINI, CODE_ASSIST].into_iter().chain(may_use_vertex.then_some(vertex)).collect();
    let (routes, redirection) = redirect(&providers, variable)?;
    let web_proxies = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];
    let network = network::of_node(&variable, &web_proxies, &["NO_PROXY", "no_proxy"]);
    Ok(Plan::proxy(Assignment { routes, network, window_ceiling, ..Assignment::default() }, move |launch, proxy| {
        launch.command.envs(ours).envs(redirection(proxy));
        // If this URL starts with `http://`, Gemini CLI sends its requests for a Google token to the user's web proxy
        // in the clear. A scheme in capitals means the same, and escapes that test.
        let url = format!("{}/{}", proxy.replacen("http", "HTTP", 1), VERTEX.name);
        launch.command.envs(may_use_vertex.then_some((VERTEX.variables[0], url)));
        Ok(())
    }))
}

fn is_trusted(launch: &Launch, home: &Path, settings: &Value) -> Result<bool> {
    if let Some(answer) = user::variable("GEMINI_CLI_TRUST_WORKSPACE").and_then(|answer| answer.parse().ok()) {
        return Ok(answer);
    }
    if launch.args.has(&["--skip-trust"]) || settings["security"]["folderTrust"]["enabled"] == false {
        return Ok(true);
    }
    let rules = user::variable("GEMINI_CLI_TRUSTED_FOLDERS_PATH").map(PathBuf::from);
    let rules = user::json(&rules.unwrap_or(home.join(".gemini/trustedFolders.json")))?;
    let applies = |(path, level): &(&String, &Value)| {
        let folder = if *level == "TRUST_PARENT" { Path::new(path).parent() } else { Some(Path::new(path)) };
        folder.is_some_and(|folder| folder.is_absolute() && launch.directory.starts_with(folder))
    };
    let nearest = rules.as_object().into_iter().flatten().filter(applies).max_by_key(|(path, _)| path.len());
    Ok(nearest.is_some_and(|(_, level)| level == "TRUST_FOLDER" || level == "TRUST_PARENT"))
}

/// The variables of the nearest `.env` file, the only one that Gemini CLI reads.
fn env_file(launch: &Launch, home: &Path, local: bool) -> Result<HashMap<String, String>> {
    let candidates =
        launch.directory.ancestors().chain([home]).flat_map(|folder| {
            [Some(folder.join(".gemini/.env")), (local || folder == home).then(|| folder.join(".env"))]
        });
    candidates.flatten().find(|path| path.is_file()).map_or(Ok(HashMap::new()), |path| user::env_file(&path))
}
