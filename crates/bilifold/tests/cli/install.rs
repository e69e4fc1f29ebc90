//! `bilifold install` and `uninstall`, and the shims, with shell scripts in place of the hosts.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::launch::{GEMINI_TURN, Upstream, with_host};
use crate::sandbox::{Outcome, Sandbox};
use crate::terminal::{Terminal, wait_until};

const CODE: &str = ".config/Code/User/settings.json";
const RECORD: &str = "bilifold/plugins/binary-path";

/// Installs, for a user whose host may not be there yet.
#[track_caller]
fn install(user: &Sandbox, host: &str) -> String {
    let outcome = user.run(&["install", host]);
    outcome.assert_says(0, "");
    outcome.stdout
}

/// The plain command of a host that is `script`.
fn plain(user: &Sandbox, args: &[&str], script: &str) -> Command {
    with_host(user, user.in_shell(args), args[0], script)
}

/// All of the user's own files.
fn files(user: &Sandbox) -> BTreeMap<PathBuf, String> {
    let all = walkdir::WalkDir::new(user.path("")).into_iter().filter_entry(|entry| entry.file_name() != "bilifold");
    let files = all.flatten().filter(|entry| entry.file_type().is_file());
    files.map(|file| (file.path().to_owned(), user.read(file.path()))).collect()
}

#[test]
fn uninstall_leaves_a_plugins_config_as_install_found_it() {
    for (host, file) in [("opencode", ".config/opencode/opencode.json"), ("pi", ".pi/agent/settings.json")] {
        let sandbox = Sandbox::new();
        install(&sandbox, host);
        assert!(sandbox.read(file).contains(&format!("{host}.js")));
        sandbox.ok(&["uninstall", host]);
        assert!(!sandbox.path(file).exists());

        let before = "{\r\n  // mine\r\n  \"theme\": \"dark\"\r\n}";
        symlink(sandbox.write("dotfiles/config", before), sandbox.path(file)).unwrap();
        install(&sandbox, host);
        assert!(install(&sandbox, host).contains("already"));
        assert!(sandbox.read("dotfiles/config").contains(&format!("{host}.js")));
        sandbox.ok(&["uninstall", host]);
        assert_eq!(sandbox.read("dotfiles/config"), before);
    }
}

#[test]
fn uninstall_keeps_a_link_that_led_to_no_file() {
    let sandbox = Sandbox::new();
    let link = sandbox.write(".pi/agent/other", "").with_file_name("settings.json");
    symlink(sandbox.path("dotfile.json"), &link).unwrap();
    install(&sandbox, "pi");
    assert!(sandbox.read("dotfile.json").contains("pi.js"));
    sandbox.ok(&["uninstall", "pi"]);
    assert!(link.is_symlink() && !link.exists());
}

#[test]
fn each_change_is_printed_and_all_bytes_come_back_in_any_order() {
    let hosts = ["claude", "codex", "gemini"];
    for order in [[0, 1, 2], [2, 1, 0], [1, 0, 2]] {
        let user = Sandbox::new();
        user.write(".bashrc", "# no line break at the end");
        user.write(".zshrc", "");
        user.write(".config/fish/config.fish", "set x 1\r\n");
        user.write(CODE, "\u{feff}{\r\n\t// mine\r\n\t\"settingsSync.ignoredSettings\": [\"a\",], \"b\": 1 }");
        user.write(".config/Cursor/User/keybindings.json", "[]");
        user.write(".vscode-server/data/logs", "");
        let before = files(&user);
        let printed = hosts.map(|host| install(&user, host)).concat();
        let changed: Vec<_> = files(&user).into_iter().filter(|(file, text)| before.get(file) != Some(text)).collect();
        assert_eq!(changed.len(), 7, "{printed}");
        assert!(changed.iter().all(|(file, _)| printed.contains(file.to_str().unwrap())), "{printed}");
        assert!(printed.contains("hooks.json") && user.path(".gemini/extensions/bilifold/hooks/hooks.json").exists());
        assert!(!install(&user, "claude").contains("Added"));

        for (done, host) in order.into_iter().enumerate() {
            user.ok(&["uninstall", hosts[host]]);
            assert_eq!(user.read(".bashrc").contains("shims"), done < 2, "the line stays for the other hosts");
            assert!(!user.path("bilifold/shims").join(hosts[host]).exists());
        }
        assert_eq!(files(&user), before);
        assert!(!user.path(".gemini/extensions/bilifold").exists());
    }
}

