//! `bilifold settings`.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::Result;
use bilifold_store::Home;

use crate::{dialog, output};

/// Change settings in a dialog; running proxies follow at once
#[derive(clap::Args)]
#[command(after_help = "In a script, use `bilifold config`.\n\nExample:\n  bilifold settings")]
pub struct Args {}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
            return Err(output::misuse("the dialog needs a terminal", "in a script, use `bilifold config`"));
        }
        let home = Home::locate()?;
        let outcome = dialog::run(&mut ratatui::try_init()?, &home);
        ratatui::restore();
        outcome?;
        Ok(ExitCode::SUCCESS)
    }
}
