//! Keeps `docs/commands.md` true, and the examples in the help with it.

use std::path::Path;
use std::{env, fs};

use clap::{Command, CommandFactory, Parser};

use super::Cli;

const OPENING: &str = "# Commands

This page is the output of `bilifold help COMMAND`. A test keeps it true, and rewrites it under `BILIFOLD_WRITE_DOCS=1`.

| Exit code | Meaning |
|---|---|
| 0 | Done, or the reader closed the pipe |
| 1 | Failed. The message says why, and what to try next |
| 2 | The arguments are wrong |

A launcher ends as its host does, and with 127 if the host is not installed. `NO_COLOR` turns colour off. Escape
sequences in stored text are removed before it is printed; `--json` keeps them, escaped.
";

fn commands() -> Vec<Command> {
    let mut cli = Cli::command();
    cli.build();
    cli.get_subcommands().filter(|command| !command.is_hide_set() && command.get_name() != "help").cloned().collect()
}

fn page() -> String {
    let (mut table, mut sections) = ("| Command | What it does |\n|---|---|\n".to_owned(), String::new());
    for mut command in commands() {
        let name = command.get_name().to_owned();
        table +=
            &format!("| [`{name}`](#{name}) | {} |\n", command.get_about().expect("each command says what it does"));
        let help = command.render_long_help().to_string();
        let lines: Vec<_> = help.trim_end().lines().map(str::trim_end).collect();
        sections += &format!("\n## {name}\n\n```text\n{}\n```\n", lines.join("\n"));
    }
    format!("{OPENING}\n{table}{sections}")
}

#[test]
fn the_reference_is_what_the_help_says() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/commands.md");
    if env::var_os("BILIFOLD_WRITE_DOCS").is_some() {
        fs::write(&file, page()).unwrap();
    }
    let is_true = fs::read_to_string(file).unwrap().replace("\r\n", "\n") == page();
    assert!(is_true, "docs/commands.md is stale; run: BILIFOLD_WRITE_DOCS=1 cargo test -p bilifold reference");
}

#[test]
fn every_command_has_examples_that_parse() {
    for command in commands() {
        let (name, help) = (command.get_name(), command.get_after_help().map(ToString::to_string).unwrap_or_default());
        let examples: Vec<_> = help
            .lines()
            .filter_map(|line| Some(line.rsplit_once(" bilifold ").filter(|_| line.starts_with("  "))?.1))
            .collect();
        assert!(examples.iter().any(|example| example.contains(name)), "{name} has no example");
        for example in examples {
            let words = example.split(['>', '<', '|', '#']).next().unwrap().split('"').enumerate();
            let words = words
                .flat_map(|(index, part)| if index % 2 == 0 { part.split_whitespace().collect() } else { vec![part] });
            let parsed = Cli::try_parse_from(["bilifold"].into_iter().chain(words));
            assert!(parsed.is_ok(), "{example}: {}", parsed.err().unwrap());
        }
    }
}