#[test]
fn uninstall_keeps_later_edits_and_does_without_its_record() {
    let user = Sandbox::new();
    user.write(CODE, "{\n  \"a\": 1\n}\n");
    install(&user, "claude");
    user.write(".profile", user.read(".profile") + "later\n");
    user.write(CODE, user.read(CODE).replace("\"a\": 1", "\"a\": 2"));
    fs::remove_dir_all(user.path("bilifold")).unwrap();
    user.ok(&["uninstall", "claude"]);
    assert_eq!(user.read(".profile"), "later\n");
    assert_eq!(user.read(CODE).parse::<Value>().unwrap(), json!({"a": 2, "settingsSync.ignoredSettings": []}));
}

#[test]
fn a_file_that_cannot_be_changed_is_named_with_what_to_add_and_the_rest_is_done() {
    let user = Sandbox::new();
    let theirs = r#"{"claudeCode.claudeProcessWrapper": "/opt/corp/launcher"}"#;
    user.write(CODE, theirs);
    let read_only = user.write(".zshrc", "");
    fs::set_permissions(read_only, std::os::unix::fs::PermissionsExt::from_mode(0o444)).unwrap();
    let outcome = user.run(&["install", "claude"]);
    outcome.assert_says(1, "add this by hand: export PATH=");
    outcome.assert_says(1, "you have set claudeCode.claudeProcessWrapper yourself");
    assert_eq!(user.read(CODE), theirs);
    assert!(user.read(".profile").contains("shims"));
}

#[test]
fn the_shim_becomes_the_host_with_its_arguments_input_and_status() {
    let (user, upstream) = (Sandbox::new(), Upstream::new());
    let data = user.path("it's a \"$folder\"");
    Outcome::of(user.command(&["install", "gemini"]).env("BILIFOLD_HOME", &data)).assert_says(0, "");
    let script =
        r#"call "$GOOGLE_GEMINI_BASE_URL"; printf '[%s]' $$ "$@" "$(cat)" "${GOOGLE_GEMINI_BASE_URL##*/}"; exit 42"#;
    let mut command = plain(&user, &["gemini", "--from", "", "a 'b' \"$(c)\"\n", "--", "*"], script);
    command.arg(OsStr::from_bytes(b"\xff")).env("GOOGLE_GEMINI_BASE_URL", upstream.at("g"));
    command.stdin(fs::File::open(user.write("input", "typed")).unwrap());
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let expected = format!("[{}][--from][][a 'b' \"$(c)\"\n][--][*][", child.id());
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.stdout, [expected.as_bytes(), b"\xff][typed][gemini]"].concat());
    assert_eq!((output.status.code(), output.stderr), (Some(42), Vec::new()));
    assert_eq!(upstream.paths(), ["/g"]);
}

/// A line of the shell's in a terminal, where `gemini` has one turn and then runs `script`.
fn typed(user: &Sandbox, upstream: &Upstream, line: &str, script: &str) -> Terminal {
    let mut command =
        with_host(user, user.in_shell(&["sh", "-c", line]), "gemini", &format!("{GEMINI_TURN}\n{script}"));
    Terminal::open(command.env("GOOGLE_GEMINI_BASE_URL", upstream.0.url()).env("TMPDIR", user.path("project")))
}

