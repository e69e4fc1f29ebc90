//! The `bilifold` command.

mod chart;
mod commands;
mod dialog;
mod doctor;
mod launch;
mod logging;
mod markdown;
mod memory;
mod money;
mod orders;
mod output;
mod receipt;
mod replay;
mod sent;
mod serving;
mod snapshot;
mod stats;
mod status;
mod table;
mod top;
mod transcript;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    commands::Cli::parse().run().unwrap_or_else(output::report)
}
