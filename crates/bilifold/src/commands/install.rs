//! `bilifold install` and `bilifold uninstall`.

use std::process::ExitCode;

use anyhow::Result;
use bilifold_store::Home;

use crate::launch::install::{self, Entry, Outcome, shell, shim};
use crate::launch::{self, Host, claude, codex, gemini, opencode, pi};
use crate::output;

pub const INSTALL_HELP: &str = "Claude Code, Codex and Gemini CLI get a shim that comes first on PATH. opencode and pi \
    get a plugin. Each change is printed.\n\nExamples:\n  bilifold install claude\n  bilifold install opencode";

#[derive(clap::Args)]
pub struct Args {
    /// The agent
    host: HostName,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum HostName {
    Claude,
    Codex,
    Gemini,
    Opencode,
    Pi,
}

impl Args {
    pub fn install(self) -> Result<ExitCode> {
        let (home, host) = (Home::locate()?, self.host().name);
        let entries = (self.host().entries)(&home, host)?;
        let has_shim = entries.iter().any(Entry::is_script);
        if has_shim {
            shim::make_folder(&home)?;
        }
        let outcomes = install::install(&home, host, entries)?;
        let code = report(&outcomes, ["Wrote", "Added to", "Is already in"], "add")?;
        if has_shim && !install::is_in_force(&home, self.host()) {
            let command = shell::command_for_now(&shim::folder(&home))?;
            output::print(format_args!(
                "\nOpen a new terminal and restart your editor. For this shell, run:\n  {command}"
            ))?;
        }
        if has_shim && launch::find(host.as_ref()).is_none() {
            output::warn(format_args!("{host} itself is not on PATH yet"));
        }
        Ok(code)
    }

    pub fn uninstall(self) -> Result<ExitCode> {
        let (home, host) = (Home::locate()?, self.host().name);
        let mut outcomes = install::uninstall(&home, host, (self.host().entries)(&home, host)?)?;
        outcomes.retain(|outcome| !matches!(outcome.changed, Ok(false)));
        if outcomes.is_empty() {
            output::print(format_args!("Found nothing of `bilifold install {host}`."))?;
        }
        let code = report(&outcomes, ["Deleted", "Removed from", ""], "remove")?;
        if outcomes.iter().any(|outcome| outcome.entry.is_script()) {
            output::print("\nA shell that is open may remember the shim. There, run `hash -r`.")?;
        }
        Ok(code)
    }

    fn host(&self) -> &'static Host {
        match self.host {
            HostName::Claude => &claude::HOST,
            HostName::Codex => &codex::HOST,
            HostName::Gemini => &gemini::HOST,
            HostName::Opencode => &opencode::HOST,
            HostName::Pi => &pi::HOST,
        }
    }
}

/// Prints each change, in the words for a whole file, a part of one, and no change. `by_hand` is for one that failed.
fn report(outcomes: &[Outcome], [whole, part, same]: [&str; 3], by_hand: &str) -> Result<ExitCode> {
    let mut code = ExitCode::SUCCESS;
    for Outcome { entry, changed } in outcomes {
        let (file, change) = (entry.file.display(), &entry.change);
        match changed {
            Ok(true) if entry.is_whole_file() => output::print(format_args!("{whole} {file}"))?,
            Ok(false) if entry.is_whole_file() => output::print(format_args!("{file} is already up to date"))?,
            Ok(changed) => output::print(format_args!("{} {file}:\n  {change}", if *changed { part } else { same }))?,
            Err(error) if entry.is_whole_file() => code = output::report(anyhow::anyhow!("{error:#}")),
            Err(error) => {
                code = output::report(output::failure(error, format_args!("{by_hand} this by hand: {change}")))
            }
        }
    }
    Ok(code)
}
