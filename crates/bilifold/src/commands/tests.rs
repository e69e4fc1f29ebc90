//! Keeps the examples in the help true.

use clap::{Command, CommandFactory, Parser};

use super::Cli;

fn commands() -> Vec<Command> {
    let mut cli = Cli::command();
    cli.build();
    cli.get_subcommands().filter(|command| !command.is_hide_set() && command.get_name() != "help").cloned().collect()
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
