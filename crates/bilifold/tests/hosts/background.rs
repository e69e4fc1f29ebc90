//! Claude Code's interactive and background sessions.

use std::fs;
use std::process::Command;

use bilifold_sim::{Action, Profile, Provider, View};
use regex::Regex;
use serde_json::json;

use crate::bench::{Bench, run};
use crate::hosts::{Host, claude_variables};
use crate::office::{GATEWAY, Office, Rule};
use crate::sandbox::Outcome;
use crate::scenario::{ANSWER, FIRST_PROMPT, fold_search_restore};
use crate::terminal::Terminal;
use crate::{installed, logins};

/// A user who has been through Claude Code's first screens. Dropping it ends that user's supervisor.
pub struct User {
    pub bench: Bench,
    host: Host,
}

impl User {
    pub fn new(host: Host, script: impl Fn(&View) -> Action + Send + Sync + 'static) -> Self {
        let bench = Bench::new((host.profile)(), script);
        let state = json!({
            "hasCompletedOnboarding": true,
            "customApiKeyResponses": {"approved": ["dummy"]},
            "projects": {bench.sandbox.path("project").to_str().unwrap(): {"hasTrustDialogAccepted": true}},
        });
        bench.sandbox.write(".claude.json", state.to_string());
        Self { bench, host }
    }

    pub fn open(&self, mut command: Command) -> Terminal {
        Terminal::open(command.env("TERM", "xterm-256color"))
    }

    /// Claude Code with no launcher and no shim. It rewrites none of the files that a running session reads.
    fn plain(&self, args: &[&str]) -> Command {
        self.bench.command(&Host { set_up: |_, command| claude_variables(command), ..self.host }, "claude", args)
    }

    /// Types a line for Codex or Gemini CLI, which take one that comes at once, with its end, for a paste.
    pub fn type_line(&self, terminal: &Terminal, line: &str) {
        terminal.press(line);
        std::thread::sleep(std::time::Duration::from_secs(1));
        terminal.press("\r");
    }

    /// Types a line, once the prompt is there.
    pub fn say(&self, terminal: &Terminal, word: &str) {
        self.wait_for_text(terminal, "❯");
        terminal.press(word);
        self.wait_for_text(terminal, word);
        terminal.press("\r");
    }

    #[track_caller]
    pub fn wait_for_text(&self, terminal: &Terminal, text: &str) {
        let squeezed =
            |text: &str| Regex::new(r"\x1b\[[0-?]*[ -/]*[@-~]|\s").unwrap().replace_all(text, "").into_owned();
        self.bench.wait_for(text, || {
            self.bench.sandbox.write("stdout", terminal.shown());
            squeezed(&terminal.shown()).contains(&squeezed(text)).then_some(())
        });
    }

    pub fn wait_for_turn(&self, with: &str) -> std::sync::Arc<View> {
        self.bench.wait_for(with, || self.bench.turns().into_iter().find(|view| view.contains(with)))
    }

    /// The id of the one background session.
    fn job(&self) -> String {
        let jobs = fs::read_dir(self.bench.sandbox.path(".claude/jobs")).unwrap().flatten();
        jobs.filter(|job| job.path().is_dir()).map(|job| job.file_name().into_string().unwrap()).next().unwrap()
    }

    pub fn stop_job(&self) {
        Outcome::of(&mut self.plain(&["stop", &self.job()])).assert_says(0, "");
        let ours = || ["\0sidecar\0", "\0standby\0"].iter().all(|words| self.bench.sandbox.processes(words).is_empty());
        self.bench.wait_for("our processes to end", || ours().then_some(()));
    }
}

impl Drop for User {
    fn drop(&mut self) {
        _ = self.plain(&["daemon", "stop", "--any"]).output();
    }
}

