//! `bilifold compact`.

use std::process::ExitCode;

use anyhow::Result;
use bilifold_store::Home;

use crate::memory::Memory;
use crate::{orders, output};

/// Save a snapshot, and fold a conversation on its next request
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  bilifold compact\n  bilifold compact --focus \"the failing tax tests\"")]
pub struct Args {
    /// The conversation [default: this directory's newest]
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// What the summary should dwell on
    #[arg(long, value_name = "TEXT")]
    focus: Option<String>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let home = Home::locate()?;
        let memory = Memory::open(&home)?;
        let named = memory.choose(self.session.as_deref())?;
        let focus = self.focus.filter(|focus| !focus.trim().is_empty());
        match orders::compact(&home, &memory, named, focus, &output::warn)? {
            Ok(saved) => saved.print()?,
            Err(error) => output::warn(format_args!("no snapshot was saved: {error:#}")),
        }
        output::print(format_args!("Conversation {} will fold on its next request.", named.name))?;
        Ok(ExitCode::SUCCESS)
    }
}
