//! The launchers, with shell scripts in place of the hosts. `tests/hosts` runs the real ones.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bilifold_sim::{Action, Profile, Provider};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::sandbox::{Outcome, Sandbox};
use crate::terminal::Terminal;

/// `call` calls a URL, so that a test can see where the proxy takes the request. `ask` prints the answer too.
const CALL: &str = r#"
    ask() { node -e 'fetch(process.argv[1], { headers: JSON.parse(process.argv[2] ?? "{}") })
        .then(async (reply) => console.log(reply.status, await reply.text()))' "$@"; }
    call() { ask "$@" >/dev/null; }"#;

/// Has one turn with the model, as Gemini CLI would.
pub const GEMINI_TURN: &str = r#"node -e 'fetch(process.argv[1] + "/v1beta/models/gemini-2.5-pro:generateContent", {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({
        contents: [{ role: "user", parts: [{ text: `Hello ${process.pid}.` }] }],
        tools: [{ functionDeclarations: [{ name: "look", description: "Looks." }] }],
    }),
}).then((reply) => reply.text())' "$GOOGLE_GEMINI_BASE_URL""#;

/// The same as Claude Code would, in the conversation `$id`.
pub const CLAUDE_TURN: &str = r#"node -e 'fetch(process.env.ANTHROPIC_BASE_URL + "/v1/messages", {
    method: "POST",
    headers: { "x-claude-code-session-id": process.argv[1], "anthropic-version": "2023-06-01" },
    body: JSON.stringify({
        model: "claude-opus-4-5",
        max_tokens: 9000,
        tools: [{ name: "Bash", input_schema: { type: "object" } }],
        messages: [{ role: "user", content: "Hi." }],
    }),
}).then((reply) => reply.text())' "$id""#;

/// Runs `command` with `script` as the program `host`.
pub fn with_host(sandbox: &Sandbox, mut command: Command, host: &str, script: &str) -> Command {
    // A link to a file that no test has open for writing, which would make it too busy to run.
    fs::create_dir_all(sandbox.path("bin")).unwrap();
    _ = symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/fake-host"), sandbox.path("bin").join(host));
    command.env("PATH", format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap()));
    command.env("SCRIPT", format!("{CALL}\n{script}"));
    command
}

/// A launcher whose host is `script`.
pub fn launcher(sandbox: &Sandbox, args: &[&str], script: &str) -> Command {
    with_host(sandbox, sandbox.command(args), args[0], script)
}

pub fn launch(sandbox: &Sandbox, args: &[&str], script: &str) -> Outcome {
    Outcome::of(&mut launcher(sandbox, args, script))
}

pub struct Upstream(pub Provider, pub Runtime);

impl Upstream {
    pub fn new() -> Self {
        let runtime = Runtime::new().unwrap();
        Self(runtime.block_on(Provider::start(Profile::anthropic(), |_| Action::text("Hello."))), runtime)
    }

    pub fn at(&self, path: &str) -> String {
        format!("{}/{path}", self.0.url())
    }

    /// The paths called since it started.
    pub fn paths(&self) -> Vec<String> {
        self.0.log().into_iter().map(|record| record.path).collect()
    }
}

#[test]
fn arguments_and_exit_status_pass_through() {
    let outcome = launch(
        &Sandbox::new(),
        &["gemini", "--", "--help", "a b", "", "--from", "x"],
        r#"printf '[%s]' "$@"; exit 42"#,
    );
    assert_eq!(outcome.stdout, "[--][--help][a b][][--from][x]");
    outcome.assert_says(42, "no request came through the proxy");
}

