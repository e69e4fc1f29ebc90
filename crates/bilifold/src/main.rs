//! The `bilifold` command.

mod commands;
mod logging;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    commands::Cli::parse().run().unwrap_or_else(|error| {
        eprintln!("bilifold: {error:#}");
        ExitCode::FAILURE
    })
}
