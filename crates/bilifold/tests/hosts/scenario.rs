//! One piece of work that every host goes through, in two runs of its launcher.
//!
//! In the first, the model runs commands until a fold takes the first one's output, then finds and restores it.
//! The second resumes, and goes on until the provider refuses the size and for two commands more.

use std::process::Command;
use std::sync::{Arc, Mutex};

use bilifold_sim::{Action, Profile, View};
use regex::Regex;
use serde_json::json;

use crate::bench::{Bench, run};
use crate::hosts::{self, Host};

/// The provider's window, which the proxy is not told of.
const WINDOW: u64 = 80_000;
/// The window that the proxy is given for the first run, so that it folds before any refusal.
pub const EARLY_LIMIT: &str = "70000";
/// Ends a run in which nothing folds.
const MOST_PARTS: u64 = 80;

pub const FIRST_PROMPT: &str = "Run the checks, and tell me the first password.";
pub const SECOND_PROMPT: &str = "Now run the rest of them.";
/// Only in the middle of the first command's output.
pub const PASSWORD: &str = "quartzheron1X";
pub const ANSWER: &str = "I restored the first password.";
const LAST_ANSWER: &str = "All the checks have run.";

/// The model's part in the first run.
pub fn fold_search_restore(view: &View) -> Action {
    let part = newest_part(view);
    if let Some(answer) = recall(view) {
        answer
    } else if part > 1 && view.contains("summarymark") && !view.contains(PASSWORD) {
        search().thinking("The first output has left my context.")
    } else if part < MOST_PARTS {
        run(view, &format!("node part.cjs {}", part + 1)).thinking("On to the next part.")
    } else {
        Action::text("Nothing was folded.")
    }
}

fn search() -> Action {
    Action::call("bili_search", json!({"query": PASSWORD}))
}

/// Restores what a search has just found, or answers from what has just been restored.
fn recall(view: &View) -> Option<Action> {
    if let Some(restored) = view.result_of("bili_decompress") {
        let is_whole = [PASSWORD, "check 1 of batch 1:", "end of part 1."].iter().all(|text| restored.contains(text));
        return Some(Action::text(if is_whole { ANSWER.into() } else { format!("The restore gave: {restored}") }));
    }
    let hits = view.result_of("bili_search")?;
    Some(match Regex::new(r"(?m)^m\d+").unwrap().find(hits) {
        Some(hit) => Action::call("bili_decompress", json!({"blockId": hit.as_str()})),
        None => Action::text(format!("The search gave: {hits}")),
    })
}

/// The number of the last part that the model asked for.
pub fn newest_part(view: &View) -> u64 {
    let pattern = Regex::new(r"part\.cjs (\d+)").unwrap();
    let text = view.text();
    pattern.captures_iter(&text).map(|found| found[1].parse().unwrap()).max().unwrap_or(0)
}

/// The model's part in both runs.
fn script() -> impl Fn(&View) -> Action + Send + Sync {
    // The size of the second run's last request, and how many have come since one was smaller.
    let seen = Mutex::new((0, 0));
    move |view| {
        if !view.contains(SECOND_PROMPT) {
            return fold_search_restore(view);
        }
        let (size, since_shrinking) = &mut *seen.lock().unwrap();
        *since_shrinking += u32::from(*since_shrinking > 0 || (*size > WINDOW * 9 / 10 && view.tokens() < *size));
        *size = view.tokens();
        match newest_part(view) {
            _ if *since_shrinking > 2 => Action::text(LAST_ANSWER),
            MOST_PARTS.. => Action::text("Nothing overflowed."),
            part => run(view, &format!("node part.cjs {}", part + 1)),
        }
    }
}

/// Runs the scenario, and gives the requests on both sides of the resume.
pub fn work_through(host: &Host) -> [Arc<View>; 2] {
    let bench = bench_for(host);
    let views = play(&bench, host, |args, settings| {
        let mut command = bench.through_bilifold(host, args);
        command.envs(settings.iter().copied());
        command
    });
    assert_eq!(bench.sandbox.json(&["view"])["exact"], true, "the last view can be built again");
    // opencode keeps its conversations in a database.
    if host.name != "opencode" {
        let replayed = bench.run(&mut bench.command(host, crate::bench::BILIFOLD, &["replay", "--mine", "--json"]));
        let played = &replayed.stdout.parse::<serde_json::Value>().unwrap()["conversations"][0];
        assert!(played["host"] == host.name && played["calls"].as_u64() > Some(3), "{played} {}", replayed.stderr);
        assert_eq!(replayed.stderr.matches("not in the form").count(), 0, "{}", replayed.stderr);
        assert!(played["recorded_cost"].is_null(), "the usage of folded views is not that of the host alone");
    }
    views
}

pub fn bench_for(host: &Host) -> Bench {
    Bench::new(Profile { window: WINDOW, ..(host.profile)() }, script())
}

