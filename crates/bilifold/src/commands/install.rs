//! `bilifold install` and `bilifold uninstall`.

use std::process::ExitCode;

use anyhow::Result;
use bilifold_store::Home;

use crate::launch::install::{self, Locate};
use crate::launch::{opencode, pi};
use crate::output;

/// The host whose config is to change.
#[derive(clap::Args)]
pub struct Args {
    /// A host that has plugins; the others need their launcher
    host: PluginHost,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum PluginHost {
    Opencode,
    Pi,
}

impl Args {
    pub fn install(self) -> Result<ExitCode> {
        let outcome = install::install(&Home::locate()?, self.entry())?;
        let verb = if outcome.changed { "Added Bilifold to" } else { "Bilifold is already in" };
        output::print(format!("{verb} {}", outcome.file.display()))?;
        Ok(ExitCode::SUCCESS)
    }

    pub fn uninstall(self) -> Result<ExitCode> {
        let outcome = install::uninstall(&Home::locate()?, self.entry())?;
        let verb = if outcome.changed { "Removed Bilifold from" } else { "Found no entry of `bilifold install` in" };
        output::print(format!("{verb} {}", outcome.file.display()))?;
        Ok(ExitCode::SUCCESS)
    }

    fn entry(&self) -> Locate {
        match self.host {
            PluginHost::Opencode => opencode::entry,
            PluginHost::Pi => pi::entry,
        }
    }
}
