//! The command line: a module for each command.

mod compact;
mod config;
mod export;
mod forget;
mod import;
mod install;
mod launch;
mod mcp;
mod plugin_proxy;
mod search;
mod serve;
mod sessions;
mod settings;
mod show;
mod snapshot;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::launch::{claude, codex, gemini, opencode, pi};

/// Keeps a coding agent's context small, cheap and complete.
#[derive(Parser)]
#[command(name = "bilifold", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run Claude Code through Bilifold
    Claude(launch::Args),
    /// Run Codex through Bilifold
    Codex(launch::Args),
    /// Run Gemini CLI through Bilifold
    Gemini(launch::Args),
    /// Run opencode with the Bilifold plugin; with `--clean` first, with no other plugin or config
    Opencode(launch::Args),
    /// Run pi through Bilifold
    Pi(launch::Args),
    Run(launch::RunArgs),
    /// Add Bilifold to a host's config, so that it needs no launcher
    Install(install::Args),
    /// Take Bilifold out of a host's config
    Uninstall(install::Args),
    #[command(hide = true)]
    PluginProxy(plugin_proxy::Args),
    Serve(serve::Args),
    Compact(compact::Args),
    Snapshot(snapshot::Args),
    Sessions(sessions::Args),
    Search(search::Args),
    Show(show::Args),
    Export(export::Args),
    Import(import::Args),
    Mcp(mcp::Args),
    Forget(forget::Args),
    Prune(forget::PruneArgs),
    Settings(settings::Args),
    Config(config::Args),
}

impl Cli {
    /// Runs the chosen command.
    pub fn run(self) -> Result<ExitCode> {
        match self.command {
            Command::Claude(args) => args.run(&claude::HOST),
            Command::Codex(args) => args.run(&codex::HOST),
            Command::Gemini(args) => args.run(&gemini::HOST),
            Command::Opencode(args) => args.run(&opencode::HOST),
            Command::Pi(args) => args.run(&pi::HOST),
            Command::Run(args) => args.run(),
            Command::Install(args) => args.install(),
            Command::Uninstall(args) => args.uninstall(),
            Command::PluginProxy(args) => args.run(),
            Command::Serve(args) => args.run(),
            Command::Compact(args) => args.run(),
            Command::Snapshot(args) => args.run(),
            Command::Sessions(args) => args.run(),
            Command::Search(args) => args.run(),
            Command::Show(args) => args.run(),
            Command::Export(args) => args.run(),
            Command::Import(args) => args.run(),
            Command::Mcp(args) => args.run(),
            Command::Forget(args) => args.run(),
            Command::Prune(args) => args.run(),
            Command::Settings(args) => args.run(),
            Command::Config(args) => args.run(),
        }
    }
}
