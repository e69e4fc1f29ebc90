//! The lines of files that stay in view across a fold.

use serde_json::json;

use crate::past::Script;

const PATH: &str = "/repo/src/lib.rs";

fn file(lines: usize) -> Vec<String> {
    (0..lines).map(|number| format!("    let value_{number:03} = compute({number});")).collect()
}

fn read(script: &mut Script, lines: &[String], from: usize) {
    let numbered: String = lines.iter().zip(from + 1..).map(|(line, number)| format!("{number:6}\t{line}\n")).collect();
    script.call("Read", json!({"file_path": PATH, "offset": from, "limit": lines.len()}), &numbered);
}

fn edit(script: &mut Script, old: &str, new: &str, result: &str) {
    script.call("Edit", json!({"file_path": PATH, "old_string": old, "new_string": new}), result);
}

/// The working set once all of the script is folded.
fn working_set(script: &mut Script, tokens_per_edit: Option<u64>) -> String {
    let mut past = script.output(&"log ".repeat(20_000)).say("model", "Done.").say("user", "Go on.").stored();
    tokens_per_edit.inspect(|&tokens| past.settings.core_overrides.working_set_tokens_per_edit = tokens);
    past.fold(1..=past.conversation.path.len() - 3, "Work.");
    past.conversation.blocks[0].working_set.clone()
}

fn after_an_edit(then: impl FnOnce(&mut Script)) -> String {
    let mut script = Script::default();
    read(script.say("user", "Fix it."), &file(30), 0);
    edit(&mut script, "compute(7);", "mended(7);", "The file has been updated.");
    then(&mut script);
    working_set(&mut script, None)
}

fn after_command(command: &str) -> String {
    after_an_edit(|script| _ = script.call("bash", json!({"command": command}), "ok"))
}

#[test]
fn the_lines_around_an_edit_stay_as_they_are_now_and_name_their_ref() {
    let set = after_an_edit(|_| {});
    assert!(set.contains("compute(6);\n    let value_007 = mended(7);\n    let value_008"), "{set}");
    assert!(set.contains(&format!(r#"of="{PATH}" as-of="m00004""#)) && !set.contains("compute(7)"), "{set}");
}

#[test]
fn an_agent_that_only_reads_keeps_nothing() {
    let mut script = Script::default();
    read(script.say("user", "Explain it."), &file(600), 0);
    (0..20).for_each(|_| _ = script.output("ok"));
    assert_eq!(working_set(&mut script, None), "");
}

#[test]
fn a_file_that_a_later_call_may_have_changed_is_left_out() {
    let commands = [
        "sed -i 's/a/b/' src/lib.rs",
        "cd /repo && git checkout main",
        "git restore src/lib.rs",
        "echo x >> src/lib.rs",
        "rm -r /repo/src",
        "cargo clippy --fix",
        "python3 -c \"open('src/lib.rs', 'w').write('')\"",
    ];
    for command in commands {
        assert_eq!(after_command(command), "", "{command}");
    }
    assert_eq!(
        after_an_edit(|script| _ = script.call("Agent", json!({"description": "Port the parser"}), "Done.")),
        ""
    );
    assert_eq!(after_an_edit(|script| _ = script.call("mcp__ide__rename", json!({"path": PATH}), "Done.")), "");
    assert_eq!(after_an_edit(|script| edit(script, "compute(9)", "other(9)", "The user rejected this call.")), "");
}

#[test]
fn commands_that_leave_it_alone_keep_it_and_a_formatter_is_named() {
    for command in ["cargo test 2>&1 | tail", "git checkout -b topic", "git diff src/lib.rs > /tmp/d.patch"] {
        assert_eq!(after_command(command), after_an_edit(|_| {}), "{command}");
    }
    assert!(after_command("cargo fmt").contains("a formatter has run"));
}

#[test]
fn a_patch_applies_to_lines_that_a_shell_printed() {
    let mut script = Script::default();
    let output = format!("Process exited with code 0\nOutput:\n{}", file(20).join("\n"));
    script.say("user", "Fix it.").call("exec_command", json!({"cmd": "sed -n '1,20p' src/lib.rs"}), &output);
    let patch = format!(
        "*** Begin Patch\n*** Update File: {PATH}\n@@\n {}\n-{}\n+    mended();\n*** End Patch",
        file(4)[2],
        file(4)[3]
    );
    let set = working_set(script.call("apply_patch", json!({"input": patch}), "Success."), None);
    assert!(set.contains("compute(2);\n    mended();\n    let value_004"), "{set}");
}

#[test]
fn after_random_reads_and_edits_every_excerpt_stands_in_the_file() {
    for seed in 0..150 {
        let (mut random, mut lines, mut script) = (fastrand::Rng::with_seed(seed), file(80), Script::default());
        script.say("user", "Fix it.");
        for step in 0..25 {
            let start = random.usize(..lines.len() - 10);
            if random.bool() {
                read(&mut script, &lines[start..(start + random.usize(1..30)).min(lines.len())], start);
                continue;
            }
            let new: Vec<_> =
                (0..random.usize(1..4)).map(|line| format!("    let edited_{step:02}_{line} = now();")).collect();
            let old: Vec<_> = lines.splice(start..start + random.usize(1..5), new.clone()).collect();
            edit(&mut script, &old.join("\n"), &new.join("\n"), "Updated.");
        }
        let (set, text) = (working_set(&mut script, Some(u64::MAX)), lines.join("\n"));
        let body = set.split_once(">\n").and_then(|(_, rest)| rest.strip_suffix("\n</excerpts>")).unwrap();
        for excerpt in body.split("\n⋮\n") {
            assert!(text.contains(excerpt), "seed {seed}:\n{excerpt}");
        }
    }
}