#[test]
fn the_shim_prints_the_last_line_for_a_person_and_stays_out_of_the_way_of_a_program() {
    let (user, upstream) = (Sandbox::new(), Upstream::new());
    install(&user, "gemini");
    // With `exec` the command leads its process group, as one does that is typed at a prompt.
    for (line, is_for_a_person) in [
        ("exec gemini", true),
        ("exec gemini -p hi", true),
        ("gemini; true", true),
        ("gemini -p hi; true", false),
        ("gemini </dev/null; true", false),
        ("exec gemini --acp", false),
        ("exec gemini >../output", false),
        ("exec gemini 2>../output", false),
    ] {
        let line = format!("export SHELL_PID=$$; {line}");
        let shown = typed(&user, &upstream, &line, "echo $$ $PPID >../pids; echo $SHELL_PID >../shell").finish();
        assert_eq!(shown.starts_with("Bilifold: 1 call, 0 folds, "), is_for_a_person, "{line}: {shown}");
        assert_eq!(shown.lines().count(), usize::from(is_for_a_person), "{line}: {shown}");
        let (pids, shell) = (user.read("pids"), user.read("shell"));
        let own = pids.split_whitespace().nth(usize::from(!line.contains("exec"))).unwrap();
        assert_eq!(own == shell.trim(), !is_for_a_person, "{line}: only then is there a process in between");
        assert_eq!(fs::read_dir(user.path("project")).unwrap().count(), 0, "{line}");
    }
}

