//! What is particular to Claude Code.

use bilifold_sim::{Action, Part, View};
use serde_json::{Value, json};

use crate::bench::{BILIFOLD, Bench, run, shell};
use crate::hosts::CLAUDE;
use crate::scenario::{self, ANSWER, EARLY_LIMIT, FIRST_PROMPT, PASSWORD};

fn bench(script: impl Fn(&View) -> Action + Send + Sync + 'static) -> Bench {
    Bench::new((CLAUDE.profile)(), script)
}

#[test]
fn the_providers_verdicts_decide_after_a_fold_and_a_hidden_round() {
    let bench = bench(|view| {
        if view.result_of("bili_decompress").is_some() {
            let verdicts = json!({
                "toolu_refused": {"type": "evaluated", "outcome": "flagged", "explanation": "Too bold for this test"},
                "toolu_allowed": {"type": "evaluated", "outcome": "not_flagged"},
            });
            let status = json!({"type": "available", "tool_uses": verdicts});
            let results = json!([{"type": view.fields["safeguards"][0]["type"], "status": status}]);
            let call =
                |name| shell(view, &format!(r#"node -e "fs.mkdirSync('{name}')""#)).with_id(format!("toolu_{name}"));
            Action::reply([call("refused"), call("allowed")]).field("safeguard_results", results)
        } else if view.parts().any(|part| part.id == "toolu_allowed") {
            Action::text("Done.")
        } else {
            scenario::fold_search_restore(view)
        }
    });
    bench.run(bench.launcher(&CLAUDE, &[], FIRST_PROMPT).env("BILI_MODEL_CONTEXT_LIMIT", EARLY_LIMIT));
    assert!(bench.sandbox.path("project/allowed").exists(), "{}", bench.output());
    assert!(!bench.sandbox.path("project/refused").exists());
    assert!(bench.turns().last().unwrap().contains("Too bold for this test"));
}

#[test]
fn a_sub_agent_folds_and_restores_in_a_conversation_of_its_own() {
    let bench = bench(|view| {
        if view.result_of("bili_decompress").is_some_and(|restored| restored.contains(PASSWORD)) {
            Action::call("SubagentHandback", json!({"message": ANSWER}))
        } else if view.headers.contains_key("x-claude-code-agent-id") {
            scenario::fold_search_restore(view)
        } else if view.contains(ANSWER) {
            Action::text("My helper is done.")
        } else if view.parts().any(|part| part.name == "Agent") {
            Action::text("I am waiting for my helper.")
        } else {
            Action::call("Agent", json!({"description": "Checks", "prompt": FIRST_PROMPT, "run_in_background": false}))
        }
    });
    let outcome = bench.run(bench.launcher(&CLAUDE, &[], "Get help.").env("BILI_MODEL_CONTEXT_LIMIT", EARLY_LIMIT));
    assert!(outcome.stdout.contains("My helper is done."), "{}", bench.output());
    assert!(!bench.turns().last().unwrap().contains("summarymark"), "the parent has no block of its helper's");
    bench.assert_proxied();
}

#[test]
fn the_window_of_a_million_tokens_stays() {
    let bench = bench(|_| Action::text("Hello."));
    let outcome = bench.run(&mut bench.launcher(&CLAUDE, &["--output-format", "json"], "Hello."));
    let result: Value = outcome.stdout.parse().unwrap();
    assert_eq!(result["modelUsage"].as_object().unwrap().values().next().unwrap()["contextWindow"], 1_000_000);
}

#[test]
fn the_compact_skill_runs_our_command() {
    let bench = bench(|view| match (view.result_of("Bash"), view.contains("bilifold compact")) {
        (Some(printed), _) => Action::text(printed),
        (None, true) => run(view, "bilifold compact"),
        (None, false) => Action::call("Skill", json!({"skill": "bilifold:compact"})),
    });
    let outcome = bench.run(&mut bench.launcher(&CLAUDE, &[], "Compact, please."));
    assert!(outcome.stdout.contains("Compaction saved to: "), "{}", bench.output());
}

#[test]
fn its_own_compaction_leaves_a_snapshot_and_runs_the_users_hook_too() {
    // Over 75 tool calls make a conversation long enough for an automatic snapshot.
    let bench = bench(|view| match view.parts().any(|part| part.name == "Read") {
        true => Action::text("I have read it."),
        false => {
            Action::reply((1..=76).map(|line| Part::call("Read", json!({"file_path": "part.cjs", "limit": line}))))
        }
    });
    bench.run(&mut bench.launcher(&CLAUDE, &[], "Read it often."));
    let theirs = json!({"hooks": {"PreCompact": [{"hooks": [{"type": "command", "command": "touch ../theirs"}]}]}});
    let args = ["claude", "--settings", &theirs.to_string(), "--continue", "-p", "/compact"];
    bench.run(&mut bench.command(&CLAUDE, BILIFOLD, &args));
    assert!(bench.sandbox.path("theirs").exists(), "{}", bench.output());
    assert_eq!(bench.wait_for_snapshot("bilifold")["toolCalls"], 76);
    assert!(!bench.sandbox.path("project/.opencode").exists());
}
