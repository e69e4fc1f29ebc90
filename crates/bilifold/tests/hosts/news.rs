//! What a user sees of Bilifold inside a host, and that the model sees none of it.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::process::Command;

use bilifold_sim::{Action, View};
use serde_json::{Value, json};

use crate::background::User;
use crate::bench::run;
use crate::hosts::{self, Host, OPENCODE, PI};
use crate::installed::Rpc;
use crate::logins;
use crate::scenario::{ANSWER, EARLY_LIMIT, FIRST_PROMPT, fold_search_restore};
use crate::terminal::Terminal;

const NOTICE: &str = "folded old context";
const STATUS: &str = "block · cache";

/// An interactive session, once the turn that folds has ended.
fn folded(host: Host, args: &[&str]) -> (User, Terminal) {
    let user = User::new(Host { ..host }, fold_search_restore);
    user.bench.sandbox.write("bilifold/config.json", format!(r#"{{"model_context_limit": {EARLY_LIMIT}}}"#));
    let terminal = user.open(user.bench.through_bilifold(&host, &[args, &[FIRST_PROMPT]].concat()));
    user.wait_for_text(&terminal, ANSWER);
    (user, terminal)
}

#[test]
fn claude_code_shows_a_fold_and_a_status_line_and_the_launcher_signs_off() {
    let claude = Host { is_installed: false, ..logins::CLAUDE };
    let (user, terminal) = folded(claude, &["--permission-mode", "auto"]);
    user.wait_for_text(&terminal, NOTICE);
    user.wait_for_text(&terminal, STATUS);
    user.say(&terminal, "onwards");
    let next = user.bench.wait_for("a turn", || user.bench.turns().into_iter().find(|view| view.contains("onwards")));
    assert!(!next.contains(NOTICE));
    user.say(&terminal, "/exit");
    assert!(terminal.finish().contains(" fold, "));
}

/// A user whose model works until a fold lands, and whose own hook leaves a file.
fn user_with_a_hook(host: &Host) -> (User, Value) {
    let script = |view: &View| match view.contains("summarymark") {
        true => Action::text(if view.contains("onwards") { "Going on." } else { "Folded." }),
        false => run(view, &format!("node part.cjs {}", view.text().matches("part.cjs ").count() + 1)),
    };
    let user = User::new(Host { ..*host }, script);
    user.bench.sandbox.write("bilifold/config.json", format!(r#"{{"model_context_limit": {EARLY_LIMIT}}}"#));
    let command = format!("echo >>{}", user.bench.sandbox.path("theirs").display());
    (user, json!([{"hooks": [{"type": "command", "command": command}]}]))
}

/// Checks that a fold is shown and that the model is not told, and leaves the host. The user's hooks run `hooks` times.
fn assert_hook_shows_a_fold(user: &User, command: Command, hooks: usize, quit: &str) {
    let terminal = user.open(command);

    user.wait_for_text(&terminal, &format!("Bilifold: {NOTICE}"));
    user.wait_for_text(&terminal, "Folded.");
    user.type_line(&terminal, "onwards");
    assert!(!user.wait_for_turn("onwards").contains(NOTICE));
    user.wait_for_text(&terminal, "Going on.");
    user.bench
        .wait_for("their hooks", || (fs::read(user.bench.sandbox.path("theirs")).ok()?.len() == hooks).then_some(()));
    user.type_line(&terminal, quit);
    let shown = terminal.finish();
    let last = shown.trim_end().lines().last().unwrap();
    assert!(last.contains("Bilifold: ") && last.contains(" fold"), "{last}");
}

#[test]
fn claude_code_without_our_plugin_shows_a_fold_by_a_hook_and_the_shim_signs_off() {
    let claude = Host { is_installed: true, ..logins::CLAUDE };
    let (user, theirs) = user_with_a_hook(&claude);
    user.bench.sandbox.write("bilifold/claude-denied-plugin", "");
    let settings = json!({"hooks": {"Stop": theirs}}).to_string();
    let args = ["--settings", &settings, "--permission-mode", "auto", FIRST_PROMPT];
    assert_hook_shows_a_fold(&user, user.bench.through_bilifold(&claude, &args), 2, "/exit");
}

#[test]
fn claude_code_without_our_plugin_gets_the_status_line_from_its_settings() {
    let claude = Host { is_installed: false, ..logins::CLAUDE };
    let user = User::new(Host { ..claude }, |_| Action::text("Hello."));
    user.bench.sandbox.write("bilifold/claude-denied-plugin", "");
    let terminal = user.open(user.bench.through_bilifold(&claude, &["Hi."]));
    user.wait_for_text(&terminal, "/1.0M · cache");
}

/// What Codex says of its hooks, with these arguments.
fn codex_hooks(user: &User, args: &[&str]) -> Vec<Value> {
    let host = Host { set_up: |_, command| _ = command.env("CODEX_API_KEY", "dummy"), ..hosts::CODEX };
    let mut codex = Rpc::start(&mut user.bench.command(&host, "codex", &[args, &["app-server"]].concat()));
    codex.call("initialize", json!({"clientInfo": {"name": "editor", "version": "1"}}));
    codex.call("hooks/list", json!({}))["data"][0]["hooks"].as_array().unwrap().clone()
}

fn add_to_codex_config(user: &User, text: &str) {
    let mut file = OpenOptions::new().append(true).open(user.bench.sandbox.path(".codex/config.toml")).unwrap();
    writeln!(file, "\n{text}").unwrap();
}

#[test]
fn codex_shows_a_fold_beside_the_users_hooks_and_the_shim_signs_off() {
    let codex = Host { is_installed: true, ..hosts::CODEX };
    let (user, theirs) = user_with_a_hook(&codex);
    let theirs = format!("hooks.Stop={}", toml::Value::try_from(theirs).unwrap());
    let command = user.bench.through_bilifold(&codex, &["-c", &theirs, FIRST_PROMPT]);
    let project = json!(user.bench.sandbox.path("project"));
    add_to_codex_config(&user, &format!("projects.{project}.trust_level = 'trusted'\n{theirs}"));
    user.bench.sandbox.write(".codex/auth.json", r#"{"auth_mode": "apikey", "OPENAI_API_KEY": "dummy"}"#);
    for hook in codex_hooks(&user, &["-c", &theirs]) {
        add_to_codex_config(&user, &format!("hooks.state.{}.trusted_hash = {}", hook["key"], hook["currentHash"]));
    }
    assert_hook_shows_a_fold(&user, command, 4, "/quit");
}

#[test]
fn codex_trusts_our_hook_and_no_other_for_it() {
    let (user, theirs) = user_with_a_hook(&hosts::CODEX);
    let theirs = format!("hooks.Stop={}", toml::Value::try_from(theirs).unwrap());
    let mut launcher = user.bench.through_bilifold(&hosts::CODEX, &["-c", &theirs]);
    add_to_codex_config(&user, &theirs);
    // In Codex's place, this prints the last argument.
    let spy = user.bench.sandbox.write_program("bin/codex", "#!/bin/sh\nfor last; do :; done; echo \"$last\" >../last");
    Terminal::open(launcher.env("PATH", spy.parent().unwrap())).finish();
    let hooks = codex_hooks(&user, &["-c", user.bench.sandbox.read("last").trim()]);
    let trust: Vec<_> = hooks.iter().map(|hook| hook["trustStatus"].as_str().unwrap()).collect();
    assert_eq!(trust, ["untrusted", "untrusted", "trusted"], "{hooks:#?}");
}

#[test]
fn gemini_shows_a_fold_beside_the_users_hook_and_the_shim_signs_off() {
    let gemini = Host { is_installed: true, ..hosts::GEMINI };
    let (user, theirs) = user_with_a_hook(&gemini);
    let command = user.bench.through_bilifold(&gemini, &["--yolo", "-m", "gemini-3.1-pro-preview", "-i", FIRST_PROMPT]);
    let mut settings: Value = user.bench.sandbox.read(".gemini/settings.json").parse().unwrap();
    settings["hooks"]["AfterAgent"] = theirs;
    user.bench.sandbox.write(".gemini/settings.json", settings.to_string());
    assert_hook_shows_a_fold(&user, command, 2, "/quit");
}

#[test]
fn pi_shows_a_fold_and_a_status_line() {
    let (user, terminal) = folded(PI, &PI.args[..PI.args.len() - 1]);
    user.wait_for_text(&terminal, NOTICE);
    user.wait_for_text(&terminal, STATUS);
}

#[test]
fn opencode_shows_a_fold() {
    let (user, terminal) = folded(OPENCODE, &["-m", "anthropic/claude-opus-4-5", "--prompt"]);
    user.wait_for_text(&terminal, "Bilifold folded");
}