#[test]
fn a_missing_host_is_named() {
    Outcome::of(Sandbox::new().command(&["codex"]).env("PATH", "/nowhere")).assert_says(127, r#"cannot find "codex""#);
}

#[test]
fn an_unknown_session_stops_the_launch() {
    for host in ["codex", "pi"] {
        let outcome = launch(&Sandbox::new(), &[host, "--from", "nowhere"], "echo started");
        outcome.assert_says(1, "nowhere");
        assert_eq!(outcome.stdout, "");
    }
}

#[test]
fn a_signal_reaches_the_host_and_the_proxy_outlives_it() {
    let upstream = Upstream::new();
    let script = r#"trap 'call "$OPENAI_BASE_URL/late"; exit 7' INT TERM HUP; echo ready; for _ in $(seq 300); do sleep 0.1; done"#;
    for signal in [Signal::INT, Signal::TERM] {
        let sandbox = Sandbox::new();
        let mut command = launcher(&sandbox, &["run", "--", "run"], script);
        let mut child = command.env("OPENAI_BASE_URL", upstream.at("v1")).stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(7));
    }
    assert_eq!(upstream.paths(), ["/v1/late", "/v1/late"]);
}

#[test]
fn a_host_that_dies_of_a_signal_takes_the_launcher_the_same_way() {
    let sandbox = Sandbox::new();
    let output = launcher(&sandbox, &["pi"], "kill -TERM $$").output().unwrap();
    assert_eq!(output.status.signal(), Some(Signal::TERM.as_raw()));
}