#[test]
fn a_shim_that_waits_passes_on_arguments_input_signals_and_the_status() {
    let (user, upstream) = (Sandbox::new(), Upstream::new());
    install(&user, "gemini");
    let script = r#"read -r line; printf '[%s]' "$@" "$line"; exit 42"#;
    let terminal = typed(&user, &upstream, r#"gemini -- "" 'a  "b"' --run=x; echo "ended with $?""#, script);
    terminal.press("typed\r");
    let shown = terminal.finish();
    assert!(shown.contains(r#"[--][][a  "b"][--run=x][typed]Bilifold: "#), "{shown}");
    assert!(shown.trim_end().ends_with("\nended with 42"), "{shown}");

    let terminal = typed(&user, &upstream, "exec gemini", "echo $PPID; exec sleep 100");
    wait_until("the host", || terminal.shown().ends_with('\n'));
    kill_process(Pid::from_raw(terminal.shown().trim().parse().unwrap()).unwrap(), Signal::TERM).unwrap();
    let (status, shown) = terminal.end();
    assert!(status.signal() == Some(Signal::TERM.as_raw()) && shown.contains("Bilifold: 1 call"), "{status} {shown}");
}

#[test]
fn in_a_terminal_too_the_host_runs_whatever_fails() {
    let user = Sandbox::new();
    install(&user, "codex");
    let run = |temporary: &str| {
        let mut command = plain(&user, &["codex", "hi"], r#"echo "[$1]""#);
        Terminal::open(command.env("TMPDIR", user.path(temporary))).finish()
    };
    assert_eq!(run("project").trim(), "[-c]", "a host that is closed again at once is no cause for a warning");
    assert_eq!(run("nowhere").trim(), "[-c]");
    user.write(".codex/config.toml", "{");
    let shown = run("project");
    assert!(shown.matches("runs without Bilifold").count() == 1 && shown.contains("[hi]"), "{shown}");
}

#[test]
fn a_hook_gives_each_warning_once() {
    let (user, upstream) = (Sandbox::new(), Upstream::new());
    install(&user, "gemini");
    user.write("bilifold/store.db", "not a database, though it is long enough to have a header".repeat(9));
    let script = r#"for reply in "[no response text]" Hello. Hello.; do
        echo "($(echo "{\"prompt_response\": \"$reply\"}" | "$BILIFOLD_BIN" notice))" >>../answers; done"#;
    let shown = typed(&user, &upstream, "exec gemini", script).finish();
    assert!(shown.contains("this conversation may not be stored"), "{shown}");
    let answers = user.read("answers");
    assert!(answers.starts_with("()\n({\"systemMessage\":\"Bilifold: the newest messages are not in"), "{answers}");
    assert!(answers.ends_with("})\n()\n"), "{answers}");
}

#[test]
fn without_a_working_bilifold_the_host_runs_as_it_is_and_the_user_is_told() {
    let user = Sandbox::new();
    install(&user, "claude");
    let run = || {
        Outcome::of(plain(&user, &["claude", "hi"], r#"echo "$@$ANTHROPIC_BASE_URL""#).env("PATH", user.path("bin")))
    };
    let assert_direct = |words: &str| {
        let outcome = run();
        outcome.assert_says(0, "claude runs without Bilifold");
        assert!(outcome.stderr.contains(words) && outcome.stdout == "hi\n", "{outcome:?}");
    };
    user.write(".claude/settings.json", "{");
    assert_direct("settings.json");
    user.write(".claude/settings.json", "{}");
    for broken in ["", "#!/bin/sh\necho 'set -- half'; kill -KILL $$", "#!/bin/sh\necho Usage"] {
        user.write(RECORD, user.write_program("broken", broken).to_str().unwrap());
        assert_direct("bilifold doctor");
    }
    user.write(RECORD, "/nowhere/bilifold");
    assert_direct("the binary is gone");

    symlink(env!("CARGO_BIN_EXE_bilifold"), user.path("bin/bilifold")).unwrap();
    assert!(run().stdout.starts_with("--settings"), "a binary that has moved is found on PATH");
}

#[test]
fn another_login_and_the_off_switch_leave_the_run_as_it_was() {
    let user = Sandbox::new();
    install(&user, "claude");
    for name in ["CLAUDE_CODE_USE_ANTHROPIC_AWS", "CLAUDE_CODE_USE_GATEWAY", "BILIFOLD_OFF"] {
        let run = |mut command: Command| {
            let outcome = Outcome::of(command.env(name, "1").env("AWS_PROFILE", "work"));
            (outcome.stdout, outcome.stderr)
        };
        let script = r#"echo "$@"; env | grep -v '^_=' | sort"#;
        let alone = with_host(&user, user.program("/bin/sh", &["-c", "exec claude hi"]), "claude", script);
        assert_eq!(run(plain(&user, &["claude", "hi"], script)), run(alone));
    }
}

#[test]
fn the_host_can_move_and_a_wrapper_can_look_it_up_again() {
    let user = Sandbox::new();
    install(&user, "gemini");
    let path = format!("{}:{}", user.path("new").display(), user.path("newer").display());
    let run = || Outcome::of(user.in_shell(&["gemini"]).env("PATH", &path));
    run().assert_says(127, "cannot find gemini on PATH");
    user.write_program("newer/gemini", "#!/bin/sh\necho \"${GOOGLE_GEMINI_BASE_URL##*/}\"");
    assert_eq!(run().stdout, "gemini\n");
    // As a version manager does, it takes the first other program of that name.
    let lookup = r#"IFS=:; for d in $PATH; do [ "$d/gemini" != "$0" ] && [ -x "$d/gemini" ] && exec "$d/gemini"; done"#;
    user.write_program("new/gemini", &format!("#!/bin/sh\n{lookup}"));
    assert_eq!(run().stdout, "gemini\n");
}

#[test]
fn an_editor_gets_its_own_newest_codex_through_the_proxy() {
    let user = Sandbox::new();
    user.write(CODE, "{}");
    install(&user, "codex");
    let (os, arch) = (std::env::consts::OS, std::env::consts::ARCH);
    for version in ["9", "10"] {
        let file = format!(".vscode/extensions/openai.chatgpt-{version}/bin/{os}-{arch}/codex");
        let file = user.write_program(&file, &format!("#!/bin/sh\necho {version} \"$1 $3\""));
        let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(version.parse().unwrap());
        fs::File::open(file).unwrap().set_modified(time).unwrap();
    }
    let settings: Value = user.read(CODE).parse().unwrap();
    let outcome = Outcome::of(&mut user.program(settings["chatgpt.cliExecutable"].as_str().unwrap(), &["app-server"]));
    assert_eq!(outcome.stdout, "10 -c app-server\n");
}