/// The same with any way to the provider. `start` gets the host's arguments, and Bilifold's settings as variables.
pub fn play(bench: &Bench, host: &Host, start: impl Fn(&[&str], &[(&str, &str)]) -> Command) -> [Arc<View>; 2] {
    let first =
        bench.run(&mut start(&[host.args, &[FIRST_PROMPT]].concat(), &[("BILI_MODEL_CONTEXT_LIMIT", EARLY_LIMIT)]));
    assert!(first.stdout.contains(ANSWER), "{}", bench.output());
    assert_eq!(bench.provider.ledger().overflows, []);
    let turns_before = bench.turns().len();

    // With no folds for cost and no threshold, only the provider's refusal can make the view smaller.
    let settings = [("BILI_AUTO_COMPACT_THRESHOLD", "0"), ("BILI_FOLDING", "late")];
    let second = bench.run(&mut start(&[host.resume, &[SECOND_PROMPT]].concat(), &settings));
    assert!(second.stdout.contains(LAST_ANSWER), "{}", bench.output());
    let overflow = bench.provider.ledger().overflows.pop().expect("the provider refused a request");
    for output in [first.stdout, first.stderr, second.stdout, second.stderr] {
        for hidden in [overflow.message.as_str(), "bili_", "no request came"] {
            assert!(!output.contains(hidden), "the host saw {hidden:?}:\n{output}");
        }
    }
    let compacted = |view: &Arc<View>| view.tools.is_empty() && view.contains("end of part");
    assert!(!bench.provider.views().iter().any(compacted), "the host compacted by itself");
    bench.assert_proxied();

    let turns = bench.turns();
    let (before, after) = (turns[turns_before - 1].clone(), turns[turns_before].clone());
    assert!(after.contains(&bench.summariser.marks()[0]), "the fold outlives the process");
    assert!(after.parts().any(|part| part.name == "bili_decompress"), "so do the hidden rounds");
    assert!(turns.last().unwrap().contains(FIRST_PROMPT), "the user's words stay");
    [before, after]
}

#[track_caller]
pub fn assert_prefix_is_intact([before, after]: [Arc<View>; 2]) {
    let parts = |view: &View| {
        let all = view.tools.iter().chain(&view.system).chain(view.parts());
        all.map(|part| part.text.clone()).collect::<Vec<_>>()
    };
    let change = parts(&before).into_iter().zip(parts(&after)).find(|(before, after)| before != after);
    assert!(after.extends(&before), "the resume changed {change:#?}");
}

#[test]
fn claude() {
    let views = work_through(&hosts::CLAUDE);
    assert!(views.iter().all(|view| view.fields["safeguards"].is_array()), "it ran in auto mode");
    assert_prefix_is_intact(views);
}

#[test]
fn claude_with_a_subscription() {
    let views = work_through(&hosts::CLAUDE_WITH_SUBSCRIPTION);
    assert_eq!(views[0].headers["authorization"], "Bearer dummy");
    assert_prefix_is_intact(views);
}

#[test]
fn codex() {
    assert_prefix_is_intact(work_through(&hosts::CODEX));
}

#[test]
fn codex_with_its_own_provider() {
    assert_prefix_is_intact(work_through(&hosts::CODEX_WITH_OWN_PROVIDER));
}

#[test]
fn codex_with_a_chatgpt_login() {
    assert_prefix_is_intact(work_through(&hosts::CODEX_WITH_CHATGPT_LOGIN));
}

/// Gemini CLI rewrites its history on a resume, so no prefix can last.
#[test]
fn gemini() {
    work_through(&hosts::GEMINI);
}

#[test]
fn gemini_with_a_google_login() {
    work_through(&hosts::GEMINI_WITH_GOOGLE_LOGIN);
}

#[test]
fn opencode() {
    assert_prefix_is_intact(work_through(&hosts::OPENCODE));
}

#[test]
fn pi() {
    assert_prefix_is_intact(work_through(&hosts::PI));
}

#[test]
fn work_begun_in_one_host_is_picked_up_in_others() {
    const PICK_UP: &str = "What was that password?";
    let bench = Bench::new(Profile::anthropic(), |view| match view.contains(PICK_UP) {
        true => recall(view).unwrap_or_else(search),
        false => fold_search_restore(view),
    });
    bench.run(bench.launcher(&hosts::CLAUDE, &[], FIRST_PROMPT).env("BILI_MODEL_CONTEXT_LIMIT", EARLY_LIMIT));
    let session = bench.turns()[0].headers["x-claude-code-session-id"].to_str().unwrap().to_owned();
    for host in [hosts::CODEX, hosts::OPENCODE] {
        let opening = bench.turns().len();
        let outcome = bench.run(&mut bench.launcher(&host, &["--from", &session], PICK_UP));
        assert!(outcome.stdout.contains(ANSWER), "{}", bench.output());
        let opening = &bench.turns()[opening];
        assert!(opening.contains(FIRST_PROMPT) && opening.contains(&bench.summariser.marks()[0]));
    }
}

#[test]
fn a_host_whose_compaction_stays_on_bounds_the_window() {
    for (host, window) in [(hosts::CODEX, " of 272000 tokens"), (hosts::GEMINI, " of 524288 tokens")] {
        let status =
            |view: &View| view.result_of("bili_status").map_or(Action::call("bili_status", json!({})), Action::text);
        let bench = Bench::new((host.profile)(), status);
        let told = bench.run(&mut bench.launcher(&host, &[], "How full is your context?")).stdout;
        assert!(told.contains(window), "{told}");
    }
}
