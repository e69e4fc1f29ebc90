use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::sandbox::{Outcome, Sandbox};

const SESSION: &str = "project/.opencode/state/sessions/s1";
const CHANGELOG: &str = "project/.opencode/CHANGELOG.md";
const STATS: &str = ".config/opencode/.session-stats.json";
const SNAPSHOT: &[&str] = &["snapshot", "--session", "s1"];

fn git(user: &Sandbox, args: &[&str]) -> String {
    let identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"];
    let outcome = Outcome::of(&mut user.program("git", &[&identity, args].concat()));
    assert_eq!(outcome.code, 0, "{outcome:?}");
    outcome.stdout
}

fn repository() -> Sandbox {
    let user = Sandbox::new();
    for name in ["a.txt", "b.txt", "c.txt", "d.txt", ".gitignore"] {
        user.write(&format!("project/{name}"), format!("{name}.log\n"));
    }
    git(&user, &["init", "-q"]);
    git(&user, &["add", "."]);
    git(&user, &["commit", "-qm", "Start"]);
    user
}

fn state(user: &Sandbox, name: &str, content: Value) {
    user.write(&format!("{SESSION}/{name}"), content.to_string());
}

fn stats(user: &Sandbox, seconds: u64, tool_counts: Value) {
    let session = json!({"tool_counts": tool_counts, "total_calls": 9, "started_at": 1_781_956_000, "updated_at": 1_781_956_000 + seconds});
    user.write(STATS, json!({"sessions": {"s1": session, "other": "not ours to judge"}}).to_string());
}

/// The file that a run of the command saved.
pub fn saved(user: &Sandbox, stdout: &str) -> Value {
    let path = stdout.lines().next().unwrap().strip_prefix("Compaction saved to: ").unwrap();
    serde_json::from_str(&user.read(path)).unwrap()
}

