//! The command line: a module for each command.

mod config;
mod serve;
mod settings;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// Keeps a coding agent's context small, cheap and complete.
#[derive(Parser)]
#[command(name = "bilifold", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(serve::Args),
    Settings(settings::Args),
    Config(config::Args),
}

impl Cli {
    /// Runs the chosen command.
    pub fn run(self) -> Result<ExitCode> {
        match self.command {
            Command::Serve(args) => args.run(),
            Command::Settings(args) => args.run(),
            Command::Config(args) => args.run(),
        }
    }
}
