//! The commands that our shims, launchers, plugins and hooks call. Users do not.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use bilifold_store::Home;

use crate::launch::{self, Shim, claude, codex, gemini, hook, sidecar};
use crate::output;
use crate::status::news::News;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run the proxy beside a host
    // Plugins that were installed by version 0.1.0 call it by the other name.
    #[command(hide = true, alias = "plugin-proxy")]
    Sidecar { host: String },
    /// Start the proxy for a shim, and print what the shim is to run
    #[command(hide = true)]
    Shim {
        host: String,
        #[command(flatten)]
        shim: Shim,
    },
    /// Run a shim again and wait for its host, so as to print the last line
    #[command(hide = true)]
    Attend {
        shim: PathBuf,
        #[arg(last = true)]
        command: Vec<OsString>,
    },
    /// Answer a host's hook with what it is to show of the turn that has ended
    #[command(hide = true)]
    Notice,
    /// Start the proxy for the Claude Code session that runs this, and print the variables that lead to it
    #[command(hide = true)]
    ConnectClaude,
    /// Print what a plugin is to show of a conversation's turn, which began at `since` in Unix milliseconds
    #[command(hide = true)]
    News { since: i64, session: String },
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Sidecar { host } => sidecar::serve(host)?,
            Self::Shim { host, shim } => {
                let known = [&claude::HOST, &codex::HOST, &gemini::HOST].into_iter().find(|known| known.name == host);
                let host = known.with_context(|| format!("there is no shim for {host}"))?;
                io::stdout().write_all(&shim.commands(host)?)?;
                io::stdout().flush()?;
            }
            Self::Attend { shim, command } => return launch::attend(&shim, &command),
            Self::Notice => hook::answer().iter().try_for_each(output::print_json)?,
            Self::News { since, session } => output::print_json(&News::of(&Home::locate()?, &session, since))?,
            Self::ConnectClaude => output::print_json(&claude::connect(parent_id()?)?)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

#[cfg(unix)]
fn parent_id() -> Result<u32> {
    Ok(std::os::unix::process::parent_id())
}

#[cfg(not(unix))]
fn parent_id() -> Result<u32> {
    anyhow::bail!("on Windows a proxy cannot outlive the command that starts it")
}