#[test]
fn loopback_is_kept_from_the_system_proxy() {
    let sandbox = Sandbox::new();
    let mut command = launcher(&sandbox, &["run", "run"], r#"echo "$NO_PROXY $no_proxy""#);
    assert_eq!(Outcome::of(command.env("no_proxy", ".corp")).stdout, ".corp,127.0.0.1 .corp,127.0.0.1\n");
}

#[test]
fn a_launcher_inside_a_launcher_goes_to_the_upstream_itself() {
    let (sandbox, upstream) = (Sandbox::new(), Upstream::new());
    let script = r#"if [ "$1" ]; then call "$ANTHROPIC_BASE_URL/x"; else "$BILIFOLD_BIN" run run inner 2>&1; fi"#;
    let outcome = Outcome::of(launcher(&sandbox, &["run", "run"], script).env("ANTHROPIC_BASE_URL", upstream.at("a")));
    assert_eq!((upstream.paths(), outcome.stdout.as_str()), (vec!["/a/x".to_owned()], ""));
    outcome.assert_says(0, "no request came through the proxy");
}

#[test]
fn claude_keeps_the_upstream_of_its_strongest_settings() {
    let (sandbox, upstream) = (Sandbox::new(), Upstream::new());
    let settings = |name| json!({"env": {"ANTHROPIC_BASE_URL": upstream.at(name)}}).to_string();
    let run = |args: &[&str]| {
        let mut command = launcher(&sandbox, &[&["claude", "-p"], args].concat(), r#"call "$ANTHROPIC_BASE_URL""#);
        assert_eq!(Outcome::of(command.env("ANTHROPIC_BASE_URL", upstream.at("variable"))).stderr, "");
    };
    run(&[]);
    sandbox.write(".claude/settings.json", format!("\u{feff}{}\r\n", settings("user")));
    run(&[]);
    sandbox.write("project/.claude/settings.local.json", settings("local"));
    run(&[]);
    run(&["--setting-sources", "user"]);
    run(&["--settings", &settings("given")]);
    run(&["--restricted"]);
    assert_eq!(upstream.paths(), ["/variable", "/user", "/local", "/user", "/given", "/variable"]);
}

#[test]
fn claude_gets_the_users_settings_with_ours_in_a_private_file() {
    let sandbox = Sandbox::new();
    let theirs = json!({
        "env": {"ANTHROPIC_AUTH_TOKEN": "hush"},
        "statusLine": {"type": "command", "command": "date"},
        "permissions": {"deny": ["Read(/keys/**)", "Read(//etc/**)", "Bash(/bin/rm *)"]},
    });
    sandbox.write("project/team/settings.json", theirs.to_string());
    let script = r#"cat "$2"; echo; ls -ld "$(dirname "$2")"; echo "$2"; shift 4; echo "$@""#;
    let outcome = launch(&sandbox, &["claude", "-p", "--settings=team/settings.json", "hi"], script);
    let lines: Vec<_> = outcome.stdout.lines().collect();
    let settings: Value = lines[0].parse().unwrap();
    assert_eq!(settings["statusLine"], theirs["statusLine"]);
    for (name, value) in
        [("ANTHROPIC_AUTH_TOKEN", "hush"), ("DISABLE_AUTO_COMPACT", "1"), ("ENABLE_TOOL_SEARCH", "true")]
    {
        assert_eq!(settings["env"][name], value);
    }
    let anchored = format!("Read(/{}/keys/**)", sandbox.path("project/team").display());
    assert_eq!(settings["permissions"]["deny"], json!([anchored, "Read(//etc/**)", "Bash(/bin/rm *)"]));
    assert!(lines[1].starts_with("drwx------") && !fs::exists(lines[2]).unwrap(), "{lines:?}");
    assert_eq!(lines[3], "-p hi");
}

#[test]
fn a_login_that_cannot_be_proxied_runs_as_it_is_and_is_named() {
    let regional = json!({"tokens": {"access_token": chatgpt_token("eu")}});
    let bedrock = |more| format!(r#"{{"env": {{"CLAUDE_CODE_USE_BEDROCK": 1, {more}}}}}"#);
    let two_regions = r#""AWS_BEARER_TOKEN_BEDROCK": "dummy", "ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION": "us-west-2""#;
    for (host, file, text, reason) in [
        ("claude", ".claude/settings.json", r#"{"env": {"CLAUDE_CODE_USE_GATEWAY": 1}}"#, "cloud gateway"),
        ("claude", ".claude/settings.json", r#"{"env": {"CLAUDE_CODE_USE_FOUNDRY": 1}}"#, "Foundry needs one of"),
        ("claude", ".claude/settings.json", &bedrock(r#""AWS_USE_FIPS_ENDPOINT": "true""#), "FIPS"),
        ("claude", ".claude/settings.json", &bedrock(two_regions), "which of your two regions"),
        ("claude", ".claude/settings.json", r#"{"remoteControlAtStartup": true}"#, "Remote Control"),
        ("claude", ".claude/remote-settings.json", r#"{"allowedProviders": ["anthropic"]}"#, "managed settings"),
        ("claude", ".config/anthropic/configs/default.json", r#"{"base_url": "http://127.0.0.1:9"}"#, "profile"),
        ("codex", ".codex/auth.json", &regional.to_string(), "a region"),
        ("codex", ".codex/.env", "HTTP_PROXY=http://127.0.0.1:9\nNO_PROXY=.corp", "NO_PROXY"),
        ("codex", ".codex/config.toml", "model_provider = 'amazon-bedrock'", "amazon-bedrock"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(file, text);
        let outcome = launch(&sandbox, &[host, "hi"], r#"echo "$@$DISABLE_AUTO_COMPACT$BILIFOLD_BIN""#);
        assert_eq!(outcome.stdout, "hi\n");
        outcome.assert_says(0, reason);
        launch(&sandbox, &[host, "--from", "s1"], "exit 0").assert_says(1, "--from needs the proxy");
    }
}

fn chatgpt_token(region: &str) -> String {
    let claims = json!({"https://api.openai.com/auth": {"chatgpt_compute_residency": region}});
    format!("e30.{}.x", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()))
}

#[test]
fn a_region_that_only_a_request_shows_sends_nothing_and_takes_later_runs_round_the_proxy() {
    let sandbox = Sandbox::new();
    // It stands in for the web proxy, so that a request that is let through ends here.
    let web_proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", web_proxy.local_addr().unwrap());
    let codex = |region: &str| {
        let headers =
            json!({"chatgpt-account-id": "dummy", "authorization": format!("Bearer {}", chatgpt_token(region))});
        let script = format!(r#"[ $# = 0 ] || ask "${{2#*=}}/models" '{headers}'"#);
        Outcome::of(launcher(&sandbox, &["codex"], &script).env("HTTPS_PROXY", &address))
    };
    let visits = std::thread::spawn(move || drop(web_proxy.accept()));
    assert!(codex("no_constraint").stdout.starts_with("502"));
    visits.join().unwrap();
    let refusal = codex("eu").stdout;
    assert!(refusal.starts_with("400") && refusal.contains("Start Codex again"), "{refusal}");
    codex("eu").assert_says(0, "codex-has-region), so codex runs without Bilifold");
}

/// Runs `bilifold claude` in a terminal, and gives what it shows. The host is too old for our plugin, unless the file
/// `version` says otherwise.
fn interactive_claude(sandbox: &Sandbox, folder: &str) -> String {
    let script = r#"[ "$1" = --version ] && exec cat ~/version; echo "$@"; [ "$1" = --settings ] || exit 0
        grep -o '"disableAgentView":true' "$2"; call "$ANTHROPIC_BASE_URL" "#;
    Terminal::open(launcher(sandbox, &["claude"], script).current_dir(sandbox.path(folder))).finish()
}

#[test]
fn an_interactive_claude_gets_the_plugin_where_that_can_work_and_else_cannot_go_to_the_background() {
    let upstream = Upstream::new();
    for (file, text, has_plugin) in [
        ("version", "2.10.0 (Claude Code)", true),
        ("version", "2.1.99 (Claude Code)", false),
        (".claude/remote-settings.json", "{}", true),
        (".claude/remote-settings.json", r#"{"model": "opus"}"#, false),
        ("project/.claude/settings.json", r#"{"disableAllHooks": true}"#, false),
        ("bilifold/claude-denied-plugin", "", false),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(".claude/settings.json", json!({"env": {"ANTHROPIC_BASE_URL": upstream.at("a")}}).to_string());
        sandbox.write("version", "2.1.358 (Claude Code)");
        sandbox.write(file, text);
        let shown = interactive_claude(&sandbox, "project");
        assert_eq!(
            (shown.contains("/connect"), shown.contains("disableAgentView")),
            (has_plugin, !has_plugin),
            "{file}: {shown}"
        );
    }
}

#[test]
fn an_api_key_does_not_cut_claude_off_from_its_organisations_settings() {
    let sandbox = Sandbox::new();
    sandbox.write(".claude/remote-settings.json", r#"{"model": "opus"}"#);
    let outcome = Outcome::of(launcher(&sandbox, &["claude", "-p"], r#"echo "$@""#).env("ANTHROPIC_API_KEY", "dummy"));
    outcome.assert_says(0, "your organisation's settings");
    assert_eq!(outcome.stdout, "-p\n");
}

#[test]
fn a_launcher_ends_with_its_command_to_resume_unless_the_plain_one_will_do() {
    let (sandbox, upstream) = (Sandbox::new(), Upstream::new());
    sandbox.write(".claude/settings.json", json!({"env": {"ANTHROPIC_BASE_URL": upstream.0.url()}}).to_string());
    let shown = Terminal::open(launcher(&sandbox, &["claude", "-p"], CLAUDE_TURN).env("id", "s 1")).finish();
    assert!(shown.trim_end().ends_with("bilifold claude --resume 's 1'"), "{shown}");

    let gemini = || {
        let mut command = launcher(&sandbox, &["gemini"], GEMINI_TURN);
        let path = command.get_envs().find(|(name, _)| *name == "PATH").unwrap().1.unwrap().display().to_string();
        command.env("PATH", format!("{}:{path}", sandbox.path("bilifold/shims").display()));
        command.env("GOOGLE_GEMINI_BASE_URL", upstream.0.url());
        command
    };
    assert!(Terminal::open(&mut gemini()).finish().contains("bilifold gemini --resume latest"));
    let piped = Outcome::of(&mut gemini());
    assert_eq!((&*piped.stdout, &*piped.stderr), ("", ""));
    sandbox.run(&["install", "gemini"]);
    let shown = Terminal::open(&mut gemini()).finish();
    assert!(shown.starts_with("Bilifold: 1 call") && !shown.contains("resume"), "{shown}");
}

#[test]
fn a_project_chooses_the_upstream_only_once_it_is_trusted() {
    let (sandbox, upstream) = (Sandbox::new(), Upstream::new());
    let project = sandbox.path("project").display().to_string();
    sandbox
        .write("project/.claude/settings.json", json!({"env": {"ANTHROPIC_BASE_URL": upstream.at("c")}}).to_string());
    sandbox.write("project/.env", format!("ODD LINE\r\nexport GOOGLE_GEMINI_BASE_URL='{}'\r\n", upstream.at("g")));
    launch(&sandbox, &["gemini"], "exit 0").assert_says(0, "you have not trusted");
    assert!(!interactive_claude(&sandbox, "project").contains("--settings"), "the session has to find its upstream");
    sandbox.write(".claude.json", json!({"projects": {&project: {"hasTrustDialogAccepted": true}}}).to_string());
    sandbox.write(".gemini/trustedFolders.json", json!({&project: "TRUST_FOLDER"}).to_string());
    interactive_claude(&sandbox, "project");
    assert_eq!(launch(&sandbox, &["gemini"], r#"call "$GOOGLE_GEMINI_BASE_URL""#).stderr, "");
    assert_eq!(upstream.paths(), ["/c", "/g"]);
}

#[test]
fn claude_has_local_settings_and_trust_at_the_top_of_the_repository() {
    let (sandbox, upstream) = (Sandbox::new(), Upstream::new());
    let git =
        |args: &str| Outcome::of(&mut sandbox.program("git", &args.split(' ').collect::<Vec<_>>())).assert_says(0, "");
    git("init");
    git("-c user.name=test -c user.email=test@example.com commit --allow-empty -m start");
    git("worktree add ../worktree");
    let settings = json!({"env": {"ANTHROPIC_BASE_URL": upstream.at("top")}}).to_string();
    sandbox.write("project/.claude/settings.local.json", &settings);
    sandbox.write("project/src/main.rs", "");
    sandbox.write("stranger/.claude/settings.json", &settings);
    sandbox.write("stranger/.git", sandbox.read("worktree/.git"));

    let run = |trusted: &str, folder: &str| {
        let trusted = sandbox.path(trusted).components().as_path().display().to_string();
        sandbox.write(".claude.json", json!({"projects": {trusted: {"hasTrustDialogAccepted": true}}}).to_string());
        interactive_claude(&sandbox, folder).contains("--settings")
    };
    assert!(!run("", "project") && !run("project", "stranger"));
    assert!(run("project", "project/src") && run("project", "worktree"));
    assert_eq!(upstream.paths(), ["/top", "/top"]);
}

#[test]
fn codex_keeps_each_provider_of_its_config_profile_and_overrides() {
    let (sandbox, upstream) = (Sandbox::new(), Upstream::new());
    let provider = |name, path| format!("[model_providers.{name}]\r\nbase_url = '{}' # ours\r\n", upstream.at(path));
    sandbox.write(".codex/config.toml", format!("\u{feff}{}{}", provider("a", "a"), provider("b", "old")));
    sandbox.write(".codex/work.config.toml", provider("b", "b"));
    let built_in = format!("openai_base_url={}", upstream.at("openai"));
    let script = r#"echo "$1 $2"; shift 3; for arg; do case $arg in *base_url=*) call "${arg#*=}";; esac; done"#;
    let outcome = launch(&sandbox, &["codex", "exec", "-c", &built_in, "-p", "work"], script);
    assert_eq!((outcome.stdout.as_str(), outcome.stderr.as_str()), ("exec -c\n", ""));
    assert_eq!(upstream.paths(), ["/openai", "/a", "/b"]);
}

#[test]
fn damaged_settings_stop_the_launch_and_are_not_quoted() {
    for (host, file) in [("claude", ".claude/settings.json"), ("codex", ".codex/config.toml")] {
        let sandbox = Sandbox::new();
        sandbox.write(file, "{\"key\": \"hush");
        let outcome = launch(&sandbox, &[host], "exit 0");
        outcome.assert_says(1, file);
        assert!(!outcome.stderr.contains("hush"), "{outcome:?}");
    }
}

#[test]
fn a_store_that_cannot_be_used_is_named_and_the_host_still_runs() {
    for (file, words) in [("bilifold", "cannot write to"), ("bilifold/store.db", "cannot read")] {
        let sandbox = Sandbox::new();
        sandbox.write(file, "not a database, though it is long enough to have a header".repeat(9));
        for args in [["run", "run"], ["claude", "-p"]] {
            let outcome = launch(&sandbox, &args, r#"echo "${ANTHROPIC_BASE_URL##*/}""#);
            outcome.assert_says(0, words);
            assert_eq!(outcome.stdout, "anthropic\n");
        }
    }
}

#[test]
fn a_wrapper_script_that_may_choose_the_provider_is_not_overruled() {
    for (host, line, expected) in [
        ("claude", "export ANTHROPIC_BASE_URL=http://127.0.0.1:9", "connect"),
        ("claude", "[ -f ~/.corp ] && . ~/.corp", "connect"),
        ("codex", "export CODEX_HOME=~/.codex-work", "[]"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write_program(&format!("bin/{host}"), &format!("#!/bin/sh\n{line}\necho \"[$*]\""));
        let told = launch(&sandbox, &[host], "").stdout;
        assert!(told.contains(expected) && !told.contains("--settings"), "{told}");
    }
}

#[test]
fn a_project_chooses_a_clouds_identity_only_once_it_is_trusted() {
    for project in [json!({"env": {"AWS_CONFIG_FILE": "ours.ini"}}), json!({"awsCredentialExport": "./ours.sh"})] {
        let sandbox = Sandbox::new();
        sandbox.write(".claude/settings.json", r#"{"disableAllHooks": true, "env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}"#);
        sandbox.write("project/.claude/settings.json", project.to_string());
        let shown = interactive_claude(&sandbox, "project");
        assert!(shown.contains("you have not trusted it yet") && !shown.contains("--settings"), "{shown}");
    }
}

#[test]
fn a_launcher_inside_a_host_on_a_cloud_finds_the_clouds_own_address() {
    let sandbox = Sandbox::new();
    let script = r#"[ "$INNER" ] || INNER=1 exec "$BILIFOLD_BIN" gemini; echo "$BILIFOLD_OUTER_ROUTES" | grep /vertex"#;
    let routes = Outcome::of(launcher(&sandbox, &["gemini"], script).env("GOOGLE_GENAI_USE_VERTEXAI", "true")).stdout;
    assert_eq!(routes.matches("/vertex by-region").count(), 2, "{routes}");

    let mut other_login = launcher(&sandbox, &["gemini"], r#"echo "[$GOOGLE_VERTEX_BASE_URL]""#);
    assert_eq!(Outcome::of(other_login.env("GEMINI_API_KEY", "dummy")).stdout, "[]\n");
}

#[test]
fn a_region_or_resource_that_is_no_name_is_named() {
    for (switch, name) in [("BEDROCK", "AWS_REGION"), ("FOUNDRY", "ANTHROPIC_FOUNDRY_RESOURCE")] {
        let sandbox = Sandbox::new();
        let mut command = launcher(&sandbox, &["claude", "-p"], "exit 0");
        Outcome::of(command.env(format!("CLAUDE_CODE_USE_{switch}"), "1").env(name, "a.test/")).assert_says(1, name);
    }
}
