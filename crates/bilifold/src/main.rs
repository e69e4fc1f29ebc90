//! The `bilifold` command.

mod commands;
mod dialog;
mod launch;
mod logging;
mod markdown;
mod memory;
mod output;
mod snapshot;
mod transcript;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    commands::Cli::parse().run().unwrap_or_else(output::report)
}
