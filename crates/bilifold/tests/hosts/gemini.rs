//! What is particular to Gemini CLI, which names no conversation and rewrites its history.

use std::time::Duration;

use bilifold_sim::{Action, Profile};

use crate::background::User;
use crate::bench::{Bench, run};
use crate::hosts;
use crate::scenario::{ANSWER, EARLY_LIMIT, FIRST_PROMPT, PASSWORD, SECOND_PROMPT, newest_part};

/// It describes the folder anew, and once it has shortened old results it also drops the first prompt.
#[test]
fn it_keeps_its_blocks_and_orders_on_a_resume_with_another_opening() {
    for (parts, keeps_prompt) in [(10, true), (26, false)] {
        let bench = Bench::new(Profile::gemini(), move |view| match newest_part(view) {
            part if part < parts => run(view, &format!("node part.cjs {}", part + 1)),
            _ => Action::text(ANSWER),
        });
        let start = |args: &[&str], prompt| {
            let mut command = bench.through_bilifold(&hosts::GEMINI, &[args, &[prompt]].concat());
            bench.run(command.env("BILI_MODEL_CONTEXT_LIMIT", EARLY_LIMIT));
            bench.turns().pop().unwrap()
        };
        assert!(!start(hosts::GEMINI.args, FIRST_PROMPT).contains("check 1 of batch 1:"));
        bench.sandbox.ok(&["pin", "m00003"]);
        for file in ["new.txt", "newer.txt"] {
            bench.sandbox.write(&format!("project/{file}"), "");
            let view = start(hosts::GEMINI.resume, SECOND_PROMPT);
            assert!(view.contains(file));
            assert_eq!((view.text().matches(FIRST_PROMPT).count(), view.contains("has put back")), (1, !keeps_prompt));
            assert!(view.contains(&bench.summariser.marks()[0]) && view.contains("check 1 of batch 1:"));
            assert_eq!(bench.sandbox.ok(&["sessions"]).matches("gemini").count(), 1);
        }
        assert!(bench.sandbox.ok(&["show", "m00003"]).contains(PASSWORD));
        assert!(bench.sandbox.ok(&["show", "m00001"]).contains(FIRST_PROMPT));
    }
}

#[test]
fn it_tells_two_tasks_apart_that_start_with_the_same_calls() {
    let bench = Bench::new(Profile::gemini(), |view| match view.result_of("run_shell_command") {
        None => run(view, "true"),
        Some(_) => Action::text(ANSWER),
    });
    for prompt in [FIRST_PROMPT, SECOND_PROMPT] {
        bench.run(&mut bench.launcher(&hosts::GEMINI, &[], prompt));
    }
    let sessions = bench.sandbox.ok(&["sessions"]);
    assert!(sessions.contains(FIRST_PROMPT) && sessions.contains(SECOND_PROMPT), "{sessions}");
}

#[test]
fn its_transcript_is_known_for_what_the_proxy_has_recorded() {
    let bench = Bench::new(Profile::gemini(), |_| Action::text(ANSWER));
    bench.run(&mut bench.launcher(&hosts::GEMINI, &[], FIRST_PROMPT));
    assert!(bench.sandbox.ok(&["import", "--mine"]).contains("Already recorded by the proxy: 1"));
    assert_eq!(bench.sandbox.ok(&["sessions"]).matches("gemini").count(), 1);
}

/// After one long turn it keeps nothing beside its summary, and after some short ones it keeps those.
#[test]
fn its_own_compaction_gets_the_view_and_keeps_the_users_words_in_one_conversation() {
    for (folds, questions) in [(true, 0), (false, 3)] {
        let user = User::new(hosts::GEMINI, move |view| match newest_part(view) {
            // It would take words that repeat for a loop.
            _ if view.contains("riddle") => {
                Action::text((0..40).map(|word| format!("answer{word} ")).collect::<String>())
            }
            part if part == 0 || (folds && !view.contains("<past-record")) => {
                run(view, &format!("node part.cjs {}", part + 1))
            }
            _ => Action::text(ANSWER),
        });
        let bench = &user.bench;
        bench.sandbox.write("bilifold/config.json", format!(r#"{{"model_context_limit": {EARLY_LIMIT}}}"#));
        let args = ["--yolo", "-m", "gemini-3.1-pro-preview", "-i", FIRST_PROMPT];
        let terminal = user.open(bench.through_bilifold(&hosts::GEMINI, &args));
        user.wait_for_text(&terminal, ANSWER);
        let type_line = |line: &str| {
            // The reply before has to end first.
            std::thread::sleep(Duration::from_secs(1));
            user.type_line(&terminal, line);
        };
        for question in (0..questions).map(|number| format!("riddle {number}")) {
            type_line(&question);
            user.wait_for_turn(&question);
        }
        type_line("/compress");
        user.wait_for_text(&terminal, "compressed from");
        type_line("last riddle");
        let view = user.wait_for_turn("last riddle");
        assert!(view.contains(&format!("<user-said ref=\"m00001\">\n{FIRST_PROMPT}")), "{}", view.text());
        assert_eq!(bench.sandbox.ok(&["sessions"]).matches("gemini").count(), 1);
        let compactions = bench
            .provider
            .views()
            .into_iter()
            .filter(|view| view.tools.is_empty() && view.contains("<state_snapshot>"));
        assert_eq!(compactions.map(|view| view.contains("<past-record")).collect::<Vec<_>>(), [folds; 2]);
    }
}