#[test]
fn the_state_files_become_a_snapshot_a_changelog_entry_and_five_lines() {
    let user = repository();
    user.write("project/a.txt", "changed");
    let tools = json!([{"name": "read", "time": 1_781_956_800}, {"name": "edit", "time": "2026-06-20T14:00:02+02:00"},
                       {"name": "bash", "time": 1_781_956_801_500u64}]);
    let todos = json!({"completed": 3, "pending": 2, "inProgress": 1, "remaining": 99});
    state(&user, "heartbeat.json", json!({"toolCount": 42, "recentTools": tools, "todoProgress": todos}));
    state(&user, "ralph-state.json", json!({"active": true, "iteration": 4, "prompt": "fix the till"}));
    user.write("project/.opencode/state/ralph-state.json", r#"{"active": false}"#);
    let ultrawork = r#"{"active": false, "original_prompt": "all of it", "reinforcement_count": 2}"#;
    user.write("project/.opencode/state/ultrawork-state.json", ultrawork);
    stats(&user, 600, json!({"Task": 2, "task": 1, "TaskList": 7}));

    let stdout = user.ok(SNAPSHOT);
    let snapshot = saved(&user, &stdout);
    let time = snapshot["compactedAt"].as_str().unwrap();
    assert_eq!(format!("{:.3}", time.parse::<jiff::Timestamp>().unwrap()), time);
    let expected = json!({
        "sessionId": "s1", "compactedAt": time, "toolCalls": 42, "durationSeconds": 600, "subagentInvocations": 3,
        "modeState": {"ralph": {"active": true, "iteration": 4, "prompt": "fix the till"},
                      "ultrawork": {"active": false, "originalPrompt": "all of it", "reinforcementCount": 2}},
        "todoProgress": {"completed": 3, "remaining": 3, "pending": 2, "inProgress": 1},
        "recentTools": [{"name": "edit", "time": "2026-06-20T12:00:02.000Z"}, {"name": "bash", "time": "2026-06-20T12:00:01.500Z"},
                        {"name": "read", "time": "2026-06-20T12:00:00.000Z"}],
        "preservedContext": ["## Ralph Loop State\n\nIteration: 4\n\n```\nfix the till\n```",
                             "## Pending Tasks\n\n2 pending, 1 in progress, 3 completed."],
    });
    assert_eq!(snapshot, expected);
    let name = format!("compaction-{}", time.replace([':', '.'], "-"));
    let path = user.path(SESSION).join(format!("{name}.json"));
    let lines = "CHANGELOG updated: yes\nTool calls: 42\nDuration: 600s\nFiles changed: 1\n";
    assert_eq!(stdout, format!("Compaction saved to: {}\n{lines}", path.display()));
    let entry = format!("## [{name}]\n- Session: s1\n- Tool calls: 42\n- Duration: 600s\n- Files changed: a.txt\n");
    assert_eq!(user.read(CHANGELOG), entry);
}

#[test]
fn with_no_files_and_no_repository_the_values_are_empty() {
    let user = Sandbox::new();
    let mut facts = user.json(SNAPSHOT);
    let mut snapshot: Value = serde_json::from_str(&user.read(facts["path"].take().as_str().unwrap())).unwrap();
    assert_eq!(
        facts,
        json!({"path": null, "changelogUpdated": false, "toolCalls": 0, "durationSeconds": 0, "filesChanged": 0})
    );
    snapshot["compactedAt"].take();
    let expected = json!({"sessionId": "s1", "compactedAt": null, "toolCalls": 0, "durationSeconds": 0, "subagentInvocations": 0,
        "modeState": {"ralph": null, "ultrawork": null}, "todoProgress": null, "recentTools": [], "preservedContext": []});
    assert_eq!(snapshot, expected);
    assert!(!user.path(CHANGELOG).exists());
}

#[test]
fn each_run_reads_afresh_and_finds_the_newest_session() {
    let user = Sandbox::new();
    for count in [1, 2] {
        user.write(&format!("{SESSION}/heartbeat.json"), format!("\u{feff}{{\r\n\"toolCount\": {count}\r\n}}"));
        assert_eq!(user.json(&["snapshot"])["toolCalls"], count);
    }
    assert_eq!(fs::read_dir(user.path(SESSION)).unwrap().count(), 3);
}

#[test]
fn a_damaged_file_is_named_and_treated_as_absent() {
    let user = Sandbox::new();
    user.write(STATS, r#"{"sessions": {"s1": {"started_"#);
    state(&user, "heartbeat.json", json!({"toolCount": "many"}));
    user.write(&format!("{SESSION}/ralph-state.json"), "");
    user.write("project/.opencode/state/ralph-state.json", r#"{"active": true, "iteration": 7}"#);
    let outcome = user.run(SNAPSHOT);
    for name in [".session-stats.json", "heartbeat.json", "ralph-state.json"] {
        outcome.assert_says(0, name);
    }
    let snapshot = saved(&user, &outcome.stdout);
    assert_eq!((&snapshot["toolCalls"], &snapshot["modeState"]["ralph"]["iteration"]), (&json!(0), &json!(7)));
}

#[test]
fn staged_unstaged_and_new_files_are_changes_and_our_output_is_not() {
    let user = repository();
    user.write("project/a.txt", "unstaged");
    user.write("project/b.txt", "staged");
    user.write("project/new/e.txt", "new");
    user.write("project/.gitignore.log", "ignored");
    git(&user, &["add", "b.txt"]);
    git(&user, &["mv", "c.txt", "moved.txt"]);
    fs::remove_file(user.path("project/d.txt")).unwrap();
    user.write(CHANGELOG, "# Mine\r\nno line end");
    assert_eq!(user.json(SNAPSHOT)["filesChanged"], 5);
    let changelog = user.read(CHANGELOG);
    assert!(changelog.starts_with("# Mine\r\nno line end\r\n\r\n## [compaction-"), "{changelog}");
    assert!(changelog.ends_with("- Files changed: a.txt, b.txt, d.txt, moved.txt, new/e.txt\r\n"), "{changelog}");

    git(&user, &["add", "--all", "--", ".", ":!.opencode"]);
    git(&user, &["commit", "-qm", "Work"]);
    assert_eq!(user.json(SNAPSHOT)["changelogUpdated"], false);
    assert_eq!(user.read(CHANGELOG), changelog);
    assert_eq!(git(&user, &["status", "--porcelain", "-uall"]), "?? .opencode/CHANGELOG.md\n");
}

#[test]
fn a_repository_with_no_commit_and_a_project_below_its_root_both_work() {
    let user = Sandbox::new();
    git(&user, &["init", "-q"]);
    user.write("project/app/main.rs", "");
    for _ in 0..2 {
        assert_eq!(user.json(&["snapshot", "--dir", "app"])["filesChanged"], 1);
    }
    assert_eq!(user.read("project/app/.opencode/CHANGELOG.md").matches("- Files changed: app/main.rs\n").count(), 2);
}

#[test]
fn snapshots_taken_at_once_all_stay() {
    let user = repository();
    user.write("project/a.txt", "changed");
    std::thread::scope(|scope| (0..6).for_each(|_| _ = scope.spawn(|| user.ok(SNAPSHOT))));
    assert_eq!(fs::read_dir(user.path(SESSION)).unwrap().count(), 6);
    assert_eq!(user.read(CHANGELOG).split("\n\n").filter(|entry| entry.lines().count() == 5).count(), 6);
}

#[test]
fn an_id_cannot_be_a_path() {
    let user = Sandbox::new();
    for id in ["../../../x", "..", ".", "", "a/b", "a/", "a\\b", "a\nb", user.path("x").to_str().unwrap()] {
        user.run(&["snapshot", "--session", id]).assert_says(2, "cannot be a session id");
    }
    assert_eq!(fs::read_dir(user.path("project")).unwrap().count(), 0);
    user.run(&["snapshot", "--dir", "nowhere"]).assert_says(1, "nowhere");
}

#[cfg(unix)]
#[test]
fn a_link_cannot_lead_a_write_outside_the_project() {
    for link in ["project/.opencode", "project/.opencode/state", "project/.opencode/state/sessions", SESSION, CHANGELOG]
    {
        let user = repository();
        user.write("project/a.txt", "changed");
        fs::create_dir(user.path("outside")).unwrap();
        fs::create_dir_all(user.path(link).parent().unwrap()).unwrap();
        let target = if link == CHANGELOG { "outside/new.md" } else { "outside" };
        std::os::unix::fs::symlink(user.path(target), user.path(link)).unwrap();
        user.run(SNAPSHOT).assert_says(i32::from(link != CHANGELOG), "leads out of the project");
        assert_eq!(fs::read_dir(user.path("outside")).unwrap().count(), 0, "{link}");
    }
}

#[cfg(unix)]
#[test]
fn odd_file_names_stay_text_and_a_snapshot_is_private() {
    let user = repository();
    for name in ["<b>, [x](y)", "a\n## [forged]\x1b[2J", "税.txt"] {
        user.write(&format!("project/{name}"), "");
    }
    let facts = user.json(SNAPSHOT);
    assert!(user.read(CHANGELOG).ends_with("changed: `<b>, [x](y)`, `a\\n## [forged]\\u{1b}[2J`, 税.txt\n"));
    let file = fs::metadata(Path::new(facts["path"].as_str().unwrap())).unwrap();
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&file) & 0o777, 0o600);
}

#[test]
fn an_automatic_snapshot_is_saved_only_past_a_limit() {
    for (calls, seconds, sub_agents, long) in
        [(75, 900, 5, false), (76, 0, 0, true), (0, 901, 0, true), (0, 0, 6, true)]
    {
        let user = Sandbox::new();
        state(&user, "heartbeat.json", json!({"toolCount": calls}));
        stats(&user, seconds, json!({"TASK": sub_agents}));
        user.ok(&["snapshot", "--auto", "--session", "s1", "--dir", "."]);
        assert_eq!(fs::read_dir(user.path(SESSION)).unwrap().count(), 1 + usize::from(long));
    }
}

#[test]
fn an_automatic_snapshot_never_fails_the_host() {
    let user = Sandbox::new();
    user.run(&["snapshot", "--auto", "--session", "../x"]).assert_says(0, "no snapshot was saved");
    user.run(&["snapshot", "--auto", "--hook"]).assert_says(0, "no snapshot was saved");
}