#[test]
fn a_session_keeps_its_fold_in_the_background_after_its_terminal_has_closed_and_when_it_is_woken() {
    let user = User::new(Host { is_installed: false, ..logins::CLAUDE }, |view| match view.contains("onwards") {
        true => Action::text("Going on."),
        false => fold_search_restore(view),
    });
    let bench = &user.bench;
    bench
        .sandbox
        .write("bilifold/config.json", format!(r#"{{"model_context_limit": {}}}"#, crate::scenario::EARLY_LIMIT));
    let terminal = user.open(bench.through_bilifold(&user.host, &["--permission-mode", "auto", FIRST_PROMPT]));
    user.wait_for_text(&terminal, ANSWER);
    user.say(&terminal, "/background");
    let shown = terminal.finish();
    assert!(shown.contains("backgrounded") && !shown.contains("bilifold claude --resume"), "{shown}");

    for word in ["onwards1", "onwards2"] {
        let terminal = user.open(user.plain(&["attach", &user.job()]));
        // A session that is still waking shows a prompt too, and loses what is typed there.
        user.wait_for_text(&terminal, "auto mode on");
        user.say(&terminal, word);
        let view = user.wait_for_turn(word);
        assert!(view.headers["x-app"] == "cli-bg" && view.contains(&bench.summariser.marks()[0]), "{}", bench.output());
        drop(terminal);
        user.stop_job();
    }
    bench.assert_proxied();
    assert_eq!(bench.provider.ledger().refusals, []);
}

#[test]
fn a_session_that_starts_in_the_background_works_on_with_its_own_folders_upstream() {
    let user = User::new(installed::CLAUDE, |view| match view.result_of("Bash") {
        None => run(view, "until [ -e ../closed ]; do sleep 0.1; done; echo \"$ANTHROPIC_BASE_URL\""),
        Some(_) => Action::text("Done."),
    });
    let bench = &user.bench;
    let settings = json!({"env": {"ANTHROPIC_BASE_URL": format!("{}/project", bench.provider.url())}});
    bench.sandbox.write("project/.claude/settings.json", settings.to_string());
    let shown =
        user.open(bench.through_bilifold(&user.host, &["--bg", "--permission-mode", "auto", "Wait for me."])).finish();
    assert!(!shown.contains("bilifold"), "{shown}");
    user.wait_for_turn("Wait for me.");
    bench.sandbox.write("closed", "");
    let printed = bench
        .wait_for("the next turn", || bench.turns().iter().find_map(|view| Some(view.result_of("Bash")?.to_owned())));
    assert!(printed.contains("/project") && !printed.contains("bilifold"), "a command has the user's URL: {printed}");
    user.stop_job();
    bench.assert_proxied();
    let requests = bench.provider.log().into_iter().filter(|record| record.view.is_some());
    assert!(requests.into_iter().all(|record| record.path.contains("/project/")));
}

#[test]
fn a_session_follows_a_switch_of_provider_and_each_key_goes_to_its_own() {
    let user = User::new(installed::CLAUDE, |_| Action::text("Hello there."));
    let bench = &user.bench;
    let terminal = user.open(bench.through_bilifold(&user.host, &["Hello."]));
    user.wait_for_text(&terminal, "Hello there.");
    let variables =
        json!({"ANTHROPIC_BASE_URL": format!("{}/new", bench.provider.url()), "ANTHROPIC_AUTH_TOKEN": "new"});
    bench.sandbox.write(".claude/settings.json", json!({"env": variables}).to_string());
    // Claude Code notices the change after a while.
    let has_new_key = |view: &View| view.headers.contains_key("authorization");
    for round in 0..100 {
        let word = format!("round{round}x");
        user.say(&terminal, &word);
        if has_new_key(&user.wait_for_turn(&word)) {
            break;
        }
    }
    // The one request during which it does so can go directly.
    user.say(&terminal, "onwards");
    let view = user.wait_for_turn("onwards");
    assert!(has_new_key(&view) && view.has_tool("bili_search"));
    for record in bench.provider.log().iter().filter(|record| record.view.is_some()) {
        assert_eq!(record.headers.contains_key("authorization"), record.path.contains("/new/"), "{}", record.path);
    }
}

#[test]
fn a_session_follows_a_switch_of_web_proxy() {
    let user = User::new(installed::CLAUDE, |_| Action::text("Hello there."));
    let bench = &user.bench;
    // Only the second one leads to the provider that `bench` reads.
    let elsewhere = bench.runtime.block_on(Provider::start(Profile::anthropic(), |_| Action::text("Hello there.")));
    let offices = [&elsewhere, &bench.provider].map(|to| Office::start(&bench.runtime, to.url(), Rule::Signed));
    let authorities: String = offices.iter().map(Office::authority).collect();
    let choose = |office: &Office| {
        let variables = json!({"ANTHROPIC_BASE_URL": format!("https://{GATEWAY}"), "HTTPS_PROXY": office.url});
        bench.sandbox.write(".claude/settings.json", json!({"env": variables}).to_string());
    };
    let mut command = bench.through_bilifold(&user.host, &["Hello."]);
    command.env("NODE_EXTRA_CA_CERTS", bench.sandbox.write("company.pem", authorities));
    choose(&offices[0]);
    let terminal = user.open(command);
    user.wait_for_text(&terminal, "Hello there.");
    choose(&offices[1]);
    let has_followed = (0..100).any(|round| {
        let word = format!("round{round}x");
        user.say(&terminal, &word);
        let views = || elsewhere.views().into_iter().chain(bench.turns());
        bench.wait_for(&word, || views().find(|view| view.contains(&word)));
        bench.turns().iter().any(|view| view.has_tool("bili_search"))
    });
    assert!(has_followed);
}
